"""What may leave the private files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.cohort.checks.identifiers import all_identifying_columns, are_serial
from harness.cohort.load import load_cohort
from harness.commands.cache import cache
from harness.execution.store import Store
from harness.files import digest, read_json
from harness.formula import FinalModel, Formula, Term
from harness.privacy import PrivateValues, as_quotation, public_reason
from harness.report.document.blocks import TableBlock
from harness.report.document.sections import cohort as cohort_tables
from harness.report.document.sections import final_models, models
from harness.results.compute import external_scores_by_entry
from harness.results.evaluation_history import EvaluationHistory
from harness.results.folder import StoredRun
from tests.helpers import clinical_rows, read_benchmark, write_benchmark, write_entry
from tests.report import folders

RELEASE = Path(__file__).with_name("released") / "acf9ad9"
COLUMNS = {
    "cause": ["Wilson's disease", "NASH", "肝吸虫", "hepatitis", *["hepatitis B"] * 6],
    "stage": ["IV", *["II"] * 9],
    "treated": ["yes", *["no"] * 9],
    "male": ["yes", "no"] * 5,
    "age": [104.0, 61.25, *[60.0] * 8],
    "surgeon": ["Dr Farid Okafor", "Dr Ines Berg", *[None] * 8],
    "thrombus": ["portal", *["none"] * 9],
    "MRN": [41_000_000.0 + 137 * number for number in range(10)],
}
PRIVATE = PrivateValues(
    {title: [(f"Zhang{number}", cell) for number, cell in enumerate(cells)] for title, cells in COLUMNS.items()},
    identifiers=["MRN", "surgeon"],
    ids=["Zhang3", "17"],
    titles=["liver_nash_12345"],
    images=["ct_portal"],
)


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("clinical/cause=wilson's disease", "clinical/cause=#"),
        ("onehot__WILSONS_DISEASE", "onehot__#"),
        ("isWilsonsDiseaseCase", "is#case"),
        ("has nash", "has #"),
        ("nash/age", "#/age"),
        ("病因肝吸虫", "病因#"),
        ("cause_hepatitis", "cause_#"),
        ("cat__stage_IV", "cat__stage_#"),
        ("x2='iv'", "x2='#'"),
        ("treated: yes", "treated: #"),
        ("age=104.0", "age=#.0"),
        ("near 61.25", "near #"),
        ("like 41000000", "like #"),
        ("like 4.1000137e+07", "like #"),
        ("like ZHANG3", "like #"),
        ("cause=wilson", "cause=#"),
        ("seen by Farid", "seen by #"),
        ("thrombus_portal", "thrombus_#"),
    ],
)
def test_a_rare_value_is_found_however_an_entry_writes_it(text, public):
    assert PRIVATE.redact(text, "#") == public


@pytest.mark.parametrize(
    "text",
    [
        *("cause=Hepatitis B", "male=yes", "stage_II", "age=60", "positive", "nashville", "top_17"),
        *("c/liver_nash_12345", "ct_portal", "ct_portal/ring", "no disease found"),
    ],
)
def test_shared_values_and_other_words_stay_as_they_are(text):
    assert PRIVATE.redact(text) == text


@given(st.text(), st.sampled_from([str.upper, str.title, str.lower]), st.sampled_from([" ", "_", "-", ""]), st.text())
def test_no_prefix_or_ending_hides_a_rare_value(before, in_case, gap, after):
    assert "wilson" not in PRIVATE.redact(f"{before}{in_case(f'wilsons{gap}disease')}{gap or ' '}{after}").casefold()


def test_a_remark_on_few_patients_loses_its_numbers():
    assert PRIVATE.redact_remark("only 61 slices", patient_count=4) == "only (withheld) slices"
    assert PRIVATE.redact_remark("under 20 slices", patient_count=5) == "under 20 slices"


@given(st.text(min_size=1))
def test_of_all_that_a_job_says_one_word_is_public(said):
    assert public_reason(as_quotation(f"KeyError: {said}")) == "KeyError"
    assert public_reason(as_quotation(f"aged 61, {said}")) == "Error"


def test_identifiers_are_found_in_every_kind_of_column():
    numbers = np.random.default_rng(0).integers(41_000_000, 49_999_999, 24).tolist()
    serial_columns = ("in_clinical", "f_serial", "as_size", "in_score")
    rows = []
    for position, row in enumerate(clinical_rows()):
        serial = dict.fromkeys((*serial_columns, "f_volume"), numbers[position])
        rows.append(row | serial | {"id": 500 + position, "code": 500 + position, "f_mean": row["afp"]})
    keys = 'clinical = ["age", "in_clinical", "code"]\nfeatures = ["f_*"]\nsize = "as_size"'
    benchmark = write_benchmark(".", rows, keys, '[scores]\nscore = "in_score"')
    cohort, _ = load_cohort(read_benchmark(benchmark), Path())
    assert set(all_identifying_columns(cohort)) == {*serial_columns, "code"}


@pytest.mark.parametrize(
    ("title", "low", "high", "is_serial"),
    [
        ("Zhuyuan", 41_000, 49_999, True),
        ("Surgery", 43_000, 45_000, True),  # Dates, as Excel counts them.
        ("DNA sample id", 100, 999, True),
        ("Platelets (/µL)", 90_000, 350_000, False),
        ("Thrombocytes measured", 90_000, 350_000, False),
        ("Cholinesterase", 3000, 12_000, False),
    ],
)
def test_serial_numbers_of_five_digits_are_told_from_long_measurements(title, low, high, is_serial):
    numbers = np.random.default_rng(0).integers(low, high, 60).astype(float).tolist()
    assert are_serial(title, numbers) == is_serial


def run_with_hospital_numbers(records=({}, {}, {})):
    """As a release recorded it, without a list of its identifiers."""
    people = folders.patients()[:31]
    for number, person in enumerate(people):
        person["clinical"]["MRN"] = 4101.0 * 100 + 7 * number
    entries = [folders.entry("a", people, 2, records)]
    entries.append(folders.entry("score:mrn", people, 1, fitted=False, settings={"MRN": 1}))
    entries.append(folders.unscored("broken", "failed", "ValueError: size=20.5"))
    return folders.write_run(Path("run"), people, entries)


def test_an_identifier_has_no_median_or_threshold_and_a_stored_error_no_message():
    run = run_with_hospital_numbers()
    table = next(block for block in cohort_tables.blocks(run.cohort, {}) if isinstance(block, TableBlock))
    assert table.rows[-1][:3] == ["MRN", "(other values)", "31 (100%)"]
    rows = {row["name"]: row for row in read_json(run.path / "results.json")["entries"]}
    assert (rows["score:mrn"]["threshold"], rows["broken"]["reason"]) == (None, "ValueError")
    assert 0 < rows["a"]["threshold"] < 1


@pytest.mark.parametrize(
    ("column", "typical", "is_shown"), [("age", 61, True), ("MRN", 1, False), ("c/mrn", 1, False), ("x", 410107, False)]
)
def test_a_model_that_uses_an_identifier_has_no_formula(column, typical, is_shown):
    run = run_with_hospital_numbers()
    model = FinalModel(formula=Formula(intercept=0, terms=[Term(column=column, coefficient=1, typical=typical)]))
    entries = {"a": run.entries["a"].model_copy(update={"final_model": model})}
    assert bool(final_models.final_models(StoredRun(run.path, run.cohort, entries))) == is_shown


def test_the_report_hides_a_rare_category_behind_a_prefix():
    recorded = {"selected_features": ["clinical/cause=ERDHEIM_CHESTER", "clinical/cause=hbv", "x_adenoma"]}
    run = run_with_hospital_numbers([recorded])
    of_a_second_lesion = {"cause": {"adenoma": "Adenoma", "hbv": "hbv"}}
    run = StoredRun(run.path, run.cohort.model_copy(update={"spellings": of_a_second_lesion}), run.entries)
    tables = [block for block in models.blocks(run) if isinstance(block, TableBlock)]
    (top,) = (table for table in tables if table.name == "top_selected_features")
    assert [row[1] for row in top.rows] == ["clinical/cause=(a rare value)", "clinical/cause=hbv", "x_(a rare value)"]


TALKS = """
from harness.contract import Prediction

