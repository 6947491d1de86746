"""Folds by patient: stratified, seeded and independent of row order."""

from collections import Counter
from collections.abc import Iterator

from harness.cohort.model import Cohort
from harness.cohort.table import plain
from harness.files import digest

MIN_TRAINING_PATIENTS_OF_A_CLASS = 2
CLASSES = {1: "positive", 0: "negative"}


def assign_folds(cohort: Cohort) -> dict[str, int]:
    """Each patient's fold, from 0."""
    benchmark = cohort.benchmark
    first = {patient: lesions[0] for patient, lesions in cohort.patients.items()}
    if benchmark.fold_column:
        pinned = {patient: lesion.pinned_fold or "" for patient, lesion in first.items()}
        names = sorted(set(pinned.values()), key=lambda name: (len(name), name))
        return {patient: names.index(name) for patient, name in pinned.items()}
    # Dealing a sorted deck balances the labels exactly, and the sites within each label.
    deck = sorted(first, key=lambda p: (cohort.labels[p], first[p].site, digest(benchmark.seed, plain(p))))
    dealt = {patient: position % benchmark.folds for position, patient in enumerate(deck)}
    return {patient: dealt[patient] for patient in first}


def fold_problems(cohort: Cohort) -> Iterator[str]:
    """Every fold needs both classes to score, and enough of each left over to train on."""
    benchmark = cohort.benchmark
    if not cohort.lesions or any(lesion.label is None for lesion in cohort.lesions):
        return  # Counts mean nothing until the labels are mended.
    totals = Counter(cohort.labels.values())
    if not benchmark.fold_column:
        needed = max(benchmark.folds, 2 * MIN_TRAINING_PATIENTS_OF_A_CLASS)
        for label, name in CLASSES.items():
            if totals[label] < needed:
                yield (
                    f"{cohort.table}: too few {name} patients: {totals[label]}, "
                    f"where {benchmark.folds} folds need at least {needed}"
                )
        return
    unpinned = [lesion for lesion in cohort.lesions if lesion.pinned_fold is None]
    yield from (f"{cohort.where(lesion)}: no fold in {benchmark.fold_column!r}" for lesion in unpinned)
    counts = Counter((own[0].pinned_fold, cohort.labels[patient]) for patient, own in cohort.patients.items())
    for fold in sorted({fold for fold, _ in counts if fold}):
        for label, name in CLASSES.items():
            if not 0 < counts[fold, label] <= totals[label] - MIN_TRAINING_PATIENTS_OF_A_CLASS:
                yield (
                    f"{cohort.table}: fold {fold!r} holds {counts[fold, label]} of {totals[label]} {name} "
                    f"patients; it needs one, and must leave {MIN_TRAINING_PATIENTS_OF_A_CLASS} for training"
                )
