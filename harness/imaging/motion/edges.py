"""Describes the directions of an image's edges. Unlike brightness, they are alike in every phase, and on CT and MR."""

from dataclasses import replace

import numpy as np

from harness.imaging.motion.patches import Patch


def edge_directions(patch: Patch) -> Patch:
    """Describes the edge at each voxel by five channels.

    Their dot product between two voxels is largest for parallel edges, whichever side of each is the brighter.
    They are the traceless part of the outer product of the normalised gradient with itself.
    """
    gradient = np.array(np.gradient(patch.voxels))
    slope = np.sqrt((gradient**2).sum(axis=0))
    noise_level = _noise_level(slope[patch.scanned & (slope > 0)])
    # Slopes at the level of the noise count little. All clear slopes count alike, so a rib weighs no more than a vein.
    x, y, z = gradient * (patch.scanned / np.hypot(slope, noise_level))
    channels = [
        x * y,
        x * z,
        y * z,
        (x * x - y * y) / 2,
        (x * x + y * y - 2 * z * z) / 12**0.5,
    ]
    return replace(patch, voxels=np.array(channels))


def _noise_level(slopes: np.ndarray) -> float:
    """The slope that noise alone gives: twice the lower quartile, but at least a thousandth of the steepest."""
    if not slopes.size:
        return 1
    return max(2 * np.percentile(slopes, 25), slopes.max() / 1000)
