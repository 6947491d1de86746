"""An entry's `prepare` may keep a network between cases, but nothing that changes a sample."""

from pathlib import Path

import pytest

from harness.contract.storage import load_sample
from harness.execution.step import File, StepContext
from harness.steps import stateless
from harness.steps.method import Method
from harness.steps.prepare import SAMPLE, CaseFiles, prepare
from tests.helpers import write_entry

AGES = [61.0, 48.0, 70.0, 55.0, 61.4, 66.0]


def prepared(code, helper=None):
    """The samples that one job makes."""
    folder = write_entry("entry", code).absolute()
    if helper:
        (folder / f"helper_{Path.cwd().name}.py").write_text(helper)
    method = Method(folder=File(path=folder), settings={}, seed=0)
    samples = []
    for number, age in enumerate(AGES):
        out = Path(str(number))
        out.mkdir()
        empty_fields = {"images": {}, "masks": {}, "features": None, "size": None, "extracted": {}}
        case_files = CaseFiles(method=method, clinical={"age": age}, size_column="size", **empty_fields)
        prepare.function(case_files, StepContext(out, out, 1, print, ends_the_job=number == len(AGES) - 1))
        samples.append(load_sample(out / SAMPLE))
    return samples


def returning(value, opening=""):
    return f"{opening}\ndef prepare(case, context):\n    age = case.clinical['age']\n    return {{'x': {value}}}"


@pytest.fixture(autouse=True)
def time_to_check_every_case(monkeypatch):
    monkeypatch.setattr(stateless, "FREE_SECONDS", float("inf"))


@pytest.fixture
def no_time_for_checks(monkeypatch):
    monkeypatch.setattr(stateless, "FREE_SECONDS", 0)
    monkeypatch.setattr(stateless, "SHARE_OF_PREPARING_TIME", 0)


@pytest.mark.parametrize(
    "code",
    [
        returning("seen.append(age) or age - sum(seen) / len(seen)", "seen = []"),
        returning("age - vars(prepare).setdefault('first', age)"),
        returning("kept.setdefault(round(age), age)", "kept = {}"),
        returning("age + noise.normal(size=3)", "import numpy as np; noise = np.random.default_rng(0)"),
        returning("np.random.default_rng().normal()", "import numpy as np"),
        returning("[{'call': next(calls)}]", "import itertools; calls = itertools.count()"),
    ],
)
def test_state_that_changes_a_sample_fails(code):
    with pytest.raises(stateless.PrepareKeepsState, match="must keep nothing between calls"):
        prepared(code)


@pytest.mark.parametrize("statement", ["import {} as helper", "from . import {} as helper"])
def test_state_in_a_helper_fails_too(statement):
    opening = statement.format(f"helper_{Path.cwd().name}")
    with pytest.raises(stateless.PrepareKeepsState):
        prepared(returning("age - helper.kept.setdefault('first', age)", opening), helper="kept = {}")


def test_state_that_matters_only_after_several_cases_fails_however_slow_the_entry(no_time_for_checks):
    with pytest.raises(stateless.PrepareKeepsState):
        prepared(returning("seen.append(age) or age - (sum(seen) if len(seen) > 3 else 0)", "seen = []"))
    assert not list(Path().glob(f"*/{SAMPLE}"))


def test_a_case_that_can_be_prepared_only_after_another_fails():
    fills_in_the_last_value = "seen[-1] if age == 70 else seen.append(age) or age"
    with pytest.raises(stateless.PrepareKeepsState):
        prepared(returning(fills_in_the_last_value, "seen = []"))


def test_the_seeded_generator_missing_values_and_a_changed_case_are_no_state():
    code = returning("np.array([case.clinical.pop('age'), np.random.rand(), np.nan])", "import numpy as np")
    assert [sample["x"][0] for sample in prepared(code)] == AGES


LOADS_A_NETWORK = """
import functools
@functools.cache
def network():
    with open("loads", "a") as file:
        file.write("x")
    return lambda age: 2 * age
"""


def test_a_network_that_uses_up_the_time_for_checks_is_loaded_three_times_in_a_job(no_time_for_checks):
    assert prepared(returning("network()(age)", LOADS_A_NETWORK)) == [{"x": 2 * age} for age in AGES]
    assert Path("loads").read_text() == "xxx"


def test_an_entry_that_can_be_imported_only_once_still_runs():
    assert prepared(returning("age", "open('registered', 'x').close()")) == [{"x": age} for age in AGES]
