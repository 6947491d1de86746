"""Rigid registration of an image to the reference: by the liver as a whole, then by one lesion's surroundings."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from harness.imaging import affines
from harness.imaging.geometry import foreground_points, index_to_physical
from harness.imaging.motion.edges import Patch, edges_of, smooth_patch
from harness.imaging.motion.liver_region import WITH_OUTLINE, WITHOUT_RIBS, liver_region
from harness.imaging.motion.matching import Match, Motion, fit, score_shifts

MAX_SHIFT_MM = 45.0
TOLERANCE_MM = 2.0
"""A true shift of 45 mm can be measured as a little more."""
MAX_ROTATION_DEGREES = 15.0
MAX_REFINEMENT_MM = 6.0
MIN_MOVE_MM = 0.5
"""A smaller move is within the method's own error."""

LIVER_MM, CONTEXT_MM = 90.0, 25.0
"""How far the first step looks from the lesion's centre, and the second from its surface."""
SEARCH_MM = 60.0
"""Past the limit, so that a motion beyond it is seen as such."""
COARSE_MM, FINE_MM = 4.0, 1.5
FINE_VOXELS = 48**3

RIVAL_SHARE, RIVAL_MM = 0.8, 14.0
"""A shift is tied with another that lies this far from it and reaches this share of its score."""
MIN_LEAD = 0.1
"""In correlation, over the best of those far shifts. Unrelated anatomy fits about equally in many places."""
MIN_TIED_CORRELATION, MIN_LOCAL_CORRELATION = 0.6, 0.1
MIN_EVIDENCE = 10.0
"""Small volumes of pure noise reach about 8."""

_OUTWARD = np.array([[-1], [1]])


@dataclass(frozen=True)
class Registration:
    """What `register` found. `apply` moves the image to match the reference."""

    transform: sitk.Euler3DTransform
    """From a point of the reference to the same anatomy in the image, centred on the lesion."""
    shift_mm: float = 0.0
    rotation_degrees: float = 0.0
    improved: bool = False
    gave_up: bool = False
    """The header's alignment is kept, although nothing shows that it is right."""
    refinement_failed: bool = False
    """The lesion's surroundings did not confirm the whole liver's alignment, which is kept."""

    def apply(self, image: sitk.Image) -> sitk.Image:
        """Moves the image's header, so that no voxel is interpolated."""
        inverse = self.transform.GetInverse()
        rotation = np.reshape(self.transform.GetMatrix(), (3, 3))
        moved = sitk.Image(image)
        moved.SetOrigin(inverse.TransformPoint(image.GetOrigin()))
        moved.SetDirection((rotation.T @ np.reshape(image.GetDirection(), (3, 3))).ravel().tolist())
        return moved


def register(reference: sitk.Image, lesion: sitk.Image, image: sitk.Image) -> Registration:
    """`lesion` is a mask on the reference's grid. The same input always gives the same result."""
    points = foreground_points(lesion, at_most=200_000)
    centre = points.mean(axis=0)
    header = sitk.Euler3DTransform(centre.tolist())
    near = np.array([points.min(axis=0), points.max(axis=0)]) + _OUTWARD * CONTEXT_MM
    wide = np.array([np.minimum(near[0], centre - LIVER_MM), np.maximum(near[1], centre + LIVER_MM)])

    fixed = smooth_patch(reference, wide, COARSE_MM, image)
    moving = smooth_patch(image, wide + _OUTWARD * SEARCH_MM, COARSE_MM, reference)
    if fixed is None or moving is None:
        return Registration(header, gave_up=True)
    liver = liver_region(fixed, points)
    whole = _follow_liver(edges_of(fixed), edges_of(moving), liver, points)
    if whole is None:
        return Registration(header, gave_up=True)
    refined = _refine(reference, image, near, liver, whole)
    motion = refined or whole

    shift, rotation = float(np.linalg.norm(motion.shift)), float(np.degrees(motion.turn.magnitude()))
    moved = motion(points)
    if shift > MAX_SHIFT_MM + TOLERANCE_MM or rotation > MAX_ROTATION_DEGREES or not _holds(image, moved):
        return Registration(header, gave_up=True)
    if np.linalg.norm(moved - points, axis=1).mean() < MIN_MOVE_MM:
        return Registration(header, refinement_failed=refined is None)
    found = sitk.Euler3DTransform(header)
    found.SetMatrix(motion.turn.as_matrix().ravel().tolist())
    found.SetTranslation(motion.shift.tolist())
    return Registration(found, shift, rotation, improved=True, refinement_failed=refined is None)


