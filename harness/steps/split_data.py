"""What the job of one split is given: samples, and the labels of the training ones alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from harness.contract import TrainingSet, Weights
from harness.contract.lazy import LazySequence
from harness.contract.storage import load_mask, load_sample
from harness.execution.step import File, Values
from harness.privacy import shared_texts
from harness.steps.inputs import FeatureFiles, Harmoniser, stability
from harness.steps.method import Method


class SavedModelData(Values):
    method: Method
    weights: File
    test: list[File]
    test_sites: list[str] = []


class Candidate(Values):
    """One combination of an entry's `[search]`."""

    settings: dict[str, Any]
    samples: dict[str, list[File]] = {}
    """`train` and `test`, where these settings give other samples than the split's own."""


class SplitData(Values):
    method: Method
    train: list[File]
    labels: list[int]
    patients: list[int]
    masks: list[tuple[str, list[File | None]]] = []
    """On each image, the first one first."""
    test: list[File] = []
    repeat: int = 0
    """Another one is fitted again, even on the same patients."""
    features: FeatureFiles = FeatureFiles()
    clinical: list[str] = []
    readings: dict[str, list[tuple[File, File] | None]] = {}
    """By the prefix of their names, the radiomics of each training lesion that has two masks."""
    sites: list[str] = []
    """For ComBat, a digest of each training sample's site; "" where it has none."""
    test_sites: list[str] = []
    candidates: list[Candidate] = []
    inner_folds: list[int] = []
    """Of each training sample, for choosing among the candidates."""

    def training_set(self) -> TrainingSet:
        masks = [(name, LazySequence([f.path if f else None for f in own], load_mask)) for name, own in self.masks]
        samples, first = LazySequence([file.path for file in self.train], load_sample), masks[0][1] if masks else ()
        icc = stability({prefix: [*filter(None, pairs)] for prefix, pairs in self.readings.items()})
        labels, patients = np.array(self.labels), np.array(self.patients)
        return TrainingSet(samples, labels, patients, first, dict(masks[1:]), self.features.has, icc)

    def harmonised(self) -> tuple[TrainingSet, Weights]:
        """The training set as the entry gets it, and the weights that treat other patients in the same way."""
        train = self.training_set()
        if not self.sites:
            return train, {}
        known = shared_texts(dict(zip(self.patients, self.sites, strict=True)).values())
        sites = [site if site in known else "" for site in self.sites]
        harmoniser = Harmoniser.fit(samples := list(train.samples), sites, self.patients, self.features)
        return replace(train, samples=[*map(harmoniser, samples, sites)]), harmoniser.weights()

    def frozen(self, weights: File) -> SavedModelData:
        return SavedModelData(method=self.method, weights=weights, test=self.test, test_sites=self.test_sites)

    def choosing(self, index: int | None) -> Self:
        """With that candidate's settings and samples, and nothing left to search."""
        if index is None:
            return self
        chosen = self.candidates[index]
        method = self.method.model_copy(update={"settings": self.method.settings | chosen.settings})
        return self.model_copy(update={"method": method, **chosen.samples, "candidates": []})

    def inner_split(self, fold: int) -> Self:
        """The training samples alone, with one inner fold held out. ICCs and ComBat are learned again without it."""

        def rows(values: Sequence[Any], *, held_out: bool = False) -> list[Any]:
            return [value for value, own in zip(values, self.inner_folds, strict=False) if (own == fold) == held_out]

        changed: dict[str, Any] = {name: rows(getattr(self, name)) for name in ("train", "labels", "sites")}
        changed["patients"] = np.unique(rows(self.patients), return_inverse=True)[1].tolist()
        changed["masks"] = [(name, rows(own)) for name, own in self.masks]
        changed["readings"] = {prefix: rows(own) for prefix, own in self.readings.items()}
        changed |= {"test": rows(self.train, held_out=True), "test_sites": rows(self.sites, held_out=True)}
        return self.model_copy(update=changed)
