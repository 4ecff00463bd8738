"""Every learner of both hosts, wrapped, against a loop written by hand."""

import copy
import importlib
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import river
from river import base, compose, linear_model, multiclass, neighbors, preprocessing
from sklearn import linear_model as linear
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.feature_extraction import FeatureHasher
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators, get_tags
from support import losses_of

import riskcert
from riskcert.experiments.seeding import seeded_clone
from riskcert.losses import Absolute

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.filterwarnings("error::riskcert.ReplayWarning"),
]
CAP, ROWS = 3, 70
RANDOM = np.random.default_rng(0)
X = RANDOM.random((ROWS + 10, 3))
TARGET = X @ [1, 2, 0.5] + RANDOM.random(len(X))
CLASS = TARGET > 2.2
DICTS = [dict(zip("abc", x, strict=True)) for x in X.tolist()]


NEEDED = {
    "classifier": linear_model.LogisticRegression(),
    "regressor": linear_model.LinearRegression(),
    "desired_dist": {False: 0.5, True: 0.5},
    "func": np.log,
    "inverse_func": np.exp,
    "budget": 200,
}


def river_learners():
    found = {}
    for package in importlib.import_module("river.api").__all__:
        for _, kind in inspect.getmembers(getattr(river, package), inspect.isclass):
            is_learner = issubclass(kind, base.Classifier | base.Regressor)
            if not is_learner or inspect.isabstract(kind) or package == "active":
                continue
            if kind.__name__ in ("ISOUPTreeRegressor", "ZstdClassifier"):
                continue  # many targets, and Python 3.14
            for number, params in enumerate(kind._unit_test_params()):
                needed = inspect.signature(kind).parameters.items()
                extra = {
                    name: NEEDED[name]
                    for name, p in needed
                    if name in NEEDED and p.default is p.empty
                }
                found[f"{kind.__name__}-{number}"] = kind, extra | params
    return found


LEARNERS = river_learners()


def loss_of(prediction, y, for_classes):
    if for_classes:
        return float(prediction != y)
    return CAP if prediction is None or np.isnan(prediction) else min(abs(prediction - y), CAP)


def options_for(for_classes):
    return {"history": "all", "loss": None if for_classes else Absolute(cap=CAP)}


def answers(model):
    method = model.predict_one
    if isinstance(base.unwrap_estimator(model), base.Classifier):
        try:
            return [(method(x), model.predict_proba_one(x)) for x in DICTS[ROWS:]]
        except (NotImplementedError, AttributeError):
            pass
    return [method(x) for x in DICTS[ROWS:]]


def test_the_sweep_finds_rivers_learners():
    assert len({kind for kind, _ in LEARNERS.values()}) >= 60


@pytest.mark.parametrize("name", LEARNERS)
def test_a_river_learner(name):
    kind, params = LEARNERS[name]
    fresh = seeded_clone(kind(**params), 1)
    for_classes = isinstance(fresh, base.Classifier)
    rows = list(zip(DICTS, (CLASS if for_classes else TARGET)[:ROWS].tolist(), strict=False))
    bare, served = copy.deepcopy(fresh), []
    for x, y in rows:
        served.append(bare.predict_one(x))
        bare.learn_one(x, y)
    expected = [loss_of(p, y, for_classes) for p, (_, y) in zip(served, rows, strict=True)]
    expected, end = expected[served[0] is None :], answers(bare)
    for predicts in (False, True):
        model = riskcert.certify(copy.deepcopy(fresh), **options_for(for_classes))
        for (x, y), prediction in zip(rows, served, strict=True):
            if predicts:
                np.testing.assert_equal(model.predict_one(x), prediction)
            model.learn_one(x, y)
        np.testing.assert_allclose(losses_of(model.monitor), expected, atol=1e-7)
        np.testing.assert_equal(answers(model.model), end)


