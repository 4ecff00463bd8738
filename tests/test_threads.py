"""Threads, interrupts, and the short cut that usual rows take."""

import itertools
import pickle
import random
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from river import datasets, tree
from support import Echo, Sign, coin_flips, learn, logistic

import riskcert
from riskcert import RiskMonitor, certify

pytestmark = pytest.mark.filterwarnings("ignore::riskcert.ReplayWarning")
PACKAGE = str(Path(riskcert.__file__).parent)


def in_threads(work, count=4):
    errors = []

    def guarded(number):
        try:
            work(number)
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=guarded, args=(number,)) for number in range(count)]
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(before)
    assert not errors


class Counting(Echo):
    predictions = 0

    def predict_one(self, x):
        self.predictions += 1
        return x["guess"]


@pytest.mark.parametrize("options", [{}, {"metrics": ["recall"], "window": 50}, {"delayed": True}])
def test_each_threads_label_meets_its_own_prediction(options):
    model = certify(Counting(), **options)

    def work(number):
        r = random.Random(number)
        for step in range(1500):
            x = {"guess": r.random() < 0.5, "v": r.random(), "w": r.random()}
            model.predict_one(x)
            model.learn_one(x, x["guess"] != (number == 0))
            _ = model.monitor.lower, model.monitor.upper  # reading must not disturb the others
            if (record := model.monitor.row())["n"]:
                errors = record["n"] * record["empirical_risk"]
                assert abs(errors - round(errors)) < 1e-6, "read halfway through an update"
                assert record["empirical_risk"] <= record["anytime"]
            if step % 300 == 0:
                model.monitor.history(), str(model.monitor.report()), model.monitor.to_dict()

    in_threads(work)
    assert (model.monitor.n, model.model.predictions, model.monitor.pending) == (6000, 6000, 0)
    assert model.monitor.empirical_risk == 0.25
    assert "unmatched" not in model.monitor.counts


def test_threads_share_a_scikit_learn_wrapper_from_its_first_batch():
    model = certify(Sign().fit(None, None))

    def work(number):
        for X in np.random.default_rng(number).normal(size=(150, 8, 2)):
            model.partial_fit(X, model.predict(X))

    in_threads(work)
    assert (model.monitor_.n, model.monitor_.empirical_risk) == (4800, 0)


def test_threads_share_a_monitor():
    monitor = RiskMonitor()
    in_threads(lambda number: [(monitor.update(number / 4), monitor.upper) for _ in range(5000)])
    assert (monitor.n, monitor.empirical_risk) == (20_000, 0.375)


def test_unscored_rows_in_one_thread_do_not_blind_another():
    model = certify(Echo())
    with model.unscored():
        in_threads(lambda _: learn(model, [({"guess": 1}, 0)]), 1)
    assert model.monitor.n == 1


def interrupted(action, at):
    """Run ``action`` with Ctrl-C at the ``at``-th line of riskcert's; say if it got that far."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        if event == "line" and next(lines) == at:
            signal.raise_signal(signal.SIGINT)
        return trace

    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, 4096),
        ({"snapshots": True, "metrics": ["recall"], "tolerance": 0.9}, 151),
        ({"delayed": True, "max_delay": 2, "tolerance": 0.9}, 40),
        ({"label_budget": 0.9, "seed": 0, "max_delay": 2}, 40),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_repeat", [False, True])
def test_ctrl_c_at_any_line_loses_at_most_the_row_in_hand(options, rows, is_repeat):
    def feed(model, rows):
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)
        return model

    def stream(n, seed):
        return [(x | {"guess": x["u"] < 0.2}, False) for x, _ in coin_flips(n, seed)]

    warm = certify(Echo(), history=200, bounds="anytime", **options)
    if rows > 1000:  # to the end of a block, with few rows for the guard to save
        warm.monitor.update_many([0] * (rows - 40))
    saved = pickle.dumps(feed(warm, stream(rows if rows < 1000 else 40, 0)))
    in_hand, later = stream(1, 0 if is_repeat else 1), stream(6, 2)
    whole = feed(pickle.loads(saved), in_hand + later)
    whole.stop_waiting()
    for at in itertools.count(0, 2 if rows < 100 else 5):
        model = pickle.loads(saved)
        if not interrupted(lambda model=model: (feed(model, in_hand), model.monitor.upper), at):
            break
        feed(model, later).stop_waiting()
        monitor = pickle.loads(pickle.dumps(model)).monitor
        assert whole.monitor.n - monitor.n in (0, 1), at
        assert (np.diff(monitor.history()["n"]) > 0).all(), at
        if "label_budget" not in options:
            lost = (
                whole.monitor.n * whole.monitor.empirical_risk - monitor.n * monitor.empirical_risk
            )
            assert abs(lost) < 1.001, at
    assert at > 50


def test_ctrl_c_while_a_full_buffer_is_recorded_loses_no_row():
    rows = [(x | {"guess": True}, y) for x, y in coin_flips(15)]
    for at in itertools.count(0, 23):
        model = learn(certify(Echo(), metrics=["recall"], history=200), rows)
        if not interrupted(lambda model=model: model.monitor.upper, at):
            break
        assert model.monitor.n == model.scorecard.n == model.monitor.row()["new_rows"] == 15
    assert at > 200


@pytest.mark.parametrize("make", [logistic, tree.HoeffdingTreeClassifier])
@pytest.mark.parametrize("predicts", [0, 1, 2])
def test_reading_at_every_step_changes_nothing(make, predicts):
    read, unread = certify(make(), window=100), certify(make(), window=100)
    for model in (read, unread):
        for x, y in list(datasets.Phishing()) * 2:
            for _ in range(predicts):
                model.predict_one(x)
            model.learn_one(x, y)
            assert model is unread or model.monitor.upper <= 1
    first, second = read.monitor.history(), unread.monitor.history()
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=1e-9, err_msg=name)
    assert str(read.monitor.report()) == str(unread.monitor.report())
