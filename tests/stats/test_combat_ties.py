"""ComBat leaves a feature with tied values as it is, since a tree would read the site from its new values."""

import numpy as np
import pytest

from harness.stats.combat import fit_combat
from harness.stats.site_effect import site_effects

SITES = np.array(["a", "b"] * 60)
TIED = {
    "counts": lambda x: np.floor(np.abs(x)),
    "mostly zero": lambda x: np.where(x > 0.8, x, 0),
    "floor": lambda x: np.maximum(x, -1.2),
    "ceiling": lambda x: np.minimum(x, 1.2),
    "rounded": lambda x: x.round(1),
    "at one site": lambda x: np.where(SITES == "a", x.round(), x),
    "but for the last digit": lambda x: x.round() + 1e-15 * x,
    "with gaps": lambda x: np.where(x > 1, np.nan, x.round()),
}


def harmonised(values, patients=None):
    combat = fit_combat(values, SITES.tolist(), patients)
    return np.array([*map(combat.apply, values, SITES)]), combat.unchanged_features()


def shifted_by_site():
    return np.random.default_rng(0).normal(size=(120, 6)) + 0.5 * (SITES == "a")[:, None]


@pytest.mark.parametrize("kind", TIED)
def test_only_the_tied_feature_stays_as_it_is(kind):
    values = shifted_by_site()
    values[:, 0] = TIED[kind](values[:, 0])
    after, unchanged = harmonised(values)
    np.testing.assert_array_equal(after[:, 0], values[:, 0])
    assert unchanged == 1 and (after[:, 1:] != values[:, 1:]).all()


def test_a_chance_tie_empty_cells_and_one_patients_equal_lesions_are_no_ties():
    values = shifted_by_site().round(4)
    patients = np.arange(120)
    values[2, 0] = values[0, 0]
    values[:20, 1] = np.nan
    values[:10:2, 2] = values[0, 2]
    patients[:10:2] = 0
    assert harmonised(values, patients)[1] == 0


def test_a_forest_cannot_tell_the_site_from_counts_that_are_alike_at_both():
    counts = np.random.default_rng(0).poisson(0.7, (120, 30)).astype(float)
    before, after = site_effects(counts, SITES, np.arange(120) // 60)
    assert after.forest_auc == before.forest_auc < 0.65
