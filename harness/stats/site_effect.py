"""How well features tell the site, before and after ComBat."""

from collections.abc import Iterator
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


class SiteEffect(NamedTuple):
    """An AUC is that of telling each site from the others, as the mean over sites and folds."""

    stage: str
    auc: float | None
    """Of a logistic regression, which sees what ComBat removes."""
    forest_auc: float | None
    """A forest also sees the shape of a distribution, and the features that ComBat leaves as they are."""
    share_differing: float
    """Of the features, by Kruskal and Wallis at p < 0.05."""


def site_effects(values: np.ndarray, sites: np.ndarray, folds: np.ndarray) -> Iterator[SiteEffect]:
    """Each patient is harmonised, and their site predicted, by what was fitted on the other folds."""
    values = values[:, np.ma.filled(np.ma.masked_invalid(values).ptp(axis=0) > 0, False)]
    trainings = [folds != fold for fold in np.unique(folds)]
    combats = (fit_combat(values[train], sites[train].tolist()) for train in trainings)
    harmonised = [np.array([*map(combat.apply, values, sites)]) for combat in combats]
    for stage, tables in (("before", [values] * len(trainings)), ("after", harmonised)):
        splits, held_out = list(zip(tables, trainings, strict=True)), np.empty(values.shape)
        for x, train in splits:
            held_out[~train] = x[~train]
        p = kruskal(*(held_out[sites == site] for site in np.unique(sites)), nan_policy="omit").pvalue
        linear = _held_out_auc(LogisticRegression(C=0.1, max_iter=1000), splits, sites)
        forest = _held_out_auc(RandomForestClassifier(random_state=0), splits, sites)
        yield SiteEffect(stage, linear, forest, float(np.mean(p < 0.05)))


def _held_out_auc(classifier: Any, splits: list[tuple[np.ndarray, np.ndarray]], sites: np.ndarray) -> float | None:
    model, aucs = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), classifier), []
    for x, train in (own for own in splits if len(set(sites[own[1]])) > 1):
        chances = model.fit(x[train], sites[train]).predict_proba(x[~train])
        for site, own in zip(model.classes_, chances.T, strict=True):
            if 0 < (is_own := sites[~train] == site).mean() < 1:
                aucs.append(placements(is_own.astype(int), own).auc)
    return float(np.mean(aucs)) if aucs else None
