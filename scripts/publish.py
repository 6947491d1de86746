"""Runs the public cohorts, and writes benchmarks/results and leaderboard.md. Run: make published DATA=FOLDER

DATA holds a folder for each cohort: see docs/cohorts.md. Without it, only leaderboard.md is written again.
Runs that take long are named after DATA, as in `paper/phantom`, and are marked with their commit.
It ends with a list of the rows whose AUC has moved, since a method must not become worse unnoticed.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import harness
from harness import version
from harness.commands.compare import read_results
from harness.files import json_text, read_json, write_file
from harness.report import markdown
from harness.results.comparison import compare_runs
from harness.results.schema import Results

ROOT = Path(__file__).resolve().parents[1]
RESULTS, RUNS = ROOT / "benchmarks" / "results", ROOT / "runs"
SYNTHETIC = ("phantom", "phantom-null")
WITH_RADIOMICS = ("worc-liver", "lung-scanners", "lidc-nodules", "sarcoma-mr-pet")
REAL = ("tcga-lihc", "hcc-recurrence", *WITH_RADIOMICS)
SUITE = "radiomics_suite"
ON_RADIOMICS = ["bagged_ann", "zot_svc", "lasso_spectral_rf"]
LESION_NETWORKS = ["dual_stream_mil", "multibranch_3dcnn", "slice_resnet"]
LONG_RUNS = {
    "paper/worc-liver": ON_RADIOMICS,
    "paper/sarcoma-mr-pet": ["tumour_size", *ON_RADIOMICS, *LESION_NETWORKS],
    "paper/phantom": ["tumour_size", *ON_RADIOMICS],
    "ablations/worc-liver": ["bagged_ann"],
    "ablations/phantom": ["bagged_ann", "zot_svc", "mvi_mind", *LESION_NETWORKS],
}
OPENING = """# Leaderboard

**The ranking below is over the real cohorts that have radiomics, and none of them has MVI as its outcome.** It shows
which method does well on radiomics in general. [The public cohorts](docs/cohorts.md) credits the data.
"""
OUR_METHOD = "peritumoral_fusion"
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
Aucs = dict[tuple[str, str], float | None]
"""By the name of the stored run, and the row."""
AT_PAPER = """## At the papers' own size

These rows use the `paper` budget and one repeat of the folds. They are made again less often than the others, so each
table names its commit. **Not run at this size,** for lack of a GPU: `mvi_mind`, and the networks on the phantom.
Other work shared the two cores, so their times can be twice as long as on an idle machine.
[The papers' ablations](docs/studies.md#ablations) are listed apart.
"""


def run(name: str, data: Path, **options: Any) -> dict[str, Any]:
    source = {"benchmark": ROOT / "benchmarks" / f"{name}.toml", "data": data / name.replace("-", "_")}
    return harness.run(backend="local", **(source if name in REAL else {"benchmark": name}), **options)


def store(results: dict[str, dict[str, Any]]) -> None:
    for name, own in results.items():
        (RESULTS / name).parent.mkdir(exist_ok=True)
        write_file(RESULTS / f"{name}.json", json_text(own), private=False)


def run_cohorts(data: Path) -> None:
    suite = harness.run(all=True, backend="local", benchmark=data / SUITE, budget="quick", out=RUNS, report=False)
    single = {name: run(name, data, all=True, out=RUNS / name, report=False) for name in (*REAL, *SYNTHETIC)}
    store({f"{SUITE}/{name}": own for name, own in suite.items()} | single)


def run_long(name: str, data: Path) -> None:
    if (version.commit() or version.MODIFIED).endswith(version.MODIFIED):
        sys.exit("Commit first: these results are marked with their commit.")
    kind, cohort = name.split("/")
    budget = "quick" if name == "ablations/phantom" else "paper"
    options = {"entries": LONG_RUNS[name], "variants": kind == "ablations", "budget": budget, "repeats": 1}
    store({name: run(cohort, data, out=RUNS / f"{kind}-{cohort}", report=False, **options)})


def paper_section(name: str) -> str:
    stored = read_json(RESULTS / f"{name}.json")
    heading, _, rest = markdown.section(Results.model_validate(stored), legend=False).partition("\n")
    return f"#{heading}, at commit {stored['commit']}\n{rest}"


def stored_aucs() -> Aucs:
    aucs: Aucs = {}
    for path in sorted(RESULTS.rglob("*.json")):
        name = path.relative_to(RESULTS).with_suffix("").as_posix()
        aucs |= {(name, row["name"]): row["auc"] for row in read_json(path)["entries"]}
    return aucs


def moved_rows(before: Aucs, after: Aucs) -> Iterator[list[str]]:
    """Those whose printed AUC has changed, come or gone, with the largest fall first."""

    def change(row: tuple[str, str]) -> float:
        return (after.get(row) or 0) - (before.get(row) or 0)

    def printed(aucs: Aucs, row: tuple[str, str]) -> str:
        return "none" if aucs.get(row) is None else f"{aucs[row]:.3f}"

    for row in sorted(before | after, key=change):
        if printed(before, row) != printed(after, row):
            yield [*row, printed(before, row), printed(after, row)]


def mean_aucs(aucs: Aucs, cohorts: Sequence[str]) -> Mapping[str, float]:
    """Of the rows that were scored on all of these cohorts."""
    by_row = {row: [aucs.get((cohort, row)) for cohort in cohorts] for _, row in aucs}
    return {row: fmean(found) for row, found in by_row.items() if None not in found}


def away_from_home() -> str:
    """Where our own method stands on the cohorts that had no part in its design."""
    means = mean_aucs(stored_aucs(), WITH_RADIOMICS)
    ahead = sorted((row for row in means if means[row] > means[OUR_METHOD]), key=means.__getitem__, reverse=True)
    text = (
        f"`{OUR_METHOD}` was developed on the 19 tables of the radiomics suite, so its figures on those are somewhat "
        f"optimistic. **On the {len(WITH_RADIOMICS)} cohorts that it was not developed on, it is "
        f"{ORDINALS[len(ahead)]} of {len(means)}**, with a mean AUC of {means[OUR_METHOD]:.3f}."
    )
    if ahead:
        text += f" Ahead of it there: {', '.join(f'`{row}` ({means[row]:.3f})' for row in ahead)}."
    return f"{text}\n"


def leaderboard() -> str:
    real = [*(RESULTS / SUITE).glob("*.json"), *(RESULTS / f"{name}.json" for name in WITH_RADIOMICS)]
    ranking = markdown.comparison_section(compare_runs([*map(read_results, real)]))
    single = (Results.model_validate(read_json(RESULTS / f"{name}.json")) for name in (*REAL, *SYNTHETIC))
    sections = (f"{markdown.marked_section(results)}\n" for results in single)
    at_paper = (paper_section(name) for name in LONG_RUNS if name.startswith("paper/"))
    about = f"## Single cohorts\n\n{markdown.ABOUT_SECTIONS}\n"
    return "\n".join([OPENING, away_from_home(), ranking, AT_PAPER, *at_paper, about, *sections])


if __name__ == "__main__":
    earlier = stored_aucs()
    for name in sys.argv[2:]:
        run_long(name, Path(sys.argv[1]))
    if len(sys.argv) == 2:
        run_cohorts(Path(sys.argv[1]))
    write_file(ROOT / "leaderboard.md", leaderboard(), private=False)
    if moved := list(moved_rows(earlier, stored_aucs())):
        print(f"These AUCs have moved:\n\n{markdown.table(['Run', 'Row', 'Before', 'Now'], moved)}")
    else:
        print("No AUC has moved.")
