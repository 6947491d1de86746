"""Prints how often the intervals and tests of a leaderboard hold the truth, in simulated cohorts.

The truth is the mean performance that the fitted models have on new patients. The tables are those of
docs/statistics.md. Run: python scripts/interval_coverage.py [SHARE_OF_THE_COHORTS] [PROCESSES]
"""

import argparse
import time
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from coverage_measures import CoverageTable, ValuesByTable, measure_forest_and_cnn, measure_linear_learners
from joblib import Parallel, delayed
from simulation import SimulatedCohort

from harness.report import markdown

LINEAR_COHORTS = 2000
FOREST_AND_CNN_COHORTS = 300
PATIENTS_AND_POSITIVES = ((50, 7), (50, 20), (100, 40), (250, 100), (500, 150))
"""The first size leaves one positive patient in some folds, where DeLong has no variance."""
BEST_AUCS = (0.5, 0.8)
"""The best possible AUC of a simulated cohort. At 0.5 the features are pure noise."""
LEAST_COHORTS_FOR_A_CELL = 100
"""A cell shows a dash if fewer cohorts than this have a value for it."""
COLUMNS_WITH_WORST_CASE = ("AUC", "Difference")
"""In the first table, these columns also show the coverage of the worst learner or pair."""
ONE_DECIMAL_ABOVE = 20
TWO_DECIMALS_ABOVE = 1


class CoverageScenario(NamedTuple):
    """The cohorts of one row, and what is measured in each."""

    measure: Callable[[SimulatedCohort], ValuesByTable]
    patients: int
    positives: int
    best_auc: float
    cohorts: int

    def draw_cohort(self, number: int) -> SimulatedCohort:
        seed = [self.patients, self.positives, round(100 * self.best_auc), number]
        return SimulatedCohort(self.patients, self.positives, self.best_auc, np.random.default_rng(seed))


class ScenarioRows(NamedTuple):
    """A scenario's row in each of its tables, by column, and the time that it took."""

    row_by_table: dict[CoverageTable, dict[str, str]]
    cpu_seconds: float


def list_scenarios(share_of_cohorts: float) -> list[CoverageScenario]:
    scenarios = []
    cohorts = round(share_of_cohorts * LINEAR_COHORTS)
    for (patients, positives), best_auc in product(PATIENTS_AND_POSITIVES, BEST_AUCS):
        scenarios.append(CoverageScenario(measure_linear_learners, patients, positives, best_auc, cohorts))
    cohorts = round(share_of_cohorts * FOREST_AND_CNN_COHORTS)
    for best_auc in BEST_AUCS:
        scenarios.append(
            CoverageScenario(measure_forest_and_cnn, patients=100, positives=40, best_auc=best_auc, cohorts=cohorts)
        )
    return scenarios


def simulate(scenario: CoverageScenario) -> ScenarioRows:
    started = time.process_time()
    by_cohort = [scenario.measure(scenario.draw_cohort(number)) for number in range(scenario.cohorts)]
    row_by_table = {}
    for table, columns in by_cohort[0].items():
        row = {
            "Patients": str(scenario.patients),
            "Positive": str(scenario.positives),
            "Best possible AUC": str(scenario.best_auc),
        }
        for column in columns:
            values = np.array([measured[table][column] for measured in by_cohort], float)
            with_worst_case = table == CoverageTable.LINEAR and column in COLUMNS_WITH_WORST_CASE
            row[column] = format_cell(values.reshape(scenario.cohorts, -1), with_worst_case)
        row_by_table[table] = row
    return ScenarioRows(row_by_table, time.process_time() - started)


def format_cell(values: np.ndarray, with_worst_case: bool) -> str:
    """The mean with its Monte Carlo standard error, as in "98.7 ± 0.1".

    `values` has a row for each cohort, and a column for each learner or pair. A cohort that lacks a value is left out.
    """
    is_complete = ~np.isnan(values).any(axis=1)
    values = values[is_complete]
    if len(values) < LEAST_COHORTS_FOR_A_CELL:
        return "–"
    mean = values.mean()
    standard_error = values.mean(axis=1).std(ddof=1) / np.sqrt(len(values))
    decimals = _decimals_for(mean)
    text = f"{mean:z.{decimals}f} ± {standard_error:.{decimals}f}"
    if with_worst_case:
        text += f" ({values.mean(axis=0).min():.1f})"
    return text


def _decimals_for(mean: float) -> int:
    if mean > ONE_DECIMAL_ABOVE:
        return 1
    if mean > TWO_DECIMALS_ABOVE:
        return 2
    return 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("share", type=float, nargs="?", default=1.0, help="of the usual number of cohorts")
    parser.add_argument("processes", type=int, nargs="?", default=-1, help="the default is one for each core")
    arguments = parser.parse_args()

    jobs = [delayed(simulate)(scenario) for scenario in list_scenarios(arguments.share)]
    outcomes: list[ScenarioRows] = Parallel(arguments.processes)(jobs)
    for table in CoverageTable:
        rows = [outcome.row_by_table[table] for outcome in outcomes if table in outcome.row_by_table]
        header = list(rows[0])
        print(f"{table}\n\n{markdown.table(header, [list(row.values()) for row in rows])}\n")
    cpu_minutes = sum(outcome.cpu_seconds for outcome in outcomes) / 60
    print(f"Processor time: {cpu_minutes:.0f} minutes")


if __name__ == "__main__":
    main()
