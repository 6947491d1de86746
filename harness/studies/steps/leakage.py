"""Biondi's pipelines, made of the stages of the entry zot_svc. Pipelines 1 and 2 leak on purpose.

The stages are scaling, the selection of features by ridge regression, oversampling by SMOTE, and an SVC. The pipelines
differ in which of them run before a row is held out. Each takes the entry's module, the data, the entry's context,
and a slice that says which of the splits are this task's share.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import make_classification

from harness.contract import Context, TrainingSet
from harness.contract.storage import load_sample
from harness.execution.step import StepContext, StepRequirements, Values
from harness.stats.metrics import highest_by_patient
from harness.steps.split_data import SplitData

ON_FOLDS = "folds"
"""Pipeline 3 on folds of patients. The other pipelines leave one out, and have the paper's numbers: "1" to "3"."""
_SELECTIONS = "selections"
"""The key in `context.records` under which a pipeline lists the features that it chose."""


class HeldOutScore(NamedTuple):
    """The SVC's score for one held-out row or patient."""

    split: int
    label: int
    score: float


class LeakageInput(SplitData):
    """All patients, and the pipeline that is to split and score them."""

    pipeline: str
    synthetic_design: dict[str, Any] | None = None
    """If this is given, `simulate` makes patients from it, and they replace the training set."""
    part: int = 0
    part_count: int = 1
    """The number of tasks that share the work. This task takes the splits `part`, `part + part_count`, and so on."""


class LeakageOutput(Values):
    """What a pipeline found in one task's share of the splits."""

    held_out: list[HeldOutScore]
    selections: list[dict[str, float]]
    """The features that each ridge regression chose, with their absolute coefficients."""


class FoldScores(Values):
    """The SVC's scores in one of the benchmark's folds."""

    by_lesion: list[float]


@StepRequirements(isolation=True, labels=True)
def leakage(request: LeakageInput, step_context: StepContext) -> LeakageOutput:
    """Runs one pipeline on this task's share of the splits."""
    entry = request.method.load()
    if request.synthetic_design:
        data = simulate(request.synthetic_design, request.method.seed)
    else:
        data = request.training_set()
    data = replace(data, samples=list(data.samples))  # Each sample is read once, and used many times.
    context = request.method.context(step_context)
    share = slice(request.part, None, request.part_count)
    run_pipeline = PIPELINES[request.pipeline]
    held_out = list(run_pipeline(entry, data, context, share))
    return LeakageOutput(held_out=held_out, selections=context.records.get(_SELECTIONS, []))


@StepRequirements(isolation=True, labels=True)
def leakage_fold(split: SplitData, step_context: StepContext) -> FoldScores:
    """Runs pipeline 3 on one of the benchmark's folds. Its scores are those of zot_svc before its sigmoid."""
    entry = split.method.load()
    training_set = split.training_set()
    fitted = entry.fit_pipeline(list(training_set.samples), training_set.labels, split.method.context(step_context))
    held_out_samples = [load_sample(file.path) for file in split.test]
    return FoldScores(by_lesion=fitted.scores(held_out_samples).tolist())


def simulate(design: dict[str, Any], seed: int) -> TrainingSet:
    """Makes up patients with one lesion each. `design` has the arguments of scikit-learn's `make_classification`."""
    features, labels = make_classification(**design, random_state=seed)
    patient_count, feature_count = features.shape
    feature_names = [f"{column:04d}" for column in range(feature_count)]
    samples = [dict(zip(feature_names, row, strict=True)) for row in features.tolist()]
    return TrainingSet(samples, labels, np.arange(patient_count))


def selection_and_smote_outside(
    entry: ModuleType, data: TrainingSet, context: Context, share: slice
) -> Iterator[HeldOutScore]:
    """Pipeline 1 scales, selects and oversamples all rows, and only then leaves out each row in turn."""
    scaler, features = entry.scale(data.samples, context)
    columns, coefficients = entry.select_by_ridge(features, data.labels, context)
    _record_selection(scaler.select(columns).names, coefficients, context)
    features, labels = entry.oversample(features[:, columns], data.labels, context)
    for row in range(len(labels))[share]:
        yield _score_left_out_row(entry, features, labels, row, context)


