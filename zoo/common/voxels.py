"""A lesion's voxels with their values on every image. This needs SimpleITK, so import it inside `prepare`."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.contract import Case, modality
from harness.imaging.geometry import box_around, grow, mask_on_grid, placed

_ROUNDING_TOLERANCE = 1e-4
"""This fraction of a voxel is subtracted before the grid's size is rounded up, so that rounding errors add no voxel."""


def lesion_voxels(case: Case, margin_mm: float, spacing_mm: float) -> dict[str, Any]:
    """Returns a sample of the voxels of the tumour plus `margin_mm`, on one grid of cubes for all images.

    `values` has a row for each voxel and a column for each of `images`. CT stays in HU; MR and PET are z-scored over
    these voxels. `in_tumour` marks the tumour's rows. `neighbours` has a column for each two voxels that share a face,
    which holds their two row numbers in `values`.
    """
    mask = next(iter(case.masks.values()))
    mask = mask[box_around(mask, margin_mm + spacing_mm)]
    grid = _grid_of_cubes(mask, spacing_mm)

    tumour = mask_on_grid(mask, grid)
    in_tumour = _as_booleans(tumour)
    in_margin = _as_booleans(grow(tumour, max(margin_mm, spacing_mm)))
    all_ones = mask >= 0
    in_scan = _as_booleans(mask_on_grid(all_ones, grid))
    is_included = in_tumour | (in_scan & in_margin)

    columns = []
    for name, image in case.images.items():
        resampled = sitk.Resample(image, grid, interpolator=sitk.sitkLinear, useNearestNeighborExtrapolator=True)
        values = sitk.GetArrayFromImage(resampled)[is_included].astype(float)
        if modality(name) != "ct":
            values = (values - values.mean()) / (values.std() or 1)
        columns.append(values)
    return {
        "images": list(case.images),
        "values": np.transpose(columns).astype(np.float32),
        "in_tumour": in_tumour[is_included],
        "neighbours": _neighbour_pairs(is_included),
    }


def _grid_of_cubes(image: sitk.Image, spacing_mm: float) -> sitk.Image:
    """Makes an empty image with cubic voxels that covers `image`."""
    extent_mm = np.multiply(image.GetSize(), image.GetSpacing())
    size = np.ceil(extent_mm / spacing_mm - _ROUNDING_TOLERANCE).astype(int).tolist()
    return placed(sitk.Image(size, sitk.sitkUInt8), image.GetOrigin(), [spacing_mm] * 3, image.GetDirection())


def _as_booleans(mask: sitk.Image) -> np.ndarray:
    return sitk.GetArrayFromImage(mask) > 0


def _neighbour_pairs(is_included: np.ndarray) -> np.ndarray:
    """Returns a column for each two included voxels that share a face, with their numbers among the included ones."""
    voxel_numbers = np.full(is_included.shape, -1, np.int32)
    voxel_numbers[is_included] = np.arange(is_included.sum())
    pairs_by_axis = []
    for axis in range(is_included.ndim):
        layers = np.moveaxis(voxel_numbers, axis, 0)
        pairs_by_axis.append([layers[:-1].ravel(), layers[1:].ravel()])
    pairs = np.concatenate(pairs_by_axis, axis=1)
    both_are_included = (pairs >= 0).all(axis=0)
    return pairs[:, both_are_included]
