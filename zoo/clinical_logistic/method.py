"""L2 logistic regression on the ranks of the clinical values, and of the tumour's size if the entry gets it."""

from harness.contract import Case, Context, Predictor, Sample, TrainingSet, Weights
from zoo.common.linear import fit_tuned_logistic, linear_predictor
from zoo.common.size import log_size
from zoo.common.tabular import fit_deciles, to_ranks


def prepare(case: Case, context: Context) -> Sample:
    return case.clinical_numbers() | log_size(case, volume_name="mask_log_volume")


def fit(train: TrainingSet, context: Context) -> Weights:
    samples = list(train.samples)
    deciles = fit_deciles(samples)
    ranked_samples = [to_ranks(sample, deciles) for sample in samples]
    return {"deciles": deciles, **fit_tuned_logistic(ranked_samples, train, context)}


def predictor(weights: Weights, context: Context) -> Predictor:
    predict_from_ranks = linear_predictor(weights)
    return lambda sample: predict_from_ranks(to_ranks(sample, weights["deciles"]))
