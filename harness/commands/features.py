"""The `features` command: a cohort's radiomics as one table."""

import re
from collections.abc import Sequence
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
from harness.pipeline.preparing.orientation import check_only_turned, orientation_note
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.results.output import Output

HEADER = re.compile(r"patient,lesion(,(ct|mr|pet)\w*_(tumour|zot|rim)_[^,]+)+")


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
) -> str:
    """Returns what it wrote, in words."""
    settings, spec = read_params(params) if params else {}, file.spec
    if not spec.has_masks:
        raise InputError(f"{file.path}: radiomics need [images], and a mask of every lesion")
    output = Output.file(out, HEADER, file.inputs)
    staged = load_checked_cohort(file, file.workspace(options), "predict")
    cohort, spacing = staged.cohort, None if params else SPACING_MM[budget or spec.budget]
    if as_stored:
        check_only_turned(staged)
    extractions = [
        ExtractionPlan(staged, name, region, settings, spacing, engine, as_stored=as_stored)
        for name in spec.image_names
        for region in regions
    ]
    for failure in staged.workspace.run([extraction.group for extraction in extractions]).values():
        raise InputError(f"{params or file.path}: {failure.reason}")
    if found := [f"{cohort.where(lesion)}: {why}" for e in extractions for lesion, why in e.take_problems().items()]:
        raise InputError(found)

    def features(lesion: Lesion) -> dict[str, float]:
        return {name: value for extraction in extractions for name, value in extraction.features(lesion).items()}

    names = list(features(cohort.lesions[0]))
    rows = ([lesion.patient, lesion.name, *map(features(lesion).__getitem__, names)] for lesion in cohort.lesions)
    output.write({out.name: csv_text(["patient", "lesion", *names], rows)})
    left_out = sum(cohort.exclusions.values())
    used = extractions[0].tasks[cohort.lesions[0]].result.settings["engine"]
    by = ", computed by PyRadiomics" * (used == "pyradiomics")
    written = f"{out}: {len(names)} features of {len(cohort.lesions)} lesion(s){by}; {left_out} patient(s) left out"
    return f"{written}\n{orientation_note(staged, as_stored=as_stored)}"
