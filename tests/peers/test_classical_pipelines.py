"""What skl2onnx and onnxmltools export from scikit-learn, LightGBM and XGBoost, against ONNX Runtime."""

import lightgbm
import numpy as np
import onnxmltools
import pandas
import pytest
import skl2onnx
import xgboost
from onnx_support import assert_agrees
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    gaussian_process,
    impute,
    linear_model,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore")
rng = np.random.default_rng(0)
X, UNSEEN = rng.standard_normal((2, 150, 5), np.float32)
VALUES = X[:, 0] - X[:, 1] * X[:, 2]
TARGETS = {
    "value": VALUES,
    "two": (VALUES > 0).astype(np.int64),
    "three": np.digitize(VALUES, [-0.5, 0.5]),
    "names": np.array(["low", "middle", "high"])[np.digitize(VALUES, [-0.5, 0.5])],
}


def with_gaps(x):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.1, np.float32(np.nan), x)


def check(model, x):
    name = model.graph.input[0].name
    assert_agrees(model, {name: x}, {name: x[:1]}, rtol=1e-3, atol=1e-4)


def cases(*rows, quick):
    """A row is an estimator and the kinds of target that it is fitted to."""
    params = [(estimator, kind) for estimator, kinds in rows for kind in kinds.split()]
    return [
        pytest.param(
            estimator,
            kind,
            id=f"{type(estimator).__name__}-{kind}",
            marks=[pytest.mark.full] * (at >= quick),
        )
        for at, (estimator, kind) in enumerate(params)
    ]


@pytest.mark.parametrize(
    ("estimator", "kind"),
    cases(
        (
            make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
            "names two",
        ),
        (ensemble.RandomForestClassifier(10, random_state=0), "names two"),
        (svm.SVC(probability=True, random_state=0), "names two"),
        (ensemble.GradientBoostingClassifier(n_estimators=9), "two names"),
        (ensemble.HistGradientBoostingClassifier(max_iter=9), "two three"),
        (ensemble.GradientBoostingRegressor(n_estimators=9), "value"),
        (ensemble.ExtraTreesRegressor(9, random_state=0), "value"),
        (ensemble.AdaBoostClassifier(n_estimators=3, random_state=0), "names"),
        (ensemble.BaggingClassifier(n_estimators=3, random_state=0), "three"),
        (ensemble.IsolationForest(n_estimators=3, random_state=0), "value"),
        (
            ensemble.VotingClassifier(
                [("a", naive_bayes.GaussianNB()), ("b", tree.DecisionTreeClassifier())],
                voting="soft",
                flatten_transform=False,
            ),
            "names",
        ),
        (tree.DecisionTreeClassifier(random_state=0), "two names"),
        (linear_model.Ridge(), "value"),
        (linear_model.RidgeClassifier(), "two names"),
        (linear_model.SGDClassifier(loss="log_loss", random_state=0), "names"),
        (svm.SVC(kernel="poly"), "two three"),
        (svm.LinearSVC(), "two names"),
        (svm.SVR(), "value"),
        (svm.OneClassSVM(), "value"),
        (calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2), "names"),
        (multiclass.OneVsRestClassifier(linear_model.LogisticRegression()), "names"),
        (neighbors.KNeighborsClassifier(), "names"),
        (neural_network.MLPClassifier((8,), max_iter=9, random_state=0), "names"),
        (gaussian_process.GaussianProcessRegressor(alpha=1), "value"),
        (cluster.KMeans(3, random_state=0), "value"),
        (
            make_pipeline(
                preprocessing.MinMaxScaler(),
                preprocessing.PolynomialFeatures(),
                decomposition.PCA(3),
                preprocessing.Normalizer(),
            ),
            "value",
        ),
        (
            make_pipeline(
                preprocessing.KBinsDiscretizer(3, encode="onehot-dense"), naive_bayes.BernoulliNB()
            ),
            "names",
        ),
        quick=7,
    ),
)
def test_scikit_learn(estimator, kind):
    opsets = {"": 18, "ai.onnx.ml": 3}
    check(skl2onnx.to_onnx(estimator.fit(X, TARGETS[kind]), X[:1], target_opset=opsets), UNSEEN)


@pytest.mark.parametrize("encoder", ["one_hot", "ordinal"])
def test_a_table_with_text_columns(encoder):
    def table(x, colours):
        colour = np.array(colours, object)[np.arange(len(x)) % len(colours)]
        return {"a": with_gaps(x)[:, 0], "b": x[:, 1], "colour": colour, "size": colour[::-1]}

    numbers = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    texts = {
        "one_hot": preprocessing.OneHotEncoder(handle_unknown="ignore"),
        "ordinal": preprocessing.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1
        ),
    }[encoder]
    columns = compose.ColumnTransformer(
        [("n", numbers, ["a", "b"]), ("t", texts, ["colour", "size"])]
    )
    frame = pandas.DataFrame(table(X, ["red", "green", "blue"])).astype(
        {"colour": object, "size": object}
    )
    fitted = make_pipeline(columns, ensemble.RandomForestClassifier(5, random_state=0))
    model = skl2onnx.to_onnx(fitted.fit(frame, TARGETS["names"]), frame[:1], target_opset=18)
    unseen = table(UNSEEN, ["blue", "pink", "red"])
    assert_agrees(model, {name: column[:, None] for name, column in unseen.items()})


@pytest.mark.parametrize("kind", TARGETS)
def test_lightgbm(kind):
    def prepared(x):
        return np.concatenate([np.floor(np.abs(x[:, :1]) * 3), with_gaps(x[:, 1:])], 1)

    estimator = lightgbm.LGBMRegressor if kind == "value" else lightgbm.LGBMClassifier
    fitted = estimator(
        n_estimators=9, min_child_samples=3, min_data_per_group=3, n_jobs=1, verbose=-1
    )
    fitted.fit(prepared(X), TARGETS[kind], categorical_feature=[0])
    inputs = [("x", FloatTensorType([None, 5]))]
    check(onnxmltools.convert_lightgbm(fitted, initial_types=inputs), prepared(UNSEEN))


@pytest.mark.parametrize("kind", ["value", "two", "three"])
def test_xgboost(kind):
    estimator = xgboost.XGBRegressor if kind == "value" else xgboost.XGBClassifier
    fitted = estimator(n_estimators=9, n_jobs=1).fit(with_gaps(X), TARGETS[kind])
    inputs = [("x", FloatTensorType([None, 5]))]
    check(onnxmltools.convert_xgboost(fitted, initial_types=inputs), with_gaps(UNSEEN))
