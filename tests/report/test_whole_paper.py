"""From a table to the formula, survival, manuscript and calculator, and on to new patients."""

import re
import zipfile
from pathlib import Path

import docx
import numpy as np
import openpyxl
import pytest
from PIL import Image
from scipy.special import expit, logit

import harness
from harness.cohort.columns.roles import FORBIDDEN_COLUMN
from harness.cohort.columns.survival import NEGATIVE_TIME, UNCLEAR_EVENT
from harness.commands.calculator import write_calculator
from harness.commands.init import write_draft
from harness.commands.report import report
from harness.errors import InputError
from harness.files import read_json
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.report.document.odds_ratios import odds_ratio
from harness.report.document.sections.survival import groupings
from harness.results.folder import StoredRun
from tests.helpers import cli, read_rows, train, write_benchmark, write_rows
from tests.report.browser import CHROMIUM, chromium

CAUSE = "</script><b>cause\x0b"
KEYS = 'folds = 2\nclinical = ["age", "afp", "</script><b>cause\\u000b"]\nfeatures = ["f_*"]\nsize = "cm"'
TABLES = '[survival]\ntime = "f_months"\nevent = "died"\nunit = "months"\n[scores]\nreader = "rating"'
ENTRIES = ["combined_logistic", "lasso_logistic"]


def patients(number, seed):
    rng = np.random.default_rng(seed)
    rows = []
    for i in range(number):
        label = i % 2
        row = {"id": f"=secret-{seed}-{i:03d}", "mvi": label, "age": round(rng.normal(60, 8), 1) if i else ""}
        row |= {"afp": round(rng.lognormal(3 + label, 2), 1), "cm": round(rng.uniform(2, 6) + label / 2, 2)}
        row |= {
            CAUSE: "erdheim" if i == 7 else rng.choice(["hbv", "hbv", "=hcv", "alcohol"]),
            "rating": rng.integers(1, 4) + label,
        }
        row |= {f"f_{k}": rng.normal(1000 * k + label * (k < 2)) for k in range(6)}
        rows.append(
            row | {"f_months": round(rng.exponential(40 - 20 * label), 1), "died": rng.choice(["Dead", "Alive"])}
        )
    return rows


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A run, a bundle of its combined model, and that bundle's answers for a table of new patients."""
    folder = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        benchmark = write_benchmark(".", patients(120, 0), KEYS, TABLES)
        harness.run(ENTRIES, benchmark=benchmark, report=True, jobs=1, backend="local")
        train("combined_logistic", benchmark, "bundle")
        book = openpyxl.Workbook()
        rows = patients(4, 1)
        rows = [{key.replace("\x0b", ""): v for key, v in row.items() if key not in ("mvi", "died")} for row in rows]
        for line, cells in enumerate([list(rows[0]), *map(dict.values, rows)], 1):
            for column, cell in enumerate(cells, 1):
                book.active.cell(line, column, cell).data_type = "s" if isinstance(cell, str) else "n"
        book.save("new.xlsx")
        done = cli("predict", "bundle", "new.xlsx", "--explain", "why", "--backend", "local")
        assert done.returncode == 0, done.stderr
    return folder


def table(study, name):
    return read_rows(study / "runs/test/report_files" / f"{name}.csv")


def predicted(study):
    return [row[1] for row in list(openpyxl.load_workbook(study / "new-predictions.xlsx").active.values)[1:]]


def explanation(study, patient):
    rows = read_rows(study / "why/explanations.csv")
    return {row["name"]: row["value"] for row in rows if row["patient"].endswith(patient)}


def test_predict_writes_a_workbook_in_which_ids_stay_text(study):
    sheet = openpyxl.load_workbook(study / "new-predictions.xlsx").active
    assert [cell.value for cell in sheet[1]] == ["patient", "probability", "class", "note"]
    assert (sheet["A2"].value, sheet["A2"].data_type) == ("=secret-1-000", "s")


def test_the_printed_formula_and_the_nomograms_points_give_predicts_probability(study):
    patient = patients(4, 1)[1]
    expected = predicted(study)[1]
    values = patient | {"(intercept)": 1, "log10(afp)": np.log10(patient["afp"])}
    values["rad-score"] = sum(float(row["Coefficient"]) * values[row["Term"]] for row in table(study, "rad_score"))
    assert values["rad-score"] == pytest.approx(float(explanation(study, "001")["rad-score"]))
    terms = {row["Term"]: float(row["Coefficient"]) for row in table(study, "formula")}
    total = 0
    for term, coefficient in terms.items():
        is_patients_category = term.endswith(f"={patient[CAUSE]}")
        total += coefficient * values.get(term, float(is_patients_category))
    assert expit(total) == pytest.approx(expected)

    scales = {}
    for row in table(study, "nomogram"):
        scales.setdefault(row["variable"], {})[row["value"].removeprefix("'=")] = float(row["points"])
    chances = scales.pop("Probability")
    causes = scales.pop(CAUSE)
    points = 0
    for name, marks in scales.items():
        scale = np.log10 if name == "afp" else np.array
        ticks = np.array(list(marks), float)
        points += np.interp(scale(values[name]), scale(ticks), list(marks.values()))
        assert all(len(f"{tick:g}".strip("-0.").replace(".", "")) <= 2 for tick in ticks)
    points += causes[patient[CAUSE].removeprefix("=")]
    line = np.polyfit(list(chances.values()), logit(np.array(list(chances), float)), 1)
    assert expit(np.polyval(line, points)) == pytest.approx(expected)


