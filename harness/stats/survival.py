"""Survival of two groups of patients.

`times` has each patient's time to the event or to the end of follow-up, and `events` says which of the two it is.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from harness.stats.delong import UPPER_QUANTILE

LARGEST_LOG_RATIO = 30.0
"""The log of the hazard ratio is searched for between minus this and plus this.

A finite hazard ratio is at most about the square of the number of patients, so its log is far below this limit.
"""
HALF = 0.5
ROUNDING = 1e-9
"""Heights of a curve that differ by less than this count as equal."""


class SurvivalComparison(NamedTuple):
    """The positive group against the negative one. An undefined value is None, as when a group has no event."""

    hazard_ratio: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    logrank_p: float | None = None


def compare_survival(times: np.ndarray, events: np.ndarray, is_positive: np.ndarray) -> SurvivalComparison:
    """Compares two groups by the log-rank test, and by Cox's model with Efron's rule for ties and a Wald interval."""
    # An event helps to compare the groups only if it happens while both still have patients at risk.
    both_at_risk_until = min(times[is_positive].max(initial=-1), times[~is_positive].max(initial=-1))
    is_informative = events & (times <= both_at_risk_until)
    if not (is_informative & (times < times.max())).any():
        return SurvivalComparison()
    _, logrank_p = survdiff(times, events, is_positive)
    if np.unique(is_positive[is_informative]).size == 1:
        # With events in one group only, the likelihood rises for ever, toward a ratio of 0 or of infinity.
        return SurvivalComparison(logrank_p=float(logrank_p))
    cox = PHReg(times, is_positive[:, None].astype(float), events.astype(int), ties="efron")
    # The Newton steps of `cox.fit` overshoot on a strong effect. `cox.score` is the slope of the log likelihood. It
    # falls steadily, so a search between two limits finds where it is 0.
    log_ratio = brentq(lambda value: cox.score(np.array([value]))[0], -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    information = -cox.hessian(np.array([log_ratio]))[0, 0]
    margin = ndtri(UPPER_QUANTILE) / np.sqrt(information)
    ratio, low, high = np.exp([log_ratio, log_ratio - margin, log_ratio + margin]).tolist()
    return SurvivalComparison(ratio, low, high, float(logrank_p))


def kaplan_meier(times: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times at which the survival curve steps down, from 0 on, and its height after each."""
    with np.errstate(all="ignore"):
        curve = SurvfuncRight(times, events)
    return np.append(0, curve.surv_times), np.append(1, curve.surv_prob)


def median_time(times: np.ndarray, events: np.ndarray) -> float | None:
    """The time at which the survival curve falls to one half, or None if it never does.

    Where the curve stays at exactly one half before it falls further, this is the middle of that stretch.
    """
    step_times, heights = kaplan_meier(times, events)
    at_or_below_half = step_times[heights <= HALF + ROUNDING]
    below_half = step_times[heights < HALF - ROUNDING]
    if not at_or_below_half.size:
        return None
    if not below_half.size:
        return float(at_or_below_half[0])
    return float(at_or_below_half[0] + below_half[0]) / 2


def c_index(times: np.ndarray, events: np.ndarray, risks: np.ndarray) -> float | None:
    """Harrell's C: how often the patient with the earlier event had the higher risk. Equal risks count half."""
    concordant_pairs = 0.0
    pairs = 0
    for time, risk in zip(times[events], risks[events], strict=True):
        outlived = (times > time) | ((times == time) & ~events)
        later_risks = risks[outlived]
        concordant_pairs += (risk > later_risks).sum() + (risk == later_risks).sum() / 2
        pairs += later_risks.size
    return float(concordant_pairs / pairs) if pairs else None
