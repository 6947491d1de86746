"""What an entry's row says about its cost: times, memory, and how its images were registered."""

from collections.abc import Sequence
from statistics import mean, median
from typing import Any

from harness.cohort.model import Lesion
from harness.execution.store import AnyTask
from harness.pipeline.planning.plan import SplitJob
from harness.pipeline.running.entry_run import EntryRun
from harness.steps.fit import Fitted


def cost_fields(run: EntryRun, fold_jobs: Sequence[SplitJob]) -> dict[str, Any]:
    """Gives the cost fields of a finished row. Shared work counts in full for each entry, as if it had run alone."""
    fits: list[Fitted] = [job.task.result for job in fold_jobs]
    patients = len(run.plan.staged.cohort.patients)
    held_out_patients = sum(len(job.split.test) for job in fold_jobs)
    tasks = _extraction_tasks(run) + run.samples + [job.task for job in fold_jobs]
    return {
        "refined_lesions": len(_refined_lesions(run)),
        "registration": _registration_summary(run),
        "prepare_seconds_per_patient": _preparation_seconds(run) / patients,
        "train_seconds_per_fold": mean(fit.fit_seconds for fit in fits),
        "predict_seconds_per_patient": sum(fit.predict_seconds for fit in fits) / held_out_patients,
        "job_seconds": [job.task.receipt.job_seconds for job in fold_jobs],
        "resumed": any(fit.resumed for fit in fits),
        "gpu_memory_mb": max(fit.gpu_memory_mb or 0 for fit in fits) or None,
        "peak_memory_mb": max(task.receipt.peak_memory_mb for task in tasks),
    }


def _preparation_seconds(run: EntryRun) -> float:
    """The time for reading and aligning the scans, extracting radiomics, and making the samples."""
    staged = run.plan.staged
    readings: dict[str, AnyTask] = {}  # By key, since lesions can share a scan.
    for lesion, image in _outlined_scans(run):
        for task in (staged.image(lesion, image).task, staged.mask(lesion, image).task):
            readings[task.key] = task
    alignments = [staged.alignment(lesion, image) for lesion, image in _outlined_scans(run)]
    image_tasks = [*readings.values(), *alignments, *_extraction_tasks(run)]
    image_seconds = sum(task.receipt.seconds for task in image_tasks)
    return image_seconds + sum(task.result.seconds for task in run.samples)


def _registration_summary(run: EntryRun) -> dict[str, float] | None:
    """Counts the entry's registered images, and says how far they were moved. Gives None if there are none."""
    alignments = [run.plan.staged.alignment(lesion, image).result for lesion, image in _outlined_scans(run)]
    motions = [alignment.motion for alignment in alignments if alignment.motion]
    if not motions:
        return None
    shifts_mm = [motion.shift_mm for motion in motions]
    return {
        "images": len(motions),
        "improved": sum(motion.improved for motion in motions),
        "median_shift_mm": median(shifts_mm),
        "max_shift_mm": max(shifts_mm),
    }


def _refined_lesions(run: EntryRun) -> set[Lesion]:
    """The lesions whose radiomics had to be measured on a finer grid."""
    refined: set[Lesion] = set()
    for extraction in run.plan.extractions:
        refined.update(lesion for lesion, task in extraction.tasks.items() if task.result.refined)
    return refined


def _extraction_tasks(run: EntryRun) -> list[AnyTask]:
    return [task for extraction in run.plan.extractions for task in extraction.tasks.values()]


def _outlined_scans(run: EntryRun) -> list[tuple[Lesion, str]]:
    """Pairs each lesion that has a mask with the name of each image that the entry uses."""
    outlined_lesions = [lesion for lesion in run.plan.staged.cohort.lesions if lesion.masks]
    return [(lesion, image) for lesion in outlined_lesions for image in run.plan.inputs.images]
