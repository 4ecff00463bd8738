import pickle

import numpy as np
import pandas as pd
import pytest
from river import datasets, metrics
from river.evaluate import progressive_val_score
from support import Echo, Sign, coin_flips, learn, logistic, losses_of

from riskcert import ReplayWarning, certify, evaluate, trajectory

PHISHING = list(datasets.Phishing())


@pytest.mark.parametrize("host", ["river", "sklearn"])
def test_late_errors_cannot_bias_the_bound(host):
    misses = 0
    for seed in range(20):
        wrong = np.random.default_rng(seed).random(1200) < 0.2
        rows = [({"guess": 1, "i": i}, not w) for i, w in enumerate(wrong.tolist())]
        seen = []
        result = evaluate(
            rows,
            Echo() if host == "river" else Sign().fit(None, None),
            delay=lambda x, y: 1 if y else 500,
            log=seen.append,
        )
        np.testing.assert_array_equal(losses_of(result.monitor), wrong)
        misses += min(row["anytime"] for row in seen) < 0.2
    assert misses <= 2
    arrival = np.argsort(np.arange(1200) + 500 * wrong, kind="stable")
    assert trajectory(wrong[arrival])["anytime"].min() < 0.02


def test_the_served_predictions_are_scored_under_rivers_loop():
    def with_ids():
        return [(x, y, {"row_id": i}) for i, (x, y) in enumerate(PHISHING)]

    for rows, mode in ((with_ids(), True), (PHISHING, "in_order")):
        model = certify(logistic(), delayed=mode)
        accuracy = progressive_val_score(rows, model, metrics.Accuracy(), delay=100).get()
        assert (
            model.monitor.empirical_risk
            == pytest.approx(1 - accuracy)
            == pytest.approx(0.141, abs=1e-3)
        )
    assert evaluate(PHISHING, logistic(), delay=100).monitor.row() == model.monitor.row()

    plain = certify(logistic())
    progressive_val_score(PHISHING, plain, metrics.Accuracy(), delay=100)
    assert plain.monitor.empirical_risk == pytest.approx(0.107, abs=1e-3)
    assert "do not describe the served predictions" in " ".join(str(plain.monitor.report()).split())


@pytest.mark.parametrize("metric", [metrics.Accuracy, metrics.LogLoss])
def test_distinct_rows_are_matched_by_content_in_any_order(metric):
    rows = [(x | {"t": i / 100}, y) for i, (x, y) in enumerate(coin_flips(500))]
    timing = {"moment": "t", "delay": lambda x, y: x["u"]}
    model = certify(logistic(), delayed=True)
    progressive_val_score(rows, model, metric(), **timing)
    accuracy = progressive_val_score(rows, logistic(), metrics.Accuracy(), **timing).get()
    assert (model.monitor.n, model.monitor.empirical_risk) == (500, pytest.approx(1 - accuracy))


def test_identical_pending_rows_are_an_error_that_changes_nothing():
    model = certify(Echo(), delayed=True)
    for _ in range(2):
        model.predict_one({"guess": 1})
    with pytest.raises(ValueError, match=r"row_id=.*in_order"):
        model.learn_one({"guess": 1}, 1)
    assert (model.model.seen, model.monitor.n, model.monitor.counts) == (0, 0, {"pending": 2})


def test_the_declared_order_is_checked():
    model = certify(Echo(), delayed="in_order")
    for guess in (0, 1):
        model.predict_one({"guess": guess})
    with pytest.raises(ValueError, match="not the oldest"):
        model.learn_one({"guess": 1}, 1)
    assert losses_of(learn(model, [({"guess": 0}, 1), ({"guess": 1}, 1)]).monitor).tolist() == [
        1,
        0,
    ]


def test_a_label_and_probabilities_for_one_row_are_one_prediction():
    model = certify(logistic(), "brier", delayed=True)
    model.predict_one({"a": 1})
    model.predict_proba_one({"a": 1})
    assert learn(model, [({"a": 1}, True)]).monitor.empirical_risk == 0.25


