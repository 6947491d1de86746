"""Measures the figures under "Alignment" in docs/radiomics.md. It takes about five minutes on one core.

Run: python scripts/measure_registration.py DATA
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk
from altered_scans import ball_mask, mirrored, rotated, shifted, with_mr_contrast, with_organs_shifted

from harness.cohort.phantom import patients, render
from harness.imaging.formats.volumes import read_image, read_mask
from harness.imaging.geometry import box_around, foreground_points, image_like, mask_on_grid
from harness.imaging.registration import register

PHASE_OFFSETS = {
    "arterial": np.zeros(3),
    "portal": np.array([-0.3, -1.2, -3.8]),
    "plain": np.array([-0.9, -3.5, -7.8]),
}
"""The shift in mm of each phase of the liver CT against the arterial phase.

It comes from an earlier registration around the whole tumour, so it is not ground truth.
"""
MOVING_PHASES = ("portal", "plain")

Place = tuple[float, float, float]
"""A point of the arterial phase, in LPS millimetres."""
TUNING_PLACES: list[Place] = [(-109.5, -16.9, -125), (-109.5, -16.9, -85), (-79.5, 13.1, -135), (-120, 30, -165)]
"""The registration's settings were chosen on these places, and never on `NEW_PLACES`."""
NEW_PLACES: list[Place] = [
    (-125, -30, -110),  # in the tumour
    (-105, -60, -130),  # at its front edge
    (-110, -20, -168),  # at its lower edge
    (-100, -15, -75),  # under the dome
    (-50, -5, -115),  # beside the vena cava
    (-95, 42, -125),  # at the back of the right lobe
    (-35, -85, -145),  # in the left lobe
    (25, -80, -140),  # at its far end
]

LESION_MM = 24
CROP_MARGIN_MM = 28
"""With the lesion between two such margins, a cropped scan measures 80 mm."""
PHANTOM_PATIENTS = 100
PHANTOM_Z_SHIFTS_MM = (10, -15, 20, -10, 15, -20)
SMALL_ERROR_MM = 5
LARGE_ERROR_MM = 7

ScanByPhase = Mapping[str, sitk.Image]


@dataclass(frozen=True)
class RegistrationTrial:
    """An image to register to a reference, around a lesion, and the right answer."""

    group: str
    reference: sitk.Image
    lesion: sitk.Image
    image: sitk.Image
    true_shift: np.ndarray | None
    """The shift of the lesion's centre that registration should find. It is None if registration should give up."""


@dataclass(frozen=True)
class TrialOutcome:
    """How registration did in one trial."""

    error_mm: float | None
    """The distance between the found shift and the true one. It is None if registration gave up, or should have."""
    gave_up: bool
    refinement_failed: bool
    cpu_seconds: float


def tuning_trials(liver: ScanByPhase) -> Iterator[RegistrationTrial]:
    arterial = liver["arterial"]
    for place, phase, z_shift in product(TUNING_PLACES, MOVING_PHASES, (0, 10, -20, 35)):
        shift = np.array([0, 0, z_shift])
        lesion = ball_mask(arterial, place, LESION_MM)
        image = shifted(liver[phase], shift)
        yield RegistrationTrial("tuning places", arterial, lesion, image, PHASE_OFFSETS[phase] + shift)


def new_place_trials(liver: ScanByPhase) -> Iterator[RegistrationTrial]:
    rng = np.random.default_rng(0)
    for place, phase in product(NEW_PLACES, MOVING_PHASES):
        yield from _lesion_size_trials(liver, place, phase, rng)
        yield from _other_reference_trials(liver, place, phase, rng)
        yield from _altered_scan_trials(liver, place, phase, rng)
        yield from _hopeless_trials(liver, place, phase, rng)


def _lesion_size_trials(
    liver: ScanByPhase, place: Place, phase: str, rng: np.random.Generator
) -> Iterator[RegistrationTrial]:
    arterial = liver["arterial"]
    for diameter_mm in (10, LESION_MM, 50):
        shift = _random_shift(rng)
        lesion = ball_mask(arterial, place, diameter_mm)
        image = shifted(liver[phase], shift)
        yield RegistrationTrial("new places", arterial, lesion, image, PHASE_OFFSETS[phase] + shift)


