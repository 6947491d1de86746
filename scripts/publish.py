"""Runs the public cohorts, and writes benchmarks/results and leaderboard.md. Run: make published DATA=FOLDER

DATA holds a folder for each cohort: see docs/public-data.md. Without it, only leaderboard.md is written again.
Runs that take long are made only when they are named after DATA, as in `paper/phantom`, and are marked with their
commit. The script ends with a list of the rows whose AUC has moved, since a method must not become worse unnoticed.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import harness
from harness import version
from harness.commands.compare import read_results
from harness.files import json_text, read_json, write_file
from harness.report import markdown
from harness.results.comparison import compare_runs
from harness.results.schema import Results

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
RUNS = ROOT / "runs"

SYNTHETIC_COHORTS = ("phantom", "phantom-null")
COHORTS_WITH_RADIOMICS = ("worc-liver", "lung-scanners", "lidc-nodules", "sarcoma-mr-pet")
REAL_COHORTS = ("tcga-lihc", "hcc-recurrence", *COHORTS_WITH_RADIOMICS)
SINGLE_COHORTS = (*REAL_COHORTS, *SYNTHETIC_COHORTS)
SUITE = "radiomics_suite"
"""A folder of many cohorts, which are run together."""

RADIOMICS_ENTRIES = ["bagged_ann", "zot_svc", "lasso_spectral_rf"]
LESION_NETWORKS = ["dual_stream_mil", "multibranch_3dcnn", "slice_resnet"]
OUR_METHOD = "peritumoral_fusion"


class LongRun(NamedTuple):
    """A run that takes too long to be made each time. It has one repeat of the folds."""

    cohort: str
    entries: list[str]
    with_variants: bool = False
    budget: str = "paper"


LONG_RUNS = {
    "paper/worc-liver": LongRun("worc-liver", RADIOMICS_ENTRIES),
    "paper/sarcoma-mr-pet": LongRun("sarcoma-mr-pet", ["tumour_size", *RADIOMICS_ENTRIES, *LESION_NETWORKS]),
    "paper/phantom": LongRun("phantom", ["tumour_size", *RADIOMICS_ENTRIES]),
    "ablations/worc-liver": LongRun("worc-liver", ["bagged_ann"], with_variants=True),
    "ablations/phantom": LongRun(
        "phantom", ["bagged_ann", "zot_svc", "mvi_mind", *LESION_NETWORKS], with_variants=True, budget="quick"
    ),
}
"""Each key is the name under which the run's results are stored."""

OPENING = """# Leaderboard

**The ranking below is over the real cohorts that have radiomics, and none of them has MVI as its outcome.** It shows
which method does well on radiomics in general. [The public cohorts](docs/public-data.md) credits the data.
"""
ABOUT_PAPER_BUDGET = """## At the papers' own size

These rows use the `paper` budget and one repeat of the folds. They are made again less often than the others, so each
table names its commit. **Not run at this size,** for lack of a GPU: `mvi_mind`, and the networks on the phantom.
Other work shared the two cores, so their times can be twice as long as on an idle machine.
[The papers' ablations](docs/studies.md#ablations) are listed apart.
"""
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")

RunAndRow = tuple[str, str]
"""The name of a stored run, and the name of one row of its leaderboard."""
StoredAucs = dict[RunAndRow, float | None]


def run_all_cohorts(data: Path) -> None:
    """Runs every entry on every cohort. Nothing is stored until all the runs have ended."""
    suite = harness.run(all=True, backend="local", benchmark=data / SUITE, budget="quick", out=RUNS, report=False)
    results_by_name = {f"{SUITE}/{cohort}": results for cohort, results in suite.items()}
    for cohort in SINGLE_COHORTS:
        results_by_name[cohort] = _run_cohort(cohort, data, all=True, out=RUNS / cohort)
    for name, results in results_by_name.items():
        _store(name, results)


def run_long(name: str, data: Path) -> None:
    """Makes the run of this name in `LONG_RUNS`, and stores its results. It refuses code that is not committed."""
    commit = version.commit()
    if not commit or commit.endswith(version.MODIFIED):
        sys.exit("Commit first: these results are marked with their commit.")
    long_run = LONG_RUNS[name]
    results = _run_cohort(
        long_run.cohort,
        data,
        entries=long_run.entries,
        variants=long_run.with_variants,
        budget=long_run.budget,
        repeats=1,
        out=RUNS / name.replace("/", "-"),
    )
    _store(name, results)


def _run_cohort(cohort: str, data: Path, **options: Any) -> dict[str, Any]:
    """Runs one cohort with these options of `harness.run`, and gives the content of the run's results.json."""
    if cohort in SYNTHETIC_COHORTS:
        return harness.run(benchmark=cohort, backend="local", report=False, **options)
    benchmark = ROOT / "benchmarks" / f"{cohort}.toml"
    cohort_data = data / cohort.replace("-", "_")
    return harness.run(benchmark=benchmark, data=cohort_data, backend="local", report=False, **options)


