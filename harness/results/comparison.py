"""Entries over many cohorts, from nothing but each run's `results.json`. It is the schema of `comparison.json`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from statistics import mean
from typing import Literal

import numpy as np
from pydantic import Field

from harness.console import count, some_of
from harness.doubts import DoubtCount
from harness.errors import InputError
from harness.results.schema import Record
from harness.stats.ranking import mean_difference, mean_ranks, standings_over_cohorts

LEAST_COHORTS = 2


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
        return alike and (self.patients, self.positives) == (other.patients, other.positives)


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
    """An entry that lacks some cohort is not ranked, since the cohort may have been an easy or a hard one."""

    name: str
    cohorts: int
    mean_auc: float
    difference_from_best: float
    """On the cohorts that it has."""
    ci_low: float | None
    ci_high: float | None
    mean_rank: float | None = None
    wins: float | None = None
    """Cohorts with the highest AUC. Equal entries share one."""
    tied_with_best: bool | None = None
    rank_low: int | None = None
    rank_high: int | None = None


class Comparison(Record):
    format: Literal[1] = 1
    kind: Literal["comparison"] = "comparison"
    synthetic: bool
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
    cohorts, ranked = _most_cohorts_in_common(every)
    aucs = np.array([[cohort.aucs[name] for cohort in cohorts] for name in ranked])
    standings, winners = standings_over_cohorts(aucs), aucs >= aucs.max(axis=0) - 1e-12
    ranks, wins = mean_ranks(aucs).tolist(), (winners / winners.sum(axis=0)).sum(axis=1).tolist()
    order = sorted(range(len(ranked)), key=lambda i: standings[i].rank)
    entries = []
    for i in order:
        ranking = {"mean_rank": ranks[i], "wins": wins[i], "tied_with_best": standings[i].could_be_best}
        ranking |= {"rank_low": standings[i].low, "rank_high": standings[i].high}
        entries.append(_against(ranked[i], ranked[order[0]], cohorts).model_copy(update=ranking))
    partial = sorted({name for cohort in cohorts for name in cohort.aucs}.difference(ranked))
    entries += [_against(name, ranked[order[0]], cohorts) for name in partial]
    used = [run for group, cohort in zip(groups, every, strict=True) if cohort in cohorts for run in group]
    notes = [*_cohort_notes(groups, every, cohorts), *_entry_notes(used, entries, cohorts)]
    return Comparison(synthetic=any(own.synthetic for own in cohorts), cohorts=cohorts, entries=entries, notes=notes)


def _merged(runs: Sequence[StoredResults]) -> ComparedCohort:
    names = sorted({name for run in runs for name in run.aucs})
    aucs = {name: mean(run.aucs[name] for run in runs if name in run.aucs) for name in names}
    return ComparedCohort(**dict(runs[0]), name=runs[0].benchmark, runs=len(runs), aucs=aucs)


def _most_cohorts_in_common(cohorts: Sequence[ComparedCohort]) -> tuple[list[ComparedCohort], list[str]]:
    """As many cohorts as any two entries share, and all the entries that were scored on every one of those."""
    names = sorted({name for cohort in cohorts for name in cohort.aucs})
    shared = ([own for own in cohorts if a in own.aucs and b in own.aucs] for a, b in combinations(names, 2))
    choices = [(own, [name for name in names if all(name in cohort.aucs for cohort in own)]) for own in shared]
    chosen, ranked = max(choices, key=lambda own: (len(own[0]), len(own[1])), default=([], []))
    if len(chosen) < LEAST_COHORTS:
        listed = some_of([own.name + f" (given {own.runs} times)" * (own.runs > 1) for own in cohorts])
        raise InputError(
            f"a comparison needs two entries that were both scored on two different cohorts; found {listed}"
        )
    return chosen, ranked


def _against(name: str, best: str, cohorts: Sequence[ComparedCohort]) -> Compared:
    own, bests = np.array([(c.aucs[name], c.aucs[best]) for c in cohorts if name in c.aucs]).T
    found = mean_difference(own - bests) if own.size >= LEAST_COHORTS else None
    low, high = (found.low, found.high) if found else (None, None)
    figures = {"mean_auc": own.mean(), "difference_from_best": (own - bests).mean()}
    return Compared(name=name, cohorts=own.size, ci_low=low, ci_high=high, **figures)


def _cohort_notes(
    groups: Sequence[Sequence[StoredResults]], every: Sequence[ComparedCohort], used: Sequence[ComparedCohort]
) -> Iterator[str]:
    for group in (group for group in groups if len(group) > 1):
        names = " and ".join(dict.fromkeys(run.benchmark for run in group))
        yield f"{names}: the same cohort appears {len(group)} times. It counts once, with the mean of its runs."
    for name, times in Counter(cohort.name.casefold() for cohort in used).items():
        if times > 1:
            yield f"{times} cohorts of different sizes are called {name}. Each counts; give only one if they overlap."
    for size, times in Counter((own.patients, own.positives, own.outcome) for own in used).items():
        if times > 1:
            names = some_of([own.name for own in used if (own.patients, own.positives, own.outcome) == size])
            yield f"{names} have the same outcome and size. Each counts; give only one if they are one cohort."
    if left_out := [cohort.name for cohort in every if cohort not in used]:
        yield f"Left out, since not all the ranked entries were scored there: {', '.join(left_out)}."
    if synthetic := [cohort.name for cohort in used if cohort.synthetic]:
        yield f"Synthetic, and so no evidence about real patients: {', '.join(synthetic)}."


def _entry_notes(
    runs: Sequence[StoredResults], entries: Sequence[Compared], cohorts: Sequence[ComparedCohort]
) -> Iterator[str]:
    lacking: dict[tuple[str, ...], list[str]] = {}
    for name in (entry.name for entry in entries if entry.mean_rank is None):
        lacking.setdefault(tuple(cohort.name for cohort in cohorts if name not in cohort.aucs), []).append(name)
    for where, names in lacking.items():
        yield f"Not ranked, with a mean AUC that does not compare: {', '.join(names)}. No result on {some_of(where)}."
    rows = [row for run in runs for row in run.entries]
    if never := sorted({row.name for row in rows}.difference(entry.name for entry in entries)):
        yield f"Skipped or failed on every cohort: {', '.join(never)}."
    for mark, words in (("reduced", "With reduced settings"), ("stale", "Made with earlier code or settings")):
        if times := Counter(row.name for row in rows if getattr(row, mark)):
            listed = (f"{name} ({count(number, 'run')})" for name, number in sorted(times.items()))
            yield f"{words}: {', '.join(listed)}."
    if doubted := [run.benchmark for run in runs if run.doubts]:
        yield f"With doubts about the data, which their own leaderboards list: {', '.join(dict.fromkeys(doubted))}."
