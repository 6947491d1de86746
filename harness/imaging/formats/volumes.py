"""Reading users' images and masks, of every format, into one orientation and without their header text."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.cached_volumes import load_volume
from harness.imaging.formats.archives import unpacked
from harness.imaging.formats.companions import FORMAT_BY_ENDING, FileFormat, format_of
from harness.imaging.formats.itk_files import read_with_itk
from harness.imaging.formats.labelmaps import extract_structure
from harness.imaging.formats.segments import SegmentChoice
from harness.imaging.formats.slicer import is_slicer_segmentation
from harness.imaging.formats.sources import SWAPPED_COLUMNS_HINT, VolumeSelector, is_dicom_source
from harness.imaging.formats.stored_image import Lineage, StoredImage
from harness.imaging.formats.straighten import straightened
from harness.imaging.geometry import filled_box, image_like, index_to_physical

USUAL_MASK_VALUES = (1, 255)
"""An image that holds only 0 and one of these is taken for a mask."""
MIN_STEPS_TO_SHOW_STRIPES = 3
"""A mask on fewer than four slices is not refused for skipping some."""


@dataclass(frozen=True)
class Layout:
    """The grid as the file has it, before it is straightened."""

    size: Sequence[int]
    affine: np.ndarray
    is_uneven: bool = False
    """The slices are not evenly spaced."""
    geometries: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Only where the header contradicts itself: each of its matrices by name. The first one is in use."""

    @classmethod
    def of(cls, volume: sitk.Image, stored: StoredImage) -> "Layout":
        """The layout of a volume that was just loaded from `stored`."""
        is_uneven = stored.slice_positions is not None
        return cls(volume.GetSize(), index_to_physical(volume), is_uneven, stored.geometries)


@dataclass(frozen=True)
class LoadedVolume:
    """An image or mask in LPS orientation, with what was learned about it while reading."""

    volume: sitk.Image
    lineage: Lineage
    layout: Layout
    b_value: float | None = None
    missing: sitk.Image | None = None
    """Marks the voxels of an image that were NaN or infinite."""
    is_soft: bool = False
    """The mask had blurred edges. The voxels that were more than half inside count as inside."""


def read_image(path: Path, selector: VolumeSelector | None = None) -> sitk.Image:
    """Reads a scan in any supported format, turned to LPS. `selector` chooses one volume where there are several."""
    return open_image(path, selector or VolumeSelector()).volume


def read_mask(path: Path, segment: SegmentChoice = None, grid: sitk.Image | None = None) -> sitk.Image:
    """Reads a mask in any supported format as 0 and 1, turned to LPS.

    `segment` chooses one structure where there are several. An RTSTRUCT needs its image as `grid`.
    """
    return open_mask(path, segment, grid).volume


def open_image(path: Path, selector: VolumeSelector, scratch: Path | None = None) -> LoadedVolume:
    """Like `read_image`, with what was learned while reading. `scratch` is where a zip file is unpacked."""
    with unpacked(path, scratch) as source, _reporting_damage(source):
        stored, index = _find_volume(source, selector)
        [image] = stored.load([index])
    layout = Layout.of(image, stored)
    image, missing = _replace_non_finite(image, stored.fill_value)
    _check_is_a_scan(sitk.GetArrayViewFromImage(image))

    image = straightened(image, stored.slice_positions, is_mask=False)
    if missing is not None:
        missing = straightened(missing, stored.slice_positions, is_mask=True)
    b_value = stored.b_values[index] if stored.b_values else None
    return LoadedVolume(_clean_copy(image), stored.lineage, layout, b_value, missing)


def open_cached(path: Path) -> LoadedVolume:
    """Like `open_image`, for an image that `cached_volumes.save_volume` wrote."""
    volume = load_volume(path)
    return LoadedVolume(volume, Lineage(), Layout(volume.GetSize(), index_to_physical(volume)))


def open_mask(path: Path, segment: SegmentChoice, grid: sitk.Image | None, scratch: Path | None = None) -> LoadedVolume:
    """Like `read_mask`, with what was learned while reading. `scratch` is where a zip file is unpacked."""
    with unpacked(path, scratch) as source, _reporting_damage(source):
        if is_dicom_source(source):
            from harness.imaging.formats.dicom.masks import read_dicom_mask

            # Of a SEG or an RTSTRUCT only the chosen segment is read, and `segment` then becomes None.
            stored, segment = read_dicom_mask(source, segment, grid)
        else:
            stored = _read_file(source)
        layers = _load_layers(stored)
    structure = extract_structure([sitk.GetArrayViewFromImage(layer) for layer in layers], stored.header, segment)
    mask = image_like(structure.inside.view(np.uint8), layers[0])
    is_soft = structure.is_soft
    del layers, structure  # This frees their memory before more copies are made.

    layout = Layout.of(mask, stored)
    mask = straightened(mask, stored.slice_positions, is_mask=True)
    _check_is_not_striped(mask)
    return LoadedVolume(_clean_copy(mask), stored.lineage, layout, is_soft=is_soft)


