"""Chooses among an entry's `[search]` settings by cross-validation within one split's training patients."""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.execution.step import StepContext, Values
from harness.files import read_json, write_file
from harness.stats.delong import placements
from harness.stats.metrics import brier_score, highest_by_patient
from harness.steps.split_data import SplitData

FINISHED_TRIALS = "search.json"
"""The checkpoint from which an interrupted search resumes. It holds the probabilities of each finished trial."""
_AUC_DECIMALS = 12
"""AUCs that agree to this many decimals count as equal."""

FitAndPredict = Callable[[SplitData, StepContext], list[float]]
"""Fits on a split, and gives the probabilities of its held-out samples."""


class SearchResult(Values):
    """Which candidate won the search."""

    index: int
    aucs: list[float]
    """The AUC of each candidate, as the mean over the inner folds."""


class _CandidateFit(NamedTuple):
    """One candidate on one inner fold."""

    candidate: int
    fold: int


def search_settings(
    split: SplitData, step_context: StepContext, fit_and_predict: FitAndPredict
) -> tuple[SearchResult, StepContext]:
    """Tries each candidate on each inner fold. Returns the best one, and the `StepContext` for the fit that follows."""
    fold_count = max(split.inner_folds) + 1
    trials = [
        _CandidateFit(candidate, fold) for candidate in range(len(split.candidates)) for fold in range(fold_count)
    ]
    fit_count = len(trials) + 1

    checkpoint = step_context.checkpoint_dir / FINISHED_TRIALS
    probabilities: list[list[float]] = read_json(checkpoint) if checkpoint.exists() else []
    for number in range(len(probabilities), len(trials)):
        candidate, fold = trials[number]
        print(f"Trying {json.dumps(split.candidates[candidate].settings)} in inner fold {fold}")
        trial_step_context = _step_context_for_fit(step_context, number, fit_count)
        probabilities.append(fit_and_predict(split.with_candidate(candidate).inner_split(fold), trial_step_context))
        write_file(checkpoint, json.dumps(probabilities))
        shutil.rmtree(trial_step_context.checkpoint_dir)
        trial_step_context.progress(1)
    return _best_candidate(split, trials, probabilities), _step_context_for_fit(step_context, len(trials), fit_count)


def _step_context_for_fit(step_context: StepContext, number: int, fit_count: int) -> StepContext:
    """Gives one of the job's fits its own checkpoint folder, and its share of the job's progress."""
    checkpoint_dir = step_context.checkpoint_dir / f"fit-{number}"
    checkpoint_dir.mkdir(exist_ok=True)

    def report_progress(fraction: float) -> None:
        step_context.progress((number + fraction) / fit_count)

    return replace(step_context, checkpoint_dir=checkpoint_dir, progress=report_progress)


def _best_candidate(
    split: SplitData, trials: Sequence[_CandidateFit], probabilities: Sequence[list[float]]
) -> SearchResult:
    """Scores the candidates by patient. The highest AUC wins, and among equals the lowest Brier score."""
    sample_folds = np.array(split.inner_folds)
    sample_scores = np.empty((len(split.candidates), len(sample_folds)))
    for trial, trial_probabilities in zip(trials, probabilities, strict=True):
        sample_scores[trial.candidate, sample_folds == trial.fold] = trial_probabilities

    by_sample = np.vstack([split.labels, sample_folds, sample_scores])
    labels, folds, *scores_by_candidate = highest_by_patient(split.patients, by_sample)
    aucs = [placements(labels, scores, folds).auc for scores in scores_by_candidate]
    brier_scores = [brier_score(labels, scores) for scores in scores_by_candidate]
    best = min(range(len(aucs)), key=lambda index: (-round(aucs[index], _AUC_DECIMALS), brier_scores[index]))
    return SearchResult(index=best, aucs=aucs)
