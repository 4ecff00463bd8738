"""Boosted trees, forecasters and a hand-written learner, through every entry point."""

import datetime as dt
import functools
import pickle
from types import SimpleNamespace

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import datasets, dummy, metrics, preprocessing, time_series, tree
from river import linear_model as online
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import losses_of

from riskcert import Comparison, adapt, certify, evaluate, experiments, holdout
from riskcert.losses import Absolute

CAP = 4


def table(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "u": random.normal(size=rows),
            "v": random.normal(size=rows),
            "shop": pd.Categorical(random.choice(["a", "b", "c"], rows)),
            "size": pd.Categorical(random.integers(3, size=rows)),
            "note": random.choice(["all good", "very late", "late again", "fine"], rows),
        },
        index=range(1000, 1000 + rows),
    )
    target = frame.u + (frame.shop == "a") + frame.note.str.contains("late") * 0.5
    return frame, target + random.normal(0, 0.3, rows)


def labels_for(target, task):
    return target if task == "regression" else (target > 0.5).map({False: "no", True: "yes"})


def encoder():
    return make_column_transformer(
        (OneHotEncoder(), ["shop", "size"]), (CountVectorizer(), "note"), remainder="passthrough"
    )


@functools.cache
def case(kind, task):
    """A fitted model, new rows, their labels, the options, and each row's loss."""
    which = task == "regression"
    small = {"n_estimators": 10, "n_jobs": 1, "verbose": -1}
    model = {
        "lightgbm": (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor)[which](**small),
        "histograms": (HistGradientBoostingClassifier, HistGradientBoostingRegressor)[which](
            max_iter=5
        ),
        "pipeline": make_pipeline(
            encoder(),
            (GradientBoostingClassifier, GradientBoostingRegressor)[which](n_estimators=10),
        ),
    }[kind]
    (train, known), (X, target) = table(500, 0), table(300, 1)
    if kind != "pipeline":
        train, X = train.drop(columns="note"), X.drop(columns="note")
    model.fit(train, labels_for(known, task))
    y = labels_for(target, task)
    losses = abs(model.predict(X) - y).clip(upper=CAP) if which else model.predict(X) != y
    return model, X, y, {"loss": Absolute(cap=CAP)} if which else {}, np.asarray(losses, float)


frozen_cases = pytest.mark.parametrize(
    ("kind", "task"),
    [
        (k, t)
        for k in ("lightgbm", "histograms", "pipeline")
        for t in ("classification", "regression")
    ],
)


@frozen_cases
def test_a_frozen_model_is_scored_on_its_own_answers(kind, task):
    model, X, y, options, losses = case(kind, task)
    options = options | {"history": "all"}
    served = certify(adapt(model), **options)
    np.testing.assert_array_equal(served.predict(X), model.predict(X))
    runs = [
        served.partial_fit(X, y).monitor,
        evaluate((X, y), model, batch_size=100, **options).monitor,
        evaluate((X, y), model, batch_size=100, delay=70, **options).monitor,
        evaluate(
            [(X[:170], y[:170]), (X[170:], y[170:])], model, batch_size=100, delay=70, **options
        ).monitor,
    ]
    for monitor in runs:
        np.testing.assert_allclose(losses_of(monitor), losses, atol=1e-7)
    result = holdout(model, X, y, loss=options.get("loss"), seed=0)
    assert (result.n, result.notes) == (300, ())
    assert losses.mean() < result.upper < losses.mean() + 0.1


@frozen_cases
@pytest.mark.parametrize("delay", [None, 40])
def test_a_frozen_model_under_a_budget(kind, task, delay):
    model, X, y, options, losses = case(kind, task)
    monitor = evaluate(
        (X, y), model, batch_size=100, label_budget=0.3, seed=0, delay=delay, **options
    ).monitor
    assert (monitor.n, monitor.pending) == (300, 0)
    assert 50 < monitor.counts["labelled"] < 130
    assert not monitor.counts.get("no_prediction")
    assert monitor.upper > losses.mean()


