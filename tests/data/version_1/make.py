"""Made the files in this folder, when run here with commit 9804094. Never run it again.

Each case is built by its first function, saved, and then taken on by its second. expected.json has
what that release showed at both points.
"""

import json
import pickle
import random
import warnings
from pathlib import Path

import numpy as np
from river import dummy, linear_model, optim, preprocessing
from sklearn.linear_model import SGDClassifier, SGDRegressor

import riskcert
from riskcert import certify, losses

LOG = "/proc/self/cwd/run.csv"  # a log's path is stored whole, and this one follows the folder


def rows(start, stop):
    def row(r):
        x = {"u": r.gauss(0, 1), "v": r.gauss(0, 1)}
        return x, x["u"] + r.gauss(0, 0.5) > 0

    return [row(random.Random(i)) for i in range(start, stop)]


def flips(start, stop):
    return [({f"w{i}": 1.0}, random.Random(i).random() < 0.5) for i in range(start, stop)]


def table(start, stop):
    pairs = rows(start, stop)
    return np.array([list(x.values()) for x, _ in pairs]), np.array([y for _, y in pairs])


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def memoriser():
    return linear_model.LogisticRegression(optim.SGD(0.5), intercept_lr=0)


def learn(model, pairs):
    for x, y in pairs:
        model.learn_one(x, y)
    return model


def batches(model, start, stop, **arguments):
    for at in range(start, stop, 50):
        X, y = table(at, at + 50)
        model.partial_fit(X, y if arguments else 3 * X[:, 0] + y, **arguments)
    return model


def late(model, start, stop, ids=True):
    """Predicts these rows, and learns each 30 rows later, except that row 250 is never learned."""
    for i in range(start, stop):
        model.predict_one(rows(i, i + 1)[0][0], **({"row_id": i} if ids else {}))
        if i >= 30 and (i != 280 or ids == 0):
            model.learn_one(*rows(i - 30, i - 29)[0], **({"row_id": i - 30} if ids else {}))
    return model


def late_batches(model, start, stop):
    for at in range(start, stop, 50):
        model.predict(table(at, at + 50)[0])
        if at > 50:
            model.partial_fit(*table(at - 50, at))
    return model


def fed(thing, start, stop):
    thing.update_many(np.arange(start, stop) % 7 / 8)
    return thing


def paired(monitor, start, stop):
    monitor.update_many(np.arange(start, stop)[:, None] % [3, 4] == 0)
    return monitor


def unknown(monitor):
    monitor.update_unknown()
    return monitor


def sgd(**options):
    return certify(SGDClassifier(random_state=0), **options)


BOTH = {"classes": [False, True]}
CASES = {
    "river": (
        lambda: learn(certify(logistic(), window=100, tolerance=0.6), rows(0, 300)),
        lambda m: learn(m, rows(300, 600)),
    ),
    "river_snapshots": (
        lambda: learn(certify(logistic(), "brier", snapshots=True), rows(0, 500)),
        lambda m: learn(m, rows(500, 1100)),
    ),
    "river_cost": (
        lambda: learn(certify(logistic(), losses.Cost([[0, 1], [5, 0]]), guard=False), rows(0, 99)),
        lambda m: learn(m, rows(99, 200)),
    ),
    "river_sample": (
        lambda: learn(
            certify(logistic(), oracle=riskcert.ReferenceSample(rows(900, 905))), rows(0, 20)
        ),
        lambda m: learn(m, rows(20, 40)),
    ),
    "river_memoriser": (lambda: learn(certify(memoriser()), flips(0, 400)), lambda m: m),
    "river_long": (
        lambda: learn(certify(dummy.PriorClassifier(), history=200), flips(0, 9000)),
        lambda m: learn(m, flips(9000, 9500)),
    ),
    "river_stopped": (lambda: learn(certify(memoriser()), flips(0, 200) * 2), lambda m: m),
    "river_late_by_id": (
        lambda: late(certify(logistic(), delayed=True, max_delay=100, snapshots=True), 0, 300),
        lambda m: late(m, 300, 600),
    ),
    "river_late_by_content": (
        lambda: late(certify(logistic(), delayed=True), 0, 100, ids=False),
        lambda m: late(m, 100, 200, ids=False),
    ),
    "river_late_in_order": (
        lambda: late(certify(logistic(), "brier", delayed="in_order"), 0, 100, ids=False),
        lambda m: late(m, 100, 200, ids=False),
    ),
    "river_logged": (
        lambda: learn(certify(logistic(), log=LOG), rows(0, 40)),
        lambda m: learn(m, rows(40, 80)),
    ),
    "sklearn": (
        lambda: batches(sgd(snapshots=True), 0, 500, **BOTH),
        lambda m: batches(m, 500, 1000, **BOTH),
    ),
    "sklearn_unfitted": (sgd, lambda m: batches(m, 0, 200, **BOTH)),
    "sklearn_regressor": (
        lambda: batches(certify(SGDRegressor(random_state=0), losses.Absolute(2)), 0, 300),
        lambda m: batches(m, 300, 600),
    ),
    "sklearn_late": (
        lambda: late_batches(batches(sgd(delayed=True), 0, 50, **BOTH), 50, 200),
        lambda m: late_batches(m, 200, 400),
    ),
    "comparison": (
        lambda: learn(riskcert.Comparison({"a": logistic(), "b": memoriser()}), rows(0, 200)),
        lambda m: learn(m, rows(200, 400)),
    ),
    "comparison_late": (
        lambda: late(
            riskcert.Comparison({"a": logistic(), "b": memoriser()}, delayed=True), 0, 100
        ),
        lambda m: late(m, 100, 200),
    ),
    "monitor": (
        lambda: unknown(fed(riskcert.RiskMonitor(0.1, (0, 2), a="best", tolerance=0.9), 0, 300)),
        lambda m: fed(m, 300, 5000),
    ),
    "paired": (lambda: paired(riskcert.PairedMonitor("ab"), 0, 200), lambda m: paired(m, 200, 400)),
    "alarm": (lambda: fed(riskcert.RiskAlarm(0.3, warm_up=9), 0, 60), lambda m: fed(m, 60, 900)),
}


def shown(thing):
    if isinstance(thing, riskcert.RiskAlarm):
        return {"n": thing.n, "triggered_at": thing.triggered_at or 0}
    if hasattr(thing, "estimator") and not hasattr(thing, "estimator_"):
        return {}
    monitor = getattr(thing, "monitor", thing)
    return monitor.row() | getattr(monitor, "counts", {})


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    expected = {}
    for name, (build, go_on) in CASES.items():
        thing = build()
        Path(f"{name}.pickle").write_bytes(pickle.dumps(thing))
        if name == "river_logged":
            Path("logged.json").write_text(json.dumps(thing.monitor.to_dict()))
            Path("run.csv.saved").write_bytes(Path("run.csv").read_bytes())
        if name == "river_snapshots":
            Path("results.pickle").write_bytes(
                pickle.dumps((thing.best_snapshot(), thing.monitor.report()))
            )
        expected[name] = shown(thing), shown(go_on(thing))
    Path("expected.json").write_text(json.dumps(expected))
    Path("run.csv").unlink()
