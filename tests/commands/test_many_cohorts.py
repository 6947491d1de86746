"""A folder of benchmarks, and `compare`."""

import json
import shutil
from pathlib import Path

import pytest
from scipy import stats

import harness
from harness.cohort.spreadsheet.table import UNREADABLE_TABLE
from harness.commands.compare import UNUSABLE_RESULTS, compare, read_results
from harness.commands.run import REPEATED_BENCHMARK_NAME
from harness.entries.selection import UNKNOWN_ENTRY
from harness.errors import InputError
from harness.results.comparison import TOO_FEW_COHORTS, compare_runs
from tests.helpers import MEAN_DIFFERENCE, cli, clinical_cohort, clinical_rows, refused, write_entry

AUCS = {
    "a": [0.80, 0.70, 0.61, 0.90, 0.74],
    "b": [0.78, 0.72, 0.61, 0.87, 0.72],
    "c": [0.60, 0.52, 0.40, 0.71, 0.57],
}


def suite(names=("north", "south")):
    for seed, name in enumerate(names):
        file = clinical_cohort(f"suite/{seed}", clinical_rows(24 + 2 * seed, seed))
        file.write_text(file.read_text().replace('"test"', f'"{name}"'))


def stored(name, patients, aucs, **more):
    rows = [{"name": n, "status": "skipped" if auc is None else "ok", "auc": auc} for n, auc in aucs.items()]
    results = {"format": 1, "benchmark": name, "outcome": "x | <b>", "synthetic": False, "patients": patients}
    path = Path(f"{len(list(Path().glob('*.json')))}.json")
    path.write_text(json.dumps(results | {"positives": 20, "entries": rows} | more))
    return path


def cohorts(aucs=AUCS):
    by_cohort = [dict(zip(aucs, column, strict=True)) for column in zip(*aucs.values(), strict=True)]
    return [stored(f"cohort {i}", 50 + i, scored) for i, scored in enumerate(by_cohort)]


def figures(comparison):
    return {row.name: (row.mean_auc, row.mean_rank, row.wins, row.tied_with_best) for row in comparison.entries}


@pytest.mark.thorough
def test_a_folder_runs_each_benchmark_as_it_would_alone_and_a_failure_stays_in_its_cohort():
    suite()
    picky = write_entry("picky", MEAN_DIFFERENCE.replace("    x = ", "    assert len(train.labels) == 12\n    x = "))
    entries = [write_entry("good"), write_entry("bad", MEAN_DIFFERENCE.replace("np.exp(-(", "np.exp((")), picky]
    assert cli("run", *entries, "--benchmark", "suite", "--out", "out").returncode == 1
    together = harness.run(entries, benchmark="suite", out="out")
    assert [[row["status"] for row in results["entries"]] for results in together.values()] == [
        ["ok"] * 3,
        ["ok", "ok", "failed"],
    ]
    harness.run(entries, benchmark="suite/1/benchmark.toml", out="alone/south")
    assert Path("alone/south/predictions.csv").read_text() == Path("out/south/predictions.csv").read_text()

    for _ in range(2):
        done = cli("compare", *Path("out").glob("[!.]*"), "--out", "out/all")
        assert done.returncode == 0, done.stderr
    assert [row["name"] for row in json.loads(Path("out/all/comparison.json").read_text())["entries"]] == [
        "good",
        "bad",
        "picky",
    ]
    assert {path.suffix for path in Path("out/all").glob("[!.]*")} == {".json", ".md", ".png", ".svg"}
    assert len(compare([Path("out")], Path("again")).cohorts) == 2


def test_the_problems_of_all_benchmarks_are_listed_before_any_runs():
    suite(("north", "NORTH", "west"))
    Path("suite/2/cohort.csv").unlink()
    with pytest.raises(InputError) as error:
        harness.run([write_entry("good"), "no_such_entry"], benchmark="suite", out="out")
    assert [problem.kind for problem in error.value.details] == [
        UNKNOWN_ENTRY,
        REPEATED_BENCHMARK_NAME,
        UNREADABLE_TABLE,
    ]
    assert not list(Path("out").rglob("results.json"))


def test_the_figures_worked_by_hand():
    found = compare(cohorts(), Path("out"))
    assert figures(found) == {
        "a": (pytest.approx(0.75), pytest.approx(1.3), 3.5, True),
        "b": (pytest.approx(0.74), pytest.approx(1.7), 1.5, True),
        "c": (pytest.approx(0.56), 3, 0, False),
    }
    expected = stats.ttest_rel(AUCS["c"], AUCS["a"]).confidence_interval()
    assert (found.entries[2].ci_low, found.entries[2].ci_high) == pytest.approx(tuple(expected))
    for entry in found.entries[1:]:
        one_sided = stats.ttest_rel(AUCS[entry.name], AUCS["a"], alternative="less").confidence_interval(1 - 0.05 / 2)
        assert (entry.bound, entry.bound_against) == (pytest.approx(one_sided.high), "a")
        assert f"{one_sided.high:+.3f} (a)" in Path("out/comparison.md").read_text()
    assert found.best == "a"
    assert r"x \| \<b\>" in Path("out/comparison.md").read_text()


def test_an_entry_gains_nothing_by_skipping_the_hard_cohorts():
    found = compare(cohorts(AUCS | {"easy": [0.79, None, None, 0.87, None], "never": [None] * 5}), Path("out"))
    assert figures(found) == figures(compare(cohorts(), Path("plain"))) | {
        "easy": (pytest.approx(0.83), None, None, None)
    }
    assert found.entries[-1].difference_from_best == pytest.approx(-0.02)
    assert found.entries[-1].ci_low is None
    assert "too few cohorts for a rank" in Path("out/comparison.md").read_text()
    assert "compare: easy. No result on cohort 1, cohort 2" in found.notes[0] and "never" in found.notes[1]


