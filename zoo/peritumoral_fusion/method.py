"""A strongly regularised logistic model for each block of inputs, and a cautious weighting of them."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_logistic
from zoo.common.size import log_volume
from zoo.common.splits import Split, patient_splits
from zoo.common.tabular import NothingVaries, Scaler, fit_deciles, to_ranks


def prepare(case: Case, context: Context) -> Sample:
    """Numbers named `block/column`."""
    blocks = {"clinical": case.clinical_numbers()}
    if case.masks:
        from .embedding import embed  # Only this step needs torch and SimpleITK.

        blocks |= {"size": {"log_volume": log_volume(case)}, **_radiomics_blocks(case), **embed(case, context)}
    else:
        blocks["radiomics"] = dict(case.features)
    return {f"{block}/{name}": value for block, values in blocks.items() for name, value in values.items()}


def fit(train: TrainingSet, context: Context) -> Weights:
    settings, labels = context.settings, train.labels
    samples = [_by_block(sample) for sample in train.samples]
    deciles = fit_deciles([sample.get("clinical", {}) for sample in samples])
    splits = patient_splits(labels, train.patients, settings["inner_folds"], context.seed)
    weights: dict[str, Any] = {"deciles": deciles}
    evidence = {}
    counts: Counter[str] = Counter()
    for block in sorted({block for sample in samples for block in sample}):
        own = Context(settings)  # Each block would overwrite the last one's counts.
        try:
            scaler, x = Scaler.fit((_values(sample, block, deciles) for sample in samples), own)
        except NothingVaries:
            continue
        counts.update(own.records)
        x = x.clip(-settings["clip_sd"], settings["clip_sd"])
        candidates = {
            s / x.shape[1]: _held_out_evidence(x, labels, splits, s / x.shape[1]) for s in settings["strength"]
        }
        c = min(candidates, key=lambda c: log_loss(labels, expit(logit(labels.mean()) + candidates[c])))
        evidence[block] = candidates[c]
        fitted = {**scaler.weights(), "coefficients": fit_logistic(x, labels, c).coef_[0], "mean": x.mean(axis=0)}
        weights |= {f"{block}/{name}": value for name, value in fitted.items()}
    if not evidence:
        raise NothingVaries
    intercept, *shares = _combine(np.column_stack(list(evidence.values())), labels, settings["weight_sd"]).tolist()
    weights |= {"intercept": intercept, "blocks": dict(zip(evidence, shares, strict=True))}
    context.record("block_weights", weights["blocks"])
    for name, number in counts.items():
        context.record(name, number)
    return weights


def predictor(weights: Weights, context: Context) -> Predictor:
    models, clip = _by_block(weights), context.settings["clip_sd"]

    def predict(sample: Sample) -> float:
        blocks, total = _by_block(sample), weights["intercept"]
        for block, share in weights["blocks"].items():
            model = models[block]
            x = Scaler.load(model)(_values(blocks, block, weights["deciles"])).clip(-clip, clip)
            total += share * (x - model["mean"]) @ model["coefficients"]
        return float(expit(total))

    return predict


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


def _values(blocks: dict[str, dict[str, Any]], block: str, deciles: dict[str, Any]) -> Sample:
    return to_ranks(blocks.get(block, {}), deciles) if block == "clinical" else blocks[block]


def _held_out_evidence(x: np.ndarray, labels: np.ndarray, splits: list[Split], c: float) -> np.ndarray:
    """Log odds relative to the average patient, so that a block that knows nothing adds nothing."""
    evidence = np.empty(len(labels))
    for train, test in splits:
        evidence[test] = (x[test] - x[train].mean(axis=0)) @ fit_logistic(x[train], labels[train], c).coef_[0]
    return evidence


def _combine(evidence: np.ndarray, labels: np.ndarray, weight_sd: float) -> np.ndarray:
    """The intercept, then a weight for each block: never negative, and near equal unless the data insist."""
    blocks = evidence.shape[1]
    # Between averaging the blocks (right if they say the same) and adding them (right if independent).
    equal = blocks**-0.5

    def loss(line: np.ndarray) -> float:
        logits = line[0] + evidence @ line[1:]
        prior = np.sum((line[1:] - equal) ** 2) / (2 * weight_sd**2)
        return float(np.sum(np.logaddexp(0, logits) - labels * logits) + prior)

    return minimize(loss, x0=[0.0, *[equal] * blocks], bounds=[(None, None), *[(0.01, None)] * blocks]).x
