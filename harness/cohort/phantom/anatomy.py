"""A patient's right upper abdomen as each of the nine images shows it, free of motion and noise.

Lengths are in millimetres. The order of the random draws must not change, or every patient's scans would change.
"""

from typing import NamedTuple

import numpy as np

from harness.cohort.phantom.fields import (
    Float64Array,
    PhantomGrid,
    ellipsoid_depth,
    fraction_inside,
    offsets,
    random_directions,
    smooth_noise,
)
from harness.cohort.phantom.lesion import LIVER_CENTRE, LIVER_RADII, LesionShape
from harness.cohort.phantom.patients import LatentPatient, Stream

SCENE_GRID = PhantomGrid(size=(96, 96, 52), spacing=(1.6, 1.6, 2.5))

# Columns follow `patients.IMAGES`. CT is in HU; MR is in arbitrary units, fat-suppressed; ADC is in 1e-6 mm²/s.
# fmt: off
_INTENSITIES = {
    #           CT art   portal  delayed  T1   art  portal delayed T2   ADC
    "air":      (-1000, -1000, -1000,     0,    0,    0,    0,    0,    0),
    "fat":      ( -100,   -95,   -95,    70,   75,   80,   80,   45,  350),
    "muscle":   (   52,    60,    60,   210,  220,  245,  255,  150, 1100),
    "bone":     (  520,   525,   525,    60,   60,   65,   65,   50,  300),
    "marrow":   (  190,   200,   195,   150,  170,  190,  185,  170,  500),
    "disc":     (   85,    88,    88,   190,  190,  200,  205,  420, 1700),
    "aorta":    (  320,   165,   120,   150,  900,  620,  500,   40,  500),
    "kidney":   (  170,   185,   130,   220,  600,  640,  560,  480, 1950),
    "liver":    (   70,   112,    92,   300,  345,  500,  450,  200, 1300),
    "vein":     (  120,   175,   118,   160,  400,  690,  540,  420, 1900),
    "tumour":   (  118,    92,    72,   235,  540,  420,  360,  370,  930),
    "capsule":  (   80,   118,   122,   200,  350,  540,  610,  190, 1100),
    # These three are not tissues. They are added to the intensity of the tissue at that place.
    "texture":  (    2,     3,     3,     9,   11,   14,   13,    9,   45),
    "mosaic":   (   11,     8,     6,    16,   45,   34,   28,   42,   85),
    "corona":   (   42,     8,     0,     0,  170,   35,    0,    0,    0),
}
# fmt: on
_CORONA_WIDTH_MM = 6.0
"""The corona is the bright zone of liver around the lesion. It fades over about this distance."""


class _VeinSize(NamedTuple):
    """The size of the branches in one generation of the tree of veins."""

    radius_mm: float
    length_mm: float


class _VeinStart(NamedTuple):
    """Where a branch of the tree of veins starts, and which way it grows."""

    point: Float64Array
    heading: Float64Array


_VEIN_GENERATIONS = (_VeinSize(4.0, 30), _VeinSize(2.8, 26), _VeinSize(1.9, 22), _VeinSize(1.3, 16))
_FIRST_VEIN_HEADINGS = ((-1, -0.6, 0.6), (-1, 0.3, 0), (-1, -0.4, -0.6))
_FORK_SPREAD = 0.8
"""The length of the random vector that is added to a branch's direction, or subtracted from it, at a fork."""


def paint_scene(patient: LatentPatient, lesion: LesionShape) -> Float64Array:
    """Paints the patient's body and lesion on `SCENE_GRID`, as an array [image, z, y, x]."""
    scene = _paint_body(patient.random(Stream.ANATOMY))
    _add_lesion(scene, patient, lesion)
    return scene


def _paint_body(random: np.random.Generator) -> Float64Array:
    """Paints all but the lesion, as an array [image, z, y, x]."""
    layers = _tissue_layers(random)
    points = SCENE_GRID.points()
    coarse_texture = smooth_noise(random, points, scale_mm=18)
    fine_texture = smooth_noise(random, points, scale_mm=5)

    # Mixing the tissues' fractions once is cheaper than painting nine images in turn.
    fractions = {"texture": layers["liver"] * (coarse_texture + 0.7 * fine_texture)}
    uncovered = np.ones(SCENE_GRID.shape)
    for tissue, layer in reversed(layers.items()):
        fractions[tissue] = layer * uncovered
        uncovered -= fractions[tissue]
    fractions["air"] = uncovered
    intensities = np.array([_INTENSITIES[tissue] for tissue in fractions], float)
    return np.tensordot(intensities.T, np.array(list(fractions.values())), axes=1)


