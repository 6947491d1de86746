"""Turns a cohort and each entry's finished tasks into the records of a run's folder."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean, median
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from harness import version
from harness.cohort.checks.acceptance import declared_preoperative
from harness.cohort.checks.identifiers import identifiers
from harness.cohort.model import Cohort
from harness.cohort.splits import Split, assign_folds
from harness.cohort.spreadsheet.rows import normalised_text
from harness.contract.manifest import Manifest
from harness.doubts import count_doubts
from harness.events import warn
from harness.execution.store import Task
from harness.files import FileContent, csv_text, digest
from harness.formula import FinalModel
from harness.pipeline.planning.plan import SplitJob
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.running import associations, importance, thresholds
from harness.pipeline.running.entry_run import EXPLANATION_COLUMNS, EntryRun, answers, explanation_rows
from harness.results.folder import EntryRecordWithFiles
from harness.results.records import CohortRecord, EntryRecord, PatientRecord
from harness.results.schema import Chosen, Finished, Heading, LeaderboardRow, Search, UnscoredRow
from harness.steps.align import MeasuredMotion
from harness.steps.fit import WEIGHTS, Fitted
from harness.steps.read import VolumeSummary


def heading(cohort: Cohort) -> Heading:
    spec, doubts, left_out = cohort.benchmark, count_doubts(cohort.doubts), dict(cohort.exclusions)
    return Heading(
        benchmark=spec.name, outcome=spec.outcome, synthetic=spec.synthetic, exclusions=left_out, doubts=doubts
    )


def cohort_record(staged: StagedCohort, *, all_external: bool = False) -> CohortRecord:
    cohort, benchmark = staged.cohort, staged.cohort.benchmark
    repeats = [] if all_external else [assign_folds(cohort, repeat) for repeat in range(benchmark.repeats_of())]
    return CohortRecord(
        **dict(heading(cohort)),
        fingerprint="" if all_external else fingerprint(staged),
        target_sensitivity=benchmark.target_sensitivity,
        seed=benchmark.seed,
        accepted=declared_preoperative(cohort),
        pinned_folds=bool(benchmark.fold_column),
        feature_sets=list(associations.feature_sets(staged)),
        spellings=cohort.spellings,
        identifiers=identifiers(cohort),
        second_masks=("perturbed masks" if benchmark.perturb_masks else "second reader")
        if staged.second_masks
        else None,
        endpoints={endpoint.title: endpoint.unit for endpoint in benchmark.survival},
        patients=[_patient(staged, who, [own[who] for own in repeats if who in own]) for who in cohort.patients],
    )


def _patient(staged: StagedCohort, patient: str, folds: list[int]) -> PatientRecord:
    cohort, lesions = staged.cohort, staged.cohort.patients[patient]
    largest = staged.largest(patient)[0]
    is_outlined = all(lesion.masks for lesion in lesions)
    masks = [staged.mask(lesion, cohort.benchmark.image_names[0]).facts for lesion in lesions if is_outlined]
    values = {name: cohort.spelled(name, value) for name, value in largest.clinical.items()}
    if size := cohort.benchmark.size:
        title = next((name for name in values if normalised_text(name) == normalised_text(size)), size)
        values[title] = float(np.fmax.reduce([lesion.compared[size] for lesion in lesions]))
    twice = (staged.second_masks.get((own, name)) for own in lesions for name in cohort.benchmark.image_names[:1])
    dice = [task.result.dice for task in twice if task]
    return PatientRecord(
        patient=patient,
        fold=folds[0] if folds else "external",
        later_folds=folds[1:],
        label=cohort.labels[patient],
        site=cohort.spelled(cohort.benchmark.site, largest.site),
        lesions=len(lesions),
        volume_ml=staged.volume_ml(largest) if is_outlined else None,
        diameter_mm=max((mask.diameter_mm for mask in masks), default=None),
        true_risk=largest.true_risk,
        clinical=values,
        dice=mean(dice) if dice else None,
        survival={endpoint: own for lesion in lesions for endpoint, own in lesion.survival.items()},
    )


def fingerprint(staged: StagedCohort) -> str:
    """Stored folders are recognised by it, so what goes into it must not change."""
    benchmark, fold_of, lesions = staged.cohort.benchmark, assign_folds(staged.cohort), []
    for lesion in staged.cohort.lesions:
        facts: dict[str, list[VolumeSummary]] = {
            name: [staged.image(lesion, name).facts] for name in benchmark.image_names
        }
        for name in lesion.masks:
            facts[name].append(staged.mask(lesion, name).facts)
        images = {name: [(own.content, own.affine) for own in both] for name, both in facts.items()}
        identity = (lesion.patient, lesion.label, fold_of.get(lesion.patient))
        lesions.append(digest(identity, images, lesion.clinical, lesion.features.as_dict()))
    moved = [(*key, round(m.shift_mm, 1), round(m.rotation_degrees, 1)) for key, m in _motions(staged).items()]
    return digest(benchmark.drawn_on, moved or None, benchmark.seed, sorted(lesions))


def registration_table(staged: StagedCohort) -> str:
    rows = ((*key, *dict(motion).values()) for key, motion in _motions(staged).items())
    return csv_text(["patient", "lesion", "image", *MeasuredMotion.model_fields], rows)


def _motions(staged: StagedCohort) -> dict[tuple[str, str, str], MeasuredMotion]:
    pairs = (
        (lesion, name)
        for lesion in staged.cohort.lesions
        if lesion.masks
        for name in staged.cohort.benchmark.registered
    )
    return {(own.patient, own.name, n): m for own, n in pairs if (m := staged.alignment(own, n).result.motion)}


def unscored(row: LeaderboardRow, status: Literal["failed", "skipped"], reason: str) -> EntryRecord:
    return EntryRecord(row=UnscoredRow(**dict(row), status=status, reason=reason))


def entry_record(run: EntryRun, row: LeaderboardRow) -> EntryRecordWithFiles:
    plan, logs = run.plan, run.plan.workspace.store.area("logs")
    if run.failure:
        reason, log_files = run.published_failure()
        return unscored(row, "failed", reason), log_files
    folds = [job for job in run.jobs if job.split.role == "fold"]
    first = [job for job in run.jobs if not job.split.repeat]
    fits: list[Fitted] = [job.task.result for job in folds]
    records = [job.task.result.records for job in first if job.split.role == "fold"]
    is_reduced = bool(plan.extractions) or plan.manifest.effective() != plan.recipe.entry.manifest("paper").effective()
    finished = Finished(
        **dict(row),
        **_cost(run, folds),
        **{key: _listed(getattr(fit, key) for fit in fits) for key in ("device", "processor", "threads")},
        backend=_listed(job.task.receipt.backend for job in folds),
        image=folds[0].task.receipt.image,
        citation=plan.manifest.citation,
        method=plan.manifest.described(plan.inputs.given),
        given=sorted(plan.inputs.given),
        radiomics={t.given.modality: t.result.settings for e in plan.extractions for t in list(e.tasks.values())[:1]},
        harmonised=plan.recipe.harmonised,
        inputs=plan.inputs.describe(plan.manifest.radiomics.regions),
        images=list(plan.inputs.images),
        adapted=plan.inputs.adaptation,
        reduced=row.budget == "quick" and is_reduced,
        flags=run.flag_counts(folds),
        counts=run.recorded_numbers(records),
        segmentation=run.segmentation(folds),
        settings={key: value for key, value in plan.manifest.settings.items() if key not in plan.manifest.search},
        search=_search(plan.manifest, first),
        pretrained={name: plan.manifest.pretrained[name].repo for name in plan.method.pretrained},
        code=plan.code_digest(),
        made_with=version.cited(version.release(), version.commit()),
        versions=run.versions(),
    )
    files = _existing({f"{_folder(job.split)}/log.txt": logs / job.task.receipt.log for job in run.jobs})
    files |= {f"{_folder(job.split)}/{WEIGHTS}": job.task.folder / WEIGHTS for job in run.jobs}
    if said := [line for pair in answers(first) for line in explanation_rows(*pair)]:
        files["explanations.csv"] = csv_text(EXPLANATION_COLUMNS, sorted(said, key=lambda line: line[:2]))
    record = EntryRecord(
        row=finished,
        predictions=run.predictions(),
        fold_records=records,
        feature_sets=[associations.key(own) for own in plan.extractions],
        agreements=list(associations.agreements(plan.extractions)),
        site_effects=list(associations.site_effect(plan.staged, plan.extractions)) if plan.recipe.harmonised else [],
        importance=importance.held_out_importance(run),
        final_model=_final_model(run),
        training_scores=thresholds.training_scores(run),
        folder=str(plan.recipe.entry.folder),
    )
    return record, files


def _search(manifest: Manifest, jobs: Sequence[SplitJob]) -> Search | None:
    if not manifest.search:
        return None
    chosen = {job.split.name: Chosen(settings=job.chosen, inner_auc=max(job.task.result.choice.aucs)) for job in jobs}
    return Search(values=manifest.search, folds=max(jobs[0].task.given.inner_folds) + 1, chosen=chosen)


def _final_model(run: EntryRun) -> FinalModel | None:
    for job in (job for job in run.jobs if job.split.role == "all"):
        try:
            return FinalModel.model_validate(job.task.result.records.get("final_model"))
        except ValidationError:
            warn(f"{run.name} recorded no valid `final_model`, so the report has no formula for it.")
    return None


def _folder(split: Split) -> str:
    return f"repeat-{split.repeat}/{split.name}" if split.repeat else split.name


def _existing(logs: Mapping[str, Path | None]) -> dict[str, FileContent]:
    """Logs may have been cleared from the cache."""
    return {name: path for name, path in logs.items() if path and path.exists()}


def _listed(values: Iterable[object]) -> Any:
    return ", ".join(sorted(set(map(str, values))))


def _cost(run: EntryRun, folds: Sequence[SplitJob]) -> dict[str, Any]:
    """Work that entries share counts in full for each, as if it had run alone."""
    staged, fits = run.plan.staged, [job.task.result for job in folds]
    pairs = [(lesion, name) for lesion in staged.cohort.lesions if lesion.masks for name in run.plan.inputs.images]
    aligned, samples = [staged.alignment(*pair) for pair in pairs], run.samples
    extracted = [item for extraction in run.plan.extractions for item in extraction.tasks.items()]
    read = {task.key: task.receipt for pair in pairs for task in (staged.image(*pair).task, staged.mask(*pair).task)}
    receipts = [*read.values(), *(task.receipt for task in aligned), *(task.receipt for _, task in extracted)]
    seconds = sum(receipt.seconds for receipt in receipts)
    moved = [task.result.motion for task in aligned if task.result.motion]
    shifts = [motion.shift_mm for motion in moved] or [0]
    registration: dict[str, float] = {"images": len(moved), "improved": sum(motion.improved for motion in moved)}
    registration |= {"median_shift_mm": median(shifts), "max_shift_mm": max(shifts)}
    own: list[Task[Any, Any]] = [*(task for _, task in extracted), *samples, *(job.task for job in folds)]
    return {
        "refined_lesions": len({lesion for lesion, task in extracted if task.result.refined}),
        "registration": registration if moved else None,
        "prepare_seconds_per_patient": (seconds + sum(t.result.seconds for t in samples)) / len(staged.cohort.patients),
        "train_seconds_per_fold": mean(fit.fit_seconds for fit in fits),
        "predict_seconds_per_patient": sum(f.predict_seconds for f in fits) / sum(len(job.split.test) for job in folds),
        "job_seconds": [job.task.receipt.job_seconds for job in folds],
        "resumed": any(fit.resumed for fit in fits),
        "gpu_memory_mb": max(fit.gpu_memory_mb or 0 for fit in fits) or None,
        "peak_memory_mb": max(task.receipt.peak_memory_mb for task in own),
    }
