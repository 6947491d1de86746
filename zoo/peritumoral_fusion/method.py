"""The average of three strongly regularised models, each fitted to the ranks of the inputs.

Ridge models suit a signal that is spread over many columns, a LASSO one that is sparse, and extra trees one that is not
linear. The inputs come in blocks, such as `clinical` and `radiomics_rim`. In a sample and in the weights, whatever
belongs to a block is named `block/name`.
"""

from collections import Counter
from collections.abc import Mapping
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

from .ranks import fit_ranks, standardised_ranks
from .ridge import fit_ridge_models

LEAST_FOREST_PROBABILITY = 0.01
"""The forest's probability is kept this far from 0 and from 1, which have no log odds."""


def prepare(case: Case, context: Context) -> Sample:
    """Gives the numbers of every block that the cohort has."""
    blocks = {"clinical": case.clinical_numbers(), "size": log_size(case)}
    if case.masks:
        from .embedding import embedding_blocks  # Only this step needs torch and SimpleITK.

        blocks |= _radiomics_blocks(case)
        blocks |= embedding_blocks(case, context)
    else:
        blocks["radiomics"] = dict(case.features)
    return _join_blocks(blocks)


def fit(train: TrainingSet, context: Context) -> Weights:
    weights, blocks = _fit_block_ranks(train, context)
    splits = patient_splits(train.labels, train.patients, context.settings["inner_folds"], context.seed)
    weights |= fit_ridge_models(blocks, train.labels, splits, context.settings)
    context.record("block_weights", weights["blocks"])

    all_columns = np.hstack(list(blocks.values()))
    weights |= _fit_lasso(all_columns, train.labels, context)
    weights |= _fit_extra_trees(all_columns, train.labels, context)
    return weights


def predictor(weights: Weights, context: Context) -> Predictor:
    """Averages the log odds of the ridge models, the LASSO and the forest.

    It also accepts the weights of release 0.1.0, which have the ridge models alone, and rank only clinical values.
    """
    weights_of_block = _split_blocks(weights)

    def predict(sample: Sample) -> float:
        values_of_block = _split_blocks(sample)
        if "deciles" in weights:  # Only release 0.1.0 stored these.
            values_of_block["clinical"] = to_ranks(values_of_block.get("clinical", {}), weights["deciles"])

        rows = []
        ridge_log_odds = weights["intercept"]
        for block, share in weights["blocks"].items():
            block_weights = weights_of_block[block]
            row = _block_row(values_of_block.get(block, {}), block_weights, context.settings["clip_sd"])
            ridge_log_odds += share * (row - block_weights["mean"]) @ block_weights["coefficients"]
            rows.append(row)
        if "lasso" not in weights:
            return float(expit(ridge_log_odds))

        all_columns = np.concatenate(rows)
        lasso_log_odds = all_columns @ weights["lasso"] + weights["lasso_intercept"]
        forest_log_odds = _forest_log_odds(weights, all_columns)
        return float(expit(np.mean([ridge_log_odds, lasso_log_odds, forest_log_odds])))

    return predict


def _radiomics_blocks(case: Case) -> dict[str, dict[str, float]]:
    """Sorts the features into blocks by region. Their names are like `ct_portal_rim_original_glcm_Contrast`.

    The shape features are a block of their own. Only those of the first image's tumour are kept, since every image
    would repeat them.
    """
    first_image = next(iter(case.masks))
    blocks: dict[str, dict[str, float]] = {"shape": {}, "radiomics_tumour": {}, "radiomics_rim": {}}
    for name, value in case.features.items():
        image_and_region, _, feature = name.partition("_original_")
        image, _, region = image_and_region.rpartition("_")
        if not feature.startswith("shape_"):
            blocks[f"radiomics_{region}"][name] = value
        elif image == first_image and region == "tumour":
            blocks["shape"][name] = value
    return blocks


def _fit_block_ranks(train: TrainingSet, context: Context) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the weights that turn a sample into ranks, and each block's ranked training rows.

    A block in which nothing varies is left out.
    """
    clip_sd = context.settings["clip_sd"]
    samples = [_split_blocks(sample) for sample in train.samples]
    weights_of_block = {}
    rows_of_block = {}
    scaler_counts: Counter[str] = Counter()
    for block in sorted({block for sample in samples for block in sample}):
        block_context = Context(context.settings)  # In a shared one, blocks would overwrite each other's counts.
        try:
            scaler, features = Scaler.fit((sample.get(block, {}) for sample in samples), block_context)
        except NothingVaries:
            continue
        scaler_counts.update(block_context.records)
        rank_weights = fit_ranks(features)
        weights_of_block[block] = scaler.weights() | rank_weights
        rows_of_block[block] = standardised_ranks(features, rank_weights).clip(-clip_sd, clip_sd)
    if not rows_of_block:
        raise NothingVaries
    for name, count in scaler_counts.items():
        context.record(name, count)
    return _join_blocks(weights_of_block), rows_of_block


def _block_row(values: Sample, block_weights: Weights, clip_sd: float) -> np.ndarray:
    """Scales, ranks and clips one lesion's values of a block, as the training rows were."""
    scaler = Scaler.load(block_weights)
    row = scaler(values)
    if "knots" in block_weights:  # Release 0.1.0 stored none.
        row = standardised_ranks(row, block_weights)
    return row.clip(-clip_sd, clip_sd)


def _fit_lasso(features: np.ndarray, labels: np.ndarray, context: Context) -> dict[str, Any]:
    """Fits a logistic LASSO with a fixed strength: tuning it on a hundred patients adds more noise than it removes."""
    first_entry_penalty = np.abs(features.T @ (labels - labels.mean())).max()  # Below it, the first column enters.
    c = context.settings["lasso_strength"] / max(first_entry_penalty, 1)
    lasso = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", intercept_scaling=10, random_state=context.seed)
    lasso.fit(features, labels)
    return {"lasso": lasso.coef_[0], "lasso_intercept": float(lasso.intercept_[0])}


def _fit_extra_trees(features: np.ndarray, labels: np.ndarray, context: Context) -> dict[str, np.ndarray]:
    forest = ExtraTreesClassifier(
        n_estimators=context.settings["trees"],
        min_samples_leaf=context.settings["leaf_size"],
        random_state=context.seed,
        n_jobs=context.threads,
    )
    return forest_weights(forest.fit(features, labels))


def _forest_log_odds(weights: Weights, row: np.ndarray) -> float:
    probability = forest_probability(weights, row)
    return logit(np.clip(probability, LEAST_FOREST_PROBABILITY, 1 - LEAST_FOREST_PROBABILITY))


def _join_blocks(blocks: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Turns `{"clinical": {"age": 60}}` into `{"clinical/age": 60}`."""
    return {f"{block}/{name}": value for block, values in blocks.items() for name, value in values.items()}


def _split_blocks(values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Turns `{"clinical/age": 60}` into `{"clinical": {"age": 60}}`."""
    blocks: dict[str, dict[str, Any]] = {}
    for full_name, value in values.items():
        block, _, name = full_name.partition("/")
        blocks.setdefault(block, {})[name] = value
    return blocks
