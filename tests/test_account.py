"""Every row is accounted for, and every verdict allows for the same rows."""

import asyncio
import pickle
from contextlib import suppress
from datetime import date, timedelta

import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier
from support import Echo, Sign, logistic

import riskcert
from riskcert import Comparison, adapt, certify, evaluate, holdout

TIMINGS = [{}, {"delayed": True}, {"label_budget": 0.5, "seed": 0}]


def serve(model, x, y, **ids):
    """As a service does: an error is logged, and the next request comes."""
    with suppress(RuntimeError):
        model.predict_one(x, **ids)
        model.learn_one(x, y, **ids)


@pytest.mark.parametrize("timing", TIMINGS, ids=str)
def test_predictions_that_raise_count_against_the_model(timing):
    model = certify(Echo(), metrics=["accuracy"], tolerance=0.3, **timing)
    for i in range(1000):
        serve(model, {"guess": True, "i": i, "crash": i >= 300}, True, row_id=i)
    assert model.monitor.alarm_at > 300
    assert not model.monitor.gate(0.3)
    assert not model.scorecard.meets("accuracy >= 0.7")
    assert sum(model.monitor.states.values()) == 1000
    assert model.monitor.states == model.scorecard.states
    for report in (model.monitor.report(), model.scorecard.report()):
        assert "RuntimeError: cannot predict" in " ".join(str(report).split())


@pytest.mark.parametrize("timing", TIMINGS[:2], ids=str)
@pytest.mark.parametrize("predicts", [False, True])
@pytest.mark.parametrize("fault", [{"guess": 0.37}, {"guess": "error"}, {"size": "n/a"}], ids=str)
def test_rows_that_the_wrapper_cannot_use_fail_the_gates(timing, predicts, fault):
    model = certify(Echo(), metrics=["recall"], by=lambda x: x["size"] > 1, **timing)
    for i in range(1000):
        x = {"guess": i % 2, "size": i} | (fault if i >= 600 else {})
        with suppress(TypeError, ValueError):
            if predicts or timing:
                model.predict_one(x, row_id=i)
            model.learn_one(x, i % 2, row_id=i)
    assert sum(model.monitor.states.values()) == 1000
    assert not model.monitor.gate(0.3)
    assert not model.scorecard.meets("recall >= 0.7")


def test_a_failed_prediction_counts_once_whether_or_not_its_label_comes():
    model = certify(Echo())
    serve(model, {"guess": 1}, 1)
    for i in range(10):
        with pytest.raises(RuntimeError):
            model.predict_one(x := {"crash": True, "i": i})
        if i % 2:
            model.learn_one(x, 1)
    assert (model.monitor.n, model.monitor.states["failed"], model.monitor.pending) == (11, 10, 0)


def test_a_batch_whose_prediction_raises_counts_whole():
    model = certify(SGDClassifier(random_state=0))
    X = np.random.default_rng(0).normal(size=(300, 2))
    model.partial_fit(X[:100], X[:100, 0] > 0, classes=[False, True])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X[100:200] * np.nan)
    model.partial_fit(X[200:], X[200:, 0] > 0)
    states = model.monitor.states
    assert (states["unscored"], states["failed"], states["covered"]) == (100, 100, 100)


def test_holdout_shows_the_exception():
    rows = [({"guess": 1, "i": i, "crash": i % 9 == 4}, 1) for i in range(90)]
    result = holdout(Echo(), rows)
    assert "RuntimeError: cannot predict" in " ".join(str(result.report()).split())
    assert result.empirical_risk == pytest.approx(1 / 9)
    assert result.gate(0.25)
    assert not result.gate(0.12)


def test_holdouts_gate_adds_back_what_a_cap_took_off():
    X = np.arange(2000.0)[:, None]
    y = np.where(np.random.default_rng(0).random(2000) < 0.05, 100.0, 0.0)
    model = adapt(lambda X: np.zeros(len(X)))
    result = holdout(model, X, y, loss=riskcert.losses.Absolute(cap=1), seed=0)
    assert result.upper < 0.1
    assert result.empirical_risk + result.excess == pytest.approx(y.mean())
    assert not result.gate(0.5)


@pytest.mark.parametrize("timing", TIMINGS[:2], ids=str)
def test_a_learner_that_mostly_rejects_its_rows_wins_no_comparison(timing):
    race = Comparison({"picky": Echo(), "plain": adapt(lambda X: [0] * len(X))}, **timing)
    for i in range(800):
        serve(race, {"guess": 1, "i": i, "bad": i % 4 > 0}, 1, row_id=i)
    assert race.monitor.interval("picky", "plain")[1] < -0.5
    assert race.monitor.states["rejected"] == 600
    assert race.monitor.best is None


def test_a_slow_label_holds_back_a_verdict():
    race = Comparison({"echo": Echo(), "zero": adapt(lambda X: [0] * len(X))}, delayed=True)
    for i in range(1000):
        race.predict_one({"guess": 1, "i": i}, row_id=i)
        if i != 100:
            race.learn_one({"guess": 1, "i": i}, int(i < 100), row_id=i)
    assert (race.monitor.pending, race.monitor.best) == (900, None)
    assert race.monitor.verdict("echo", "zero", pending=False) == "echo"
    race.learn_one({"guess": 1, "i": 100}, 0, row_id=100)
    assert race.monitor.best == "zero"


