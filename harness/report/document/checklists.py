"""CLEAR, METRICS and TRIPOD+AI, filled in as far as this run goes. checklists.csv has the items."""

import csv
from collections.abc import Iterator
from pathlib import Path

from harness.files import csv_text
from harness.report.document.blocks import Attachment, Drawn
from harness.results.folder import StoredRun

LISTS = {
    "clear": "CLEAR (Kocak et al. 2023, doi:10.1186/s13244-023-01415-8)",
    "metrics": "METRICS (Kocak et al. 2024, doi:10.1186/s13244-023-01572-w)",
    "tripod": "TRIPOD+AI (Collins et al. 2024, doi:10.1136/bmj-2023-078378)",
}


def checklists(run: StoredRun, drawn: Drawn) -> Iterator[Attachment]:
    """An item is `covered` or `partly` only if all that it `needs` holds, or is a file of this report."""
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        items = list(csv.DictReader(file))
    facts = {*drawn, *(fact for fact, holds in _facts(run).items() if holds)}
    for name, title in LISTS.items():
        rows = [
            [own["item"], own["name"], *((own["status"], own["where"]) if _is_met(own, facts) else ("author", ""))]
            for own in items
            if own["list"] == name
        ]
        caption = f"{title}. An item is covered by this run, partly covered, or left to the author."
        yield Attachment(f"checklist_{name}.csv", caption, csv_text(["item", "name", "status", "where"], rows))


def _is_met(item: dict[str, str], facts: set[str]) -> bool:
    return bool(item["status"]) and set(item["needs"].split()) <= facts


def _facts(run: StoredRun) -> dict[str, bool]:
    models = [row for row in run.rows if row.fitted]
    on_features = [row for row in models if "radiomics" in row.given]
    without_images = [row for row in models if "clinical" in row.given and not {"radiomics", "images"} & set(row.given)]
    return {
        "model": bool(models),
        "described": any(row.method for row in models),
        "features": any(row.method for row in on_features),
        "extracted": any(row.radiomics for row in models),
        "clinical": any("clinical" in row.given for row in models),
        "unstable-dropped": any("features_unstable" in row.counts for row in models),
        "redundant-dropped": any("features_redundant" in row.counts for row in models),
        "second-reader": run.cohort.second_masks == "second reader",
        "harmonised": any(row.harmonised for row in models),
        "unharmonised": not any(row.harmonised for row in models),
        "against-clinical": bool(on_features and without_images),
        "against-simple": len(models) > 1 and any(row.method and "logistic" in row.method for row in models),
        "external": bool(run.results.external and run.results.external.entries),
    }
