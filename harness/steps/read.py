"""Stages one of the user's images or masks: checked, turned to LPS, and stripped of header text."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness.execution.step import File, Needs, Values, Work
from harness.files import digest, link_or_copy
from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.inspection.hounsfield import hounsfield_problem, shows_air

if TYPE_CHECKING:
    from harness.imaging.formats.volumes import LoadedVolume

VOLUME, MISSING = "scan.volume", "missing.volume"
READERS = ("harness.imaging.formats.volumes", "harness.imaging.formats.nifti")
POINTS_TO_CHECK = 400

Matrix = list[list[float]]


class ImageFile(Values):
    source: File
    pick: VolumeSelector


class MaskFile(Values):
    source: File
    segment: str | None
    grid: File | None
    """A DICOM mask is laid on its image's voxels."""


class VolumeSummary(Values):
    """What the coordinator needs to know of a volume. The step also writes `VOLUME`."""

    content: str
    """The same for the same voxels, whatever the file's format, type, orientation or name."""
    size: list[int]
    affine: Matrix
    stored_size: list[int]
    stored_affine: Matrix
    """As in the file, before it was straightened."""
    geometries: dict[str, Matrix]
    """By name, where the header has two that differ."""
    is_uneven: bool
    frame_of_reference: str | None
    series: list[str]
    """Digests, like the frame of reference: a UID leads back to the patient."""


class ImageSummary(VolumeSummary):
    phases: int
    b_value: float | None
    not_hounsfield: str | None
    """Why its values could not be those of a CT."""
    shows_air: bool
    """If it is a CT."""
    missing_voxels: int
    """That were NaN. `MISSING` marks them."""


class MaskSummary(VolumeSummary):
    points: Matrix
    volume_ml: float
    diameter_mm: float
    parts: int
    specks: int
    speck_distance_mm: float
    skips_a_slice: bool
    has_empty_slices: bool
    is_soft: bool


class MissingVoxels(Values):
    missing: File
    mask: File
    reach_mm: float


class Nearest(Values):
    distance_mm: float | None
    """None where none lies within reach."""


@Needs(checks_input=True, loads=READERS)
def read_image(given: ImageFile, work: Work) -> ImageSummary:
    from SimpleITK import GetArrayViewFromImage as voxels

    from harness.imaging.formats.volumes import open_image, open_staged

    if (source := _users_path(given.source)).suffix == Path(VOLUME).suffix:  # The phantom's, which is kept only once.
        link_or_copy(source, work.out / VOLUME)
    reading = open_staged(source) if (work.out / VOLUME).exists() else open_image(source, given.pick, work.out)
    missing = None if reading.missing is None else voxels(reading.missing)
    return ImageSummary(
        **dict(_stage(reading, work.out)),
        phases=reading.lineage.phases,
        b_value=reading.b_value,
        not_hounsfield=hounsfield_problem(voxels(reading.volume), missing),
        shows_air=shows_air(voxels(reading.volume), missing),
        missing_voxels=0 if missing is None else int(np.count_nonzero(missing)),
    )


@Needs(checks_input=True, loads=(*READERS, "harness.imaging.diameter", "harness.imaging.inspection.parts"))
def read_mask(given: MaskFile, work: Work) -> MaskSummary:
    from harness.imaging.cached_volumes import load_volume
    from harness.imaging.diameter import diameter_mm
    from harness.imaging.formats.volumes import open_mask, slice_steps
    from harness.imaging.geometry import foreground_points, volume_ml
    from harness.imaging.inspection.parts import separate_parts

    grid = load_volume(given.grid.path, slices=slice(0)) if given.grid else None
    reading = open_mask(_users_path(given.source), given.segment, grid, work.out)
    mask, steps = reading.volume, slice_steps(reading.volume)
    return MaskSummary(
        **dict(_stage(reading, work.out)),
        **asdict(separate_parts(mask)),
        points=foreground_points(mask, POINTS_TO_CHECK).round(3).tolist(),
        volume_ml=volume_ml(mask),
        diameter_mm=diameter_mm(mask),
        skips_a_slice=bool((steps[0] == 2).any()),
        has_empty_slices=any((along > 1).any() for along in steps),
        is_soft=reading.is_soft,
    )


@Needs()
def locate_missing(given: MissingVoxels, work: Work) -> Nearest:
    """How close an image's NaN voxels come to a lesion."""
    import SimpleITK as sitk

    from harness.imaging.cached_volumes import load_volume
    from harness.imaging.geometry import box_around, foreground_points, mask_on_grid
    from harness.imaging.inspection.parts import distances_mm

    missing = load_volume(given.missing.path)
    mask = mask_on_grid(load_volume(given.mask.path), missing)
    missing, mask = (volume[box_around(mask, given.reach_mm)] for volume in (missing, mask))
    if sitk.GetArrayFromImage(missing & mask).any():
        return Nearest(distance_mm=0)
    nearest = float(distances_mm(foreground_points(missing), mask).min(initial=np.inf))
    return Nearest(distance_mm=nearest if nearest <= given.reach_mm else None)


def _users_path(source: File) -> Path:
    """A header's voxels lie beside the user's file, not beside the job's link to it."""
    return source.path.readlink()


def _stage(reading: "LoadedVolume", out: Path) -> VolumeSummary:
    """Writes the volume, and returns the facts that images and masks share."""
    import SimpleITK as sitk

    from harness.imaging.cached_volumes import save_volume
    from harness.imaging.geometry import index_to_physical

    volume, lineage, layout = reading.volume, reading.lineage, reading.layout
    for name, image in ((VOLUME, volume), (MISSING, reading.missing)):
        if image is not None and not (out / name).exists():
            save_volume(image, out / name)
    content = hashlib.sha256(repr(volume.GetSize()).encode())
    for plane in sitk.GetArrayViewFromImage(volume):
        content.update(plane.astype(np.float32) + 0.0)  # + 0.0 turns -0 into 0
    return VolumeSummary(
        content=content.hexdigest()[:32],
        size=list(volume.GetSize()),
        affine=index_to_physical(volume).tolist(),
        stored_size=list(layout.size),
        stored_affine=layout.affine.tolist(),
        geometries={name: affine.tolist() for name, affine in layout.geometries.items()},
        is_uneven=layout.is_uneven,
        frame_of_reference=digest(lineage.frame_of_reference) if lineage.frame_of_reference else None,
        series=[digest(uid) for uid in lineage.series],
    )
