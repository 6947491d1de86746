"""PyRadiomics' filtered images inside a box, from no more of the volume than reaches it."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pywt
import SimpleITK as sitk
from radiomics import imageoperations

Box = tuple[slice, ...]
"""In (z, y, x) order."""
Filtered = Iterator[tuple[str, np.ndarray]]

POINTWISE = ("Square", "SquareRoot", "Logarithm", "Exponential")
# ITK's recursive Gaussian never ends, but this far out it has fallen to 2e-10.
LOG_HALO_SIGMAS = 16
LOG_NOISE = 1e-9
MAX_SPACING_SIGMAS = 8  # On a coarser grid, rounding takes over the kernel's normalisation.
# The Gaussian and its second derivative as two damped waves, with ITK's constants (Farnebäck and Westin 2006).
DERICHE_POLES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
DERICHE_GAINS = np.array([[1.3530 - 1.8151j, -1.3563 - 5.2318j], [-0.3531 - 0.0902j, 0.3446 + 2.2355j]])


def filtered(kind: str, image: sitk.Image, mask: sitk.Image, box: Box, settings: Mapping[str, Any]) -> Filtered:
    """The name and the voxels in `box` of each image that the filter `kind`, such as `Wavelet`, makes."""
    voxels = sitk.GetArrayViewFromImage(image)
    if kind == "Original":
        return iter([("original", voxels[box])])
    if kind in POINTWISE:
        # These scale by the whole volume's largest magnitude, so a slice of it rides along.
        extreme = max(voxels.min(), voxels.max(), key=lambda value: abs(float(value)))
        extended = np.pad(voxels[box], [(0, 1), (0, 0), (0, 0)], constant_values=extreme)
        return _stock(kind, sitk.GetImageFromArray(extended), mask, (slice(-1),), settings)
    if kind == "Wavelet":
        around, within = _wavelet_halo(box, voxels.shape, settings)
        return _stock(kind, sitk.GetImageFromArray(voxels[around]), mask, within, settings)
    if kind == "LoG":
        return _laplacians(image, mask, box, settings)
    return _stock(kind, image, mask, box, settings)


def _stock(kind: str, image: sitk.Image, mask: sitk.Image, box: Box, settings: Mapping[str, Any]) -> Filtered:
    for result, name, _ in getattr(imageoperations, f"get{kind}Image")(image, mask, **settings):
        yield name, sitk.GetArrayViewFromImage(result)[box].copy()


def _wavelet_halo(box: Box, shape: tuple[int, ...], settings: Mapping[str, Any]) -> tuple[Box, Box]:
    levels = settings.get("start_level", 0) + settings.get("level", 1)
    halo = levels * (pywt.Wavelet(settings.get("wavelet", "coif1")).dec_len // 2 + 1)
    # The transform wraps around, so an axis whose halo meets the volume's edge is taken whole.
    around = tuple(
        slice(span.start - halo, span.stop + halo) if halo <= span.start and span.stop + halo < size else slice(0, size)
        for span, size in zip(box, shape, strict=True)
    )
    return around, _within(box, around)


def _within(box: Box, around: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, around, strict=True))


def _laplacians(image: sitk.Image, mask: sitk.Image, box: Box, settings: Mapping[str, Any]) -> Filtered:
    voxels, spacing = sitk.GetArrayViewFromImage(image), np.array(image.GetSpacing()[::-1])
    for sigma in settings.get("sigma", []):
        stock = _stock("LoG", image, mask, box, {**settings, "sigma": [sigma]})
        if (
            spacing.max() > MAX_SPACING_SIGMAS * sigma
            or (voxels.shape < np.maximum(np.ceil(sigma / spacing) + 1, 4)).any()
        ):
            yield from stock
            continue
        halos = np.maximum(np.ceil(LOG_HALO_SIGMAS * sigma / spacing), 4).astype(int)
        around = tuple(slice(max(s.start - halo, 0), s.stop + halo) for s, halo in zip(box, halos, strict=True))
        near = voxels[around].astype(np.float64)
        values = _laplacian(near, _within(box, around), spacing, sigma)
        # Where the image is flat, the sign of rounding noise picks the bin, and only ITK has ITK's noise.
        if np.count_nonzero(np.abs(values) <= LOG_NOISE * max(near.max(), -near.min())) > 1:
            yield from stock
        else:
            yield f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D", values


def _laplacian(voxels: np.ndarray, box: Box, spacing: np.ndarray, sigma: float) -> np.ndarray:
    """ITK's passes in ITK's order, each rounded to float32 as it does, but computed for the box alone."""
    total = np.zeros(voxels[box].shape, np.float32)
    for derived in (2, 1, 0):
        term = voxels
        for axis in (derived, *(other for other in (2, 1, 0) if other != derived)):
            rows = _gaussian(voxels.shape[axis], spacing[axis], sigma, axis == derived)[box[axis]]
            term = _along(axis, rows, term).astype(np.float32).astype(np.float64)
        total = (total + term * (1 / spacing[derived] ** 2)).astype(np.float32)
    return total


def _along(axis: int, matrix: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    if axis == 1:
        return matrix @ voxels
    return np.tensordot(matrix, voxels, 1) if axis == 0 else np.tensordot(voxels, matrix.T, 1)


@lru_cache(maxsize=32)
def _gaussian(size: int, spacing: float, sigma: float, second_derivative: bool) -> np.ndarray:
    """One pass as a matrix, from the impulse response. SimpleITK would only give it in single precision."""
    reach = size + int(30 * sigma / spacing)
    steps = np.arange(-reach, reach + 1)
    smooth, curved = (np.exp(np.abs(steps)[:, None] * spacing / sigma * DERICHE_POLES) @ DERICHE_GAINS).real.T
    kernel = smooth / smooth.sum()
    if second_derivative:
        curved = curved - curved.sum() * kernel
        kernel = curved * sigma**2 / (curved @ steps**2 / 2)
    index = np.arange(size)
    matrix = kernel[reach + index - index[:, None]]
    beyond = np.cumsum(kernel)[reach - 1 - index]  # The edge voxels are taken to go on for ever.
    matrix[:, 0] += beyond
    matrix[:, -1] += beyond[::-1]
    return matrix
