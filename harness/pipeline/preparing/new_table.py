"""A table of new patients that has no benchmark file, since its columns are titled as in training."""

from pathlib import Path

from harness.bundles.config import Config
from harness.cohort.benchmark import Benchmark
from harness.cohort.draft import Draft
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import read_table
from harness.config import validated
from harness.errors import InputError
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.doubts.images import NO_GEOMETRY


def benchmark_for(table: Path, config: Config) -> BenchmarkFile:
    inputs, keys = config.inputs, dict(config.inputs.titles)
    if inputs.images and "images" not in keys:
        raise InputError(
            "this bundle does not know the titles of its image columns; give --benchmark, or train it again"
        )
    found = read_table(table, [keys.get("patient", "patient"), *inputs.columns])
    header = set(map(normalised_text, found.header))
    if normalised_text(keys.get("patient", "")) not in header - {""}:
        keys["patient"] = Draft(found).patient or keys.get("patient", "patient")
    if normalised_text(keys.get("lesion", "")) not in header:
        keys.pop("lesion", None)
    if not inputs.harmonised:
        keys.pop("site", None)
    if any(doubt.kind == NO_GEOMETRY.name for doubt in config.training.doubts):  # It learned from such images.
        keys["accept"] = [*keys.get("accept", []), NO_GEOMETRY.name]
    keys |= {"name": "new-patients", "table": table.name, "sheet": found.sheet, "size": inputs.size}
    keys |= {"clinical": list(inputs.clinical), "features": inputs.features}
    return BenchmarkFile(table, validated(keys, Benchmark, "the bundle's titles"), table.parent)
