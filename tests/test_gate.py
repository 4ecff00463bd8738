"""The gate, stopping under a cap, and what trivial models score."""

import contextlib
import pickle

import numpy as np
import pytest
from river import dummy, stats
from support import Echo, learn

from riskcert import PairedMonitor, RiskMonitor, certify, evaluate, losses

TARGETS = np.random.default_rng(0).normal(0, 30, 5000)
ROWS = [({"guess": 0.0, "i": i}, y) for i, y in enumerate(TARGETS.tolist())]


def constant():
    class Zero(dummy.StatisticRegressor):
        def predict_one(self, x):
            return 0.0

    return Zero(stats.Mean())


def test_a_cap_cannot_pass_a_bad_model():
    seen = []
    monitor = evaluate(ROWS, constant(), loss=losses.Absolute(20), log=seen.append).monitor
    errors = abs(TARGETS)
    assert monitor.upper < 16 < errors.mean()
    assert "with what the cap took off" in str(monitor.gate(16))
    assert monitor.gate(20).upper == pytest.approx(monitor.upper + (errors - 20).clip(0).mean())
    assert (seen[-1]["capped"], seen[-1]["uncapped_mean"]) == (
        (errors > 20).sum(),
        pytest.approx(errors.mean()),
    )
    assert monitor.excess(100) == pytest.approx((errors[-100:] - 20).clip(0).mean())


@pytest.mark.parametrize(
    "options", [{}, {"snapshots": True}, {"window": 2000, "stop_on": "recent"}]
)
def test_stop_at_adds_back_the_excess(options):
    assert not evaluate(ROWS, constant(), loss=losses.Absolute(20), stop_at=18, **options).reached
    assert evaluate(ROWS, constant(), loss=losses.Absolute(60), stop_at=30, **options).reached


def test_an_infinite_loss_never_passes():
    monitor = RiskMonitor.for_loss(losses.LogLoss(5))
    monitor.record_many(np.r_[np.zeros(5000), np.inf])
    assert monitor.upper < 0.1
    assert not monitor.gate(5)
    assert RiskMonitor.from_dict(monitor.to_dict()).row()["uncapped_mean"] == np.inf


def test_a_fired_alarm_fails_it_and_a_good_model_passes():
    monitor = RiskMonitor(tolerance=0.02)
    monitor.update_many([0] * 50_000)
    assert str(monitor.gate(0.02)).startswith("Certified")
    monitor.update_many([0, 1] * 100)
    assert monitor.upper < 0.02
    reason = f"the alarm fired at row {monitor.alarm_at:,}: the risk rose above 0.02"
    assert monitor.gate(0.9).reasons == [reason]


def test_rejected_rows_fail_it_only_if_they_could_change_the_verdict():
    model = learn(certify(Echo()), [({"guess": 1, "i": i}, 1) for i in range(900)])
    for i in range(100):
        with pytest.raises(RuntimeError):
            model.learn_one({"guess": 1, "bad": True, "i": i}, 1)
    assert model.monitor.gate(0.2).upper == pytest.approx(0.9 * model.monitor.upper + 0.1)
    assert model.monitor.gate(0.2)
    assert "does not cover 100 predictions" in str(model.monitor.gate(0.05))


@pytest.mark.parametrize("loss", [losses.ZeroOne(), losses.Cost([[0, 1], [5, 0]]), losses.Brier()])
def test_trivial_classifiers_score_as_by_hand(loss):
    y = (np.random.default_rng(0).random(6000) < 0.1).tolist()
    model = learn(
        certify(dummy.PriorClassifier(), loss), [({"i": i}, v) for i, v in enumerate(y[:3000])]
    )
    model = learn(
        pickle.loads(pickle.dumps(model)), [({"j": i}, v) for i, v in enumerate(y[3000:])]
    )
    y, share = y[1:], np.mean(y[1:])
    fixed = {True: share, False: 1 - share} if loss.needs_probabilities else False
    lasts = [{v: 1.0} if loss.needs_probabilities else v for v in y]
    expected = np.mean([loss(v, fixed) for v in y]), np.mean(list(map(loss, y[1:], lasts)))
    assert tuple(model.monitor.baselines.values()) == pytest.approx(expected)
    assert "has not been shown to beat" in " ".join(str(model.monitor.report()).split())[:200]


def test_trivial_regressors_score_as_by_hand():
    monitor = evaluate(ROWS, constant(), loss=losses.Absolute(50)).monitor
    means = TARGETS.cumsum()[:-1] / np.arange(1, 5000)
    assert dict(monitor.baselines) == pytest.approx(
        {
            "the running mean": np.minimum(abs(TARGETS[1:] - means), 50).mean(),
            "the last label": np.minimum(abs(np.diff(TARGETS)), 50).mean(),
        }
    )


def test_a_model_that_beats_them_gets_no_caveat():
    y = (np.random.default_rng(0).random(500) < 0.4).tolist()
    report = learn(
        certify(Echo()), [({"guess": v, "i": i}, v) for i, v in enumerate(y)]
    ).monitor.report()
    assert report.opening == [report.claim]
    assert "by the commonest class" in " ".join(str(report).split())


def test_a_gate_that_passes_says_if_a_trivial_model_would_too():
    y = (np.random.default_rng(0).random(5000) < 0.01).tolist()
    gate = learn(
        certify(Echo()), [({"guess": False, "i": i}, v) for i, v in enumerate(y)]
    ).monitor.gate(0.02)
    assert gate
    assert "not been shown to beat a trivial one" in str(gate)


def test_a_scorecard_allows_for_rejected_rows():
    model = certify(Echo(), metrics=["accuracy"])
    for i in range(1000):
        with contextlib.suppress(RuntimeError):
            model.learn_one({"guess": 0, "bad": i % 2, "i": i}, i % 2)
    assert model.scorecard["accuracy"].lower > 0.9
    assert not model.scorecard.meets("accuracy >= 0.6")


@pytest.mark.parametrize("at_once", [False, True])
def test_a_cap_cannot_win_a_comparison(at_once):
    paired, rows = PairedMonitor(["wild", "steady"], loss_range=(0, 2)), [[0, 1]] * 9 + [[1000, 1]]
    if at_once:
        paired.record_many(np.array(rows * 100, float))
    for row in rows * 100 * (not at_once):
        paired.record_many([row])
    paired = pickle.loads(pickle.dumps(paired))
    assert paired.interval("wild", "steady")[1] < 0
    assert (paired.verdict("wild", "steady"), paired.best) == ("undecided", None)
    assert "99.8 for wild" in " ".join(str(paired.report()).split())
