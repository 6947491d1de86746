"""NRRD and MetaImage, which ITK reads as they are written."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from harness.imaging.formats.companions import header_and_voxels
from harness.imaging.formats.sources import StoredImage, check_shape


def read_with_itk(path: Path, format_name: str) -> StoredImage:
    """Reads the header now and the voxels on `load`. `format_name` is `Nrrd` or `Meta`."""
    header_and_voxels(path)  # ITK would follow a header to files that the cache does not watch.
    reader = sitk.ImageFileReader()
    reader.SetImageIO(f"{format_name}ImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, channels = reader.GetSize(), reader.GetNumberOfComponents()
    check_shape(size)
    if len(size) > 4 or (len(size) == 4 and channels > 1):
        raise ValueError("it has more than four axes")
    if channels > 1:
        check_shape((*size, channels))
    header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    return StoredImage(partial(_load, reader), size[3] if len(size) == 4 else channels, header)


def _load(reader: sitk.ImageFileReader, numbers: Sequence[int]) -> list[sitk.Image]:
    """A fourth axis that is stored first, as in a 3D Slicer sequence, comes from ITK as the channels of each voxel."""
    image = reader.Execute()
    if image.GetDimension() == 4:
        return [image[:, :, :, number] for number in numbers]
    if "vector" in image.GetPixelIDTypeAsString():
        return [sitk.VectorIndexSelectionCast(image, number) for number in numbers]
    return [image]
