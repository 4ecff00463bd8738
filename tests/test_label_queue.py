"""Labels reach their own rows, however the queue is trimmed and however ids come again."""

from datetime import date, datetime, timedelta

import numpy as np
import pytest
from support import Echo

from riskcert import adapt, certify, evaluate


def signs():
    return adapt(lambda X: X[:, 0] > 0)


@pytest.mark.parametrize("metrics", [None, ["accuracy"]])
def test_files_of_labels_reach_their_rows_while_old_rows_are_forgotten(metrics):
    random = np.random.default_rng(0)
    model = certify(signs(), delayed=True, metrics=metrics, memory=1000)
    for day in range(10):
        X = random.normal(size=(4000, 2))
        ids = np.arange(4000) + 4000 * day
        y = (X[:, 0] > 0) ^ (ids % 10 == 0)
        model.predict(X, row_ids=ids)
        for part in np.split(np.arange(4000), 4):
            model.partial_fit(X[part], y[part], row_ids=ids[part])
    assert model.monitor.states["covered"] == 40_000
    assert model.monitor.empirical_risk == pytest.approx(0.1)


@pytest.mark.parametrize("metrics", [None, ["accuracy"]])
def test_default_labels_reach_their_rows_while_old_rows_are_forgotten(metrics):
    random = np.random.default_rng(0)
    options = {"default_label": False, "max_delay": 2000, "memory": 1000}
    model = certify(signs(), delayed=True, metrics=metrics, **options)
    for day in range(30):
        X = random.normal(size=(1000, 2))
        ids = np.arange(1000) + 1000 * day
        model.predict(X, row_ids=ids)
        flagged = X[:, 0] > 0
        model.partial_fit(X[flagged], flagged[flagged], row_ids=ids[flagged])
    assert model.monitor.n > 27_000
    assert model.monitor.empirical_risk == 0


@pytest.mark.parametrize("delayed", [False, True])
def test_a_row_that_is_handled_again_under_its_id_is_corrected(delayed):
    model = certify(Echo(), delayed=delayed)
    for i, y in [*((i, 1) for i in range(1000)), *((i, 0) for i in range(300))]:
        model.predict_one(x := {"guess": 1, "i": i}, row_id=i)
        model.learn_one(x, y, row_id=i)
    assert model.monitor.counts["corrected"] == 300
    assert model.monitor.empirical_risk >= 0.3


def test_a_few_amended_rows_do_not_end_corrections():
    model = certify(Echo())
    for i in range(1000):
        model.learn_one({"guess": 1, "i": i}, 1, row_id=i)
        if i < 3:
            model.learn_one({"guess": 0, "i": i}, 0, row_id=i)
    for i in range(100, 400):
        model.learn_one({"guess": 1, "i": i}, 0, row_id=i)
    assert model.monitor.counts["corrected"] == 300


def test_rows_further_apart_than_the_longest_delay_time_out():
    options = {"max_delay": timedelta(days=3), "moment": "day", "default_label": 0}
    model = certify(Echo(), delayed=True, **options)
    for i in range(50):
        model.predict_one({"guess": 0, "day": date(2025, 1, 1) + timedelta(weeks=i)}, row_id=i)
    assert (model.monitor.n, model.monitor.pending) == (49, 1)


@pytest.mark.parametrize("fault", [{"t": datetime(9999, 12, 31)}, {"country": {"code": "FR"}}])
def test_an_unusable_time_or_segment_is_refused_at_once_and_alone(fault):
    model = certify(Echo(), metrics=["accuracy"], moment="t", by="country")
    row = {"guess": 1, "t": datetime(2025, 1, 1), "country": "FR"}
    for i in range(100):
        model.learn_one(row | {"i": i}, 1)
    with pytest.raises(ValueError, match=r"time|segment"):
        model.learn_one(row | fault, 1)
    assert (model.monitor.n, model.scorecard.n) == (100, 100)


def test_times_as_ids_are_the_same_ids_when_labels_are_asked_for():
    model = certify(signs(), delayed=True, label_budget=0.5, seed=0)
    ids = np.arange(200).astype("datetime64[ns]")
    model.predict(np.random.default_rng(0).normal(size=(200, 2)), row_ids=ids)
    assert 50 < model.wants_label(ids).sum() < 200


@pytest.mark.parametrize("ids", [7, np.zeros((4, 1)), "abcd"])
def test_ids_that_are_not_a_column_are_refused(ids):
    with pytest.raises(ValueError, match="row_ids"):
        certify(signs(), delayed=True).predict(np.ones((4, 2)), row_ids=ids)


def test_a_scorecard_alone_can_stop_on_its_alarm():
    rows = [({"guess": 1.0, "i": i}, 1.0 + 5 * (i >= 200)) for i in range(2000)]
    model = adapt(lambda X: [1.0] * len(X), task="regression")
    options = {"metrics": ["p95"], "watch": "p95 <= 1", "stop_on": "alarm"}
    assert 200 < evaluate(rows, model, **options).scorecard.n < 400
