"""The `train` command: one model from a whole cohort, as a weight bundle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import version
from harness.bundles.bundle import WEIGHTS, Bundle, claim_bundle, write_bundle
from harness.bundles.code import source_files
from harness.bundles.config import (
    CONSTANT_MODEL_NOTE,
    FORMAT,
    BundleConfig,
    CrossValidation,
    ModelInputs,
    Threshold,
    Training,
)
from harness.bundles.saved_model import SavedModel
from harness.cohort.benchmark import Benchmark
from harness.cohort.model import Cohort, Lesion
from harness.cohort.splits import Split, all_patients_split, assign_folds, fold_problems, fold_splits
from harness.commands.model_inputs import describe_inputs, without_rare_categories
from harness.contract.manifest import Budget
from harness.doubts import count_doubts
from harness.entries import Entry, select_entries
from harness.errors import InputError
from harness.events import activity, inform, warn
from harness.execution.options import RunOptions
from harness.files import file_digest
from harness.pipeline.planning.definitions import Definitions
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.cohort_records import fingerprint
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.forecast import announce_forecast
from harness.pipeline.saved_models.bundle_threshold import BundleThreshold, choose_bundle_threshold
from harness.pipeline.saved_models.overlap import fingerprint_cases
from harness.pipeline.saved_models.stored_answers import record_answers
from harness.problems import Problem
from harness.results.folder import StoredRun

INPUTS_LACKING = "inputs lacking"

NO_RATES = {"sensitivity": None, "specificity": None}
"""Removes both rates from the model card, where the run measured them at a threshold other than the bundle's."""


@activity("Making the bundle")
def train(
    entry: str,
    file: BenchmarkFile,
    out: Path,
    options: RunOptions,
    budget: Budget | None = None,
    run: Path | None = None,
    threshold: float | None = None,
    *,
    sets: Sequence[str] = (),
    with_code: bool = False,
) -> Bundle:
    """Fits an entry on all development patients, and writes its bundle into the folder `out`.

    `run` is the run's folder whose cache is used, and whose results go on the model card. Without a `threshold`, one
    is chosen on the first repeat's folds, which such a run has already fitted. `sets` are the texts after `--set`.
    """
    budget = budget or file.benchmark.budget
    selected_entry = _select_one_model(entry, sets, file)
    code = source_files(selected_entry) if with_code else {}
    output = claim_bundle(out, selected_entry.name, file.benchmark.name, file.input_files)
    _refuse_if_it_cannot_run(selected_entry, budget, file.benchmark)

    staged = load_checked_cohort(file, file.workspace(options, run), "train")
    recipe = Recipe.for_training(selected_entry, budget, staged.cohort.benchmark)
    training_split = all_patients_split(staged.cohort)
    lesions = [lesion for lesion in staged.cohort.lesions if lesion.patient in training_split.train]
    inputs = describe_inputs(recipe, staged, lesions)
    inform(staged.workspace.describe())

    folds = _folds_for_threshold(staged.cohort) if threshold is None else []
    entry_run = EntryRun(Plan(recipe, without_rare_categories(staged, inputs)), [training_split, *folds])
    announce_forecast([entry_run], staged.workspace)
    entry_run.run_or_raise()

    # A run learns from rare categories too, so its metrics would not be this model's.
    metrics = None if inputs.rare_share else _metrics_of_run(run or file.run_folder, entry_run, staged, file)
    config = _bundle_config(entry_run, staged, lesions, inputs, code, budget)
    config = _with_threshold(config, entry_run, metrics, threshold)
    final_fit = entry_run.jobs[0].task
    model = SavedModel(Bundle(final_fit.folder, config), selected_entry)
    made_up_answers = record_answers(model, entry_run.plan, training_split.train, final_fit.file(WEIGHTS))
    config = config.model_copy(update={"made_up": made_up_answers})
    return write_bundle(output, config, final_fit.folder / WEIGHTS, code)


def _select_one_model(entry: str, sets: Sequence[str], file: BenchmarkFile) -> Entry:
    """Finds the entry to train. Raises `InputError` if `--set` gives several values for a setting.

    The clinical model's name also selects one further row for each clinical set, so the first row is taken.
    """
    rows = select_entries(
        [entry], clinical_sets=file.benchmark.clinical_sets, sets=sets, working_folder=file.working_folder
    )
    if any(row.changes != rows[0].changes for row in rows):
        raise InputError("a bundle holds one model, so give --set one value for each setting")
    return rows[0]


def _refuse_if_it_cannot_run(entry: Entry, budget: Budget, benchmark: Benchmark) -> None:
    """Raises `InputError` if the benchmark lacks the entry's inputs, so that the user need not wait for the scans."""
    try:
        Recipe.for_training(entry, budget, benchmark)
    except CannotRun as reason:
        message = f"{entry.name} cannot be trained on {benchmark.name}: {reason}"
        raise InputError(Problem(INPUTS_LACKING, message)) from None