@frozen_cases
@pytest.mark.parametrize("delay", [None, 40])
def test_a_frozen_champion_races_a_learner(kind, task, delay):
    model, X, y, options, losses = case(kind, task)
    challenger = (
        dummy.PriorClassifier()
        if task == "classification"
        else tree.HoeffdingTreeRegressor(
            leaf_prediction="mean", grace_period=1000, nominal_attributes=["shop", "size", "note"]
        )
    )
    learners = {"champion": model, "challenger": challenger}
    race = evaluate((X, y), learners, delay=delay, history="all", **options).model
    own = losses_of(race.models["challenger"].monitor)
    difference = race.monitor.difference("champion", "challenger")
    assert difference.empirical == pytest.approx(np.mean(losses[-len(own) :] - own))
    assert race.monitor.verdict("champion", "challenger", margin=-0.2) == "champion"
    assert race.monitor.verdict("champion", "challenger", margin=0.9) == "undecided"
    assert pickle.loads(pickle.dumps(race)).monitor.row() == race.monitor.row()


@frozen_cases
def test_a_frozen_model_in_an_experiment(kind, task):
    model, X, y, options, losses = case(kind, task)
    stream = experiments.Stream((X, y), options.get("loss"))
    results = experiments.compare(
        {"boosted": model}, {"table": stream}, ["anytime"], seeds=1, n=300
    )
    direct = evaluate((X, y), model, **options).monitor
    assert results.margins["margin"][-1] == pytest.approx(direct.upper - losses.mean(), rel=0.1)


def test_rows_reach_a_model_as_the_columns_it_was_fitted_on():
    model, X, y, _, losses = case("pipeline", "classification")
    rows = [
        ({"id": at} | dict(reversed(x.items())), label)
        for at, (x, label) in enumerate(zip(X.to_dict("records"), y, strict=True))
    ]
    result = evaluate(
        rows, model, batch_size=100, history="all", metrics=["accuracy"], by=lambda x: x["shop"]
    )
    np.testing.assert_array_equal(losses_of(result.monitor), losses)
    assert result.scorecard["accuracy", "a"].n == (X.shop == "a").sum()
    assert holdout(model, rows).upper == holdout(model, X, y).upper
    served = certify(adapt(model), metrics=["accuracy"], by="id")
    assert served.predict_one(rows[7][0]) == model.predict(X[7:8])[0]
    served.learn_one(*rows[7])
    assert list(served.scorecard.segments) == [7]


@pytest.mark.parametrize("delay", [None, 50])
def test_polars_frames_stay_polars(delay):
    X, target = table(200, 0)
    frame, kinds = pl.DataFrame(X.to_dict("list")), set()

    def predict(rows):
        kinds.add(type(rows))
        return rows["u"] > 0

    result = evaluate((frame, pl.Series(target > 0.5)), adapt(predict), delay=delay)
    assert kinds == {pl.DataFrame}
    assert result.monitor.empirical_risk == pytest.approx(np.mean((X.u > 0) != (target > 0.5)))


@pytest.mark.parametrize("as_rows", [False, True])
def test_a_column_that_only_times_the_stream_is_not_a_feature(as_rows):
    X, target = table(300, 0)
    X = X[["u", "v"]].assign(when=pd.date_range("2020", periods=300, freq="h"))
    stream = (
        list(zip(X.to_dict("records"), target > 0.5, strict=True)) if as_rows else (X, target > 0.5)
    )
    result = evaluate(
        stream,
        SGDClassifier(),
        moment="when",
        delay=dt.timedelta(hours=9),
        max_delay=dt.timedelta(days=9),
    )
    assert result.model.n_features_in_ == 2
    assert result.monitor.n >= 250
    assert not result.monitor.counts.get("unknown")


def test_a_learner_behind_a_frozen_encoder_takes_text_with_late_labels():
    X, target = table(600, 0)
    pipeline = make_pipeline(FrozenEstimator(encoder().fit(table(100, 1)[0])), SGDRegressor())
    result = evaluate(
        (X, target), pipeline, loss=Absolute(cap=CAP), delay=50, metrics=["p50"], by="shop"
    )
    assert result.monitor.empirical_risk < 0.6
    assert sorted(result.scorecard.segments) == ["a", "b", "c"]


