"""Applies PyRadiomics' filters, which it calls image types, to one region."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine import laplacian, names, wavelets
from harness.imaging.radiomics_engine.boxes import VoxelBox, grown, relative_to
from harness.imaging.radiomics_engine.parameters import ExtractionSettings


class RegionFilters:
    """Gives the filtered values of one region of an image: the voxels of `box` where `inside` is true."""

    def __init__(self, image: sitk.Image, box: VoxelBox, inside: np.ndarray) -> None:
        self._image = image
        self._box = box
        self._inside = inside
        self._voxels = sitk.GetArrayViewFromImage(image)
        self._original_values = self._voxels[box][inside]

    def apply(self, image_type: str, settings: ExtractionSettings) -> Iterator[tuple[str, np.ndarray]]:
        """Yields the name of each filtered image of this type, and its values in the region.

        As in PyRadiomics, LoG skips a sigma for which the volume is too thin.
        """
        if image_type == "Original":
            yield "original", self._original_values
        elif image_type == "Wavelet":
            yield from wavelets.bands(self._voxels, self._box, self._inside, settings)
        elif image_type == "LoG":
            for sigma in settings.sigma:
                if laplacian.is_thick_enough(self._image, sigma):
                    yield names.of_log_image(sigma), laplacian.in_region(self._image, self._box, self._inside, sigma)
        elif image_type == "Gradient":
            yield "gradient", self._gradient(settings.gradientUseSpacing)
        else:
            yield image_type.lower(), self._pointwise(image_type)

    def _gradient(self, use_spacing: bool) -> np.ndarray:
        box_with_neighbours = grown(self._box, (1, 1, 1), self._voxels.shape)
        gradient = sitk.GradientMagnitude(self._image[box_with_neighbours[::-1]], use_spacing)
        in_box = sitk.GetArrayViewFromImage(gradient)[relative_to(self._box, box_with_neighbours)]
        return in_box[self._inside]

    def _pointwise(self, image_type: str) -> np.ndarray:
        pointwise_filter = _POINTWISE_FILTERS[image_type]
        with np.errstate(all="ignore"):  # An image of zeros gives NaN, which binning reports.
            return pointwise_filter(self._original_values.astype(np.float64), self._largest_magnitude)

    @cached_property
    def _largest_magnitude(self) -> np.float64:
        return max(np.float64(self._voxels.max()), -np.float64(self._voxels.min()))


def _square(values: np.ndarray, largest: np.float64) -> np.ndarray:
    return (1 / np.sqrt(largest) * values) ** 2


def _square_root(values: np.ndarray, largest: np.float64) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values) * largest)


def _logarithm(values: np.ndarray, largest: np.float64) -> np.ndarray:
    return np.sign(values) * np.log(np.abs(values) + 1) * (largest / np.log(largest + 1))


def _exponential(values: np.ndarray, largest: np.float64) -> np.ndarray:
    return np.exp(np.log(largest) / largest * values)


_POINTWISE_FILTERS = {
    "Square": _square,
    "SquareRoot": _square_root,
    "Logarithm": _logarithm,
    "Exponential": _exponential,
}
"""The filters that change each voxel by itself. Each keeps `largest`, the volume's largest magnitude, unchanged."""
