"""Rigid registration of an image to the reference: by the liver as a whole, then by one lesion's surroundings."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from harness.imaging import affines
from harness.imaging.geometry import direction_matrix, foreground_points, physical_to_index
from harness.imaging.motion.breath_hold import COARSE_SPACING_MM, LIVER_REACH_MM, SEARCH_MM, find_breath_hold
from harness.imaging.motion.edges import edge_directions
from harness.imaging.motion.liver_region import LEVEL_WITHOUT_RIBS, liver_region
from harness.imaging.motion.matching import RigidMotion, optimise_motion
from harness.imaging.motion.patches import Patch, bounding_corners, smooth_patch, widened

MAX_SHIFT_MM = 45.0
"""A larger shift is not applied: registration gives up, and keeps the header's alignment."""
SHIFT_TOLERANCE_MM = 2.0
"""This is added to `MAX_SHIFT_MM`, since a true shift of 45 mm can be measured as a little more."""
MAX_ROTATION_DEGREES = 15.0
MIN_SHARE_IN_IMAGE = 0.5
"""At least this share of the lesion must lie inside the moved image."""
MIN_MOVE_MM = 0.5
"""A smaller move is not applied, since it is within the method's own error."""
MAX_LESION_POINTS = 200_000
"""A lesion with more voxels is thinned to this many."""

# The refinement by the lesion's surroundings.
SURROUNDINGS_MM = 25.0
"""How far the surroundings reach beyond the lesion's bounding box."""
MAX_REFINEMENT_MM = 6.0
"""A refinement that moves the lesion further than this from the whole liver's alignment is not used."""
MIN_REFINEMENT_CORRELATION = 0.1
FINE_SPACING_MM = 1.5
MAX_FINE_VOXELS = 48**3
"""Around a large lesion the spacing is made coarser, so that the patch has about this many voxels."""
REFINEMENT_STIFFNESS = 3e-3
"""The penalty for moving away from the whole liver's alignment, in correlation per mm²."""
REFINEMENT_SAMPLES = 12_000
"""The edges are compared at this many points."""


@dataclass(frozen=True)
class Registration:
    """What `register` found. `apply` moves the image to match the reference."""

    transform: sitk.Euler3DTransform
    """From a point of the reference to the same anatomy in the image, centred on the lesion."""
    shift_mm: float = 0.0
    rotation_degrees: float = 0.0
    improved: bool = False
    """Whether the transform moves the image. Otherwise it is the identity, and the header's alignment is kept."""
    gave_up: bool = False
    """Whether registration failed. The header's alignment is then kept, although nothing shows that it is right."""
    refinement_failed: bool = False
    """The lesion's surroundings did not confirm the whole liver's alignment, which is kept."""

    def apply(self, image: sitk.Image) -> sitk.Image:
        """Returns the image with a moved header, so that no voxel is interpolated."""
        inverse = self.transform.GetInverse()
        rotation = np.reshape(self.transform.GetMatrix(), (3, 3))
        moved = sitk.Image(image)
        moved.SetOrigin(inverse.TransformPoint(image.GetOrigin()))
        moved.SetDirection((rotation.T @ direction_matrix(image)).ravel().tolist())
        return moved


def register(reference: sitk.Image, lesion: sitk.Image, image: sitk.Image) -> Registration:
    """Finds the rigid motion of a lesion between `reference` and `image`.

    `lesion` is a mask on the reference's grid. The same input always gives the same result.
    """
    lesion_points = foreground_points(lesion, at_most=MAX_LESION_POINTS)
    centre = lesion_points.mean(axis=0)
    identity = sitk.Euler3DTransform(centre.tolist())
    unregistered = Registration(identity, gave_up=True)
    surroundings_box = widened(bounding_corners(lesion_points), SURROUNDINGS_MM)
    liver_box = bounding_corners(np.vstack([surroundings_box, centre - LIVER_REACH_MM, centre + LIVER_REACH_MM]))

    # As is usual in registration, `fixed` is a part of the reference, and `moving` a part of the image.
    fixed = smooth_patch(reference, liver_box, COARSE_SPACING_MM, no_sharper_than=image)
    moving = smooth_patch(image, widened(liver_box, SEARCH_MM), COARSE_SPACING_MM, no_sharper_than=reference)
    if fixed is None or moving is None:
        return unregistered
    liver = liver_region(fixed, lesion_points)
    liver_motion = find_breath_hold(edge_directions(fixed), edge_directions(moving), liver, lesion_points)
    if liver_motion is None:
        return unregistered

    refined_motion = _refine(reference, image, surroundings_box, liver, liver_motion)
    refinement_failed = refined_motion is None
    motion = refined_motion or liver_motion

    moved_points = motion.apply(lesion_points)
    if _is_beyond_limits(motion) or _share_in_image(moved_points, image) < MIN_SHARE_IN_IMAGE:
        return unregistered
    mean_move_mm = np.linalg.norm(moved_points - lesion_points, axis=1).mean()
    if mean_move_mm < MIN_MOVE_MM:
        return Registration(identity, refinement_failed=refinement_failed)

    transform = sitk.Euler3DTransform(identity)
    transform.SetMatrix(motion.rotation.as_matrix().ravel().tolist())
    transform.SetTranslation(motion.shift.tolist())
    return Registration(
        transform, motion.shift_mm, motion.rotation_degrees, improved=True, refinement_failed=refinement_failed
    )


def _refine(
    reference: sitk.Image, image: sitk.Image, box: np.ndarray, liver: Patch, liver_motion: RigidMotion
) -> RigidMotion | None:
    """Adjusts the whole liver's motion to the edges in `box`, which holds the lesion and its surroundings.

    Returns None if these edges do not match convincingly, or lead too far away from the liver's motion.
    """
    box_volume_mm3 = np.prod(box[1] - box[0])
    spacing = max(FINE_SPACING_MM, float(box_volume_mm3 / MAX_FINE_VOXELS) ** (1 / 3))
    box_in_image = widened(box + liver_motion.shift, MAX_REFINEMENT_MM)
    fixed = smooth_patch(reference, box, spacing, no_sharper_than=image)
    moving = smooth_patch(image, box_in_image, spacing, no_sharper_than=reference)
    if fixed is None or moving is None:
        return None

    fixed_edges = edge_directions(fixed)
    # The weights put the sample points where the liver has edges.
    in_liver = liver.voxels_on(fixed_edges) > LEVEL_WITHOUT_RIBS
    edge_strength = in_liver * np.linalg.norm(fixed_edges.voxels, axis=0)
    weights = edge_strength / (edge_strength.max() or 1)
    match = optimise_motion(
        fixed_edges,
        weights,
        edge_directions(moving),
        start=liver_motion,
        stiffness=REFINEMENT_STIFFNESS,
        samples=REFINEMENT_SAMPLES,
    )

    refinement_mm = np.linalg.norm(match.motion.shift - liver_motion.shift)
    if refinement_mm <= MAX_REFINEMENT_MM and match.is_convincing(MIN_REFINEMENT_CORRELATION):
        return match.motion
    return None


def _is_beyond_limits(motion: RigidMotion) -> bool:
    return motion.shift_mm > MAX_SHIFT_MM + SHIFT_TOLERANCE_MM or motion.rotation_degrees > MAX_ROTATION_DEGREES


def _share_in_image(points: np.ndarray, image: sitk.Image) -> float:
    """The share of these points, given in millimetres, that lie inside the image."""
    size = np.array(image.GetSize())
    indices = affines.apply(physical_to_index(image), points)
    from_middle = np.abs(indices - (size - 1) / 2)
    return float((from_middle <= size / 2).all(axis=1).mean())
