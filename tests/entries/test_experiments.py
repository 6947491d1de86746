"""`--set`, `[search]`, and the count of what was tried."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import harness
from harness.cohort.splits import inner_folds
from harness.commands.predict import predict
from harness.config import WRONG_KEY
from harness.entries import select_entries
from harness.entries.settings import read_values, setting_text
from harness.errors import EntryUnavailable, InputError
from harness.stats.delong import placements
from harness.stats.ranking import optimism_of_best
from tests.helpers import (
    cli,
    clinical_cohort,
    clinical_rows,
    read_rows,
    refused,
    request,
    train,
    write_benchmark,
    write_entry,
)

SETTINGS = 'needs = ["clinical"]\n[settings]\nsign = 1\nwidths = [4]\nflip = false\nkernel = "rbf"\n'
SIGNED = """
import numpy as np

def fit(train, context):
    context.record("network_loss", [0.9, 0.5, 0.4])
    context.record("network_validation_loss", [[10, 0.8], [30, 0.7]])
    return {"trained_with": context.settings["sign"]}

def predictor(weights, context):
    assert weights["trained_with"] == context.settings["sign"]
    return lambda sample: float(1 / (1 + np.exp(-context.settings["sign"] * (sample["afp"] - 9.5))))
"""


def names(*sets, entries=("mine",)):
    write_entry("mine", SIGNED, SETTINGS)
    return [entry.name for entry in select_entries(entries, sets=sets)]


def test_commas_make_rows_and_brackets_one_value():
    assert names("sign=0.1,1,10") == ["mine:sign=0.1", "mine:sign=1", "mine:sign=10"]
    assert names("widths=[8, 16]", "mine.flip=True") == ["mine:flip=true+widths=[8,16]"]
    assert len(names("widths=[8,16],[4]", "kernel=linear,poly", "sign=.5,1e-3")) == 8
    both = names("sign=2", "radiomics_logistic.c=0.1", entries=["mine", "radiomics_logistic", "zot_svc:zone_in_mm"])
    assert both == ["mine:sign=2", "radiomics_logistic:c=0.1", "zot_svc:zone_in_mm"]
    assert select_entries(["radiomics_logistic:c=0.1"])[0].manifest("quick").settings["c"] == [0.1]


@pytest.mark.parametrize(
    ("text", "entries", "message"),
    [
        ("sing=1", ["mine"], "no setting 'sing' .did you mean 'sign'"),
        ("sing=1", ["mine", "tumour_size"], "did you mean 'sign'"),
        ("mime.sign=1", ["mine"], "did you mean 'mine'"),
        ("c=1", ["radiomics_logistic", "clinical_logistic"], "write --set radiomics_logistic.c=1"),
        ("sign", ["mine"], "write KEY=VALUE"),
        ("sign=", ["mine"], "a value is a number"),
        ("sign=.nan", ["mine"], "a value is a number"),
        ("sign=1x", ["mine"], "a value like 1"),
        ("flip=no", ["mine"], "a value like false"),
        ("kernel=/home/me/x", ["mine"], "as a variant"),
        ("widths=[8,16", ["mine"], "brackets"),
        ("sign=" + ",".join(map(str, range(101))), ["mine"], "the limit is 100"),
    ],
)
def test_a_mistaken_setting_is_refused_with_the_cause(text, entries, message):
    with pytest.raises(InputError, match=message):
        names(text, entries=entries)


NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@given(NUMBERS | st.booleans() | st.lists(NUMBERS, max_size=3) | st.lists(st.lists(NUMBERS, max_size=2), max_size=2))
def test_a_rows_name_gives_its_value_back(value):
    assert read_values("mine", {"key": value}, "key", setting_text(value)) == [value]
    assert "+" not in setting_text(value)


def test_a_sweep_makes_rows_that_stay_and_are_counted_even_when_replaced(tmp_path):
    cohort = clinical_cohort(tmp_path, clinical_rows(60))
    entry = write_entry("zoo/mine", SIGNED, SETTINGS)
    assert cli("run", "mine", "--set", "sign=1,-1", "--benchmark", cohort).returncode == 0
    board = harness.load_results("runs/test").leaderboard()
    assert list(board.index) == ["mine:sign=1", "mine:sign=-1"] and board.auc.sum() == pytest.approx(1)
    assert "one of 2 versions and settings" in Path("leaderboard.md").read_text()
    assert board.optimism.isna().tolist() == [False, True]

    def again(**options):
        return harness.run("mine", set="sign=1", benchmark=cohort, **options)["entries"]

    before = again(repeats=2)
    assert [(row["tried"], row["stale"]) for row in before] == [(2, False)] * 2
    (entry / "method.py").write_text(SIGNED.replace("9.5", "9.4"))
    after = again(repeats=2)
    assert [(row["tried"], row["stale"]) for row in after] == [(3, False), (3, True)]
    assert min(row["p_chance_holm"] for row in after) == pytest.approx(3 * min(row["p_chance"] for row in after))
    assert [row["tried"] for row in again(out="runs/elsewhere")] == [3]


def test_the_optimism_is_the_true_one_for_equal_settings_and_vanishes_for_a_clear_winner():
    random = np.random.default_rng(0)
    labels = np.arange(120) % 2
    gains = []
    estimates = []
    for _ in range(60):
        settings = [placements(labels, scores) for scores in random.normal(size=120) + random.normal(size=(20, 120))]
        aucs = [setting.auc for setting in settings]
        gains.append(max(aucs) - np.mean(aucs))
        estimates.append(optimism_of_best(settings))
    assert np.mean(estimates) == pytest.approx(np.mean(gains), rel=0.1)
    assert optimism_of_best([settings[0], placements(labels, 3 * labels + random.normal(size=120))]) < 0.002
    assert optimism_of_best([settings[0]] * 3) == pytest.approx(0, abs=1e-6)


@given(st.integers(0, 12), st.integers(0, 12), st.integers(2, 6))
def test_every_inner_fold_has_both_classes_and_leaves_two_of_each(positives, negatives, wanted):
    labels = np.random.default_rng(0).permutation([1] * positives + [0] * negatives)
    try:
        folds = np.array(inner_folds(labels.tolist(), wanted))
    except EntryUnavailable:
        assert min(positives, negatives) < (4 if wanted == 2 else 3)
        return
    for fold in set(folds):
        assert set(labels[folds == fold]) == {0, 1} and np.bincount(labels[folds != fold]).min() >= 2


@pytest.mark.thorough
def test_a_search_chooses_in_each_fold_and_the_report_and_the_bundle_keep_the_choice(tmp_path):
    cohort = clinical_cohort(tmp_path, clinical_rows(60))
    write_entry("zoo/mine", SIGNED, SETTINGS.replace("sign = 1", "sign = -1") + "[search]\nsign = [-1, 1, 0]")
    (row,) = harness.run("mine", benchmark=cohort, report=True)["entries"]
    assert [choice["settings"] for choice in row["search"]["chosen"].values()] == [{"sign": 1}] * 2
    assert row["auc"] > 0.6 and "sign" not in row["settings"]
    files = Path("runs/test/report_files")
    assert [line["Chosen"] for line in read_rows(files / "chosen_settings.csv")] == ["sign = 1"] * 2
    losses = [(line["Kind"], float(line["Share"]), float(line["Loss"])) for line in read_rows(files / "losses.csv")]
    assert losses[2:5] == [("training", 1, 0.4), ("validation", 1 / 3, 0.8), ("validation", 1, 0.7)]
    assert "highest AUC in 5 inner folds" in Path("runs/test/report.html").read_text()

    assert train("mine", cohort, "bundle").config.settings["sign"] == 1
    predict(request(cohort), Path("out.csv"))
    assert roc_auc_score(np.arange(60) % 2, [float(line["probability"]) for line in read_rows("out.csv")]) > 0.6
    fixed = harness.run("mine", set="sign=-1", benchmark=cohort)["entries"][-1]
    assert (fixed["search"], fixed["auc"]) == (None, pytest.approx(1 - row["auc"]))
    assert train("mine:sign=-1", cohort, "other").config.name == "mine:sign=-1"


def test_a_search_keeps_patients_whole_sees_no_held_out_one_and_can_change_prepare(tmp_path):
    code = """
    import json
    def prepare(case, context):
        return {"who": case.clinical["age"], "x": case.clinical["afp"] * context.settings["sign"]}
    def fit(train, context):
        return {"seen": [sample["who"] for sample in train.samples]}
    def predictor(weights, context):
        def predict(sample):
            assert sample["who"] not in weights["seen"] and sample["x"] * context.settings["sign"] > 0
            print("scored", sample["who"])
            return 0.5 + sample["x"] / 100
        return predict
    """
    rows = [row | {"lesion": name, "afp": row["afp"] + name} for row in clinical_rows(40) for name in (0, 1)]
    cohort = write_benchmark(tmp_path, rows, 'lesion = "lesion"\nclinical = ["age", "afp"]\nfolds = 2')
    entry = write_entry("mine", code, "search_folds = 3\n" + SETTINGS + "[search]\nsign = [-1, 1]")
    (row,) = harness.run(entry, benchmark=cohort)["entries"]
    assert (row["reason"], row["search"]["chosen"]["fold-0"]["settings"]) == (None, {"sign": 1})
    log = Path("runs/test/entries/mine/fold-0/log.txt").read_text().splitlines()
    scored = [float(line.split()[1]) for line in log if line.startswith("scored")]
    held_out = {line["patient"] for line in read_rows("runs/test/folds.csv") if line["fold"] == "0"}
    assert set(scored[-40:]) == {cells["age"] for cells in rows if cells["id"] in held_out}
    assert len(scored) == 120 and set(scored[:-40]).isdisjoint(scored[-40:])
    stored = json.loads(Path("runs/test/entries/mine/entry.json").read_text())["row"]
    assert stored["search"]["folds"] == 3


def test_an_interrupted_search_goes_on_where_it_was(tmp_path):
    stop = f"""
