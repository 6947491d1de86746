"""A scikit-learn pipeline on radiomics. Every step is fitted on the training patients alone."""

from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harness.contract import Context, Predictor, TrainingSet, Weights
from zoo.common.pipelines import fit_pipeline, pipeline_predictor


def fit(train: TrainingSet, context: Context) -> Weights:
    pipeline = make_pipeline(
        SimpleImputer(strategy="median"),
        VarianceThreshold(),
        StandardScaler(),
        SelectKBest(k=context.settings["features"]),
        RandomForestClassifier(context.settings["trees"], random_state=context.seed),
    )
    return fit_pipeline(pipeline, train)


def predictor(weights: Weights, context: Context) -> Predictor:
    return pipeline_predictor(weights)