def _tissue_layers(random: np.random.Generator) -> dict[str, Float64Array]:
    """For each tissue, the fraction of each voxel that it would fill. Each layer covers those before it."""
    points = SCENE_GRID.points()
    _, y, z = points
    body_taper = random.uniform(-0.04, 0.04)
    below_skin = ellipsoid_depth(points, centre=(45, 4, 0), radii=(118, 92, np.inf)) + body_taper * z
    fat_thickness = random.uniform(3, 6)
    below_fat = below_skin - fat_thickness

    # Ribs and discs repeat along z: they lie at the crests of a wave.
    rib_wave = np.sin((z + 0.5 * y) / 4.5 + random.uniform(0, 2 * np.pi))
    ribs = _shell(below_fat, middle_mm=4, thickness_mm=5) * fraction_inside(rib_wave - 0.5, edge_width=0.5)
    spine_depth = ellipsoid_depth(points, _jittered(random, (58, 54, 0), by_mm=3), radii=(19, 17, np.inf))
    disc_wave = np.sin(z / 5 + random.uniform(0, 2 * np.pi))
    discs = fraction_inside(spine_depth + 0.5) * fraction_inside(disc_wave - 0.75, edge_width=0.4)

    liver_bumps = 1.5 * smooth_noise(random, points, scale_mm=30)
    liver_depth = ellipsoid_depth(points, LIVER_CENTRE, LIVER_RADII) + 4 + liver_bumps
    below_body_wall = below_fat - 8
    liver = fraction_inside(np.minimum(liver_depth, below_body_wall))

    kidney_depth = ellipsoid_depth(points, _jittered(random, (8, 58, -45), by_mm=4), radii=(22, 17, 42))
    aorta_depth = ellipsoid_depth(points, _jittered(random, (66, 22, 0), by_mm=2), radii=(9, 9, np.inf))
    return {
        "fat": fraction_inside(below_skin),
        "muscle": _shell(below_fat, middle_mm=3.5, thickness_mm=7),
        "bone": np.maximum(ribs, fraction_inside(spine_depth)),
        "marrow": fraction_inside(spine_depth - 2),
        "disc": discs,
        "kidney": fraction_inside(kidney_depth),
        "aorta": fraction_inside(aorta_depth),
        "liver": liver,
        "vein": liver * _vein_tree(random),
    }


def _shell(depth: Float64Array, *, middle_mm: float, thickness_mm: float) -> Float64Array:
    """The fraction of each voxel that lies in a shell whose middle is at this depth."""
    return fraction_inside(thickness_mm / 2 - np.abs(depth - middle_mm))


def _jittered(random: np.random.Generator, point: tuple[float, float, float], *, by_mm: float) -> Float64Array:
    """The point, moved at random by up to `by_mm` along each axis."""
    return random.uniform(-by_mm, by_mm, 3) + np.array(point)


def _vein_tree(random: np.random.Generator) -> Float64Array:
    """The fraction of each voxel that lies in a tree of veins, which forks three times on its way from the hilum."""
    veins = np.zeros(SCENE_GRID.shape, float)
    hilum = _jittered(random, (44, 4, 0), by_mm=6)
    starts = [_VeinStart(hilum, np.array(heading)) for heading in _FIRST_VEIN_HEADINGS]
    for size in _VEIN_GENERATIONS:
        next_starts = []
        for start in starts:
            direction = start.heading / np.linalg.norm(start.heading)
            end = _add_branch(veins, start.point, direction, size)
            spread = _FORK_SPREAD * random_directions(random, 1)[0]
            next_starts.append(_VeinStart(end, direction + spread))
            next_starts.append(_VeinStart(end, direction - spread))
        starts = next_starts
    return veins


def _add_branch(veins: Float64Array, start: Float64Array, direction: Float64Array, size: _VeinSize) -> Float64Array:
    """Draws a straight branch with round ends into `veins`, and returns where it ends."""
    end = start + size.length_mm * direction
    box = SCENE_GRID.box(np.minimum(start, end) - size.radius_mm - 1, np.maximum(start, end) + size.radius_mm + 1)
    x, y, z = offsets(SCENE_GRID.points(box), start)
    unit_x, unit_y, unit_z = direction
    # How far along the branch lies the point of its axis that is nearest to each voxel.
    along = np.clip(unit_x * x + unit_y * y + unit_z * z, 0, size.length_mm)
    distance_to_axis = np.sqrt((x - unit_x * along) ** 2 + (y - unit_y * along) ** 2 + (z - unit_z * along) ** 2)
    veins[box] = np.maximum(veins[box], fraction_inside(size.radius_mm - distance_to_axis))
    return end


def _add_lesion(scene: Float64Array, patient: LatentPatient, lesion: LesionShape) -> None:
    """Paints the corona around the lesion, then its capsule, and then the tumour inside that.

    Only the lesion's shape and the corona are related to MVI. The contrast, the capsule and the mosaic (the pattern
    of nodules inside the tumour) vary at random.
    """
    random = patient.random(Stream.CONTRAST)
    box = lesion.box(SCENE_GRID, margin_mm=2 * _CORONA_WIDTH_MM)
    points = SCENE_GRID.points(box)
    depth = lesion.depth(points)
    region = scene[:, *box]  # a view: what is painted on it changes the scene
    liver = _intensities_of("liver")

    corona_widths_outside = np.clip(-depth / _CORONA_WIDTH_MM, 0, 3)
    corona = np.exp(-(corona_widths_outside**2))
    corona *= 1 + 0.2 * smooth_noise(random, points, scale_mm=12)
    region += _intensities_of("corona") * (patient.peritumoral_enhancement * corona)

    capsule_contrast = random.uniform(0.6, 1.2)
    capsule = liver + capsule_contrast * (_intensities_of("capsule") - liver)
    region += (capsule - region) * fraction_inside(depth)

    contrast_in_each_image = random.uniform(0.75, 1.3, liver.shape)
    plain_tumour = liver + contrast_in_each_image * (_intensities_of("tumour") - liver)
    nodule_size_mm = random.uniform(4, 9)
    nodules = np.tanh(1.5 * smooth_noise(random, points, nodule_size_mm))
    mosaic_strength = random.uniform(0.4, 1.4)
    tumour = plain_tumour + _intensities_of("mosaic") * (mosaic_strength * nodules)
    capsule_thickness_mm = random.uniform(1.4, 2.2)
    region += (tumour - region) * fraction_inside(depth - capsule_thickness_mm)


def _intensities_of(tissue: str) -> Float64Array:
    """The tissue's intensity in each image, shaped to broadcast against [image, z, y, x]."""
    return np.array(_INTENSITIES[tissue], float)[:, None, None, None]
