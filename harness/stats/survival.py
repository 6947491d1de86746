"""Survival of two groups of patients."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

LARGEST_LOG_RATIO = 30.0
"""A hazard ratio that exists is at most about the square of the number of patients, and so far below this."""


class SurvivalComparison(NamedTuple):
    """Of the positive group against the negative one. None for what does not exist, as when a group has no event."""

    hazard_ratio: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    logrank_p: float | None = None


def compare_survival(times: np.ndarray, events: np.ndarray, is_positive: np.ndarray) -> SurvivalComparison:
    """The log-rank test, and Cox's model with Efron's rule for ties and a Wald interval."""
    # Only an event while both groups are at risk says anything.
    both_until = min(times[is_positive].max(initial=-1), times[~is_positive].max(initial=-1))
    telling = events & (times <= both_until)
    if not (telling & (times < times.max())).any():
        return SurvivalComparison()
    p = float(survdiff(times, events, is_positive)[1])
    if len(set(is_positive[telling])) < 2:  # The likelihood rises for ever, toward a ratio of 0 or of infinity.
        return SurvivalComparison(logrank_p=p)
    cox = PHReg(times, is_positive[:, None].astype(float), events.astype(int), ties="efron")
    # The Newton steps of `cox.fit` overshoot on a strong effect. The score only falls, so its root can be bracketed.
    log_ratio = brentq(lambda value: cox.score(np.array([value]))[0], -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    information = -cox.hessian(np.array([log_ratio]))[0, 0]
    margin = ndtri(0.975) / np.sqrt(information)
    ratio, low, high = np.exp([log_ratio, log_ratio - margin, log_ratio + margin]).tolist()
    return SurvivalComparison(ratio, low, high, p)


def kaplan_meier(times: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times at which the curve steps down, from 0 on, and its height after each."""
    with np.errstate(all="ignore"):
        curve = SurvfuncRight(times, events)
    return np.append(0, curve.surv_times), np.append(1, curve.surv_prob)


def median_time(times: np.ndarray, events: np.ndarray) -> float | None:
    """None where the curve stays above one half. Where it rests on one half, the middle of that stretch."""
    at, height = kaplan_meier(times, events)
    reached, passed = at[height <= 0.5 + 1e-9], at[height < 0.5 - 1e-9]
    return float(reached[0] + (passed if passed.size else reached)[0]) / 2 if reached.size else None


def c_index(times: np.ndarray, events: np.ndarray, risks: np.ndarray) -> float | None:
    """Harrell's: how often the patient with the earlier event had the higher risk. Equal risks count half."""
    wins = pairs = 0.0
    for time, risk in zip(times[events], risks[events], strict=True):
        later = risks[(times > time) | ((times == time) & ~events)]
        wins, pairs = wins + (risk > later).sum() + (risk == later).sum() / 2, pairs + later.size
    return float(wins / pairs) if pairs else None