def slice_steps(mask: sitk.Image) -> list[np.ndarray]:
    """Along z, y and x: the distance from each slice that holds some of the mask to the next. 1 means no gap."""
    voxels = sitk.GetArrayViewFromImage(mask)
    voxels = voxels[filled_box(voxels)]
    steps_by_axis = []
    for other_axes in ((1, 2), (0, 2), (0, 1)):
        filled_slices = np.flatnonzero(voxels.any(axis=other_axes))
        steps_by_axis.append(np.diff(filled_slices))
    return steps_by_axis


def _find_volume(source: Path, selector: VolumeSelector) -> tuple[StoredImage, int]:
    """Opens an image's file or folder, and gives the index of the chosen volume in it."""
    if is_dicom_source(source):
        from harness.imaging.formats.dicom.series import read_series

        return read_series(source, selector), 0
    stored = _read_file(source)
    if is_slicer_segmentation(stored.header):
        raise InputError(f"a 3D Slicer segmentation, not an image; {SWAPPED_COLUMNS_HINT}")
    index = _index_of_phase(selector, stored.volume_count)
    return replace(stored, lineage=Lineage(phase_count=stored.volume_count)), index


def _index_of_phase(selector: VolumeSelector, volume_count: int) -> int:
    """Which volume of a file other than DICOM is meant, counted from 0."""
    if selector.echo not in (None, 1):
        raise InputError("only DICOM has an `echo`; the volumes of a 4D file are chosen with `phase`")
    if selector.phase is None and volume_count > 1:
        raise InputError(f"not one 3D volume but {volume_count}; choose one with `phase`")
    phase = selector.phase or 1
    if phase > volume_count:
        raise InputError(f"no phase {phase}: the file holds {volume_count} volume(s)")
    return phase - 1


def _read_file(path: Path) -> StoredImage:
    """Reads the header of a file other than DICOM, in the format that its name indicates."""
    file_format = format_of(path)
    if file_format is None:
        raise InputError(f"not a supported format (DICOM, {', '.join(FORMAT_BY_ENDING)}, .zip)")
    if file_format is FileFormat.NIFTI:
        from harness.imaging.formats.nifti import read_nifti

        return read_nifti(path)
    return read_with_itk(path, file_format)


def _load_layers(stored: StoredImage) -> list[sitk.Image]:
    """Loads all volumes of a mask's file. NaN and infinity become background."""
    layers = []
    for layer in stored.load(range(stored.volume_count)):
        finite_layer, _ = _replace_non_finite(layer, stored.fill_value)
        layers.append(finite_layer)
    return layers


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turns the errors that libraries raise for a damaged file into an `InputError`."""
    try:
        yield
    except (RuntimeError, OSError, EOFError, ValueError, zlib.error) as error:
        last_line = str(error).strip().split("\n")[-1]
        cause = last_line.replace(str(path), "the file")
        raise InputError(f"damaged, or not what its name says ({cause})") from None


def _replace_non_finite(volume: sitk.Image, fill_value: float) -> tuple[sitk.Image, sitk.Image | None]:
    """Returns the volume with `fill_value` in place of NaN and infinity, and a mask of those voxels if it has any."""
    voxels = sitk.GetArrayViewFromImage(volume)
    if voxels.dtype.kind == "c":
        raise InputError("its voxels are complex numbers; save one grey value for each voxel")
    if voxels.dtype.kind != "f" or all(np.isfinite(plane).all() for plane in voxels):
        return volume, None
    is_missing = ~np.isfinite(voxels)
    filled = image_like(np.where(is_missing, fill_value, voxels), volume)
    return filled, image_like(is_missing.view(np.uint8), volume)


def _clean_copy(volume: sitk.Image) -> sitk.Image:
    """Copies the volume without its header text, and without any -0.0 in its direction.

    A -0.0 would change a run's fingerprint.
    """
    return image_like(sitk.GetArrayViewFromImage(volume), volume)


def _check_is_a_scan(voxels: np.ndarray) -> None:
    """Raises `InputError` if the image is blank or looks like a mask."""
    lowest = voxels.min()
    highest = voxels.max()
    if lowest == highest:
        raise InputError("the image is blank: every voxel has the same value, or is NaN")
    has_range_of_a_mask = lowest == 0 and highest in USUAL_MASK_VALUES
    if has_range_of_a_mask and np.count_nonzero(voxels) == np.count_nonzero(voxels == highest):
        raise InputError(f"the image holds only 0 and {highest:g}, like a mask; {SWAPPED_COLUMNS_HINT}")


def _check_is_not_striped(mask: sitk.Image) -> None:
    """Raises `InputError` if, along some axis, most of the mask's slices are followed by an empty one."""
    for steps in slice_steps(mask):
        gap_count = np.count_nonzero(steps > 1)
        if steps.size >= MIN_STEPS_TO_SHOW_STRIPES and gap_count > steps.size / 2:
            raise InputError("the mask is drawn on some slices and skips those between; interpolate it")
