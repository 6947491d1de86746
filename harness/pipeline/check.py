"""The `check` command: all that a run would refuse, and what deserves a look although it would not."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.cohort.model import Cohort
from harness.console import count, some_of
from harness.doubts import count_doubts
from harness.execution.placement import Placement
from harness.pipeline import contact_sheet
from harness.pipeline.benchmarks import data_folder, read_benchmark
from harness.pipeline.intake import examine
from harness.pipeline.workbench import Workbench


@dataclass(frozen=True)
class Findings:
    summary: list[str]
    notes: list[str]
    problems: list[str]
    sheet: Path | None


def check_cohort(
    benchmark: str | Path, *, data: Path | None = None, out: Path | None = None, jobs: int | None = None
) -> Findings:
    spec = read_benchmark(benchmark)
    run_folder = Path("runs") / spec.name
    sheet = out or run_folder / "contact-sheet.html"
    contact_sheet.check_replaceable(sheet)
    # A run's own cache, so that it does not read and register everything again.
    bench = Workbench.open(run_folder, Placement("local", jobs))
    folder = data_folder(benchmark, data, bench)
    staged, problems = examine(spec, folder, bench, "cross-validate" if spec.label else "predict")
    notes = [f"{doubt.message}." for doubt in staged.cohort.doubts if not (doubt.stops or doubt.accepted)]
    notes += [counted.sentence() for counted in count_doubts(staged.cohort.doubts) if counted.accepted]
    if not spec.label:
        notes.append("There is no [label], so the cohort serves only `predict` and `features`.")
    if strips := contact_sheet.draw_strips(staged):
        if not out:
            run_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        contact_sheet.write_sheet(sheet, spec.name, strips)
    if suspicious := sum(bool(strip.doubts) for strip in strips):
        notes.append(f"Suspicious outlines, first on the contact sheet: {count(suspicious, 'lesion')}.")
    return Findings(list(_summary(staged.cohort)), notes, problems, sheet if strips else None)


def _summary(cohort: Cohort) -> Iterator[str]:
    """How the table was understood, for its author to compare with what they know."""
    positive = f", {sum(cohort.labels.values())} positive" if cohort.benchmark.label else ""
    patients, lesions = count(len(cohort.patients), "patient"), count(len(cohort.lesions), "lesion")
    yield f"{cohort.benchmark.name}: {patients}{positive}; {lesions}."
    for reason, number in cohort.exclusions.items():
        yield f"  left out: {count(number, 'patient')} ({reason})"
    for name in cohort.benchmark.clinical if cohort.lesions else ():
        values = [lesion.clinical[name] for lesion in cohort.lesions]
        numbers = [value for value in values if isinstance(value, float) and value == value]
        texts = [value for value in values if isinstance(value, str)]
        kinds = sorted(set(texts))
        shown = some_of([*map(repr, kinds)], most=6)
        read = f"numbers from {min(numbers):g} to {max(numbers):g}" if numbers else f"categories {shown or '(none)'}"
        yield f"  {name}: {read}; {len(values) - len(numbers) - len(texts)} missing"
    if cohort.lesions and cohort.lesions[0].features:
        yield f"  {count(len(cohort.lesions[0].features), 'feature column')}"