def _follow_liver(fixed: Patch, moving: Patch, liver: Patch, lesion: np.ndarray) -> Motion | None:
    """The breath-hold, or None if no position of the liver stands out."""
    centre, reach = lesion.mean(axis=0), round(SEARCH_MM / COARSE_MM)
    distance_squared = sum((along - middle) ** 2 for along, middle in zip(fixed.axes(), centre, strict=True))

    def liver_within(sigma_mm: float) -> np.ndarray:
        return (liver.voxels > WITH_OUTLINE) * np.exp(-distance_squared / (2 * sigma_mm**2))

    def best_of(scores: np.ndarray, weights: np.ndarray) -> Match:
        shift = (np.array(np.unravel_index(scores.argmax(), scores.shape)) - reach) * COARSE_MM
        return fit(fixed, weights, moving, Motion(centre, shift, Rotation.identity()), stiffness=1e-4, samples=4000)

    whole = liver_within(LIVER_MM)  # A liver bends, so its far end says less about the lesion.
    scores = score_shifts(fixed, whole, moving, reach)
    if _rival_share(scores) <= RIVAL_SHARE:
        match = best_of(scores, whole)
        return match.motion if _stands_out(match, scores) else None

    # Straight outlines fit at several heights. If they fit well, the lesion may choose among them.
    near = liver_within(np.linalg.norm(lesion - centre, axis=1).max() + COARSE_MM)
    scores = score_shifts(fixed, near, moving, reach) * (scores >= RIVAL_SHARE * scores.max())
    match = best_of(scores, whole)
    chosen = _convinces(match, MIN_TIED_CORRELATION) and _stands_out(best_of(scores, near), scores)
    return match.motion if chosen else None


def _refine(reference: sitk.Image, image: sitk.Image, box: np.ndarray, liver: Patch, start: Motion) -> Motion | None:
    """None if the lesion's surroundings show nothing to go by, or lead away from the liver."""
    spacing = max(FINE_MM, float(np.prod(box[1] - box[0]) / FINE_VOXELS) ** (1 / 3))
    fixed = smooth_patch(reference, box, spacing, image)
    moving = smooth_patch(image, box + start.shift + _OUTWARD * MAX_REFINEMENT_MM, spacing, reference)
    if fixed is None or moving is None:
        return None
    fixed = edges_of(fixed)
    # Samples are spent where there are edges.
    weights = (liver.voxels_on(fixed) > WITHOUT_RIBS) * np.linalg.norm(fixed.voxels, axis=0)
    match = fit(fixed, weights / (weights.max() or 1), edges_of(moving), start, stiffness=3e-3, samples=12_000)
    stayed = np.linalg.norm(match.motion.shift - start.shift) <= MAX_REFINEMENT_MM
    return match.motion if stayed and _convinces(match, MIN_LOCAL_CORRELATION) else None


def _rival_share(scores: np.ndarray) -> float:
    """How much of the best score is reached far from the best shift."""
    best = np.unravel_index(scores.argmax(), scores.shape)
    far = np.linalg.norm(np.indices(scores.shape).T - best, axis=-1).T * COARSE_MM > RIVAL_MM
    return float(scores[far].max() / scores[best]) if scores[best] > 0 else 1.0


def _stands_out(match: Match, scores: np.ndarray) -> bool:
    rival = _rival_share(scores)
    return rival <= RIVAL_SHARE and _convinces(match, MIN_LEAD / (1 - rival))


def _convinces(match: Match, correlation: float) -> bool:
    return match.correlation >= correlation and match.evidence >= MIN_EVIDENCE


def _holds(image: sitk.Image, lesion: np.ndarray) -> bool:
    """Whether at least half of the lesion lies in the image."""
    to_index, size = np.linalg.inv(index_to_physical(image)), np.array(image.GetSize())
    indices = affines.apply(to_index, lesion)
    return bool((np.abs(indices - (size - 1) / 2) <= size / 2).all(axis=1).mean() >= 0.5)
