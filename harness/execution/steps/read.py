"""Stages one of the user's images or masks: checked, LPS, and stripped of header text."""

import hashlib
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.execution.steps import Work
from harness.files import digest
from harness.imaging.diameter import diameter_mm
from harness.imaging.geometry import foreground_points, index_to_physical, volume_ml
from harness.imaging.sources import Pick
from harness.imaging.volumes import open_image, open_mask, slice_steps

POINTS_TO_CHECK = 400


def run(work: Work) -> dict[str, Any]:
    source, is_mask = work.files["source"], work.spec["is_mask"]
    try:
        if is_mask:
            grid = sitk.ReadImage(work.files["grid"]) if "grid" in work.files else None
            reading = open_mask(source, work.spec["segment"], grid)
        else:
            reading = open_image(source, Pick(**work.spec["pick"]))
    except InputError as error:
        return {"problem": str(error)}
    volume, lineage = reading.volume, reading.lineage
    sitk.WriteImage(volume, work.out / "volume.mha", useCompression=True, compressionLevel=1)
    described = {
        "content": _content(volume),
        "size": volume.GetSize(),
        "affine": index_to_physical(volume).tolist(),
        # Digests: a UID leads back to the patient.
        "frame_of_reference": digest(lineage.frame_of_reference) if lineage.frame_of_reference else None,
        "series": [digest(uid) for uid in lineage.series],
        "phases": lineage.phases,
    }
    if is_mask:
        described["points"] = foreground_points(volume, POINTS_TO_CHECK).round(3).tolist()
        described["volume_ml"] = volume_ml(volume)
        described["diameter_mm"] = diameter_mm(volume)
        described["skips_a_slice"] = bool((slice_steps(volume)[0] == 2).any())
    return described


def _content(volume: sitk.Image) -> str:
    """The same for the same voxels, whatever the file's format, type, orientation or name."""
    content = hashlib.sha256(repr(volume.GetSize()).encode())
    for plane in sitk.GetArrayViewFromImage(volume):
        content.update((plane.astype(np.float32) + 0.0).tobytes())  # + 0.0 turns -0 into 0
    return content.hexdigest()[:32]
