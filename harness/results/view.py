"""A run as a paper shows it: some of its entries, under the user's names. No figure changes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.results.folder import StoredRun
from harness.results.schema import Results

NAME_FIELDS = ("name", "first", "second")
"""The fields of the results that hold a row's name."""
NESTED_FIELDS = ("external", "versus_size")
"""The fields that hold one part of the results with more names in it."""
LIST_FIELDS = ("entries", "comparisons", "sites")
"""The fields that hold a list of such parts."""


@dataclass(frozen=True)
class View(StoredRun):
    """Stands in for a run, with only the chosen rows, and with the user's titles in place of their names."""

    whole: StoredRun = field(kw_only=True)
    """The run with all its rows."""

    @classmethod
    def from_run(cls, run: StoredRun, chosen: Collection[str], titles: Mapping[str, str]) -> "View":
        """Shows the `chosen` rows of the run. `titles` gives new names to some of them."""
        entries = {}
        for name in chosen:
            record = run.entries[name]
            title = titles.get(name, name)
            predictions = [row._replace(entry=title) for row in record.predictions]
            entries[title] = record.model_copy(update={"predictions": predictions})
        return cls(run.path, run.cohort, entries, titles, whole=run)

    @cached_property
    def results(self) -> Results:
        """The chosen part of the whole run's results.

        They are not computed again: the correction for multiple comparisons must count the hidden entries too.
        """
        return Results.model_validate(self._renamed_and_filtered(self.whole.results.model_dump()))

    @property
    def scored_count(self) -> int:
        """The number of scored rows in the whole run."""
        return self.whole.scored_count

    def _renamed_and_filtered(self, part: Mapping[str, Any]) -> dict[str, Any]:
        """Copies a part of the results, with the user's titles as names. Items that name a hidden row are dropped."""
        shown = dict(part)
        for key, value in part.items():
            if key in NAME_FIELDS:
                shown[key] = self.titles.get(value, value)
            elif key in NESTED_FIELDS and value:
                shown[key] = self._renamed_and_filtered(value)
            elif key in LIST_FIELDS:
                items = [self._renamed_and_filtered(item) for item in value]
                shown[key] = [item for item in items if self._names_only_chosen_rows(item)]
        return shown

    def _names_only_chosen_rows(self, part: Mapping[str, Any]) -> bool:
        return all(part[key] in self.entries for key in NAME_FIELDS if key in part)