def prepare(case, context):
    if context.settings["fail"]:
        raise ValueError(f"size={case.size} age={case.clinical['age']:.0f}")
    return case.clinical_numbers()

def fit(train, context):
    context.record("oldest", max(sample["age"] for sample in train.samples))
    context.record("highest", max(sample["code"] for sample in train.samples))
    context.record("samples", len(train.samples))
    return {}

def predictor(weights, context):
    return lambda sample: Prediction(0.5, flags=[f"aged {sample['age']:.3f}"])
"""


def test_a_run_publishes_no_value_that_an_entry_quotes_and_leaves_no_id_in_a_cleared_cache(messages):
    rows = [
        row | {"age": 40.25 + number, "size": 20.5 + number, "code": 77000123 + number}
        for number, row in enumerate(clinical_rows())
    ]
    benchmark = write_benchmark(".", rows, 'folds = 2\nclinical = ["age", "code"]\nsize = "size"')
    manifest = 'needs = ["clinical", "size"]\n[settings]\nfail = false\n[variants.fails]\nfail = true'
    talks, fails = harness.run(write_entry("a", TALKS, manifest), variants=True, benchmark=benchmark)["entries"]
    assert (talks["counts"], talks["flags"]) == ({"samples": [12, 12]}, {"aged (withheld)": 24})
    assert fails["reason"] == "ValueError (in the prepare step; the message is in entries/a@fails/log.txt)"
    assert "size=" not in Path("leaderboard.md").read_text()
    said = " ".join(messages)
    assert "ValueError: size=" in said and "hospital numbers seem to be in: code." in said
    assert read_json(Path("runs/test/cohort.json"))["identifiers"] == ["code"]

    store = Store.beside(Path("runs/test"))
    (store.root / "logs/report.txt").write_text("KeyError: case-001")
    next(store.root.glob("prepare/*/.contents.json")).unlink()
    cache(clear=True)
    left = [path for path in store.root.rglob("[!.]*") if path.is_file() and path.stat().st_size]
    assert [path.parent.name for path in left] == ["trials"]
    assert "case-" not in left[0].read_text()


def test_a_releases_counts_lose_their_ids_and_go_on_counting():
    run = StoredRun.read(RELEASE / "run-table")
    store = Store.beside(Path("runs/any"))
    for kind in ("trials", "looks"):
        (store.root / kind).mkdir(parents=True)
        shutil.copy(run.path / f".{kind}.json", store.root / kind / f"{digest('table')}.json")
    cache(clear=True)
    stored = "".join(path.read_text() for path in store.root.glob("*/*.json"))
    assert not any(patient.patient in stored for patient in run.cohort.patients)

    history = EvaluationHistory(Path(), store.root, "table")
    scores = run.scores()["lasso_logistic"]
    assert history.record_trials({"lasso_logistic": scores}) == run.cohort.tried
    assert history.record_trials({"lasso_logistic:other": scores}) == run.cohort.tried | {"lasso_logistic": 2}
    external = external_scores_by_entry(run.cohort, run.entries.values())["lasso_logistic"]
    assert history.record_external_scoring({"another": external}).looks == run.cohort.external_looks.looks + 1
