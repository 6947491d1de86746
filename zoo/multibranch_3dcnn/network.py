"""A shallow 3D branch for each image, and three ways to fuse the branches."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.common.lesion_network import LesionNetwork

LEAST_SIDE_FOR_HALF_PRECISION = 3
"""On a processor, a convolution's gradient in half precision can be wrong if its input is under 3×3×3 voxels."""


def build_branch(widths: Sequence[int], embedding: int, dropout: float) -> nn.Sequential:
    """Builds a CNN from volumes (lesion, 1, z, y, x) to features (lesion, embedding), with a layer for each width."""
    blocks: list[nn.Module] = []
    for in_channels, out_channels in pairwise([1, *widths]):
        blocks += [
            nn.Conv3d(in_channels, out_channels, kernel_size=3, padding=1, bias=False),
            nn.BatchNorm3d(out_channels),
            # Pooling before the ReLU gives the same values, and the ReLU then has an eighth of the work.
            nn.MaxPool3d(2, ceil_mode=True),
            nn.ReLU(),
        ]
    branch = nn.Sequential(
        *blocks,
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(widths[-1], embedding),
        nn.ReLU(),
        nn.Dropout(dropout),
    )
    # torch's fast pooling kernels need this layout.
    return branch.to(memory_format=torch.channels_last_3d)


class MultiBranchNetwork(LesionNetwork):
    """One branch for each image. Each subclass fuses the branches' features in its own way."""

    def __init__(self, image_count: int, settings: Mapping[str, Any]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            build_branch(settings["widths"], settings["embedding"], settings["dropout"]) for _ in range(image_count)
        )
        halvings_before_last_layer = len(settings["widths"]) - 1
        side_at_last_layer = min(settings["depth"], settings["size"]) / 2**halvings_before_last_layer
        self.half_on_cpu = side_at_last_layer >= LEAST_SIDE_FOR_HALF_PRECISION

    def branch_features(self, crops: Tensor) -> list[Tensor]:
        """Passes each image of the crops (lesion, image, z, y, x) through its own branch."""
        return [branch(crops[:, image, None]) for image, branch in enumerate(self.branches)]


class BranchClassifiers(nn.ModuleList):
    """A linear classifier for each branch. Together they give logits shaped (lesion, image)."""

    def __init__(self, image_count: int, embedding: int) -> None:
        super().__init__(nn.Linear(embedding, 1) for _ in range(image_count))

    def forward(self, branch_features: Sequence[Tensor]) -> Tensor:
        logits = [classifier(features) for classifier, features in zip(self, branch_features, strict=True)]
        return torch.cat(logits, dim=1)

    def loss(self, branch_features: Sequence[Tensor], labels: Tensor) -> Tensor:
        """Returns the sum of the branches' losses."""
        logits = self(branch_features)
        mean_loss = F.binary_cross_entropy_with_logits(logits, labels[:, None].expand_as(logits))
        return len(self) * mean_loss


class JoinedFusion(MultiBranchNetwork):
    """One classifier on the concatenated features of all branches."""

    def __init__(self, image_count: int, settings: Mapping[str, Any]) -> None:
        super().__init__(image_count, settings)
        self.classifier = nn.Linear(image_count * settings["embedding"], 1)

    def joined_logits(self, branch_features: list[Tensor]) -> Tensor:
        return self.classifier(torch.cat(branch_features, dim=1))[:, 0]

    def forward(self, crops: Tensor) -> Tensor:
        return self.joined_logits(self.branch_features(crops))


class DeeplySupervised(JoinedFusion):
    """Predicts as `JoinedFusion` does. In training, each branch must also predict the label alone."""

    def __init__(self, image_count: int, settings: Mapping[str, Any]) -> None:
        super().__init__(image_count, settings)
        self.alone = BranchClassifiers(image_count, settings["embedding"])

    def loss(self, crops: Tensor, labels: Tensor) -> Tensor:
        features = self.branch_features(crops)
        joined_loss = F.binary_cross_entropy_with_logits(self.joined_logits(features), labels)
        return joined_loss + self.alone.loss(features, labels)


class LateFusion(MultiBranchNetwork):
    """Each branch learns alone, and their logits are averaged."""

    def __init__(self, image_count: int, settings: Mapping[str, Any]) -> None:
        super().__init__(image_count, settings)
        self.alone = BranchClassifiers(image_count, settings["embedding"])

    def forward(self, crops: Tensor) -> Tensor:
        return self.alone(self.branch_features(crops)).mean(dim=1)

    def loss(self, crops: Tensor, labels: Tensor) -> Tensor:
        return self.alone.loss(self.branch_features(crops), labels)


FUSIONS: dict[str, type[MultiBranchNetwork]] = {
    "joined": JoinedFusion,
    "late": LateFusion,
    "deep_supervision": DeeplySupervised,
}


def build_network(image_count: int, settings: Mapping[str, Any]) -> MultiBranchNetwork:
    """Builds the network that the setting `fusion` names."""
    fusion = settings["fusion"]
    if fusion not in FUSIONS:
        raise ValueError(f"fusion is {fusion!r}, but must be one of {', '.join(FUSIONS)}.")
    return FUSIONS[fusion](image_count, settings)
