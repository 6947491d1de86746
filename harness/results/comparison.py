"""Ranks entries over many cohorts, from nothing but each run's `results.json`, and describes `comparison.json`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from statistics import mean
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from harness.doubts import DoubtCount
from harness.errors import InputError
from harness.problems import Problem
from harness.results.schema import Record
from harness.stats.over_cohorts import COHORTS_FOR_AN_INTERVAL, NEARLY_ALL, OverallPlace, PairedAucs, rank_over_cohorts
from harness.stats.ranking import ALPHA
from harness.wording import count, some_of

LEAST_COHORTS = 2
TOO_FEW_COHORTS = "too few cohorts"
COMMONPLACE_AUCS = (0, 0.5, 1)
"""Constant and perfect scores have these AUCs on any cohort, so they do not show that two cohorts are the same."""

AucsByEntry = Mapping[str, np.ndarray]
"""By entry, its AUC on each cohort, with NaN where it has none."""


class StoredRow(Record):
    """The fields that a row has in the `results.json` of every release."""

    name: str
    status: str
    auc: float | None = Field(None, ge=0, le=1)
    reduced: bool = False
    stale: bool = False


class StoredResults(Record):
    """The fields that the `results.json` of every release has."""

    benchmark: str
    outcome: str
    synthetic: bool
    patients: int
    positives: int
    doubts: list[DoubtCount] = []
    entries: list[StoredRow]

    @property
    def aucs(self) -> dict[str, float]:
        """The AUC of each scored row, by its name."""
        return {row.name: row.auc for row in self.entries if row.status == "ok" and row.auc is not None}

    def is_same_cohort(self, other: "StoredResults") -> bool:
        """Whether two runs seem to be on the same patients. Results hold no IDs, so names, counts and AUCs decide."""
        same_name = self.benchmark.casefold() == other.benchmark.casefold()
        same_counts = self.patients == other.patients and self.positives == other.positives
        same_outcome = self.outcome.casefold().split() == other.outcome.casefold().split()
        same_origin = self.synthetic == other.synthetic
        return same_counts and same_outcome and same_origin and (same_name or self._has_same_aucs(other))

    def _has_same_aucs(self, other: "StoredResults") -> bool:
        """Whether the rows that are in both runs have equal AUCs. That is how a renamed cohort is recognised."""
        aucs = self.aucs
        other_aucs = other.aucs
        distinctive_rows = [name for name in aucs if name in other_aucs and aucs[name] not in COMMONPLACE_AUCS]
        return bool(distinctive_rows) and all(aucs[name] == other_aucs[name] for name in distinctive_rows)


class ComparedCohort(Record):
    """One cohort of a comparison. It counts once, however many of the runs were made on it."""

    name: str
    outcome: str
    synthetic: bool
    patients: int
    positives: int
    runs: int
    aucs: dict[str, float]
    """By entry, the mean over the cohort's runs."""


class ComparedEntry(Record):
    """One entry's row in a comparison. An entry with too few cohorts is listed apart, and has no `mean_rank`."""

    name: str
    cohorts: int
    mean_auc: float
    difference_from_best: float | None
    """Its mean AUC minus that of the first entry, on the cohorts that both have."""
    shared_cohorts: int
    """How many cohorts it shares with the first entry."""
    ci_low: float | None = None
    ci_high: float | None = None
    mean_rank: float | None = None
    wins: float | None = None
    """The cohorts on which it has the highest AUC. Equal entries share a win."""
    tied_with_best: bool | None = None
    bound: float | None = None
    """Its difference from each other entry has an upper confidence bound, and this is the lowest of them.

    If it is below 0, the entry is not tied with the best.
    """
    bound_against: str | None = None
    """The entry that gives this bound."""
    rank_low: int | None = None
    rank_high: int | None = None


class Comparison(Record):
    """What `compare` writes."""

    format: Literal[1] = 1
    kind: Literal["comparison"] = "comparison"
    synthetic: bool
    best: str | None
    """The first entry, if it is ahead of every other and there are enough cohorts to say so."""
    cohorts: list[ComparedCohort]
    entries: list[ComparedEntry]
    notes: list[str]


class _CohortRuns(NamedTuple):
    """A cohort, with the runs that were made on it."""

    cohort: ComparedCohort
    runs: list[StoredResults]

    @property
    def compares_entries(self) -> bool:
        """Whether at least two entries were scored on the cohort."""
        return len(self.cohort.aucs) > 1


