"""The Laplacian of Gaussian as ITK computes it, but from no more of the volume than reaches the region."""

from functools import lru_cache

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine.boxes import VoxelBox, grown, within
from harness.imaging.radiomics_engine.compiled import compiled

# ITK's recursive Gaussian never ends, but this far out it has fallen to 2e-10.
LOG_HALO_SIGMAS = 16
LOG_NOISE = 1e-9
MAX_SPACING_SIGMAS = 8  # On a coarser grid, rounding takes over the kernel's normalisation.
# The Gaussian and its second derivative as two damped waves, with ITK's constants (Farnebäck and Westin 2006).
DERICHE_POLES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
DERICHE_GAINS = np.array([[1.3530 - 1.8151j, -1.3563 - 5.2318j], [-0.3531 - 0.0902j, 0.3446 + 2.2355j]])
LINES = 256
"""So many lines are filtered side by side, which lets the processor use its vector instructions."""


def fits(image: sitk.Image, sigma: float) -> bool:
    """Whether the volume is thick enough for ITK's filter."""
    return bool((image.GetSize() >= np.maximum(np.ceil(sigma / np.array(image.GetSpacing())) + 1, 4)).all())


def in_region(image: sitk.Image, box: VoxelBox, inside: np.ndarray, sigma: float) -> np.ndarray:
    """The filtered voxels of `box` where `inside` is true, in single precision."""
    voxels, spacing = sitk.GetArrayViewFromImage(image), np.array(image.GetSpacing()[::-1])
    if spacing.max() <= MAX_SPACING_SIGMAS * sigma:
        around = grown(box, np.maximum(np.ceil(LOG_HALO_SIGMAS * sigma / spacing), 4), voxels.shape)
        near = voxels[around].astype(np.promote_types(voxels.dtype, np.float32), order="C")
        values = _laplacian(near, within(box, around), spacing, sigma)[inside]
        # Where the image is flat, the sign of rounding noise picks the bin, and only ITK has ITK's noise.
        if np.abs(values).min() > LOG_NOISE * max(float(near.max()), -float(near.min())):
            return values
    whole = sitk.LaplacianRecursiveGaussian(image, sigma, normalizeAcrossScale=True)
    return sitk.GetArrayViewFromImage(whole)[box][inside]


def _laplacian(voxels: np.ndarray, box: VoxelBox, spacing: np.ndarray, sigma: float) -> np.ndarray:
    """ITK's passes in ITK's order, each rounded to float32 as it does, but computed for the box alone."""
    total = np.zeros(voxels[box].shape, np.float32)
    for derived in (2, 1, 0):
        term = voxels
        for axis in (derived, *(other for other in (2, 1, 0) if other != derived)):
            term = _pass(term, axis, box[axis], _recursion(spacing[axis], sigma, axis == derived))
        total = (total + term.astype(np.float64) * (1 / spacing[derived] ** 2)).astype(np.float32)
    return total


def _pass(voxels: np.ndarray, axis: int, kept: slice, weights: np.ndarray) -> np.ndarray:
    """The voxels are copied only where the lines along `axis` do not already lie side by side in memory."""
    order = sorted(range(3), key=lambda own: -voxels.strides[own])
    if order[2] == axis:
        order[1:] = axis, order[1]
    stored = np.ascontiguousarray(voxels.transpose(order))
    if order[0] == axis:
        found = _filtered(stored.reshape(1, len(stored), -1), weights, kept.start, kept.stop)
        return found.reshape(-1, *stored.shape[1:]).transpose(np.argsort(order))
    return _filtered(stored, weights, kept.start, kept.stop).transpose(np.argsort(order))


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


@compiled(*(f"({kind}[:, :, ::1], float64[:, ::1], int64, int64)" for kind in ("float32", "float64")))
def _filtered(voxels: np.ndarray, weights: np.ndarray, start: int, stop: int) -> np.ndarray:
    """One pass along the middle axis, forwards and then backwards. It keeps the part from `start` to `stop`."""
    planes, size, width = voxels.shape
    a_last, a_before, a_now, a_then = weights[0, 0], weights[0, 1], weights[0, 2], weights[0, 3]
    b_last, b_before, b_now, b_then = weights[1, 0], weights[1, 1], weights[1, 2], weights[1, 3]
    found, forwards = np.empty((planes, stop - start, width), np.float32), np.empty((stop - start, LINES))
    state = np.empty(4 * LINES)  # The last value of each wave, and the one before it.
    for plane in range(planes):
        for first in range(0, width, LINES):
            count = min(LINES, width - first)
            for step, end in ((1, stop), (-1, start - 1)):
                edge = 0 if step == 1 else size - 1
                for line in range(count):  # The edge voxel is taken to go on for ever.
                    value = voxels[plane, edge, np.uint64(first + line)]
                    state[line] = state[2 * LINES + line] = value / (1 - a_last - a_before)
                    state[LINES + line] = state[3 * LINES + line] = value / (1 - b_last - b_before)
                for index in range(edge, end, step):
                    for line in range(count):
                        value, a, b = voxels[plane, index, np.uint64(first + line)], state[line], state[LINES + line]
                        state[line] = value + a_before * state[2 * LINES + line] + a_last * a
                        state[LINES + line] = value + b_before * state[3 * LINES + line] + b_last * b
                        state[2 * LINES + line], state[3 * LINES + line] = a, b
                    if start <= index < stop:
                        for line in range(count):
                            waves = a_now * state[line] + a_then * state[2 * LINES + line]
                            waves += b_now * state[LINES + line] + b_then * state[3 * LINES + line]
                            place = np.uint64(first + line)
                            if step == 1:  # Both ways count the voxel itself.
                                forwards[index - start, line] = waves - (a_now + b_now) * voxels[plane, index, place]
                            else:
                                found[plane, index - start, place] = forwards[index - start, line] + waves
    return found
