"""`init` names the size column, so that size does not enter a model as a diameter and again as a mask's volume."""

import tomllib
from pathlib import Path

import pytest

from harness.commands.init import write_draft
from tests.helpers import write_rows


@pytest.mark.parametrize(("step", "expected"), [(0.7, "Tumour size"), (0, None)])
def test_beside_masks_a_measured_size_is_set_and_a_code_is_not(step, expected):
    rows = [
        {"id": f"P{i}", "mvi": i % 2, "Tumour size": round(i % 2 + step * (i + 1), 1), "ct": f"{i}.nii.gz"}
        | {"mask": f"mask{i}.nii.gz"}
        for i in range(12)
    ]
    write_rows("cohort.csv", rows)
    path, _ = write_draft(Path("cohort.csv"))
    keys = tomllib.loads(path.read_text(encoding="utf-8"))
    assert (keys["mask"], keys.get("size")) == ("mask", expected)
