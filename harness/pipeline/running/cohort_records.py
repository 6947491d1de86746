"""Describes a cohort for a run's folder: its heading, its patients, its fingerprint and its registrations."""

from collections.abc import Sequence
from statistics import mean
from typing import Literal, NamedTuple

import numpy as np

from harness.cohort.checks.acceptance import declared_preoperative
from harness.cohort.checks.identifiers import all_identifying_columns
from harness.cohort.model import Cohort, Lesion
from harness.cohort.splits import assign_folds
from harness.cohort.spreadsheet.rows import normalised_text
from harness.doubts import count_doubts
from harness.files import csv_text, digest
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running import associations
from harness.results.records import CohortRecord, PatientRecord
from harness.results.schema import CohortHeading
from harness.steps.align import MeasuredMotion
from harness.steps.read import VolumeSummary


class _RegisteredScan(NamedTuple):
    """Names one image of one lesion."""

    patient: str
    lesion: str
    image: str


def heading(cohort: Cohort) -> CohortHeading:
    """Gives the cohort's name, outcome, exclusions and doubts, which accompany all its results."""
    benchmark = cohort.benchmark
    return CohortHeading(
        benchmark=benchmark.name,
        outcome=benchmark.outcome,
        synthetic=benchmark.synthetic,
        exclusions=dict(cohort.exclusions),
        doubts=count_doubts(cohort.doubts),
    )


def cohort_record(staged: StagedCohort, *, all_external: bool = False) -> CohortRecord:
    """Makes the content of `cohort.json`. With `all_external`, as for saved models, no patient is in a fold."""
    cohort = staged.cohort
    benchmark = cohort.benchmark
    repeats = 0 if all_external else benchmark.repeats_of()
    fold_assignments = [assign_folds(cohort, repeat) for repeat in range(repeats)]
    patients = []
    for patient in cohort.patients:
        folds = [fold_by_patient[patient] for fold_by_patient in fold_assignments if patient in fold_by_patient]
        patients.append(_patient_record(staged, patient, folds))
    return CohortRecord(
        **dict(heading(cohort)),
        fingerprint="" if all_external else fingerprint(staged),
        target_sensitivity=benchmark.target_sensitivity,
        seed=benchmark.seed,
        accepted=declared_preoperative(cohort),
        pinned_folds=bool(benchmark.fold_column),
        feature_sets=list(associations.label_tests(staged)),
        spellings=cohort.spellings,
        identifiers=all_identifying_columns(cohort),
        second_masks=_source_of_second_masks(staged),
        endpoints={endpoint.title: endpoint.unit for endpoint in benchmark.survival},
        patients=patients,
    )


def fingerprint(staged: StagedCohort) -> str:
    """Gives a digest of the data, their alignment and the folds.

    Rows share a leaderboard only if they have the same fingerprint. Stored run folders are recognised by it, so what
    goes into it must not change.
    """
    benchmark = staged.cohort.benchmark
    fold_by_patient = assign_folds(staged.cohort)
    lesion_digests = [
        _lesion_digest(staged, lesion, fold_by_patient.get(lesion.patient)) for lesion in staged.cohort.lesions
    ]
    rounded_motions = [
        (*scan, round(motion.shift_mm, 1), round(motion.rotation_degrees, 1))
        for scan, motion in _motions(staged).items()
    ]
    return digest(benchmark.shared_mask_image, rounded_motions or None, benchmark.seed, sorted(lesion_digests))


def registration_table(staged: StagedCohort) -> str:
    """Gives the text of a CSV file that says how far the registration moved each image."""
    rows = [(*scan, *dict(motion).values()) for scan, motion in _motions(staged).items()]
    return csv_text([*_RegisteredScan._fields, *MeasuredMotion.model_fields], rows)


def _source_of_second_masks(staged: StagedCohort) -> Literal["second reader", "perturbed masks"] | None:
    if not staged.second_masks:
        return None
    return "perturbed masks" if staged.cohort.benchmark.perturb_masks else "second reader"


