"""A run as a paper shows it: some of its entries, under the user's names. No figure changes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.results.folder import StoredRun
from harness.results.schema import Results

NAMING = ("name", "first", "second")
"""The fields of the results that hold an entry's name."""


@dataclass(frozen=True)
class View(StoredRun):
    whole: StoredRun = field(kw_only=True)

    @classmethod
    def of(cls, run: StoredRun, chosen: Collection[str], titles: Mapping[str, str]) -> "View":
        entries = {}
        for name in chosen:
            record, title = run.entries[name], titles.get(name, name)
            predictions = [row._replace(entry=title) for row in record.predictions]
            entries[title] = record.model_copy(update={"predictions": predictions})
        return cls(run.path, run.cohort, entries, titles, whole=run)

    @cached_property
    def results(self) -> Results:
        """Not computed again: leaving an entry out must not ease the correction for having tried it."""
        return Results.model_validate(self._shown(self.whole.results.model_dump()))

    @property
    def scored(self) -> int:
        return self.whole.scored

    def _shown(self, part: dict[str, Any]) -> dict[str, Any]:
        part = part | {key: self.titles.get(part[key], part[key]) for key in NAMING if key in part}
        part |= {key: self._shown(part[key]) for key in ("external", "versus_size") if part.get(key)}
        for key in part.keys() & {"entries", "comparisons", "sites"}:
            items = map(self._shown, part[key])
            part[key] = [own for own in items if all(own[name] in self.entries for name in NAMING if name in own)]
        return part
