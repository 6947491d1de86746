"""A patient's right upper abdomen in all nine contrasts, free of motion and noise."""

import numpy as np

from harness.cohort.phantom.fields import Field, PhantomGrid, directions, ellipsoid, inside, offsets, smooth_noise
from harness.cohort.phantom.lesion import LIVER_CENTRE, LIVER_RADII, LesionShape
from harness.cohort.phantom.patients import LatentPatient, Stream

SCENE = PhantomGrid((96, 96, 52), (1.6, 1.6, 2.5))

# Columns follow IMAGES. CT is in HU; MR is in arbitrary units, fat-suppressed; ADC is in 1e-6 mm²/s.
# fmt: off
_TISSUES = {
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
    # Added to what lies beneath.
    "texture":  (    2,     3,     3,     9,   11,   14,   13,    9,   45),
    "mosaic":   (   11,     8,     6,    16,   45,   34,   28,   42,   85),
    "corona":   (   42,     8,     0,     0,  170,   35,    0,    0,    0),
}
# fmt: on
TISSUES = {name: np.array(values, float)[:, None, None, None] for name, values in _TISSUES.items()}
_CORONA_WIDTH = 6.0  # mm


def paint_scene(patient: LatentPatient, lesion: LesionShape) -> Field:
    """The array [image, z, y, x] on SCENE."""
    random = patient.random(Stream.ANATOMY)
    scene = _body(random)
    _add_lesion(scene, patient, lesion)
    return scene


def _body(random: np.random.Generator) -> Field:
    points = _, y, z = SCENE.points()
    skin = ellipsoid(points, (45, 4, 0), (118, 92, np.inf)) + random.uniform(-0.04, 0.04) * z
    wall = skin - random.uniform(3, 6)
    ribs = np.sin((z + 0.5 * y) / 4.5 + random.uniform(0, 2 * np.pi))
    spine = ellipsoid(points, random.uniform(-3, 3, 3) + np.array((58, 54, 0)), (19, 17, np.inf))
    discs = inside(np.sin(z / 5 + random.uniform(0, 2 * np.pi)) - 0.75, 0.4)
    liver = ellipsoid(points, LIVER_CENTRE, LIVER_RADII) + 4 + 1.5 * smooth_noise(random, points, 30)
    liver = inside(np.minimum(liver, wall - 8))

    layers = {
        "fat": inside(skin),
        "muscle": inside(3.5 - np.abs(wall - 3.5)),
        "bone": np.maximum(inside(2.5 - np.abs(wall - 4)) * inside(ribs - 0.5, 0.5), inside(spine)),
        "marrow": inside(spine - 2),
        "disc": inside(spine + 0.5) * discs,
        "kidney": inside(ellipsoid(points, random.uniform(-4, 4, 3) + np.array((8, 58, -45)), (22, 17, 42))),
        "aorta": inside(ellipsoid(points, random.uniform(-2, 2, 3) + np.array((66, 22, 0)), (9, 9, np.inf))),
        "liver": liver,
        "vein": liver * _veins(random),
    }
    # Each layer covers those before it. Mixing fractions is cheaper than painting nine images in turn.
    names = ["texture", *reversed(layers), "air"]
    fractions = np.empty((len(names), *SCENE.shape), float)
    fractions[0] = liver * (smooth_noise(random, points, 18) + 0.7 * smooth_noise(random, points, 5))
    fractions[-1] = 1
    for fraction, layer in zip(fractions[1:-1], reversed(layers.values()), strict=True):
        np.multiply(layer, fractions[-1], out=fraction)
        fractions[-1] -= fraction
    values = np.array([_TISSUES[name] for name in names], float)
    return np.tensordot(values.T, fractions, axes=1)


def _veins(random: np.random.Generator) -> Field:
    """A tree that forks three times on its way from the hilum."""
    veins = np.zeros(SCENE.shape, float)
    hilum = random.uniform(-6, 6, 3) + np.array((44, 4, 0))
    tips = [(hilum, np.array(heading)) for heading in ((-1, -0.6, 0.6), (-1, 0.3, 0), (-1, -0.4, -0.6))]
    for radius, length in ((4.0, 30), (2.8, 26), (1.9, 22), (1.3, 16)):
        forks = []
        for start, heading in tips:
            heading = heading / np.linalg.norm(heading)
            end = start + length * heading
            box = SCENE.box(np.minimum(start, end) - radius - 1, np.maximum(start, end) + radius + 1)
            x, y, z = offsets(SCENE.points(box), start)
            a, b, c = heading
            along = np.clip(a * x + b * y + c * z, 0, length)
            distance = np.sqrt((x - a * along) ** 2 + (y - b * along) ** 2 + (z - c * along) ** 2)
            veins[box] = np.maximum(veins[box], inside(radius - distance))
            turn = 0.8 * directions(random, 1)[0]
            forks += [(end, heading + turn), (end, heading - turn)]
        tips = forks
    return veins


def _add_lesion(scene: Field, patient: LatentPatient, lesion: LesionShape) -> None:
    """Only the margin and the corona carry risk: contrast, mosaic and capsule are distractors."""
    random = patient.random(Stream.CONTRAST)
    box = lesion.box(SCENE, margin=2 * _CORONA_WIDTH)
    points = SCENE.points(box)
    depth = lesion.depth(points)
    patch = scene[:, box[0], box[1], box[2]]

    corona = np.exp(-(np.clip(-depth / _CORONA_WIDTH, 0, 3) ** 2))
    corona *= 1 + 0.2 * smooth_noise(random, points, 12)
    patch += TISSUES["corona"] * (patient.peritumoral_enhancement * corona)

    liver = TISSUES["liver"]
    capsule = liver + random.uniform(0.6, 1.2) * (TISSUES["capsule"] - liver)
    patch += (capsule - patch) * inside(depth)

    contrast = random.uniform(0.75, 1.3, liver.shape)
    nodules = np.tanh(1.5 * smooth_noise(random, points, random.uniform(4, 9)))
    tumour = liver + contrast * (TISSUES["tumour"] - liver)
    tumour = tumour + TISSUES["mosaic"] * (random.uniform(0.4, 1.4) * nodules)
    patch += (tumour - patch) * inside(depth - random.uniform(1.4, 2.2))
