"""The lesion's shape and place: a sphere with lobes, of exactly the patient's latent volume."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from harness.cohort.phantom.fields import Field, IndexBox, PhantomGrid, Points, directions, offsets
from harness.cohort.phantom.patients import LatentPatient, Stream

LIVER_CENTRE = (-3.0, -6.0, 0.0)
LIVER_RADII = (54.0, 52.0, 66.0)
# The smallest field of view, less 12 mm of margin and the largest motion.
_BOUNDS = np.array([53.0, 53.0, 41.0])
_LOBES = 24
_LOBE_SHARPNESS = 28  # a lobe is about 25° wide at half height
_LOBE_HEIGHT = 0.5  # of the radius, at irregularity 1


@dataclass(frozen=True)
class LesionShape:
    centre: NDArray[np.float64]
    radius: float  # mm, between the lobes
    oval: tuple[float, float]  # in-plane elongation and its angle, unrelated to MVI
    lobes: Field  # unit vectors
    heights: Field

    def radius_towards(self, x: Field, y: Field, z: Field) -> Field:
        """Distance from the centre to the surface along unit vectors."""
        lobed = np.zeros_like(x)
        for (a, b, c), height in zip(self.lobes, self.heights, strict=True):
            lobed = np.maximum(lobed, height * np.exp(_LOBE_SHARPNESS * (a * x + b * y + c * z - 1)))
        stretch, angle = self.oval
        oval = stretch * (1 - z * z) * np.cos(2 * (np.arctan2(y, x) - angle))
        return self.radius * (1 + lobed + oval)

    def depth(self, points: Points) -> Field:
        """Radial distance in mm below the surface, negative outside."""
        x, y, z = offsets(points, self.centre)
        distance = np.sqrt(x * x + y * y + z * z + 1e-6)
        return self.radius_towards(x / distance, y / distance, z / distance) - distance

    def box(self, grid: PhantomGrid, margin: float) -> IndexBox:
        reach = self.radius * (1 + self.heights.max() + self.oval[0]) + margin
        return grid.box(self.centre - reach, self.centre + reach)


def lesion_of(patient: LatentPatient) -> LesionShape:
    random = patient.random(Stream.LESION)
    unit = LesionShape(
        centre=np.zeros(3),
        radius=1.0,
        oval=(random.uniform(0, 0.1), random.uniform(0, np.pi)),
        lobes=directions(random, _LOBES),
        heights=_LOBE_HEIGHT * patient.irregularity * random.uniform(0.7, 1, _LOBES),
    )
    rays = _even_directions(1000)
    radii = unit.radius_towards(*rays)
    # Lobes must not add volume, or size would give irregularity away.
    radius = patient.diameter / 2 / float(np.cbrt(np.mean(radii**3)))
    reach = radius * np.abs(rays * radii).max(axis=1)

    room = np.maximum(np.subtract(LIVER_RADII, reach + 5), 0)
    centre = LIVER_CENTRE + room * directions(random, 1)[0] * np.cbrt(random.uniform())
    limit = np.maximum(_BOUNDS - reach, 0)
    return replace(unit, centre=centre.clip(-limit, limit), radius=radius)


def _even_directions(count: int) -> Field:
    """A Fibonacci lattice on the sphere, as rows x, y and z."""
    z = 1 - (2 * np.arange(count) + 1) / count
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    ring = np.sqrt(1 - z * z)
    return np.array([ring * np.cos(angle), ring * np.sin(angle), z], float)