def compare_runs(runs: Sequence[StoredResults]) -> Comparison:
    """Ranks the entries of these runs. Raises InputError unless some two entries share at least two cohorts."""
    groups = _group_by_cohort(runs)
    used_groups = [group for group in groups if group.compares_entries]
    cohorts = [group.cohort for group in used_groups]
    aucs = _aucs_by_entry(cohorts)

    most_shared = _most_shared_cohorts(aucs)
    least_shared = min(max(most_shared.values(), default=0), COHORTS_FOR_AN_INTERVAL)
    if least_shared < LEAST_COHORTS:
        raise InputError(_too_few_cohorts([group.cohort for group in groups]))
    rankable = [name for name in aucs if most_shared[name] >= least_shared]
    ranking = rank_over_cohorts(np.array([aucs[name] for name in rankable]), least_shared)
    leader = rankable[ranking[0].row]
    entries = [_ranked_row(place, rankable, leader, aucs) for place in ranking]
    entries += [_unranked_row(name, leader, aucs) for name in aucs if name not in rankable]

    no_verdict_notes = _no_verdict_notes(entries, aucs)
    entries = [_without_verdict(entry) if entry.name in no_verdict_notes else entry for entry in entries]
    leader_is_best = ranking[0].is_ahead_of_all and entries[0].tied_with_best
    used_runs = [run for group in used_groups for run in group.runs]
    return Comparison(
        synthetic=any(cohort.synthetic for cohort in cohorts),
        best=leader if leader_is_best else None,
        cohorts=cohorts,
        entries=entries,
        notes=[
            *no_verdict_notes.values(),
            *_cohort_notes(groups),
            *_missing_result_notes(entries, cohorts),
            *_run_notes(used_runs, entries),
        ],
    )


def _group_by_cohort(runs: Sequence[StoredResults]) -> list[_CohortRuns]:
    """Puts the runs on the same cohort together. The order in which the runs are given does not matter."""
    groups: list[list[StoredResults]] = []
    for run in sorted(runs, key=lambda run: (run.benchmark.casefold(), run.model_dump_json())):
        for group in groups:
            if any(run.is_same_cohort(member) for member in group):
                group.append(run)
                break
        else:
            groups.append([run])
    return [_CohortRuns(_mean_of_runs(group), group) for group in groups]


def _mean_of_runs(runs: Sequence[StoredResults]) -> ComparedCohort:
    names = sorted({name for run in runs for name in run.aucs})
    aucs = {name: mean(run.aucs[name] for run in runs if name in run.aucs) for name in names}
    return ComparedCohort(**dict(runs[0]), name=runs[0].benchmark, runs=len(runs), aucs=aucs)


def _aucs_by_entry(cohorts: Sequence[ComparedCohort]) -> AucsByEntry:
    names = sorted({name for cohort in cohorts for name in cohort.aucs})
    return {name: np.array([cohort.aucs.get(name, np.nan) for cohort in cohorts]) for name in names}


def _most_shared_cohorts(aucs: AucsByEntry) -> dict[str, int]:
    """By entry, the most cohorts that it shares with any other."""
    most_shared = dict.fromkeys(aucs, 0)
    for name, rival in permutations(aucs, 2):
        most_shared[name] = max(most_shared[name], PairedAucs.on_shared_cohorts(aucs[name], aucs[rival]).cohorts)
    return most_shared


def _too_few_cohorts(cohorts: Sequence[ComparedCohort]) -> Problem:
    names = [f"{cohort.name} (given {cohort.runs} times)" if cohort.runs > 1 else cohort.name for cohort in cohorts]
    message = f"a comparison needs two entries that were both scored on two different cohorts; found {some_of(names)}"
    return Problem(TOO_FEW_COHORTS, message)


def _unranked_row(name: str, leader: str, aucs: AucsByEntry) -> ComparedEntry:
    """An entry's row with its mean AUC and its difference from the leader, but without a rank or a verdict."""
    entry_aucs = aucs[name][~np.isnan(aucs[name])]
    pair = PairedAucs.on_shared_cohorts(aucs[name], aucs[leader])
    interval = pair.bounds(ALPHA / 2) if pair.has_interval else None
    return ComparedEntry(
        name=name,
        cohorts=entry_aucs.size,
        mean_auc=entry_aucs.mean(),
        difference_from_best=pair.mean if pair.cohorts else None,
        shared_cohorts=pair.cohorts,
        ci_low=interval.low if interval else None,
        ci_high=interval.high if interval else None,
    )


def _ranked_row(place: OverallPlace, names: Sequence[str], leader: str, aucs: AucsByEntry) -> ComparedEntry:
    """The whole row of the entry at this place. `place` refers to entries by their positions in `names`."""
    fields: dict[str, object] = {"mean_rank": place.mean_rank, "wins": place.wins}
    if verdict := place.verdict:
        fields |= {
            "tied_with_best": verdict.could_be_best,
            "bound": verdict.bound,
            "bound_against": names[verdict.rival],
            "rank_low": verdict.rank_low,
            "rank_high": verdict.rank_high,
        }
    return _unranked_row(names[place.row], leader, aucs).model_copy(update=fields)


