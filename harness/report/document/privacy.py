"""Keeps what could point to one patient, or to the user's disk, out of the report."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from harness.report.document.source import Patients, Run

LEAST_PATIENTS = 5
MOST_CATEGORIES = 8
OTHER, OTHER_SITES = "(other values)", "(other sites)"
PATH = re.compile(r"""(?<![\w:/.])(?:~|\.{1,2}|[A-Za-z]:)?[/\\]+[^\s"'/\\][^"',;]*""")


def common_values(values: Sequence[str | None], most: int | None = None) -> list[str]:
    """The most frequent first. Free text is never among them, since few patients share it."""
    counts = Counter(value for value in values if value is not None)
    return [value for value in sorted(counts, key=lambda v: (-counts[v], v)) if counts[value] >= LEAST_PATIENTS][:most]


def pooled(values: Sequence[str | None]) -> list[str | None]:
    shown = common_values(values, MOST_CATEGORIES)
    return [value if value is None or value in shown else OTHER for value in values]


def sites(patients: Patients) -> dict[str, list[int]]:
    """The positions of each site's patients, with the small sites as one."""
    names = [site or "(no site)" for site in patients.column("site")]
    shown = sorted(common_values(names))
    groups = {site: [i for i, name in enumerate(names) if name == site] for site in shown}
    others = [i for i, name in enumerate(names) if name not in groups]
    return groups | ({OTHER_SITES: others} if others else {})


def name_filter(run: Run) -> Callable[[str], str]:
    """For the names in entries' records, where a category is `column=value` in lower case."""
    clinical, spellings = run.everyone.column("clinical"), run.cohort.get("spellings", {})
    texts = {column: [own[column] for own in clinical if isinstance(own[column], str)] for column in clinical[0]}
    common = {f"{column}={value}" for column, values in texts.items() for value in common_values(values)}

    def shown(name: str) -> str:
        if name in texts:  # A unit such as (/nl) is no path.
            return name
        column = next((column for column in texts if name.startswith(f"{column}=")), None)
        if column is None:
            return without_paths(name)
        value = name.removeprefix(f"{column}=")
        spelled = f"{column}={spellings.get(column, {}).get(value, value)}"
        return spelled if spelled in common else f"{column}=(a rare value)"

    return shown


def without_paths(text: str) -> str:
    return PATH.sub("(a path)", text)
