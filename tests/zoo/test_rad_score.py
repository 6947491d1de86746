"""The rad-score may be empty, is never turned round, and no input enters the combined model twice."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.special import expit

from harness.contract import Case, Context, TrainingSet
from harness.entries import select_entries
from harness.formula import RAD_SCORE, FinalModel, Term
from zoo.combined_logistic import method as combined
from zoo.combined_logistic.selection import CandidateTerm, add_rad_score, drop_collinear
from zoo.lasso_logistic import method as lasso

SETTINGS = select_entries(["combined_logistic"])[0].manifest("quick").settings


def training_set(samples, labels):
    return TrainingSet(samples, labels, np.arange(len(labels)), is_feature=lambda name: name.startswith("f_"))


def rows(columns):
    return [dict(zip(columns, map(float, row), strict=True)) for row in zip(*columns.values(), strict=True)]


def final_model(method, samples, labels):
    context = Context(SETTINGS, is_final=True)
    method.fit(training_set(samples, labels), context)
    return FinalModel.model_validate(context.records["final_model"])


def coefficients(model):
    return {term.column: term.coefficient for term in model.formula.terms}


def noise(seed, patients=60):
    rng = np.random.default_rng(seed)
    return {f"f_{k}": rng.normal(size=patients) for k in range(40)}


def tumours(patients=200):
    """Diameters in cm, and labels that follow them."""
    rng = np.random.default_rng(0)
    diameter = rng.lognormal(1.3, 0.45, patients)
    return rng, diameter, (rng.random(patients) < expit(3 * (np.log(diameter) - 1.3))).astype(int)


@pytest.mark.thorough
def test_noise_usually_gives_a_constant_model_and_never_a_negative_rad_score():
    labels = (np.arange(60) % 3 == 0).astype(int)
    constant = 0
    for seed in range(40):
        alone, within = (final_model(method, rows(noise(seed)), labels) for method in (lasso, combined))
        assert coefficients(within).get(RAD_SCORE, 0) >= 0
        if not alone.formula.terms:
            constant += 1
            assert (within.formula.terms, alone.path.chosen, alone.path.features_kept()) == ([], 0, 0)
            assert expit([alone.formula.intercept, within.formula.intercept]) == pytest.approx(1 / 3)
    assert constant > 20


def test_without_a_signature_the_combined_model_is_the_clinical_one():
    _, diameter, labels = tumours(60)
    model = final_model(combined, rows({"cm": diameter} | noise(1)), labels)
    assert model.path.features_kept() == 0
    assert model.formula == final_model(combined, rows({"cm": diameter}), labels).formula


def test_a_score_that_is_negative_only_beside_a_clinical_value_is_left_out():
    rng = np.random.default_rng(0)
    signal, nuisance = rng.normal(size=(2, 300))
    labels = (rng.random(300) < expit(2 * signal - nuisance)).astype(int)
    score = signal + 1.2 * nuisance
    assert np.corrcoef(score, labels)[0, 1] > 0
    clinical = drop_collinear([CandidateTerm(Term(column="afp"), signal)], training_set([], labels))
    selection = add_rad_score(clinical, CandidateTerm(Term(column=RAD_SCORE), score))
    assert ([term.column for term in selection.terms()], selection.reversed_score) == (["afp"], True)


def test_a_diameter_beside_the_masks_volume_enters_once_and_a_larger_tumour_has_the_higher_risk():
    rng, diameter, labels = tumours()
    mask = sitk.GetImageFromArray(np.ones((1, 1, 1), np.uint8))
    samples = []
    for centimetres in diameter:
        mask.SetSpacing([8 * centimetres] * 3)
        clinical = {"age": rng.normal(60, 8), "diameter": round(centimetres * rng.lognormal(0, 0.15), 1)}
        samples.append(combined.prepare(Case(masks={"ct": mask}, clinical=clinical), Context(SETTINGS)))
    model = final_model(combined, samples, labels)
    assert list(coefficients(model)) == ["mask volume (ml)", "age"] and coefficients(model)["mask volume (ml)"] > 0
    assert [(repeat.left_out.column, repeat.kept.column) for repeat in model.repeats] == [
        ("diameter", "mask volume (ml)")
    ]
    assert [variable.term.column for variable in model.variables] == ["mask volume (ml)", "age"]


@pytest.mark.parametrize("other_unit", [lambda x: (17.1 * x).round(), lambda x: 1 / x, np.log])
def test_of_one_column_in_two_units_the_fuller_one_enters(other_unit):
    rng, value, labels = tumours()
    with_gaps = np.where(rng.random(200) < 0.5, np.nan, other_unit(value))
    related = np.log(value) + rng.normal(0, 0.5, 200)
    model = final_model(combined, rows({"again": with_gaps, "bilirubin": value, "related": related}), labels)
    assert list(coefficients(model)) == ["bilirubin", "related"]


@pytest.mark.parametrize(("cause", "kept"), [("cm", "cm"), ("f_shape", RAD_SCORE)])
def test_of_a_size_and_a_rad_score_that_repeats_it_the_better_one_enters(cause, kept):
    rng = np.random.default_rng(0)
    columns = {"cm": rng.normal(5, 1, 300)}
    columns["f_shape"] = columns["cm"] + rng.normal(0, 0.5, 300)
    labels = (rng.random(300) < expit(2 * (columns[cause] - 5))).astype(int)
    by_column = coefficients(final_model(combined, rows(columns), labels))
    assert list(by_column) == [kept] and by_column[kept] > 0
