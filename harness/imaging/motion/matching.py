"""The rigid motion under which the edges of two patches agree best."""

from dataclasses import dataclass

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from harness.imaging.motion.edges import Patch

MIN_ARM_MM = 35.0
"""A turn costs at least what it moves a point this far out, or noise would spin a small round lesion."""


@dataclass(frozen=True)
class Motion:
    """A turn about `centre`, then a shift."""

    centre: np.ndarray
    shift: np.ndarray
    turn: Rotation

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Where the points are after the motion."""
        return (points - self.centre) @ self.turn.as_matrix().T + self.centre + self.shift


@dataclass(frozen=True)
class Match:
    """A motion, and how well the edges agree after it."""

    motion: Motion
    correlation: float
    voxels: float
    """How many voxels of the reference the correlation rests on."""

    @property
    def evidence(self) -> float:
        """Fisher's z times the root of the count: chance gives about the same value in a region of any size."""
        return float(np.arctanh(min(self.correlation, 1 - 1e-6)) * np.sqrt(self.voxels))


def score_shifts(fixed: Patch, weights: np.ndarray, moving: Patch, reach: int) -> np.ndarray:
    """How well the edges agree after each shift of up to `reach` voxels along each axis. No shift is in the middle."""
    offset = np.rint(moving.indices(fixed.origin)).astype(int)
    # Long enough that no shift within reach wraps around.
    needed = np.maximum(offset + weights.shape, np.array(moving.scanned.shape) - offset) + reach
    needed = np.max([needed, weights.shape, moving.scanned.shape], axis=0)
    shape = [fft.next_fast_len(int(length), real=True) for length in needed]
    wanted = np.ix_(*((start + np.arange(-reach, reach + 1)) % n for start, n in zip(offset, shape, strict=True)))

    def correlate(templates: np.ndarray, scenes: np.ndarray) -> np.ndarray:
        pairs = zip(templates, scenes, strict=True)
        return fft.irfftn(sum(fft.rfftn(a, shape).conj() * fft.rfftn(b, shape) for a, b in pairs), shape)[wanted]

    template, scene = _centred(fixed.voxels, weights), _centred(moving.voxels, moving.scanned) * moving.scanned
    energy = correlate(weights[None], (scene**2).sum(axis=0)[None])
    # The template's own energy is not cut to the overlap, so a sliver of overlap cannot win by chance.
    return correlate(weights * template, scene) / np.sqrt(np.maximum(energy, energy.max() / 20 + 1e-12))


def fit(fixed: Patch, weights: np.ndarray, moving: Patch, start: Motion, stiffness: float, samples: int) -> Match:
    """Climbs from `start`. Leaving it costs `stiffness` of correlation per mm², which holds what no edge decides."""
    random = np.random.default_rng(0)
    # Evenly through the weights, and off the lattice, which would otherwise draw the answer to whole voxels.
    total = np.cumsum(weights, dtype=float)
    chosen = np.searchsorted(total, (np.arange(samples) + 0.5) / samples * total[-1])
    indices = np.transpose(np.unravel_index(chosen, weights.shape)) + random.uniform(-0.5, 0.5, (samples, 3))
    places = moving.indices(start(fixed.points(indices)))
    seen = map_coordinates(moving.scanned, places.T, order=0, mode="grid-constant")
    if not seen.any():
        return Match(start, 0, 0)
    indices, places = indices[seen], places[seen]
    template = _interpolate(_by_voxel(fixed), indices)[0]
    template -= template.mean(axis=0)
    template /= np.linalg.norm(template) + 1e-12
    scene, pivot = _by_voxel(moving), places.mean(axis=0)
    arms = places - pivot
    # A turn is measured by how far it moves a typical point, so that all six unknowns are in voxels.
    radius = max(np.sqrt((arms**2).sum(axis=1).mean()), MIN_ARM_MM / moving.spacing)
    arms /= radius
    spring = stiffness * moving.spacing**2

    def cost(step: np.ndarray) -> tuple[float, np.ndarray]:
        # The turn is taken to first order: what is left after the search is a few degrees.
        values, slopes = _interpolate(scene, places + step[:3] + arms @ np.cross(step[3:], np.eye(3)))
        values -= values.mean(axis=0)
        norm = np.linalg.norm(values) + 1e-12
        correlation = np.vdot(template, values) / norm
        pull = np.einsum("anc,nc->na", slopes, (template - correlation / norm * values) / norm)
        gradient = np.concatenate([pull.sum(axis=0), np.cross(arms, pull).sum(axis=0)])
        return spring * step @ step - correlation, 2 * spring * step - gradient

    best = minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options={"maxfun": 30, "ftol": 1e-5})
    turn = Rotation.from_rotvec(best.x[3:] / radius)
    centre = Motion(moving.points(pivot), best.x[:3] * moving.spacing, turn)(start.centre + start.shift)
    motion = Motion(start.centre, centre - start.centre, turn * start.turn)
    return Match(motion, float(spring * best.x @ best.x - best.fun), float(total[-1] * seen.mean()))


def _centred(field: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean = np.tensordot(field, weights, 3) / weights.sum()
    return field - mean[:, None, None, None]


def _by_voxel(patch: Patch) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(patch.voxels, 0, -1))


def _interpolate(field: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear values [point, channel] and their exact slopes [axis, point, channel], which SciPy does not give."""
    shape = np.array(field.shape[:3])
    held = np.clip(indices, 0, shape - 1.001)
    corner = held.astype(int)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    cube = np.tensordot(strides, np.indices((2, 2, 2)), 1)
    values = field.reshape(-1, field.shape[3]).take(cube[..., None] + corner @ strides, axis=0)
    slopes: list[np.ndarray] = []
    for fraction in (held - corner).T:
        share = np.repeat(fraction, field.shape[3]).reshape(len(held), -1)
        rise = values[1] - values[0]
        slopes = [slope[0] + share * (slope[1] - slope[0]) for slope in slopes] + [rise]
        values = values[0] + share * rise
    return values, np.array(slopes) * (held == indices).T[..., None]
