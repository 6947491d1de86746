"""The rigid motion under which the edges of two patches agree best."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from harness.imaging.motion.patches import Patch, clip_for_interpolation

MIN_ARM_MM = 35.0
"""The penalty for a rotation is at least that for how far it moves a point at this distance from the centre.

Otherwise, noise could rotate a small round lesion freely.
"""
MIN_EVIDENCE = 10.0
"""A match is convincing only if its `evidence` reaches this. Small volumes of pure noise reach about 8."""
_HIGHEST_CORRELATION = 1 - 1e-6
"""A correlation is limited to this, since Fisher's z is infinite at 1."""
_AVOIDS_ZERO_DIVISION = 1e-12


@dataclass(frozen=True)
class RigidMotion:
    """A rotation about `centre`, then a shift. Both `centre` and `shift` are in millimetres."""

    centre: np.ndarray
    shift: np.ndarray
    rotation: Rotation

    @property
    def shift_mm(self) -> float:
        return float(np.linalg.norm(self.shift))

    @property
    def rotation_degrees(self) -> float:
        return float(np.degrees(self.rotation.magnitude()))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Where the points are after the motion."""
        return (points - self.centre) @ self.rotation.as_matrix().T + self.centre + self.shift

    def followed_by(self, second: "RigidMotion") -> "RigidMotion":
        """Both motions as one, about the centre of this one."""
        moved_centre = second.apply(self.centre + self.shift)
        return RigidMotion(self.centre, moved_centre - self.centre, second.rotation * self.rotation)


@dataclass(frozen=True)
class Match:
    """A motion, and how well the edges agree after it."""

    motion: RigidMotion
    correlation: float
    voxel_count: float
    """How many voxels of the reference the correlation rests on."""

    @property
    def evidence(self) -> float:
        """Fisher's z of the correlation, times the square root of `voxel_count`.

        A match by chance gets about the same value in a region of any size.
        """
        fisher_z = np.arctanh(min(self.correlation, _HIGHEST_CORRELATION))
        return float(fisher_z * np.sqrt(self.voxel_count))

    def is_convincing(self, min_correlation: float) -> bool:
        """Whether the correlation reaches `min_correlation`, and rests on enough voxels to rule out chance."""
        return self.correlation >= min_correlation and self.evidence >= MIN_EVIDENCE


def optimise_motion(
    fixed: Patch, weights: np.ndarray, moving: Patch, *, start: RigidMotion, stiffness: float, samples: int
) -> Match:
    """Finds the motion near `start` after which the edges in `fixed` correlate best with those in `moving`.

    They are compared at `samples` points of `fixed`, which are spread according to `weights`.
    Moving away from `start` has a penalty of `stiffness` in correlation per mm². So the motion changes only if the
    edges then agree better.
    """
    cumulative_weights = np.cumsum(weights, dtype=float)
    fixed_indices = _sample_indices(cumulative_weights, weights.shape, samples)
    moving_indices = moving.to_indices(start.apply(fixed.to_points(fixed_indices)))
    is_scanned = map_coordinates(moving.scanned, moving_indices.T, order=0, mode="grid-constant")
    if not is_scanned.any():
        return Match(start, correlation=0, voxel_count=0)

    objective = _Objective(fixed, fixed_indices[is_scanned], moving, moving_indices[is_scanned], stiffness)
    optimum = minimize(
        objective.cost_and_gradient, np.zeros(6), jac=True, method="L-BFGS-B", options={"maxfun": 30, "ftol": 1e-5}
    )
    return Match(
        start.followed_by(objective.as_motion(optimum.x)),
        correlation=float(objective.penalty(optimum.x) - optimum.fun),
        voxel_count=float(cumulative_weights[-1] * is_scanned.mean()),
    )


def _sample_indices(cumulative_weights: np.ndarray, shape: tuple[int, ...], samples: int) -> np.ndarray:
    """The (x, y, z) indices of points that are spread evenly through the weights. They are the same in every call."""
    quantiles = (np.arange(samples) + 0.5) / samples
    flat_indices = np.searchsorted(cumulative_weights, quantiles * cumulative_weights[-1])
    # The points are moved at random within their voxels. At the centres, they would favour shifts by whole voxels.
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, (samples, 3))
    return np.transpose(np.unravel_index(flat_indices, shape)) + jitter


class _Objective:
    """What the optimiser minimises: a penalty for moving the sample points, minus the correlation of the edges there.

    A `step` has six numbers: a shift, and a rotation vector about the points' mean. The rotation is measured by how
    far it moves a typical point, so that all six are in voxels of the moving patch.
    """

    def __init__(
        self, fixed: Patch, fixed_indices: np.ndarray, moving: Patch, moving_indices: np.ndarray, stiffness: float
    ) -> None:
        self.fixed_values, _ = _interpolate(_channels_last(fixed), fixed_indices)
        self.fixed_values -= self.fixed_values.mean(axis=0)
        self.fixed_values /= np.linalg.norm(self.fixed_values) + _AVOIDS_ZERO_DIVISION

        self.moving = moving
        self.moving_voxels = _channels_last(moving)
        self.start_indices = moving_indices
        self.stiffness_per_voxel = stiffness * moving.spacing**2

        # A point's arm is its offset from the centre of the rotation, in units of the typical offset.
        self.pivot = moving_indices.mean(axis=0)
        from_pivot = moving_indices - self.pivot
        root_mean_square = np.sqrt((from_pivot**2).sum(axis=1).mean())
        self.typical_arm = max(root_mean_square, MIN_ARM_MM / moving.spacing)
        self.arms = from_pivot / self.typical_arm

    def penalty(self, step: np.ndarray) -> float:
        """The penalty for the length of this step, in units of correlation."""
        return self.stiffness_per_voxel * step @ step

    def cost_and_gradient(self, step: np.ndarray) -> tuple[float, np.ndarray]:
        shift, rotation = np.split(step, 2)
        # The rotation is approximated to first order, since only a few degrees remain after the search.
        indices = self.start_indices + shift + self.arms @ np.cross(rotation, np.eye(3))
        values, slopes = _interpolate(self.moving_voxels, indices)
        values -= values.mean(axis=0)
        norm = np.linalg.norm(values) + _AVOIDS_ZERO_DIVISION
        correlation = np.vdot(self.fixed_values, values) / norm

        # The correlation's gradient by the chain rule: by each value, by each point's position, and by the step.
        by_value = (self.fixed_values - correlation / norm * values) / norm
        by_position = np.einsum("anc,nc->na", slopes, by_value)  # a: axis, n: point, c: channel
        by_step = np.concatenate([by_position.sum(axis=0), np.cross(self.arms, by_position).sum(axis=0)])
        return self.penalty(step) - correlation, 2 * self.stiffness_per_voxel * step - by_step

    def as_motion(self, step: np.ndarray) -> RigidMotion:
        """The step as a motion in millimetres."""
        shift, rotation = np.split(step, 2)
        return RigidMotion(
            centre=self.moving.to_points(self.pivot),
            shift=shift * self.moving.spacing,
            rotation=Rotation.from_rotvec(rotation / self.typical_arm),
        )


def _channels_last(patch: Patch) -> np.ndarray:
    """The patch's voxels as [x, y, z, channel]."""
    return np.ascontiguousarray(np.moveaxis(patch.voxels, 0, -1))


