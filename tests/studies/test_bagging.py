from pathlib import Path

import pytest
from scipy.stats import spearmanr

import harness
from harness.execution.options import RunOptions
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.studies.bagging import study_bagging
from tests.helpers import read_rows


@pytest.mark.usefixtures("in_process")
def test_the_vote_is_the_entrys_and_the_correlations_are_spearmans(feature_rows, feature_cohort):
    rows = [row | {"f_shape_Sphericity": row["f_0"] ** 3, "sex": "mf"[i % 2]} for i, row in enumerate(feature_rows())]
    benchmark = feature_cohort("data", rows, 'folds = 2\nclinical = ["sex"]')
    study_bagging(BenchmarkFile.open(benchmark), Path("study"), RunOptions("local", 1), None)
    vote, *singles = read_rows("study/networks.csv")
    (entry,) = harness.run("bagged_ann", benchmark=benchmark, out="run", jobs=1)["entries"]
    assert (float(vote["auc"]), len(singles)) == (pytest.approx(entry["auc"]), 15)
    found = {row["variable"]: float(row["rho"]) for row in read_rows("study/correlations.csv")}
    expected = spearmanr([row["f_0"] for row in rows], [row["mvi"] for row in rows]).statistic
    assert found == pytest.approx({"sex=f": 0, "sex=m": 0, "f_shape_Sphericity": expected})
