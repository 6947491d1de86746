"""Chooses the training slices, and keeps them in a scratch file so that memory does not grow with the cohort."""

import math
import os
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from harness.contract import TrainingSet

LEAST_SLICES_PER_VOLUME = 3
LEAST_VARIANCE = 1e-6
"""A lower variance is raised to this, so that the standardisation never divides by zero."""


def resize(planes: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Interpolates planes (slice, y, x) to another in-plane shape."""
    return F.interpolate(planes[:, None].float(), shape, mode="bilinear", antialias=True)[:, 0]


class SliceFile:
    """A file of slices of one shape, in half precision, which remembers the scan that each came from.

    It is read with plain seeks, because a memory map's pages would count against the job's memory limit.
    """

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        self._file = file
        self._shape = shape
        self._bytes_per_row = math.prod(shape) * torch.float16.itemsize
        self.scan_of_row = np.empty(0, int)

    def __len__(self) -> int:
        return len(self.scan_of_row)

    def append(self, slices: Tensor, scan: int) -> None:
        self._file.seek(0, os.SEEK_END)
        self._file.write(slices.half().numpy().tobytes())
        self.scan_of_row = np.append(self.scan_of_row, np.full(len(slices), scan))

    def read(self, row: int) -> Tensor:
        self._file.seek(row * self._bytes_per_row)
        content = bytearray(self._file.read(self._bytes_per_row))
        return torch.frombuffer(content, dtype=torch.float16).view(self._shape)


@dataclass(frozen=True)
class Intensity:
    """The mean and the standard deviation inside the training masks, by which all slices are standardised.

    The CT window spans 1,400 HU, and a tumour differs from liver by a few dozen: too little to learn from unscaled.
    """

    mean: float
    sd: float

    def standardise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.sd


def store_training_slices(train: TrainingSet, slices: SliceFile, size: int, limit: int) -> Intensity:
    """Appends (image, mask) pairs of slices to `slices`, from every image of every scan that has a mask.

    It takes about `limit` pairs in total, and 0 sets no limit. Returns the intensity inside these masks, to which each
    volume contributes equally.
    """
    scans_with_mask = [scan for scan, mask in enumerate(train.masks) if mask is not None]
    if not scans_with_mask:
        raise ValueError("no training patient of this fold has a mask, so the segmenter has nothing to learn from")
    masks_by_image = {"volume": train.masks, **train.masks_on}
    quota = slices_per_volume(limit, len(scans_with_mask) * len(masks_by_image))

    moments = []
    for scan in scans_with_mask:
        sample = train.samples[scan]
        rng = np.random.default_rng(scan)
        for image_name, masks in masks_by_image.items():
            mask = np.asarray(masks[scan])
            slice_has_mask = mask.max(axis=(1, 2))
            chosen = choose_slices(slice_has_mask, quota, rng)
            image_slices = sample[image_name][chosen]
            mask_slices = mask[chosen]
            channels = [resize(torch.from_numpy(planes), (size, size)) for planes in (image_slices, mask_slices)]
            slices.append(torch.stack(channels, dim=1), scan)

            values_in_mask = image_slices[mask_slices].astype(float)
            moments.append((values_in_mask.mean(), np.square(values_in_mask).mean()))
    mean, mean_square = np.mean(moments, axis=0)
    variance = max(mean_square - mean**2, LEAST_VARIANCE)
    return Intensity(float(mean), float(np.sqrt(variance)))


def slices_per_volume(limit: int, volume_count: int) -> int | None:
    """Says how many slices to take from each volume, for about `limit` in all. A limit of 0 gives None: take all."""
    if not limit:
        return None
    return max(limit // volume_count, LEAST_SLICES_PER_VOLUME)


def choose_slices(has_mask: np.ndarray, quota: int | None, rng: np.random.Generator) -> np.ndarray:
    """Chooses the indices of slices with a mask, and of one random slice without a mask for every two with one.

    The empty slices are needed because the segmenter will be applied to whole volumes. `quota` limits the total.
    """
    masked = np.flatnonzero(has_mask)
    empty = np.flatnonzero(~has_mask)
    if quota:
        places_for_empty = min(quota // 3, len(empty))
        masked = thin_evenly(masked, quota - places_for_empty)
    empty_count = max(len(masked) // 2, 1)
    return np.concatenate([masked, rng.permutation(empty)[:empty_count]])


def thin_evenly(values: np.ndarray, most: int | None) -> np.ndarray:
    """Keeps at most `most` values: it cuts them into that many equal runs, and takes the middle of each."""
    if most is None or len(values) <= most:
        return values
    middles = (np.arange(most) + 0.5) * len(values) / most
    return values[middles.astype(int)]
