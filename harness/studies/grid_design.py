"""The models of Feng's grid, and how large each budget makes them.

A model is a predictor on a feature set, and is named as in `RF + LASSO + PCA-20`. A feature set is made of *blocks* of
columns: all features, those that LASSO selects, or a *fusion*, which is the paper's word for a reduction of all
features to a few dimensions.
"""

from dataclasses import dataclass
from typing import NamedTuple

from harness.studies.steps.blocks import ALL_FEATURES, LASSO, fusion_name, model_name

PREDICTORS = ("RF", "MLP", "KNN", "SVM", "LR", "DT", "GBDT", "LDA", "Ada")
UMAP = "UMAP"
FUSIONS = ("PCA", "ICA", "Isomap", UMAP, "spectral")
DIMENSIONS = (10, 20, 30, 40, 50, 60)


class PaperGain(NamedTuple):
    """How much higher a model's AUC was in the paper than that of the same predictor on all features."""

    auc_difference: float
    p: float


PAPER_BEST = "RF + LASSO + spectral-10"
PAPER_GAINS = {
    "RF + LASSO": PaperGain(0.071, p=0.005),
    PAPER_BEST: PaperGain(0.072, p=0.002),
    "RF + LASSO + UMAP-50": PaperGain(0.038, p=0.057),
    "RF + LASSO + ICA-10": PaperGain(0.092, p=0.0),
    "RF + LASSO + PCA-20": PaperGain(0.060, p=0.015),
    "KNN + LASSO": PaperGain(0.079, p=0.057),
    "KNN + LASSO + UMAP-50": PaperGain(0.137, p=0.0),
    "LDA + LASSO": PaperGain(0.099, p=0.031),
    "LDA + LASSO + Isomap-40": PaperGain(0.127, p=0.009),
}
"""The gains of the paper's Table 4, by the model's name."""


@dataclass(frozen=True)
class GridSizes:
    """The numbers of trees, iterations and folds. LASSO is not here, since it takes the entry's own settings.

    The defaults are the paper's, except for the inner folds, which it does not have.
    """

    inner_folds: int = 5
    forest_trees: int = 100
    boosted_trees: int = 100
    ada_stumps: int = 80
    mlp_iterations: int = 1000
    sigmoid_folds: int = 5
    """The folds for fitting the sigmoid that turns the SVM's scores into probabilities."""
    ica_iterations: int = 1000
    umap_epochs: int | None = None
    """With None, UMAP chooses the number of epochs."""


PAPER_SIZES = GridSizes()
QUICK_SIZES = GridSizes(
    inner_folds=3,
    forest_trees=20,
    boosted_trees=20,
    ada_stumps=16,
    mlp_iterations=30,
    sigmoid_folds=3,
    ica_iterations=200,
    umap_epochs=100,
)


@dataclass(frozen=True)
class GridDesign:
    """Which models the grid has, and how large they are."""

    sizes: GridSizes
    fusions: tuple[str, ...] = FUSIONS
    dimensions: tuple[int, ...] = DIMENSIONS

    @property
    def has_umap(self) -> bool:
        return UMAP in self.fusions

    @property
    def fused_blocks(self) -> dict[str, int]:
        """The number of dimensions of each fusion's block, by the block's name."""
        return {fusion_name(fusion, size): size for fusion in self.fusions for size in self.dimensions}

    @property
    def feature_sets(self) -> list[list[str]]:
        """The names of each set's blocks."""
        fusion_alone = [[block] for block in self.fused_blocks]
        fusion_with_lasso = [[LASSO, block] for block in self.fused_blocks]
        return [[ALL_FEATURES], [LASSO], *fusion_alone, *fusion_with_lasso]

    @property
    def models(self) -> list[str]:
        """The models' names. Plainer feature sets come first, and so win ties."""
        return [model_name(predictor, blocks) for blocks in self.feature_sets for predictor in PREDICTORS]
