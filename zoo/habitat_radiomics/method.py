"""Habitats: clusters of voxels that look alike in all phases, learned from the training patients alone."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import entropy
from sklearn.cluster import KMeans

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_tuned_logistic, linear_predictor


def prepare(case: Case, context: Context) -> Sample:
    from zoo.common.voxels import lesion_voxels  # Only this step needs SimpleITK.

    return lesion_voxels(case, context.settings["margin_mm"], context.settings["spacing_mm"])


def fit(train: TrainingSet, context: Context) -> Weights:
    settings, random = context.settings, np.random.default_rng(context.seed)
    # As many voxels from each lesion, or the largest tumours would define the habitats.
    drawn = np.concatenate([random.choice(own["values"], settings["voxels_a_lesion"]) for own in train.samples])
    low, high = np.percentile(drawn.astype(float), [1, 99], axis=0)
    drawn = drawn.clip(low, high)
    spread = np.where(high > low, drawn.std(axis=0), 1)
    centres = KMeans(settings["habitats"], n_init=3, random_state=context.seed).fit(drawn / spread).cluster_centers_
    centres = centres[np.argsort(centres[:, 0])]  # Habitat 1 is the darkest on the first image, in every fold.
    habitats = {"low": low, "high": high, "spread": spread, "centres": centres}
    return habitats | fit_tuned_logistic([describe(sample, habitats) for sample in train.samples], train, context)


def predictor(weights: Weights, context: Context) -> Predictor:
    probability = linear_predictor(weights)
    return lambda sample: probability(describe(sample, weights))


def describe(sample: Sample, habitats: Weights) -> dict[str, float]:
    """A habitat that the lesion lacks has a share of 0, and its statistics are missing."""
    values, images, number = sample["values"].astype(float), sample["images"], len(habitats["centres"])
    habitat = cdist(values.clip(habitats["low"], habitats["high"]) / habitats["spread"], habitats["centres"]).argmin(1)
    features: dict[str, float] = {}
    for region, inside in (("tumour", sample["in_tumour"]), ("rim", ~sample["in_tumour"])):
        counts = np.bincount(habitat[inside], minlength=number)
        features |= {f"{region}_share_{k + 1}": own / max(counts.sum(), 1) for k, own in enumerate(counts)}
        features[f"{region}_entropy"] = entropy(counts) if counts.any() else np.nan
    first, second = habitat[sample["neighbours"]]
    features["mixing"] = np.mean(first != second) if first.size else np.nan
    for k in range(number):
        own = values[habitat == k] if (habitat == k).any() else np.full((1, len(images)), np.nan)
        means = dict(zip(images, own.mean(axis=0), strict=True))
        statistics = {f"mean_{name}": mean for name, mean in means.items()}
        statistics |= {f"sd_{name}": sd for name, sd in zip(images, own.std(axis=0), strict=True)}
        statistics |= {f"{a}_minus_{b}": means[a] - means[b] for a, b in combinations(images, 2)}
        features |= {f"habitat_{k + 1}_{name}": value for name, value in statistics.items()}
    return features
