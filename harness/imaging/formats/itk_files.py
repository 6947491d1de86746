"""Reads NRRD and MetaImage files with ITK."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from harness.imaging.formats.companions import FileFormat, header_and_voxels
from harness.imaging.formats.stored_image import SPATIAL_AXES, StoredImage, check_is_a_volume


def read_with_itk(path: Path, file_format: FileFormat) -> StoredImage:
    """Reads the header now, and the voxels when `load` is called."""
    # This is called only for its checks. It refuses a header that names a list of data files: ITK could read those, but
    # the cache would not notice when one of them changes.
    header_and_voxels(path)
    reader = itk_header_reader(path, file_format)
    volume_count = _count_volumes(reader.GetSize(), reader.GetNumberOfComponents())
    header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    return StoredImage(partial(_load_volumes, reader), volume_count, header)


def itk_header_reader(path: Path, file_format: FileFormat) -> sitk.ImageFileReader:
    """ITK's reader for this file, after it has read the header and before it has read any voxel."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(file_format.value)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _count_volumes(size: Sequence[int], channels: int) -> int:
    """How many 3D volumes the file holds, along a fourth axis or as the channels of each voxel."""
    check_is_a_volume(size)
    further_axes = list(size[SPATIAL_AXES:])
    if channels > 1:
        further_axes.append(channels)
    if len(further_axes) > 1:
        raise ValueError("it has more than four axes")
    if channels > 1:
        check_is_a_volume((*size, channels))
    return further_axes[0] if further_axes else 1


def _load_volumes(reader: sitk.ImageFileReader, indices: Sequence[int]) -> list[sitk.Image]:
    image = reader.Execute()
    if image.GetDimension() > SPATIAL_AXES:
        return [image[:, :, :, index] for index in indices]
    # A fourth axis that is stored first, as in a 3D Slicer sequence, comes from ITK as the channels of each voxel.
    if "vector" in image.GetPixelIDTypeAsString():
        return [sitk.VectorIndexSelectionCast(image, index) for index in indices]
    return [image]
