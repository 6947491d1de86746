"""`new` and `verify`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.commands.new import scaffold
from harness.commands.verify import verify
from harness.entries import BUILT_IN, entry_sources
from harness.errors import InputError
from tests.helpers import MEAN_DIFFERENCE, cli, image_cohort, write_entry

PAGE = Path(__file__).parents[2] / "docs" / "new-method.md"


def failed(checks):
    return [check.name for check in checks if not check.passed]


@pytest.mark.thorough
@pytest.mark.parametrize("name", [source.name for source in entry_sources()])
def test_every_built_in_entry_passes(name):
    checks = verify(name, in_process=True)
    assert (len(checks), failed(checks)) == (6, [])


@pytest.mark.parametrize("kind", ["radiomics", "torch", pytest.param("pretrained", marks=pytest.mark.thorough)])
def test_a_new_entry_is_short_and_passes(kind):
    folder = scaffold("mine", kind)
    assert len((folder / "method.py").read_text().splitlines()) < 50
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


@pytest.mark.parametrize("name", ["habitat_radiomics", "dinov2_probe"])
def test_the_entries_that_were_written_from_the_docs_are_short(name):
    assert len((BUILT_IN / name / "method.py").read_text().splitlines()) < 100


@pytest.mark.thorough
def test_the_page_on_adding_a_method_works_as_written(tmp_path):
    """Its cohort stands for the reader's own."""
    image_cohort(tmp_path).rename("my-hospital.toml")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, text in re.findall(r"```(sh|python)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "python":
            Path("zoo/my_method/method.py").write_text(text)
        else:
            subprocess.run(["sh", "-ec", text], check=True, env=environment)
    row = next(line for line in Path("leaderboard.md").read_text().splitlines() if "| my_method |" in line)
    assert re.search(r"[-+]\d\.\d{3}†? \(", row), "the row has no difference from tumour size"
    assert Path("my_weights/weights.safetensors").is_file()
