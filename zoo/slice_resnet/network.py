"""One ResNet-18 an image, with their features joined."""

import timm
import torch
from timm.models import adapt_input_conv
from torch import Tensor, nn

from zoo.common.lesion_network import LesionNetwork


class SliceResNet(LesionNetwork):
    def __init__(self, images: int, stages: int) -> None:
        """`stages` is how many of ResNet-18's four residual stages each branch keeps."""
        super().__init__()
        self.branches = nn.ModuleList(
            timm.create_model("resnet18", in_chans=1, features_only=True, out_indices=[stages]) for _ in range(images)
        )
        self.classifier = nn.Linear(images * 32 * 2**stages, 1)

    def start_from(self, imagenet: dict[str, Tensor]) -> None:
        grey = imagenet | {"conv1.weight": adapt_input_conv(1, imagenet["conv1.weight"])}
        for branch in self.branches:
            branch.load_state_dict({name: grey[name] for name in branch.state_dict()})

    def forward(self, crops: Tensor) -> Tensor:
        # A crop's one slice serves as its one channel.
        maps = [branch(crops[:, image])[0] for image, branch in enumerate(self.branches)]
        return self.classifier(torch.cat(maps, dim=1).mean(dim=(2, 3)))[:, 0]
