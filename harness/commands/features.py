"""The `features` command: a cohort's radiomics as one table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.cohort.model import Lesion
from harness.contract.manifest import Budget, RadiomicsEngine, Region
from harness.entries import read_params
from harness.errors import InputError
from harness.events import activity
from harness.execution.options import RunOptions
from harness.files import csv_text
from harness.pipeline.planning.extraction import SPACING_MM, ExtractionPlan
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.orientation import OrientationCounts, check_measurable_as_stored, count_orientations
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.problems import REPLACE_FILE, Action, Problem, Remedy, exclude_patient
from harness.results.output import OutputClaim

NO_MASKS = "no masks"
EXTRACTION_FAILED = "extraction failed"
LESION_NOT_MEASURABLE = "lesion not measurable"

OUTPUT_HEADER = re.compile(r"patient,lesion(,(ct|mr|pet)\w*_(tumour|zot|rim)_[^,]+)+")
"""A file with such a first line is an earlier output of this command."""


@dataclass(frozen=True)
class FeatureTable:
    """The table that `write_features` has written."""

    path: Path
    features: list[str]
    lesions: int
    patients_left_out: int
    engine: RadiomicsEngine
    """The one that computed the features. Some settings need PyRadiomics even if it was not asked for."""
    orientations: OrientationCounts


@activity("Writing the features")
def write_features(
    file: BenchmarkFile,
    out: Path,
    options: RunOptions,
    params: Path | None = None,
    regions: Sequence[Region] = ("tumour",),
    budget: Budget | None = None,
    engine: RadiomicsEngine = "mvi-zoo",
    *,
    as_stored: bool = False,
) -> FeatureTable:
    """Measures each region of each lesion on every image, and writes a row for each lesion.

    `params` is a PyRadiomics parameter file. Without one, the entries' standard settings for the `budget` are used.
    With `as_stored`, the files are not turned to LPS first.
    """
    settings = read_params(params) if params else {}
    if not file.benchmark.has_masks:
        message = f"{file.path}: radiomics need [images], and a mask of every lesion"
        raise InputError(Problem(NO_MASKS, message, file=file.path, remedies=(Remedy(Action.SET_KEY, "mask"),)))
    output = OutputClaim.for_file(out, OUTPUT_HEADER, file.input_files)
    staged = load_checked_cohort(file, file.workspace(options), "predict")
    if as_stored:
        check_measurable_as_stored(staged)

    standard_spacing_mm = None if params else SPACING_MM[budget or file.benchmark.budget]
    extractions = [
        ExtractionPlan(staged, image, region, settings, standard_spacing_mm, engine, as_stored=as_stored)
        for image in file.benchmark.image_names
        for region in regions
    ]
    _extract(extractions, staged, settings_file=params or file.path)

    lesions = staged.cohort.lesions
    feature_names = list(_features_of(lesions[0], extractions))
    rows = _table_rows(lesions, extractions, feature_names)
    output.write({out.name: csv_text(["patient", "lesion", *feature_names], rows)})
    return FeatureTable(
        path=out,
        features=feature_names,
        lesions=len(lesions),
        patients_left_out=sum(staged.cohort.exclusions.values()),
        engine=extractions[0].tasks[lesions[0]].result.settings["engine"],
        orientations=count_orientations(staged),
    )


def _extract(extractions: Sequence[ExtractionPlan], staged: StagedCohort, settings_file: Path) -> None:
    """Runs the extractions. Raises `InputError` if a job fails, or with every lesion that cannot be measured."""
    failures = staged.workspace.run([extraction.group for extraction in extractions])
    if failures:
        reason = next(iter(failures.values())).reason
        raise InputError(Problem(EXTRACTION_FAILED, f"{settings_file}: {reason}", file=settings_file))

    problems = []
    for extraction in extractions:
        for lesion, cause in extraction.pop_problems().items():
            problem = Problem(
                LESION_NOT_MEASURABLE,
                f"{staged.cohort.where(lesion)}: {cause}",
                file=staged.cohort.table,
                patient=lesion.patient,
                row=lesion.row,
                remedies=(REPLACE_FILE, exclude_patient(lesion.patient)),
            )
            problems.append(problem)
    if problems:
        raise InputError(problems)


def _features_of(lesion: Lesion, extractions: Sequence[ExtractionPlan]) -> dict[str, float]:
    features: dict[str, float] = {}
    for extraction in extractions:
        features |= extraction.features(lesion)
    return features


def _table_rows(
    lesions: Sequence[Lesion], extractions: Sequence[ExtractionPlan], feature_names: Sequence[str]
) -> Iterator[list[object]]:
    for lesion in lesions:
        features = _features_of(lesion, extractions)
        yield [lesion.patient, lesion.name, *(features[name] for name in feature_names)]