def _other_reference_trials(
    liver: ScanByPhase, place: Place, phase: str, rng: np.random.Generator
) -> Iterator[RegistrationTrial]:
    """Trials in which `phase` is the reference, in place of the arterial phase."""
    reference = liver[phase]
    lesion = ball_mask(reference, place + PHASE_OFFSETS[phase], LESION_MM)
    for other_phase in sorted(liver.keys() - {phase}):
        shift = _random_shift(rng)
        image = shifted(liver[other_phase], shift)
        true_shift = PHASE_OFFSETS[other_phase] - PHASE_OFFSETS[phase] + shift
        yield RegistrationTrial("another reference", reference, lesion, image, true_shift)


def _altered_scan_trials(
    liver: ScanByPhase, place: Place, phase: str, rng: np.random.Generator
) -> Iterator[RegistrationTrial]:
    """Trials in which the scans differ by more than a shift."""
    arterial = liver["arterial"]
    scan = liver[phase]
    offset = PHASE_OFFSETS[phase]
    lesion = ball_mask(arterial, place, LESION_MM)
    for z_shift in (-25, 15):
        shift = np.array([0, rng.uniform(-3, 3), z_shift])
        yield RegistrationTrial("sliding liver", arterial, lesion, with_organs_shifted(scan, shift), offset + shift)

    shift = _random_vector(rng, length=20)
    true_shift = offset + shift
    turned = rotated(scan, centre=place + offset, rotation_vector=_random_vector(rng, length=7))
    yield RegistrationTrial("turned by 7°", arterial, lesion, shifted(turned, shift), true_shift)
    yield RegistrationTrial("other contrast", arterial, lesion, shifted(with_mr_contrast(scan), shift), true_shift)

    # The scan is cropped after the shift, as a scanner would crop it, so the two scans do not cover the same anatomy.
    image = shifted(scan, shift)
    image_box = box_around(mask_on_grid(lesion, image), CROP_MARGIN_MM)
    _, _, z_range = image_box
    yield RegistrationTrial("slab of 80 mm", arterial, lesion, image[:, :, z_range], true_shift)
    box = box_around(lesion, CROP_MARGIN_MM)
    yield RegistrationTrial("cubes of 80 mm", arterial[box], lesion[box], image[image_box], true_shift)


def _hopeless_trials(
    liver: ScanByPhase, place: Place, phase: str, rng: np.random.Generator
) -> Iterator[RegistrationTrial]:
    """Trials in which registration should give up."""
    arterial = liver["arterial"]
    scan = liver[phase]
    lesion = ball_mask(arterial, place, LESION_MM)
    for distance_mm in (60, rng.uniform(65, 130)):
        image = shifted(scan, _random_vector(rng, distance_mm))
        yield RegistrationTrial("too far", arterial, lesion, image, true_shift=None)
    for axis in range(3):
        yield RegistrationTrial("mirrored", arterial, lesion, mirrored(scan, axis), true_shift=None)
    noise = rng.standard_normal(scan.GetSize()[::-1], np.float32)
    yield RegistrationTrial("noise", arterial, lesion, image_like(noise, scan), true_shift=None)


def _random_shift(rng: np.random.Generator) -> np.ndarray:
    """A shift of 10 to 36 mm, in any direction."""
    return _random_vector(rng, length=rng.uniform(10, 36))


def _random_vector(rng: np.random.Generator, length: float) -> np.ndarray:
    direction = rng.normal(size=3)
    return length * direction / np.linalg.norm(direction)


