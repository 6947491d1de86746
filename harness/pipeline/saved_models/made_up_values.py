"""Invents the values of made-up lesions. A bundle stores its model's answers for them, to check the model later.

The values resemble those of the training patients, since a model predicts just 0 or 1 for values far from those.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from harness.bundles.config import MadeUpAnswers, ModelInputs
from harness.cohort.model import Lesion
from harness.pipeline.planning.plan import Plan
from harness.privacy import FEW_VALUES, shared_texts

LESION_COUNT = 4
"""How many lesions are invented."""
LESION_COUNT_WITH_SCANS = 2
"""A model that needs scans gets fewer lesions, since a network may take many seconds for each."""
FURTHER_DECIMALS = 5
"""A made-up number gets this many extra decimals, so that it equals neither a patient's value nor a tree's cut-off."""


def needs_scans(inputs: ModelInputs) -> bool:
    """Whether the model gets an image or a mask. Radiomics do not count, since they are invented as numbers."""
    return bool({"images", "mask", "training_mask", "mask_slices"}.intersection(inputs.given))


def invent_lesions(plan: Plan, training_patients: Collection[str], inputs: ModelInputs) -> MadeUpAnswers:
    """Invents a few lesions, with a value for each of the model's columns and radiomics features."""
    training_lesions = [lesion for lesion in plan.staged.cohort.lesions if lesion.patient in training_patients]
    inventor = _Inventor(training_lesions, LESION_COUNT_WITH_SCANS if needs_scans(inputs) else LESION_COUNT)

    columns: dict[str, list[float | str | None]] = {}
    for name in inputs.columns:
        if name in inputs.categories:
            columns[name] = list(inventor.choose_from(inputs.categories[name]))
        else:
            training_values = np.array([lesion.value(name) for lesion in training_lesions])
            columns[name] = list(inventor.numbers_like(training_values))
        if any(lesion.lacks(name) for lesion in training_lesions):
            columns[name][-1] = None  # So that the model's handling of empty cells is checked too.

    radiomics = {}
    for extraction in plan.extractions:
        training_features = [extraction.features(lesion) for lesion in training_lesions]
        for name in training_features[0]:
            training_values = np.array([features[name] for features in training_features], float)
            radiomics[name] = inventor.numbers_like(training_values)
    return MadeUpAnswers(lesions=inventor.lesion_count, columns=columns, radiomics=radiomics)


class _Inventor:
    """Draws one column at a time, with a value for each made-up lesion. None stands for an empty cell."""

    def __init__(self, training_lesions: Sequence[Lesion], lesion_count: int) -> None:
        self.lesion_count = lesion_count
        self._patients = [lesion.patient for lesion in training_lesions]
        self._rng = np.random.default_rng(0)

    def choose_from(self, choices: Sequence[str]) -> list[str | None]:
        if not choices:
            return [None] * self.lesion_count
        return [choices[index] for index in self._rng.integers(len(choices), size=self.lesion_count)]

    def numbers_like(self, training_values: np.ndarray) -> list[float | None]:
        """Draws numbers between the rounded quartiles. A column of codes gets codes that many patients share."""
        finite_values = training_values[np.isfinite(training_values)]
        if not finite_values.size:
            return [None] * self.lesion_count
        first_quartile, third_quartile = np.quantile(finite_values, [0.25, 0.75]).tolist()
        has_no_spread = first_quartile == third_quartile
        if has_no_spread or len(np.unique(finite_values)) <= FEW_VALUES:
            codes = self._shared_codes(training_values)
            if codes or has_no_spread:
                return [None if code is None else float(code) for code in self.choose_from(codes)]
        return self._numbers_between(first_quartile, third_quartile)

    def _shared_codes(self, training_values: np.ndarray) -> list[str]:
        """Gives, as text, the values that enough patients share. A value counts once for each patient who has it."""
        finite_indices = np.flatnonzero(np.isfinite(training_values)).tolist()
        patient_values = {(self._patients[index], float(training_values[index])) for index in finite_indices}
        return shared_texts(repr(value) for _, value in patient_values)

    def _numbers_between(self, low: float, high: float) -> list[float | None]:
        """Draws numbers between two limits, which are rounded outward at the first digit of their difference.

        For example, 52.3 and 71.8 differ by 19.5, so they are rounded to tens, and give numbers from 50 to 80.
        """
        decimals = -math.floor(math.log10(high - low))
        scale = 10.0**decimals
        numbers = self._rng.uniform(math.floor(low * scale), math.ceil(high * scale), self.lesion_count) / scale
        return [round(number, decimals + FURTHER_DECIMALS) for number in numbers.tolist()]
