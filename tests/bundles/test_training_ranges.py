"""A frozen model holds new patients against its training data."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from harness.bundles.config import ModelInputs
from harness.cohort.model import Cohort, FeatureRow, Lesion
from harness.pipeline.preparing.doubts.training_ranges import column_ranges, range_doubts
from harness.pipeline.preparing.staging import StagedCohort
from tests.cohort.support import written
from tests.helpers import cli, clinical_rows, image_cohort, image_rows, lesion, read_rows, train, write_benchmark


def lesions(values):
    return [
        Lesion(i + 2, f"p{i}", "", None, "", {}, {}, {"x": float(v)}, FeatureRow({}, np.empty(0)))
        for i, v in enumerate(values)
    ]


def doubts(training, new):
    inputs = ModelInputs.model_construct(column_ranges=column_ranges(lesions(training), ["x"]))
    return list(range_doubts(StagedCohort(Cohort(None, Path("t.csv"), lesions(new), {}), None, {}, {}), [], inputs))


def predict(benchmark, *more):
    done = cli("predict", "bundle", "--benchmark", benchmark, "--out", "out.csv", "--jobs", 1, *more)
    return done.stderr if done.returncode else read_rows("out.csv")


@given(st.integers(0, 10**6), st.sampled_from([(0.15, 10), (0.5, 17.1), (0.3, 88.4), (1.8, 1000)]), st.booleans())
def test_any_other_unit_is_refused_and_the_same_one_is_not(seed, spread_and_unit, smaller):
    """Albumin, bilirubin, creatinine and AFP, each with its usual spread and its other unit."""
    rng = np.random.default_rng(seed)
    spread, unit = spread_and_unit
    training, new = (rng.lognormal(2, spread, patients) for patients in (100, 30))
    assert not any(doubt.stops for doubt in doubts(training, new))
    assert any(doubt.stops for doubt in doubts(training, new / unit if smaller else new * unit))


def test_a_few_patients_or_half_of_many_in_another_unit_are_found_among_long_tails():
    rng = np.random.default_rng(0)
    training = rng.lognormal(3, 3, 150)
    new = rng.lognormal(3, 3, 100)
    assert [doubt.stops for doubt in doubts(training, [4000, 15000, 90000])] == [False] * 3
    assert len(doubts(training, [*new[:50], *1000 * new[50:]])) >= 50


def test_another_population_is_no_other_unit():
    rng = np.random.default_rng(0)
    assert not doubts(rng.random(200) < 0.1, rng.random(200) < 0.9)
    assert not any(doubt.stops for doubt in doubts(rng.normal(68, 9, 200), rng.normal(52, 10, 200)))
    assert not any(doubt.stops for doubt in doubts(rng.lognormal(3, 3, 200), rng.lognormal(5, 3, 200)))


@pytest.mark.parametrize(("far", "stops"), [(1, False), (9, False), (10, True)])
def test_ten_far_patients_stop_and_fewer_are_noted(far, stops):
    found = doubts(np.linspace(-2, 2, 50), [50] * far + [0] * 40)
    assert [(doubt.patient, doubt.stops) for doubt in found] == [(f"p{i}", stops) for i in range(far)]


@pytest.mark.thorough
def test_the_note_names_the_column_and_accept_overrides_a_refusal():
    def cohort(folder, rows):
        return write_benchmark(folder, rows, 'clinical = ["age", "afp"]')

    train("clinical_logistic", cohort("old", clinical_rows(40)), Path("bundle"))
    rows = clinical_rows(12, seed=1)
    assert list(predict(cohort("new", rows))[0]) == ["patient", "probability", "class"]
    rows = [row | {"afp": 1000 * row["afp"]} for row in rows]
    rows[1]["age"] = 640
    assert "column 'afp'" in predict(cohort("new", rows))
    notes = [row["note"] for row in predict("new/benchmark.toml", "--accept", "AFP")]
    assert all(note.startswith("accepted: values are far from those of the training cohort (afp)") for note in notes)
    assert ["(age)" in note for note in notes] == [i == 1 for i in range(12)]


@pytest.mark.thorough
def test_a_column_that_never_varied_may_be_empty():
    def cohort(folder, seed, cell):
        return write_benchmark(folder, [row | {"a0": cell} for row in clinical_rows(seed=seed)], 'features = ["a*"]')

    train("radiomics_logistic", cohort("old", 0, 0), Path("bundle"))
    assert predict(cohort("new", 1, "")) == predict(cohort("new", 1, 0)) != []
    assert list(read_rows("out.csv")[0]) == ["patient", "probability", "class"]


@pytest.mark.thorough
def test_a_model_of_normalised_ct_refuses_hounsfield_units():
    rows = image_rows("old")
    for seed, row in enumerate(rows):
        written(sitk.Normalize(lesion(seed)[0]), f"old/{row['ct']}")
    train("radiomics_logistic", image_cohort("old", rows, 'accept = ["not hounsfield: *"]'), Path("bundle"))
    assert "it is in Hounsfield units, unlike" in predict(image_cohort("new", image_rows("new", patients=1, seed=1)))


@pytest.mark.thorough
def test_one_scan_unlike_the_training_scans_is_refused():
    train("radiomics_logistic", image_cohort("old"), Path("bundle"))
    rows = image_rows("new", patients=1, seed=1)
    written(lesion(5)[0] - 700, f"new/{rows[0]['ct']}")
    assert "row 2: new/case-000_ct.nii.gz: its lesion density in HU is -5" in predict(image_cohort("new", rows))
    assert "(ct_arterial)" in predict("new/benchmark.toml", "--accept", "ct_arterial")[0]["note"]


@pytest.mark.thorough
@pytest.mark.parametrize(("cells", "said"), [(("1", ">1"), "two sides of a cut-off"), (("1", ""), "write 1 and 0")])
def test_new_patients_cells_are_no_more_merged_than_a_training_tables(cells, said):
    def cohort(folder, cells):
        rows = [row | {"n": cells[i // 2 % len(cells)]} for i, row in enumerate(clinical_rows())]
        return write_benchmark(folder, rows, 'clinical = ["afp", "n"]')

    train("clinical_logistic", cohort("old", "0123"), "bundle")
    assert said in predict(cohort("new", cells))
