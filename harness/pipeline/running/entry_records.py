"""Turns an entry's finished tasks into its record and its files in a run's folder."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import ValidationError

from harness import version
from harness.cohort.splits import Split
from harness.contract.manifest import Manifest
from harness.events import warn
from harness.files import FileContent, csv_text
from harness.formula import FinalModel
from harness.pipeline.planning.plan import Plan, SampleUnit, SplitJob
from harness.pipeline.running import associations, importance, thresholds
from harness.pipeline.running.costs import cost_fields
from harness.pipeline.running.entry_run import EXPLANATION_COLUMNS, EntryRun, answers, explanation_rows
from harness.privacy import PrivateValues
from harness.results.folder import LOG, EntryRecordWithFiles
from harness.results.records import EntryRecord
from harness.results.schema import ChosenSettings, FinishedRow, LeaderboardRow, Search, UnscoredRow
from harness.steps.fit import WEIGHTS, Answer, Fitted


def unscored_record(row: LeaderboardRow, status: Literal["failed", "skipped"], reason: str) -> EntryRecord:
    return EntryRecord(row=UnscoredRow(**dict(row), status=status, reason=reason))


def record_with_files(run: EntryRun, row: LeaderboardRow) -> EntryRecordWithFiles:
    """Gives all that is stored of an entry whose run has ended. `row` is its row as it was planned."""
    if run.failure:
        return unscored_record(row, "failed", run.public_failure), {LOG: run.failure_details}
    plan = run.plan
    site_effect_tests = associations.site_effect_tests(plan.staged, plan.extractions) if plan.recipe.harmonised else {}
    record = EntryRecord(
        row=_finished_row(run, row),
        predictions=run.predictions(),
        fold_records=_fold_records(run),
        feature_sets=[associations.extraction_key(extraction) for extraction in plan.extractions],
        agreements=list(associations.agreement_tests(plan.extractions)),
        site_effects=list(site_effect_tests),
        importance=importance.held_out_importance(run),
        final_model=_final_model(run),
        training_scores=thresholds.training_scores(run),
        folder=str(plan.recipe.entry.folder),
    )
    return record, _files(run)


def _finished_row(run: EntryRun, row: LeaderboardRow) -> FinishedRow:
    """Adds to the planned row how the entry ran. The statistics are computed later, from its predictions."""
    plan = run.plan
    manifest = plan.manifest
    fold_jobs = [job for job in run.jobs if job.split.role == "fold"]
    fits: list[Fitted] = [job.task.result for job in fold_jobs]
    return FinishedRow(
        **dict(row),
        **cost_fields(run, fold_jobs),
        device=_distinct_as_text(fit.device for fit in fits),
        processor=_distinct_as_text(fit.processor for fit in fits),
        threads=_distinct_as_text(fit.threads for fit in fits),
        backend=_distinct_as_text(job.task.receipt.backend for job in fold_jobs),
        image=fold_jobs[0].task.receipt.image,
        citation=manifest.citation,
        method=manifest.method_text(plan.inputs.given),
        given=sorted(plan.inputs.given),
        radiomics=_radiomics_settings(plan),
        harmonised=plan.recipe.harmonised,
        inputs=plan.inputs.describe(manifest.radiomics.regions),
        images=list(plan.inputs.images),
        adapted=plan.inputs.adaptation,
        reduced=row.budget == "quick" and _differs_from_paper_budget(plan),
        flags=run.flag_counts(fold_jobs),
        counts=_publishable_numbers(_fold_records(run), run.private_values),
        segmentation=run.segmentation(fold_jobs),
        settings={name: value for name, value in manifest.settings.items() if name not in manifest.search},
        search=_search_summary(manifest, _first_repeat(run)),
        pretrained={name: manifest.pretrained[name].repo for name in plan.method.pretrained},
        code=plan.code_digest(),
        made_with=version.cited(version.release(), version.commit()),
        versions=run.versions(),
    )


def _first_repeat(run: EntryRun) -> list[SplitJob]:
    """The jobs of the first repeat. Besides the folds, they include splits such as the external one."""
    return [job for job in run.jobs if job.split.repeat == 0]


def _fold_records(run: EntryRun) -> list[dict[str, Any]]:
    """What the entry's code recorded in each fold of the first repeat."""
    return [job.task.result.records for job in run.first_repeat_folds]