def test_a_frozen_model_that_cannot_read_the_rows_says_why():
    model, X, y, _, _ = case("pipeline", "classification")
    for call in (lambda: evaluate((X[["u"]], y), model), lambda: holdout(model, X[["u"]], y)):
        with pytest.raises(ValueError, match="columns are missing"):
            call()


def test_a_booster_that_predicts_probabilities():
    X, target = table(400, 0)
    X, y = X[["u", "v"]].to_numpy(), (target > 0.5).to_numpy()
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X[:200], y[:200]), 5)
    with pytest.raises(ValueError, match="not a class"):
        holdout(adapt(booster), X[200:], y[200:])
    model = adapt(lambda X: booster.predict(X) > 0.5, predict_proba=booster.predict)
    result = evaluate((X[200:], y[200:]), model, loss="brier")
    assert result.monitor.empirical_risk == pytest.approx(
        np.mean((booster.predict(X[200:]) - y[200:]) ** 2)
    )


class Descent:
    """Least squares by gradient descent; as a classifier, its sign."""

    def __init__(self, classifies):
        self.classifies, self.weights = classifies, np.zeros(2)

    def predict(self, X):
        values = np.asarray(X) @ self.weights
        return values > 0 if self.classifies else values

    def step(self, X, y):
        X, y = np.asarray(X), y.astype(float) - 0.5 * self.classifies
        self.weights += 0.1 * X.T @ (y - X @ self.weights) / len(X)


def descent(classifies):
    learner = Descent(classifies)
    return adapt(learner, learner.step)


def numbers(classifies, rows=960):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    y = X[:, 0] + 0.2 * np.random.default_rng(1).normal(size=rows)
    return X, y > 0 if classifies else y, {} if classifies else {"loss": Absolute(cap=CAP)}


@pytest.mark.parametrize("classifies", [True, False])
def test_a_numpy_learner_everywhere(classifies):
    X, y, options = numbers(classifies)
    bare, losses = Descent(classifies), []
    for rows in np.split(np.arange(len(y)), 30):
        losses += abs(bare.predict(X[rows]) - y[rows].astype(float)).tolist()
        bare.step(X[rows], y[rows])
    dicts = [
        ({"a": a, "b": b}, label) for (a, b), label in zip(X.tolist(), y.tolist(), strict=True)
    ]
    for stream in ((X, y), (pd.DataFrame(X), pd.Series(y)), dicts):
        result = evaluate(stream, descent(classifies), history="all", snapshots=True, **options)
        np.testing.assert_allclose(losses_of(result.monitor), losses, atol=1e-7)
        np.testing.assert_allclose(result.model.model.source.weights, bare.weights)
        assert result.snapshot.model.is_frozen
    assert holdout(result.model, -X, ~y if classifies else -y).upper < 0.25
    for more in ({"delay": 100}, {"label_budget": 0.5, "seed": 0}):
        monitor = evaluate((X, y), descent(classifies), **more, **options).monitor
        assert monitor.n == len(y)
        assert monitor.empirical_risk < 0.5

    learners = {"numpy": descent(classifies), "zero": adapt(lambda X: np.zeros(len(X), y.dtype))}
    assert evaluate((X, y), learners, **options).monitor.best == "numpy"
    assert not learners["numpy"].source.weights.any()
    stream = experiments.Stream((X, y), options.get("loss"))
    results = experiments.compare(learners, {"s": stream}, ["anytime"], seeds=2, n=200)
    assert set(results.margins["learner"]) == set(learners)


def test_a_training_step_gets_the_arguments_that_it_names():
    X, y, _ = numbers(True, 64)
    rows = [(x, label, {"w": 2.0}) for x, label in zip(X, y, strict=True)]
    own, bare = SGDClassifier(random_state=0), SGDClassifier(random_state=0)
    evaluate(rows, adapt(own, own.partial_fit, classes=[False, True]), batch_size=64)
    bare.partial_fit(X, y, [False, True], np.full(64, 2.0))
    np.testing.assert_array_equal(own.coef_, bare.coef_)


