"""ComBat (Johnson et al. 2007), which removes the differences between sites from features.

This version has parametric priors and no covariate. Using the label as a covariate would leak it into the features.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEAST_SITES = 2
MOST_ITERATIONS = 1000
CONVERGED_WITHIN = 1e-8
"""The iteration stops when no variance changes by more than this share."""
CONSTANT_WITHIN = 1e-12
"""A feature is constant at a site if its range there is at most this share of its largest value."""
EQUAL_VARIANCES_WITHIN = 1e-9
"""If the features' standardised variances at a site differ by less than this, no prior can be estimated from them."""
ONE_VALUE_PATIENTS = 5
"""A feature has ties if at least this many of a site's patients share one value, such as a lower limit.

Smaller groups are common by chance, and give a decision tree too little to learn from.
"""
ONE_VALUE_SHARE = 0.02
"""The patients with that one value must also be this share of their site. At a large site, five occur by chance."""
TIED_SHARE = 0.5
"""A feature also has ties if at least this share of a site's patients have the same value as another patient.

That happens where values are rounded.
"""
TIED_DIGITS = 12
"""Values count as equal if, divided by the feature's largest absolute value, they agree to this many decimals.

A smaller difference is only floating-point error.
"""


@dataclass(frozen=True)
class Combat:
    """A fitted ComBat. For each site and feature, the harmonised value is `slope * value + shift`."""

    sites: list[str]
    slopes: np.ndarray
    shifts: np.ndarray
    """Like `slopes`, it has a row for each site and a column for each feature."""

    def apply(self, values: np.ndarray, site: str) -> np.ndarray:
        """Harmonises the features of a lesion from this site. If training did not have the site, they stay the same."""
        if site not in self.sites:
            return values
        row = self.sites.index(site)
        return self.slopes[row] * values + self.shifts[row]

    def unchanged_features(self) -> int:
        """How many features stay as they are at every site."""
        is_unchanged = (self.slopes == 1) & (self.shifts == 0)
        return int(is_unchanged.all(axis=0).sum())


def fit_combat(values: np.ndarray, sites: Sequence[str], patients: Sequence[int] | None = None) -> Combat:
    """Learns how to harmonise each site's features.

    A row of `values` is a lesion, and NaN is missing. Rows whose site is "" take no part. Without `patients`, each row
    is one patient. A feature stays as it is if it has tied values, or does not vary within every site.
    """
    site_names = sorted(set(sites) - {""})
    slopes = np.ones((len(site_names), values.shape[1]))
    shifts = np.zeros_like(slopes)
    if len(site_names) < LEAST_SITES:
        return Combat(site_names, slopes, shifts)
    site_of_row = np.array(sites)
    site_tables = [np.ma.masked_invalid(values[site_of_row == site]) for site in site_names]
    varies = np.all([_varying_features(table) for table in site_tables], axis=0)
    if varies.any():
        slopes[:, varies], shifts[:, varies] = _fit_lines([table[:, varies] for table in site_tables])
    # Tied features still count in the priors, so the others get the values that neuroCombat gives for the same table.
    patient_of_row = np.arange(len(values)) if patients is None else np.array(patients)
    is_tied = _tied_features(values, site_of_row, patient_of_row)
    slopes[:, is_tied] = 1
    shifts[:, is_tied] = 0
    return Combat(site_names, slopes, shifts)


def _varying_features(table: np.ma.MaskedArray) -> np.ndarray:
    """For each feature, whether it has more than one value in this table."""
    return np.ma.filled(table.ptp(axis=0) > CONSTANT_WITHIN * abs(table).max(axis=0), False)


def _fit_lines(site_tables: Sequence[np.ma.MaskedArray]) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the shifts that give every site the same mean and variance, with a row for each site."""
    overall_mean = np.ma.vstack(site_tables).mean(axis=0).data
    within_sites = np.ma.vstack([table - table.mean(axis=0) for table in site_tables])
    pooled_deviation = np.sqrt((within_sites**2).mean(axis=0).data)
    slopes = []
    shifts = []
    for table in site_tables:
        site_mean, site_variance = _shrunken_mean_and_variance((table - overall_mean) / pooled_deviation)
        slope = site_variance**-0.5
        slopes.append(slope)
        shifts.append(overall_mean - (overall_mean + pooled_deviation * site_mean) * slope)
    return np.array(slopes), np.array(shifts)


def _shrunken_mean_and_variance(standardised: np.ma.MaskedArray) -> tuple[np.ndarray, np.ndarray]:
    """A site's mean and variance of each feature, drawn toward those of its other features by empirical Bayes."""
    lesions = standardised.count(axis=0)
    sample_mean = standardised.mean(axis=0).data
    sample_variance = standardised.var(axis=0, ddof=1).data
    if np.ptp(sample_variance) < EQUAL_VARIANCES_WITHIN:  # One feature, or copies of it, gives no prior.
        return sample_mean, sample_variance
    # The means have a normal prior, and the variances an inverse gamma prior.
    prior_mean = sample_mean.mean()
    prior_variance = sample_mean.var(ddof=1)
    prior_shape = 2 + sample_variance.mean() ** 2 / sample_variance.var(ddof=1)
    prior_scale = sample_variance.mean() * (prior_shape - 1)
    sample_weight = lesions * prior_variance
    variance = sample_variance
    for _ in range(MOST_ITERATIONS):
        mean = (sample_weight * sample_mean + variance * prior_mean) / (sample_weight + variance)
        sum_of_squares = (lesions - 1) * sample_variance + lesions * (sample_mean - mean) ** 2
        previous_variance = variance
        variance = (sum_of_squares / 2 + prior_scale) / (lesions / 2 + prior_shape - 1)
        if np.abs(variance / previous_variance - 1).max() < CONVERGED_WITHIN:
            break
    return mean, variance


def _tied_features(values: np.ndarray, sites: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """For each feature, whether it has ties at any site, as counts, rounded values and values with a floor have.

    ComBat would move a tied value to another place for each site, and a tree would read the site from it.
    """
    largest = np.abs(values).max(axis=0, where=np.isfinite(values), initial=np.finfo(float).tiny)
    rounded = np.round(values / largest, TIED_DIGITS)
    is_tied = np.zeros(values.shape[1], bool)
    for site in set(sites) - {""}:
        at_site = sites == site
        is_tied |= [_has_ties(column, patients[at_site]) for column in rounded[at_site].T]
    return is_tied


def _has_ties(column: np.ndarray, patients: np.ndarray) -> bool:
    """Whether one feature has ties at one site. A value that several lesions of one patient have counts once."""
    has_value = np.isfinite(column)
    patient_values = set(zip(patients[has_value].tolist(), column[has_value].tolist(), strict=True))
    patients_by_value = Counter(value for _, value in patient_values)
    tie_sizes = [size for size in patients_by_value.values() if size > 1]
    if not tie_sizes:
        return False
    has_common_value = max(tie_sizes) >= max(ONE_VALUE_PATIENTS, ONE_VALUE_SHARE * len(patient_values))
    is_mostly_tied = sum(tie_sizes) >= TIED_SHARE * len(patient_values)
    return has_common_value or is_mostly_tied