def _interpolate(voxels: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Interpolates an array [x, y, z, channel] trilinearly at the points with these indices.

    Returns the values [point, channel] and their exact slopes [axis, point, channel], which SciPy does not give.
    """
    channel_count = voxels.shape[3]
    clipped = clip_for_interpolation(indices, np.array(voxels.shape[:3]))
    lowest_corner = clipped.astype(int)
    values = _values_at_cube_corners(voxels, lowest_corner)

    # Each round interpolates along one axis, which removes the first dimension of the values and of the slopes.
    slopes: list[np.ndarray] = []
    for fractions in (clipped - lowest_corner).T:
        share_above = np.repeat(fractions, channel_count).reshape(-1, channel_count)
        slopes = [slope[0] + share_above * (slope[1] - slope[0]) for slope in slopes]
        rise = values[1] - values[0]
        slopes.append(rise)
        values = values[0] + share_above * rise

    # Outside the array the values are constant.
    is_inside = (clipped == indices).T[..., None]
    return values, np.array(slopes) * is_inside


def _values_at_cube_corners(voxels: np.ndarray, lowest_corner: np.ndarray) -> np.ndarray:
    """The eight voxels around each point, as [2, 2, 2, point, channel]. `voxels` is [x, y, z, channel]."""
    _, size_y, size_z, channel_count = voxels.shape
    strides = np.array([size_y * size_z, size_z, 1])
    corner_offsets = np.tensordot(strides, np.indices((2, 2, 2)), 1)
    flat_indices = corner_offsets[..., None] + lowest_corner @ strides
    return voxels.reshape(-1, channel_count).take(flat_indices, axis=0)
