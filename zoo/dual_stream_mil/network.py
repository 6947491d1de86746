"""The network: a feature extractor for slices, modality attention and the dual-stream aggregator."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from zoo.common.lesion_network import LesionNetwork


class BagOutput(NamedTuple):
    """What the network says of one bag of slices."""

    logit: Tensor
    modality_weights: Tensor
    """The attention that each image got."""
    critical_slice: Tensor
    """The index of the slice with the highest score."""


def build_extractor(size: int, layers: int, width: int, embedding: int) -> nn.Sequential:
    """Builds a CNN from slices (slice, 1, size, size) to features (slice, embedding).

    The first layer has `width` channels, and each further one twice as many as the one before.
    """
    modules: list[nn.Module] = []
    channels = 1
    for layer in range(layers):
        out_channels = width * 2**layer
        modules.append(nn.Conv2d(channels, out_channels, kernel_size=3, padding=1, bias=False))
        # Batch norm keeps no running averages. Each training step takes one bag, so the network only ever sees slices
        # that are normalised within their bag. Predicting with running averages can reverse its ranking of lesions.
        modules.append(nn.BatchNorm2d(out_channels, track_running_stats=False))
        if size > 1:
            # Pooling before the ReLU gives the same values, and the ReLU then has a quarter of the work.
            modules.append(nn.MaxPool2d(2))
            size //= 2
        modules.append(nn.ReLU())
        channels = out_channels
    return nn.Sequential(*modules, nn.Flatten(), nn.Linear(channels * size**2, embedding), nn.ReLU())


class ModalityAttention(nn.Module):
    """Squeeze and excitation over images: from features (image, slice, embedding) to a weight for each image."""

    def __init__(self, image_count: int) -> None:
        super().__init__()
        self.excite = nn.Sequential(nn.Linear(image_count, image_count), nn.ReLU(), nn.Linear(image_count, image_count))

    def forward(self, features: Tensor) -> Tensor:
        squeezed = features.mean(dim=(1, 2))
        return self.excite(squeezed).sigmoid()


class DualStream(nn.Module):
    """The paper's equations 1 to 6: from instances (slice, embedding) to the bag's score and its critical slice."""

    def __init__(self, embedding: int) -> None:
        super().__init__()
        self.instance_classifier = nn.Linear(embedding, 1, bias=False)
        self.query = nn.Linear(embedding, embedding, bias=False)
        self.information = nn.Linear(embedding, embedding, bias=False)
        self.bag_classifier = nn.Linear(embedding, 1, bias=False)

    def forward(self, instances: Tensor) -> tuple[Tensor, Tensor]:
        # The first stream finds the slice with the highest score.
        highest_score, critical_slice = self.instance_classifier(instances)[:, 0].max(dim=0)  # (1)

        # The second stream weights all slices by how similar they are to that one.
        queries = self.query(instances)  # (2)
        information = self.information(instances)  # (2)
        critical_query = queries[critical_slice[None]][0]  # A scalar index would wait for the GPU.
        similarity = (queries @ critical_query).softmax(dim=0)  # (3)
        bag_embedding = similarity @ information  # (4)
        bag_score = self.bag_classifier(bag_embedding)[0]  # (5)

        return (highest_score + bag_score) / 2, critical_slice  # (6)


class MeanPooling(nn.Module):
    """The ablation's aggregator, which averages the slices' scores. Its critical slice is the one that adds most."""

    def __init__(self, embedding: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(embedding, 1)

    def forward(self, instances: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.classifier(instances)[:, 0]
        return scores.mean(), scores.argmax()


class DualStreamMIL(LesionNetwork):
    """Extracts features from each slice of each image, weights the images, and aggregates the slices."""

    def __init__(self, image_count: int, settings: Mapping[str, Any]) -> None:
        super().__init__()
        embedding = settings["embedding"]
        self.extractor = build_extractor(settings["size"], settings["layers"], settings["width"], embedding)
        self.attention = ModalityAttention(image_count) if settings["attention"] else None
        self.aggregator = DualStream(embedding) if settings["dual_stream"] else MeanPooling(embedding)
        # On a processor, half precision is safe only if the last convolution still gets 2×2 pixels.
        self.half_on_cpu = settings["size"] >= 2 ** settings["layers"]
        # torch's fast pooling kernels need this layout.
        self.extractor.to(memory_format=torch.channels_last)

    def score_bag(self, bag: Tensor) -> BagOutput:
        """Scores one bag shaped (image, slice, y, x)."""
        image_count, slice_count = bag.shape[:2]
        if image_count == slice_count == 1:
            # Batch norm needs two values in each channel, so the only slice is doubled. The copy is dropped below.
            bag = bag.repeat(1, 2, 1, 1)

        # All images go through the extractor as one batch, so that batch norm keeps the differences between them.
        all_slices = bag.flatten(0, 1)[:, None]
        features = self.extractor(all_slices).unflatten(0, (image_count, -1))  # (image, slice, embedding)
        if self.attention:
            modality_weights = self.attention(features)
        else:
            modality_weights = features.new_full((image_count,), 1 / image_count)
        weighted_features = modality_weights[:, None, None] * features
        instances = weighted_features.sum(dim=0)[:slice_count]

        # The unscaled inner products of equation 3 can overflow half precision.
        with torch.autocast(bag.device.type, enabled=False):
            logit, critical_slice = self.aggregator(instances.float())
        return BagOutput(logit, modality_weights, critical_slice)

    def forward(self, crops: Tensor) -> Tensor:
        return torch.stack([self.score_bag(bag).logit for bag in crops])

    def augment(self, crops: Tensor, generator: torch.Generator) -> Tensor:
        """Augments a batch of one bag. Each slice gets its own random draw, which its images share."""
        (bag,) = crops
        slices_as_items = bag.transpose(0, 1)
        augmented = super().augment(slices_as_items, generator)
        return augmented.transpose(0, 1)[None]