def fit(train, context, fit=fit):
    with open({str(tmp_path / "fits")!r}, "a") as file:
        file.write(".")
        assert file.tell() != 4
    return fit(train, context)
"""
    entry = write_entry("mine", SIGNED + stop, "search_folds = 3\n" + SETTINGS + "[search]\nsign = [-1, 1]")
    statuses = [
        harness.run(entry, benchmark=clinical_cohort(tmp_path), jobs=1)["entries"][0]["status"] for _ in range(2)
    ]
    assert (statuses, len(Path("fits").read_text())) == (["failed", "ok"], 2 * 7 + 1)


@pytest.mark.thorough
def test_a_network_can_be_searched_and_records_both_losses():
    assert cli("new", "mine", "--kind", "torch").returncode == 0
    manifest = Path("zoo/mine/entry.toml")
    manifest.write_text(
        "search_folds = 2\n" + manifest.read_text().replace("# [search]", "[search]").replace("# width", "width")
    )
    assert [check for check in harness.verify("mine") if not check.passed] == []


@pytest.mark.parametrize(
    ("table", "message"), [("sing = [1]", "did you mean 'sign'"), ("widths = [4, 8]", r"each like \[4\]")]
)
def test_a_mistaken_search_is_refused(table, message):
    with refused(WRONG_KEY, match=message):
        select_entries([str(write_entry("mine", SIGNED, f"{SETTINGS}[search]\n{table}"))])