@pytest.mark.parametrize("mode", [True, "in_order"])
def test_a_label_that_never_comes_is_unknown_and_memory_is_bounded(mode):
    model, sizes = certify(Echo(), delayed=mode, max_delay=10, snapshots=True), []
    for i in range(2001):
        model.predict_one({"guess": 1, "i": i})
        if i % 1000 == 0:
            sizes.append(len(pickle.dumps(model.scorer.desk.late.to_state())))
    assert model.monitor.counts == {"pending": 11, "unknown": 1990}
    assert (model.monitor.upper, model.monitor.lower) == (1, 0)
    assert sizes[2] <= 1.05 * sizes[1]
    learn(model, [({"guess": 1, "i": i}, 1) for i in range(2001)])
    assert (model.monitor.n, model.monitor.counts["unknown"], model.model.seen) == (
        2001,
        1990,
        2001,
    )


def test_a_very_late_label_is_not_taken_for_its_twin():
    model = certify(Echo(), delayed=True, max_delay=2)
    for i in (0, 1, 2, 3, 0):
        model.predict_one({"guess": 1, "i": i})
    with pytest.raises(ValueError, match="Identical rows"):
        model.learn_one({"guess": 1, "i": 0}, 1)


def test_failed_predictions_rejected_rows_and_labels_with_no_prediction():
    model = learn(certify(Echo(), delayed=True), [({"guess": 5}, 5)])
    with pytest.raises(RuntimeError):
        model.predict_one({"crash": True})
    model.predict_one({"guess": 1, "bad": True})
    model.predict_one({"guess": 1})
    with pytest.raises(RuntimeError):
        model.learn_one({"guess": 1, "bad": True}, 1)
    learn(model, [({"guess": 1}, 1), ({"crash": True}, 1)])
    assert losses_of(model.monitor).tolist() == [1, 0]
    assert model.monitor.counts == {"unscored": 1, "pending": 0, "rejected": 1, "no_prediction": 1}


def test_abstaining_before_the_first_label_is_the_worst_loss():
    rows = [({"guess": None if i % 2 else 1, "i": i}, 1) for i in range(100)]
    assert evaluate(rows, Echo(), delay=80).monitor.empirical_risk == 0.5


def test_stop_waiting_frees_the_losses_behind_a_lost_label():
    model = certify(Echo(), delayed=True)
    for i in range(5):
        model.predict_one({"guess": 1}, row_id=i)
    for i in range(1, 5):
        model.learn_one({"guess": 1}, 1, row_id=i)
    model.stop_waiting()
    assert losses_of(model.monitor).tolist() == [1, 0, 0, 0, 0]


def test_batches_by_id_across_a_pickle():
    X = pd.DataFrame({"a": [1.0, -1.0, 1.0]})
    river, scikit = certify(logistic(), delayed=True), certify(Sign().fit(None, None), delayed=True)
    river.predict_many(X, row_ids=["p", "q", "r"])
    scikit.predict(X, row_ids=["p", "q", "r"])
    river, scikit = pickle.loads(pickle.dumps((river, scikit)))
    for rows, ids, y in (([2, 1], ["r", "q"], [False, True]), ([0], ["p"], [True])):
        assert river.monitor.n == scikit.monitor_.n == 0
        river.learn_many(X.iloc[rows], pd.Series(y), row_ids=ids)
        scikit.partial_fit(X.iloc[rows], y, row_ids=ids)
    assert losses_of(river.monitor).tolist() == [1, 1, 0]
    assert losses_of(scikit.monitor_).tolist() == [0, 1, 1]


def test_the_guard_still_works():
    with pytest.warns(ReplayWarning):
        result = evaluate(coin_flips(300) * 2, logistic(), delay=20)
    assert (result.monitor.n, result.monitor.row()["new_rows"]) == (600, 300)
