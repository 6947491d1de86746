from itertools import cycle
from pathlib import Path

import pytest
from scipy.stats import spearmanr

import harness
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.studies.bagging import run_bagging_study
from tests.helpers import read_rows


@pytest.mark.usefixtures("in_process")
def test_the_vote_is_the_entrys_and_the_correlations_are_spearmans(feature_rows, feature_cohort, capsys):
    rows = [row | {"f_shape_Sphericity": row["f_0"] ** 3, "sex": sex} for row, sex in zip(feature_rows(), cycle("mf"))]
    benchmark = feature_cohort("data", rows, 'folds = 2\nclinical = ["sex"]')
    result = run_bagging_study(BenchmarkFile.open(benchmark), Path("study"), RunOptions("local", 1), None)
    assert capsys.readouterr() == ("", "")
    assert result.page == Path("study/bagging.md")
    vote, *singles = read_rows("study/networks.csv")
    assert result.findings.vote.auc == float(vote["auc"])
    (entry,) = harness.run("bagged_ann", benchmark=benchmark, out="run", jobs=1)["entries"]
    assert (float(vote["auc"]), len(singles)) == (pytest.approx(entry["auc"]), 15)
    rho_by_variable = {row["variable"]: float(row["rho"]) for row in read_rows("study/correlations.csv")}
    expected = spearmanr([row["f_0"] for row in rows], [row["mvi"] for row in rows]).statistic
    assert rho_by_variable == pytest.approx({"sex=f": 0, "sex=m": 0, "f_shape_Sphericity": expected})
