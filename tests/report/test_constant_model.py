"""What the report says of a model that left inputs out, or kept none."""

from pathlib import Path

import numpy as np
import pytest

import harness
from harness.commands.calculator import NO_CALCULATOR, write_calculator
from harness.errors import InputError
from tests.helpers import read_rows, train, write_benchmark


@pytest.mark.thorough
def test_a_constant_model_has_no_nomogram_and_the_report_says_what_was_left_out():
    rng = np.random.default_rng(0)
    rows = []
    for index in range(60):
        centimetres = round(rng.uniform(2, 6) + index % 2, 2)
        row = {"id": f"P{index}", "mvi": index % 2, "cm": centimetres, "inches": round(centimetres / 2.54, 2)}
        rows.append(
            row | {"site": "ab"[index // 30], "f_count": rng.poisson(1), "f_a": rng.normal(), "f_b": rng.normal()}
        )
    keys = 'folds = 2\nsize = "cm"\nclinical = ["inches"]\nfeatures = ["f_*"]\nsite = "site"'
    benchmark = write_benchmark(".", rows, f'{keys}\nharmonise = "combat"')
    harness.run(["combined_logistic", "lasso_logistic"], benchmark=benchmark, out="run", report=True, jobs=1)

    page = Path("run/report.html").read_text(encoding="utf-8")
    files = Path("run/report_files")
    assert "lasso_logistic is constant: it gives every patient the probability 0.500. It has no nomogram" in page
    assert "In combined_logistic, the LASSO chose no feature" in page
    assert "inches was left out, since it nearly repeats cm" in page
    assert "ComBat left 1 of 3 features unharmonised" in page
    assert "Features that the LASSO chose" not in page
    assert [path.name for path in files.glob("nomogram*.png")] == ["nomogram.png"]
    assert [row["Term"] for row in read_rows(files / "formula.csv")] == ["(intercept)", "cm"]
    assert not list(files.glob("rad_score*"))

    train("lasso_logistic", benchmark, "bundle")
    with pytest.raises(InputError, match="same probability") as refusal:  # The kind has several reasons.
        write_calculator("bundle", Path("calculator.html"))
    assert [problem.kind for problem in refusal.value.details] == [NO_CALCULATOR]
