"""The `features` command: a cohort's radiomics as one table."""

from collections.abc import Sequence
from pathlib import Path

from harness.cohort.model import Lesion
from harness.contract.manifest import Budget, Region
from harness.entries import read_params
from harness.errors import InputError
from harness.execution.placement import Placement
from harness.files import read_json, write_csv
from harness.pipeline.benchmarks import check_output_table, data_folder, read_benchmark
from harness.pipeline.extraction import SPACING_MM, Extraction, Extractions
from harness.pipeline.intake import take_in
from harness.pipeline.workbench import Workbench


def write_features(
    benchmark: str | Path,
    out: Path,
    placement: Placement,
    *,
    params: Path | None = None,
    regions: Sequence[Region] = ("tumour",),
    data: Path | None = None,
    budget: Budget | None = None,
) -> tuple[int, int, int]:
    """Returns the numbers of lesions, features and excluded patients."""
    spec = read_benchmark(benchmark)
    settings = read_params(params) if params else {}
    if not spec.has_masks:
        raise InputError(f"{benchmark}: radiomics need [images] and a mask")
    bench = Workbench.open(Path("runs") / spec.name, placement)
    staged = take_in(spec, data_folder(benchmark, data, bench), bench, "predict")
    cohort = staged.cohort
    check_output_table(out, cohort, benchmark)

    spacing = None if params else SPACING_MM[budget or spec.budget]
    planner = Extractions(staged)
    extractions = [
        planner.plan(name, region, settings, spacing) for name in spec.image_names for region in dict.fromkeys(regions)
    ]
    bench.run_here("Aligning images and masks", (task for e in extractions for task in e.alignments))
    for failure in bench.scheduler.run([extraction.group for extraction in extractions]).values():
        raise InputError(f"{params or benchmark}: {failure.reason}")
    if found := [f"{cohort.where(lesion)}: {why}" for e in extractions for lesion, why in e.take_problems().items()]:
        raise InputError(found)

    first = _row(extractions, cohort.lesions[0])
    rows = (
        [lesion.patient, lesion.name, *map(_row(extractions, lesion).__getitem__, first)] for lesion in cohort.lesions
    )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_csv(out, ["patient", "lesion", *first], rows)
    return len(cohort.lesions), len(first), sum(cohort.exclusions.values())


def _row(extractions: Sequence[Extraction], lesion: Lesion) -> dict[str, float]:
    return {
        f"{extraction.prefix}_{name}": value
        for extraction in extractions
        for name, value in read_json(extraction.tasks[lesion].folder / "features.json").items()
    }
