"""The lesion's shape and place: a sphere with lobes, of exactly the patient's latent volume."""

from dataclasses import dataclass, replace

import numpy as np

from harness.cohort.phantom.fields import Float64Array, IndexBox, PhantomGrid, Points, offsets, random_directions
from harness.cohort.phantom.patients import LatentPatient, Stream

LIVER_CENTRE = (-3.0, -6.0, 0.0)
LIVER_RADII = (54.0, 52.0, 66.0)

_LIVER_MARGIN_MM = 5
"""If there is enough room, a lesion stays this far inside the liver's ellipsoid."""
_BOUNDS_MM = np.array([53.0, 53.0, 41.0])
"""How far from the origin a lesion may reach: the smallest field of view, less 12 mm and the largest motion."""
_LOBE_COUNT = 24
_LOBE_SHARPNESS = 28
"""With this, a lobe is about 25° wide at half its height."""
_LOBE_HEIGHT = 0.5
"""The highest lobe at irregularity 1, as a share of the radius."""
_MAX_ELONGATION = 0.1
_RAY_COUNT = 1000
"""The lesion's volume and extent are measured along this many rays from its centre."""


@dataclass(frozen=True)
class LesionShape:
    """A slightly oval sphere with lobes. Its surface has one point in each direction from its centre."""

    centre: Float64Array
    radius_mm: float
    """The radius between the lobes."""
    elongation: float
    """How oval the lesion is in the axial plane, as a share of the radius. It is unrelated to MVI."""
    elongation_angle: float
    """The direction of the long axis, in radians from the x axis."""
    lobe_directions: Float64Array
    """One unit vector in each row."""
    lobe_heights: Float64Array
    """As shares of the radius."""

    def radius_towards(self, x: Float64Array, y: Float64Array, z: Float64Array) -> Float64Array:
        """The distance from the centre to the surface along these unit vectors."""
        lobes = np.zeros_like(x)
        for (lobe_x, lobe_y, lobe_z), height in zip(self.lobe_directions, self.lobe_heights, strict=True):
            cosine_to_lobe = lobe_x * x + lobe_y * y + lobe_z * z
            lobes = np.maximum(lobes, height * np.exp(_LOBE_SHARPNESS * (cosine_to_lobe - 1)))
        angle_to_long_axis = np.arctan2(y, x) - self.elongation_angle
        oval = self.elongation * (1 - z * z) * np.cos(2 * angle_to_long_axis)
        return self.radius_mm * (1 + lobes + oval)

    def depth(self, points: Points) -> Float64Array:
        """How many millimetres each point lies below the surface, along a ray from the centre. Negative outside."""
        x, y, z = offsets(points, self.centre)
        distance = np.sqrt(x * x + y * y + z * z + 1e-6)  # never 0, even at the centre
        return self.radius_towards(x / distance, y / distance, z / distance) - distance

    def box(self, grid: PhantomGrid, margin_mm: float) -> IndexBox:
        """A part of the grid that holds the whole lesion and a margin."""
        reach_mm = self.radius_mm * (1 + self.lobe_heights.max() + self.elongation) + margin_mm
        return grid.box(self.centre - reach_mm, self.centre + reach_mm)


def lesion_of(patient: LatentPatient) -> LesionShape:
    """Chooses the shape and the place of the patient's lesion at random. They are the same in every call."""
    random = patient.random(Stream.LESION)
    unit_shape = LesionShape(
        centre=np.zeros(3),
        radius_mm=1.0,
        elongation=random.uniform(0, _MAX_ELONGATION),
        elongation_angle=random.uniform(0, np.pi),
        lobe_directions=random_directions(random, _LOBE_COUNT),
        lobe_heights=_LOBE_HEIGHT * patient.irregularity * random.uniform(0.7, 1, _LOBE_COUNT),
    )
    rays = _even_directions(_RAY_COUNT)
    ray_lengths = unit_shape.radius_towards(*rays)
    # The radius is scaled so that the lobes add no volume. Otherwise the lesion's size would reveal its irregularity.
    radius_of_equal_sphere = float(np.cbrt(np.mean(ray_lengths**3)))
    radius_mm = patient.diameter / 2 / radius_of_equal_sphere
    reach_mm = radius_mm * np.abs(rays * ray_lengths).max(axis=1)
    return replace(unit_shape, centre=_random_centre(random, reach_mm), radius_mm=radius_mm)


def _random_centre(random: np.random.Generator, reach_mm: Float64Array) -> Float64Array:
    """Chooses a random place in the liver for a lesion that reaches this far from its centre along x, y and z."""
    room_mm = np.maximum(np.subtract(LIVER_RADII, reach_mm + _LIVER_MARGIN_MM), 0)
    [direction] = random_directions(random, 1)
    share_of_room = np.cbrt(random.uniform())  # The cube root makes the place uniform over the volume.
    centre = LIVER_CENTRE + room_mm * direction * share_of_room
    limit_mm = np.maximum(_BOUNDS_MM - reach_mm, 0)
    return centre.clip(-limit_mm, limit_mm)


def _even_directions(count: int) -> Float64Array:
    """Unit vectors that are spread evenly over the sphere (a Fibonacci lattice), as the rows x, y and z."""
    z = 1 - (2 * np.arange(count) + 1) / count
    golden_angle = np.pi * (3 - np.sqrt(5))
    angle = golden_angle * np.arange(count)
    ring_radius = np.sqrt(1 - z * z)
    return np.array([ring_radius * np.cos(angle), ring_radius * np.sin(angle), z], float)
