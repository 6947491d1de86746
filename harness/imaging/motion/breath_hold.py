"""The first step of registration: how the liver as a whole has moved between two breath-holds.

Every shift on a coarse lattice gets a score. The best one is then adjusted, together with a rotation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from harness.imaging.motion.liver_region import LEVEL_WITH_OUTLINE
from harness.imaging.motion.matching import Match, RigidMotion, optimise_motion
from harness.imaging.motion.patches import Patch
from harness.imaging.motion.shift_search import score_shifts

COARSE_SPACING_MM = 4.0
"""The spacing of the patches, and so the step between the shifts that are tried."""
LIVER_REACH_MM = 90.0
"""The liver is compared up to this distance from the lesion's centre."""
SEARCH_MM = 60.0
"""The largest shift that is tried. It exceeds `registration.MAX_SHIFT_MM`, so that too large a motion is noticed."""
_SEARCH_VOXELS = round(SEARCH_MM / COARSE_SPACING_MM)

STIFFNESS = 1e-4
"""The penalty for moving away from the best shift of the lattice, in correlation per mm²."""
SAMPLES = 4000
"""The edges are compared at this many points."""

RIVAL_DISTANCE_MM = 14.0
"""A shift that lies further than this from the best shift is its rival."""
TIE_SHARE = 0.8
"""A rival that reaches more than this share of the best score is tied with the best shift."""
MIN_LEAD = 0.1
"""The best shift must beat its best rival by this much correlation: unrelated anatomy fits alike in many places."""
MIN_TIED_CORRELATION = 0.6
"""Tied shifts are decided by the edges near the lesion, but only if the whole liver reaches this correlation."""


def find_breath_hold(fixed: Patch, moving: Patch, liver: Patch, lesion_points: np.ndarray) -> RigidMotion | None:
    """The motion of the liver, or None if no position of the liver fits clearly better than the others.

    `fixed` and `moving` hold the edges of the reference and of the image. `liver` is a soft mask on `fixed`'s grid.
    """
    lesion_centre = lesion_points.mean(axis=0)
    search = _LiverSearch(fixed, moving, liver, lesion_centre)

    # A liver bends, so its far end says less about the lesion.
    liver_weights = search.weights_around_lesion(sigma_mm=LIVER_REACH_MM)
    liver_scores = search.score_shifts(liver_weights)
    if _rival_share(liver_scores) <= TIE_SHARE:
        match = search.optimise_best_shift(liver_scores, liver_weights)
        return match.motion if _stands_out(match, liver_scores) else None

    # A straight outline of the liver fits equally well at several heights. The edges near the lesion then decide among
    # these tied shifts, if the liver fits well.
    is_tied = liver_scores >= TIE_SHARE * liver_scores.max()
    lesion_radius_mm = np.linalg.norm(lesion_points - lesion_centre, axis=1).max()
    lesion_weights = search.weights_around_lesion(sigma_mm=lesion_radius_mm + COARSE_SPACING_MM)
    lesion_scores = search.score_shifts(lesion_weights) * is_tied
    liver_match = search.optimise_best_shift(lesion_scores, liver_weights)
    if not liver_match.is_convincing(MIN_TIED_CORRELATION):
        return None
    lesion_match = search.optimise_best_shift(lesion_scores, lesion_weights)
    return liver_match.motion if _stands_out(lesion_match, lesion_scores) else None


@dataclass(frozen=True)
class _LiverSearch:
    """Compares the edges of two coarse patches within the liver."""

    fixed: Patch
    moving: Patch
    liver: Patch
    lesion_centre: np.ndarray

    def weights_around_lesion(self, sigma_mm: float) -> np.ndarray:
        """A weight for each voxel of `fixed`: a Gaussian around the lesion's centre, and 0 outside the liver."""
        coordinates_and_centre = zip(self.fixed.coordinates(), self.lesion_centre, strict=True)
        distance_squared = sum((coordinate - centre) ** 2 for coordinate, centre in coordinates_and_centre)
        in_liver = self.liver.voxels > LEVEL_WITH_OUTLINE
        return in_liver * np.exp(-distance_squared / (2 * sigma_mm**2))

    def score_shifts(self, weights: np.ndarray) -> np.ndarray:
        """A cube with the score of every shift up to `SEARCH_MM`. Its middle voxel is the shift of zero."""
        return score_shifts(self.fixed, weights, self.moving, _SEARCH_VOXELS)

    def optimise_best_shift(self, scores: np.ndarray, weights: np.ndarray) -> Match:
        """Starts from the shift with the best score, and adjusts it together with a rotation."""
        shift_mm = (np.array(_index_of_best(scores)) - _SEARCH_VOXELS) * COARSE_SPACING_MM
        start = RigidMotion(self.lesion_centre, shift_mm, Rotation.identity())
        return optimise_motion(self.fixed, weights, self.moving, start=start, stiffness=STIFFNESS, samples=SAMPLES)


def _stands_out(match: Match, scores: np.ndarray) -> bool:
    """Whether the match is convincing, and leads the best rival by at least `MIN_LEAD`."""
    rival_share = _rival_share(scores)
    # The rival's correlation is taken to be `rival_share` of the match's.
    return rival_share <= TIE_SHARE and match.is_convincing(MIN_LEAD / (1 - rival_share))


def _rival_share(scores: np.ndarray) -> float:
    """The best score far from the best shift, as a share of the best score. It is 1 if no score is positive."""
    best = _index_of_best(scores)
    distance_mm = np.linalg.norm(np.indices(scores.shape).T - best, axis=-1).T * COARSE_SPACING_MM
    rival_scores = scores[distance_mm > RIVAL_DISTANCE_MM]
    if scores[best] > 0:
        return float(rival_scores.max() / scores[best])
    return 1.0


def _index_of_best(scores: np.ndarray) -> tuple[np.intp, ...]:
    return np.unravel_index(scores.argmax(), scores.shape)
