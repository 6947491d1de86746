"""Describes a lesion by its habitats: how much it has of each, how they mix, and what each looks like."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import entropy

from harness.contract import Sample, Weights


def habitat_features(sample: Sample, habitats: Weights) -> dict[str, float]:
    """Assigns each voxel of a sample from `lesion_voxels` to the nearest habitat, and returns the lesion's features.

    A habitat that the lesion lacks has a share of 0, and its statistics are missing.
    """
    voxels = sample["values"].astype(float)
    scaled_voxels = voxels.clip(habitats["low"], habitats["high"]) / habitats["spread"]
    habitat_of_voxel = cdist(scaled_voxels, habitats["centres"]).argmin(axis=1)
    habitat_count = len(habitats["centres"])

    in_tumour = sample["in_tumour"]
    features = _composition("tumour", habitat_of_voxel[in_tumour], habitat_count)
    features |= _composition("rim", habitat_of_voxel[~in_tumour], habitat_count)
    features["mixing"] = _share_of_unlike_neighbours(habitat_of_voxel, sample["neighbours"])
    for habitat in range(habitat_count):
        statistics = _intensity_statistics(voxels[habitat_of_voxel == habitat], sample["images"])
        features |= {f"habitat_{habitat + 1}_{name}": value for name, value in statistics.items()}
    return features


def _composition(region: str, habitat_of_voxel: np.ndarray, habitat_count: int) -> dict[str, float]:
    """Gives each habitat's share of a region's voxels, and the entropy of these shares."""
    voxel_counts = np.bincount(habitat_of_voxel, minlength=habitat_count)
    shares = voxel_counts / max(voxel_counts.sum(), 1)
    features = {f"{region}_share_{number}": share for number, share in enumerate(shares, start=1)}
    features[f"{region}_entropy"] = entropy(voxel_counts) if voxel_counts.any() else np.nan
    return features


def _share_of_unlike_neighbours(habitat_of_voxel: np.ndarray, neighbours: np.ndarray) -> float:
    """Says how often two voxels that share a face belong to different habitats."""
    if not neighbours.size:
        return np.nan
    first_habitats, second_habitats = habitat_of_voxel[neighbours]
    return np.mean(first_habitats != second_habitats)


def _intensity_statistics(voxels: np.ndarray, images: Sequence[str]) -> dict[str, float]:
    """Gives the voxels' mean and standard deviation on each image, and the differences between these means."""
    if len(voxels) == 0:
        voxels = np.full((1, len(images)), np.nan)
    means = dict(zip(images, voxels.mean(axis=0), strict=True))
    sds = dict(zip(images, voxels.std(axis=0), strict=True))
    statistics = {f"mean_{image}": mean for image, mean in means.items()}
    statistics |= {f"sd_{image}": sd for image, sd in sds.items()}
    for first, second in combinations(images, 2):
        statistics[f"{first}_minus_{second}"] = means[first] - means[second]
    return statistics
