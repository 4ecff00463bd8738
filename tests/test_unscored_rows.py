"""Rows that are pending, rejected or never labelled cannot leave a verdict green."""

from contextlib import suppress

import numpy as np
import pytest
from support import Echo

from riskcert import Comparison, adapt, certify
from riskcert.losses import Cost

GOOD, BAD = 20_000, 400  # rows: the bad ones are too few to move the average past the limit
LIMIT = 0.05


def is_positive(X):
    """Wrong if the second feature is 1, and down if it is 2."""
    if X[0, 1] == 2:
        raise RuntimeError("down")
    return (X[:, 0] > 0) ^ (X[:, 1] == 1)


def batch(rows, fault, seed):
    X = np.c_[np.random.default_rng(seed).normal(size=rows), np.full(rows, fault)]
    return X, X[:, 0] > 0


def after_good_rows(**options):
    model = certify(adapt(is_positive), **{"metrics": ["accuracy"]} | options)
    X, y = batch(GOOD, 0, 0)
    model.predict(X, row_ids=range(GOOD))
    model.partial_fit(X, y, row_ids=range(GOOD))
    return model


def verdicts(model):
    return bool(model.monitor.gate(LIMIT)), bool(model.scorecard.meets("accuracy >= 0.95"))


@pytest.mark.parametrize("fault", [0, 1])
def test_rows_that_wait_behind_one_slow_label_are_tested(fault):
    model = after_good_rows(delayed=True, max_delay=GOOD)
    X, y = batch(BAD, fault, 1)
    ids = np.arange(BAD) + GOOD
    model.predict(X, row_ids=ids)
    model.partial_fit(X[1:], y[1:], row_ids=ids[1:])
    assert model.monitor.pending == BAD
    assert verdicts(model) == (not fault, not fault)
    assert ("already refute" in str(model.monitor.gate(LIMIT))) == bool(fault)
    assert not model.monitor.account.caveats


def test_predictions_that_raise_are_tested_while_they_wait_for_labels():
    model = after_good_rows(delayed=True, max_delay=GOOD)
    with pytest.raises(RuntimeError):
        model.predict(batch(BAD, 2, 1)[0], row_ids=np.arange(BAD) + GOOD)
    assert verdicts(model) == (False, False)


def test_predictions_that_raise_and_get_no_label_reach_the_scorecard():
    model = after_good_rows(watch="accuracy >= 0.9")
    for seed in range(4):
        with pytest.raises(RuntimeError):
            model.predict(batch(BAD // 4, 2, seed)[0])
    assert model.scorecard.alarms


@pytest.mark.parametrize("condition", ["recall >= 0.9", "fpr <= 0.1", "f1 >= 0.9"])
def test_an_outage_with_no_labels_meets_no_condition(condition):
    model = after_good_rows(metrics=["recall", "fpr", "f1"])
    assert model.scorecard.meets(condition)
    with pytest.raises(RuntimeError):
        model.predict(batch(BAD, 2, 1)[0])
    assert "already refute" in str(model.scorecard.meets(condition))


@pytest.mark.parametrize("crashes", [False, True])
def test_an_outage_of_both_prediction_and_update_fails_the_gate(crashes):
    model = certify(Echo())
    for i in range(4000):
        with suppress(RuntimeError):
            is_down = i >= 3900
            model.learn_one({"guess": 1, "i": i, "crash": is_down and crashes, "bad": is_down}, 1)
    assert model.monitor.states["rejected"] == 100
    assert bool(model.monitor.gate(LIMIT)) != crashes


@pytest.mark.parametrize("fault", ["crash", "bad", "no label"])
def test_a_snapshot_allows_for_rows_that_it_was_not_scored_on(fault):
    model = certify(Echo(), snapshots=True)
    for i in range(4000):
        x = {"guess": 1, "i": i, fault: i % 2}
        with suppress(RuntimeError):
            model.predict_one(x)
            if not x.get("no label"):
                model.learn_one(x, 1)
    best = model.best_snapshot()
    assert best is None or best.upper > 0.45


def test_a_model_that_has_once_predicted_is_not_excused_for_raising():
    model = certify(Echo())
    model.predict_one({"guess": 1})
    for i in range(1000):
        with suppress(RuntimeError):
            model.predict_one(x := {"guess": 1, "i": i, "crash": i < 500})
            model.learn_one(x, 1)
    assert model.monitor.upper > 0.5
    assert "RuntimeError" in str(model.monitor.report())


def test_a_prediction_that_the_default_label_cannot_score_holds_up_no_other():
    cost = Cost({0: {0: 0, 1: 1}, 1: {0: 5, 1: 0}})
    model = certify(Echo(), loss=cost, delayed=True, max_delay=10, default_label=0)
    for i in range(100):
        model.predict_one({"guess": 2 if i == 50 else 0}, row_id=i)
    assert model.monitor.n > 80
    assert model.monitor.states["unknown"] == 1


def test_a_comparison_shows_the_alarm_of_a_member():
    comparison = Comparison({"a": Echo(), "b": Echo()}, tolerance=0.1)
    for i in range(300):
        comparison.learn_one({"guess": 1, "i": i}, 0)
    assert any("a: " in caveat.text for caveat in comparison.monitor.account.caveats)


@pytest.mark.parametrize("labels_follow", [False, True])
@pytest.mark.parametrize("metric", ["accuracy", "recall"])
def test_an_outage_counts_in_its_own_segment_and_in_no_other(labels_follow, metric):
    model = certify(Echo(), metrics=[metric], by="s")
    for i in range(8000):
        segment = "a" if i % 5 else "b"
        x = {"guess": 1, "i": i, "s": segment, "crash": segment == "b" and i > 7700}
        with suppress(RuntimeError):
            model.predict_one(x)
        if labels_follow or not x["crash"]:
            model.learn_one(x, 1)
    assert model.scorecard.meets(f"{metric}[a] >= 0.9")
    assert model.scorecard[metric, "b"].lower > 0.85
    assert not model.scorecard.meets(f"{metric}[b] >= 0.85")


def test_missing_predictions_with_no_label_fail_the_gate():
    model = certify(Echo())
    for i in range(4000):
        model.learn_one({"guess": 1, "i": i}, 1)
    for i in range(100):
        model.predict_one({"i": i})
    assert not model.monitor.gate(LIMIT)


def test_a_window_sees_the_rows_that_wait():
    model = after_good_rows(delayed=True, max_delay=GOOD, window=GOOD)
    with pytest.raises(RuntimeError):
        model.predict(batch(BAD, 2, 1)[0], row_ids=np.arange(BAD) + GOOD)
    assert not model.scorecard.recent.meets("accuracy >= 0.95")
