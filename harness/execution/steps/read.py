"""Stages one of the user's images or masks: checked, LPS, and stripped of header text."""

import hashlib
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.execution.steps import Work
from harness.imaging.geometry import foreground_points, index_to_physical, volume_ml
from harness.imaging.volumes import read_image, read_mask

POINTS_TO_CHECK = 400


def run(work: Work) -> dict[str, Any]:
    source, is_mask = work.files["source"], work.spec["is_mask"]
    try:
        volume = read_mask(source, work.spec["segment"]) if is_mask else read_image(source)
    except InputError as error:
        return {"problem": str(error)}
    sitk.WriteImage(volume, work.out / "volume.mha", useCompression=True, compressionLevel=1)
    described = {
        "content": _content(volume),
        "size": volume.GetSize(),
        "affine": index_to_physical(volume).tolist(),
    }
    if is_mask:
        described["points"] = foreground_points(volume, POINTS_TO_CHECK).round(3).tolist()
        described["volume_ml"] = volume_ml(volume)
    return described


def _content(volume: sitk.Image) -> str:
    """The same for the same voxels, whatever the file's format, type, orientation or name."""
    content = hashlib.sha256(repr(volume.GetSize()).encode())
    for plane in sitk.GetArrayViewFromImage(volume):
        content.update((plane.astype(np.float32) + 0.0).tobytes())  # + 0.0 turns -0 into 0
    return content.hexdigest()[:32]
