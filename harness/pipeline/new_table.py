"""A table of new patients that has no benchmark file, since its columns are titled as in training."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.bundles.config import Config
from harness.cohort.benchmark import EVERY_COLUMN, Benchmark
from harness.cohort.draft import Draft
from harness.cohort.rows import plain
from harness.cohort.table import read_table
from harness.config import validated
from harness.errors import InputError
from harness.pipeline.benchmark_file import BenchmarkFile
from harness.pipeline.recipe import Inputs

if TYPE_CHECKING:
    from pandas import DataFrame


def titles_of(benchmark: Benchmark, inputs: Inputs, columns: Collection[str]) -> dict[str, Any]:
    """What a bundle keeps of its benchmark file. Nothing in it is about one patient."""
    keys = {"patient", "lesion", "site", *(("mask", "segment", "reference", "images") if inputs.images else ())}
    used = set(map(plain, columns))
    kept = benchmark.without_second_masks().model_dump(include=keys, exclude_none=True)
    codes = {
        pattern: own
        for pattern, own in benchmark.missing_codes.items()
        if pattern == EVERY_COLUMN
        or any(title == plain(pattern) or fnmatchcase(title, plain(pattern)) for title in used)
    }
    return kept | {"missing": codes, "accept": [item for item in benchmark.accept if plain(item) in used]}


def as_table(frame: "DataFrame", config: Config) -> "DataFrame":
    """With a column of ids, and with paths that hold wherever the table is saved."""
    titles = config.inputs.titles
    images = titles.get("images", {}).values()
    files = {plain(own) for own in (titles.get("mask"), *(i.get(k) for i in images for k in ("image", "mask"))) if own}
    ids = titles.get("patient", "patient")
    has_ids = [plain(ids) in (plain(str(name)) for name in names) for names in (frame.columns, frame.index.names)]
    table = frame.reset_index(drop=has_ids != [False, True])
    if not any(has_ids):
        table = table.drop(columns=[own for own in table if plain(str(own)) == plain(titles.get("lesion", ids))])
        table.insert(0, ids, [f"row {position}" for position in range(len(table))])
    for name in (name for name in table if plain(str(name)) in files):
        table[name] = table[name].map(lambda cell: str(cell).strip() and Path(cell).expanduser().absolute(), "ignore")
    return table


def benchmark_for(table: Path, config: Config) -> BenchmarkFile:
    inputs, keys = config.inputs, dict(config.inputs.titles)
    if inputs.images and "images" not in keys:
        raise InputError(
            "this bundle does not know the titles of its image columns; give --benchmark, or train it again"
        )
    found = read_table(table, [keys.get("patient", "patient"), *inputs.columns])
    header = set(map(plain, found.header))
    if plain(keys.get("patient", "")) not in header - {""}:
        keys["patient"] = Draft(found).patient or keys.get("patient", "patient")
    if plain(keys.get("lesion", "")) not in header:
        keys.pop("lesion", None)
    if not inputs.harmonised:
        keys.pop("site", None)
    keys |= {"name": "new-patients", "table": table.name, "sheet": found.sheet, "size": inputs.size}
    keys |= {"clinical": list(inputs.clinical), "features": inputs.features}
    return BenchmarkFile(table, validated(keys, Benchmark, "the bundle's titles"), table.parent)