IN_BATCHES = [name for name, (kind, _) in LEARNERS.items() if hasattr(kind, "learn_many")]
IN_BATCHES.remove("ComplementNB-0")  # its learn_many takes only sparse frames


@pytest.mark.parametrize("name", IN_BATCHES)
def test_a_river_learner_in_batches(name):
    kind, params = LEARNERS[name]
    fresh = seeded_clone(kind(**params), 1)
    for_classes = isinstance(fresh, base.Classifier)
    # pandas 2 would keep X's row order in memory, and a product's last bit depends on the layout.
    frame = pd.DataFrame(X[:ROWS], columns=list("abc")).copy()
    labels = pd.Series((CLASS if for_classes else TARGET)[:ROWS])
    batches = [(frame[at : at + 10], labels[at : at + 10]) for at in range(0, ROWS, 10)]
    bare, expected = copy.deepcopy(fresh), []
    for at, (rows, y) in enumerate(batches):
        served = np.ravel(bare.predict_many(rows)) if at else []
        served = [p == "True" if isinstance(p, str) else p for p in served]
        expected += [loss_of(p, t, for_classes) for p, t in zip(served, y, strict=False)]
        bare.learn_many(rows, y)
    wrapped = [riskcert.certify(copy.deepcopy(fresh), **options_for(for_classes)) for _ in range(3)]
    for at, (rows, y) in enumerate(batches):
        wrapped[0].learn_many(rows, y)
        if at:
            wrapped[1].predict_many(rows)
        wrapped[1].learn_many(rows, y)
    riskcert.evaluate((frame, labels), wrapped[2], batch_size=10)
    for model in wrapped:
        np.testing.assert_allclose(losses_of(model.monitor)[-60:], expected, atol=1e-7)
        np.testing.assert_equal(answers(model.model), answers(bare))


def centre(x):
    x["a"] -= 0.5
    return x


STEPS = {
    "no batch methods": preprocessing.MinMaxScaler,
    "inside a union": lambda: preprocessing.MaxAbsScaler() + compose.Select("a"),
    "edits the row": lambda: compose.Discard("c") | compose.FuncTransformer(centre),
}


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("step", STEPS)
def test_evaluate_batches_a_pipeline_that_takes_only_rows(step, as_frame):
    bare, expected = STEPS[step]() | linear_model.LogisticRegression(), []
    rows = list(zip(copy.deepcopy(DICTS), CLASS.tolist(), strict=True))
    stream = (pd.DataFrame(DICTS), CLASS) if as_frame else rows
    result = riskcert.evaluate(stream, bare.clone(), batch_size=10, history="all")
    assert [x for x, _ in rows] == DICTS
    for at in range(0, len(rows), 10):
        expected += [bare.predict_one(dict(x)) != y for x, y in rows[at : at + 10]]
        for x, y in rows[at : at + 10]:
            bare.learn_one(dict(x), y)
    np.testing.assert_array_equal(losses_of(result.monitor), expected)
    assert result.model.model[-1].weights == bare[-1].weights


@pytest.mark.parametrize("delay", [None, 5])
def test_batches_of_rows_reach_functions_and_inner_models_as_rows(delay):
    sign = compose.FuncTransformer(lambda x: {"sign": 1.0 if x["b"] > 0.5 else -1.0})
    rows = [(x, x["b"] > 0.5) for x in DICTS]
    for last in (
        linear_model.LogisticRegression(),
        multiclass.OneVsRestClassifier(neighbors.KNNClassifier()),
    ):
        monitor = riskcert.evaluate(rows, sign | last, batch_size=10, delay=delay).monitor
        assert monitor.empirical_risk < 0.2


def test_a_function_edits_a_frame_once():
    frame, labels = pd.DataFrame(DICTS), pd.Series(CLASS)
    bare = compose.FuncTransformer(centre) | linear_model.LogisticRegression()
    model = riskcert.certify(bare.clone())
    for each in (bare, model):
        each.learn_many(frame.copy(), labels)
    assert model.model[-1].weights == bare[-1].weights


