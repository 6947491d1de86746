"""Chooses among an entry's `[search]` settings by cross-validation within one split's training patients."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness.execution.step import Values, Work
from harness.files import read_json, write_file
from harness.stats.delong import placements
from harness.stats.metrics import highest_by_patient
from harness.steps.split_data import SplitData

DONE = "search.json"

Trial = Callable[[SplitData, Work], list[float]]
"""Fits on a split, and gives the probabilities of its held-out samples."""


class SearchResult(Values):
    index: int
    aucs: list[float]
    """Of each candidate, as the mean over the inner folds."""


def choose(given: SplitData, work: Work, trial: Trial) -> tuple[SearchResult, Work]:
    """The highest AUC wins, and among equals the lowest Brier score. Also returns the `Work` for the last fit."""
    folds, path = np.array(given.inner_folds), work.checkpoint_dir / DONE
    trials = [(index, fold) for index in range(len(given.candidates)) for fold in range(folds.max() + 1)]
    said: list[list[float]] = read_json(path) if path.exists() else []

    def part(number: int) -> Work:
        """Each fit has its own checkpoints, and its share of the progress."""
        (folder := work.checkpoint_dir / f"fit-{number}").mkdir(exist_ok=True)
        return replace(work, checkpoint_dir=folder, progress=lambda f: work.progress((number + f) / (len(trials) + 1)))

    for index, fold in trials[len(said) :]:
        print(f"Trying {json.dumps(given.candidates[index].settings)} in inner fold {fold}")
        said.append(trial(given.choosing(index).inner_split(fold), own := part(len(said))))
        write_file(path, json.dumps(said))
        shutil.rmtree(own.checkpoint_dir)
        own.progress(1)
    held_out = np.empty((len(given.candidates), len(folds)))
    for (index, fold), probabilities in zip(trials, said, strict=True):
        held_out[index, folds == fold] = probabilities
    labels, fold_of, *scores = highest_by_patient(given.patients, np.vstack([given.labels, folds, held_out]))
    aucs = [placements(labels, own, fold_of).auc for own in scores]
    best = min(range(len(aucs)), key=lambda i: (-round(aucs[i], 12), np.square(scores[i] - labels).mean()))
    return SearchResult(index=best, aucs=aucs), part(len(trials))