def test_both_entries_have_the_same_rad_score_and_no_survival_column(study):
    within, alone = (
        {row["Term"]: float(row["Coefficient"]) for row in table(study, name)}
        for name in ("rad_score", "formula_lasso_logistic")
    )
    assert within == pytest.approx(alone) and {"f_0", "f_1"} <= within.keys()
    assert "f_months" not in read_json(study / "bundle/config.json")["inputs"]["features"]


def test_a_contribution_is_the_coefficient_times_the_distance_from_the_typical_value(study):
    (age,) = (row for row in table(study, "formula") if row["Term"] == "age")
    expected = float(age["Coefficient"]) * (patients(4, 1)[1]["age"] - float(age["Value if empty"]))
    assert float(explanation(study, "001")["contribution: age"]) == pytest.approx(expected)
    assert float(explanation(study, "000")["contribution: age"]) == 0
    assert next(row for row in table(study, "importance") if row["Entry"] == "lasso_logistic")["Input"] in (
        "f_0",
        "f_1",
    )


def test_survival_is_by_the_label_and_by_each_held_out_class(study):
    rows = {row["group"]: row for row in table(study, "survival")}
    assert list(rows["label"])[:6] == ["endpoint", "group", "hazard_ratio", "ci_low", "ci_high", "logrank_p"]
    assert set(rows) == {"label", "score:reader", *ENTRIES} and float(rows["label"]["hazard_ratio"]) > 1.3
    called = {row["Divided by"]: row["Positive"] for row in table(study, "survival_table")}
    for row in table(study, "confusion"):
        assert int(re.split("[/;]", called[row["Entry"]])[1]) == float(row["TP"]) + float(row["FP"])


def test_the_manuscript_has_real_tables_and_the_checklists_claim_only_what_ran(study):
    files = study / "runs/test/report_files"
    document = docx.Document(files / "manuscript.docx")
    best = read_json(study / "runs/test/results.json")["entries"][0]
    text = "\n".join(paragraph.text for paragraph in document.paragraphs)
    cells = {cell.text for word_table in document.tables for cell in word_table._cells}
    assert f"an AUC of {best['auc']:.3f}" in text and "[AUTHOR:" in text and "log10(afp)" in cells
    assert "ComBat" not in text and "registered" not in text and "</script><b>cause" in "".join(cells)
    assert len(document.inline_shapes) == len(set(re.findall(r"Figure \d+", text)))
    assert len(document.tables) == len(set(re.findall(r"Table \d+", text)))
    status = {
        name: {r["item"]: r["status"] for r in table(study, f"checklist_{name}")}
        for name in ("clear", "metrics", "tripod")
    }
    assert [len(items) for items in status.values()] == [58, 30, 52]
    assert [status["metrics"][item] for item in ("14", "15", "22", "27")] == ["author", "covered", "covered", "author"]
    assert (status["clear"]["22"], status["tripod"]["22"]) == ("author", "covered")
    for checklist in status:
        places = " ".join(row["where"] for row in table(study, f"checklist_{checklist}"))
        assert all((files / name).exists() for name in re.findall(r"\w+\.(?:csv|png)", places))
    with zipfile.ZipFile(files / "manuscript.docx") as archive:
        public = [archive.read("word/document.xml"), *(path.read_bytes() for path in files.iterdir())]
    assert not any(private in content for content in public for private in (b"secret-", b"erdheim"))