def _folds_for_threshold(cohort: Cohort) -> list[Split]:
    """The first repeat's folds, or none where the cohort is too small for them."""
    if problem := next(fold_problems(cohort), None):
        warn(f"No threshold can be chosen, so `predict` will give no class; --threshold sets one. {problem}.")
        return []
    return fold_splits(assign_folds(cohort))


def _metrics_of_run(
    run_folder: Path, entry_run: EntryRun, staged: StagedCohort, file: BenchmarkFile
) -> CrossValidation | None:
    """The cross-validated metrics for the model card, if the run has a row of the same code, settings and data."""
    try:
        stored_run = StoredRun.read(run_folder)
        stored_rows = stored_run.rows
    except (InputError, FileNotFoundError):
        return None
    if stored_run.cohort.fingerprint != fingerprint(staged):
        return None

    recipe = entry_run.plan.recipe
    definitions = Definitions(staged, [recipe.entry], working_folder=file.working_folder)
    definition = definitions.row(recipe.entry, recipe.budget).definition
    this_model = (entry_run.name, entry_run.plan.code_digest(), definition, recipe.budget)
    for row in stored_rows:
        if (row.name, row.code, row.definition, row.budget) == this_model:
            metrics = dict(row) | {"folds": stored_run.results.folds}
            if stored_run.cohort.target_sensitivity != staged.cohort.benchmark.target_sensitivity:
                metrics |= NO_RATES
            return CrossValidation.model_validate(metrics)
    return None


def _bundle_config(
    entry_run: EntryRun,
    staged: StagedCohort,
    lesions: Sequence[Lesion],
    inputs: ModelInputs,
    code: Mapping[str, bytes],
    budget: Budget,
) -> BundleConfig:
    """The content of `config.json` for the final model, which is fitted by the first job of `entry_run`.

    The threshold, the cross-validated metrics and the answers for made-up patients are added later.
    """
    recipe = entry_run.plan.recipe
    entry = recipe.entry
    final_job = entry_run.jobs[0]
    inputs = inputs.model_copy(update={"typical": final_job.task.result.typical})
    weights_checksum = file_digest(final_job.task.folder / WEIGHTS)
    code_checksums = {name: file_digest(content) for name, content in code.items()}
    return BundleConfig(
        format=FORMAT,
        entry=entry.source.name,
        variant=entry.variant,
        clinical_set=entry.clinical_set,
        changes=dict(entry.changes),
        searched=list(recipe.manifest.search),
        package=entry.source.package,
        code=list(code),
        title=recipe.manifest.title,
        weights_version=recipe.manifest.weights_version,
        entry_code=entry.code_digest,
        budget=budget,
        seed=recipe.seed,
        settings=recipe.manifest.settings | final_job.chosen_settings,
        inputs=inputs,
        training=_describe_training(staged.cohort, lesions),
        cross_validation=None,
        holds_patient_rows=final_job.task.result.holds_patient_rows,
        versions={"mvi-zoo": version.release(), **entry_run.versions()},
        commit=version.commit(),
        checksums={WEIGHTS: weights_checksum} | entry_run.plan.pretrained_checksums() | code_checksums,
        cases=fingerprint_cases(staged, lesions, inputs, salt=weights_checksum),
    )


def _describe_training(cohort: Cohort, lesions: Sequence[Lesion]) -> Training:
    patients = {lesion.patient for lesion in lesions}
    return Training(
        benchmark=cohort.benchmark.name,
        outcome=cohort.benchmark.outcome,
        synthetic=cohort.benchmark.synthetic,
        patients=len(patients),
        positives=sum(cohort.labels[patient] for patient in patients),
        lesions=len(lesions),
        doubts=count_doubts(cohort.doubts),
    )


def _with_threshold(
    config: BundleConfig, entry_run: EntryRun, metrics: CrossValidation | None, users_threshold: float | None
) -> BundleConfig:
    """Adds the threshold and the run's metrics. Sensitivity and specificity stay only if they are at that threshold."""
    if users_threshold is None:
        chosen = choose_bundle_threshold(entry_run, metrics)
    else:
        chosen = BundleThreshold(Threshold(value=users_threshold, rule="set by hand"))
    if chosen.is_constant:
        warn(f"Note: {CONSTANT_MODEL_NOTE}.")
    if metrics and (chosen.is_constant or users_threshold is not None):
        metrics = metrics.model_copy(update=NO_RATES)
    return config.model_copy(
        update={"cross_validation": metrics, "threshold": chosen.threshold, "constant": chosen.is_constant}
    )
