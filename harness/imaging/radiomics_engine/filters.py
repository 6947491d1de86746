"""PyRadiomics' image types, in one region."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine import laplacian, names, wavelets
from harness.imaging.radiomics_engine.boxes import VoxelBox, grown, within
from harness.imaging.radiomics_engine.parameters import ExtractionSettings


class Filters:
    """An image, and the region in it: the voxels of `box` where `inside` is true."""

    def __init__(self, image: sitk.Image, box: VoxelBox, inside: np.ndarray) -> None:
        self.image, self.box, self.inside = image, box, inside
        self.voxels = sitk.GetArrayViewFromImage(image)
        self.original = self.voxels[box][inside]

    def values(self, image_type: str, settings: ExtractionSettings) -> Iterator[tuple[str, np.ndarray]]:
        """The name of each image of that type, and its values in the region. LoG passes over a volume too thin."""
        if image_type == "Original":
            yield "original", self.original
        elif image_type == "Wavelet":
            yield from wavelets.bands(self.voxels, self.box, self.inside, settings)
        elif image_type == "LoG":
            for sigma in settings.sigma:
                if laplacian.fits(self.image, sigma):
                    yield names.of_laplacian(sigma), laplacian.in_region(self.image, self.box, self.inside, sigma)
        elif image_type == "Gradient":
            around = grown(self.box, (1, 1, 1), self.voxels.shape)
            slopes = sitk.GradientMagnitude(self.image[around[::-1]], settings.gradientUseSpacing)
            yield "gradient", sitk.GetArrayViewFromImage(slopes)[within(self.box, around)][self.inside]
        else:
            with np.errstate(all="ignore"):  # Binning reports an image of zeros.
                values = POINTWISE[image_type](self.original.astype(np.float64), self._largest)
            yield image_type.lower(), values

    @cached_property
    def _largest(self) -> np.float64:
        """These filters keep the largest magnitude of the whole volume as it is."""
        return max(np.float64(self.voxels.max()), -np.float64(self.voxels.min()))


POINTWISE = {
    "Square": lambda values, largest: (1 / np.sqrt(largest) * values) ** 2,
    "SquareRoot": lambda values, largest: np.sign(values) * np.sqrt(np.abs(values) * largest),
    "Logarithm": lambda values, largest: np.sign(values) * np.log(np.abs(values) + 1) * (largest / np.log(largest + 1)),
    "Exponential": lambda values, largest: np.exp(np.log(largest) / largest * values),
}
