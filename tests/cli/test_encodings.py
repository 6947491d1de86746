"""Terminals that cannot show every character."""

import io
import os
import subprocess
import sys

import pytest

from harness.cli.streams import print_in_any_encoding
from tests.helpers import COMMAND, MEAN_DIFFERENCE, clinical_cohort, write_entry


@pytest.mark.parametrize(("encoding", "dash"), [("ascii", "-"), ("latin-1", "-"), ("cp1252", "–"), ("cp437", "-")])
@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_a_lacking_character_leaves_the_numbers_readable(encoding, dash, name, monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, name, stream)
    print_in_any_encoding()
    stream.write("Δ −0.05 (0.61–0.80) 肝")
    assert stream.buffer.getvalue().decode(encoding) == f"d -0.05 (0.61{dash}0.80) \\u809d"


def test_a_run_ends_well_on_an_ascii_terminal_whatever_the_entry_prints():
    entry = write_entry("a", f"print('\\u809d')\n{MEAN_DIFFERENCE}")
    command = [*COMMAND, "run", entry, "--benchmark", clinical_cohort("."), "--backend", "local", "--jobs", "1"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert b"AUC" in done.stdout and b"\\u" not in done.stdout
