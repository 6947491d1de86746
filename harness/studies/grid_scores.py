"""Scores the grid: every model, the best of them, and how well the chosen model does on unseen patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.results.metrics import classification_metrics
from harness.stats.auc import cross_validated_auc, holm, paired_difference
from harness.stats.delong import Placements, placements
from harness.studies.grid_design import PAPER_GAINS
from harness.studies.held_out import HeldOutPatients
from harness.studies.steps.blocks import ALL_FEATURES, LASSO, model_name, predictor_of

# The two rules by which models are ranked. Each is the name of a metric.
BY_MEAN_OF_FIVE = "mean_of_five"
BY_AUC = "auc"
RULES = (BY_MEAN_OF_FIVE, BY_AUC)

# The two estimates of the best model's performance.
OPTIMISTIC = "best on the test folds (optimistic)"
NESTED = "chosen by inner cross-validation"

LEADER_COUNT = 5
"""This many of the best models by each rule are compared with each other."""
_RANKING_DECIMALS = 12
"""Rounding keeps floating-point noise from breaking ties."""

ScoredSplit = Mapping[str, HeldOutPatients]
"""One split's held-out patients with their probabilities, by each model's name. Earlier models win ties."""
_RankingByRule = dict[str, list[str]]
"""The models' names, best first."""


class PaperMetrics(NamedTuple):
    """The paper's five metrics, and their mean, by which it ranks the models."""

    accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float
    mean_of_five: float


class GridPerformance(NamedTuple):
    """The means of the metrics over the folds, and the 95% interval of the AUC."""

    metrics: PaperMetrics
    ci_low: float
    ci_high: float


class RankedModel(NamedTuple):
    """One model of the grid. The best has rank 1."""

    model: str
    rank_by_mean_of_five: int
    rank_by_auc: int
    performance: GridPerformance

    def rank_by(self, rule: str) -> int:
        return self.rank_by_auc if rule == BY_AUC else self.rank_by_mean_of_five


class SelectionEstimate(NamedTuple):
    """How well the best model by one rule does."""

    rule: str
    estimate: str
    """`OPTIMISTIC` or `NESTED`."""
    model: str
    """For a nested estimate, each fold's model in turn."""
    performance: GridPerformance


class ModelComparison(NamedTuple):
    """The AUC of one model minus that of another, on the same folds."""

    model: str
    versus: str
    auc_difference: float
    ci_low: float
    ci_high: float
    p: float
    p_holm: float


class PaperComparison(NamedTuple):
    """A comparison of the paper's Table 4, as it comes out here and as it was published."""

    here: ModelComparison
    paper_difference: float
    paper_p: float


@dataclass(frozen=True)
class GridFindings:
    """The numbers of the grid study."""

    models: list[RankedModel]
    """Ranked by the mean of five metrics, as in the paper."""
    selection: list[SelectionEstimate]
    comparisons: list[ModelComparison]
    paper_pairs: list[PaperComparison]


def analyse(folds: Sequence[ScoredSplit], inner_folds_by_fold: Sequence[Sequence[ScoredSplit]]) -> GridFindings:
    """Ranks and compares the models. A fold's inner folds divide the patients that it was trained on."""
    ranking = _rank(folds)
    inner_rankings = [_rank(inner_folds) for inner_folds in inner_folds_by_fold]
    models = [
        RankedModel(
            model,
            rank_by_mean_of_five=ranking[BY_MEAN_OF_FIVE].index(model) + 1,
            rank_by_auc=ranking[BY_AUC].index(model) + 1,
            performance=_performance(_scored_by(model, folds)),
        )
        for model in ranking[BY_MEAN_OF_FIVE]
    ]
    selection = []
    for rule in RULES:
        selection.append(_optimistic_estimate(rule, folds, ranking))
        selection.append(_nested_estimate(rule, folds, inner_rankings))
    return GridFindings(models, selection, _compare_leaders(folds, ranking), _compare_as_in_paper(folds))


def _paper_metrics(patients: HeldOutPatients) -> PaperMetrics:
    """Computes one split's metrics. As in scikit-learn, the precision is 0 where no patient is called positive."""
    rates = classification_metrics(patients.labels, patients.scores)
    five_metrics = {
        "accuracy": rates["accuracy"] or 0.0,
        "precision": rates["ppv"] or 0.0,
        "recall": rates["sensitivity"] or 0.0,
        "f1": rates["f1"] or 0.0,
        "auc": placements(patients.labels, patients.scores).auc,
    }
    return PaperMetrics(**five_metrics, mean_of_five=sum(five_metrics.values()) / len(five_metrics))


