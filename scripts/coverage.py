"""How often the intervals and tests of a leaderboard hold the truth, in simulated cohorts.

The truth is the mean performance that the fitted models have on new patients. The tables are those of
docs/statistics.md. Run: python scripts/coverage.py [SHARE_OF_THE_COHORTS] [PROCESSES]
"""

import sys
import time
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from scipy.special import ndtr
from simulation import LINEAR, REPEATS, Cohort, Lines, cross_validate, forest, tiny_cnn

from harness.report.markdown import table
from harness.stats import auc, ranking
from harness.stats.delong import Z95, placements
from harness.stats.thresholds import ConfusionCounts, choose_threshold, design_effect, held_out_calls

LINEAR_COHORTS, OTHER_COHORTS = 2000, 300
SIZES = ((50, 7), (50, 20), (100, 40), (250, 100), (500, 150))
"""Patients and positives. The first leaves one positive in some folds, where DeLong has no variance."""
BEST_AUCS = (0.5, 0.8)
SUBGROUP_SHARE = 0.4
TEST_SHARE, SUBSAMPLES, HALVINGS, SUBSAMPLES_OF_A_HALF = 0.1, 25, 10, 5

# A cohort gives a value, or one for each learner or pair, under each (table, column).
COVERAGE, OTHERS, TIES = "Coverage (%)", "Coverage with a forest and a CNN (%)", "Entries tied with the best"
RIVALS, BIAS, RATES = "Other intervals", "Bias of sensitivity + specificity", "Coverage at the threshold (%)"
WORST = ("AUC", "Difference")


def holds(interval, truth):
    return np.nan if interval is None else 100.0 * (interval.low - 1e-12 <= truth <= interval.high + 1e-12)


def leaderboard(cohort, scores, true_aucs):
    """What is printed about several entries, each given with a row for each of its repeats."""
    placed = [placements(cohort.labels, own, cohort.folds[: len(own)]) for own in scores]
    pairs, truths = ranking.pair_differences(placed), np.array([own.mean() for own in true_aucs])
    standings = ranking.standings_in_cohort(placed)
    true_ranks = 1 + (truths > truths[:, None]).sum(axis=1)

    def true_difference(i, j):
        shared = min(len(scores[i]), len(scores[j]))
        return true_aucs[i][:shared].mean() - true_aucs[j][:shared].mean()

    found = {
        "AUC": [holds(auc.cross_validated_auc(own), truth) for own, truth in zip(placed, truths, strict=True)],
        "Difference": [holds(own, true_difference(*pair)) for pair, own in pairs.items()],
        "Best kept": 100 * np.mean([standings[i].could_be_best for i in np.flatnonzero(true_ranks == 1)]),
        "Rank": [holds(own, rank) for own, rank in zip(standings, true_ranks, strict=True)],
    }
    return found, standings, pairs


def subgroup(cohort, scores, truth):
    who = cohort.rng.random(cohort.patients) < SUBGROUP_SHARE
    return holds(auc.subgroup_auc(cohort.labels[who], scores[:, who], cohort.folds[: len(scores), who]).estimate, truth)


def linear_cohort(cohort):
    lines = [Lines.fit(cohort, cohort.training, *learner) for learner in LINEAR]
    scores, truths = [cohort.held_out(own.scores) for own in lines], [own.true_aucs for own in lines]
    found, standings, _ = leaderboard(cohort, scores, truths)
    once, standings_once, pairs_once = leaderboard(cohort, [own[:1] for own in scores], [own[:1] for own in truths])
    fixed = placements(cohort.labels, np.tile(cohort.x[:, 0], (REPEATS, 1)), cohort.folds, fitted=False)
    found |= {
        "Subgroup": subgroup(cohort, scores[0], truths[0].mean()),
        "Fixed score": holds(auc.cross_validated_auc(fixed), ndtr(cohort.shift[0] / np.sqrt(2))),
        "AUC, one repeat": once["AUC"],
        "Difference, one repeat": once["Difference"],
    }
    winners = [int(np.argmin([own.rank for own in each])) for each in (standings_once, standings)]
    p_holm = zip(pairs_once, auc.holm([own.p_against(0) for own in pairs_once.values()]), strict=True)
    shortfalls = max(own.mean() for own in truths) - np.array([truths[winner].mean() for winner in winners])
    ties = {
        "Holm, one repeat": 1 + sum(p >= ranking.ALPHA for pair, p in p_holm if winners[0] in pair),
        "Hsu, one repeat": sum(own.could_be_best for own in standings_once),
        "Hsu, five repeats": sum(own.could_be_best for own in standings),
        "Winner's shortfall, one repeat": shortfalls[0],
        "Winner's shortfall, five repeats": shortfalls[1],
    }
    return {COVERAGE: found, TIES: ties, RIVALS: rivals(cohort, scores[0], truths[0].mean())} | thresholds(
        cohort, lines[0]
    )


def other_cohort(cohort):
    """As on a leaderboard, the network has the first repeat only."""
    line = Lines.fit(cohort, cohort.training, *LINEAR[0])
    fits = (line.scores, line.true_aucs), cross_validate(cohort, forest, REPEATS), cross_validate(cohort, tiny_cnn, 1)
    scores, truths = [cohort.held_out(own) for own, _ in fits], [own for _, own in fits]
    found = leaderboard(cohort, scores, truths)[0]
    aucs = dict(zip(("AUC, forest", "AUC, CNN"), found.pop("AUC")[1:], strict=True))
    return {OTHERS: aucs | found | {"Subgroup": [subgroup(cohort, scores[i], truths[i].mean()) for i in (1, 2)]}}


