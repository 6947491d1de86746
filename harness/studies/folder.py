"""A study's folder, which holds that study's files and nothing else."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from harness.files import FileContent, csv_text, json_text, read_json
from harness.results.output import OutputClaim

RECORD_FILE = "study.json"
"""Says which study the folder belongs to, and with which settings and versions it ran."""
RECORD_FORMAT = 1

StudyFindings = TypeVar("StudyFindings")


@dataclass(frozen=True)
class StudyResult(Generic[StudyFindings]):
    """What a study gives to its caller."""

    page: Path
    """The Markdown page that presents the findings. The study's other files lie beside it."""
    findings: StudyFindings


class StudyFolder:
    """Where one study writes. Making it raises `InputError` if the folder holds anything but that study's files."""

    def __init__(
        self, path: Path, study: str, benchmark: str | None, file_names: Sequence[str], inputs: Collection[Path] = ()
    ) -> None:
        """Claims the folder. `benchmark` is None for a synthetic design. The `inputs` must not be overwritten."""
        self.path = path
        self._identity = {"format": RECORD_FORMAT, "study": study, "benchmark": benchmark}
        self._output = OutputClaim(path, (RECORD_FILE, *file_names), self._holds_this_study, inputs, exclusive=True)

    def write(
        self,
        *,
        origin: Mapping[str, str],
        record: Mapping[str, Any],
        tables: Mapping[str, Sequence[NamedTuple]],
        other_files: Mapping[str, FileContent],
    ) -> None:
        """Writes `record` into study.json, each of the `tables` as CSV, and the other files as they are.

        `origin` says what data the study ran on. It is added to every row, since a table may be shared on its own.
        """
        files = {RECORD_FILE: json_text({**self._identity, **origin, **record}), **other_files}
        for file_name, table in tables.items():
            rows = [{**_cells_by_column(row), **origin} for row in table]
            header = list(rows[0])
            files[file_name] = csv_text(header, [list(row.values()) for row in rows])
        self._output.write(files, public=files)

    def _holds_this_study(self) -> bool:
        stored_record = dict(read_json(self.path / RECORD_FILE))
        return self._identity.items() <= stored_record.items()


def _cells_by_column(row: NamedTuple) -> dict[str, Any]:
    """Gives a cell for each field. A field that is a named tuple or a dictionary gives a cell for each of its parts."""
    cells: dict[str, Any] = {}
    for field, value in row._asdict().items():
        if hasattr(value, "_asdict"):
            cells |= _cells_by_column(value)
        elif isinstance(value, dict):
            cells |= value
        else:
            cells[field] = value
    return cells
