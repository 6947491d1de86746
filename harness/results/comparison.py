"""Entries over many cohorts, from nothing but each run's `results.json`. It is the schema of `comparison.json`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from statistics import mean
from typing import Literal

import numpy as np
from pydantic import Field

from harness.doubts import DoubtCount
from harness.errors import InputError
from harness.results.schema import Record
from harness.stats.over_cohorts import ALPHA, COHORTS_FOR_AN_INTERVAL, NEARLY_ALL, PairedAucs, Place, places
from harness.wording import count, some_of

LEAST_COHORTS = 2

Aucs = Mapping[str, np.ndarray]
"""By entry, its AUC on each cohort, or NaN."""


class StoredRow(Record):
    name: str
    status: str
    auc: float | None = Field(None, ge=0, le=1)
    reduced: bool = False
    stale: bool = False


class StoredResults(Record):
    """What the `results.json` of every release has."""

    benchmark: str
    outcome: str
    synthetic: bool
    patients: int
    positives: int
    doubts: list[DoubtCount] = []
    entries: list[StoredRow]

    @property
    def aucs(self) -> dict[str, float]:
        return {row.name: row.auc for row in self.entries if row.status == "ok" and row.auc is not None}

    def is_same_cohort(self, other: "StoredResults") -> bool:
        """The results hold no id, so a renamed cohort shows only by its figures."""
        own, others = self.aucs, other.aucs
        equal = [own[name] == others[name] for name in own.keys() & others.keys() if own[name] not in (0, 0.5, 1)]
        alike = self.benchmark.casefold() == other.benchmark.casefold() or (len(equal) > 0 and all(equal))
        same_counts = (self.patients, self.positives) == (other.patients, other.positives)
        same_outcome = self.outcome.casefold().split() == other.outcome.casefold().split()
        return alike and same_counts and same_outcome and self.synthetic == other.synthetic


class ComparedCohort(Record):
    name: str
    outcome: str
    synthetic: bool
    patients: int
    positives: int
    runs: int
    aucs: dict[str, float]
    """The mean over its runs."""


class Compared(Record):
    """An entry with too few cohorts is listed apart, and has no `mean_rank`."""

    name: str
    cohorts: int
    mean_auc: float
    difference_from_best: float | None
    """From the first entry, on the cohorts that both have."""
    shared_cohorts: int
    ci_low: float | None = None
    ci_high: float | None = None
    mean_rank: float | None = None
    wins: float | None = None
    """Cohorts with the highest AUC. Equal entries share one."""
    tied_with_best: bool | None = None
    bound: float | None = None
    """The lowest upper bound of its difference from another entry. Below 0, it is not tied with the best."""
    bound_against: str | None = None
    rank_low: int | None = None
    rank_high: int | None = None


class Comparison(Record):
    format: Literal[1] = 1
    kind: Literal["comparison"] = "comparison"
    synthetic: bool
    best: str | None
    """The first entry, if it is ahead of every other and there are enough cohorts to say so."""
    cohorts: list[ComparedCohort]
    entries: list[Compared]
    notes: list[str]


def compare_runs(runs: Sequence[StoredResults]) -> Comparison:
    groups: list[list[StoredResults]] = []
    for run in sorted(runs, key=lambda run: (run.benchmark.casefold(), run.model_dump_json())):
        if group := next((own for own in groups if any(map(run.is_same_cohort, own))), None):
            group.append(run)
        else:
            groups.append([run])
    every = [_merged(group) for group in groups]
    cohorts = [cohort for cohort in every if len(cohort.aucs) > 1]
    names = sorted({name for cohort in cohorts for name in cohort.aucs})
    aucs = {name: np.array([cohort.aucs.get(name, np.nan) for cohort in cohorts]) for name in names}

    most_shared = _most_shared_cohorts(aucs)
    least_shared = min(max(most_shared.values(), default=0), COHORTS_FOR_AN_INTERVAL)
    if least_shared < LEAST_COHORTS:
        listed = some_of([f"{c.name} (given {c.runs} times)" if c.runs > 1 else c.name for c in every])
        raise InputError(
            f"a comparison needs two entries that were both scored on two different cohorts; found {listed}"
        )
    ranked = [name for name in names if most_shared[name] >= least_shared]
    ranking = places(np.array([aucs[name] for name in ranked]), least_shared)
    first = ranked[ranking[0].row]
    entries = [_with_place(_against(ranked[place.row], first, aucs), place, ranked) for place in ranking]
    entries += [_against(name, first, aucs) for name in names if name not in ranked]

    withheld = _beaten_from_below(entries, aucs)
    entries = [e.model_copy(update={"tied_with_best": None}) if e.name in withheld else e for e in entries]
    best = first if ranking[0].is_ahead_of_all and entries[0].tied_with_best else None
    used = [run for group, cohort in zip(groups, every, strict=True) if cohort in cohorts for run in group]
    notes = [*withheld.values(), *_cohort_notes(groups, every, cohorts), *_entry_notes(used, entries, cohorts)]
    synthetic = any(cohort.synthetic for cohort in cohorts)
    return Comparison(synthetic=synthetic, best=best, cohorts=cohorts, entries=entries, notes=notes)


def _merged(runs: Sequence[StoredResults]) -> ComparedCohort:
    names = sorted({name for run in runs for name in run.aucs})
    aucs = {name: mean(run.aucs[name] for run in runs if name in run.aucs) for name in names}
    return ComparedCohort(**dict(runs[0]), name=runs[0].benchmark, runs=len(runs), aucs=aucs)


def _most_shared_cohorts(aucs: Aucs) -> dict[str, int]:
    """By entry, the most cohorts that it shares with any other."""
    most = dict.fromkeys(aucs, 0)
    for name, rival in permutations(aucs, 2):
        most[name] = max(most[name], PairedAucs.of(aucs[name], aucs[rival]).cohorts)
    return most


def _against(name: str, first: str, aucs: Aucs) -> Compared:
    scored = aucs[name][~np.isnan(aucs[name])]
    pair = PairedAucs.of(aucs[name], aucs[first])
    low, high = pair.bounds(ALPHA / 2) if pair.has_interval else (None, None)
    return Compared(
        name=name,
        cohorts=scored.size,
        mean_auc=scored.mean(),
        difference_from_best=pair.mean if pair.cohorts else None,
        shared_cohorts=pair.cohorts,
        ci_low=low,
        ci_high=high,
    )


def _with_place(entry: Compared, place: Place, ranked: Sequence[str]) -> Compared:
    figures: dict[str, object] = {"mean_rank": place.mean_rank, "wins": place.wins}
    if verdict := place.verdict:
        figures |= {
            "tied_with_best": verdict.could_be_best,
            "bound": verdict.bound,
            "bound_against": ranked[verdict.rival],
            "rank_low": verdict.rank_low,
            "rank_high": verdict.rank_high,
        }
    return entry.model_copy(update=figures)


def _beaten_from_below(entries: Sequence[Compared], aucs: Aucs) -> dict[str, str]:
    """A note for each entry that passes the tests although one further down beats it on nearly all cohorts.

    That one may have too few cohorts for a test, or the entries may beat each other in a circle. It must have most of
    the entry's cohorts, or it could have chosen those that suit it.
    """
    notes = {}
    for position, entry in enumerate(entries):
        for rival in entries[position + 1 :] if entry.tied_with_best else ():
            pair = PairedAucs.of(aucs[entry.name], aucs[rival.name])
            if 2 * pair.cohorts > entry.cohorts and pair.losses >= NEARLY_ALL * pair.cohorts:
                notes[entry.name] = (
                    f"No verdict on {entry.name}: {rival.name} has a higher AUC on {pair.losses} of the "
                    f"{pair.cohorts} cohorts that both have."
                )
    return notes


def _cohort_notes(
    groups: Sequence[Sequence[StoredResults]], every: Sequence[ComparedCohort], used: Sequence[ComparedCohort]
) -> Iterator[str]:
    for group in (group for group in groups if len(group) > 1):
        names = " and ".join(dict.fromkeys(run.benchmark for run in group))
        yield f"{names}: the same cohort appears {len(group)} times. It counts once, with the mean of its runs."
    for name, times in Counter(cohort.name.casefold() for cohort in used).items():
        if times > 1:
            yield (
                f"{times} cohorts of different sizes or outcomes are called {name}. Each counts; if they share "
                "patients, the intervals are too narrow, so give only one."
            )
    for size, times in Counter((own.patients, own.positives, own.outcome) for own in used).items():
        if times > 1:
            names = some_of([own.name for own in used if (own.patients, own.positives, own.outcome) == size])
            yield f"{names} have the same outcome and size. Each counts; give only one if they are one cohort."
    if left_out := [cohort.name for cohort in every if cohort not in used]:
        yield f"Left out, since fewer than two entries were scored there: {', '.join(left_out)}."
    if synthetic := [cohort.name for cohort in used if cohort.synthetic]:
        yield f"Synthetic, and so no evidence about real patients: {', '.join(synthetic)}."


def _entry_notes(
    runs: Sequence[StoredResults], entries: Sequence[Compared], cohorts: Sequence[ComparedCohort]
) -> Iterator[str]:
    lacking: dict[tuple[str, ...], list[str]] = {}
    for name in (entry.name for entry in entries if entry.cohorts < len(cohorts)):
        lacking.setdefault(tuple(cohort.name for cohort in cohorts if name not in cohort.aucs), []).append(name)
    for where, names in lacking.items():
        yield f"With a mean AUC and wins that do not compare: {', '.join(names)}. No result on {some_of(where)}."
    rows = [row for run in runs for row in run.entries]
    if never := sorted({row.name for row in rows}.difference(entry.name for entry in entries)):
        yield f"Skipped or failed on every cohort: {', '.join(never)}."
    for mark, words in (("reduced", "With reduced settings"), ("stale", "Made with earlier code or settings")):
        if times := Counter(row.name for row in rows if getattr(row, mark)):
            listed = (f"{name} ({count(number, 'run')})" for name, number in sorted(times.items()))
            yield f"{words}: {', '.join(listed)}."
    if doubted := [run.benchmark for run in runs if run.doubts]:
        yield f"With doubts about the data, which their own leaderboards list: {', '.join(dict.fromkeys(doubted))}."