def rivals(cohort, scores, truth):
    """The coverage and width of the first learner's interval, beside those of Nadeau and Bengio's two methods."""
    everyone = np.ones(cohort.patients, bool)
    aucs, their_truth = subsampled(cohort, everyone, SUBSAMPLES)
    halves = [stratified_share(cohort, everyone, 0.5) for _ in range(HALVINGS)]
    means = np.array([[subsampled(cohort, own, SUBSAMPLES_OF_A_HALF)[0].mean() for own in (h, ~h)] for h in halves])
    se = np.sqrt(np.mean(np.diff(means) ** 2) / 2)
    conservative = auc.Estimate(aucs.mean(), max(aucs.mean() - Z95 * se, 0), min(aucs.mean() + Z95 * se, 1), se)
    intervals = {
        "Ours": (auc.cross_validated_auc(placements(cohort.labels, scores, cohort.folds)), truth),
        "Pooled DeLong": (auc.mean_estimate([auc.delong_auc(cohort.labels, own) for own in scores]), truth),
        "Corrected t": (auc.corrected_t_auc(aucs, TEST_SHARE / (1 - TEST_SHARE)), their_truth),
        "Conservative Z": (conservative, their_truth),
    }
    found = {f"{name} (%)": holds(*own) for name, own in intervals.items()}
    return found | {f"{name}, width": own.high - own.low if own else np.nan for name, (own, _) in intervals.items()}


def stratified_share(cohort, among, share):
    chosen = np.zeros(cohort.patients, bool)
    for own in (np.flatnonzero(among & (cohort.labels == label)) for label in (0, 1)):
        chosen[cohort.rng.permutation(own)[: max(round(share * own.size), 1)]] = True
    return chosen


def subsampled(cohort, among, times):
    """The AUCs of random splits of some patients, and their models' true mean."""
    tests = np.array([stratified_share(cohort, among, TEST_SHARE) for _ in range(times)])
    lines = Lines.fit(cohort, among & ~tests, *LINEAR[0])
    return placements(cohort.labels, lines.scores, tests).fold_aucs[:, 1], lines.true_aucs.mean()


def thresholds(cohort, lines):
    """The reported rates, beside those that the same models have on new patients when they call the same share."""
    labels, scores = cohort.labels, cohort.held_out(lines.scores)
    by_other_folds = held_out_calls(labels, scores, cohort.folds)
    by_same_patients = np.array([repeat >= choose_threshold(labels, repeat) for repeat in scores])
    bias = {}
    for name, called in {"Other folds": by_other_folds, "The same patients": by_same_patients}.items():
        rates = ConfusionCounts.of(labels, called).rates()
        bias[name] = rates["sensitivity"].value + rates["specificity"].value - sum(lines.true_rates(called.mean()))
    coverage = rates_hold(labels, by_other_folds, *lines.true_rates(by_other_folds.mean()))
    first_lines, first_calls = Lines(lines.intercepts[:1], lines.slopes[:1], cohort), by_other_folds[:1]
    once = rates_hold(labels, first_calls, *first_lines.true_rates(first_calls.mean()))
    return {BIAS: bias, RATES: coverage | {"All seven, one repeat": list(once.values())}}


def rates_hold(labels, called, sensitivity, specificity):
    shares = np.array([sensitivity, 1 - specificity, 1 - sensitivity, specificity])
    truths = ConfusionCounts(*shares * np.tile([labels.sum(), labels.size - labels.sum()], 2)).rates()
    rates = ConfusionCounts.of(labels, called).rates(design_effect(len(called)))
    return {name: holds(rate, truths[name].value) for name, rate in rates.items()}


def simulate(measure, size, best_auc, cohorts):
    """For each table, this setting's row. Each mean has its Monte Carlo standard error."""
    started, setting = time.process_time(), {"Patients": size[0], "Positive": size[1], "Best possible AUC": best_auc}
    seeds = ([*size, round(100 * best_auc), number] for number in range(cohorts))
    found = [measure(Cohort(*size, best_auc, np.random.default_rng(seed))) for seed in seeds]
    rows = {title: {name: str(value) for name, value in setting.items()} for title in found[0]}
    for title, row in rows.items():
        for column in found[0][title]:
            values = np.array([own[title][column] for own in found], float).reshape(cohorts, -1)
            row[column] = cell(values[~np.isnan(values).any(axis=1)], title == COVERAGE and column in WORST)
    return rows, time.process_time() - started


def cell(values, with_worst):
    if len(values) < 100:
        return "–"
    mean, error = values.mean(), values.mean(axis=1).std(ddof=1) / np.sqrt(len(values))
    digits = 1 if mean > 20 else 2 if mean > 1 else 3
    return f"{mean:z.{digits}f} ± {error:.{digits}f}" + f" ({values.mean(axis=0).min():.1f})" * with_worst


def main(share=1.0, processes=-1):
    settings = [(linear_cohort, *own, LINEAR_COHORTS) for own in product(SIZES, BEST_AUCS)]
    settings += [(other_cohort, (100, 40), best_auc, OTHER_COHORTS) for best_auc in BEST_AUCS]
    done = Parallel(int(processes))(delayed(simulate)(*own, round(share * cohorts)) for *own, cohorts in settings)
    for title in (COVERAGE, OTHERS, TIES, RIVALS, BIAS, RATES):
        rows = [tables[title] for tables, _ in done if title in tables]
        print(f"{title}\n\n{table(list(rows[0]), (row.values() for row in rows))}\n")
    print(f"Processor time: {sum(seconds for _, seconds in done) / 60:.0f} minutes")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
