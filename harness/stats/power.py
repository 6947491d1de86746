"""What a cohort is large enough to show."""

from statistics import NormalDist

POWER = 0.8


def detectable_difference(se: float, alpha: float) -> float:
    """The true difference that a two-sided z test at `alpha` finds four times in five."""
    return (NormalDist().inv_cdf(1 - alpha / 2) + NormalDist().inv_cdf(POWER)) * se
