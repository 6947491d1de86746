"""Opening a benchmark by its file or its built-in name."""

from pathlib import Path

from harness.cohort.benchmark import Benchmark
from harness.cohort.model import Cohort
from harness.cohort.phantom import patients
from harness.config import did_you_mean, load_toml
from harness.errors import InputError
from harness.files import digest, write_csv
from harness.pipeline.workbench import Workbench

BUILT_IN = {path.stem: path for path in sorted(Path(patients.__file__).parent.glob("*.toml"))}
PHANTOM_PATIENTS = 100
PHANTOM_SEED = 0


def read_benchmark(source: str | Path) -> Benchmark:
    path = BUILT_IN.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(f"{source}: no such benchmark file{did_you_mean(str(source), BUILT_IN)}")
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".gz"):
        raise InputError(f"{source}: --benchmark takes a TOML file that names this table; see docs/cohort.md")
    return load_toml(path, Benchmark)


def data_folder(source: str | Path, data: Path | None, bench: Workbench) -> Path:
    """The folder that the benchmark's table is relative to."""
    if str(source) not in BUILT_IN:
        return data or Path(source).parent
    if data:
        raise InputError(f"--data has no use with {source}, which is generated; name your file with --benchmark")
    return _generate_phantom(bench)


def check_output_table(out: Path, cohort: Cohort, source: str | Path) -> None:
    if out.is_dir() or out.resolve() in (cohort.table.resolve(), Path(source).resolve()):
        raise InputError(f"{out}: --out must name a new CSV file, not a folder or one of the inputs")


def _generate_phantom(bench: Workbench) -> Path:
    tasks = [bench.task("phantom", {"seed": PHANTOM_SEED, "index": i}, {}) for i in range(PHANTOM_PATIENTS)]
    bench.run_here("Generating the synthetic phantom", tasks)
    rows = [
        {"patient": f"phantom-{index:03d}", **patients.table_row(patients.draw(PHANTOM_SEED, index))}
        | {name: f"../{task.key}/{name}.nii.gz" for name in ("mask", *patients.IMAGES)}
        for index, task in enumerate(tasks)
    ]
    store = bench.store
    folder = store.area("phantom") / digest(rows)
    if not folder.exists():
        with store.publishing(folder) as draft:
            write_csv(draft / "cohort.csv", list(rows[0]), (list(row.values()) for row in rows))
    return folder
