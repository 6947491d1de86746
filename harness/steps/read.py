"""Stages a user's image or mask: checks it, turns it to LPS, and copies it into the cache without header text."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.files import digest, link_or_copy
from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.inspection.hounsfield import hounsfield_problem, shows_air

if TYPE_CHECKING:
    import SimpleITK as sitk

    from harness.imaging.formats.volumes import LoadedVolume

VOLUME = "scan.volume"
MISSING = "missing.volume"
"""A mask of the voxels that were NaN or infinite, for an image that had any."""
READERS = ("harness.imaging.formats.volumes", "harness.imaging.formats.nifti")
"""The slow modules that reading a scan imports."""
POINTS_TO_CHECK = 400
"""The number of a mask's voxels by which the coordinator checks that the mask lies inside its image."""

_STEP_OVER_ONE_SLICE = 2
"""The difference between the indices of two slices that have exactly one between them."""
_CONTENT_DIGEST_LENGTH = 32

Matrix = list[list[float]]


class ImageFile(Values):
    """A user's image file or DICOM folder, and which of its volumes to read."""

    source: File
    selector: VolumeSelector


class MaskFile(Values):
    """A user's mask file, and which of its segments to read."""

    source: File
    segment: str | None
    grid: File | None
    """For a DICOM mask, the staged image on whose voxels it is laid."""


class VolumeSummary(Values):
    """What the coordinator needs to know of a volume. The step also writes `VOLUME`."""

    content: str
    """A digest that is the same for the same voxels, whatever the file's format, type, orientation or name."""
    size: list[int]
    affine: Matrix
    stored_size: list[int]
    stored_affine: Matrix
    """The size and the affine as they were in the file, before the volume was straightened."""
    geometries: dict[str, Matrix]
    """The qform and the sform of a NIfTI header in which they differ, with the one that is used first. Else empty."""
    is_uneven: bool
    """Whether the file's slices were unevenly spaced."""
    frame_of_reference: str | None
    series: list[str]
    """The series and the frame of reference are digests of DICOM UIDs, since a UID leads back to the patient."""


class ImageSummary(VolumeSummary):
    """What the coordinator needs to know of an image."""

    phases: int
    """The number of phases in the image's file or series."""
    b_value: float | None
    not_hounsfield: str | None
    """Why its values could not be those of a CT, or None if they could."""
    shows_air: bool
    """Whether any part is as dark as air, if it is a CT."""
    missing_voxels: int
    """The number of voxels that were NaN or infinite. `MISSING` marks them."""


class MaskSummary(VolumeSummary):
    """What the coordinator needs to know of a mask."""

    points: Matrix
    """The positions of some of its voxels, in millimetres."""
    volume_ml: float
    diameter_mm: float
    parts: int
    """How many separate parts it has."""
    specks: int
    """How many of the parts are specks: too small or too flat to be a nodule."""
    speck_distance_mm: float
    """The distance from the farthest speck to the rest of the mask."""
    skips_a_slice: bool
    """Whether exactly one axial slice is empty between two that are not."""
    has_empty_slices: bool
    """Whether it has a gap of any width, along any axis."""
    is_soft: bool
    """Whether its file had blurred edges, and not just 0 and one other value."""


class MissingVoxels(Values):
    """An image's `MISSING` voxels, a lesion's mask, and how far around the lesion to search."""

    missing: File
    mask: File
    reach_mm: float


class NearestMissingVoxel(Values):
    """How close an image's NaN voxels come to a lesion."""

    distance_mm: float | None
    """None where none lies within reach."""


@StepRequirements(checks_input=True, loads=READERS)
def read_image(image_file: ImageFile, step_context: StepContext) -> ImageSummary:
    """Stages an image. An `InputError` says why it cannot be used."""
    import SimpleITK as sitk

    from harness.imaging.formats.volumes import open_cached, open_image

    source = _users_path(image_file.source)
    # The phantom's images are already in the cache's format, so that each is stored only once.
    is_already_staged = source.suffix == Path(VOLUME).suffix
    if is_already_staged:
        link_or_copy(source, step_context.out / VOLUME)
        loaded = open_cached(source)
    else:
        loaded = open_image(source, image_file.selector, step_context.out)

    voxels = sitk.GetArrayViewFromImage(loaded.volume)
    is_missing = None if loaded.missing is None else sitk.GetArrayViewFromImage(loaded.missing)
    return ImageSummary(
        **dict(_save_and_summarise(loaded, step_context.out)),
        phases=loaded.lineage.phase_count,
        b_value=loaded.b_value,
        not_hounsfield=hounsfield_problem(voxels, is_missing),
        shows_air=shows_air(voxels, is_missing),
        missing_voxels=0 if is_missing is None else int(np.count_nonzero(is_missing)),
    )


