import pickle
import time
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from river import datasets, metrics
from river.evaluate import progressive_val_score
from support import Echo, Sign, coin_flips, learn, logistic, losses_of

from riskcert import ReplayWarning, RiskMonitor, certify, evaluate, trajectory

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
            sizes.append(len(pickle.dumps(model.scorer.to_state()["recorder"])))
    assert model.monitor.counts == {"pending": 11, "unknown": 1990}
    assert (model.monitor.upper, model.monitor.lower) == (1, 0)
    assert sizes[2] <= 1.2 * sizes[1]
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


def serve_with_lost_labels(seed, risks, lost=0.02, delay=20, **options):
    """Yields the number of labels so far, after each."""
    random = np.random.default_rng(seed)
    wrong, comes = random.random(len(risks)) < risks, random.random(len(risks)) >= lost
    due = np.arange(len(risks)) + random.integers(0, delay + 1, len(risks))
    order, model, given = (
        np.argsort(due, kind="stable"),
        certify(Echo(), delayed=True, **options),
        0,
    )
    for row in range(len(risks)):
        model.predict_one({"guess": 1, "i": row}, row_id=row)
        while given < len(order) and due[order[given]] <= row:
            at, given = int(order[given]), given + 1
            if comes[at]:
                model.learn_one({"guess": 1, "i": at}, int(not wrong[at]), row_id=at)
        yield model, np.where(comes, wrong, 0)


def test_the_alarm_fires_soon_though_labels_are_lost():
    for seed in range(5):
        risks = np.repeat([0.01, 0.5], [2000, 150])
        *_, (model, _) = serve_with_lost_labels(seed, risks, tolerance=0.03)
        assert model.monitor.n < 500
        assert 2000 < model.monitor.alarm_at < 2100
        assert model.monitor.history()["alarm"].tolist() == [0] * (model.monitor.n - 1) + [1]
        assert not model.monitor.gate(0.99)


@pytest.mark.parametrize("warm_up", [0, 60])
def test_the_early_alarm_never_fires_before_the_pass_with_every_label(warm_up):
    """That pass has the guarantee, so false alarms stay within delta."""
    fired = 0
    for seed in range(40):
        options = {"tolerance": 0.1, "warm_up": warm_up, "delta": 0.2}
        *_, (model, losses) = serve_with_lost_labels(seed, np.full(500, 0.16), delay=60, **options)
        true = RiskMonitor(**options)
        true.update_many(losses)
        if model.monitor.alarm_at:
            fired += 1
            assert true.alarm_at <= model.monitor.alarm_at
    assert fired >= 10


def test_false_alarms_stay_within_delta_while_labels_are_out():
    runs = (serve_with_lost_labels(seed, np.full(600, 0.1), tolerance=0.1) for seed in range(40))
    assert sum(list(run)[-1][0].monitor.alarm_at is not None for run in runs) <= 2


def test_logs_keep_moving_while_the_certificate_waits():
    seen = []
    *_, (model, _) = serve_with_lost_labels(0, np.full(3000, 0.1), log=seen.append)
    assert model.monitor.n < 500
    assert seen[-1]["pending"] > 2000
    model.flush()
    assert seen[-1]["n"] + seen[-1]["pending"] == 3000


@pytest.mark.parametrize("host", ["river", "sklearn"])
def test_a_report_opens_with_the_share_that_it_covers(host):
    model = certify(Echo() if host == "river" else Sign().fit(None, None))
    for i in range(1000):
        if host == "river":
            model.predict_one(x := {"guess": True, "i": i})
            model.learn_one(x, True) if i % 4 == 0 else None
        else:
            model.predict([[1, i]])
            model.partial_fit([[1, i]], [True]) if i % 4 == 0 else None
    text = " ".join(str(model.monitor.report()).split())
    assert text.startswith("This covers 25% of the predictions served; 750 more")
    assert "delayed=True" in text[:300]
    assert model.monitor.upper < 0.1
    assert "750 predictions" in str(model.monitor.gate(0.1))
    assert model.monitor.gate(0.8)


def test_a_default_label_stands_in_when_the_time_runs_out():
    options = {"max_delay": timedelta(days=30), "default_label": False, "moment": "day"}
    model = certify(Echo(), delayed=True, metrics=["precision"], **options)

    def payment(day):
        return {"guess": day % 10 == 0, "day": date(2026, 1, 1) + timedelta(day)}

    for day in range(100):
        model.predict_one(payment(day), row_id=day)
        if day % 20 == 5:
            model.learn_one(payment(day - 5), True, row_id=day - 5)
    # Day 69 is exactly 30 days old, and still waits.
    assert losses_of(model.monitor).tolist() == [day % 20 == 10 for day in range(69)]
    assert model.monitor.counts == {"pending": 31, "defaulted": 65}
    assert (model.scorecard["precision"].value, model.model.seen) == (4 / 7, 5)
    limit = model.monitor.gate(1).upper
    model = pickle.loads(pickle.dumps(model))
    model.learn_one(payment(1), True, row_id=1)
    assert model.monitor.counts["overturned"] == 1
    assert model.monitor.gate(1).upper == pytest.approx(limit + 1 / 100)
    model.stop_waiting()
    assert model.monitor.counts["unknown"] == 30


def test_with_no_moment_a_timedelta_is_measured_by_the_clock(monkeypatch):
    model, now = certify(Echo(), delayed=True, max_delay=timedelta(hours=1)), time.time()
    for row, minutes in enumerate((0, 30, 61)):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: now + 60 * minutes)
        model.predict_one({"guess": 1}, row_id=row)
    assert model.monitor.counts == {"pending": 2, "unknown": 1}


@pytest.mark.parametrize("options", [{"delayed": True}, {"label_budget": 0.5, "seed": 0}])
def test_ids_that_keep_matching_nothing_get_one_warning(options):
    model = certify(Echo(), **options)
    with pytest.warns(UserWarning, match=r"row_id='(\d+)'.*row_id=\1\.") as caught:  # noqa: PT031
        for i in range(400):
            model.predict_one({"guess": 1, "i": i}, row_id=i)
            model.learn_one({"guess": 1, "i": i}, 1, row_id=str(i))
    assert len(caught) == 1


def test_a_label_for_a_defaulted_row_that_is_forgotten_still_counts_against_the_gates():
    model = certify(
        Echo(), delayed=True, max_delay=10, default_label=False, metrics=["accuracy"], memory=10
    )
    for row in range(2000):
        model.predict_one({"guess": False}, row_id=row)
    assert model.monitor.gate(0.05)
    assert model.scorecard.meets("accuracy >= 0.9")
    with pytest.warns(UserWarning, match="matched no prediction"):  # noqa: PT031
        for row in range(0, 1900, 2):
            model.learn_one({"guess": False}, True, row_id=row)
    assert model.monitor.gate(1).upper > 950 / 2000
    assert not model.scorecard.meets("accuracy >= 0.55")


@pytest.mark.parametrize("host", ["river", "sklearn"])
def test_late_labels_without_the_option_fail_the_gate(host):
    model = certify(Echo() if host == "river" else Sign().fit(None, None))
    for row in range(500):
        if host == "river":
            model.predict_one({"guess": 1, "i": row})
            model.learn_one({"guess": 1, "i": row - 5}, 1)
        else:
            model.predict([[1, row]])
            model.partial_fit([[1, row - 5]], [True])
    assert model.monitor.upper < 0.05
    assert "does not cover 500 predictions" in str(model.monitor.gate(0.05))