def test_answers_of_the_wrong_form_are_refused():
    X, y, _ = numbers(True, 50)
    with pytest.raises(ValueError, match="100 values for 50 rows"):
        holdout(adapt(lambda X: X > 0), X, y)
    words, functions = (
        np.where(y, "yes", "no"),
        {"predict": len, "predict_proba": lambda X: X[:, 0] > 0},
    )
    with pytest.raises(ValueError, match="classes="):
        evaluate((X, words), adapt(**functions), loss="brier")
    named = evaluate((X, words), adapt(**functions, classes=["no", "yes"]), loss="brier")
    assert named.monitor.empirical_risk == pytest.approx(np.mean((X[:, 0] > 0) != y))


def test_the_report_says_why_a_learner_gave_no_prediction():
    X, y, _ = numbers(True, 100)
    monitor = evaluate((X, y), adapt(lambda X: X[:, 5], lambda X, y: None)).monitor
    assert monitor.empirical_risk == 1
    assert "IndexError: index 5" in str(monitor.report())


@pytest.mark.parametrize("words", [False, True])
def test_a_missing_label_is_named_by_its_row(words):
    X, y, _ = numbers(True, 100)
    labels = pd.Series(np.where(y, "yes", "no") if words else y * 1.0).where(np.arange(100) != 76)
    with pytest.raises(ValueError, match="label at row 77"):
        evaluate((X, labels), SGDClassifier())


def test_a_frozen_model_races_river_in_frames_and_scikit_learn_does_not():
    X, y, _ = numbers(True, 100)
    X, rule = pd.DataFrame(X, columns=["a", "b"]), adapt(lambda X: X["a"] > 0)
    race = Comparison({"rule": rule, "river": online.LogisticRegression()})
    served = race.predict_many(X)
    race.learn_many(X, pd.Series(y))
    expected = np.mean(served["rule"] != y) - np.mean(served["river"] != y)
    assert race.monitor.difference("rule", "river").empirical == pytest.approx(expected)
    race = Comparison({"river": online.LogisticRegression(), "sgd": SGDClassifier()})
    with pytest.raises(TypeError, match="evaluate"):
        race.learn_one({"a": 1}, True)
    assert not race.models["river"].model.weights


def test_snapshots_need_a_way_to_copy():
    learner, (X, y, _) = Descent(True), numbers(True)
    functions = (lambda X: learner.predict(X)), learner.step
    with pytest.raises(TypeError, match="copy="):
        certify(adapt(*functions), snapshots=True)
    with pytest.raises(TypeError, match="copy="):
        certify(adapt(SimpleNamespace(predict=functions[0]), learner.step), snapshots=True)
    with pytest.raises(ValueError, match="the model itself"):
        evaluate(
            (X[::-1] + 1, y[::-1]),
            adapt(learner, learner.step, copy=lambda: learner),
            snapshots=True,
        )
    model = adapt(*functions, copy=lambda: pickle.loads(pickle.dumps(learner)))
    assert evaluate((X, y), model, snapshots=True).snapshot.upper < 0.25


def test_one_learners_edits_do_not_reach_the_next():
    X, y, _ = numbers(True, 200)
    X = X * 5 + 20
    learners = {
        n: make_pipeline(StandardScaler(copy=False), SGDClassifier(random_state=0)) for n in "ab"
    }
    by_hand, given = Comparison(learners), X.copy()
    for rows in (slice(0, 100), slice(100, 200)):
        by_hand.partial_fit(given[rows], y[rows], classes=[False, True])
    for race in (by_hand, evaluate((given, y), learners).model):
        np.testing.assert_allclose(race.models["b"].estimator_[0].mean_, X.mean(axis=0))
    np.testing.assert_array_equal(given, X)


def test_a_batch_longer_than_the_default_wait_loses_no_label():
    X, y, _ = numbers(True, 10_100)
    rule = adapt(lambda X: X[:, 0] > 0)
    monitor = evaluate((X, y), rule, batch_size=10_100, label_budget=0.5, seed=0).monitor
    assert not monitor.counts.get("unknown")


