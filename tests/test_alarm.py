import math

import numpy as np
import pytest
from river import drift, tree
from river.datasets import synth

from riskcert import RiskAlarm, RiskMonitor


def fired_at(losses, tolerance, **options):
    monitor = RiskMonitor(bounds=(), tolerance=tolerance, **options)
    monitor.update_many(losses)
    return monitor.alarm_at


def test_a_rise_is_found_within_110_rows():
    risks = np.r_[np.full(20_000, 0.004), np.full(1000, 0.104)]
    steps = [fired_at(np.random.default_rng(s).random(21_000) < risks, 0.01) for s in range(150)]
    assert 0 < np.median(steps) - 20_000 <= 110


@pytest.mark.parametrize("tolerance", [0.01, 0.3])
def test_false_alarms_at_the_tolerance_itself_stay_within_delta(tolerance):
    runs = np.random.default_rng(0).random((800, 3000)) < tolerance
    assert 0 < sum(fired_at(losses, tolerance) is not None for losses in runs) <= 0.05 * 800


def test_the_wealth_is_a_martingale_at_the_tolerance():
    rule = RiskAlarm(0.2, delta=1e-9)._rule
    states = [(1.0, rule.start())]
    for _ in range(8):
        states = [
            (c * p, rule.step(s, loss)) for c, s in states for loss, p in ((1, 0.2), (0, 0.8))
        ]
    mean = sum(chance * rule.wealth(state) for chance, state in states)
    assert mean + 1 / math.log(8 + math.e) == pytest.approx(1)


@pytest.mark.parametrize("warm_up", [0, 100, 4096, 8000])
def test_alarm_and_monitor_agree_in_the_users_units(warm_up):
    losses = np.random.default_rng(1).uniform(2, 12, 9000) * np.linspace(1, 1.6, 9000)
    alarm = RiskAlarm(9, loss_range=(2, 20), warm_up=warm_up)
    alarm.update_many(losses)
    assert alarm.triggered
    assert alarm.triggered_at == fired_at(losses, 9, loss_range=(2, 20), warm_up=warm_up)
    assert alarm.triggered_at > max(warm_up, 4096)


def test_unknown_and_bad_losses_and_warm_up():
    alarm = RiskAlarm(0.1, warm_up=50)
    alarm.update_many([1] * 50)
    for _ in range(100):
        alarm.update_unknown()
    with pytest.raises(ValueError, match="row 152 is nan"):
        alarm.update_many([1, math.nan])
    assert (alarm.n, alarm.triggered) == (150, False)


def test_restarts_space_themselves_out():
    alarm, firings = RiskAlarm(0.1), 0
    for _ in range(10_000):
        alarm.update(True)
        firings += alarm.drift_detected
        assert not (alarm.drift_detected and alarm.warning_detected)
    assert 5 <= firings <= 8


@pytest.mark.parametrize("background", [True, False])
def test_river_retrains_on_it(background):
    model = drift.DriftRetrainingClassifier(
        tree.HoeffdingTreeClassifier(), RiskAlarm(0.15), train_in_background=background
    ).clone()
    errors = []
    for x, y in [*synth.Sine(0, seed=1).take(6000), *synth.Sine(1, seed=2).take(3000)]:
        errors.append(model.predict_one(x) != y)
        model.learn_one(x, y)
    assert model.drift_detector.triggered
    assert max(np.mean(errors[5000:6000]), np.mean(errors[-1000:])) < 0.15