@StepRequirements(checks_input=True, loads=(*READERS, "harness.imaging.diameter", "harness.imaging.inspection.parts"))
def read_mask(mask_file: MaskFile, step_context: StepContext) -> MaskSummary:
    """Stages a mask, and measures its lesion. An `InputError` says why it cannot be used."""
    from harness.imaging.cached_volumes import load_volume
    from harness.imaging.diameter import diameter_mm
    from harness.imaging.formats.volumes import open_mask, slice_steps
    from harness.imaging.geometry import foreground_points, volume_ml
    from harness.imaging.inspection.parts import separate_parts

    grid = load_volume(mask_file.grid.path, slices=slice(0)) if mask_file.grid else None  # No voxel of it is needed.
    loaded = open_mask(_users_path(mask_file.source), mask_file.segment, grid, step_context.out)
    mask = loaded.volume
    steps_by_axis = slice_steps(mask)  # From each slice that shows the lesion to the next, along z, y and x.
    return MaskSummary(
        **dict(_save_and_summarise(loaded, step_context.out)),
        **asdict(separate_parts(mask)),
        points=foreground_points(mask, POINTS_TO_CHECK).round(3).tolist(),
        volume_ml=volume_ml(mask),
        diameter_mm=diameter_mm(mask),
        skips_a_slice=bool((steps_by_axis[0] == _STEP_OVER_ONE_SLICE).any()),
        has_empty_slices=any((steps > 1).any() for steps in steps_by_axis),
        is_soft=loaded.is_soft,
    )


@StepRequirements()
def locate_missing(search: MissingVoxels, step_context: StepContext) -> NearestMissingVoxel:
    """Measures how close an image's NaN voxels come to a lesion. The distance is 0 if one lies inside it."""
    import SimpleITK as sitk

    from harness.imaging.cached_volumes import load_volume
    from harness.imaging.geometry import box_around, foreground_points, mask_on_grid
    from harness.imaging.inspection.parts import distances_mm

    missing = load_volume(search.missing.path)
    mask = mask_on_grid(load_volume(search.mask.path), missing)
    within_reach = box_around(mask, search.reach_mm)
    missing = missing[within_reach]
    mask = mask[within_reach]
    if sitk.GetArrayFromImage(missing & mask).any():
        return NearestMissingVoxel(distance_mm=0)
    nearest_mm = float(distances_mm(foreground_points(missing), mask).min(initial=np.inf))
    return NearestMissingVoxel(distance_mm=nearest_mm if nearest_mm <= search.reach_mm else None)


def _users_path(source: File) -> Path:
    """Gives the path of the user's own file, to which the job has a link.

    A header file keeps its voxels in another file, which lies beside the original and not beside the link.
    """
    return source.path.readlink()


def _save_and_summarise(loaded: "LoadedVolume", out: Path) -> VolumeSummary:
    """Writes `VOLUME` and `MISSING`, and gives the part of the summary that images and masks share."""
    from harness.imaging.cached_volumes import save_volume
    from harness.imaging.geometry import index_to_physical

    if not (out / VOLUME).exists():
        save_volume(loaded.volume, out / VOLUME)
    if loaded.missing is not None:
        save_volume(loaded.missing, out / MISSING)

    layout = loaded.layout
    frame_of_reference = loaded.lineage.frame_of_reference
    return VolumeSummary(
        content=_content_digest(loaded.volume),
        size=list(loaded.volume.GetSize()),
        affine=index_to_physical(loaded.volume).tolist(),
        stored_size=list(layout.size),
        stored_affine=layout.affine.tolist(),
        geometries={name: affine.tolist() for name, affine in layout.geometries.items()},
        is_uneven=layout.is_uneven,
        frame_of_reference=digest(frame_of_reference) if frame_of_reference else None,
        series=[digest(uid) for uid in loaded.lineage.series],
    )


def _content_digest(volume: "sitk.Image") -> str:
    """Hashes a volume's size and voxel values. Bundles and the order of training patients depend on this digest."""
    import SimpleITK as sitk

    content = hashlib.sha256(repr(volume.GetSize()).encode())
    for plane in sitk.GetArrayViewFromImage(volume):
        content.update(plane.astype(np.float32) + 0.0)  # Adding 0.0 turns -0 into 0.
    return content.hexdigest()[:_CONTENT_DIGEST_LENGTH]
