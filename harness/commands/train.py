"""The `train` command: one model from a whole cohort, as a weight bundle."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness import version
from harness.bundles.bundle import WEIGHTS, Bundle, claim_bundle, write_bundle
from harness.bundles.code import source_files
from harness.bundles.config import CONSTANT, FORMAT, Config, CrossValidation, ModelInputs, Threshold, Training
from harness.bundles.saved_model import SavedModel
from harness.bundles.titles import titles_of
from harness.cohort.checks.identifiers import IF_MEASURED, identifying_columns
from harness.cohort.model import Lesion
from harness.cohort.splits import Split, assign_folds, fold_problems, fold_splits, whole_split
from harness.contract.manifest import Budget
from harness.doubts import count_doubts
from harness.entries import select_entries
from harness.errors import InputError
from harness.events import activity, inform, warn
from harness.execution.options import RunOptions
from harness.files import file_digest
from harness.pipeline.planning.definitions import Definitions
from harness.pipeline.planning.plan import Plan
from harness.pipeline.planning.recipe import CannotRun, Recipe
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.doubts.training_ranges import column_ranges, scan_ranges
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.pipeline.running.entry_run import EntryRun
from harness.pipeline.running.forecast import announce
from harness.pipeline.running.records import fingerprint
from harness.pipeline.saved_models.bundle_threshold import BundleThreshold, choose_bundle_threshold
from harness.pipeline.saved_models.overlap import fingerprint_cases
from harness.pipeline.saved_models.stored_answers import first_answers
from harness.privacy import LEAST_PATIENTS, shared_texts
from harness.results.folder import StoredRun
from harness.wording import some_of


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
    """`run` is the run's folder whose cache is used, and whose results go on the card.

    Without a `threshold`, one is chosen on the first repeat's folds, which such a run has already fitted.
    """
    spec, budget = file.spec, budget or file.spec.budget
    chosen, *others = select_entries([entry], clinical_sets=spec.clinical_sets, sets=sets)
    if any(other.changes != chosen.changes for other in others):
        raise InputError("a bundle holds one model, so give --set one value for each setting")
    code = source_files(chosen) if with_code else {}
    output = claim_bundle(out, chosen.name, spec.name, file.inputs)
    try:
        Recipe.of(chosen, budget, spec)  # Before the scans are read.
    except CannotRun as reason:
        raise InputError(f"{chosen.name} cannot be trained on {spec.name}: {reason}") from None
    staged = load_checked_cohort(file, file.workspace(options, run), "train")
    recipe, split = Recipe.of(chosen, budget, staged.cohort.benchmark), whole_split(staged.cohort)
    lesions = [lesion for lesion in staged.cohort.lesions if lesion.patient in split.train]
    inputs = _describe_inputs(recipe, staged, lesions)
    inform(staged.workspace.describe())

    folds = _folds_for_threshold(staged) if threshold is None else []
    trained = EntryRun(Plan(recipe, _without_rare_text(staged, inputs)), [split, *folds])
    announce([trained], staged.workspace)
    trained.finish_alone()
    task = trained.jobs[0].task
    checksum = file_digest(task.folder / WEIGHTS)
    inputs = inputs.model_copy(update={"typical": task.result.typical})
    folder, by_hand = run or file.run_folder, threshold is not None
    figures = None if inputs.rare_share else _cross_validation(trained, staged, folder, has_own_threshold=by_hand)
    cut_off = _threshold(trained, threshold, figures)
    if cut_off.is_constant:
        warn(f"Note: {CONSTANT}.")
        figures = figures and figures.model_copy(update={"sensitivity": None, "specificity": None})
    config = Config(
        format=FORMAT,
        entry=chosen.source.name,
        variant=chosen.variant,
        clinical_set=chosen.clinical_set,
        changes=dict(chosen.changes),
        searched=list(recipe.manifest.search),
        package=chosen.source.package,
        code=list(code),
        title=recipe.manifest.title,
        weights_version=recipe.manifest.weights_version,
        entry_code=chosen.code_digest,
        budget=budget,
        seed=recipe.seed,
        settings=recipe.manifest.settings | trained.jobs[0].chosen,
        inputs=inputs,
        training=Training(
            benchmark=spec.name,
            outcome=spec.outcome,
            synthetic=spec.synthetic,
            patients=len(split.train),
            positives=sum(staged.cohort.labels[patient] for patient in split.train),
            lesions=len(lesions),
            doubts=count_doubts(staged.cohort.doubts),
        ),
        cross_validation=figures,
        threshold=cut_off.threshold,
        constant=cut_off.is_constant,
        holds_patient_rows=task.result.holds_patient_rows,
        versions={"mvi-zoo": version.release(), **trained.versions()},
        commit=version.commit(),
        checksums={WEIGHTS: checksum, **trained.plan.pretrained_checksums()}
        | {name: file_digest(own) for name, own in code.items()},
        cases=fingerprint_cases(staged, lesions, inputs, salt=checksum),
    )
    model = SavedModel(Bundle(task.folder, config), chosen)
    made_up = first_answers(model, trained.plan, split.train, task.file(WEIGHTS))
    config = config.model_copy(update={"made_up": made_up})
    return write_bundle(output, config, task.folder / WEIGHTS, code)


def _folds_for_threshold(staged: StagedCohort) -> list[Split]:
    if problem := next(fold_problems(staged.cohort), None):
        warn(f"No threshold can be chosen, so `predict` will give no class; --threshold sets one. {problem}.")
    return [] if problem else fold_splits(assign_folds(staged.cohort))


def _threshold(trained: EntryRun, by_hand: float | None, figures: CrossValidation | None) -> BundleThreshold:
    if by_hand is not None:
        return BundleThreshold(Threshold(value=by_hand, rule="set by hand"))
    return choose_bundle_threshold(trained, figures)


def _describe_inputs(recipe: Recipe, staged: StagedCohort, lesions: Sequence[Lesion]) -> ModelInputs:
    first, inputs = lesions[0], recipe.inputs
    columns = {name: first.clinical[name] for name in inputs.clinical}
    features = first.features if inputs.precomputed else {}
    used = [*columns, *features, *filter(None, [inputs.size])]
    listed_under = (
        dict.fromkeys(used, "size") | dict.fromkeys(features, "features") | dict.fromkeys(columns, "clinical")
    )
    # Weights hold medians or quantiles, which are often one patient's number.
    if personal := list(identifying_columns(lesions, list(listed_under))):
        raise InputError(
            f"the column {name!r} has values that patients do not share, as names or hospital numbers do; "
            f"weights must hold no identifier, so take it out of `{listed_under[name]}`. {IF_MEASURED}"
            for name in personal
        )
    cells = {name: {(o.patient, o.value(name)) for o in lesions if not o.lacks(name)} for name in used}
    texts = {name: [value for _, value in cells[name]] for name in columns if not isinstance(columns[name], float)}
    categories = {name: sorted(shared_texts(own)) for name, own in texts.items()}
    rare = {name: sum(text not in categories[name] for text in own) for name, own in texts.items()}
    kinds = {name: len({value for _, value in own}) for name, own in cells.items() if name not in texts}
    described = ModelInputs(
        given=sorted(inputs.given),
        images=list(inputs.images),
        adaptation=inputs.adaptation,
        numbers=[name for name in columns if name not in texts],
        categories=categories,
        rare_share={name: round(number / len(texts[name]), 2) or 0.01 for name, number in rare.items() if number},
        features=list(features),
        size=inputs.size,
        empty=[name for name in cells if not cells[name]],
        constant=[name for name in kinds if kinds[name] == 1],
        units={name: unit for name, unit in staged.cohort.units.items() if name in kinds},
        column_ranges=column_ranges(lesions, [name for name in kinds if kinds[name] > 1]),
        regions=recipe.manifest.radiomics.regions,
        radiomics_params=dict(recipe.radiomics_params),
        spacing_mm=recipe.spacing_mm,
        mask_margin_mm=recipe.manifest.training_mask_margin_mm,
        harmonised=recipe.harmonised,
        titles=titles_of(staged.cohort, used, with_images=bool(inputs.images)),
    )
    ranges = scan_ranges(staged, lesions, inputs.images if described.sees_pixels else ())
    return described.model_copy(update={"scan_ranges": ranges})


def _without_rare_text(staged: StagedCohort, inputs: ModelInputs) -> StagedCohort:
    """Weights name the categories that they met, so the entry never meets one that could point to a patient."""
    if inputs.rare_share:
        columns = some_of(list(inputs.rare_share))
        warn(f"Categories that fewer than {LEAST_PATIENTS} patients share are trained as empty, in {columns}.")
    lesions = []
    for lesion in staged.cohort.lesions:
        rare = [name for name, kept in inputs.categories.items() if lesion.clinical[name] not in kept]
        lesions.append(replace(lesion, clinical={**lesion.clinical, **dict.fromkeys(rare)}))
    return replace(staged, cohort=replace(staged.cohort, lesions=lesions))


def _cross_validation(
    trained: EntryRun, staged: StagedCohort, folder: Path, *, has_own_threshold: bool
) -> CrossValidation | None:
    """Only from a run of the same code, settings and columns on the same data. The rates also need the same rule."""
    recipe, sensitivity = trained.plan.recipe, staged.cohort.benchmark.target_sensitivity
    definition = Definitions(staged, [recipe.entry]).row(recipe.entry, recipe.budget).definition
    wanted = (trained.name, trained.plan.code_digest(), definition, recipe.budget, fingerprint(staged))
    with suppress(InputError, FileNotFoundError):
        for row in (run := StoredRun.read(folder)).rows:
            if (row.name, row.code, row.definition, row.budget, run.cohort.fingerprint) == wanted:
                is_other_rule = has_own_threshold or run.cohort.target_sensitivity != sensitivity
                unknown = dict.fromkeys(("sensitivity", "specificity") if is_other_rule else ())
                return CrossValidation.model_validate(dict(row) | unknown | {"folds": run.results.folds})
    return None
