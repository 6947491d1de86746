from collections import Counter
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from harness.cohort.benchmark import Benchmark
from harness.cohort.model import Cohort, Lesion
from harness.cohort.splits import assign_folds, split_problems


def cohort(lesions, **keys):
    """From (patient, label) pairs; the site follows from the patient's number."""
    benchmark = Benchmark(name="x", table="x.csv", patient="id", site="site", **keys)
    rows = [
        Lesion(row, f"p{number}", str(row), label, "abc"[number % 3], images={}, masks={}, clinical={}, features={})
        for row, (number, label) in enumerate(lesions)
    ]
    return Cohort(benchmark, Path("x.csv"), rows, {})


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 1)), min_size=1), st.integers(2, 6), st.randoms())
def test_folds_are_by_patient_balanced_and_free_of_row_order(lesions, folds, random):
    made = cohort(lesions, folds=folds)
    fold_of = assign_folds(made)
    assert sorted(fold_of) == sorted({f"p{patient}" for patient, _ in lesions})
    for stratum in (lambda p: 0, made.labels.get, lambda p: (made.labels[p], made.patients[p][0].site)):
        counts = Counter((stratum(patient), fold) for patient, fold in fold_of.items())
        for value in {value for value, _ in counts}:
            sizes = [counts[value, fold] for fold in range(folds)]
            assert max(sizes) - min(sizes) <= 1
    assert assign_folds(cohort(random.sample(lesions, len(lesions)), folds=folds)) == fold_of


def test_the_seed_changes_the_folds():
    lesions = [(patient, patient % 2) for patient in range(40)]
    assert assign_folds(cohort(lesions, seed=0)) != assign_folds(cohort(lesions, seed=1))


def test_external_patients_are_in_no_fold():
    made = cohort([(patient, patient % 2) for patient in range(30)], external_sites=["B"])
    assert set(assign_folds(made)) == {f"p{patient}" for patient in range(30) if patient % 3 != 1}
    assert not list(split_problems(made))


def test_a_mistyped_external_site_is_an_error():
    (problem,) = split_problems(cohort([(patient, patient % 2) for patient in range(30)], external_sites=["d"]))
    assert (problem.kind, problem.column) == ("unknown site", "site")
    assert "'d'" in problem.message and "a, b, c" in problem.message


def test_lesions_do_not_count_as_patients():
    (problem,) = split_problems(cohort([(0, 1)] * 9 + [(patient, 0) for patient in range(1, 9)]))
    assert problem.kind == "too few patients"
    assert "positive patients: 1," in problem.message
