"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from harness.pipeline.preparing.benchmark_file import BenchmarkFile

EntryArgument = Annotated[str, Argument(metavar="ENTRY", help="A name or folder; ENTRY:VARIANT too.")]
SetOption = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="[ENTRY.]KEY=VALUE",
        help="Change a setting. In a run, c=0.1,1,10 makes three rows; widths=[8,16] is one value. May be repeated.",
    ),
]
BenchmarkOption = Annotated[str, Option(metavar="FILE|NAME", help="A benchmark file, or phantom or phantom-null.")]
DataOption = Annotated[Path | None, Option(metavar="DIR", help="The folder of the table, if not the benchmark file's.")]
BudgetOption = Annotated[
    Literal["paper", "quick"] | None, Option(help="Full or reduced settings. Default: the benchmark's.")
]
JobsOption = Annotated[
    int | None, Option(min=1, metavar="N", help="Processes at a time. Default: fits cores and memory.")
]
BackendOption = Annotated[
    Literal["auto", "local", "docker", "apptainer"],
    Option(help="Where entries run. auto: in containers if the image is built, else local processes."),
]
MemoryOption = Annotated[float | None, Option(min=0.01, metavar="GB", help="Memory for each container or Slurm job.")]
RunFolderOption = Annotated[Path | None, Option(metavar="DIR", help="The run's folder, if it is not runs/<benchmark>.")]
ReportOption = Annotated[
    bool | None, Option("--report/--no-report", help="Draw report.html. Default: yes, unless MVI_ZOO_REPORT=0.")
]
TimeLimitOption = Annotated[
    float | None, Option(min=0.001, metavar="MINUTES", help="For one job. Default: the entry's own.")
]


def open_benchmark(benchmark: str, data: Path | None) -> "BenchmarkFile":
    from harness.pipeline.preparing.benchmark_file import BenchmarkFile

    return BenchmarkFile.open(benchmark, data)
