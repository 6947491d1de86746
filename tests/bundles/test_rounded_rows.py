"""`evaluate` knows a training row that was rounded, and the fingerprints do not give its values away."""

from pathlib import Path

import numpy as np
import pytest

from harness.bundles.config import BundleConfig, ModelInputs
from harness.bundles.rounded_rows import NewRows, fingerprint_rows
from harness.errors import InputError
from harness.pipeline.saved_models.overlap import (
    ROUNDED_TRAINING_ROW,
    TRAINING_ROW,
    fingerprint_cases,
    refuse_training_cases,
)
from tests.cohort.support import load_checked
from tests.helpers import write_benchmark

ROUNDINGS = {
    "four decimals": lambda values: values.round(4),
    "two decimals": lambda values: values.round(2),
    "three digits": lambda values: np.array([float(f"{value:.3g}") for value in values]),
    "cut off": lambda values: np.trunc(values * 1000) / 1000,
    "down": lambda values: np.floor(values * 1000) / 1000,
    "single precision": lambda values: values.astype(np.float32).astype(float),
}


def two_columns(rng, rows):
    return {name: rng.normal(size=rows).round(6) for name in "ab"}


def laboratory(rng, rows):
    """With whole numbers, codes, a laboratory's limits and empty cells."""
    return {
        "age": rng.normal(58, 11, rows).round(),
        "sex": rng.integers(2, size=rows).astype(float),
        "afp": rng.lognormal(3.5, 2.5, rows).round(2).clip(2, 1210),
        "size": rng.lognormal(1.4, 0.5, rows).round(2),
        "albumin": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(40, 5, rows).round(1)),
    }


def radiomics(rng, rows):
    """Skewed features of all magnitudes that repeat each other."""
    fixed = np.random.default_rng(0)
    logarithms = rng.normal(size=(rows, 6)) @ fixed.normal(0, 0.5, (6, 60)) + rng.normal(0, 0.15, (rows, 60))
    values = np.exp(logarithms) * 10.0 ** fixed.integers(-5, 6, 60)
    return {f"feature {index}": column for index, column in enumerate(values.T)}


def copies(training, new):
    stored, _ = fingerprint_rows(training, "salt")
    return NewRows(stored, new, "salt").rounded_copies()


@pytest.mark.parametrize("draw", [two_columns, radiomics])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_rounded_table_is_found_and_so_are_three_of_its_rows_among_others(draw, rounding):
    rng = np.random.default_rng(0)
    training = draw(rng, 40)
    others = draw(rng, 40)
    rounded = {name: ROUNDINGS[rounding](values) for name, values in training.items()}
    assert copies(training, rounded) == list(range(40))
    assert copies(training, {name: np.r_[others[name], rounded[name][:3]] for name in training}) == [40, 41, 42]


@pytest.mark.parametrize(("draw", "decimals"), [(two_columns, 1), (laboratory, 0)])
def test_rows_with_few_digits_left_are_found_together(draw, decimals):
    training = draw(np.random.default_rng(0), 40)
    assert len(copies(training, {name: values.round(decimals) for name, values in training.items()})) >= 10


@pytest.mark.parametrize("draw", [two_columns, laboratory, radiomics])
def test_other_patients_are_not_taken_for_copies_however_they_are_rounded(draw):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        others = {name: values.round(1 + seed % 3) for name, values in draw(rng, 60).items()}
        assert copies(draw(rng, 150), others) == []


def test_trying_every_likely_row_finds_many_strangers_for_each_patient():
    rng = np.random.default_rng(0)
    training = {"age": rng.normal(58, 11, 200).round(), "size": rng.normal(6, 1.5, 200).round(1)}
    training["platelets"] = rng.normal(200, 30, 200).round()
    stored, covered = fingerprint_rows(training, "salt")
    guesses = {name: rng.choice(values, 10_000) for name, values in training.items()}
    new_rows = NewRows(stored, guesses, "salt")
    found = [row for row in range(10_000) if new_rows.is_in_a_training_cell(row)]
    patients = set(zip(*training.values(), strict=True))
    right = [row for row in found if tuple(values[row].round(1) for values in guesses.values()) in patients]
    assert covered and len(found) > 8 * max(len(right), 1)


def test_the_hashes_of_cells_are_part_of_the_stored_format():
    stored, _ = fingerprint_rows(two_columns(np.random.default_rng(0), 30), "salt")
    axes = [axis.model_copy(update={"step": 0.001}) for axis in stored.axes]
    frozen = stored.model_copy(update={"axes": axes, "hash_bits": 24, "hashes": [3962557]})
    new_rows = NewRows(frozen, {"a": np.array([1.234, 1.235]), "b": np.array([1.234, 1.234])}, "salt")
    assert [new_rows.is_in_a_training_cell(row) for row in (0, 1)] == [True, False]


def test_evaluate_names_the_equal_and_the_rounded_rows():
    def staged(columns):
        rows = [{"id": f"P{row}", "a": columns["a"][row], "b": columns["b"][row]} for row in range(30)]
        return load_checked(write_benchmark(Path(), rows, 'clinical = ["a", "b"]'), "predict")

    rng = np.random.default_rng(0)
    training = two_columns(rng, 30)
    new = two_columns(rng, 30)
    inputs = ModelInputs.model_construct(numbers=["a", "b"], categories={}, features=[], images=[])
    trained = staged(training)
    cases = fingerprint_cases(trained, trained.cohort.lesions, inputs, "salt")
    config = BundleConfig.model_construct(
        format=3, inputs=inputs, cases=cases, checksums={"weights.safetensors": "salt"}
    )
    assert max(map(len, cases.rows)) == 4  # Too short to confirm a guess that the cells have narrowed down.
    assert refuse_training_cases(staged(new), config, allow_equal_rows=False) == []
    for name in new:
        new[name][3] = training[name][7]
        new[name][5] = training[name][8].round(4)
    with pytest.raises(InputError) as refusal:
        refuse_training_cases(staged(new), config, allow_equal_rows=False)
    kinds_and_rows = [(problem.kind, problem.row) for problem in refusal.value.details]
    assert kinds_and_rows == [(TRAINING_ROW, 5), (ROUNDED_TRAINING_ROW, 7)]
    notes = refuse_training_cases(staged(new), config, allow_equal_rows=True)
    assert notes == ["2 rows equal to a training row, accepted by the user"]