def smote_outside(entry: ModuleType, data: TrainingSet, context: Context, share: slice) -> Iterator[HeldOutScore]:
    """Pipeline 2 scales and oversamples all rows. It then leaves out each row in turn, and selects without it."""
    scaler, features = entry.scale(data.samples, context)
    features, labels = entry.oversample(features, data.labels, context)
    for row in range(len(labels))[share]:
        is_training = np.arange(len(labels)) != row
        columns, coefficients = entry.select_by_ridge(features[is_training], labels[is_training], context)
        _record_selection(scaler.select(columns).names, coefficients, context)
        yield _score_left_out_row(entry, features[:, columns], labels, row, context)


def all_inside(entry: ModuleType, data: TrainingSet, context: Context, share: slice) -> Iterator[HeldOutScore]:
    """Pipeline 3 leaves out each patient in turn, and runs every stage without them."""
    for patient in np.unique(data.patients)[share].tolist():
        held_out_rows = np.flatnonzero(data.patients == patient)
        yield from _score_held_out_patients(entry, data, context, patient, held_out_rows)


def all_inside_on_folds(entry: ModuleType, data: TrainingSet, context: Context, share: slice) -> Iterator[HeldOutScore]:
    """Runs pipeline 3 on folds of simulated patients. A cohort has the benchmark's folds, which `leakage_fold` runs."""
    splits = entry.patient_splits(data.labels, data.patients, context.settings["study_folds"], context.seed)
    for fold, (_, held_out_rows) in list(enumerate(splits))[share]:
        yield from _score_held_out_patients(entry, data, context, fold, held_out_rows)


def _score_left_out_row(
    entry: ModuleType, features: np.ndarray, labels: np.ndarray, row: int, context: Context
) -> HeldOutScore:
    """Fits the SVC alone on all other rows, and scores this one."""
    is_training = np.arange(len(labels)) != row
    svc = entry.fit_svc(features[is_training], labels[is_training], context)
    [score] = svc.decision_function(features[[row]])
    return HeldOutScore(split=row, label=int(labels[row]), score=float(score))


def _score_held_out_patients(
    entry: ModuleType, data: TrainingSet, context: Context, split: int, held_out_rows: np.ndarray
) -> Iterator[HeldOutScore]:
    """Fits every stage on all other rows, and gives each held-out patient the highest score of their lesions."""
    training_rows = np.setdiff1d(np.arange(len(data.labels)), held_out_rows)
    fitted = entry.fit_pipeline([data.samples[row] for row in training_rows], data.labels[training_rows], context)
    _record_selection(fitted.scaler.names, fitted.importance, context)

    patient_of_lesion = data.patients[held_out_rows].tolist()
    lesion_scores = fitted.scores([data.samples[row] for row in held_out_rows])
    labels = highest_by_patient(patient_of_lesion, data.labels[held_out_rows])
    scores = highest_by_patient(patient_of_lesion, lesion_scores)
    for label, score in zip(labels, scores, strict=True):
        yield HeldOutScore(split, int(label), float(score))


def _record_selection(feature_names: list[str], coefficients: np.ndarray, context: Context) -> None:
    """Adds the features that one ridge regression chose to the context's records, where `leakage` collects them."""
    selection = dict(zip(feature_names, coefficients.tolist(), strict=True))
    context.records.setdefault(_SELECTIONS, []).append(selection)


PIPELINES: dict[str, Callable[[ModuleType, TrainingSet, Context, slice], Iterator[HeldOutScore]]] = {
    "1": selection_and_smote_outside,
    "2": smote_outside,
    "3": all_inside,
    ON_FOLDS: all_inside_on_folds,
}
