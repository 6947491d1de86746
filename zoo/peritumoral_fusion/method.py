"""Three cautious models on ranks, averaged: for a signal that is spread out, that is sparse, and that is not linear."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.forest import forest_probability, forest_weights
from zoo.common.size import log_size
from zoo.common.splits import patient_splits
from zoo.common.tabular import NothingVaries, Scaler, to_ranks

from .ranks import fit_ranks, ranked
from .ridge import fit_blocks

SUREST = 0.01
"""A forest's probability of 0 or 1 has no logit."""


def prepare(case: Case, context: Context) -> Sample:
    """Numbers named `block/column`."""
    blocks = {"clinical": case.clinical_numbers(), "size": log_size(case)}
    if case.masks:
        from .embedding import embed  # Only this step needs torch and SimpleITK.

        blocks |= {**_radiomics_blocks(case), **embed(case, context)}
    else:
        blocks["radiomics"] = dict(case.features)
    return {f"{block}/{name}": value for block, values in blocks.items() for name, value in values.items()}


def fit(train: TrainingSet, context: Context) -> Weights:
    settings, labels = context.settings, train.labels
    weights, blocks = _ranked_blocks(train, context)
    splits = patient_splits(labels, train.patients, settings["inner_folds"], context.seed)
    weights |= fit_blocks(blocks, labels, splits, settings)
    context.record("block_weights", weights["blocks"])

    x = np.hstack(list(blocks.values()))
    # At a strength of 1, the first column enters. Tuning it on a hundred patients adds more noise than it removes.
    c = settings["lasso_strength"] / max(np.abs(x.T @ (labels - labels.mean())).max(), 1)
    lasso = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=context.seed)
    lasso.fit(x, labels)
    trees = ExtraTreesClassifier(settings["trees"], min_samples_leaf=settings["leaf_size"], random_state=context.seed)
    trees.set_params(n_jobs=context.threads).fit(x, labels)
    return weights | {"lasso": lasso.coef_[0], "lasso_intercept": float(lasso.intercept_[0])} | forest_weights(trees)


def predictor(weights: Weights, context: Context) -> Predictor:
    """Weights that were stored by the first release have the ridge models alone, and ranks only for clinical values."""
    models, clip = _by_block(weights), context.settings["clip_sd"]

    def predict(sample: Sample) -> float:
        values, rows, ridge = _by_block(sample), [], weights["intercept"]
        values["clinical"] = to_ranks(values.get("clinical", {}), weights.get("deciles", {}))
        for block, share in weights["blocks"].items():
            model = models[block]
            row = Scaler.load(model)(values.get(block, {}))
            rows.append((ranked(row, model) if "knots" in model else row).clip(-clip, clip))
            ridge += share * (rows[-1] - model["mean"]) @ model["coefficients"]
        if "lasso" not in weights:
            return float(expit(ridge))
        x = np.concatenate(rows)
        trees = logit(np.clip(forest_probability(weights, x), SUREST, 1 - SUREST))
        return float(expit(np.mean([ridge, x @ weights["lasso"] + weights["lasso_intercept"], trees])))

    return predict


def _ranked_blocks(train: TrainingSet, context: Context) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The weights that turn a sample into ranks, and the training rows of each block in which something varies."""
    samples, clip = [_by_block(sample) for sample in train.samples], context.settings["clip_sd"]
    weights, blocks, counts = dict[str, Any](), {}, Counter[str]()
    for block in sorted({block for sample in samples for block in sample}):
        own = Context(context.settings)  # Each block would overwrite the last one's counts.
        try:
            scaler, x = Scaler.fit((sample.get(block, {}) for sample in samples), own)
        except NothingVaries:
            continue
        counts.update(own.records)
        ranks = fit_ranks(x)
        blocks[block] = ranked(x, ranks).clip(-clip, clip)
        weights |= {f"{block}/{name}": value for name, value in (scaler.weights() | ranks).items()}
    if not blocks:
        raise NothingVaries
    for name, number in counts.items():
        context.record(name, number)
    return weights, blocks


def _radiomics_blocks(case: Case) -> dict[str, dict[str, float]]:
    """Shape is a block of its own, from one image: it would otherwise repeat for each."""
    blocks: dict[str, dict[str, float]] = {"shape": {}, "radiomics_tumour": {}, "radiomics_rim": {}}
    for name, value in case.features.items():
        source, _, feature = name.partition("_original_")
        if not feature.startswith("shape_"):
            blocks[f"radiomics_{source.rpartition('_')[2]}"][name] = value
        elif source == f"{next(iter(case.masks))}_tumour":
            blocks["shape"][name] = value
    return blocks


def _by_block(values: Sample) -> dict[str, dict[str, Any]]:
    blocks: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        block, _, column = name.partition("/")
        blocks.setdefault(block, {})[column] = value
    return blocks