def other_organ_trials(liver: ScanByPhase, data: Path) -> Iterator[RegistrationTrial]:
    """Centres the MRI of each sarcoma on a place in the liver. Registration should give up."""
    arterial = liver["arterial"]
    files = sorted(data.glob("sarcoma_mr_pet/*/mr_t1.nii.gz"))
    for file, place in zip(files, cycle(NEW_PLACES)):
        scan = read_image(file)
        middle = scan.TransformContinuousIndexToPhysicalPoint([size / 2 for size in scan.GetSize()])
        image = shifted(scan, np.subtract(place, middle))
        lesion = ball_mask(arterial, place, LESION_MM)
        yield RegistrationTrial("another organ", arterial, lesion, image, true_shift=None)


def phantom_trials() -> Iterator[RegistrationTrial]:
    """Trials on the phantom's images, whose true motion is known. Two images are also tried with a further shift."""
    for index, z_shift in zip(range(PHANTOM_PATIENTS), cycle(PHANTOM_Z_SHIFTS_MM)):
        patient = patients.draw_patient(0, index)
        with TemporaryDirectory() as folder:
            render.write_scans(patient, Path(folder))
            images = {name: read_image(Path(folder, f"{name}.nii.gz")) for name in patients.IMAGES}
            lesion = read_mask(Path(folder, "mask.nii.gz"))
        reference = images.pop(patients.REFERENCE)
        centre = foreground_points(lesion).mean(axis=0)
        for name, image in images.items():
            motion = render.true_motion(patient, name).TransformPoint(centre.tolist()) - centre
            modality, _, _ = name.partition("_")
            yield RegistrationTrial(f"phantom {modality.upper()}", reference, lesion, image, motion)
            if name in ("ct_portal", "mr_t2"):
                shift = np.array([0, 0, z_shift])
                group = f"phantom {name}, moved"
                yield RegistrationTrial(group, reference, lesion, shifted(image, shift), motion + shift)


def run_trial(trial: RegistrationTrial) -> TrialOutcome:
    started = time.process_time()
    registration = register(trial.reference, trial.lesion, trial.image)
    cpu_seconds = time.process_time() - started
    error_mm = None
    if trial.true_shift is not None and not registration.gave_up:
        error_mm = float(np.linalg.norm(registration.transform.GetTranslation() - trial.true_shift))
    return TrialOutcome(error_mm, registration.gave_up, registration.refinement_failed, cpu_seconds)


def summarise(outcomes: Sequence[TrialOutcome]) -> str:
    gave_up = sum(outcome.gave_up for outcome in outcomes)
    not_refined = sum(outcome.refinement_failed for outcome in outcomes)
    parts = [f"{len(outcomes):4} trials", f"{gave_up:3} gave up", f"{not_refined:2} not refined"]

    errors_mm = np.array([outcome.error_mm for outcome in outcomes if outcome.error_mm is not None])
    if errors_mm.size:
        median, percentile_95, worst = np.percentile(errors_mm, [50, 95, 100])
        parts.append(f"{(errors_mm <= SMALL_ERROR_MM).sum():3} within {SMALL_ERROR_MM} mm")
        parts.append(f"{(errors_mm > LARGE_ERROR_MM).sum():2} over {LARGE_ERROR_MM} mm")
        parts.append(f"median {median:.2f}, 95% {percentile_95:.2f}, worst {worst:.2f} mm")

    mean_seconds = np.mean([outcome.cpu_seconds for outcome in outcomes])
    parts.append(f"{mean_seconds:.3f} CPU s")
    return ", ".join(parts)


def run_and_print(trials: Iterable[RegistrationTrial]) -> None:
    """Prints one line for each group of trials."""
    outcomes_by_group = defaultdict(list)
    for trial in trials:
        outcomes_by_group[trial.group].append(run_trial(trial))
    for group, outcomes in outcomes_by_group.items():
        print(f"{group:26}{summarise(outcomes)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds liver_ct and sarcoma_mr_pet")
    data = parser.parse_args().data

    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    liver = {phase: read_image(data / "liver_ct" / f"{phase}.nii.gz") for phase in PHASE_OFFSETS}
    run_and_print(tuning_trials(liver))
    run_and_print(new_place_trials(liver))
    run_and_print(other_organ_trials(liver, data))
    run_and_print(phantom_trials())


if __name__ == "__main__":
    main()
