"""No command loses an input, a user's file, or its own earlier results."""

import shutil
from pathlib import Path

import pytest

import harness
from tests.helpers import (
    MEAN_DIFFERENCE,
    cli,
    clinical_cohort,
    clinical_rows,
    image_cohort,
    read_rows,
    train,
    write_benchmark,
    write_entry,
)

NEW = ["--benchmark", "new/benchmark.toml"]
COMMANDS = {
    "predict": ["predict", "bundle", *NEW, "--out"],
    "explain": ["predict", "bundle", *NEW, "--out", "p.csv", "--explain"],
    "evaluate": ["evaluate", "bundle", *NEW, "--out"],
    "features": ["features", *NEW, "--out"],
    "train": ["train", "mean", *NEW, "--out"],
    "run": ["run", "mean", *NEW, "--out"],
    "check": ["check", *NEW, "--out"],
    "init": ["init", "new/cohort.csv", "--out"],
    "study": ["study", "leakage", "--out"],
}


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("made"))
        write_entry("zoo/mean")
        train("mean", clinical_cohort("old"), "bundle")
        image_cohort("new")
    return folder


@pytest.fixture
def project(made, own_folder):
    shutil.copytree(made, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("runs"))


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    ("command", "out"),
    [
        *(("predict", path) for path in ("old/cohort.csv", "bundle/weights.safetensors", "new/benchmark.toml", "old")),
        *((command, "new/case-000_mask.nii.gz") for command in COMMANDS if command != "predict"),
        *((command, "old/cohort.csv/below a file") for command in ("predict", "features", "train", "run")),
        *((command, "mine") for command in ("explain", "evaluate", "train", "run", "study")),
    ],
)
def test_a_place_that_is_taken_or_unwritable_is_refused_before_any_work(command, out):
    Path("mine").mkdir()
    for name in ("README.md", "results.json"):
        Path("mine", name).write_text("[]")
    before = contents()
    done = cli(*COMMANDS[command], out)
    assert (done.returncode, "choose another place" in done.stderr) == (2, True), done.stderr
    assert contents() == before


def test_an_input_is_kept_even_where_it_looks_like_an_earlier_output():
    harness.run(write_entry("a"), benchmark=clinical_cohort("."), out="run")
    shutil.copy("cohort.csv", "run/patients.csv")
    Path("other.toml").write_text(Path("benchmark.toml").read_text().replace("cohort.csv", "run/patients.csv"))
    assert "one of this command's inputs" in cli("run", "a", "--benchmark", "other.toml", "--out", "run").stderr


@pytest.mark.usefixtures("project")
@pytest.mark.parametrize(
    ("command", "out", "result"),
    [("train", "w", "w/weights.safetensors"), ("predict", "p.csv", "p.csv"), ("evaluate", "e", "e/predictions.csv")],
)
def test_an_earlier_output_from_other_data_is_moved_aside(command, out, result):
    error_texts = []
    for seed in (1, 1, 2):
        first = Path(result).read_bytes() if error_texts else None
        clinical_cohort("new", clinical_rows(seed=seed))
        error_texts.append(cli(*COMMANDS[command], out).stderr)
    (kept,) = Path(result).parent.glob(f"earlier/*/{Path(result).name}")
    assert kept.read_bytes() == first != Path(result).read_bytes()
    assert [f"moved to {kept.parent}" in text for text in error_texts] == [False, False, True]


def test_an_entrys_earlier_results_stay_when_it_then_fails():
    harness.run(write_entry("a"), benchmark=clinical_cohort("."), out="run")
    predictions = read_rows("run/predictions.csv")
    weights = Path("run/entries/a/fold-0/weights.safetensors").read_bytes()
    write_entry("a", MEAN_DIFFERENCE.replace("    x = ", "    1 / 0\n    x = "))
    for _ in range(2):
        assert harness.run("a", benchmark="benchmark.toml", out="run")["entries"][0]["status"] == "failed"
    (earlier,) = Path("run/earlier").iterdir()
    assert read_rows(earlier / "predictions.csv") == predictions
    assert (earlier / "entries/a/fold-0/weights.safetensors").read_bytes() == weights


