"""Measure the figures under "Alignment" in docs/radiomics.md. It takes about five minutes on one core."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from harness.cohort.phantom import patients, render
from harness.imaging.formats.volumes import read_image, read_mask
from harness.imaging.geometry import box_around, foreground_points, image_like, mask_on_grid
from harness.imaging.registration import register

# Where each phase shows what the arterial phase shows, around the whole tumour: an earlier result, not ground truth.
OFFSETS = {"arterial": np.zeros(3), "portal": np.array([-0.3, -1.2, -3.8]), "plain": np.array([-0.9, -3.5, -7.8])}
# LPS millimetres on the arterial phase. The method's settings were chosen on the first list, never on the second.
TUNING_PLACES = [(-109.5, -16.9, -125), (-109.5, -16.9, -85), (-79.5, 13.1, -135), (-120, 30, -165)]
NEW_PLACES = [
    (-125, -30, -110),  # in the tumour
    (-105, -60, -130),  # at its front edge
    (-110, -20, -168),  # at its lower edge
    (-100, -15, -75),  # under the dome
    (-50, -5, -115),  # beside the vena cava
    (-95, 42, -125),  # at the back of the right lobe
    (-35, -85, -145),  # in the left lobe
    (25, -80, -140),  # at its far end
]
PHASES = ("portal", "plain")


@dataclass(frozen=True)
class Trial:
    group: str
    reference: sitk.Image
    lesion: sitk.Image
    image: sitk.Image
    shift: np.ndarray | None
    """What the lesion's centre should move by. None where registration should give up."""


def tuning_trials(liver: dict[str, sitk.Image]) -> Iterator[Trial]:
    for place, phase, height in product(TUNING_PLACES, PHASES, (0, 10, -20, 35)):
        shift = np.array([0, 0, height])
        lesion = ball(liver["arterial"], place, 24)
        yield Trial("tuning places", liver["arterial"], lesion, moved(liver[phase], shift), OFFSETS[phase] + shift)


def new_trials(liver: dict[str, sitk.Image]) -> Iterator[Trial]:
    random, arterial = np.random.default_rng(0), liver["arterial"]
    for place, phase in product(NEW_PLACES, PHASES):
        image, offset = liver[phase], OFFSETS[phase]
        for diameter in (10, 24, 50):
            shift = any_direction(random, random.uniform(10, 36))
            yield Trial("new places", arterial, ball(arterial, place, diameter), moved(image, shift), offset + shift)
        for other in sorted(liver.keys() - {phase}):
            shift = any_direction(random, random.uniform(10, 36))
            lesion, expected = ball(image, place + offset, 24), OFFSETS[other] - offset + shift
            yield Trial("another reference", image, lesion, moved(liver[other], shift), expected)
        lesion = ball(arterial, place, 24)
        for height in (-25, 15):
            shift = np.array([0, random.uniform(-3, 3), height])
            yield Trial("sliding liver", arterial, lesion, slid(image, shift), offset + shift)
        shift = any_direction(random, 20)
        askew = turned(image, place + offset, any_direction(random, 7))
        yield Trial("turned by 7°", arterial, lesion, moved(askew, shift), offset + shift)
        yield Trial("other contrast", arterial, lesion, moved(recoloured(image), shift), offset + shift)
        # Cut where the scanner would, so that the two scans do not cover the same anatomy.
        image_moved = moved(image, shift)
        box = box_around(mask_on_grid(lesion, image_moved), 28)
        yield Trial("slab of 80 mm", arterial, lesion, image_moved[:, :, box[2]], offset + shift)
        own_box = box_around(lesion, 28)
        yield Trial("cubes of 80 mm", arterial[own_box], lesion[own_box], image_moved[box], offset + shift)
        for length in (60, random.uniform(65, 130)):
            yield Trial("too far", arterial, lesion, moved(image, any_direction(random, length)), None)
        for axis in range(3):
            mirrored = image_like(np.flip(sitk.GetArrayViewFromImage(image), axis), image)
            yield Trial("mirrored", arterial, lesion, mirrored, None)
        noise = random.standard_normal(image.GetSize()[::-1], np.float32)
        yield Trial("noise", arterial, lesion, image_like(noise, image), None)


def other_organ_trials(liver: dict[str, sitk.Image], data: Path) -> Iterator[Trial]:
    paths = sorted(data.glob("sarcoma_mr_pet/*/mr_t1.nii.gz"))
    for path, place in zip(paths, NEW_PLACES * len(paths), strict=False):
        image = read_image(path)
        middle = image.TransformContinuousIndexToPhysicalPoint([size / 2 for size in image.GetSize()])
        lesion = ball(liver["arterial"], place, 24)
        yield Trial("another organ", liver["arterial"], lesion, moved(image, np.subtract(place, middle)), None)


