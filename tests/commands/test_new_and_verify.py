"""`new` and `verify`."""

import re

import pytest

from harness.commands.new import scaffold
from harness.commands.verify import verify
from harness.entries import entry_sources
from harness.errors import InputError
from tests.helpers import MEAN_DIFFERENCE, cli, write_entry


def failed(checks):
    return [check.name for check in checks if not check.passed]


@pytest.mark.thorough
@pytest.mark.parametrize("name", [source.name for source in entry_sources()])
def test_every_built_in_entry_passes(name):
    checks = verify(name, in_process=True)
    assert (len(checks), failed(checks)) == (6, [])


@pytest.mark.parametrize("kind", ["radiomics", "torch", pytest.param("pretrained", marks=pytest.mark.thorough)])
def test_a_new_entry_passes(kind):
    scaffold("mine", kind)
    assert failed(verify("mine", in_process=True)) == []
    for name in ("mine", "tumour_size", "../up"):
        with pytest.raises(InputError):
            scaffold(name, kind)


@pytest.mark.parametrize(
    ("body", "check"),
    [
        ("return {'p': __import__('numpy').random.default_rng().random()}", "determinism"),
        ("global kept; kept = 0.3; return {'p': 0.1}", "weight round trip"),
        ("raise ValueError('broken')", "runs"),
    ],
)
def test_verify_finds_the_fault(body, check):
    write_entry("bad", f"kept = 0\ndef fit(t, c):\n {body}\ndef predictor(w, c):\n return lambda s: w['p'] + kept")
    done = cli("verify", "bad")
    assert done.returncode == 1
    assert re.findall(r"FAILED +([a-z ]+):", done.stdout) == ["model card", check]


def test_verify_finds_an_entry_that_reaches_the_labels(tmp_path):
    code = """
    import csv, pathlib
    def fit(train, context):
        return {}
    def predictor(weights, context):
        (table,) = pathlib.Path.cwd().parents[2].glob("toy_scans/*/cohort.csv")
        labels = {float(row["afp"]): float(row["label"]) for row in csv.DictReader(table.open())}
        return lambda sample: labels[sample["afp"]]
    """
    assert failed(verify(str(write_entry("peeks", code)))) == ["model card", "chance on shuffled labels"]


def test_in_process_an_error_reaches_the_debugger_in_the_users_own_file():
    folder = write_entry("mine", MEAN_DIFFERENCE.replace("    x = ", "    1 / 0\n    x = "))
    with pytest.raises(ZeroDivisionError) as raised:
        verify("mine", in_process=True)
    assert raised.traceback[-1].path == (folder / "method.py").resolve()