def _rank(splits: Sequence[ScoredSplit]) -> _RankingByRule:
    """Ranks the models by the means of their metrics over these splits."""
    models = list(splits[0])
    metrics_by_split = [[_paper_metrics(split[model]) for model in models] for split in splits]
    means_by_model = np.mean(metrics_by_split, axis=0).round(_RANKING_DECIMALS)
    ranking = {}
    for rule in RULES:
        means = means_by_model[:, PaperMetrics._fields.index(rule)]
        ranking[rule] = [models[index] for index in np.argsort(-means, kind="stable")]
    return ranking


def _scored_by(model: str, folds: Sequence[ScoredSplit]) -> list[HeldOutPatients]:
    return [fold[model] for fold in folds]


def _performance(folds: Sequence[HeldOutPatients]) -> GridPerformance:
    means = np.mean([_paper_metrics(fold) for fold in folds], axis=0).tolist()
    auc = cross_validated_auc(_placements_within_folds(folds))
    return GridPerformance(PaperMetrics(*means), auc.low, auc.high)


def _placements_within_folds(folds: Sequence[HeldOutPatients]) -> Placements:
    """Gives DeLong's placement values, from which AUCs and their variances are computed."""
    labels = np.concatenate([fold.labels for fold in folds])
    scores = np.concatenate([fold.scores for fold in folds])
    fold_of_patient = np.repeat(np.arange(len(folds)), [len(fold.labels) for fold in folds])
    return placements(labels, scores, fold_of_patient)


def _optimistic_estimate(rule: str, folds: Sequence[ScoredSplit], ranking: _RankingByRule) -> SelectionEstimate:
    """Scores the best model on the very folds that chose it."""
    best_model = ranking[rule][0]
    return SelectionEstimate(rule, OPTIMISTIC, best_model, _performance(_scored_by(best_model, folds)))


def _nested_estimate(
    rule: str, folds: Sequence[ScoredSplit], inner_rankings: Sequence[_RankingByRule]
) -> SelectionEstimate:
    """Scores each fold with the model that was best in its inner folds."""
    chosen_models = [inner_ranking[rule][0] for inner_ranking in inner_rankings]
    scored_folds = [fold[model] for fold, model in zip(folds, chosen_models, strict=True)]
    return SelectionEstimate(rule, NESTED, "; ".join(chosen_models), _performance(scored_folds))


def _compare_leaders(folds: Sequence[ScoredSplit], ranking: _RankingByRule) -> list[ModelComparison]:
    """Compares the model with the highest AUC with the other leaders, which are the best models by either rule.

    It also compares each leader with the same predictor on all features, and on LASSO's features.
    """
    leaders = list(dict.fromkeys(ranking[BY_AUC][:LEADER_COUNT] + ranking[BY_MEAN_OF_FIVE][:LEADER_COUNT]))
    best_model, *other_leaders = leaders
    candidates = [(best_model, leader) for leader in other_leaders]
    for leader in leaders:
        candidates.append((leader, _same_predictor_on(ALL_FEATURES, leader)))
        candidates.append((leader, _same_predictor_on(LASSO, leader)))

    pairs: list[tuple[str, str]] = []
    for model, other_model in candidates:
        is_listed = (model, other_model) in pairs or (other_model, model) in pairs
        if model != other_model and not is_listed:
            pairs.append((model, other_model))
    return _compare_pairs(folds, pairs)


def _compare_as_in_paper(folds: Sequence[ScoredSplit]) -> list[PaperComparison]:
    """Repeats those comparisons of the paper's Table 4 whose models are in the grid."""
    fitted_models = folds[0].keys()
    pairs = [(model, _same_predictor_on(ALL_FEATURES, model)) for model in PAPER_GAINS if model in fitted_models]
    paper_comparisons = []
    for comparison in _compare_pairs(folds, pairs):
        published = PAPER_GAINS[comparison.model]
        paper_comparisons.append(PaperComparison(comparison, published.auc_difference, published.p))
    return paper_comparisons


def _same_predictor_on(block: str, model: str) -> str:
    """Names the model that has the predictor of `model`, and this one block as its features."""
    return model_name(predictor_of(model), [block])


def _compare_pairs(folds: Sequence[ScoredSplit], pairs: Sequence[tuple[str, str]]) -> list[ModelComparison]:
    """Compares the two models of each pair. Holm's correction covers these pairs, and no others."""
    differences = []
    for model, other_model in pairs:
        model_placements = _placements_within_folds(_scored_by(model, folds))
        other_placements = _placements_within_folds(_scored_by(other_model, folds))
        differences.append(paired_difference(model_placements, other_placements))
    p_values = [difference.p_against(0) for difference in differences]
    return [
        ModelComparison(model, other_model, difference.value, difference.low, difference.high, p_value, p_holm)
        for (model, other_model), difference, p_value, p_holm in zip(
            pairs, differences, p_values, holm(p_values), strict=True
        )
    ]
