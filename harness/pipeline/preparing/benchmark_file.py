"""Opening a benchmark by its file or its built-in name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from harness.cohort.benchmark import Benchmark
from harness.cohort.phantom import patients
from harness.config import did_you_mean, load_toml, validated
from harness.errors import InputError
from harness.execution.options import RunOptions
from harness.execution.store import Store
from harness.execution.workspace import Workspace
from harness.files import csv_text
from harness.problems import Problem
from harness.steps.synthetic import IMAGE_FILE, MASK_FILE, PhantomPatient, phantom

BUILT_IN = {path.stem: path for path in sorted(Path(patients.__file__).parent.glob("*.toml"))}
"""The benchmark files of the synthetic phantom, by the name that `--benchmark` takes."""
PHANTOM_PATIENTS = 100
PHANTOM_SEED = 0

NO_BENCHMARK_FILE = "no benchmark file"

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".gz")
_OTHER_TOML_FILES = ("entry.toml", "pyproject.toml")
"""The names of TOML files that are never benchmark files."""


@dataclass(frozen=True)
class BenchmarkFile:
    """A benchmark's settings, with the places that it is read from and writes to."""

    path: Path
    benchmark: Benchmark
    table_folder: Path | None
    """What the table's path is relative to. None for the phantom, which is generated."""
    working_folder: Path = Path()
    """The folder that holds `runs/`."""

    @classmethod
    def open(cls, source: str | Path, data: str | Path | None = None, *, working_folder: Path = Path()) -> Self:
        """Reads the benchmark file at `source`, or the built-in one of that name.

        `data` is the folder of the table, if that is not the file's own. Relative paths start from `working_folder`.
        """
        is_phantom = str(source) in BUILT_IN
        path = BUILT_IN[str(source)] if is_phantom else working_folder / source
        if not path.is_file():
            message = f"{source}: no such benchmark file{did_you_mean(str(source), BUILT_IN)}"
            raise InputError(Problem(NO_BENCHMARK_FILE, message, file=path))
        if path.suffix.lower() in _TABLE_SUFFIXES:
            message = f"{source}: --benchmark takes a TOML file that names this table; see docs/cohort.md"
            raise InputError(Problem(NO_BENCHMARK_FILE, message, file=path))
        if is_phantom and data:
            raise InputError(f"--data has no use with {source}, which is generated; name your file with --benchmark")

        if is_phantom:
            table_folder = None
        elif data:
            table_folder = working_folder / data
        else:
            table_folder = path.parent
        return cls(path, load_toml(path, Benchmark), table_folder, working_folder)

    def with_overrides(self, **keys: int | None) -> Self:
        """Gives a copy in which these keys, from the command line, replace the file's. None leaves a key as it is."""
        overrides = {key: value for key, value in keys.items() if value is not None}
        return replace(self, benchmark=validated(dict(self.benchmark) | overrides, Benchmark, "the options"))

    @property
    def input_files(self) -> list[Path]:
        """The benchmark file and its table. Unlike an image or a mask, these could be mistaken for an old output."""
        if self.table_folder is None:
            return [self.path]
        return [self.path, self.benchmark.table_path(self.table_folder)]

    @property
    def run_folder(self) -> Path:
        """Where the benchmark's results go, unless the user names another folder."""
        return self.working_folder / "runs" / self.benchmark.name

    def workspace(self, options: RunOptions, run_folder: Path | None = None) -> Workspace:
        """Gives a workspace on the cache of the benchmark's run, so that no command reads the images again."""
        return Workspace(Store.beside(run_folder or self.run_folder), options)


def benchmarks_in(folder: Path, *, working_folder: Path = Path()) -> list[Path]:
    """Lists the benchmark files in a folder and in the folders directly under it.

    Each path begins with `folder` as it is given, so `BenchmarkFile.open` takes it with the same `working_folder`.
    """
    searched = working_folder / folder
    benchmarks = []
    for path in (*searched.glob("*.toml"), *searched.glob("*/*.toml")):
        relative_path = path.relative_to(searched)
        is_hidden = any(part.startswith(".") for part in relative_path.parts)
        if not is_hidden and path.name not in _OTHER_TOML_FILES:
            benchmarks.append(folder / relative_path)
    if not benchmarks:
        message = f"{folder}: no benchmark file (*.toml) in this folder, or in one directly under it"
        raise InputError(Problem(NO_BENCHMARK_FILE, message, file=searched))
    return sorted(benchmarks)


def generate_phantom(workspace: Workspace) -> Path:
    """Makes the phantom's scans and table in the cache, and returns the folder of the table."""
    tasks = [
        workspace.task(phantom, PhantomPatient(seed=PHANTOM_SEED, index=index)) for index in range(PHANTOM_PATIENTS)
    ]
    workspace.require("Generating the synthetic phantom", tasks)
    rows = [_phantom_row(index, scan_folder=f"../{task.key}") for index, task in enumerate(tasks)]
    table = csv_text(list(rows[0]), [row.values() for row in rows])
    return workspace.store.keep("phantom", {"cohort.csv": table}).path


def _phantom_row(index: int, scan_folder: str) -> dict[str, object]:
    patient = patients.draw_patient(PHANTOM_SEED, index)
    image_paths = {name: f"{scan_folder}/{IMAGE_FILE.format(name)}" for name in patients.IMAGES}
    return {
        "patient": f"phantom-{index:03d}",
        **patients.table_row(patient),
        "mask": f"{scan_folder}/{MASK_FILE}",
        **image_paths,
    }
