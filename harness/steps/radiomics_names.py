"""Distinguishes a sample's radiomics from its other values, by their names."""

from functools import cached_property

from harness.execution.step import Values


def name_forms(name: str) -> tuple[str, str]:
    """Gives a sample's key as it is, and without a prefix that `prepare` may have put before it with a slash.

    For `a/b` the two forms are `a/b` and `b`. For a key without a slash, the second is empty.
    """
    _, _, after_slash = name.partition("/")
    return name, after_slash


class RadiomicsNames(Values):
    """The names under which an entry is given radiomics."""

    columns: list[str] = []
    """The titles of the table's feature columns."""
    prefixes: list[str] = []
    """What the names of extracted features begin with, such as `ct_arterial_tumour`."""

    @cached_property
    def _column_set(self) -> frozenset[str]:
        return frozenset(self.columns)

    def includes(self, name: str) -> bool:
        """Whether this key of a sample names a radiomics feature."""
        beginnings = tuple(f"{prefix}_" for prefix in self.prefixes)
        return any(form in self._column_set or form.startswith(beginnings) for form in name_forms(name))