def test_late_labels_for_a_wrapper_that_has_only_a_budget():
    X, y, _ = numbers(True, 300)
    model = certify(adapt(lambda X: X[:, 0] > 0), label_budget=0.5, seed=0)
    monitor = evaluate((X, y), model, delay=20).monitor
    assert (monitor.n, monitor.pending) == (300, 0)


SERIES = [float(y) for _, y in datasets.AirlinePassengers()]
FORECASTERS = {
    "snarimax": lambda: time_series.SNARIMAX(p=2, d=1, q=1),
    "holt_winters": lambda: time_series.HoltWinters(
        0.3, 0.1, 0.6, seasonality=12, multiplicative=True
    ),
    "pipeline": lambda: preprocessing.StandardScaler() | time_series.SNARIMAX(p=1, d=1, q=0),
}


def forecast_losses(model, rows):
    losses = []
    for x, y in rows:
        try:
            losses.append(min(abs(model.forecast(1, [x] if x else None)[0] - y), 100))
        except (IndexError, ValueError):
            assert not losses
        model.learn_one(x=x, y=y)
    return losses


@pytest.mark.filterwarnings("ignore:`time_series.evaluate` is deprecated")
@pytest.mark.parametrize("name", FORECASTERS)
@pytest.mark.parametrize("has_features", [False, True])
def test_a_forecaster_is_scored_one_step_ahead(name, has_features):
    rows = [({"month": at % 12} if has_features else {}, y) for at, y in enumerate(SERIES)]
    new, options = FORECASTERS[name], {"loss": Absolute(cap=100), "history": "all"}
    losses = forecast_losses(bare := new(), rows)
    assert len(losses) > 125
    by_hand, in_river = certify(new(), **options), certify(new(), **options)
    for x, y in rows:
        by_hand.learn_one(y, x or None)
    by_evaluate = evaluate(rows if has_features else SERIES, new(), **options).model
    future = [x for x, _ in rows[:3]]
    for model in (by_hand, by_evaluate, pickle.loads(pickle.dumps(by_hand))):
        np.testing.assert_allclose(losses_of(model.monitor), losses, atol=1e-6)
        assert model.forecast(3, future) == bare.forecast(3, future)
    scores = [time_series.evaluate(rows, m, metrics.MAE(), 14).get() for m in (in_river, new())]
    assert scores[0] == scores[1]
    np.testing.assert_allclose(losses_of(in_river.monitor), losses[: in_river.monitor.n], atol=1e-6)
    assert in_river.monitor.n >= len(losses) - 14


def test_forecasters_race_and_take_part_in_experiments():
    learners = {name: FORECASTERS[name]() for name in ("snarimax", "holt_winters")}
    rows, loss = [({}, y) for y in SERIES], Absolute(cap=100)
    first, second = (forecast_losses(model.clone(), rows) for model in learners.values())
    race = evaluate(SERIES, learners, loss=loss).monitor
    assert race.n == len(second)
    expected = np.mean(first[-race.n :]) - np.mean(second)
    assert race.difference(*learners).empirical == pytest.approx(expected)
    stream = experiments.Stream(rows, loss, shuffle=False)
    results = experiments.compare(learners, {"air": stream}, ["anytime"], seeds=1, n=144)
    assert set(results.margins["learner"]) == set(learners)


def test_what_a_forecaster_cannot_do_is_refused():
    model, loss = FORECASTERS["snarimax"](), Absolute(cap=100)
    with pytest.raises(TypeError, match="forecaster"):
        holdout(model, [({}, y) for y in SERIES], loss=loss)
    for options in ({"delay": 3}, {"label_budget": 0.5}, {"snapshots": True}):
        with pytest.raises(ValueError, match="every value in turn"):
            evaluate(SERIES, model, loss=loss, **options)


def test_thirty_learners_pickle_small():
    X, y, _ = numbers(True, 6000)
    learners = {str(k): adapt(functools.partial(above, k / 30)) for k in range(30)}
    assert len(pickle.dumps(evaluate((X, y), learners, batch_size=3000).model)) < 15e6


def above(level, X):
    return X[:, 0] > level
