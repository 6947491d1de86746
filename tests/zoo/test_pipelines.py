"""Ordinary scikit-learn models as weights."""

import copy
import io
import json
import zipfile
from functools import partial

import numpy as np
import pytest
import skops.io
from imblearn.ensemble import BalancedBaggingClassifier, BalancedRandomForestClassifier, RUSBoostClassifier
from imblearn.over_sampling import ADASYN, SMOTE
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier
from sklearn import compose, decomposition, ensemble, linear_model, model_selection, preprocessing
from sklearn import feature_selection as selection
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import KNNImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import all_estimators

import harness
from harness.contract import HOLDS_PATIENT_ROWS, TrainingSet
from tests.helpers import clinical_cohort, write_entry
from zoo.common.pipelines import fit_pipeline, pipeline_predictor, pipeline_weights
from zoo.common.splits import patient_splits
from zoo.common.tabular import column_names, matrix

XGBClassifier = pytest.importorskip("xgboost").XGBClassifier

LABELS = (np.arange(60) // 2 % 3 == 0).astype(int)
PATIENTS = np.arange(60) // 2
X = np.abs(np.random.default_rng(0).normal(size=(60, 3)) + LABELS[:, None])
TRAIN = TrainingSet([dict(zip("abc", row, strict=True)) for row in X], LABELS, PATIENTS)
SPLITS = patient_splits(LABELS, PATIENTS, 3, 0)
FOREST = ensemble.RandomForestClassifier(5)
LINEAR = LogisticRegression()
LIGHT = LGBMClassifier(n_estimators=5, min_child_samples=3, verbose=-1)
EXTREME = XGBClassifier(n_estimators=5)
BOTH = [("light", LIGHT), ("forest", make_pipeline(SMOTE(), FOREST)), ("extreme", EXTREME)]


def round_trip(pipeline, **options):
    pipeline = clone(pipeline)
    weights = fit_pipeline(pipeline, TRAIN, **options)
    predict = pipeline_predictor(weights)
    probabilities = [predict(sample) for sample in TRAIN.samples[::6]]
    if not options.get("named"):
        assert probabilities == pytest.approx(pipeline.predict_proba(X[::6])[:, 1], abs=1e-6)
    return weights


@pytest.mark.parametrize(
    ("pipeline", "holds_rows"),
    [
        (make_pipeline(ADASYN(), RandomUnderSampler(), FOREST), False),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), False),
        (
            model_selection.GridSearchCV(LINEAR, {"C": [0.1, 1]}, cv=SPLITS, scoring=lambda m, x, y: m.score(x, y)),
            False,
        ),
        (model_selection.RandomizedSearchCV(LIGHT, {"num_leaves": range(2, 9)}, n_iter=2, cv=SPLITS), False),
        (CalibratedClassifierCV(SVC(), cv=SPLITS), True),
        (CalibratedClassifierCV(make_pipeline(SMOTE(), LinearSVC()), cv=SPLITS, method="isotonic"), False),
        (ensemble.StackingClassifier(BOTH, cv=SPLITS), False),
        (ensemble.VotingClassifier(BOTH, voting="soft"), False),
        (make_pipeline(selection.SelectKBest(partial(selection.mutual_info_classif), k=2), EXTREME), False),
        (make_pipeline(selection.RFECV(LINEAR, cv=SPLITS), selection.SelectFromModel(LIGHT), LINEAR), False),
        (make_pipeline(preprocessing.FunctionTransformer(np.log1p), decomposition.PCA(2), LINEAR), False),
        (linear_model.LogisticRegressionCV(Cs=2, cv=SPLITS, scoring="roc_auc"), False),
        (model_selection.TunedThresholdClassifierCV(LINEAR, cv=SPLITS), False),
        (BalancedRandomForestClassifier(3), False),
        (BalancedBaggingClassifier(n_estimators=3), False),
        (RUSBoostClassifier(n_estimators=3), False),
        (make_pipeline(preprocessing.SplineTransformer(), LINEAR), False),
        (make_pipeline(Nystroem(n_components=9), LINEAR), True),
        (make_pipeline(KNNImputer(), LINEAR), True),
        (KNeighborsClassifier(metric="manhattan", algorithm="ball_tree"), True),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.filterwarnings("ignore")
def test_a_pipeline_survives_as_weights_and_declares_its_rows(pipeline, holds_rows):
    assert round_trip(pipeline)[HOLDS_PATIENT_ROWS] == holds_rows


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore")
def test_every_classifier_and_transformer_of_scikit_learn_that_fits_can_be_stored_but_two():
    refused = {}
    stored = 0
    for name, kind in all_estimators(["classifier", "transformer"]):
        try:
            step = kind()
            last = step if hasattr(step, "predict_proba") else CalibratedClassifierCV(step, cv=SPLITS)
            pipeline = make_pipeline(step, LINEAR) if hasattr(step, "transform") else last
            clone(pipeline).fit(X, LABELS).predict_proba(X[:1])
        except Exception:  # It needs arguments, text or several outputs.
            continue
        try:
            fit_pipeline(clone(pipeline), TRAIN)
            stored += 1
        except Exception as error:
            refused[name] = str(error)[:150]
    assert stored > 80 and refused.keys() <= {"Birch", "BisectingKMeans"}, "\n".join(map(str, refused.items()))


def test_columns_can_be_picked_by_name_and_groups_reach_the_search():
    picked = compose.make_column_transformer((preprocessing.StandardScaler(), compose.make_column_selector("[ab]")))
    predict = pipeline_predictor(round_trip(make_pipeline(picked, LINEAR), named=True))
    assert predict({"a": 1, "b": 1, "c": 0}) == predict({"a": 1, "b": 1, "c": 9}) < predict({"a": 2, "b": 1, "c": 0})
    round_trip(
        model_selection.GridSearchCV(LINEAR, {"C": [1]}, cv=model_selection.StratifiedGroupKFold(3)), groups=PATIENTS
    )


def test_an_array_in_a_sample_counts_as_its_numbers_in_their_order():
    samples = [{"v": np.tile(row, 4).reshape(2, 6), "age": row[0], "few": [1, 2]} for row in X]
    assert matrix(samples, column_names(samples)) == pytest.approx(np.c_[X[:, 0], [[1, 2]] * 60, np.tile(X, 4)])
    model = clone(LINEAR)
    predict = pipeline_predictor(fit_pipeline(model, TrainingSet(samples, LABELS, PATIENTS)))
    assert predict(samples[0]) == pytest.approx(model.predict_proba(matrix(samples, column_names(samples)))[0, 1])
    for size in (11, 13):
        with pytest.raises(ValueError, match="arrays of one size"):
            predict(samples[0] | {"v": np.ones(size)})


def test_an_entrys_own_estimator_class_is_stored_too(tmp_path):
    code = """
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.pipeline import make_pipeline
    from lightgbm import LGBMClassifier
    from zoo.common.pipelines import fit_pipeline, pipeline_predictor

    class Centre(TransformerMixin, BaseEstimator):
        def fit(self, x, y):
            self.mean_ = x.mean(0)
            return self
        def transform(self, x):
            return x - self.mean_

    def fit(train, context):
        return fit_pipeline(make_pipeline(Centre(), LGBMClassifier(n_estimators=5, min_child_samples=2)), train)

    def predictor(weights, context):
        return pipeline_predictor(weights)
    """
    (row,) = harness.run(write_entry("mine", code), benchmark=clinical_cohort(tmp_path))["entries"]
    assert (row["reason"], row["auc"] > 0.5) == (None, True)


def crafted(estimator, old="", new=""):
    """Weights as a stranger could write them."""
    source = zipfile.ZipFile(io.BytesIO(skops.io.dumps(estimator)))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as target:
        for name in source.namelist():
            text = source.read(name)
            target.writestr(name, json.dumps(json.loads(text)).replace(old, new) if name == "schema.json" else text)
    return {"features": list("abc"), "pipeline": np.frombuffer(packed.getvalue(), np.uint8)}


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("system", "os"),
        ("fetch_openml", "sklearn.datasets._openml"),
        ("partial", "sklearn.metrics._scorer"),
        ("Memory", "sklearn.utils.validation"),
        ("fit", "mvi_zoo_entry.method"),
        ("Dataset", "lightgbm.sklearn"),
    ],
)
def test_a_strangers_weights_can_name_no_other_code(name, module):
    old = '"__class__": "{}", "__module__": "{}"'
    weights = crafted(
        preprocessing.FunctionTransformer(copy.deepcopy), old.format("deepcopy", "copy"), old.format(name, module)
    )
    with pytest.raises(TypeError, match=f"{module}.{name}, which cannot be loaded safely"):
        pipeline_predictor(weights)


def test_a_strangers_weights_can_call_no_other_method_and_hold_no_broken_tree():
    stack = ensemble.StackingClassifier([("extreme", EXTREME)], cv=2).fit(X, LABELS)
    stack.stack_method_ = ["save_model"]
    with pytest.raises(ValueError, match="does not predict"):
        pipeline_predictor(crafted(stack))
    chain = ClassifierChain(make_pipeline(preprocessing.StandardScaler(), LINEAR)).fit(X, LABELS[:, None])
    chain.chain_method_ = "fit_transform"
    with pytest.raises(ValueError, match="does not predict"):
        pipeline_predictor(crafted(chain))
    forest = clone(FOREST).fit(X, LABELS)
    with pytest.raises(Exception, match="save_model"):
        pipeline_predictor(crafted(preprocessing.FunctionTransformer(stack.estimators_[0].save_model)))
    forest.estimators_[1].tree_.children_left[0] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        pipeline_weights(forest, list("abc"))
