import json
import re
import stat
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import harness
from harness.errors import InputError
from harness.execution.dependencies import read_sources
from harness.report.markdown import escape
from harness.results.folder import RunFolder
from harness.results.output import OUTPUT_TAKEN
from tests.helpers import (
    MEAN_DIFFERENCE,
    cli,
    clinical_cohort,
    clinical_rows,
    image_cohort,
    read_rows,
    write_benchmark,
    write_entry,
)
from tests.report import folders


def names(results):
    return sorted(row["name"] for row in results["entries"])


def stale(results):
    return {row["name"]: row["stale"] for row in results["entries"]}


def test_a_second_run_adds_rows_and_other_data_is_never_mixed_in():
    harness.run(write_entry("a"), benchmark=clinical_cohort("."), out="run")
    assert names(harness.run(write_entry("b"), benchmark="benchmark.toml", out="run")) == ["a", "b"]
    earlier = Path("run/predictions.csv").read_text()
    assert names(harness.run("b", benchmark=clinical_cohort(".", clinical_rows(seed=1)), out="run")) == ["b"]
    assert [path.read_text() for path in Path("run/earlier").glob("*/predictions.csv")] == [earlier]
    assert not Path("leaderboard.md").exists()


def test_a_run_replaces_only_its_own_section_and_publishes_no_id():
    rows = clinical_rows()
    rows[0]["id"] = "=case-000"
    rows[1]["mvi"] = ""
    benchmark = clinical_cohort(".", rows)
    harness.run(write_entry("a"), benchmark=benchmark)
    Path("leaderboard.md").write_text(f"Before.\n{Path('leaderboard.md').read_text()}After.\n")
    done = cli("run", "tumour_size", "--benchmark", benchmark)
    board = Path("leaderboard.md").read_text()
    assert (board.startswith("Before."), board.endswith("After.\n"), board.count("## test")) == (True, True, 1)
    for text in (board, done.stdout):
        assert "23 patients, 11 positive" in text and "1 no label" in text
        assert "skipped: the cohort has no masks" in text
    for text in (board, done.stdout, Path("runs/test/results.json").read_text()):
        assert "case-" not in text
    assert read_rows("runs/test/folds.csv")[0]["patient"] == "'=case-000"
    for name in ("folds.csv", "predictions.csv", "patients.csv", "cohort.json"):
        assert stat.S_IMODE(Path("runs/test", name).stat().st_mode) == 0o600


def test_a_users_own_files_are_not_overwritten():
    Path("patients.csv").write_text("mine")
    with pytest.raises(InputError) as refusal:
        harness.run(write_entry("a"), benchmark=clinical_cohort("."), out=".")
    (problem,) = refusal.value.details
    assert problem.kind == OUTPUT_TAKEN
    assert "patients.csv" in problem.message
    assert Path("patients.csv").read_text() == "mine"


def test_a_taken_folder_is_a_problem_with_its_kind_and_place():
    Path("patients.csv").write_text("mine")
    with pytest.raises(InputError) as refusal:
        RunFolder(Path())
    (problem,) = refusal.value.details
    assert (problem.kind, problem.file) == (OUTPUT_TAKEN, Path())


def test_mistakes_in_entries_and_cohort_are_listed_together():
    rows = clinical_rows()
    rows[4]["mvi"] = "maybe"
    typo = write_entry("typo", manifest='needs = ["clinical"]\nimgaes = []')
    override = write_entry("override", manifest="needs = []\n[settings]\nnetworks = 1\n[budget.quick]\nnetwork = 2")
    done = cli("run", typo, override, "tumor_size", "bagged_ann:none", "--benchmark", clinical_cohort(".", rows))
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    for part in ("5 problems", "mean 'images'", "mean 'networks'", "mean 'tumour_size'", "single_network", "row 6"):
        assert part in done.stderr
    assert not list(Path().rglob("weights.safetensors"))


def test_all_takes_the_users_zoo_and_variants_run_beside_their_entry():
    code = "def fit(t, c):\n return {}\ndef predictor(w, c):\n return lambda s: c.settings['p']"
    write_entry(
        "zoo/mine", code, 'needs = ["clinical"]\n[settings]\np = 0.1\n[budget.quick]\np = 0.2\n[variants.v]\np = 0.3'
    )
    assert "mine: A test entry" in cli("list").stdout
    results = harness.run("mine", variants=True, benchmark=clinical_cohort("."), budget="quick", out="run")
    assert {(r["entry"], r["probability"]) for r in read_rows("run/predictions.csv")} == {
        ("mine", "0.2"),
        ("mine:v", "0.3"),
    }
    assert [row["reduced"] for row in results["entries"]] == [True, False]


