"""Habitats are clusters of voxels that look alike in all phases. They are learned from the training patients alone."""

import numpy as np
from sklearn.cluster import KMeans

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_tuned_logistic, linear_predictor

from .features import habitat_features


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.voxels import lesion_voxels  # Only this step needs SimpleITK.

    return lesion_voxels(case, context.settings["margin_mm"], context.settings["spacing_mm"])


def fit(train: TrainingSet, context: Context) -> Weights:
    habitats = _fit_habitats(train, context)
    features = [habitat_features(sample, habitats) for sample in train.samples]
    return habitats | fit_tuned_logistic(features, train, context)


def predictor(weights: Weights, context: Context) -> Predictor:
    predict_from_features = linear_predictor(weights)
    return lambda sample: predict_from_features(habitat_features(sample, weights))


def _fit_habitats(train: TrainingSet, context: Context) -> dict[str, np.ndarray]:
    """Clusters voxels by k-means. Their values are first clipped to `low` and `high`, and divided by `spread`."""
    settings = context.settings
    rng = np.random.default_rng(context.seed)
    # Each lesion gives the same number of voxels. Otherwise the largest tumours would define the habitats.
    voxels = np.concatenate([rng.choice(sample["values"], settings["voxels_a_lesion"]) for sample in train.samples])

    low, high = np.percentile(voxels.astype(float), [1, 99], axis=0)
    voxels = voxels.clip(low, high)
    spread = np.where(high > low, voxels.std(axis=0), 1)

    k_means = KMeans(settings["habitats"], n_init=3, random_state=context.seed)
    centres = k_means.fit(voxels / spread).cluster_centers_
    darkest_first = np.argsort(centres[:, 0])  # So habitat 1 is the darkest on the first image, in every fold.
    return {"low": low, "high": high, "spread": spread, "centres": centres[darkest_first]}
