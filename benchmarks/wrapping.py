"""What wrapping costs a loop of predict and learn, with the guard and the lock on."""

import itertools

import numpy as np
from river import datasets, linear_model, preprocessing, tree
from sklearn.linear_model import SGDClassifier
from timing import met, seconds, show

import riskcert

METRICS = ["accuracy", "recall", "precision", "f1"]
DELAY = 100  # rows, for river; scikit-learn's labels come one batch late


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def segment(x):
    return x["f1"] % 5


def at_once(model, rows):
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)


def late(model, rows):
    for i, (x, _) in enumerate(rows):
        model.predict_one(x, row_id=i)
        if i >= DELAY:
            model.learn_one(*rows[i - DELAY], row_id=i - DELAY)


def read_each_step(model, rows):
    monitor = model.monitor
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
        _ = monitor.upper


def in_batches(model, batches):
    for at, (X, y) in enumerate(batches):
        if at:
            model.predict(X)
        model.partial_fit(X, y, classes=[False, True])


def numbered(batches):
    starts = itertools.accumulate((len(y) for _, y in batches), initial=0)
    return [(X, y, np.arange(len(y)) + at) for (X, y), at in zip(batches, starts, strict=False)]


def late_batches(model, batches):
    first, *rest = numbered(batches)
    model.partial_fit(*first[:2], classes=[False, True])
    waiting = None
    for X, y, ids in rest:
        model.predict(X, row_ids=ids)
        if waiting:
            model.partial_fit(*waiting[:2], row_ids=waiting[2])
        waiting = X, y, ids


def budgeted_batches(model, batches):
    first, *rest = numbered(batches)
    model.partial_fit(*first[:2], classes=[False, True])
    for X, y, ids in rest:
        model.predict(X, row_ids=ids)
        wanted = model.wants_label()
        model.partial_fit(X[wanted], y[wanted], row_ids=ids[wanted])


def line(what, make, data, rows, loop, options, limit):
    bare_loop = at_once if isinstance(data[0][0], dict) else in_batches

    def wrapped():
        model = riskcert.certify(make(), **options)
        loop(model, data)
        _ = model.monitor.upper

    bare, ours = seconds(lambda: bare_loop(make(), data), wrapped, repeats=5)
    target = ["", ""] if limit is None else [f"{limit:g}×", met(ours / bare <= limit)]
    return [what, show(bare / rows), show(ours / rows), f"{ours / bare:.2f}×", *target]


def river_lines():
    shuttle, phishing = list(datasets.Shuttle()), list(datasets.Phishing())
    cases = [
        ("river, scaler and logistic regression, Shuttle", at_once, {}, 1.5),
        ("With four metrics by segment", at_once, {"metrics": METRICS, "by": segment}, 2),
        ("With late labels", late, {"delayed": True}, 2.2),
        ("Read at every step", read_each_step, {}, None),
    ]
    for what, *case in cases:
        yield line(what, logistic, shuttle, len(shuttle), *case)
    yield line("The same learner, Phishing", logistic, phishing, len(phishing), at_once, {}, None)
    make = tree.HoeffdingTreeClassifier
    yield line("Hoeffding tree, Shuttle", make, shuttle, len(shuttle), at_once, {}, None)


def scikit_learn_lines():
    def make():
        return SGDClassifier("log_loss", random_state=0)

    def table(size, count):
        X = np.random.default_rng(0).normal(size=(count, size, 10))
        return [(batch, batch[:, 0] + batch[:, 1] * batch[:, 2] > 0) for batch in X]

    cases = [
        ("SGD, batches of 1,000", in_batches, {}, 2.2),
        ("With four metrics", in_batches, {"metrics": METRICS}, 3),
        ("With late labels", late_batches, {"delayed": True}, 4),
        ("With a label budget of 5%", budgeted_batches, {"label_budget": 0.05, "seed": 0}, 4),
    ]
    for what, *case in cases:
        yield line(what, make, table(1000, 200), 200_000, *case)
    for size in (32, 1):
        yield line(
            f"SGD, batches of {size}", make, table(size, 500), 500 * size, in_batches, {}, None
        )


def tables(images):
    header = ["Loop of predict and learn", "Bare, a row", "Wrapped", "Ratio", "Target", "Met"]
    return {"wrapping": [header, *river_lines(), *scikit_learn_lines()]}
