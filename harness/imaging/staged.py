"""Staged images and masks. An image is stored once; each lesion adds its mask and registered grid."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.contract.storage import load_mask, save_mask
from harness.files import json_text, read_json, write_file
from harness.imaging.geometry import placed


def save_alignment(mask: sitk.Image, grid_path: Path, mask_path: Path) -> None:
    """Writes the mask's position and its voxels to the two files that `load_lesion` reads."""
    grid = {"origin": mask.GetOrigin(), "spacing": mask.GetSpacing(), "direction": mask.GetDirection()}
    write_file(grid_path, json_text(grid))
    save_mask(sitk.GetArrayViewFromImage(mask) > 0, mask_path)


def load_image(path: Path, grid_path: Path | None = None) -> sitk.Image:
    """The image in its stored type and without header text, moved to the saved grid if one is given."""
    image = sitk.ReadImage(path)
    for key in image.GetMetaDataKeys():
        image.EraseMetaData(key)
    return placed(image, **read_json(grid_path)) if grid_path else image


def load_float_image(path: Path, grid_path: Path | None = None) -> sitk.Image:
    """For entries: the type a file was stored in must not change a result."""
    return sitk.Cast(load_image(path, grid_path), sitk.sitkFloat32)


def load_lesion(mask_path: Path, grid_path: Path) -> sitk.Image:
    """The 0/1 mask that `save_alignment` wrote."""
    return placed(sitk.GetImageFromArray(load_mask(mask_path).view(np.uint8)), **read_json(grid_path))
