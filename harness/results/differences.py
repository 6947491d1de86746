"""Compares the AUCs of every two rows on the same patients."""

from collections.abc import Iterable, Mapping

from harness.results.schema import Difference
from harness.stats import auc, ranking
from harness.stats.delong import Placements
from harness.wording import count


def compare_all_pairs(placements_by_row: Mapping[str, Placements]) -> list[Difference]:
    """Each row's AUC minus that of each later row.

    Holm's correction is over every pair, because the reader chooses among them after seeing the results.
    """
    names = list(placements_by_row)
    placements = list(placements_by_row.values())
    estimates = ranking.pair_differences(placements)
    p_values = [estimate.p_against(0) for estimate in estimates.values()]
    corrected_p_values = auc.holm(p_values)
    differences = []
    for (first, second), p_value, p_holm in zip(estimates, p_values, corrected_p_values, strict=True):
        estimate = estimates[first, second]
        difference = Difference(
            first=names[first],
            second=names[second],
            difference=estimate.value,
            ci_low=estimate.low,
            ci_high=estimate.high,
            se=estimate.se,
            p=p_value,
            p_holm=p_holm,
            repeats=_shared_repeats(placements[first], placements[second]),
            note=_note_on_difference(estimate.value, placements[first], placements[second]),
        )
        differences.append(difference)
    return differences


def differences_from_row(comparisons: Iterable[Difference], reference: str) -> dict[str, Difference]:
    """By the name of each other row, its AUC minus that of the row `reference`."""
    differences = {}
    for pair in comparisons:
        if pair.second == reference:
            differences[pair.first] = pair
        elif pair.first == reference:
            differences[pair.second] = pair.reversed()
    return differences


def _shared_repeats(first: Placements, second: Placements) -> int:
    return min(first.repeats, second.repeats)


def _note_on_difference(difference: float, first: Placements, second: Placements) -> str | None:
    """Says why a paired difference is not the first row's AUC minus the second's. None if the two are equal."""
    plain_difference = first.reported.auc - second.reported.auc
    if abs(plain_difference - difference) < ranking.EQUAL_WITHIN:
        return None
    if first.ordinary or second.ordinary:
        return "taken within the folds, while a score's own AUC is over all patients"
    return f"taken on the {count(_shared_repeats(first, second), 'repeat')} that both rows have"
