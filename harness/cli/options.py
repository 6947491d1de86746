"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from harness.pipeline.preparing.benchmark_file import BenchmarkFile

Entry = Annotated[str, Argument(metavar="ENTRY", help="A name or folder; ENTRY:VARIANT too.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="[ENTRY.]KEY=VALUE",
        help="Change a setting. In a run, c=0.1,1,10 makes three rows; widths=[8,16] is one value. May be repeated.",
    ),
]
Benchmark = Annotated[str, Option(metavar="FILE|NAME", help="A benchmark file, or phantom or phantom-null.")]
Data = Annotated[Path | None, Option(metavar="DIR", help="The folder of the table, if not the benchmark file's.")]
Budget = Annotated[Literal["paper", "quick"] | None, Option(help="Full or reduced settings. Default: the benchmark's.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Processes at a time. Default: fits cores and memory.")]
Backend = Annotated[
    Literal["auto", "local", "docker", "apptainer"],
    Option(help="Where entries run. auto: in containers if the image is built, else local processes."),
]
Memory = Annotated[float | None, Option(min=0.01, metavar="GB", help="Memory for each container or Slurm job.")]
Run = Annotated[Path | None, Option(metavar="DIR", help="The run's folder, if it is not runs/<benchmark>.")]
Report = Annotated[
    bool | None, Option("--report/--no-report", help="Draw report.html. Default: yes, unless MVI_ZOO_REPORT=0.")
]
TimeLimit = Annotated[float | None, Option(min=0.001, metavar="MINUTES", help="For one job. Default: the entry's own.")]


def opened(benchmark: str, data: Path | None) -> "BenchmarkFile":
    from harness.pipeline.preparing.benchmark_file import BenchmarkFile

    return BenchmarkFile.open(benchmark, data)
