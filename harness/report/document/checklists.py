"""Fills in the reporting checklists CLEAR, METRICS and TRIPOD+AI, for the items that a run covers.

`checklists.csv` has the items. For each, `status` and `where` say how a run can cover it, and `needs` names what must
be true for that: files of the report, and the conditions of `_conditions_met`.
"""

import csv
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from harness.files import csv_text
from harness.report.document.blocks import Attachment
from harness.results.folder import StoredRun

CHECKLIST_TITLES = {
    "clear": "CLEAR (Kocak et al. 2023, doi:10.1186/s13244-023-01415-8)",
    "metrics": "METRICS (Kocak et al. 2024, doi:10.1186/s13244-023-01572-w)",
    "tripod": "TRIPOD+AI (Collins et al. 2024, doi:10.1136/bmj-2023-078378)",
}


def checklists(run: StoredRun, exported_files: Collection[str]) -> Iterator[Attachment]:
    """Gives a CSV file for each checklist."""
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        items = list(csv.DictReader(file))
    needs_met = set(exported_files) | _conditions_met(run)
    for name, title in CHECKLIST_TITLES.items():
        rows = [_filled_in(item, needs_met) for item in items if item["list"] == name]
        caption = f"{title}. An item is covered by this run, partly covered, or left to the author."
        yield Attachment(f"checklist_{name}.csv", caption, csv_text(["item", "name", "status", "where"], rows))


def _filled_in(item: Mapping[str, str], needs_met: set[str]) -> list[str]:
    """Gives an item's row. It is left to the author unless all its needs are met."""
    needs = set(item["needs"].split())
    if item["status"] and needs <= needs_met:
        return [item["item"], item["name"], item["status"], item["where"]]
    return [item["item"], item["name"], "author", ""]


def _conditions_met(run: StoredRun) -> set[str]:
    """Gives the conditions that are true of this run, by their names in the `needs` column of `checklists.csv`."""
    models = [row for row in run.rows if row.fitted]
    feature_models = [row for row in models if "radiomics" in row.given]
    clinical_models = [row for row in models if "clinical" in row.given]
    has_model_without_images = any({"radiomics", "images"}.isdisjoint(row.given) for row in clinical_models)
    has_logistic_model = any("logistic" in (row.method or "") for row in models)
    is_harmonised = any(row.harmonised for row in models)
    conditions = {
        "model": bool(models),
        "described": any(row.method for row in models),
        "features": any(row.method for row in feature_models),
        "extracted": any(row.radiomics for row in models),
        "clinical": bool(clinical_models),
        "unstable-dropped": any("features_unstable" in row.counts for row in models),
        "redundant-dropped": any("features_redundant" in row.counts for row in models),
        "second-reader": run.cohort.second_masks == "second reader",
        "harmonised": is_harmonised,
        "unharmonised": not is_harmonised,
        "against-clinical": bool(feature_models) and has_model_without_images,
        "against-simple": len(models) > 1 and has_logistic_model,
        "external": bool(run.results.external and run.results.external.entries),
    }
    return {name for name, is_met in conditions.items() if is_met}
