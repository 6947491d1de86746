"""Prints how often `run` calls an entry, or its best setting, better than chance when a table's labels are shuffled.

Run: python scripts/null_labels.py ENTRY BENCHMARK_FILE DATA [LABELLINGS [KEY=VALUES ...]]
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

import harness
from harness.cohort.load import load_cohort
from harness.cohort.model import Lesion
from harness.files import csv_text
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.stats.chance import COIN_TOSS
from harness.stats.thresholds import wilson

LABELLINGS = 200


def first_lesion_of_each_patient(benchmark: str, data: Path) -> list[Lesion]:
    file = BenchmarkFile.open(benchmark, data)
    cohort, _ = load_cohort(file.benchmark, data)
    return [lesions[0] for lesions in cohort.patients.values()]


def write_shuffled_benchmark(lesions: Sequence[Lesion], seed: int, folder: Path) -> None:
    """Writes these lesions with their labels shuffled to `<seed>.csv`, and a benchmark file to `<seed>.toml`."""
    clinical_columns = list(lesions[0].clinical)
    feature_columns = list(lesions[0].features)
    columns = clinical_columns + feature_columns
    labels = np.array([lesion.label for lesion in lesions])
    shuffled_labels = np.random.default_rng(seed).permutation(labels).tolist()
    rows = []
    for lesion, label in zip(lesions, shuffled_labels, strict=True):
        values = [lesion.value(column) for column in columns]
        rows.append([lesion.patient, label, *values])
    table = folder / f"{seed}.csv"
    table.write_text(csv_text(["id", "shuffled", *columns], rows), encoding="utf-8")

    benchmark = {
        "name": str(seed),
        "table": table.name,
        "patient": "id",
        "clinical": clinical_columns,
        "features": feature_columns,
        "label": {"column": "shuffled"},
    }
    table.with_suffix(".toml").write_text(tomlkit.dumps(benchmark), encoding="utf-8")


def run_on_shuffled_labels(
    entry: str, lesions: Sequence[Lesion], labellings: int, sweep: Sequence[str]
) -> list[dict[str, Any]]:
    """Shuffles the labels `labellings` times, runs the entry on each table, and gives each leaderboard's best row."""
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(labellings):
            write_shuffled_benchmark(lesions, seed, Path(scratch))
        results_by_benchmark = harness.run(
            entry,
            set=sweep,
            repeats=1 if sweep else None,
            benchmark=scratch,
            out=Path(scratch, "runs"),
            backend="local",
            report=False,
        )
    return [results["entries"][0] for results in results_by_benchmark.values()]


def print_summary(best_rows: Sequence[dict[str, Any]], is_sweep: bool) -> None:
    _print_share("above chance", [row["above_chance"] for row in best_rows])
    misses_coin_toss = [not row["ci_low"] <= COIN_TOSS <= row["ci_high"] for row in best_rows]
    _print_share("an interval that misses 0.5", misses_coin_toss)
    _print_mean("AUC", [row["auc"] for row in best_rows])
    if is_sweep:
        _print_mean("AUC less its optimism", [row["auc"] - row["best_of"]["optimism"] for row in best_rows])
    _print_mean("sensitivity + specificity", [row["sensitivity"] + row["specificity"] for row in best_rows])


def _print_share(title: str, outcomes: Sequence[bool]) -> None:
    hits = sum(outcomes)
    share = wilson(hits, len(outcomes))
    print(f"{title}: {hits} of {len(outcomes)}, {share.value:.1%} (95% CI {share.low:.1%} to {share.high:.1%})")


def _print_mean(title: str, values: Sequence[float]) -> None:
    print(f"mean {title}: {np.mean(values):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("entry", help="an entry's name or folder")
    parser.add_argument("benchmark", help="the benchmark file")
    parser.add_argument("data", type=Path, help="the folder that holds its table")
    parser.add_argument("labellings", type=int, nargs="?", default=LABELLINGS, help="how often to shuffle")
    parser.add_argument("sweep", nargs="*", metavar="KEY=VALUES", help="settings to try, as for `run --set`")
    arguments = parser.parse_args()

    lesions = first_lesion_of_each_patient(arguments.benchmark, arguments.data)
    best_rows = run_on_shuffled_labels(arguments.entry, lesions, arguments.labellings, arguments.sweep)
    print_summary(best_rows, is_sweep=bool(arguments.sweep))


if __name__ == "__main__":
    main()
