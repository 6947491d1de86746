"""Finding entries and reading their manifests. Their code is never imported here."""

from harness.entries.entry import Entry, read_params, row_name
from harness.entries.selection import select_entries
from harness.entries.sources import BUILT_IN, MANIFEST, EntrySource, entry_sources

__all__ = ["BUILT_IN", "MANIFEST", "Entry", "EntrySource", "entry_sources", "read_params", "row_name", "select_entries"]