def ranking(aucs):
    return compare_runs([read_results(path) for path in cohorts(aucs)])


def test_an_entry_that_lacks_one_cohort_and_wins_all_the_others_is_the_best():
    weak = [0.60, 0.62, 0.58, 0.61, 0.63, 0.59, 0.60, 0.64, 0.57, 0.61]
    found = ranking({"weak": weak, "size": [0.55] * 10, "good": [None, *[0.78] * 9]})
    assert (found.best, [entry.tied_with_best for entry in found.entries]) == ("good", [True, False, False])
    assert found.entries[1].difference_from_best == pytest.approx(sum(weak[1:]) / 9 - 0.78)


def test_one_large_gap_does_not_outweigh_nine_defeats():
    found = ranking({"steady": [0.71] * 9 + [0.5], "lucky": [0.70] * 9 + [0.9]})
    assert found.best == "steady"


def test_an_entry_is_not_crowned_while_one_with_too_few_cohorts_beats_it():
    found = ranking(AUCS | {"good": [0.9, 0.9, 0.9, 0.95, None]})
    assert (found.best, found.entries[0].name, found.entries[0].tied_with_best) == (None, "a", None)
    assert "good has a higher AUC on 4 of the 4" in found.notes[0]


def test_entries_that_beat_each_other_in_a_circle_have_no_best():
    high, low, lacking = [0.8, 0.81, 0.79, 0.8, 0.82], [0.6] * 5, [None] * 5
    found = ranking({"a": high + lacking + low, "b": low + high + lacking, "c": lacking + low + high})
    assert (found.best, [entry.tied_with_best for entry in found.entries]) == (None, [False] * 3)


def test_entries_that_never_met_have_no_best():
    high, lacking = [0.8, 0.81, 0.79, 0.8, 0.82], [None] * 5
    found = compare(cohorts({"ct": high + lacking, "mr": lacking + high, "size": [0.6] * 10}), Path("out"))
    assert (found.best, [entry.tied_with_best for entry in found.entries]) == (None, [True, True, False])
    assert found.entries[1].difference_from_best is None


def test_four_cohorts_give_an_order_but_no_interval_and_no_verdict():
    found = compare(cohorts({name: aucs[:4] for name, aucs in AUCS.items()}), Path("out"))
    assert [(entry.name, entry.mean_rank) for entry in found.entries] == [("a", 1.375), ("b", 1.625), ("c", 3)]
    assert {(entry.ci_low, entry.bound, entry.tied_with_best) for entry in found.entries} == {(None, None, None)}
    assert found.best is None and "95% CI" not in Path("out/comparison.md").read_text()


@pytest.mark.parametrize("name", ["cohort 0", "renamed"])
def test_two_outcomes_of_one_cohort_stay_apart(name):
    other = stored(name, 50, {"a": 0.80, "d": 0.7}, outcome="recurrence")
    found = compare_runs([read_results(path) for path in (*cohorts(), other)])
    assert [cohort.runs for cohort in found.cohorts] == [1] * 6


def test_a_cohort_that_only_one_entry_could_run_on_is_left_out_by_name():
    found = compare([*cohorts(), stored("clinical", 99, {"c": 0.99, "a": None})], Path("out"))
    assert figures(found) == figures(compare(cohorts(), Path("plain")))
    assert "Left out" in found.notes[0] and "clinical" in found.notes[0]


@pytest.mark.parametrize("name", ["Cohort 0", "renamed"])
def test_a_cohort_that_appears_twice_counts_once(name):
    found = compare([*cohorts(), stored(name, 50, {entry: aucs[0] for entry, aucs in AUCS.items()})], Path("out"))
    assert figures(found) == figures(compare(cohorts(), Path("plain")))
    assert "counts once" in found.notes[0]


def test_two_hospitals_may_give_their_cohorts_one_name_and_synthetic_data_is_marked():
    found = compare([*cohorts(), stored("cohort 0", 300, {"a": 0.7, "b": 0.6, "c": 0.5}, synthetic=True)], Path("out"))
    assert len(found.cohorts) == 6 and "different sizes" in found.notes[0]
    assert all("synthetic" in Path(f"out/comparison.{kind}").read_text().lower() for kind in ("md", "svg"))


def test_a_renamed_cohort_with_other_folds_is_at_least_named():
    found = compare([*cohorts(), stored("again", 50, {"a": 0.79, "b": 0.77, "c": 0.61})], Path("out"))
    assert found.notes[0].startswith("again, cohort 0 have the same")


def test_results_of_the_first_release_compare():
    shutil.copytree(Path(__file__).parents[1] / "released/7f3a067", "old", ignore=shutil.ignore_patterns("bundles"))
    found = compare([Path("old/run-images"), Path("old/run-table")], Path("out"))
    assert {row.name for row in found.entries if row.mean_rank} == {"clinical_logistic", "radiomics_logistic"}


def test_what_cannot_be_compared_is_named():
    first = cohorts()[0]
    Path("cut.txt").write_text("{")
    with refused(UNUSABLE_RESULTS, match=r"(?s)cut\.txt: not the.*absent: No such.*newer", file=Path("cut.txt")):
        compare([first, Path("cut.txt"), Path("absent"), stored("x", 9, {}, format=99)], Path("out"))
    with refused(TOO_FEW_COHORTS, match="given 2 times"):
        compare([first, first], Path("out"))
