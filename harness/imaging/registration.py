"""Rigid registration of an image to the reference, around one lesion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import box_around, foreground_points, image_like, mask_on_grid

CONTEXT_MM = 15.0
MAX_SHIFT_MM = 25.0
MAX_ROTATION_DEGREES = 10.0
MIN_GAIN = 0.005
"""Mutual information must rise by this many nats, or the move is taken for noise."""
SAMPLES = 6000
COARSE_MM, FINE_MM = 3.0, 1.5
SEARCH_STEP_MM = 4.0


@dataclass(frozen=True)
class Registration:
    transform: sitk.Euler3DTransform
    """From a point of the reference to the same anatomy in the image, centred on the lesion."""
    shift_mm: float = 0.0
    rotation_degrees: float = 0.0
    improved: bool = False
    refinement_failed: bool = False
    gave_up: bool = False
    """The header's alignment is kept, although nothing shows that it is right."""

    def apply(self, image: sitk.Image) -> sitk.Image:
        """Moves the image's header, so that no voxel is interpolated."""
        inverse = self.transform.GetInverse()
        rotation = np.reshape(self.transform.GetMatrix(), (3, 3))
        moved = sitk.Image(image)
        moved.SetOrigin(inverse.TransformPoint(image.GetOrigin()))
        moved.SetDirection((rotation.T @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
        return moved


def register(reference: sitk.Image, lesion: sitk.Image, image: sitk.Image) -> Registration:
    """`lesion` is a mask on the reference's grid. Keeps the header's alignment unless it finds a better one."""
    header = sitk.Euler3DTransform(foreground_points(lesion).mean(axis=0).tolist())
    pairs = [(reference, lesion, CONTEXT_MM), (image, mask_on_grid(lesion, image), CONTEXT_MM + MAX_SHIFT_MM)]
    try:
        # Intensities find the lesion from afar. Edges then place it: shading and contrast do not move them.
        coarse = [_filtered(*pair, sitk.SmoothingRecursiveGaussian, COARSE_MM) for pair in pairs]
        edges = [_filtered(*pair, sitk.GradientMagnitudeRecursiveGaussian, FINE_MM) for pair in pairs]
        candidates = [_descend(coarse, header, COARSE_MM)]
        other_breath = _best_height(coarse, header)
        if abs(other_breath.GetTranslation()[2] - candidates[0].GetTranslation()[2]) > 1.5 * SEARCH_STEP_MM:
            candidates.append(_descend(coarse, other_breath, COARSE_MM))
        candidates = [_descend(edges, start, FINE_MM) for start in candidates]
        before, *scores = (-_method(edges[0], t, 2 * SAMPLES).MetricEvaluate(*edges) for t in (header, *candidates))
    except RuntimeError:  # ITK's answer to volumes that are too thin, flat or far apart
        return Registration(header, gave_up=True)
    found, after = candidates[int(np.argmax(scores))], max(scores)
    shift = float(np.linalg.norm(found.GetTranslation()))
    cosine = (np.trace(np.reshape(found.GetMatrix(), (3, 3))) - 1) / 2
    rotation = float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))
    if after <= before + MIN_GAIN:
        return Registration(header)
    if shift > MAX_SHIFT_MM or rotation > MAX_ROTATION_DEGREES:
        return Registration(header, gave_up=True)
    return Registration(found, shift, rotation, improved=True)


def _descend(images: Sequence[sitk.Image], start: sitk.Euler3DTransform, step_mm: float) -> sitk.Euler3DTransform:
    found = sitk.Euler3DTransform(start)
    _method(images[0], found, SAMPLES, step_mm).Execute(*images)
    return found


def _best_height(images: Sequence[sitk.Image], header: sitk.Euler3DTransform) -> sitk.Euler3DTransform:
    """Another breath-hold moves the liver toward the head or feet, often further than a descent can follow."""
    found = sitk.Euler3DTransform(header)
    method = _method(images[0], found, SAMPLES // 3)
    method.SetOptimizerAsExhaustive([0] * 5 + [int(MAX_SHIFT_MM // SEARCH_STEP_MM)], SEARCH_STEP_MM)
    method.SetOptimizerScales([1.0] * 6)
    method.Execute(*images)
    return found


def _filtered(
    image: sitk.Image, lesion: sitk.Image, margin_mm: float, smooth: Callable[..., sitk.Image], sigma: float
) -> sitk.Image:
    """The lesion's surroundings, compressed so that air and bone do not take soft tissue's histogram bins."""
    wider = box_around(lesion, margin_mm + 3 * sigma)
    smoothed, lesion = smooth(sitk.Cast(image[wider], sitk.sitkFloat32), sigma), lesion[wider]
    voxels = sitk.GetArrayFromImage(smoothed)
    low, middle, high = np.percentile(voxels[box_around(lesion, CONTEXT_MM)[::-1]], [25, 50, 75])
    compressed = np.arcsinh((voxels - middle) / (high - low or voxels.std() or 1)).astype(np.float32)
    return image_like(compressed, smoothed)[box_around(lesion, margin_mm)]


def _method(
    fixed: sitk.Image, transform: sitk.Transform, samples: int, step_mm: float = 1.0
) -> sitk.ImageRegistrationMethod:
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # Threads would add up the histogram in a varying order.
    method.SetMetricAsMattesMutualInformation(numberOfHistogramBins=24)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, samples / fixed.GetNumberOfPixels()), seed=1)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=step_mm, minStep=step_mm / 10, numberOfIterations=40, gradientMagnitudeTolerance=1e-8
    )
    # A radian moves the box's edge as far as this many millimetres of shift.
    radius = float(np.linalg.norm(np.multiply(fixed.GetSize(), fixed.GetSpacing()))) / 2
    method.SetOptimizerScales([radius**2] * 3 + [1.0] * 3)
    method.SetInitialTransform(transform, inPlace=True)
    return method
