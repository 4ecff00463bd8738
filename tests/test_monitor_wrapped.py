"""The latest rows, windows in time, corrections and new rows' alarm, through a wrapper."""

import pickle
from datetime import date, timedelta

import numpy as np
import pytest
from support import Echo, nearest_neighbour

from riskcert import RiskMonitor, adapt, certify, merge


def rows(risks, sizes):
    """Rows on which `Echo` is wrong with these risks, at 100 a day."""
    wrong = np.random.default_rng(0).random(sum(sizes)) < np.repeat(risks, sizes)
    for i, is_wrong in enumerate(wrong.tolist()):
        day = date(2025, 1, 1) + timedelta(i // 100)
        yield {"guess": False, "i": i, "day": day}, is_wrong


def test_an_outage_shows_in_the_window_and_fails_the_gate_with_its_date():
    model = certify(Echo(), moment="day", window=timedelta(days=2))
    for x, y in rows([0.01, 0.5], [5800, 200]):
        model.learn_one(x, y)
    monitor = pickle.loads(pickle.dumps(model)).monitor
    assert monitor.upper < 0.05 < 0.5 < monitor.row()["recent"]
    assert monitor.row()["recent_rows"] == 200
    assert "(2025-02-28)" in str(monitor.gate(0.05))
    assert "latest rows" in str(merge([monitor]).gate(0.05))


@pytest.mark.parametrize(("wrong", "passes"), [(slice(0, 100), True), (slice(-100, None), False)])
def test_corrections_reach_the_window_and_the_latest_rows(wrong, passes):
    X, ids, y = np.arange(5000.0)[:, None], np.arange(5000), np.zeros(5000, bool)
    model = certify(adapt(lambda X: np.zeros(len(X), bool)), delayed=True, window=500)
    model.predict(X, row_ids=ids)
    model.partial_fit(X, y, row_ids=ids)
    y[wrong] = True
    model.partial_fit(X[wrong], y[wrong], row_ids=ids[wrong])
    final = RiskMonitor(window=500)
    final.update_many(y)
    assert model.monitor.empirical_risk == final.empirical_risk
    # The guesses were made before the errors were known, which costs some width.
    assert 0.95 < model.monitor.row()["recent"] / final.row()["recent"] < 1.2
    assert bool(model.monitor.gate(0.05)) == passes


@pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
def test_a_replay_buffer_does_not_drown_a_memorisers_alarm():
    random, buffer = np.random.default_rng(0), []
    model = certify(nearest_neighbour(), tolerance=0.2)
    for _ in range(150):
        buffer.append(({"u": random.random(), "v": random.random()}, random.random() < 0.5))
        for place in (-1, *random.integers(len(buffer), size=6)):
            model.learn_one(*buffer[place])
    assert model.monitor.empirical_risk < 0.2
    assert "the risk on new rows rose above 0.2" in str(model.monitor.gate(1))
