"""ComBat (Johnson et al. 2007), with parametric priors and no covariate. The label as a covariate would leak."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MOST_ITERATIONS, SETTLED = 1000, 1e-8
ONE_VALUE_PATIENTS = 5
"""With one value, as at a floor. Fewer are common by chance, and give a tree too little to learn from."""
ONE_VALUE_SHARE = 0.02
"""Of a site's patients. At a large site, five equal values are chance too."""
TIED_SHARE = 0.5
"""Of a site's patients, who each have the value of some other patient, as where values are rounded."""
TIED_DIGITS = 12
"""Values that agree to so many digits of the feature's largest differ only by the computer's rounding."""


@dataclass(frozen=True)
class Combat:
    """For each site and feature, a line that leads from its values to those of all sites together."""

    sites: list[str]
    slopes: np.ndarray
    shifts: np.ndarray

    def apply(self, values: np.ndarray, site: str) -> np.ndarray:
        """The values of a site that training did not have stay as they are."""
        if site not in self.sites:
            return values
        return self.slopes[self.sites.index(site)] * values + self.shifts[self.sites.index(site)]

    def unchanged_features(self) -> int:
        """How many features stay as they are at every site."""
        return int(((self.slopes == 1) & (self.shifts == 0)).all(axis=0).sum())


def fit_combat(values: np.ndarray, sites: Sequence[str], patients: Sequence[int] | None = None) -> Combat:
    """A row of `values` is a lesion, and NaN is missing. Rows whose site is "" take no part.

    A feature stays as it is if it has tied values, or does not vary within every site. Without `patients`, each row is
    one patient.
    """
    names = sorted(set(sites) - {""})
    slopes, shifts = np.ones((len(names), values.shape[1])), np.zeros((len(names), values.shape[1]))
    if len(names) < 2:
        return Combat(names, slopes, shifts)
    groups = [np.ma.masked_invalid(values[np.array(sites) == name]) for name in names]
    usable = np.all([np.ma.filled(own.ptp(axis=0) > 1e-12 * abs(own).max(axis=0), False) for own in groups], axis=0)
    groups = [own[:, usable] for own in groups]
    centre = np.ma.vstack(groups).mean(axis=0).data
    spread = np.sqrt((np.ma.vstack([own - own.mean(axis=0) for own in groups]) ** 2).mean(axis=0).data)
    for index, own in enumerate(groups if usable.any() else ()):
        mean, variance = _shrunken((own - centre) / spread)
        slopes[index, usable] = variance**-0.5
        shifts[index, usable] = centre - (centre + spread * mean) * variance**-0.5
    # Tied features still count in the priors, so the others get the values that neuroCombat gives for the same table.
    tied = _tied_features(values, np.array(sites), np.arange(len(values)) if patients is None else np.array(patients))
    slopes[:, tied] = 1
    shifts[:, tied] = 0
    return Combat(names, slopes, shifts)


def _tied_features(values: np.ndarray, sites: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """For each feature, whether it has ties at any site, as counts, rounded values and values with a floor have.

    ComBat would move a tied value to another place for each site, and a tree would read the site from it.
    """
    largest = np.abs(values).max(axis=0, where=np.isfinite(values), initial=np.finfo(float).tiny)
    rounded = np.round(values / largest, TIED_DIGITS)
    tied = np.zeros(values.shape[1], bool)
    for site in set(sites) - {""}:
        at_site = sites == site
        tied |= [_has_ties(column, patients[at_site]) for column in rounded[at_site].T]
    return tied


def _has_ties(column: np.ndarray, patients: np.ndarray) -> bool:
    """Of one feature at one site. A value that several lesions of one patient have counts once."""
    known = np.isfinite(column)
    patient_values = set(zip(patients[known].tolist(), column[known].tolist(), strict=True))
    patients_by_value = Counter(value for _, value in patient_values)
    shared = [number for number in patients_by_value.values() if number > 1]
    if not shared:
        return False
    has_common_value = max(shared) >= max(ONE_VALUE_PATIENTS, ONE_VALUE_SHARE * len(patient_values))
    is_mostly_tied = sum(shared) >= TIED_SHARE * len(patient_values)
    return has_common_value or is_mostly_tied


def _shrunken(scaled: np.ma.MaskedArray) -> tuple[np.ndarray, np.ndarray]:
    """A site's mean and variance of each feature, drawn toward those of its other features by empirical Bayes."""
    n, own_mean, own_variance = scaled.count(axis=0), scaled.mean(axis=0).data, scaled.var(axis=0, ddof=1).data
    if np.ptp(own_variance) < 1e-9:  # One feature, or copies of it, gives no prior.
        return own_mean, own_variance
    prior_mean, prior_spread = own_mean.mean(), own_mean.var(ddof=1)
    shape = 2 + own_variance.mean() ** 2 / own_variance.var(ddof=1)
    scale, variance = own_variance.mean() * (shape - 1), own_variance
    for _ in range(MOST_ITERATIONS):
        mean = (n * prior_spread * own_mean + variance * prior_mean) / (n * prior_spread + variance)
        squares = (n - 1) * own_variance + n * (own_mean - mean) ** 2
        before, variance = variance, (squares / 2 + scale) / (n / 2 + shape - 1)
        if np.abs(variance / before - 1).max() < SETTLED:
            break
    return mean, variance
