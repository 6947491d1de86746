"""A short summary of an image's values, from which their unit can be judged."""

from typing import Any

import numpy as np

MAX_SAMPLES = 200_000
MIN_SHARE_OF_A_FILLING = 0.02
PILE = 3


def summarise(voxels: np.ndarray, missing: np.ndarray | None = None) -> dict[str, Any]:
    """`percentiles` (0 to 100) leave out a lowest value that fills part of the image, as around the field of view."""
    every = slice(None, None, voxels.size // MAX_SAMPLES | 1)  # An odd step meets every column of an even image.
    sample = voxels.ravel()[every]
    if missing is not None and not missing.ravel()[every].all():
        sample = sample[missing.ravel()[every] == 0]
    low, high = (voxels.min(), voxels.max()) if missing is None else (sample.min(), sample.max())
    at_low, at_high = float(np.mean(sample == low)), float(np.mean(sample == high))
    measured = sample[sample > low] if MIN_SHARE_OF_A_FILLING <= at_low < 1 else sample
    counts = np.unique(sample, return_counts=True)[1]
    return {
        "lowest": float(low),
        "highest": float(high),
        # Values that a window cut off pile up at its ends, far above the values next to them.
        "pile_at_lowest": at_low if counts[0] > PILE * counts[1:3].max(initial=0) else 0.0,
        "pile_at_highest": at_high if counts[-1] > PILE * counts[-3:-1].max(initial=0) else 0.0,
        "different": counts.size,
        "is_unsigned_byte": bool(voxels.dtype == np.uint8),
        "percentiles": np.percentile(measured.astype(float), range(101)).tolist(),
    }