def test_ranking_ties_and_the_difference_from_size():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 2
    usual = folders.patients()[1]
    people = [usual | {"patient": str(i), "label": int(y), "fold": i % 5} for i, y in enumerate(labels)]
    strong = 2 * labels + rng.normal(size=300)
    scores = {"tumour_size": 0.5 * labels + rng.normal(size=300), "a": strong, "b": strong + rng.normal(size=300) / 5}
    scores["noise"] = rng.normal(size=300)
    entries = [
        folders.entry(name, [], 0) | {"probabilities": {str(i): 1 / (1 + np.exp(-s)) for i, s in enumerate(logits)}}
        for name, logits in scores.items()
    ]
    folders.write_run(Path("run"), people, entries)
    rows = {row["name"]: row for row in json.loads(Path("run/results.json").read_text())["entries"]}
    assert list(rows)[2:] == ["tumour_size", "noise"]
    assert [row["tied_with_best"] for row in rows.values()] == [True, True, False, False]
    assert (rows["a"]["above_chance"], rows["noise"]["above_chance"]) == (True, False)
    for name in ("a", "noise"):
        versus = rows[name]["versus_size"]
        assert versus["difference"] == pytest.approx(rows[name]["auc"] - rows["tumour_size"]["auc"])
        assert versus["ci_low"] < versus["difference"] < versus["ci_high"]


@pytest.mark.parametrize(
    "text", ["a|b", "<script>x</script>", "[x](y) ![z](w)", "*a* _b_ `c` ~~d~~", "\\| &amp;", "a_b"]
)
def test_text_stays_text_in_a_markdown_table(text):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(f"| {escape(text)} |\n| --- |")
    (cell,) = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", text)]


def test_every_registered_image_is_listed_whichever_entries_run(tmp_path):
    benchmark = image_cohort(tmp_path, keys='reference = "ct_arterial"\naccept = ["afp"]')
    benchmark.write_text(benchmark.read_text() + 'ct_portal = "ct"\nct_delayed = "ct"\n')
    for image in ("ct_portal", "ct_delayed"):
        manifest = f'needs = ["images", "clinical"]\nimages = ["{image}"]'
        harness.run(write_entry(image, manifest=manifest), benchmark=benchmark, out="run")
    assert [row["image"] for row in read_rows("run/registration.csv")] == ["ct_delayed", "ct_portal"] * 8
    assert "despite appearances: afp" in Path("run/leaderboard.md").read_text()


def test_registered_and_unregistered_results_never_share_a_table():
    benchmark = image_cohort(".", keys='reference = "ct_arterial"')
    start = benchmark.read_text()
    for name, portal in (("a", '"ct"'), ("b", '{ image = "ct", mask = "mask" }')):
        benchmark.write_text(f"{start}ct_portal = {portal}\n")
        assert names(harness.run(write_entry(name), benchmark=benchmark, out="run")) == [name]


def test_rows_from_earlier_code_or_settings_stay_and_say_so():
    manifest = 'needs = ["clinical"]\n[settings]\nk = 1\nm = 1\n[variants.v]\nk = 2'
    benchmark = clinical_cohort(".")

    def run(*how, **options):
        return stale(harness.run(write_entry("mine", *how), benchmark=benchmark, out="run", **options))

    harness.run(write_entry("other"), benchmark=benchmark, out="run")
    current = {"mine": False, "mine:v": False, "other": False}
    for edited in (
        (MEAN_DIFFERENCE.replace("-(", "+("), manifest),
        (MEAN_DIFFERENCE, manifest.replace("m = 1", "m = 2")),
    ):
        assert run(MEAN_DIFFERENCE, manifest, variants=True) == current
        assert run(MEAN_DIFFERENCE, f"{manifest}\n[variants.new]\nk = 3", budget="quick") == current
        assert run(*edited) == current | {"mine:v": True}
    assert stale(harness.run("other", benchmark=benchmark, out="run")) == current | {"mine:v": True}
    assert re.search(r"mine:v .* stale: made with earlier code", Path("run/leaderboard.md").read_text())