def _patient_record(staged: StagedCohort, patient: str, folds: Sequence[int]) -> PatientRecord:
    """Describes one patient. `folds` has their fold in each repeat, and is empty for an external patient."""
    cohort = staged.cohort
    lesions = cohort.patients[patient]
    largest = staged.largest_lesions(patient)[0]
    is_outlined = all(lesion.masks for lesion in lesions)
    survival: dict[str, tuple[float, bool]] = {}
    for lesion in lesions:
        survival.update(lesion.survival)
    return PatientRecord(
        patient=patient,
        fold=folds[0] if folds else "external",
        later_folds=list(folds[1:]),
        label=cohort.labels[patient],
        site=cohort.usual_spelling(cohort.benchmark.site, largest.site),
        lesions=len(lesions),
        volume_ml=staged.volume_ml(largest) if is_outlined else None,
        diameter_mm=_largest_diameter_mm(staged, lesions) if is_outlined else None,
        true_risk=largest.true_risk,
        clinical=_clinical_values(cohort, lesions, largest),
        dice=_mean_dice_of_second_masks(staged, lesions),
        survival=survival,
    )


def _largest_diameter_mm(staged: StagedCohort, lesions: Sequence[Lesion]) -> float:
    """Gives the largest diameter among the lesions, measured on their masks of the first image."""
    first_image = staged.cohort.benchmark.image_names[0]
    return max(staged.mask(lesion, first_image).summary.diameter_mm for lesion in lesions)


def _clinical_values(cohort: Cohort, lesions: Sequence[Lesion], largest: Lesion) -> dict[str, float | str | None]:
    """Gives the clinical values of a patient's largest lesion, as the table spells them.

    The size column is the exception: it gets the highest value among all the patient's lesions.
    """
    values = {column: cohort.usual_spelling(column, value) for column, value in largest.clinical.items()}
    if size_column := cohort.benchmark.size:
        same_columns = (column for column in values if normalised_text(column) == normalised_text(size_column))
        title = next(same_columns, size_column)
        sizes = [lesion.comparator_values[size_column] for lesion in lesions]
        values[title] = float(np.fmax.reduce(sizes))  # fmax ignores an empty cell.
    return values


def _mean_dice_of_second_masks(staged: StagedCohort, lesions: Sequence[Lesion]) -> float | None:
    """How well the two masks agree on the first image. None where no lesion has a second mask there."""
    image_names = staged.cohort.benchmark.image_names
    if not image_names:
        return None
    comparisons = [staged.second_masks.get((lesion, image_names[0])) for lesion in lesions]
    dice_scores = [task.result.dice for task in comparisons if task]
    return mean(dice_scores) if dice_scores else None


def _lesion_digest(staged: StagedCohort, lesion: Lesion, fold: int | None) -> str:
    volumes_by_image: dict[str, list[VolumeSummary]] = {
        name: [staged.image(lesion, name).summary] for name in staged.cohort.benchmark.image_names
    }
    for name in lesion.masks:
        volumes_by_image[name].append(staged.mask(lesion, name).summary)
    voxels_and_positions = {
        name: [(volume.content, volume.affine) for volume in volumes] for name, volumes in volumes_by_image.items()
    }
    identity = (lesion.patient, lesion.label, fold)
    return digest(identity, voxels_and_positions, lesion.clinical, lesion.features.as_dict())


def _motions(staged: StagedCohort) -> dict[_RegisteredScan, MeasuredMotion]:
    """Gives the motion that the registration measured, for each image that it was applied to."""
    motions = {}
    outlined_lesions = [lesion for lesion in staged.cohort.lesions if lesion.masks]
    for lesion in outlined_lesions:
        for image in staged.cohort.benchmark.registered_images:
            if motion := staged.alignment(lesion, image).result.motion:
                motions[_RegisteredScan(lesion.patient, lesion.name, image)] = motion
    return motions
