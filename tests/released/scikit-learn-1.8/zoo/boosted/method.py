from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier

from zoo.common.pipelines import fit_pipeline, pipeline_predictor

MODELS = {
    "gradient": GradientBoostingClassifier(n_estimators=3, max_depth=2, random_state=0),
    "histogram": HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=4, random_state=0),
    "sgd": SGDClassifier(loss="log_loss", alpha=0.1, random_state=0),
}


def fit(train, context):
    return fit_pipeline(MODELS[context.settings["model"]], train)


def predictor(weights, context):
    return pipeline_predictor(weights)
