"""Turns a cohort and each entry's finished tasks into the records of a run's folder."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import mean, median
from typing import Any

from harness.cohort.acceptance import declared_preoperative
from harness.cohort.identifiers import without_cells
from harness.cohort.model import Lesion
from harness.contract.manifest import Scale
from harness.doubts import count_doubts
from harness.entries import Entry, entry_folders, select_entries
from harness.errors import InputError
from harness.execution.code import shared_code_digest
from harness.files import digest
from harness.pipeline import associations
from harness.pipeline.attempt import Attempt
from harness.pipeline.predictions import gather, segmentation
from harness.pipeline.staging import Staged
from harness.report.folder import EntryRecord
from harness.report.results import EXTERNAL


def cohort_record(staged: Staged, fold_of: Mapping[str, int]) -> dict[str, Any]:
    cohort, benchmark = staged.cohort, staged.cohort.benchmark
    patients = []
    for patient, lesions in cohort.patients.items():
        largest = max(lesions, key=lambda lesion: staged.volume_ml(lesion) or 0)
        patients.append(
            {
                "patient": patient,
                "fold": fold_of.get(patient, EXTERNAL),
                "label": cohort.labels[patient],
                "site": cohort.spelled(benchmark.site, largest.site),
                "lesions": len(lesions),
                "volume_ml": staged.volume_ml(largest),
                "diameter_mm": _diameter_mm(staged, lesions),
                "true_risk": largest.true_risk,
                "clinical": {name: cohort.spelled(name, value) for name, value in largest.clinical.items()},
            }
        )
    return {
        "fingerprint": fingerprint(staged, fold_of),
        "benchmark": benchmark.name,
        "outcome": benchmark.outcome,
        "synthetic": benchmark.synthetic,
        "seed": benchmark.seed,
        "exclusions": cohort.exclusions,
        "accepted": declared_preoperative(cohort),
        "doubts": [counted.model_dump() for counted in count_doubts(cohort.doubts)],
        "pinned_folds": any(lesion.pinned_fold is not None for lesion in cohort.lesions),
        "feature_sets": list(associations.of_table(staged, fold_of)),
        "spellings": cohort.spellings,
        "patients": patients,
    }


def _diameter_mm(staged: Staged, lesions: Sequence[Lesion]) -> float | None:
    """Of the widest lesion, on the image that its volume is measured on."""
    names = staged.cohort.benchmark.image_names
    return max((staged.mask(own, names[0]).facts["diameter_mm"] for own in lesions if own.masks), default=None)


def fingerprint(staged: Staged, fold_of: Mapping[str, int]) -> str:
    """Equal for two runs exactly when their rows may share a table."""
    benchmark = staged.cohort.benchmark
    lesions = []
    for lesion in staged.cohort.lesions:
        volumes = {n: [staged.image(lesion, n)] for n in benchmark.image_names}
        volumes |= {n: [*volumes[n], staged.mask(lesion, n)] for n in lesion.masks}
        images = {name: [(v.content, v.facts["affine"]) for v in own] for name, own in volumes.items()}
        identity = (lesion.patient, lesion.label, fold_of.get(lesion.patient))
        lesions.append(digest(identity, images, lesion.clinical, lesion.features))
    registration = [(*row[:3], round(row[4], 1), round(row[5], 1)) for row in registration_rows(staged)] or None
    return digest(benchmark.drawn_on, registration, benchmark.seed, sorted(lesions))


def definition(entry: Entry, budget: Scale) -> str:
    """Changes with the entry's code, the code that entries share, or its settings at this budget."""
    return digest(entry.code_digest, shared_code_digest(), entry.manifest(budget).effective())


def staleness(chosen: Sequence[Entry]) -> Callable[[Mapping[str, Any]], bool]:
    """Whether a row was made with other code or settings than its entry has now."""
    entries = {entry.folder.name: entry for entry in chosen}
    folders = {folder.name: folder for folder in entry_folders()}

    def is_stale(row: Mapping[str, Any]) -> bool:
        name, _, variant = row["name"].partition(":")
        if name not in entries and name in folders:
            with suppress(InputError):
                (entries[name],) = select_entries([str(folders[name])])
        if name not in entries:  # Its own code is out of sight.
            return row.get("stale", False) or row.get("shared_code") != shared_code_digest()
        if variant and variant not in entries[name].published.variants:
            return True
        return row["definition"] != definition(replace(entries[name], variant=variant or None), row["budget"])

    return is_stale


def unrun_record(entry: Entry, budget: Scale, status: str, reason: str) -> EntryRecord:
    row = {
        "name": entry.name,
        "title": entry.published.title,
        "status": status,
        "reason": reason,
        "budget": budget,
        "definition": definition(entry, budget),
        "shared_code": shared_code_digest(),
    }
    return EntryRecord(row)


