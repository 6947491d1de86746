"""The Laplacian of Gaussian as ITK computes it, but from no more of the volume than reaches the region."""

from functools import lru_cache

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine.boxes import Box, grown, within
from harness.imaging.radiomics_engine.compiled import compiled

# ITK's recursive Gaussian never ends, but this far out it has fallen to 2e-10.
LOG_HALO_SIGMAS = 16
LOG_NOISE = 1e-9
MAX_SPACING_SIGMAS = 8  # On a coarser grid, rounding takes over the kernel's normalisation.
# The Gaussian and its second derivative as two damped waves, with ITK's constants (Farnebäck and Westin 2006).
DERICHE_POLES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
DERICHE_GAINS = np.array([[1.3530 - 1.8151j, -1.3563 - 5.2318j], [-0.3531 - 0.0902j, 0.3446 + 2.2355j]])
LINES = 32
"""So many lines are filtered side by side, which lets the processor use its vector instructions."""


def fits(image: sitk.Image, sigma: float) -> bool:
    """Whether the volume is thick enough for ITK's filter."""
    return bool((image.GetSize() >= np.maximum(np.ceil(sigma / np.array(image.GetSpacing())) + 1, 4)).all())


def in_box(image: sitk.Image, box: Box, sigma: float) -> np.ndarray:
    """The filtered voxels, in single precision."""
    voxels, spacing = sitk.GetArrayViewFromImage(image), np.array(image.GetSpacing()[::-1])
    if spacing.max() <= MAX_SPACING_SIGMAS * sigma:
        around = grown(box, np.maximum(np.ceil(LOG_HALO_SIGMAS * sigma / spacing), 4), voxels.shape)
        near = voxels[around].astype(np.promote_types(voxels.dtype, np.float32))
        values = _laplacian(near, within(box, around), spacing, sigma)
        # Where the image is flat, the sign of rounding noise picks the bin, and only ITK has ITK's noise.
        if np.count_nonzero(np.abs(values) <= LOG_NOISE * max(float(near.max()), -float(near.min()))) <= 1:
            return values
    whole = sitk.LaplacianRecursiveGaussian(image, sigma, normalizeAcrossScale=True)
    return sitk.GetArrayViewFromImage(whole)[box].copy()


def _laplacian(voxels: np.ndarray, box: Box, spacing: np.ndarray, sigma: float) -> np.ndarray:
    """ITK's passes in ITK's order, each rounded to float32 as it does, but computed for the box alone."""
    total = np.zeros(voxels[box].shape, np.float32)
    for derived in (2, 1, 0):
        term = voxels
        for axis in (derived, *(other for other in (2, 1, 0) if other != derived)):
            weights = _recursion(spacing[axis], sigma, axis == derived)
            term = _filtered(term.swapaxes(axis, 2), weights, box[axis].start, box[axis].stop).swapaxes(axis, 2)
        total = (total + term.astype(np.float64) * (1 / spacing[derived] ** 2)).astype(np.float32)
    return total


@lru_cache(maxsize=64)
def _recursion(spacing: float, sigma: float, second_derivative: bool) -> np.ndarray:
    """For each of the two waves: the weights of the last two states in the next, and of both in the result."""
    poles = np.exp(DERICHE_POLES * spacing / sigma)
    smooth, curved = DERICHE_GAINS.T
    # The sums of a wave over all steps k, alone and times k².
    sums, moments = (1 + poles) / (1 - poles), 2 * poles * (1 + poles) / (1 - poles) ** 3
    gains = smooth / (smooth @ sums).real
    if second_derivative:
        curved = curved - (curved @ sums).real * gains
        gains = curved * sigma**2 / ((curved @ moments).real / 2)
    return np.column_stack([2 * poles.real, -(np.abs(poles) ** 2), gains.real, -(gains * poles.conj()).real])


@compiled("(float64[::1], float64[:, ::1], int64, int64, float64[::1], float64[::1])")
def _one_way(lines: np.ndarray, weights: np.ndarray, start: int, stop: int, state: np.ndarray, out: np.ndarray) -> None:
    """What each voxel from `start` to `stop` gets from itself and from those before it. The lines are interleaved."""
    for index in range((stop - start) * LINES):
        out[index] = 0
    for wave in range(2):
        last, before_last, now, earlier = weights[wave, 0], weights[wave, 1], weights[wave, 2], weights[wave, 3]
        for line in range(LINES):  # The first voxel is taken to go on for ever.
            state[line] = state[LINES + line] = lines[line] / (1 - last - before_last)
        for index in range(stop * LINES):
            state[index + 2 * LINES] = lines[index] + before_last * state[index] + last * state[index + LINES]
        kept = state[(start + 1) * LINES :]
        for index in range((stop - start) * LINES):
            out[index] += now * kept[index + LINES] + earlier * kept[index]


@compiled(*(f"({kind}[:, :, :], float64[:, ::1], int64, int64)" for kind in ("float32", "float64")))
def _filtered(voxels: np.ndarray, weights: np.ndarray, start: int, stop: int) -> np.ndarray:
    """One pass along the last axis, of which it keeps the part from `start` to `stop`."""
    depth, height, size = voxels.shape
    kept, own_weight = stop - start, weights[0, 2] + weights[1, 2]
    found = np.empty((depth, height, kept), np.float32)
    lines, mirrored, state = np.zeros(size * LINES), np.zeros(size * LINES), np.zeros((size + 2) * LINES)
    forwards, backwards = np.zeros(kept * LINES), np.zeros(kept * LINES)
    for first in range(0, depth * height, LINES):
        count = min(LINES, depth * height - first)
        for line in range(count):
            source, target = voxels[(first + line) // height, (first + line) % height], lines[line:]
            for index in range(size):
                target[np.uint64(index * LINES)] = source[index]
        for index in range(size):
            for line in range(LINES):
                mirrored[np.uint64((size - 1 - index) * LINES + line)] = lines[np.uint64(index * LINES + line)]
        _one_way(lines, weights, start, stop, state, forwards)
        _one_way(mirrored, weights, size - stop, size - start, state, backwards)
        for index in range(kept):
            for line in range(LINES):  # Both ways have counted the voxel itself.
                other_way = backwards[np.uint64((kept - 1 - index) * LINES + line)]
                twice = own_weight * lines[np.uint64((start + index) * LINES + line)]
                forwards[np.uint64(index * LINES + line)] += other_way - twice
        for line in range(count):
            result = found[(first + line) // height, (first + line) % height]
            for index in range(kept):
                result[index] = forwards[np.uint64(index * LINES + line)]
    return found
