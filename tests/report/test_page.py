"""The page of a made-up run, with its exported figures and tables."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from harness.files import read_json
from harness.privacy import without_paths
from harness.report.document import charts
from harness.report.document.sections import differences, discrimination, summary
from tests.helpers import read_rows
from tests.report.browser import CHROMIUM, chromium
from tests.report.folders import CHINESE, HOSTILE, drawn, entry, patients, unscored, write_run

PEOPLE = patients()
RECORDS = [
    {"selected_features": ["age", *more], "block_weights": {"rim": weight}, "said": "secret-1"}
    for more, weight in ((["cause=erdheim-chester"], 1), (["cause=hbv"], 2), ([], 6))
]
ENTRIES = [
    entry("mine", PEOPLE, 2.5, RECORDS, title=HOSTILE, citation="Doe 2020", settings={"atlas": "/home/me/a.nii"}),
    entry("tumour_size", PEOPLE, 0.5),
    unscored("broken", "failed", "KeyError: 'erdheim-chester'"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return drawn(write_run(tmp_path_factory.mktemp("run"), PEOPLE, ENTRIES))


def table(run, name):
    return read_rows(run / "report_files" / f"{name}.csv")


def svg_text(path):
    return [element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def test_every_figure_and_table_is_exported_and_synthetic_figures_say_so(run):
    page = (run / "report.html").read_text()
    files = run / "report_files"
    figures = sorted(files.glob("*.svg"))
    assert len(figures) == page.count("<img") == 19
    for path in figures:
        assert any(text.startswith("SYNTHETIC DATA") for text in svg_text(path))
        with Image.open(path.with_suffix(".png")) as picture:
            assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert set(re.findall(r"\w+\.csv", page)) == {path.name for path in files.glob("*.csv")}
    assert "Doe 2020" in page and "numpy 2.0.1" in page and "130 synthetic patients (61 positive)" in page
    assert "stratified by label and site" in page


def test_nothing_points_to_a_patient_or_a_disk(run):
    for path in (run / "report.html", *run.glob("report_files/*.csv"), *run.glob("report_files/*.svg")):
        text = re.sub(r'base64,[^"]*', "", path.read_text())
        for private in ("secret-", "erdheim", "seen by", "tiny clinic", "/home/me", str(run)):
            assert private not in text, path
    assert "104.8" not in (run / "report_files/cohort_by_label.csv").read_text()
    assert {row["(other sites) (n = 1)"] for row in table(run, "cohort_by_site")} == {"withheld", "0"}


@pytest.mark.parametrize("path", ["/data/li wei/ct.nii", "C:\\\\scans\\\\a", "~/x", "../x"])
def test_paths_are_removed_but_not_dois_or_repositories(path):
    kept = 'doi:10.3390/app13031371, timm/resnet18, "https://x.org/y", 1 / 2'
    assert without_paths(f'a = "{path}", {kept}') == f'a = "(a path)", {kept}'


def test_users_text_stays_text(run):
    page = (run / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    texts = svg_text(run / "report_files/auc_by_site.svg")
    assert CHINESE in texts and HOSTILE.replace(" ", "") in "".join(texts).replace(" ", "")
    assert "'=hcv" in [row["Value"] for row in table(run, "cohort_by_label")]


def test_the_roc_curves_and_runtime_agree_with_the_results(run):
    for row in read_json(run / "results.json")["entries"][:2]:
        points = [r for r in table(run, "roc") if r["Entry"] == row["name"]]
        y, x = ([float(point[key]) for point in points] for key in ("Sensitivity", "1 − specificity"))
        assert np.trapezoid(y, x) == pytest.approx(row["auc"], abs=1e-12)
        assert abs(row["auc"] - row["pooled_delong"]["auc"]) > 0.005
    assert [table(run, "runtime")[0][f"{part} (s)"] for part in ("Prepare", "Train", "Predict")] == [
        "65.0",
        "6.0",
        "32.5",
    ]


def test_subgroups_and_external_patients_are_scored_apart(run):
    def auc(people):
        return roc_auc_score([p["label"] for p in people], [ENTRIES[0]["probabilities"][p["patient"]] for p in people])

    sites = {row["Site"]: row for row in table(run, "auc_by_site") if row["Entry"] == "mine"}
    sizes = {row["Size"]: row for row in table(run, "auc_by_size") if row["Entry"] == "mine"}
    assert set(sites) == {HOSTILE, CHINESE, "c", "(other sites)"}
    assert (sites["c"]["AUC"], sites["c"]["Patients"], sites["(other sites)"]["Positive"]) == ("", "9", "")
    for row, belongs in (
        (sites[CHINESE], lambda p: p["site"] == CHINESE),
        (sizes["3 cm or less"], lambda p: p["diameter_mm"] <= 30),
    ):
        folds = [[p for p in PEOPLE if belongs(p) and p["fold"] == fold] for fold in range(3)]
        assert float(row["AUC"]) == pytest.approx(np.mean([auc(people) for people in folds]))
        assert int(row["Patients"]) == sum(len(people) for people in folds)
    assert float(table(run, "external_auc")[0]["AUC"]) == pytest.approx(auc(PEOPLE[130:]))
    for name, total in (("confusion", 130), ("external_confusion", 30)):
        assert sum(float(table(run, name)[0][key]) for key in ("TP", "FP", "FN", "TN")) == total
    assert [int(row["Patients"]) for row in table(run, "flow")] == [163, 3, 160, 130, 30]


def test_the_cohort_table_counts_missing_values(run):
    rows = table(run, "cohort_by_label")
    index = [row["Variable"] for row in rows].index("age")
    assert list(rows[index + 1].values())[1:5] == ["missing", "3", "1", "2"]
    ages = [p["clinical"]["age"] for p in PEOPLE[4:130] if p["label"]]
    assert float(rows[index]["Positive (n = 61)"].split()[0]) == pytest.approx(np.median(ages), abs=0.005)


def test_what_the_models_used(run):
    (stability,) = table(run, "selection_stability")
    (weight,) = table(run, "weights")
    assert [float(value) for value in list(stability.values())[1:]] == pytest.approx([3, 2, 3, 1, (1 / 3 + 1) / 3])
    assert (float(weight["Mean"]), float(weight["SD"])) == pytest.approx((3, 7**0.5))
    assert [row["Feature"] for row in table(run, "top_selected_features")] == [
        "age",
        "cause=(a rare value)",
        "cause=hbv",
    ]


def test_the_plain_words_and_the_differences_sign(run):
    (pair,) = read_json(run / "results.json")["comparisons"]
    page = (run / "report.html").read_text()
    se = (pair["ci_high"] - pair["ci_low"]) / 3.92
    assert f"could detect is about {2.8016 * se:.2f} " in page
    assert "beat tumour size, after Holm&#39;s correction: mine." in page
    for name, sign in (("size", "+"), ("best", "-")):
        texts = svg_text(run / f"report_files/difference_from_{name}.svg")
        assert any(text.startswith(f"{sign}{pair['difference']:.3f}") for text in texts)


def test_a_run_with_no_scored_entry_still_describes_the_cohort(tmp_path):
    entries = [unscored("a", "failed", "x"), unscored("b", "skipped", "the cohort has no masks")]
    page = (drawn(write_run(tmp_path, PEOPLE, entries, synthetic=False)) / "report.html").read_text()
    assert (page.count("<img"), "the cohort has no masks" in page, "Synthetic" in page) == (1, True, False)
    assert not any("SYNTHETIC" in text for text in svg_text(tmp_path / "report_files/flow.svg"))


def test_thirty_long_names_do_not_collide(tmp_path):
    entries = [entry(f"an_entry_with_a_long_name:and_a_variant_{i}", PEOPLE, i / 10) for i in range(30)]
    run = write_run(tmp_path, PEOPLE, entries)
    with charts.house_style():
        for chart in (next(discrimination.blocks(run)), list(differences.blocks(run))[1]):
            chart.figure.draw_without_rendering()
            boxes = [text.get_window_extent() for text in chart.figure.axes[0].get_yticklabels()]
            assert len(boxes) >= 29 and all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)
    assert "after correcting for 435 pairs" in " ".join(next(summary.blocks(run)))


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
def test_chromium_renders_the_page_without_a_request(run, tmp_path):
    (tmp_path / "control.html").write_text('<img src="beside.png">')
    with chromium(tmp_path / "profile") as tab:
        assert (tmp_path / "beside.png").as_uri() in tab.open(tmp_path / "control.html")
        requests = tab.open(run / "report.html")
        assert [url for url in requests if not url.startswith("data:")] == [(run / "report.html").as_uri()]
        assert tab.evaluate("[...document.images].filter(i => i.naturalWidth > 100 && i.height > 100).length") == 19
        assert tab.evaluate("document.scripts.length") == 0
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        text = tab.evaluate("document.body.innerText")
        assert HOSTILE in text and CHINESE in text
