"""The folder that `evaluate` writes: one frozen model on an external cohort."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from harness.console import count
from harness.errors import InputError
from harness.files import read_json, write_csv, write_json, write_text
from harness.report import leaderboard
from harness.report.markdown import escape, table
from harness.report.results import FORMAT, frozen_model_results

KIND = "external validation"
CONTENTS = ("results.json", "predictions.csv", "evaluation.md")


def check_target(folder: Path, entry: str, weights_sha256: str, benchmark: str) -> None:
    """An evaluation replaces only an earlier one of the same entry and weights on the same cohort."""
    if taken := [name for name in CONTENTS if (folder / name).exists()]:
        try:
            earlier = read_json(folder / "results.json")
            row = earlier["entries"][0]
            subject = row["name"], row["weights_sha256"], earlier["benchmark"]
            if earlier["kind"] == KIND and subject == (entry, weights_sha256, benchmark):
                return
        except (OSError, ValueError, LookupError, TypeError):
            pass
        raise InputError(f"{folder} already holds another {', '.join(taken)}; choose another --out")


def write(
    folder: Path,
    cohort: Mapping[str, Any],
    row: Mapping[str, Any],
    labels: Mapping[str, int],
    probabilities: Mapping[str, float],
) -> dict[str, Any]:
    figures = frozen_model_results(np.array(list(labels.values())), np.array([probabilities[p] for p in labels]))
    counts = {"patients": len(labels), "positives": sum(labels.values())}
    results = {"format": FORMAT, "kind": KIND, **cohort, **counts, "entries": [{**row, **figures}]}
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_json(folder / "results.json", results, private=False)
    rows = ((row["name"], patient, label, probabilities[patient]) for patient, label in labels.items())
    write_csv(folder / "predictions.csv", ["entry", "patient", "label", "probability"], rows)
    write_text(folder / "evaluation.md", _markdown(results), private=False)
    return results


def heading(results: Mapping[str, Any]) -> list[str]:
    (row,) = results["entries"]
    return [
        f"Outcome: {results['outcome']}.",
        leaderboard.external_heading(results),
        leaderboard.exclusions(results),
        *leaderboard.doubts(results),
        f"Trained on {row['trained_on']['benchmark']} ({row['trained_on']['patients']} patients).",
        *(f"Note: {note}." for note in row["notes"]),
        *(f"Note: {flag} ({count(n, 'patient')})." for flag, n in row["flags"].items()),
    ]


def _markdown(results: Mapping[str, Any]) -> str:
    parts = [
        f"## {escape(leaderboard.title(results))}",
        "\n".join(f"- {escape(line)}" for line in heading(results)),
        table(leaderboard.FROZEN_COLUMNS, map(leaderboard.frozen_cells, results["entries"])),
    ]
    return "\n\n".join(parts) + "\n"