def entry_record(attempt: Attempt) -> EntryRecord:
    plan, cohort = attempt.plan, attempt.plan.staged.cohort
    if attempt.failure:
        row = unrun_record(plan.entry, plan.budget, "failed", without_cells(attempt.failure, cohort)).row
        return EntryRecord(row, files={"log.txt": attempt.failure_log} if attempt.failure_log else {})
    every = {fold.name: fold.task.result() for fold in attempt.folds}
    results = [result for name, result in every.items() if name != EXTERNAL]
    predicted = gather(attempt.folds)
    row = {
        "name": plan.entry.name,
        "title": plan.manifest.title,
        "citation": plan.manifest.citation,
        "status": "ok",
        "reason": None,
        "budget": plan.budget,
        "definition": definition(plan.entry, plan.budget),
        "shared_code": shared_code_digest(),
        "inputs": plan.inputs.describe(plan.manifest.radiomics.regions),
        "reduced": plan.budget == "quick" and _quick_matters(attempt),
        "adapted": plan.inputs.adaptation,
        "images": plan.inputs.images,
        "flags": gather(fold for fold in attempt.folds if fold.name != EXTERNAL).flag_counts(cohort),
        "counts": {k: v for k, v in _numeric_records(results).items() if without_cells(k, cohort) == k},
        "segmentation": segmentation(attempt),
        **_preparation_and_cost(attempt, results),
        **_provenance(attempt, results),
    }
    logs = plan.bench.store.area("logs")
    files = {}
    for fold in attempt.folds:
        files[f"{fold.name}/weights.safetensors"] = fold.task.folder / "weights.safetensors"
        files[f"{fold.name}/log.txt"] = logs / every[fold.name]["log"]
    recorded, feature_sets = [r["records"] for r in results], [*map(associations.key, plan.extractions)]
    return EntryRecord(row, predicted.probabilities, recorded, predicted.explanations, files, feature_sets)


def registration_rows(staged: Staged) -> list[tuple[Any, ...]]:
    return [
        (lesion.patient, lesion.name, name, *staged.alignment(lesion, name).result()["registration"].values())
        for lesion in staged.cohort.lesions
        for name in staged.cohort.benchmark.registered
    ]


def _quick_matters(attempt: Attempt) -> bool:
    plan = attempt.plan
    return bool(plan.extractions) or plan.manifest.effective() != plan.entry.manifest("paper").effective()


def _numeric_records(results: Sequence[Mapping[str, Any]]) -> dict[str, list[float | None]]:
    """Only numbers are published: recorded text may quote the cohort's cells."""
    numbers = [{k: v for k, v in result["records"].items() if isinstance(v, int | float)} for result in results]
    return {name: [fold.get(name) for fold in numbers] for name in sorted({n for fold in numbers for n in fold})}


def _preparation_and_cost(attempt: Attempt, folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Work that entries share counts in full for each, as if it had run alone."""
    plan, staged = attempt.plan, attempt.plan.staged
    patients = len(staged.cohort.patients)
    cross_validated = {unit.patient for fold in attempt.folds if fold.name != EXTERNAL for unit in fold.held_out}
    read = {
        volume.task.key: volume.facts
        for lesion, name in plan.alignments
        for volume in (staged.image(lesion, name), staged.mask(lesion, name))
    }
    aligned = [task.result() for task in plan.alignments.values()]
    extracted = [(lesion, task.result()) for e in plan.extractions for lesion, task in e.tasks.items()]
    own = [*(result for _, result in extracted), *(unit.sample.result() for unit in plan.units)]
    moved = [result["registration"] for result in aligned if result["registration"]]
    shifts = [registration["shift_mm"] for registration in moved]
    return {
        "refined_lesions": len({lesion for lesion, result in extracted if result["refined"]}),
        "registration": {
            "images": len(moved),
            "improved": Counter(registration["improved"] for registration in moved)[True],
            "median_shift_mm": median(shifts),
            "max_shift_mm": max(shifts),
        }
        if moved
        else None,
        "prepare_seconds_per_patient": sum(r["seconds"] for r in (*read.values(), *aligned, *own)) / patients,
        "train_seconds_per_fold": mean(fold["fit_seconds"] for fold in folds),
        "predict_seconds_per_patient": sum(fold["predict_seconds"] for fold in folds) / len(cross_validated),
        "job_seconds": [fold["job_seconds"] for fold in folds],
        "resumed": any(fold["resumed"] for fold in folds),
        "peak_memory_mb": max(result["peak_memory_mb"] for result in (*own, *folds)),
    }


def _provenance(attempt: Attempt, results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    plan = attempt.plan

    def used(key: str) -> str:
        return ", ".join(sorted({str(result[key]) for result in results}))

    return {
        "backend": used("backend"),
        "device": used("device"),
        "processor": used("processor"),
        "threads": used("threads"),
        "settings": plan.manifest.settings,
        "pretrained": {n: item.repo for n, item in plan.manifest.pretrained.items() if f"pretrained/{n}" in plan.files},
        "image": results[0]["image"],
        "code": plan.code_digest(),
        "versions": attempt.versions(),
    }