def test_report_draws_chosen_entries_under_their_names_and_changes_no_figure(study, tmp_path):
    names = ["combined_logistic=Combined = best", "afp=AFP (ng/mL)"]
    page = report(
        study / "runs/test", ["combined_logistic", "score:reader"], names, ["pdf", "tiff"], tmp_path / "paper"
    )
    text = page.read_text()
    files = page.with_name("report_files")
    assert "Combined = best" in text and "log10(AFP (ng/mL))" in text and "2 are shown" in text
    assert "lasso_logistic" not in text and "combined_logistic" not in text
    (pair,) = read_rows(files / "differences.csv")
    assert pair["Holm p"] in [row["Holm p"] for row in table(study, "differences")] and pair["Holm p"] != pair["p"]
    with Image.open(files / "roc_overlaid.tiff") as picture:
        assert (picture.mode, picture.info["dpi"], round(picture.width / 600 * 25.4)) == ("RGB", (600, 600), 85)
    assert (files / "nomogram.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(InputError, match=r"(?s)no entry 'combined'.*did you mean 'afp'"):
        report(study / "runs/test", ["combined"], ["afpp=x"])
    with pytest.raises(InputError, match="two things would be called"):
        report(study / "runs/test", [], ["combined_logistic=lasso_logistic"])


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
def test_the_calculator_gives_predicts_probability_and_the_report_opens_with_one_screen(study, tmp_path):
    write_calculator(str(study / "bundle"), tmp_path / "calculator.html")
    patient = {key.replace("\x0b", ""): str(value).replace(".", ",") for key, value in patients(4, 1)[2].items()}
    fill = f"""
        for (const field of document.querySelectorAll("input, select")) {{
            const value = {patient}[field.previousElementSibling.textContent.trim()];
            field.value = field.options ? [...field.options].find(option => option.text == value).value : value;
        }}
        dispatchEvent(new Event("input")), Number(document.querySelector("output").dataset.probability)
    """
    with chromium(tmp_path / "profile") as tab:
        for page in (tmp_path / "calculator.html", study / "runs/test/report_files/calculator.html"):
            assert [url for url in tab.open(page) if not url.startswith("data:")] == [page.as_uri()]
            assert tab.evaluate(fill) == pytest.approx(predicted(study)[2])
            assert tab.evaluate("!document.querySelector('b') && document.body.innerText.includes('research only')")
        for width, height, media in ((1280, 720, "screen"), (375, 667, "screen"), (718, 1047, "print")):
            tab.call(
                "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False
            )
            tab.call("Emulation.setEmulatedMedia", media=media)
            tab.open(study / "runs/test/report.html")
            assert tab.evaluate("document.querySelector('dl').getBoundingClientRect().bottom <= innerHeight")
            assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert "score:reader: AUC difference" in tab.evaluate("document.querySelector('dl').innerText")


def test_the_odds_ratios_and_survival_of_a_real_cohort_are_the_published_references(data):
    rows = read_rows(data / "hcc_recurrence/cohort.csv")
    write_rows("cohort.csv", rows)
    path, draft = write_draft(Path("cohort.csv"))
    assert draft.survival == [("RFS", "Recurrence"), ("OS", "Death")]
    four = 'clinical = ["Age", "AFP", "Tumorsize", "Tumormultiplicity"]\nfolds = 2\nrepeats = 1'
    path.write_text(re.sub(r"(?s)clinical = \[.*?\]", four, path.read_text()).replace("CHOOSE A COLUMN", "Number"))
    harness.run("combined_logistic", benchmark=path, out="run", jobs=1)
    run = StoredRun.read(Path("run"))
    variables = run.entries["combined_logistic"].final_model.variables
    ratios = {variable.term.label(): odds_ratio(variable.adjusted)[:3] for variable in variables}
    assert ratios["Age"] == pytest.approx([1.0170, 0.9885, 1.0464], abs=1e-4)
    assert ratios["Tumorsize"] == pytest.approx([1.4067, 0.6568, 3.0129], abs=1e-4) and len(ratios) == 4
    assert groupings(run)["Recurrence"][0].comparison == pytest.approx([1.61945, 1.07645, 2.43638, 0.020866], rel=1e-4)


@pytest.mark.parametrize(
    ("change", "keys", "kind", "row", "column"),
    [
        ({"died": "2"}, KEYS, UNCLEAR_EVENT, 2, "died"),
        ({"f_months": -1}, KEYS, NEGATIVE_TIME, 2, "f_months"),
        ({}, KEYS.replace('"age"', '"Died"'), FORBIDDEN_COLUMN, None, "Died"),
    ],
)
def test_unclear_follow_up_is_refused(change, keys, kind, row, column):
    first, *others = patients(24, 0)
    file = BenchmarkFile.open(write_benchmark(".", [first | change, *others], keys, TABLES))
    with pytest.raises(InputError) as refusal:
        harness.run("combined_logistic", benchmark=file.path)
    assert (kind, row, column) in [(problem.kind, problem.row, problem.column) for problem in refusal.value.details]


@pytest.mark.parametrize("title", ["Survival", "RFS censored", "Recurrence-free", "生存"])
def test_yes_under_a_title_that_can_mean_no_event_must_be_explained(title):
    rows = [row | {title: "yes" if row["died"] == "Alive" else "no"} for row in patients(24, 0)]
    tables = f'[survival]\ntime = "f_months"\nevent = "{title}"\n'
    with pytest.raises(InputError) as refusal:
        harness.run("tumour_size", benchmark=write_benchmark(".", rows, KEYS, tables))
    assert (UNCLEAR_EVENT, title) in [(problem.kind, problem.column) for problem in refusal.value.details]
    done = cli("check", "--benchmark", write_benchmark(".", rows, KEYS, f'{tables}positive = "no"'))
    assert f"happened to {sum(row['died'] == 'Dead' for row in rows)} of 24" in done.stdout
