"""Patients whom the benchmark file leaves out by their ids."""

from tests.cohort.tables import load_columns, values


def test_nothing_of_a_listed_patient_is_read():
    table = {"id": ["P1", "P2", "P2", "P3"], "mvi": [0, "?", 1, 1], "afp": [3, "lost", 5, 7]}
    cohort, problems = load_columns(table, exclude_patients=["p2"])
    assert (problems, values(cohort, "afp")) == ([], [3, 7])
    assert cohort.exclusions == {"listed under exclude_patients": 1}


def test_an_id_that_is_not_in_the_table_is_an_error():
    [problem] = load_columns({"id": ["P017", "P018"]}, exclude_patients=["P17"])[1]
    assert (problem.kind, problem.patient) == ("unknown patient", "P17")
    assert "did you mean 'P017'?" in problem.message
