"""Reading users' images and masks, of every format, into one orientation and without their header text."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.errors import InputError
from harness.imaging.cached_volumes import load_volume
from harness.imaging.formats.archives import unpacked
from harness.imaging.formats.companions import FORMATS, ending_of
from harness.imaging.formats.itk_files import read_with_itk
from harness.imaging.formats.labelmaps import is_slicer, structure
from harness.imaging.formats.sources import SWAPPED, Lineage, StoredImage, VolumeSelector, is_dicom_source
from harness.imaging.formats.straighten import straightened
from harness.imaging.geometry import filled_box, image_like, index_to_physical


@dataclass(frozen=True)
class Layout:
    """The grid as the file has it, before it is straightened."""

    size: Sequence[int]
    affine: np.ndarray
    is_uneven: bool
    geometries: Mapping[str, np.ndarray]

    @classmethod
    def of(cls, volume: sitk.Image, stored: StoredImage) -> "Layout":
        """The layout of a volume that was just loaded from `stored`."""
        return cls(volume.GetSize(), index_to_physical(volume), stored.levels is not None, stored.geometries)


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
    """A mask had blurred edges, and was cut at half."""


def read_image(path: Path, pick: VolumeSelector | None = None) -> sitk.Image:
    """Reads a scan in any supported format, turned to LPS. `pick` chooses one volume where there are several."""
    return open_image(path, pick or VolumeSelector()).volume


def read_mask(path: Path, segment: int | str | None = None, grid: sitk.Image | None = None) -> sitk.Image:
    """0/1, from a mask of one structure or from the structure `segment`. An RTSTRUCT needs its image as `grid`."""
    return open_mask(path, segment, grid).volume


def open_image(path: Path, pick: VolumeSelector, scratch: Path | None = None) -> LoadedVolume:
    """Like `read_image`, with what was learned while reading. `scratch` is where a zip file is unpacked."""
    with unpacked(path, scratch) as source, _reporting_damage(source):
        if is_dicom_source(source):
            from harness.imaging.formats.dicom.series import read_series

            stored, number = read_series(source, pick), 0
        else:
            stored = _read_file(source)
            if is_slicer(stored.header):
                raise InputError(f"a 3D Slicer segmentation, not an image; {SWAPPED}")
            stored, number = replace(stored, lineage=Lineage(phases=stored.count)), _chosen(stored.count, pick)
        [image] = stored.load([number])
    layout = Layout.of(image, stored)
    image, missing = _finite(image, stored.blank)
    _check_is_a_scan(sitk.GetArrayViewFromImage(image))
    image = straightened(image, stored.levels, is_mask=False)
    missing = None if missing is None else straightened(missing, stored.levels, is_mask=True)
    return LoadedVolume(
        _fresh(image), stored.lineage, layout, stored.b_values[number] if stored.b_values else None, missing
    )


def open_staged(path: Path) -> LoadedVolume:
    """An image that `staged.save_volume` wrote."""
    volume = load_volume(path)
    return LoadedVolume(volume, Lineage(), Layout(volume.GetSize(), index_to_physical(volume), False, {}))


def open_mask(
    path: Path, segment: int | str | None, grid: sitk.Image | None, scratch: Path | None = None
) -> LoadedVolume:
    """Like `read_mask`, with what was learned while reading. `scratch` is where a zip file is unpacked."""
    with unpacked(path, scratch) as source, _reporting_damage(source):
        if is_dicom_source(source):
            from harness.imaging.formats.dicom.masks import read_dicom_mask

            stored, segment = read_dicom_mask(source, segment, grid)
        else:
            stored = _read_file(source)
        layers = [_finite(layer, stored.blank)[0] for layer in stored.load(range(stored.count))]
    inside, is_soft = structure([sitk.GetArrayViewFromImage(layer) for layer in layers], stored.header, segment)
    mask = image_like(inside.view(np.uint8), layers[0])
    del layers, inside
    layout, mask = Layout.of(mask, stored), straightened(mask, stored.levels, is_mask=True)
    for steps in slice_steps(mask):
        if steps.size >= 3 and 2 * np.count_nonzero(steps > 1) > steps.size:
            raise InputError("the mask is drawn on some slices and skips those between; interpolate it")
    return LoadedVolume(_fresh(mask), stored.lineage, layout, is_soft=is_soft)


def slice_steps(mask: sitk.Image) -> list[np.ndarray]:
    """Along each axis, the distance from each slice that holds some of the mask to the next."""
    voxels = sitk.GetArrayViewFromImage(mask)
    voxels = voxels[filled_box(voxels)]
    return [np.diff(np.flatnonzero(voxels.any(axis=others))) for others in ((1, 2), (0, 2), (0, 1))]


def _read_file(path: Path) -> StoredImage:
    format_name = FORMATS.get(ending_of(path))
    if format_name is None:
        raise InputError(f"not a supported format (DICOM, {', '.join(FORMATS)}, .zip)")
    if format_name == "Nifti":
        from harness.imaging.formats.nifti import read_nifti

        return read_nifti(path)
    return read_with_itk(path, format_name)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError, EOFError, ValueError, zlib.error) as error:
        cause = str(error).strip().rpartition("\n")[2].replace(str(path), "the file")
        raise InputError(f"damaged, or not what its name says ({cause})") from None


def _chosen(count: int, pick: VolumeSelector) -> int:
    if pick.echo not in (None, 1):
        raise InputError("only DICOM has an `echo`; the volumes of a 4D file are chosen with `phase`")
    if pick.phase is None and count > 1:
        raise InputError(f"not one 3D volume but {count}; choose one with `phase`")
    if (pick.phase or 1) > count:
        raise InputError(f"no phase {pick.phase}: the file holds {count} volume(s)")
    return (pick.phase or 1) - 1


def _finite(volume: sitk.Image, blank: float) -> tuple[sitk.Image, sitk.Image | None]:
    """The volume with `blank` in place of NaN and infinity, and where those were."""
    voxels = sitk.GetArrayViewFromImage(volume)
    if voxels.dtype.kind == "c":
        raise InputError("its voxels are complex numbers; save one grey value for each voxel")
    if voxels.dtype.kind != "f" or all(np.isfinite(plane).all() for plane in voxels):
        return volume, None
    missing = ~np.isfinite(voxels)
    return image_like(np.where(missing, blank, voxels), volume), image_like(missing.view(np.uint8), volume)


def _fresh(volume: sitk.Image) -> sitk.Image:
    """A copy has no header text, and no -0.0 in its direction that would change a run's fingerprint."""
    return image_like(sitk.GetArrayViewFromImage(volume), volume)


def _check_is_a_scan(voxels: np.ndarray) -> None:
    low, high = voxels.min(), voxels.max()
    if low == high:
        raise InputError("the image is blank: every voxel has the same value, or is NaN")
    if low == 0 and high in (1, 255) and np.count_nonzero(voxels) == np.count_nonzero(voxels == high):
        raise InputError(f"the image holds only 0 and {high:g}, like a mask; {SWAPPED}")