@pytest.mark.parametrize("target", [0.05, "accuracy >= 0.95"])
def test_a_run_stops_only_where_its_gate_passes(target):
    rows = [({"guess": 1, "i": i}, 1) for i in range(4000)]
    result = evaluate(rows, Echo(), delay=100, metrics=["accuracy"], stop_at=target)
    assert result.reached
    assert result.rows + result.monitor.pending > 100 / 0.05
    assert result.monitor.gate(0.05) if target == 0.05 else result.scorecard.meets(target)


def test_either_alarm_fails_both_gates():
    for option in ({"tolerance": 0.1}, {"watch": "accuracy >= 0.9"}):
        model = certify(Echo(), metrics=["accuracy"], **option)
        for i in range(5000):
            model.learn_one({"guess": 1, "i": i}, int(not 100 <= i < 130))
        assert model.monitor.upper < 0.02
        assert not model.monitor.gate(0.5)
        assert not model.scorecard.meets("accuracy >= 0.5")


def test_a_task_is_unscored_only_while_the_block_is_open():
    model = certify(Echo())

    async def consume(start):
        for i in range(start, start + 50):
            await asyncio.sleep(0)
            model.learn_one({"guess": 1, "i": i}, 1)

    async def main():
        with model.unscored():
            await asyncio.create_task(consume(0))
            later = asyncio.create_task(consume(50))
        await later

    asyncio.run(main())
    assert (model.monitor.n, model.monitor.counts["unscored"]) == (50, 50)


@pytest.mark.parametrize("misdated", [date(2099, 1, 1), date(1970, 1, 1)])
def test_one_misdated_row_moves_no_other_rows_deadline(misdated):
    def run(odd_day):
        model = certify(Echo(), delayed=True, max_delay=timedelta(days=10), moment="day")
        for i in range(100):
            day = odd_day if i == 30 else date(2026, 1, 1) + timedelta(i)
            model.predict_one({"guess": 1, "day": day}, row_id=i)
            if i >= 5 and i - 5 != 30:
                model.learn_one({"guess": 1}, 1, row_id=i - 5)
        return model.monitor.states

    assert run(misdated) == run(date(2026, 1, 31))
    assert run(misdated)["unknown"] == 1


@pytest.mark.parametrize("label_comes", [False, True])
def test_labels_in_order_go_on_after_giving_up(label_comes):
    model = certify(Echo(), delayed="in_order")
    model.predict_one({"guess": 0})
    model.stop_waiting()
    model.predict_one({"guess": 1})
    if label_comes:
        model.learn_one({"guess": 0}, 0)
    model.learn_one({"guess": 1}, 1)
    for guess in (0, 0, 1):
        serve(model, {"guess": guess}, guess)
    assert (model.monitor.states["covered"], model.monitor.pending) == (4, 0)


@pytest.mark.parametrize("loss", ["zero_one", "brier"])
def test_a_batch_that_was_served_before_a_save_meets_its_labels(loss):
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = certify(SGDClassifier("log_loss", random_state=0), loss)
    model.partial_fit(X[:50], X[:50, 0] > 0, classes=[False, True])
    model.predict(X[50:])
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[50:], X[50:, 0] > 0)
    assert (model.monitor.n, model.monitor.pending) == (50, 0)


def test_a_refused_label_leaves_its_prediction_waiting():
    model = certify(logistic())
    model.predict_one({"a": 1.0})
    with pytest.raises(ValueError, match="label"):
        model.learn_one({"a": 1.0}, None)
    model.learn_one({"a": 1.0}, True)
    assert (model.monitor.n, model.monitor.pending) == (1, 0)


def test_a_label_that_the_scorecard_refuses_raises_at_once_and_loses_no_other_row():
    model = certify(Echo(), metrics=["recall"])
    for i in range(1000):
        model.learn_one({"guess": i % 2, "i": i}, i % 2)
    with pytest.raises(ValueError, match="positive"):
        model.learn_one({"guess": 1}, "yes")
    assert (model.model.seen, model.monitor.n, model.scorecard.n) == (1000, 1000, 1000)


def test_an_array_that_is_filled_again_does_not_change_rows_that_wait():
    model = certify(Sign().fit(None, None))
    X, y = np.ones((2, 2)), np.ones(2, bool)
    for i in range(5):
        X[:, 1], y[:] = (i, -i - 1), i < 4
        model.partial_fit(X, y)
    assert model.monitor.empirical_risk == pytest.approx(0.2)


def test_no_snapshot_is_offered_from_before_an_alarm():
    model = certify(Echo(), snapshots=True, tolerance=0.1)
    for i in range(1000):
        model.learn_one({"guess": 1, "i": i}, 1)
    assert model.best_snapshot().upper < 0.05
    while model.monitor.alarm_at is None:
        model.learn_one({"guess": 1, "i": -model.monitor.n}, 0)
    assert model.best_snapshot() is None
    for i in range(1000, 2000):
        model.learn_one({"guess": 1, "i": i}, 1)
    assert model.best_snapshot().frozen_at > model.monitor.alarm_at