def _without_verdict(entry: ComparedEntry) -> ComparedEntry:
    """A copy of the row that does not say whether the entry is tied with the best."""
    return entry.model_copy(update={"tied_with_best": None})


def _no_verdict_notes(entries: Sequence[ComparedEntry], aucs: AucsByEntry) -> dict[str, str]:
    """A note for each entry that is tied with the best although a rival listed below it beats it on nearly all cohorts.

    This happens when the rival has too few cohorts for a test, or when entries beat each other in a circle. A rival
    counts only if it has most of the entry's cohorts, since otherwise it may have been run only on those that suit it.
    """
    notes = {}
    for position, entry in enumerate(entries):
        if not entry.tied_with_best:
            continue
        for rival in entries[position + 1 :]:
            pair = PairedAucs.on_shared_cohorts(aucs[entry.name], aucs[rival.name])
            shares_most_cohorts = pair.cohorts > entry.cohorts / 2
            if shares_most_cohorts and pair.losses >= NEARLY_ALL * pair.cohorts:
                notes[entry.name] = (
                    f"No verdict on {entry.name}: {rival.name} has a higher AUC on {pair.losses} of the "
                    f"{pair.cohorts} cohorts that both have."
                )
    return notes


def _cohort_notes(groups: Sequence[_CohortRuns]) -> Iterator[str]:
    """Notes on the cohorts that were given twice, that may have been, that were left out, or that are synthetic."""
    for group in groups:
        if len(group.runs) > 1:
            names = " and ".join(dict.fromkeys(run.benchmark for run in group.runs))
            times = len(group.runs)
            yield f"{names}: the same cohort appears {times} times. It counts once, with the mean of its runs."
    used = [group.cohort for group in groups if group.compares_entries]
    yield from _possible_duplicate_notes(used)
    if left_out := [group.cohort.name for group in groups if not group.compares_entries]:
        yield f"Left out, since fewer than two entries were scored there: {', '.join(left_out)}."
    if synthetic := [cohort.name for cohort in used if cohort.synthetic]:
        yield f"Synthetic, and so no evidence about real patients: {', '.join(synthetic)}."


def _possible_duplicate_notes(cohorts: Sequence[ComparedCohort]) -> Iterator[str]:
    """Notes on cohorts that count separately although they have the same name, or the same size and outcome."""
    for name, times in Counter(cohort.name.casefold() for cohort in cohorts).items():
        if times > 1:
            yield (
                f"{times} cohorts of different sizes or outcomes are called {name}. Each counts; if they share "
                "patients, the intervals are too narrow, so give only one."
            )
    names_by_size_and_outcome: dict[tuple[object, ...], list[str]] = {}
    for cohort in cohorts:
        size_and_outcome = (cohort.patients, cohort.positives, cohort.outcome)
        names_by_size_and_outcome.setdefault(size_and_outcome, []).append(cohort.name)
    for names in names_by_size_and_outcome.values():
        if len(names) > 1:
            yield f"{some_of(names)} have the same outcome and size. Each counts; give only one if they are one cohort."


def _missing_result_notes(entries: Sequence[ComparedEntry], cohorts: Sequence[ComparedCohort]) -> Iterator[str]:
    """One note for all the entries that lack the same cohorts."""
    entries_by_gaps: dict[tuple[str, ...], list[str]] = {}
    for entry in entries:
        if gaps := tuple(cohort.name for cohort in cohorts if entry.name not in cohort.aucs):
            entries_by_gaps.setdefault(gaps, []).append(entry.name)
    for gaps, names in entries_by_gaps.items():
        yield f"With a mean AUC and wins that do not compare: {', '.join(names)}. No result on {some_of(gaps)}."


def _run_notes(runs: Sequence[StoredResults], entries: Sequence[ComparedEntry]) -> Iterator[str]:
    """Notes on the rows that were never scored, are quick or are stale, and on the runs with doubts."""
    rows = [row for run in runs for row in run.entries]
    if never_scored := sorted({row.name for row in rows} - {entry.name for entry in entries}):
        yield f"Skipped or failed on every cohort: {', '.join(never_scored)}."
    if reduced := [row.name for row in rows if row.reduced]:
        yield f"With reduced settings: {_with_numbers_of_runs(reduced)}."
    if stale := [row.name for row in rows if row.stale]:
        yield f"Made with earlier code or settings: {_with_numbers_of_runs(stale)}."
    if doubted := dict.fromkeys(run.benchmark for run in runs if run.doubts):
        yield f"With doubts about the data, which their own leaderboards list: {', '.join(doubted)}."


def _with_numbers_of_runs(names: Sequence[str]) -> str:
    """Lists the names with how often each occurs: ["a", "b", "a"] gives "a (2 runs), b (1 run)"."""
    return ", ".join(f"{name} ({count(runs, 'run')})" for name, runs in sorted(Counter(names).items()))
