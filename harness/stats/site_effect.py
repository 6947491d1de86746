"""How well features reveal at which site a patient was scanned, before and after ComBat."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import kruskal
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness.stats.combat import fit_combat
from harness.stats.delong import placements
from harness.stats.ranking import ALPHA


class SiteEffect(NamedTuple):
    """How much the features reveal the site.

    Each AUC is that of separating one site from the others, as a mean over the sites and folds.
    """

    stage: str
    """Either "before" or "after" ComBat."""
    auc: float | None
    """The AUC of a logistic regression, which detects the kind of difference that ComBat removes."""
    forest_auc: float | None
    """The AUC of a forest, which also sees the shape of a distribution, and the features that ComBat leaves alone."""
    share_differing: float
    """The share of the features that differ between sites, by Kruskal and Wallis's test at p < 0.05."""


class _FoldTable(NamedTuple):
    """The features of all patients as one fold sees them, and which of the patients it trains on."""

    values: np.ndarray
    is_training: np.ndarray


def site_effects(values: np.ndarray, sites: np.ndarray, folds: np.ndarray) -> Iterator[SiteEffect]:
    """Measures the effect of the site before ComBat, and then after it. A row of `values` is a patient.

    Each patient is harmonised, and their site predicted, by what was fitted on the other folds.
    """
    varies = np.ma.filled(np.ma.masked_invalid(values).ptp(axis=0) > 0, False)
    values = values[:, varies]
    before = [_FoldTable(values, is_training=folds != fold) for fold in np.unique(folds)]
    after = [_harmonised(table, sites) for table in before]
    yield _site_effect("before", before, sites)
    yield _site_effect("after", after, sites)


def _harmonised(table: _FoldTable, sites: np.ndarray) -> _FoldTable:
    combat = fit_combat(table.values[table.is_training], sites[table.is_training].tolist())
    values = np.array([combat.apply(row, site) for row, site in zip(table.values, sites, strict=True)])
    return _FoldTable(values, table.is_training)


def _site_effect(stage: str, tables: Sequence[_FoldTable], sites: np.ndarray) -> SiteEffect:
    held_out_values = np.empty(tables[0].values.shape)
    for values, is_training in tables:
        held_out_values[~is_training] = values[~is_training]
    values_by_site = [held_out_values[sites == site] for site in np.unique(sites)]
    p_values = kruskal(*values_by_site, nan_policy="omit").pvalue
    return SiteEffect(
        stage,
        auc=_held_out_auc(LogisticRegression(C=0.1, max_iter=1000), tables, sites),
        forest_auc=_held_out_auc(RandomForestClassifier(random_state=0), tables, sites),
        share_differing=float(np.mean(p_values < ALPHA)),
    )


def _held_out_auc(classifier: Any, tables: Sequence[_FoldTable], sites: np.ndarray) -> float | None:
    """The mean AUC with which the classifier separates each site from the others among held-out patients.

    It is None if no fold gives an AUC. A fold needs several sites among both its training and its held-out patients.
    """
    model = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), classifier)
    aucs = []
    for values, is_training in tables:
        if len(set(sites[is_training])) <= 1:
            continue
        model.fit(values[is_training], sites[is_training])
        probabilities = model.predict_proba(values[~is_training])
        for site, site_probabilities in zip(model.classes_, probabilities.T, strict=True):
            is_from_site = sites[~is_training] == site
            if is_from_site.any() and not is_from_site.all():
                aucs.append(placements(is_from_site.astype(int), site_probabilities).auc)
    return float(np.mean(aucs)) if aucs else None