def _results_file(name: str) -> Path:
    return RESULTS / f"{name}.json"


def _store(name: str, results: dict[str, Any]) -> None:
    file = _results_file(name)
    file.parent.mkdir(exist_ok=True)
    write_file(file, json_text(results), private=False)


def stored_aucs() -> StoredAucs:
    aucs: StoredAucs = {}
    for file in sorted(RESULTS.rglob("*.json")):
        run = file.relative_to(RESULTS).with_suffix("").as_posix()
        for row in read_json(file)["entries"]:
            aucs[run, row["name"]] = row["auc"]
    return aucs


def leaderboard() -> str:
    """The text of leaderboard.md, made from the stored results."""
    sections = [OPENING, _standing_of_our_method(), _ranking_over_cohorts(), ABOUT_PAPER_BUDGET]
    sections += [_paper_budget_section(name) for name in LONG_RUNS if name.startswith("paper/")]
    sections.append(f"## Single cohorts\n\n{markdown.ABOUT_SECTIONS}\n")
    for cohort in SINGLE_COHORTS:
        results = Results.model_validate(read_json(_results_file(cohort)))
        sections.append(f"{markdown.marked_section(results)}\n")
    return "\n".join(sections)


def _standing_of_our_method() -> str:
    """Says where our own method stands on the cohorts that had no part in its design."""
    means = _mean_aucs(stored_aucs(), COHORTS_WITH_RADIOMICS)
    best_first = sorted(means, key=lambda row: means[row], reverse=True)
    rows_ahead = [row for row in best_first if means[row] > means[OUR_METHOD]]
    text = (
        f"`{OUR_METHOD}` was developed on the 19 tables of the radiomics suite, so its figures on those are somewhat "
        f"optimistic. **On the {len(COHORTS_WITH_RADIOMICS)} cohorts that it was not developed on, it is "
        f"{ORDINALS[len(rows_ahead)]} of {len(means)}**, with a mean AUC of {means[OUR_METHOD]:.3f}."
    )
    if rows_ahead:
        listed = ", ".join(f"`{row}` ({means[row]:.3f})" for row in rows_ahead)
        text += f" Ahead of it there: {listed}."
    return f"{text}\n"


def _mean_aucs(aucs: StoredAucs, cohorts: Sequence[str]) -> dict[str, float]:
    """Gives each row's mean AUC over these cohorts. A row that lacks an AUC on any of them is left out."""
    means = {}
    for _, row in aucs:
        by_cohort = [aucs.get((cohort, row)) for cohort in cohorts]
        scored = [auc for auc in by_cohort if auc is not None]
        if len(scored) == len(cohorts):
            means[row] = fmean(scored)
    return means


def _ranking_over_cohorts() -> str:
    files = list((RESULTS / SUITE).glob("*.json"))
    files += [_results_file(cohort) for cohort in COHORTS_WITH_RADIOMICS]
    return markdown.comparison_section(compare_runs([read_results(file) for file in files]))


def _paper_budget_section(name: str) -> str:
    """A long run's usual section, with its heading one level lower and its commit added."""
    stored = read_json(_results_file(name))
    section = markdown.section(Results.model_validate(stored), legend=False)
    heading, _, body = section.partition("\n")
    return f"#{heading}, at commit {stored['commit']}\n{body}"


def moved_rows(before: StoredAucs, after: StoredAucs) -> Iterator[list[str]]:
    """The rows whose printed AUC has changed, appeared or gone, with the largest fall first.

    Each is a line of a table: the run, the row, the AUC before and the AUC now.
    """

    def change(key: RunAndRow) -> float:
        return (after.get(key) or 0) - (before.get(key) or 0)

    for run, row in sorted(before | after, key=change):
        auc_before = _format_auc(before.get((run, row)))
        auc_now = _format_auc(after.get((run, row)))
        if auc_before != auc_now:
            yield [run, row, auc_before, auc_now]


def _format_auc(auc: float | None) -> str:
    return "none" if auc is None else f"{auc:.3f}"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA", help="holds a folder for each cohort")
    parser.add_argument("long_runs", nargs="*", metavar="LONG_RUN", help=f"any of {', '.join(LONG_RUNS)}")
    arguments = parser.parse_args()
    for name in arguments.long_runs:
        if name not in LONG_RUNS:
            parser.error(f"{name} is no long run: choose from {', '.join(LONG_RUNS)}")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    aucs_before = stored_aucs()
    if arguments.long_runs:
        for name in arguments.long_runs:
            run_long(name, arguments.data)
    elif arguments.data:
        run_all_cohorts(arguments.data)
    write_file(ROOT / "leaderboard.md", leaderboard(), private=False)

    if moved := list(moved_rows(aucs_before, stored_aucs())):
        print(f"These AUCs have moved:\n\n{markdown.table(['Run', 'Row', 'Before', 'Now'], moved)}")
    else:
        print("No AUC has moved.")


if __name__ == "__main__":
    main()
