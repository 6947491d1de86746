"""Thresholds, and external patients through `external_sites` and `evaluate`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.commands.predict import predict
from harness.stats.delong import placements, two_sided_p
from tests.helpers import (
    MEAN_DIFFERENCE,
    cli,
    clinical_rows,
    evaluate,
    read_rows,
    request,
    train,
    write_benchmark,
    write_entry,
)

LOW = MEAN_DIFFERENCE.replace("lambda s: 1 /", "lambda s: 0.2 /")
REVERSED = MEAN_DIFFERENCE.replace("np.exp(-(", "np.exp((")
KEYS = 'clinical = ["age", "afp"]\nfolds = 2\nsite = "site"'
READER = '[scores]\nreader = "rating"'


def patients():
    """Sites B and C are external. D has no positive patient."""
    sites = "A" * 40 + "B" * 20 + "C" * 20 + "D" * 5
    rows = [
        row | {"site": site, "rating": i * 7 % 5}
        for i, (row, site) in enumerate(zip(clinical_rows(85), sites, strict=True))
    ]
    return [row | {"mvi": 0} if row["site"] == "D" else row for row in rows]


def with_sites(keys=""):
    return write_benchmark(".", patients(), f'{KEYS}\nexternal_sites = ["B", "C", "D"]\n{keys}', READER)


def looks(*entries, out="run", **options):
    external = harness.run(entries, benchmark="benchmark.toml", out=out, **options)["external"]
    return external["looks"], external["models_scored"]


def test_a_model_whose_probabilities_are_all_low_still_has_a_sensitivity():
    benchmark = write_benchmark(".", clinical_rows(80), 'clinical = ["afp"]')
    (row,) = harness.run(write_entry("low", LOW), benchmark=benchmark, out="run")["entries"]
    assert (row["at_half"]["sensitivity"], row["at_half"]["ppv"]) == (0, None)
    assert row["threshold"] < 0.2 and row["sensitivity"] + row["specificity"] > 1.2
    assert all(low < row[rate] < high for rate, (low, high) in row["intervals"].items()) and len(row["intervals"]) == 7
    benchmark = write_benchmark(".", clinical_rows(80), 'clinical = ["afp"]\ntarget_sensitivity = 0.95')
    (keen,) = harness.run("low", benchmark=benchmark, out="run")["entries"]
    assert keen["sensitivity"] >= 0.9 and keen["specificity"] < row["specificity"]


def test_a_bundle_keeps_the_runs_threshold_and_predict_gives_the_class():
    entry = write_entry("zoo/low", LOW)
    benchmark = with_sites()
    results = harness.run(entry, benchmark=benchmark, repeats=2)
    threshold = train(entry, benchmark, "bundle").config.threshold.value
    of_the_run = next(row["threshold"] for row in results["external"]["entries"] if row["name"] == "low")
    assert threshold == pytest.approx(of_the_run)
    predict(request(benchmark), Path("p.csv"))
    rows = read_rows("p.csv")
    assert [row["class"] for row in rows] == [str(int(float(row["probability"]) >= threshold)) for row in rows]
    assert {row["class"] for row in rows} == {"0", "1"}
    assert cli("train", entry, "--benchmark", benchmark, "--out", "by-hand", "--threshold", 0.3).returncode == 0
    assert json.loads(Path("by-hand/config.json").read_text())["threshold"]["value"] == 0.3


def test_too_few_patients_for_folds_give_a_bundle_without_a_threshold():
    benchmark = write_benchmark(".", clinical_rows(6), 'clinical = ["afp"]')
    assert train(write_entry("zoo/own"), benchmark, "bundle").config.threshold is None
    new = write_benchmark("new", clinical_rows(12, seed=1), 'clinical = ["afp"]')
    predict(request(new), Path("p.csv"))
    assert "class" not in read_rows("p.csv")[0]
    (row,) = evaluate(request(new), "evaluation").entries
    assert row.threshold == 0.5 and "no threshold" in row.notes[-1]


@pytest.mark.thorough
def test_external_sites_and_evaluate_give_the_same_tests_for_each_site():
    entries = [write_entry("zoo/good"), write_entry("zoo/bad", REVERSED)]
    benchmark = with_sites()
    results = harness.run(entries, benchmark=benchmark, out="run", report=True)
    external = results["external"]
    rows = read_rows("run/external_predictions.csv")
    assert [row["name"] for row in external["entries"]] == [row["name"] for row in results["entries"]]
    assert [(s["site"], s["patients"], len(s["entries"])) for s in external["sites"]] == [
        ("B", 20, 3),
        ("C", 20, 3),
        ("D", 5, 0),
    ]

    def placements_of(entry, patient_numbers):
        chosen = [row for row in rows if row["entry"] == entry and int(row["patient"][5:]) in patient_numbers]
        labels, probabilities = np.array([(row["label"], row["probability"]) for row in chosen], float).T
        return placements(labels, probabilities)

    for figures, patient_numbers in ((external, range(40, 85)), (external["sites"][1], range(60, 80))):
        for pair in figures["comparisons"]:
            difference = placements_of(pair["first"], patient_numbers) - placements_of(pair["second"], patient_numbers)
            assert pair["p"] == pytest.approx(two_sided_p(difference.auc / np.sqrt(difference.variance)))

    for entry in entries:
        train(entry, benchmark, f"bundles/{entry.name}")
    abroad = write_benchmark("abroad", patients()[40:], KEYS, READER)
    done = cli("evaluate", "bundles/good", "bundles/bad", "--benchmark", abroad, "--out", "evaluation", "--report")
    assert done.returncode == 0, done.stderr
    evaluated = json.loads(Path("evaluation/results.json").read_text())
    for ours, theirs in zip((evaluated, *evaluated["sites"][:2]), (external, *external["sites"][:2]), strict=True):
        by_name = [{row["name"]: row for row in figures["entries"]} for figures in (ours, theirs)]
        for name, key in (("good", "sensitivity"), ("bad", "intervals"), ("score:reader", "ci_low")):
            assert by_name[0][name][key] == by_name[1][name][key]
        assert sorted(p["p"] for p in ours["comparisons"]) == pytest.approx(
            sorted(p["p"] for p in theirs["comparisons"])
        )
    # No other patients were there to choose the reader's threshold.
    assert evaluated["entries"][2]["sensitivity"] is None
    drawn = [
        {path.name for path in Path(folder, "report_files").glob("external_*")} for folder in ("run", "evaluation")
    ]
    assert drawn[0] == drawn[1] > {"external_differences_by_site.csv", "external_roc.png", "external_calibration.svg"}
    assert all(
        "case-0" not in Path("evaluation", n).read_text() for n in ("report.html", "results.json", "evaluation.md")
    )


def test_every_new_look_at_the_external_patients_is_counted():
    with_sites()
    good = write_entry("good")
    bad = write_entry("bad", REVERSED)
    assert looks(good) == looks(good) == (1, 2)
    assert looks(bad) == (2, 3)
    write_entry("good", LOW)
    assert looks(good, seed=1) == (3, 4)  # The folder starts afresh, but the count does not.
    assert "looked at 3 times" in Path("run/leaderboard.md").read_text()
    assert looks(write_entry("third"), out="elsewhere") == (4, 5)
    shutil.rmtree(".mvi-zoo-cache")
    assert looks(good, seed=1) == (3, 4)
    with_sites("target_sensitivity = 1")
    assert looks(good, seed=1)[0] == 4


def test_a_reader_who_says_yes_or_no_keeps_their_own_rates():
    rows = [row | {"rating": "yes" if i % 8 in (0, 1, 3, 5) else "no"} for i, row in enumerate(clinical_rows(40))]
    benchmark = write_benchmark(".", rows, 'clinical = ["afp"]\ntarget_sensitivity = 0.95', READER)
    in_run = next(r for r in harness.run(write_entry("zoo/own"), benchmark=benchmark)["entries"] if not r["fitted"])
    train("own", write_benchmark("other", clinical_rows(seed=1), 'clinical = ["afp"]'), "bundle")
    evaluated = dict(evaluate(request(benchmark), "evaluation", allow_equal_rows=True).entries[1])
    assert {(row["sensitivity"], row["specificity"]) for row in (in_run, evaluated)} == {(0.75, 0.75)}


def test_a_card_quotes_no_run_on_other_columns_and_no_rates_of_another_rule():
    def card(name, keys="", column="afp"):
        benchmark = write_benchmark(
            ".", clinical_rows(), f'clinical = ["age", "afp"]\n{keys}', f'[clinical_sets]\nlab = ["{column}"]'
        )
        if name == "run":
            return harness.run(f"{write_entry('own')}:lab", benchmark=benchmark)["entries"][0]
        return train("own:lab", benchmark, name).config.cross_validation

    row = card("run")
    same = card("same")
    keen = card("keen", "target_sensitivity = 0.95")
    assert (same.auc, same.specificity, keen.auc, keen.specificity) == (
        row["auc"],
        row["specificity"],
        row["auc"],
        None,
    )
    assert card("other", column="age") is None


def test_evaluate_counts_its_looks_over_folders():
    new = write_benchmark("new", clinical_rows(12, seed=1), 'clinical = ["age", "afp"]')
    for number, (name, code) in enumerate({"good": MEAN_DIFFERENCE, "bad": REVERSED}.items(), 1):
        train(
            write_entry(f"zoo/{name}", code), write_benchmark(".", clinical_rows(), 'clinical = ["afp"]'), name + "-w"
        )
        assert evaluate(request(new, name + "-w"), f"evaluation-{name}").looks == number