def test_the_row_of_an_entry_outside_a_zoo_is_stale_once_it_is_edited():
    harness.run(write_entry("elsewhere/a"), benchmark=clinical_cohort("."), out="run")
    write_entry("elsewhere/a", f"{MEAN_DIFFERENCE}# edited")
    assert stale(harness.run(write_entry("b"), benchmark="benchmark.toml", out="run")) == {"a": True, "b": False}


@pytest.mark.parametrize(
    "module",
    [
        "zoo/common/linear.py",
        "harness/steps/fit.py",
        "harness/pipeline/planning/plan.py",
    ],
)
def test_rows_from_before_an_upgrade_are_stale(monkeypatch, module):
    harness.run([write_entry("a"), write_entry("b")], benchmark=clinical_cohort("."), out="run")
    upgraded = read_sources() | {module: read_sources()[module] + b"# edited"}
    monkeypatch.setattr("harness.execution.workspace.read_sources", lambda: upgraded)
    assert stale(harness.run("a", benchmark="benchmark.toml", out="run")) == {"a": False, "b": True}


QUOTES_ITS_INPUT = """
from harness.contract import Prediction

def fit(train, context):
    for name in train.samples[0]:
        context.record(name, 1)
    if context.settings["fail"]:
        raise ValueError(f"step 1000 cannot use {dict(train.samples[0])}")
    return {}

def predictor(weights, context):
    return lambda sample: Prediction(0.5, flags=[f"odd {name}" for name in sample if "=" in name])
"""


def test_an_entrys_own_words_publish_no_patients_value():
    rows = [{**row, "who": f"Zhang-{i}", "mrn": 77000123 + i} for i, row in enumerate(clinical_rows())]
    rows[0]["who"] = "Use"  # a word of the message too
    benchmark = write_benchmark(".", rows, 'folds = 2\nclinical = ["who", "mrn"]')
    manifest = 'needs = ["clinical"]\n[settings]\nfail = false\n[variants.fails]\nfail = true'
    ok, failed = harness.run(write_entry("a", QUOTES_ITS_INPUT, manifest), variants=True, benchmark=benchmark)[
        "entries"
    ]
    assert (ok["flags"], list(ok["counts"])) == ({"odd who=(withheld)": 24}, [])
    assert failed["reason"] == "ValueError (in the fit step; the message is in entries/a@fails/log.txt)"
    for path in ("leaderboard.md", "runs/test/results.json"):
        assert not re.search("zhang|77000", Path(path).read_text(), re.IGNORECASE)
    assert "77000" in Path("runs/test/entries/a@fails/log.txt").read_text()


def test_sites_and_categories_are_shown_as_the_table_usually_spells_them():
    rows = [
        {**row, "site": "AB"[i // 12], "cause": ("HBV", "Type Ⅱ")[i // 2 % 2]} for i, row in enumerate(clinical_rows())
    ]
    rows[0]["cause"] = "hbv "
    code = "def fit(t, c):\n c.record('selected_features', ['cause=type ii'])\n return {}\n"
    entry = write_entry("a", f"{code}def predictor(w, c):\n return lambda s: s.get('cause=hbv', 0)")
    benchmark = write_benchmark(".", rows, 'folds = 2\nsite = "site"\nclinical = ["cause"]')
    harness.run(entry, benchmark=benchmark, out="run", report=True)
    patients = read_rows("run/patients.csv")
    assert ({p["site"] for p in patients}, {p["cause"] for p in patients}) == ({"A", "B"}, {"HBV", "Type Ⅱ"})
    assert sum(float(row["probability"]) for row in read_rows("run/predictions.csv")) == 12
    assert [row["Feature"] for row in read_rows("run/report_files/top_selected_features.csv")] == ["cause=Type Ⅱ"]


def test_a_pretrained_file_that_was_not_used_is_not_named():
    manifest = 'needs = ["clinical"]\noptional = ["mask"]\n[pretrained.net]\nrepo = "a/b"\nonly_with = "mask"'
    (row,) = harness.run(write_entry("a", manifest=manifest), benchmark=clinical_cohort("."), out="run")["entries"]
    assert row["pretrained"] == {}