@pytest.mark.thorough
def test_text_that_few_patients_share_never_reaches_a_bundle():
    causes = ["HBV, ring daughter on 202-555-0147", *["Wilson"] * 4, *["Alcohol"] * 5, *["HBV", "HCV"] * 7]
    rows = [row | {"cause": cause, "n": 0} for row, cause in zip(clinical_rows(), causes, strict=True)]
    rows += [rows[0] | {"n": n, "afp": n} for n in range(1, 6)]  # Lesions are not patients.
    benchmark = write_benchmark(".", rows, 'lesion = "n"\nclinical = ["afp", "cause"]')
    assert train("clinical_logistic", benchmark, "bundle").config.inputs.categories == {
        "cause": ["alcohol", "hbv", "hcv"]
    }
    stored = b"".join(path.read_bytes() for path in Path("bundle").iterdir()).lower()
    assert (b"cause=alcohol" in stored, b"daughter" in stored, b"wilson" in stored) == (True, False, False)
    benchmark = write_benchmark("new", rows[:5], 'clinical = ["afp", "cause"]')
    assert "does not know" in cli("predict", "bundle", "--benchmark", benchmark, "--out", "p.csv").stderr
    for few in (rows[:1], rows[:24]):
        benchmark = write_benchmark("new", few, 'clinical = ["afp", "cause"]')
        assert cli("predict", "bundle", "--benchmark", benchmark, "--out", "p.csv").returncode == 0
        assert read_rows("p.csv")[0]["note"].endswith("never met: cause")


@pytest.mark.thorough
def test_a_card_never_quotes_a_run_that_knew_more_categories_than_its_weights():
    rows = [row | {"cause": f"kind {number // 4}"} for number, row in enumerate(clinical_rows())]
    for keys, is_quoted in (('clinical = ["afp"]', True), ('clinical = ["afp", "cause"]', False)):
        benchmark = write_benchmark(".", rows, f"{keys}\nfolds = 2")
        harness.run("clinical_logistic", benchmark=benchmark)
        assert bool(train("clinical_logistic", benchmark, "bundle").config.cross_validation) == is_quoted
        assert ("AUC" in Path("bundle/README.md").read_text()) == is_quoted


def test_what_the_user_adds_to_an_output_is_never_lost():
    entry = write_entry("a")
    benchmark = clinical_cohort(".")
    harness.run(entry, benchmark=benchmark, out="run")
    train(entry, benchmark, "bundle")
    for path in ("run/entries/a/notes.txt", "bundle/README.md"):
        Path(path).write_text("mine")
    harness.run(entry, benchmark=benchmark, out="run")
    train(entry, benchmark, "bundle")
    kept = [Path("run/entries/a/notes.txt"), *Path("bundle/earlier").glob("*/README.md")]
    assert [path.read_text() for path in kept] == ["mine", "mine"]


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("")], ids=["deleted", "emptied"])
def test_a_damaged_record_is_moved_aside_with_the_predictions_it_gave(damage, messages):
    benchmark = clinical_cohort(".")
    harness.run([write_entry("a"), write_entry("b")], benchmark=benchmark)
    before = read_rows("runs/test/predictions.csv")
    damage(Path("runs/test/entries/a/entry.json"))
    assert train("a", benchmark, "bundle").config.cross_validation is None
    assert [row["name"] for row in harness.run("b", benchmark=benchmark)["entries"]] == ["b"]
    assert "results of a, of which a record is damaged, moved to" in " ".join(messages)
    assert [read_rows(path) for path in Path("runs/test/earlier").glob("*/predictions.csv")] == [before]
    Path("runs/test/cohort.json").write_text("")
    assert "cohort.json is cut short" in cli("run", "b", "--benchmark", benchmark).stderr


@pytest.mark.usefixtures("project")
def test_predictions_may_stand_among_their_explanations_but_not_behind_a_link():
    assert cli(*COMMANDS["predict"], "why/p.csv", "--explain", "why").returncode == 0
    assert Path("why/explanations.csv").exists()
    Path("link.csv").symlink_to("why/p.csv")
    assert "link.csv is a link" in cli(*COMMANDS["predict"], "link.csv").stderr
