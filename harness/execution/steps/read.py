"""Stages one of the user's images or masks: checked, LPS, and stripped of header text."""

import hashlib
from dataclasses import asdict
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.execution.steps import Work
from harness.files import digest
from harness.imaging.diameter import diameter_mm
from harness.imaging.geometry import foreground_points, index_to_physical, volume_ml
from harness.imaging.intensities import summarise
from harness.imaging.parts import separate_parts
from harness.imaging.sources import Pick
from harness.imaging.volumes import Reading, open_image, open_mask, slice_steps

POINTS_TO_CHECK = 400


def run(work: Work) -> dict[str, Any]:
    link, is_mask = work.files["source"], work.spec["is_mask"]
    # A header's voxels lie beside the user's file, not beside the job's link to it.
    source = link.readlink() if link.is_symlink() else link
    try:
        if is_mask:
            grid = sitk.ReadImage(work.files["grid"]) if "grid" in work.files else None
            reading = open_mask(source, work.spec["segment"], grid, work.out)
        else:
            reading = open_image(source, Pick(**work.spec["pick"]), work.out)
    except InputError as error:
        return {"problem": str(error)}
    for name, volume in (("volume.mha", reading.volume), ("missing.mha", reading.missing)):
        if volume is not None:
            sitk.WriteImage(volume, work.out / name, useCompression=True, compressionLevel=1)
    return _common_facts(reading) | (_mask_facts(reading) if is_mask else _image_facts(reading))


def _common_facts(reading: Reading) -> dict[str, Any]:
    volume, lineage, layout = reading.volume, reading.lineage, reading.layout
    return {
        "content": _content(volume),
        "size": volume.GetSize(),
        "affine": index_to_physical(volume).tolist(),
        # Digests: a UID leads back to the patient.
        "frame_of_reference": digest(lineage.frame_of_reference) if lineage.frame_of_reference else None,
        "series": [digest(uid) for uid in lineage.series],
        "phases": lineage.phases,
        "stored_size": layout.size,
        "stored_affine": layout.affine.tolist(),
        "is_uneven": layout.is_uneven,
        "geometries": {name: affine.tolist() for name, affine in layout.geometries.items()},
    }


def _image_facts(reading: Reading) -> dict[str, Any]:
    missing = None if reading.missing is None else sitk.GetArrayViewFromImage(reading.missing)
    return {
        "b_value": reading.b_value,
        "intensities": summarise(sitk.GetArrayViewFromImage(reading.volume), missing),
        "missing_voxels": 0 if missing is None else int(np.count_nonzero(missing)),
    }


def _mask_facts(reading: Reading) -> dict[str, Any]:
    mask = reading.volume
    return {
        "points": foreground_points(mask, POINTS_TO_CHECK).round(3).tolist(),
        "volume_ml": volume_ml(mask),
        "diameter_mm": diameter_mm(mask),
        "skips_a_slice": bool((slice_steps(mask)[0] == 2).any()),
        "has_empty_slices": any((steps > 1).any() for steps in slice_steps(mask)),
        "parts": asdict(separate_parts(mask)),
        "is_soft": reading.is_soft,
    }


def _content(volume: sitk.Image) -> str:
    """The same for the same voxels, whatever the file's format, type, orientation or name."""
    content = hashlib.sha256(repr(volume.GetSize()).encode())
    for plane in sitk.GetArrayViewFromImage(volume):
        content.update((plane.astype(np.float32) + 0.0).tobytes())  # + 0.0 turns -0 into 0
    return content.hexdigest()[:32]
