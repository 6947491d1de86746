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
from harness.steps.synthetic import IMAGE_FILE, MASK_FILE, PhantomPatient, phantom

BUILT_IN = {path.stem: path for path in sorted(Path(patients.__file__).parent.glob("*.toml"))}
PHANTOM_PATIENTS, PHANTOM_SEED = 100, 0


@dataclass(frozen=True)
class BenchmarkFile:
    path: Path
    spec: Benchmark
    folder: Path | None
    """What the table's path is relative to. None for the phantom, which is generated."""

    @classmethod
    def open(cls, source: str | Path, data: str | Path | None = None) -> Self:
        path, generated = BUILT_IN.get(str(source), Path(source)), str(source) in BUILT_IN
        if not path.is_file():
            raise InputError(f"{source}: no such benchmark file{did_you_mean(str(source), BUILT_IN)}")
        if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".gz"):
            raise InputError(f"{source}: --benchmark takes a TOML file that names this table; see docs/cohort.md")
        if generated and data:
            raise InputError(f"--data has no use with {source}, which is generated; name your file with --benchmark")
        return cls(path, load_toml(path, Benchmark), None if generated else Path(data or path.parent))

    def asking(self, **keys: int | None) -> Self:
        """With the keys that were given on the command line."""
        given = {key: value for key, value in keys.items() if value is not None}
        return replace(self, spec=validated(dict(self.spec) | given, Benchmark, "the options"))

    @property
    def inputs(self) -> list[Path]:
        """Those that could be taken for an earlier output. An image or a mask never is."""
        return [self.path, *([self.spec.table_path(self.folder)] if self.folder else [])]

    @property
    def run_folder(self) -> Path:
        return Path("runs") / self.spec.name

    def workspace(self, options: RunOptions, run_folder: Path | None = None) -> Workspace:
        """All commands use the cache of the benchmark's run, so that none reads and registers the images again."""
        return Workspace(Store.beside(run_folder or self.run_folder), options)


def benchmarks_in(folder: Path) -> list[Path]:
    """The TOML files in a folder and in the folders directly under it."""
    paths = (path for pattern in ("*.toml", "*/*.toml") for path in folder.glob(pattern))
    shown = (path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts))
    if not (found := sorted(path for path in shown if path.name not in ("entry.toml", "pyproject.toml"))):
        raise InputError(f"{folder}: no benchmark file (*.toml) in this folder, or in one directly under it")
    return found


def generate_phantom(workspace: Workspace) -> Path:
    """Returns the folder of its table."""
    tasks = [workspace.task(phantom, PhantomPatient(seed=PHANTOM_SEED, index=i)) for i in range(PHANTOM_PATIENTS)]
    workspace.require("Generating the synthetic phantom", tasks)
    rows = [
        {"patient": f"phantom-{index:03d}", **patients.table_row(patients.draw(PHANTOM_SEED, index))}
        | {"mask": f"../{task.key}/{MASK_FILE}"}
        | {name: f"../{task.key}/{IMAGE_FILE.format(name)}" for name in patients.IMAGES}
        for index, task in enumerate(tasks)
    ]
    return workspace.store.keep("phantom", {"cohort.csv": csv_text(list(rows[0]), map(dict.values, rows))}).path
