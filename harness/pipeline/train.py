"""The `train` command: one model from a whole cohort, as a weight bundle."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from harness.cohort.folds import assign_folds, development_patients
from harness.cohort.identifiers import identifying_columns
from harness.cohort.model import Lesion
from harness.console import say
from harness.contract.manifest import Budget
from harness.doubts import count_doubts
from harness.entries import select_entries
from harness.errors import InputError
from harness.execution.placement import Placement
from harness.files import file_digest
from harness.hub.bundle import WEIGHTS, Bundle, check_target, write_bundle
from harness.hub.config import Config, CrossValidation, ModelInputs, Training
from harness.pipeline.attempt import Attempt
from harness.pipeline.benchmarks import data_folder, read_benchmark
from harness.pipeline.cases import fingerprint_cases
from harness.pipeline.extraction import Extractions
from harness.pipeline.forecast import announce
from harness.pipeline.inputs import CannotRun
from harness.pipeline.intake import take_in
from harness.pipeline.plan import Plan
from harness.pipeline.recipe import Recipe
from harness.pipeline.records import fingerprint
from harness.pipeline.staging import Staged
from harness.pipeline.training_ranges import column_ranges, scan_ranges
from harness.pipeline.workbench import Workbench
from harness.report.folder import RunFolder


def train(
    entry: str,
    benchmark: str | Path,
    out: Path,
    placement: Placement,
    *,
    data: Path | None = None,
    budget: Budget | None = None,
    run: Path | None = None,
    time_limit: float | None = None,
) -> Bundle:
    """`run` is the run's folder whose cache is used, and whose results go on the card."""
    (chosen,), spec = select_entries([entry]), read_benchmark(benchmark)
    budget = budget or spec.budget
    check_target(out, chosen.name, spec.name)
    try:
        recipe = Recipe.of(chosen, budget, spec)
    except CannotRun as reason:
        raise InputError(f"{chosen.name} cannot be trained on {spec.name}: {reason}") from None
    run_folder = RunFolder(run or Path("runs") / spec.name)
    bench = Workbench.open(run_folder.path, placement)
    staged = take_in(spec, data_folder(benchmark, data, bench), bench, "train")
    patients = development_patients(staged.cohort)
    lesions = [lesion for patient in patients for lesion in staged.cohort.patients[patient]]
    inputs = _describe_inputs(recipe, staged, lesions)
    say(bench.describe())

    plan = Plan(recipe, Extractions(staged))
    fit = plan.fit("final", set(patients))
    attempt = Attempt(plan, [fit], time_limit)
    announce([attempt], bench)
    attempt.finish_alone()

    checksum = file_digest(fit.task.folder / WEIGHTS)
    config = Config(
        format=1,
        entry=chosen.folder.name,
        variant=chosen.variant,
        title=recipe.manifest.title,
        weights_version=recipe.manifest.weights_version,
        entry_code=chosen.code_digest,
        budget=budget,
        seed=recipe.seed,
        settings=recipe.manifest.settings,
        inputs=inputs,
        training=Training(
            benchmark=spec.name,
            outcome=spec.outcome,
            synthetic=spec.synthetic,
            patients=len(patients),
            positives=sum(staged.cohort.labels[patient] for patient in patients),
            lesions=len(lesions),
            doubts=count_doubts(staged.cohort.doubts),
        ),
        cross_validation=_cross_validation(plan, run_folder),
        holds_patient_rows=fit.task.result()["holds_patient_rows"],
        versions={"mvi-zoo": version("mvi-zoo"), **attempt.versions()},
        checksums={WEIGHTS: checksum, **plan.pretrained_checksums()},
        cases=fingerprint_cases(staged, lesions, inputs, salt=checksum),
    )
    return write_bundle(out, config, fit.task.folder / WEIGHTS)


def _describe_inputs(recipe: Recipe, staged: Staged, lesions: Sequence[Lesion]) -> ModelInputs:
    first, inputs = lesions[0], recipe.inputs
    columns = first.clinical if "clinical" in inputs.given else {}
    categories = {
        name: sorted({str(lesion.clinical[name]) for lesion in lesions if lesion.clinical[name] is not None})
        for name, value in columns.items()
        if not isinstance(value, float)
    }
    features = list(first.features) if inputs.precomputed else []
    # Weights hold a category's values, and medians or quantiles, which are often one patient's number.
    if personal := list(identifying_columns(lesions, [*columns, *features])):
        raise InputError(
            f"the column {name!r} has values that patients do not share, as names or hospital numbers do; "
            f"weights must hold no identifier, so take it out of `{'clinical' if name in columns else 'features'}`"
            for name in personal
        )
    kinds = {name: len({own.value(name) for own in lesions if not own.lacks(name)}) for name in (*columns, *features)}
    # A lone category still differs from an empty cell.
    numbers = [name for name in kinds if name not in categories]
    return ModelInputs(
        given=sorted(inputs.given),
        images=list(inputs.images),
        adaptation=inputs.adaptation,
        numbers=[name for name in columns if name not in categories],
        categories=categories,
        features=features,
        empty=[name for name in kinds if not kinds[name]],
        constant=[name for name in numbers if kinds[name] == 1],
        units={name: unit for name, unit in staged.cohort.units.items() if name in kinds},
        column_ranges=column_ranges(lesions, [name for name in numbers if kinds[name] > 1]),
        scan_ranges=scan_ranges(staged, lesions, inputs.images if recipe.sees_pixels else ()),
        regions=recipe.manifest.radiomics.regions,
        radiomics_params=dict(recipe.radiomics_params),
        spacing_mm=recipe.spacing_mm,
        mask_margin_mm=recipe.manifest.training_mask_margin_mm,
    )


def _cross_validation(plan: Plan, run: RunFolder) -> CrossValidation | None:
    """Only from a run of the same code and settings on the same data."""
    row = run.row_of(plan.entry.name, fingerprint(plan.staged, assign_folds(plan.staged.cohort)))
    if row is None or (row["code"], row["budget"]) != (plan.code_digest(), plan.budget):
        return None
    figures = {key: row[key] for key in CrossValidation.model_fields if key != "folds"}
    return CrossValidation(folds=len(row["fold_aucs"]), **figures)
