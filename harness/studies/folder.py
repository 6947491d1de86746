"""A study's folder: it holds that study's files and nothing else."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.files import FileContent, csv_text, json_text, read_json
from harness.results.output import Output

RECORD = "study.json"
CsvRow = Mapping[str, Any]
Tables = Mapping[str, Sequence[CsvRow]]


class StudyFolder:
    """`benchmark` is None for the paper's synthetic design."""

    def __init__(
        self, path: Path, study: str, benchmark: str | None, contents: Sequence[str], inputs: Collection[Path] = ()
    ) -> None:
        self.path, self.name = path, {"format": 1, "study": study, "benchmark": benchmark}
        self.output = Output(path, (RECORD, *contents), self._is_own, inputs, exclusive=True)

    def write(self, marks: Mapping[str, str], facts: CsvRow, tables: Tables, others: Mapping[str, FileContent]) -> None:
        """`marks` go on every row, since a table travels without its page."""
        files = {RECORD: json_text({**self.name, **marks, **facts}), **others}
        for name, rows in tables.items():
            files[name] = csv_text([*rows[0], *marks], ([*row.values(), *marks.values()] for row in rows))
        self.output.write(files, public=files)

    def _is_own(self) -> bool:
        return self.name.items() <= dict(read_json(self.path / RECORD)).items()
