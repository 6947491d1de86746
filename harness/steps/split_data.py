"""What the job of one split is given: samples, and the labels of the training ones alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np

from harness.contract import TrainingSet, Weights
from harness.contract.lazy import LazySequence
from harness.contract.storage import load_mask, load_sample
from harness.execution.step import File, Values
from harness.privacy import shared_texts
from harness.steps.harmoniser import Harmoniser
from harness.steps.method import Method
from harness.steps.radiomics_names import RadiomicsNames
from harness.steps.stability import FeatureFilePair, feature_iccs

_Item = TypeVar("_Item")


class SavedModelData(Values):
    """A model's saved weights, and the samples that it is to predict."""

    method: Method
    weights: File
    test: list[File]
    test_sites: list[str] = []
    """For ComBat, a digest of each sample's site."""


class Candidate(Values):
    """One combination of an entry's `[search]`."""

    settings: dict[str, Any]
    samples: dict[str, list[File]] = {}
    """The sample files under the keys `train` and `test`, if these settings change the samples. Otherwise empty."""


class SplitData(Values):
    """The samples to fit an entry on, with their labels, and the held-out samples to predict."""

    method: Method
    train: list[File]
    labels: list[int]
    """The label of each training sample."""
    patients: list[int]
    """The patient of each training sample, as a number."""
    masks: list[tuple[str, list[File | None]]] = []
    """For an entry that segments: each image's name with each training sample's mask on it, in the entry's order."""
    test: list[File] = []
    repeat: int = 0
    """No job reads it. It is here so that each repeat is fitted anew, even where two have the same patients."""
    features: RadiomicsNames = RadiomicsNames()
    clinical: list[str] = []
    """The titles of the clinical columns."""
    features_of_both_masks: dict[str, list[FeatureFilePair | None]] = {}
    """For ICCs: each training sample's feature files from its two masks, by the prefix of the features' names.

    A training sample with only one mask has None.
    """
    sites: list[str] = []
    """For ComBat, a digest of each training sample's site; "" where it has none."""
    test_sites: list[str] = []
    candidates: list[Candidate] = []
    inner_folds: list[int] = []
    """The inner fold of each training sample, for choosing among the candidates."""

    def training_set(self) -> TrainingSet:
        """Gives the training samples before any harmonisation. Each is read from disk only when it is used."""
        masks_by_image = {}
        for image_name, files in self.masks:
            paths = [file.path if file else None for file in files]
            masks_by_image[image_name] = LazySequence(paths, load_mask)
        first_image = next(iter(masks_by_image), None)
        masks_on_first_image = masks_by_image.pop(first_image) if first_image else ()
        return TrainingSet(
            samples=LazySequence([file.path for file in self.train], load_sample),
            labels=np.array(self.labels),
            patients=np.array(self.patients),
            masks=masks_on_first_image,
            masks_on=masks_by_image,
            is_feature=self.features.includes,
            icc=feature_iccs(self.features_of_both_masks),
        )

    def harmonised_training_set(self) -> tuple[TrainingSet, Weights]:
        """Gives the training set as the entry gets it, and ComBat's weights, which are empty without ComBat."""
        train = self.training_set()
        if not self.sites:
            return train, {}
        site_by_patient = dict(zip(self.patients, self.sites, strict=True))
        large_sites = shared_texts(site_by_patient.values())
        sites = [site if site in large_sites else "" for site in self.sites]

        samples = list(train.samples)
        harmoniser = Harmoniser.fit(samples, sites, self.patients, self.features)
        harmonised_samples = [harmoniser.apply(sample, site) for sample, site in zip(samples, sites, strict=True)]
        return replace(train, samples=harmonised_samples), harmoniser.as_weights()

    def with_weights(self, weights: File) -> SavedModelData:
        """Gives what it takes to predict the held-out samples from these weights, without the training data."""
        return SavedModelData(method=self.method, weights=weights, test=self.test, test_sites=self.test_sites)

    def with_candidate(self, index: int | None) -> Self:
        """Gives a copy with that candidate's settings and samples, and nothing left to search. None changes nothing."""
        if index is None:
            return self
        candidate = self.candidates[index]
        method = self.method.model_copy(update={"settings": self.method.settings | candidate.settings})
        return self.model_copy(update={"method": method, **candidate.samples, "candidates": []})

    def inner_split(self, fold: int) -> Self:
        """Gives the training samples alone, with one inner fold held out. ICCs and ComBat will not see that fold."""
        is_held_out = [sample_fold == fold for sample_fold in self.inner_folds]

        # A list that does not apply to this entry, such as `sites`, is empty and stays so.
        def kept(items: Sequence[_Item]) -> list[_Item]:
            return [item for item, is_out in zip(items, is_held_out, strict=False) if not is_out]

        def held_out(items: Sequence[_Item]) -> list[_Item]:
            return [item for item, is_out in zip(items, is_held_out, strict=False) if is_out]

        _, renumbered_patients = np.unique(kept(self.patients), return_inverse=True)
        changes = {
            "train": kept(self.train),
            "labels": kept(self.labels),
            "sites": kept(self.sites),
            "patients": renumbered_patients.tolist(),
            "masks": [(image_name, kept(files)) for image_name, files in self.masks],
            "features_of_both_masks": {prefix: kept(pairs) for prefix, pairs in self.features_of_both_masks.items()},
            "test": held_out(self.train),
            "test_sites": held_out(self.sites),
        }
        return self.model_copy(update=changes)
