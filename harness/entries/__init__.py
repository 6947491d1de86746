"""Finding entries and reading their manifests. Their code is never imported here."""

from harness.entries.choice import select_entries
from harness.entries.entry import MANIFEST, Entry, read_params, row_name
from harness.entries.sources import BUILT_IN, EntrySource, entry_sources

__all__ = ["BUILT_IN", "MANIFEST", "Entry", "EntrySource", "entry_sources", "read_params", "row_name", "select_entries"]
