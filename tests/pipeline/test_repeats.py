"""Repeats and seeds, through `run`."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import harness
from harness.errors import InputError
from tests.helpers import MEAN_DIFFERENCE, cli, clinical_rows, read_rows, write_benchmark, write_entry

FLAGGING = MEAN_DIFFERENCE.replace("def predictor(", "def plain(") + (
    "from harness.contract import Prediction\n"
    "def predictor(w, c):\n    return lambda s: Prediction(plain(w, c)(s), explanation={'a': 1}, flags=['seen'])\n"
)


def cohort(keys="", rows=None):
    return write_benchmark(".", rows or clinical_rows(), f'clinical = ["age", "afp"]\nfolds = 2\n{keys}', repeats=None)


def repeats(results):
    return {row["name"]: row["repeats"] for row in results["entries"]}


def of_repeat(path, repeat):
    return [row for row in read_rows(path) if row["repeat"] == str(repeat)]


def test_five_repeats_count_each_patient_once_and_the_first_is_the_single_split():
    (row,) = harness.run(write_entry("own", FLAGGING), benchmark=cohort(), out="five")["entries"]
    harness.run("own", benchmark="benchmark.toml", out="one", repeats=1)
    for table in ("folds.csv", "predictions.csv"):
        assert Counter(line["repeat"] for line in read_rows(f"five/{table}")) == dict.fromkeys("01234", 24)
        assert of_repeat(f"five/{table}", 0) == read_rows(f"one/{table}")
    assert len({tuple(line["fold"] for line in of_repeat("five/folds.csv", r)) for r in range(5)}) == 5
    aucs = []
    for repeat, fold in np.ndindex(5, 2):
        held_out = [line for line in of_repeat("five/predictions.csv", repeat) if line["fold"] == str(fold)]
        assert Counter(line["label"] for line in held_out) == {"0": 6, "1": 6}
        aucs.append(
            roc_auc_score([int(line["label"]) for line in held_out], [float(line["probability"]) for line in held_out])
        )
    assert (row["fold_aucs"], row["auc"]) == (pytest.approx(aucs), pytest.approx(np.mean(aucs)))
    assert (row["flags"], sum(row["confusion"].values())) == ({"seen": 24}, pytest.approx(24))
    assert len(read_rows("five/entries/own/explanations.csv")) == 2 * 24
    assert len(list(Path("five/entries/own").rglob("weights.safetensors"))) == 10


def test_a_network_takes_one_repeat_unless_more_are_asked_for():
    entries = [write_entry("cheap"), write_entry("costly", manifest='needs = ["clinical"]\ngpu = true')]
    results = harness.run(entries, benchmark=cohort(), out="run")
    assert repeats(results) == {"cheap": 5, "costly": 1}
    assert [(pair["difference"], pair["repeats"]) for pair in results["comparisons"]] == [(0, 1)]
    assert repeats(harness.run(entries, benchmark=cohort("repeats = 2"), out="file")) == {"cheap": 2, "costly": 2}
    assert cli("run", *entries, "--benchmark", "benchmark.toml", "--out", "line", "--repeats", 3).returncode == 0
    assert repeats(json.loads(Path("line/results.json").read_text())) == {"cheap": 3, "costly": 3}


def test_own_folds_mean_one_repeat():
    rows = [row | {"split": i // 12} for i, row in enumerate(clinical_rows())]
    results = harness.run(write_entry("own"), benchmark=cohort('fold_column = "split"', rows), out="run", repeats=4)
    assert repeats(results) == {"own": 1}
    assert len(read_rows("run/folds.csv")) == 24


def test_more_repeats_add_to_a_folder_and_fewer_lose_nothing():
    harness.run([write_entry("a"), write_entry("b")], benchmark=cohort(), out="run", repeats=2)
    assert repeats(harness.run("a", benchmark="benchmark.toml", out="run", repeats=3)) == {"a": 3, "b": 2}
    assert not Path("run/earlier").exists()
    assert repeats(harness.run("a", benchmark="benchmark.toml", out="run", repeats=1)) == {"a": 1, "b": 2}
    assert len(read_rows("run/folds.csv")) == 2 * 24
    (kept,) = Path("run/earlier").glob("*/predictions.csv")
    assert len(read_rows(kept)) == 5 * 24


def test_the_seed_option_is_the_files_key():
    assert harness.run(write_entry("own"), benchmark=cohort(), out="option", seed=7, repeats=1)["seed"] == 7
    harness.run("own", benchmark=cohort("seed = 7"), out="file", repeats=1)
    harness.run("own", benchmark=cohort(), out="default", repeats=1)
    assert read_rows("option/folds.csv") == read_rows("file/folds.csv") != read_rows("default/folds.csv")


@pytest.mark.parametrize("option", [{"repeats": 0}, {"repeats": 101}, {"seed": -1}])
def test_an_impossible_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        harness.run(write_entry("own"), benchmark=cohort(), **option)
