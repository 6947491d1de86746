"""A table of new patients that has no benchmark file, since its columns are titled as in training."""

from pathlib import Path

from harness.bundles.config import BundleConfig
from harness.cohort.benchmark import Benchmark
from harness.cohort.drafting.draft import Draft
from harness.cohort.spreadsheet.rows import normalised_text
from harness.cohort.spreadsheet.table import read_table
from harness.config import validated
from harness.errors import InputError
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.doubts.images import NO_GEOMETRY
from harness.problems import Problem

NO_IMAGE_TITLES = "bundle without image titles"


def benchmark_for(table: Path, config: BundleConfig, *, working_folder: Path = Path()) -> BenchmarkFile:
    """Makes the benchmark that reads `table` with the column titles of a bundle's training cohort."""
    inputs = config.inputs
    keys = dict(inputs.titles)
    if inputs.images and "images" not in keys:
        message = "this bundle does not know the titles of its image columns; give --benchmark, or train it again"
        raise InputError(Problem(NO_IMAGE_TITLES, message))

    path = working_folder / table
    patient_title = keys.get("patient", "patient")
    new_table = read_table(path, [patient_title, *inputs.columns])
    header = {normalised_text(title) for title in new_table.header}
    trained_id_title = normalised_text(keys.get("patient", ""))
    if not trained_id_title or trained_id_title not in header:
        keys["patient"] = Draft(new_table).patient or patient_title
    if normalised_text(keys.get("lesion", "")) not in header:
        keys.pop("lesion", None)
    if not inputs.harmonised:
        keys.pop("site", None)

    was_trained_without_geometry = any(doubt.kind == NO_GEOMETRY.name for doubt in config.training.doubts)
    if was_trained_without_geometry:
        keys["accept"] = [*keys.get("accept", []), NO_GEOMETRY.name]
    keys |= {
        "name": "new-patients",
        "table": path.name,
        "sheet": new_table.sheet,
        "size": inputs.size,
        "clinical": list(inputs.clinical),
        "features": inputs.features,
    }
    return BenchmarkFile(path, validated(keys, Benchmark, "the bundle's titles"), path.parent, working_folder)
