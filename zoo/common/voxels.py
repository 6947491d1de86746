"""A lesion's voxels with their values on every image. This needs SimpleITK, so import it inside `prepare`."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.contract import Case, modality
from harness.imaging.geometry import box_around, grow, mask_on_grid, placed


def lesion_voxels(case: Case, margin_mm: float, spacing_mm: float) -> dict[str, Any]:
    """A sample of the tumour plus `margin_mm`, on one grid of cubes for all images.

    `values` has a row for each voxel and a column for each of `images`. CT stays in HU; MR and PET are z-scored over
    these voxels. `in_tumour` marks the tumour's rows. `neighbours` has two rows, which give each pair of voxels that
    share a face.
    """
    mask = next(iter(case.masks.values()))
    mask = mask[box_around(mask, margin_mm + spacing_mm)]
    size = np.ceil(np.multiply(mask.GetSize(), mask.GetSpacing()) / spacing_mm - 1e-4).astype(int).tolist()
    grid = placed(sitk.Image(size, sitk.sitkUInt8), mask.GetOrigin(), [spacing_mm] * 3, mask.GetDirection())
    tumour, covered = mask_on_grid(mask, grid), sitk.GetArrayFromImage(mask_on_grid(mask >= 0, grid)) > 0
    in_tumour = sitk.GetArrayFromImage(tumour) > 0
    inside = in_tumour | (covered & (sitk.GetArrayFromImage(grow(tumour, max(margin_mm, spacing_mm))) > 0))
    columns = []
    for name, image in case.images.items():
        resampled = sitk.Resample(image, grid, interpolator=sitk.sitkLinear, useNearestNeighborExtrapolator=True)
        values = sitk.GetArrayFromImage(resampled)[inside].astype(float)
        columns.append(values if modality(name) == "ct" else (values - values.mean()) / (values.std() or 1))
    rows = np.where(inside, inside.cumsum().reshape(inside.shape) - 1, -1).astype(np.int32)
    along = (np.moveaxis(rows, axis, 0) for axis in range(3))
    pairs = np.concatenate([[own[:-1].ravel(), own[1:].ravel()] for own in along], axis=1)
    return {
        "images": list(case.images),
        "values": np.transpose(columns).astype(np.float32),
        "in_tumour": in_tumour[inside],
        "neighbours": pairs[:, (pairs >= 0).all(axis=0)],
    }
