"""A study's folder: it holds that study's files and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.files import read_json, write_csv, write_json, write_text

RECORD = "study.json"
FORMAT = 1


@dataclass(frozen=True)
class StudyFolder:
    path: Path
    study: str
    benchmark: str | None
    """None for the paper's synthetic design."""
    contents: Sequence[str]

    def check_usable(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise InputError(f"{self.path}: --out must be a folder")
        found = {path.name for path in self.path.iterdir() if not path.name.startswith(".")}
        if found & {"cohort.json", "results.json"}:
            raise InputError(
                f"{self.path} is a run's folder, and a study is kept apart from runs; choose another --out"
            )
        if others := sorted(found - {RECORD, *self.contents} if self._is_own() else found):
            raise InputError(
                f"{self.path} holds files that are not from this study on this data ({', '.join(others[:5])}); "
                "choose another --out"
            )

    def begin(self, facts: Mapping[str, Any]) -> None:
        """Once the results are in hand. An interruption from here on cannot leave old files beside new ones."""
        self.check_usable()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in self.contents:
            (self.path / name).unlink(missing_ok=True)
        record = {"format": FORMAT, "study": self.study, "benchmark": self.benchmark, **facts}
        write_json(self.path / RECORD, record, private=False)

    def write_table(self, name: str, rows: Sequence[Mapping[str, Any]], marks: Mapping[str, str]) -> None:
        """`marks` go on every row, since a table travels without its page."""
        write_csv(self.path / name, [*rows[0], *marks], ([*row.values(), *marks.values()] for row in rows))
        (self.path / name).chmod(0o644)

    def write_page(self, name: str, text: str) -> None:
        write_text(self.path / name, text, private=False)

    def _is_own(self) -> bool:
        try:
            record = read_json(self.path / RECORD)
            return (record["study"], record["benchmark"]) == (self.study, self.benchmark)
        except (OSError, ValueError, KeyError, TypeError):
            return False
