"""The Laplacian of Gaussian (LoG) as ITK computes it, but only from the voxels that affect the region.

ITK approximates the Gaussian, and its second derivative, by the sum of two damped waves (Deriche's method). Each wave
is a recursion along a line of voxels, which runs once forwards and once backwards.
"""

from functools import lru_cache

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine.boxes import VoxelBox, grown, relative_to
from harness.imaging.radiomics_engine.compiled import compiled
from harness.imaging.radiomics_engine.thin_volumes import LEAST_VOXELS_FOR_LOG

_MARGIN_SIGMAS = 16
"""The crop reaches this many sigmas beyond the region. ITK's Gaussian has no end, but has fallen to 2e-10 there."""
_ROUNDING_NOISE = 1e-9
"""A filtered value below this share of the largest voxel may be nothing but noise."""
_MAX_SPACING_SIGMAS = 8
"""If the spacing is more than this many sigmas, ITK's filter is used: rounding spoils the normalisation of ours."""
_AXES_IN_ITK_ORDER = (2, 1, 0)
"""ITK goes through x, y and z, while an array's axes are z, y and x."""

# ITK's constants (Farnebäck and Westin 2006). Each wave has a pole, and a gain for the Gaussian and for its derivative.
_DERICHE_POLES = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_DERICHE_GAINS = np.array([[1.3530 - 1.8151j, -1.3563 - 5.2318j], [-0.3531 - 0.0902j, 0.3446 + 2.2355j]])

_BATCH_LINES = 256
"""This many lines are filtered side by side, which lets the processor use its vector instructions."""
# The recursion's state is one array of four parts, each with a value for every line of the batch. They begin here.
_A_LATEST = 0
_B_LATEST = _BATCH_LINES
_A_EARLIER = 2 * _BATCH_LINES
_B_EARLIER = 3 * _BATCH_LINES
_STATE_SIZE = 4 * _BATCH_LINES
_FORWARDS = 1
_BACKWARDS = -1


def is_thick_enough(image: sitk.Image, sigma: float) -> bool:
    """Whether the volume has enough voxels along each axis for ITK's filter."""
    sigma_in_voxels = np.ceil(sigma / np.array(image.GetSpacing()))
    needed_size = np.maximum(sigma_in_voxels + 1, LEAST_VOXELS_FOR_LOG)
    return bool((image.GetSize() >= needed_size).all())


def in_region(image: sitk.Image, box: VoxelBox, inside: np.ndarray, sigma: float) -> np.ndarray:
    """Gives the filtered voxels of `box` where `inside` is true, in single precision."""
    voxels = sitk.GetArrayViewFromImage(image)
    spacing = np.array(image.GetSpacing()[::-1])
    if spacing.max() <= _MAX_SPACING_SIGMAS * sigma:
        margins = np.maximum(np.ceil(_MARGIN_SIGMAS * sigma / spacing), LEAST_VOXELS_FOR_LOG)
        crop_box = grown(box, margins, voxels.shape)
        crop = voxels[crop_box].astype(np.promote_types(voxels.dtype, np.float32), order="C")
        values = _laplacian(crop, relative_to(box, crop_box), spacing, sigma)[inside]
        # Where the image is flat, the result is rounding noise, whose sign decides the bin. Our noise differs from
        # ITK's, so ITK's filter is used if any value is that small.
        largest_magnitude = max(float(crop.max()), -float(crop.min()))
        if np.abs(values).min() > _ROUNDING_NOISE * largest_magnitude:
            return values
    filtered_by_itk = sitk.LaplacianRecursiveGaussian(image, sigma, normalizeAcrossScale=True)
    return sitk.GetArrayViewFromImage(filtered_by_itk)[box][inside]


def _laplacian(voxels: np.ndarray, box: VoxelBox, spacing: np.ndarray, sigma: float) -> np.ndarray:
    """Adds up the second derivatives along the three axes, each smoothed along the other two, for the box alone.

    The passes come in ITK's order, and each is rounded to single precision as in ITK.
    """
    total = np.zeros(voxels[box].shape, np.float32)
    for derived_axis in _AXES_IN_ITK_ORDER:
        weights = _wave_weights(spacing[derived_axis], sigma, is_second_derivative=True)
        term = _filter_along(voxels, derived_axis, box[derived_axis], weights)
        for axis in _AXES_IN_ITK_ORDER:
            if axis != derived_axis:
                weights = _wave_weights(spacing[axis], sigma, is_second_derivative=False)
                term = _filter_along(term, axis, box[axis], weights)
        term_per_square_mm = term.astype(np.float64) * (1 / spacing[derived_axis] ** 2)
        total = (total + term_per_square_mm).astype(np.float32)
    return total


