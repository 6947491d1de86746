"""Biondi's pipelines, made of zot_svc's stages. Pipelines 1 and 2 leak on purpose.

A task gives the SVC's held-out scores, each with its label and its split's number.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.datasets import make_classification

from harness.contract import Context, TrainingSet
from harness.contract.storage import load_sample
from harness.execution.step import Needs, Values, Work
from harness.stats.metrics import highest_by_patient
from harness.steps.split_data import SplitData

ScoredLesions = Iterator[tuple[int, int, float]]
"""(split, label, score)"""


class LeaveOneOut(SplitData):
    pipeline: str
    design: dict[str, Any] | None = None
    """Of simulated patients, in place of the training set."""
    part: int = 0
    parts: int = 1
    """Several tasks share the work: each takes every `parts`-th split."""


class HeldOutScores(Values):
    scored: list[tuple[int, int, float]]
    selections: list[dict[str, float]]
    """The features that each ridge regression chose, with the size of their coefficients."""


class LesionScores(Values):
    scores: list[float]


@Needs(isolation=True, labels=True)
def leakage(given: LeaveOneOut, work: Work) -> HeldOutScores:
    method, share = given.method.load(), slice(given.part, None, given.parts)
    data = simulate(given.design, given.method.seed) if given.design else given.training_set()
    data = replace(data, samples=list(data.samples))  # Each is used many times.
    context = given.method.context(work)
    scored = list(PIPELINES[given.pipeline](method, data, context, share))
    return HeldOutScores(scored=scored, selections=context.records.get("selections", []))


@Needs(isolation=True, labels=True)
def leakage_fold(given: SplitData, work: Work) -> LesionScores:
    """Pipeline 3 on one of the benchmark's folds: zot_svc's scores before its sigmoid."""
    train = given.training_set()
    pipeline = given.method.load().fit_pipeline(list(train.samples), train.labels, given.method.context(work))
    return LesionScores(scores=pipeline.scores([load_sample(file.path) for file in given.test]).tolist())


def simulate(design: dict[str, Any], seed: int) -> TrainingSet:
    x, labels = make_classification(**design, random_state=seed)
    names = [f"{column:04d}" for column in range(x.shape[1])]
    return TrainingSet([dict(zip(names, row, strict=True)) for row in x.tolist()], labels, np.arange(len(x)))


def selection_and_smote_outside(method: ModuleType, data: TrainingSet, context: Context, share: slice) -> ScoredLesions:
    scaler, x = method.scale(data.samples, context)
    kept, importance = method.select_by_ridge(x, data.labels, context)
    _note(scaler.select(kept).names, importance, context)
    x, labels = method.oversample(x[:, kept], data.labels, context)
    for row, others in _each_row(len(x), share):
        svc = method.fit_svc(x[others], labels[others], context)
        yield row, int(labels[row]), float(svc.decision_function(x[[row]])[0])


def smote_outside(method: ModuleType, data: TrainingSet, context: Context, share: slice) -> ScoredLesions:
    scaler, x = method.scale(data.samples, context)
    x, labels = method.oversample(x, data.labels, context)
    for row, others in _each_row(len(x), share):
        columns, importance = method.select_by_ridge(x[others], labels[others], context)
        _note(scaler.select(columns).names, importance, context)
        kept = x[:, columns]
        svc = method.fit_svc(kept[others], labels[others], context)
        yield row, int(labels[row]), float(svc.decision_function(kept[[row]])[0])


def all_inside(method: ModuleType, data: TrainingSet, context: Context, share: slice) -> ScoredLesions:
    patients = np.unique(data.patients)[share].tolist()
    return _hold_out(method, data, context, ((p, np.flatnonzero(data.patients == p)) for p in patients))


def all_inside_on_folds(method: ModuleType, data: TrainingSet, context: Context, share: slice) -> ScoredLesions:
    """For simulated patients. A cohort has the benchmark's folds, which `leakage_fold` runs."""
    splits = method.patient_splits(data.labels, data.patients, context.settings["study_folds"], context.seed)
    return _hold_out(method, data, context, [(k, held_out) for k, (_, held_out) in enumerate(splits)][share])


def _note(names: list[str], importance: np.ndarray, context: Context) -> None:
    context.records.setdefault("selections", []).append(dict(zip(names, importance.tolist(), strict=True)))


def _each_row(rows: int, share: slice) -> Iterator[tuple[int, np.ndarray]]:
    return ((row, np.arange(rows) != row) for row in range(rows)[share])


def _hold_out(
    method: ModuleType, data: TrainingSet, context: Context, splits: Iterable[tuple[int, np.ndarray]]
) -> ScoredLesions:
    for split, held_out in splits:
        others = np.setdiff1d(np.arange(len(data.labels)), held_out)
        pipeline = method.fit_pipeline([data.samples[i] for i in others], data.labels[others], context)
        _note(pipeline.scaler.names, pipeline.importance, context)
        lesions = np.array([data.labels[held_out], pipeline.scores([data.samples[i] for i in held_out])])
        for label, score in highest_by_patient(data.patients[held_out].tolist(), lesions).T:
            yield split, int(label), float(score)


PIPELINES: dict[str, Callable[[ModuleType, TrainingSet, Context, slice], ScoredLesions]] = {
    "1": selection_and_smote_outside,
    "2": smote_outside,
    "3": all_inside,
    "folds": all_inside_on_folds,
}