def _distinct_as_text(values: Iterable[object]) -> str:
    """Joins the distinct values in alphabetical order, as in "cpu, cuda"."""
    return ", ".join(sorted({str(value) for value in values}))


def _radiomics_settings(plan: Plan) -> dict[str, dict[str, Any]]:
    """By modality, the settings with which the first lesion's features were extracted."""
    settings = {}
    for extraction in plan.extractions:
        first_task = next(iter(extraction.tasks.values()))
        settings[first_task.step_input.modality] = first_task.result.settings
    return settings


def _differs_from_paper_budget(plan: Plan) -> bool:
    """Whether a run on the quick budget differs from one on the paper budget.

    A run that extracts radiomics always does, since the quick budget extracts them on a coarser grid.
    """
    paper_manifest = plan.recipe.entry.manifest("paper")
    return bool(plan.extractions) or plan.manifest.effective() != paper_manifest.effective()


def _publishable_numbers(
    fold_records: Sequence[Mapping[str, Any]], private: PrivateValues
) -> dict[str, list[int | float | None]]:
    """Gives the recorded numbers by name, with a value for each fold. It leaves out what could identify a patient."""
    numbers: dict[str, list[int | float | None]] = {}
    for fold, recorded in enumerate(fold_records):
        for name, value in recorded.items():
            if isinstance(value, int | float) and _may_be_published(name, value, private):
                by_fold = numbers.setdefault(name, [None] * len(fold_records))
                by_fold[fold] = value
    return dict(sorted(numbers.items()))


def _may_be_published(name: str, number: float, private: PrivateValues) -> bool:
    has_private_name = private.redact(name) != name or private.names_an_identifier(name)
    return not (has_private_name or private.is_private_number(number))


def _search_summary(manifest: Manifest, jobs: Sequence[SplitJob]) -> Search | None:
    """Says which settings the entry's `[search]` chose in each of these jobs."""
    if not manifest.search:
        return None
    chosen = {
        job.split.name: ChosenSettings(settings=job.chosen_settings, inner_auc=max(job.task.result.choice.aucs))
        for job in jobs
    }
    inner_fold_count = max(jobs[0].task.step_input.inner_folds) + 1
    return Search(values=manifest.search, folds=inner_fold_count, chosen=chosen)


def _final_model(run: EntryRun) -> FinalModel | None:
    """The formula that the entry recorded when it learnt from all development patients, if it did."""
    final_job = next((job for job in run.jobs if job.split.role == "all"), None)
    if final_job is None:
        return None
    try:
        return FinalModel.model_validate(final_job.task.result.records.get("final_model"))
    except ValidationError:
        warn(f"{run.name} recorded no valid `final_model`, so the report has no formula for it.")
        return None


def _files(run: EntryRun) -> dict[str, FileContent]:
    """Gives each split's log and weights, and the explanations of the first repeat, by path in the entry's folder."""
    logs = run.plan.workspace.store.area("logs")
    files: dict[str, FileContent] = {}
    for job in run.jobs:
        log = logs / job.task.receipt.log
        if log.exists():  # It may have been cleared from the cache.
            files[f"{_split_folder(job.split)}/log.txt"] = log
        files[f"{_split_folder(job.split)}/{WEIGHTS}"] = job.task.folder / WEIGHTS

    explanations = []
    for unit, answer in sorted(answers(_first_repeat(run)), key=_patient_and_lesion):
        explanations += explanation_rows(unit, answer)
    if explanations:
        files["explanations.csv"] = csv_text(EXPLANATION_COLUMNS, explanations)
    return files


def _patient_and_lesion(unit_and_answer: tuple[SampleUnit, Answer]) -> tuple[str, str]:
    unit, _answer = unit_and_answer
    return unit.patient, unit.name


def _split_folder(split: Split) -> str:
    if split.repeat == 0:
        return split.name
    return f"repeat-{split.repeat}/{split.name}"