def test_a_frame_reaches_a_hasher_as_dicts():
    pipeline = make_pipeline(FeatureHasher(16), linear.SGDClassifier(random_state=0))
    streams = (pd.DataFrame(DICTS), CLASS), list(zip(DICTS, CLASS, strict=True))
    first, second = (riskcert.evaluate(stream, pipeline).model for stream in streams)
    np.testing.assert_array_equal(first.estimator_[-1].coef_, second.estimator_[-1].coef_)
    assert riskcert.holdout(first, streams[0][0] + 1, CLASS[::-1]).n == len(CLASS)


def scikit_learners():
    for name, kind in all_estimators(["classifier", "regressor"]):
        if name in ("OneVsRestClassifier", "OneVsOneClassifier"):
            yield kind(linear.SGDClassifier(random_state=0))
        elif hasattr(kind, "partial_fit") and "estimator" not in inspect.signature(kind).parameters:
            yield seeded(kind())


def seeded(model):
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


@pytest.mark.parametrize("size", [1, 16])
@pytest.mark.parametrize("fresh", list(scikit_learners()), ids=lambda model: type(model).__name__)
def test_a_scikit_learn_estimator(fresh, size):
    for_classes = is_classifier(fresh)
    table = np.c_[X[:, :2] * 3, X[:, 2] * 2] if type(fresh).__name__ == "CategoricalNB" else X
    y = TARGET.round().clip(1, 3) if for_classes else TARGET
    first = {"classes": [1.0, 2.0, 3.0]} if for_classes else {}
    cuts = [slice(0, 30), *(slice(at, at + size) for at in range(30, 30 + 4 * size + 8, size))]
    cuts = [cut for cut in cuts if cut.start < len(y)]
    bare, expected = clone(fresh).partial_fit(table[:30], y[:30], **first), []
    for cut in cuts[1:]:
        pairs = zip(bare.predict(table[cut]), y[cut], strict=True)
        expected += [loss_of(p, label, for_classes) for p, label in pairs]
        bare.partial_fit(table[cut], y[cut])
    for predicts in (False, True):
        model = riskcert.certify(fresh, **options_for(for_classes))
        model.partial_fit(table[:30], y[:30], **first)
        for cut in cuts[1:]:
            if predicts:
                model.predict(table[cut])
            model.partial_fit(table[cut], y[cut])
        np.testing.assert_allclose(losses_of(model.monitor_), expected, atol=1e-7)
        states = (pickle.loads(pickle.dumps(each)) for each in (model.estimator_, bare))
        np.testing.assert_equal(*map(numbers_in, states))


def numbers_in(value):
    """Everything that an object holds, as nested plain values."""
    if isinstance(value, list | tuple):
        return list(map(numbers_in, value))
    if isinstance(value, dict):
        return {name: numbers_in(inner) for name, inner in value.items()}
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if hasattr(value, "__dict__"):
        return numbers_in(vars(value))
    return value if isinstance(value, np.ndarray | np.generic | int | float | str) else type(value)


def linear_models():
    for _, kind in all_estimators(["classifier", "regressor"]):
        is_linear = kind.__module__.startswith("sklearn.linear_model") or "Linear" in kind.__name__
        if is_linear and get_tags(kind()).target_tags.single_output:
            yield seeded(kind())


@pytest.mark.parametrize("model", list(linear_models()), ids=lambda model: type(model).__name__)
def test_holdout_scores_what_predict_answers(model):
    y = TARGET if is_regressor(model) else np.array(["no", "yes"])[CLASS.astype(int)]
    model.fit(X[:40], y[:40])
    seen = []

    def loss(label, prediction):
        seen.append(prediction)
        return 0.0

    riskcert.holdout(model, X[40:], y[40:], loss=loss, loss_range=(0, 1))
    assert seen == model.predict(X[40:]).tolist()
