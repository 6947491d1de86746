"""From a benchmark to a staged cohort, or to one list of everything that is wrong with it."""

from pathlib import Path
from typing import Literal

from harness.cohort import folds
from harness.cohort.benchmark import Benchmark
from harness.cohort.load import load_cohort
from harness.errors import InputError
from harness.pipeline.staging import Staged, stage
from harness.pipeline.workbench import Workbench

Purpose = Literal["cross-validate", "train", "evaluate", "predict"]
"""All but `predict` need labels."""


def take_in(benchmark: Benchmark, folder: Path, bench: Workbench, purpose: Purpose) -> Staged:
    """`folder` is what the table's path is relative to."""
    cohort, problems = load_cohort(benchmark, folder, labelled=purpose != "predict")
    if purpose == "cross-validate":
        problems += folds.fold_problems(cohort)
    elif purpose == "train":
        problems += folds.site_problems(cohort)
        needed = folds.MIN_TRAINING_PATIENTS_OF_A_CLASS
        problems += folds.class_problems(cohort, folds.development_patients(cohort), needed, "training needs")
    elif purpose == "evaluate":
        problems += folds.class_problems(cohort, list(cohort.patients), 1, "an AUC needs")
    staged, image_problems = stage(cohort, bench)
    if problems or image_problems:
        raise InputError([*problems, *image_problems])
    return staged