def _filter_along(voxels: np.ndarray, axis: int, kept: slice, weights: np.ndarray) -> np.ndarray:
    """Filters each line along `axis`, and gives the `kept` part of it.

    The compiled filter needs the lines side by side in memory. The voxels are copied only if that is not the case.
    """
    outer, middle, inner = sorted(range(3), key=lambda any_axis: -voxels.strides[any_axis])
    memory_order = (outer, inner, middle) if axis == inner else (outer, middle, inner)
    arranged = np.ascontiguousarray(voxels.transpose(memory_order))
    if axis == outer:
        as_one_plane = arranged.reshape(1, len(arranged), -1)
        filtered = _filter_middle_axis(as_one_plane, weights, kept.start, kept.stop).reshape(-1, *arranged.shape[1:])
    else:
        filtered = _filter_middle_axis(arranged, weights, kept.start, kept.stop)
    return filtered.transpose(np.argsort(memory_order))


@lru_cache(maxsize=64)
def _wave_weights(spacing: float, sigma: float, is_second_derivative: bool) -> np.ndarray:
    """Gives a row of four weights for each of the two waves.

    The first two weigh the wave's latest value and the earlier one in its next value. The last two weigh them in the
    filter's output.
    """
    poles = np.exp(_DERICHE_POLES * spacing / sigma)
    gaussian_gains, derivative_gains = _DERICHE_GAINS.T
    # The sum of a wave over all steps k, alone and times k².
    wave_sums = (1 + poles) / (1 - poles)
    second_moments = 2 * poles * (1 + poles) / (1 - poles) ** 3

    gains = gaussian_gains / (gaussian_gains @ wave_sums).real  # A Gaussian sums to 1.
    if is_second_derivative:
        zero_sum_gains = derivative_gains - (derivative_gains @ wave_sums).real * gains  # A derivative sums to 0.
        gains = zero_sum_gains * sigma**2 / ((zero_sum_gains @ second_moments).real / 2)

    feedback_of_latest = 2 * poles.real
    feedback_of_earlier = -(np.abs(poles) ** 2)
    gain_of_latest = gains.real
    gain_of_earlier = -(gains * poles.conj()).real
    return np.column_stack([feedback_of_latest, feedback_of_earlier, gain_of_latest, gain_of_earlier])


@compiled(
    "(float32[:, :, ::1], float64[:, ::1], int64, int64)",
    "(float64[:, :, ::1], float64[:, ::1], int64, int64)",
)
def _filter_middle_axis(voxels: np.ndarray, weights: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Filters each line along the middle axis, forwards and then backwards. It gives the part from `start` to `stop`.

    The two waves are `a` and `b`. This is one function because its inner loops are short, and calls would slow them.
    """
    plane_count, line_length, lines_in_plane = voxels.shape
    a_weights, b_weights = weights
    a_feedback_latest, a_feedback_earlier, a_gain_latest, a_gain_earlier = a_weights
    b_feedback_latest, b_feedback_earlier, b_gain_latest, b_gain_earlier = b_weights
    filtered = np.empty((plane_count, stop - start, lines_in_plane), np.float32)
    forward_output = np.empty((stop - start, _BATCH_LINES))
    state = np.empty(_STATE_SIZE)

    for plane in range(plane_count):
        for first_line in range(0, lines_in_plane, _BATCH_LINES):
            batch_size = min(_BATCH_LINES, lines_in_plane - first_line)
            for way, edge, end in ((_FORWARDS, 0, stop), (_BACKWARDS, line_length - 1, start - 1)):
                # Start the waves as if the voxel at the edge went on for ever.
                for line in range(batch_size):
                    value = voxels[plane, edge, np.uint64(first_line + line)]
                    a_steady = value / (1 - a_feedback_latest - a_feedback_earlier)
                    b_steady = value / (1 - b_feedback_latest - b_feedback_earlier)
                    state[_A_LATEST + line] = state[_A_EARLIER + line] = a_steady
                    state[_B_LATEST + line] = state[_B_EARLIER + line] = b_steady

                for index in range(edge, end, way):
                    # Advance the waves by one voxel.
                    for line in range(batch_size):
                        value = voxels[plane, index, np.uint64(first_line + line)]
                        a = state[_A_LATEST + line]
                        b = state[_B_LATEST + line]
                        a_next = value + a_feedback_earlier * state[_A_EARLIER + line] + a_feedback_latest * a
                        b_next = value + b_feedback_earlier * state[_B_EARLIER + line] + b_feedback_latest * b
                        state[_A_LATEST + line] = a_next
                        state[_B_LATEST + line] = b_next
                        state[_A_EARLIER + line] = a
                        state[_B_EARLIER + line] = b
                    if not start <= index < stop:
                        continue

                    # Add the waves to the output.
                    for line in range(batch_size):
                        output = a_gain_latest * state[_A_LATEST + line] + a_gain_earlier * state[_A_EARLIER + line]
                        output += b_gain_latest * state[_B_LATEST + line] + b_gain_earlier * state[_B_EARLIER + line]
                        line_in_plane = np.uint64(first_line + line)
                        if way == _FORWARDS:
                            # Both ways count the voxel itself, so it is taken off once.
                            counted_twice = (a_gain_latest + b_gain_latest) * voxels[plane, index, line_in_plane]
                            forward_output[index - start, line] = output - counted_twice
                        else:
                            filtered[plane, index - start, line_in_plane] = forward_output[index - start, line] + output
    return filtered