def phantom_trials() -> Iterator[Trial]:
    for index in range(100):
        patient = patients.draw(0, index)
        with TemporaryDirectory() as folder:
            render.write_scans(patient, Path(folder))
            images = {name: read_image(Path(folder, f"{name}.nii.gz")) for name in patients.IMAGES}
            lesion = read_mask(Path(folder, "mask.nii.gz"))
        reference, centre = images.pop(patients.REFERENCE), foreground_points(lesion).mean(axis=0)
        for name, image in images.items():
            motion = render.true_motion(patient, name).TransformPoint(centre.tolist()) - centre
            yield Trial(f"phantom {name[:2].upper()}", reference, lesion, image, motion)
            if name in ("ct_portal", "mr_t2"):
                shift = np.array([0, 0, (10, -15, 20, -10, 15, -20)[index % 6]])
                yield Trial(f"phantom {name}, moved", reference, lesion, moved(image, shift), motion + shift)


def any_direction(random: np.random.Generator, length: float) -> np.ndarray:
    direction = random.normal(size=3)
    return length * direction / np.linalg.norm(direction)


def coordinates(image: sitk.Image) -> list[np.ndarray]:
    """x, y and z of an image whose axes are the patient's."""
    indices = np.ix_(*map(np.arange, image.GetSize()[::-1]))[::-1]
    return [start + step * i for start, step, i in zip(image.GetOrigin(), image.GetSpacing(), indices, strict=True)]


def ball(grid: sitk.Image, centre: Iterable[float], diameter: float) -> sitk.Image:
    x, y, z = (along - middle for along, middle in zip(coordinates(grid), centre, strict=True))
    return image_like((x**2 + y**2 <= (diameter / 2) ** 2 - z**2).astype(np.uint8), grid)


def moved(image: sitk.Image, shift: np.ndarray) -> sitk.Image:
    image = sitk.Image(image)
    image.SetOrigin((image.GetOrigin() + shift).tolist())
    return image


def turned(image: sitk.Image, centre: np.ndarray, degrees: np.ndarray) -> sitk.Image:
    turn, image = Rotation.from_rotvec(degrees, degrees=True).as_matrix(), sitk.Image(image)
    image.SetOrigin((turn @ (image.GetOrigin() - centre) + centre).tolist())
    image.SetDirection(turn.ravel().tolist())
    return image


def slid(image: sitk.Image, shift: np.ndarray) -> sitk.Image:
    """This patient's organs move, while the ribs, the spine and the body wall stay."""
    x, y, _ = coordinates(image)
    inside_ribs = (np.hypot((x + 10) / 143, (y + 22) / 100) < 1) | (np.hypot((x + 95) / 60, (y - 10) / 58) < 1)
    back = ((np.abs(x + 10) < 32) & (y > 5)) | ((x > -50) & (y > 50))
    organs = sitk.Resample(moved(image, shift), image, useNearestNeighborExtrapolator=True)
    return image_like(np.where(inside_ribs & ~back, *map(sitk.GetArrayFromImage, (organs, image))), image)


def recoloured(image: sitk.Image) -> sitk.Image:
    """A stand-in for MR: bright fat, dark bone, and a coil's shading."""
    x, y, _ = coordinates(image)
    voxels = np.interp(sitk.GetArrayViewFromImage(image), [-1000, -300, -100, 40, 150, 400], [0, 30, 900, 450, 250, 40])
    return image_like((voxels * np.exp(x / 300 - y / 200)).astype(np.float32), image)


def report(trials: Iterable[Trial]) -> None:
    groups = defaultdict(list)
    for trial in trials:
        start = time.process_time()
        found = register(trial.reference, trial.lesion, trial.image)
        seconds = time.process_time() - start
        error = np.nan
        if trial.shift is not None and not found.gave_up:
            error = np.linalg.norm(found.transform.GetTranslation() - trial.shift)
        groups[trial.group].append((error, found.gave_up, found.refinement_failed, seconds))
    for group, rows in groups.items():
        errors, gave_up, unrefined, seconds = np.transpose(rows)
        line = f"{group:26}{len(rows):4} trials, {gave_up.sum():3.0f} gave up, {unrefined.sum():2.0f} not refined"
        if (errors := errors[~np.isnan(errors)]).size:
            line += f", {(errors <= 5).sum():3} within 5 mm, {(errors > 7).sum():2} over 7 mm"
            line += ", median {:.2f}, 95% {:.2f}, worst {:.2f} mm".format(*np.percentile(errors, [50, 95, 100]))
        print(f"{line}, {seconds.mean():.3f} CPU s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds liver_ct and sarcoma_mr_pet")
    data = parser.parse_args().data
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    liver = {phase: read_image(data / "liver_ct" / f"{phase}.nii.gz") for phase in OFFSETS}
    for trials in (tuning_trials(liver), new_trials(liver), other_organ_trials(liver, data), phantom_trials()):
        report(trials)


if __name__ == "__main__":
    main()
