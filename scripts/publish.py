"""Runs the public cohorts, and writes benchmarks/results and leaderboard.md. Run: make published DATA=FOLDER

DATA holds a folder for each cohort: see docs/cohorts.md. Without it, only leaderboard.md is written again.
"""

import sys
from pathlib import Path

import harness
from harness.commands.compare import read_results
from harness.files import json_text, read_json, write_file
from harness.report import markdown
from harness.results.comparison import compare_runs
from harness.results.schema import Results

ROOT = Path(__file__).resolve().parents[1]
RESULTS, RUNS = ROOT / "benchmarks" / "results", ROOT / "runs"
SYNTHETIC = ("phantom", "phantom-null")
REAL = ("tcga-lihc", "hcc-recurrence", "worc-liver", "lung-scanners", "lidc-nodules", "sarcoma-mr-pet")
SUITE = "radiomics_suite"
OPENING = """# Leaderboard

**The ranking below is over real cohorts, and none of them has MVI as its outcome.** It shows which method does well
on radiomics in general. `peritumoral_fusion` was developed on the 19 tables of the radiomics suite, so its figures on
those are somewhat optimistic. [The public cohorts](docs/cohorts.md) credits the data.
"""


def run_cohorts(data: Path) -> None:
    found = harness.run(all=True, backend="local", benchmark=data / SUITE, budget="quick", out=RUNS, report=False)
    results = {RESULTS / SUITE / f"{name}.json": own for name, own in found.items()}
    for name in (*REAL, *SYNTHETIC):
        source = {"benchmark": ROOT / "benchmarks" / f"{name}.toml", "data": data / name.replace("-", "_")}
        options = source if name in REAL else {"benchmark": name}
        results[RESULTS / f"{name}.json"] = harness.run(all=True, backend="local", out=RUNS / name, **options)
    (RESULTS / SUITE).mkdir(exist_ok=True)
    for path, own in results.items():
        write_file(path, json_text(own), private=False)


def leaderboard() -> str:
    real = [*(RESULTS / SUITE).glob("*.json"), *(RESULTS / f"{name}.json" for name in REAL)]
    ranking = markdown.comparison_section(compare_runs([*map(read_results, real)]))
    single = (Results.model_validate(read_json(RESULTS / f"{name}.json")) for name in (*REAL, *SYNTHETIC))
    sections = (f"{markdown.marked_section(results)}\n" for results in single)
    return "\n".join([OPENING, ranking, f"## Single cohorts\n\n{markdown.ABOUT_SECTIONS}\n", *sections])


if __name__ == "__main__":
    if len(sys.argv) > 1:
        run_cohorts(Path(sys.argv[1]))
    write_file(ROOT / "leaderboard.md", leaderboard(), private=False)
