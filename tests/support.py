"""Data and small real learners that several test files share."""

import numpy as np
from river import base, linear_model, neighbors, preprocessing
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import SGDClassifier

import riskcert


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def nearest_neighbour():
    return neighbors.KNNClassifier(n_neighbors=1, engine=neighbors.LazySearch(window_size=5000))


def coin_flips(n, seed=0):
    """Distinct rows whose labels no model can predict: every true risk is 1/2."""
    random = np.random.default_rng(seed)
    pairs = zip(random.random((n, 2)).tolist(), (random.random(n) < 0.5).tolist(), strict=True)
    return [({"u": u, "v": v}, y) for (u, v), y in pairs]


def as_table(rows):
    return np.array([list(x.values()) for x, _ in rows], float), np.array([y for _, y in rows])


def learn(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    return model


def losses_of(monitor):
    """Each loss, recovered from a history that has every step."""
    history = monitor.history()
    return np.diff(history["empirical_risk"] * history["n"], prepend=0).round(9)


def same_tables(first, second):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


class Echo(base.Classifier):
    """Predicts the feature "guess", so a test decides each loss. It refuses a row marked "bad"."""

    def __init__(self):
        self.seen = 0

    def learn_one(self, x, y):
        if x.get("bad"):
            raise RuntimeError("cannot learn this row")
        self.seen += 1

    def predict_one(self, x):
        if x.get("crash"):
            raise RuntimeError("cannot predict this row")
        return x.get("guess")


class Sign(ClassifierMixin, BaseEstimator):
    """`Echo` for scikit-learn: predicts whether the first feature is positive."""

    def fit(self, X, y):
        return self.partial_fit(X, y)

    def partial_fit(self, X, y, classes=None):
        self.classes_ = np.array([False, True])
        return self

    def predict(self, X):
        return np.asarray(X)[:, 0] > 0


class Either:
    """One way to train on river-style rows with either host, in batches for scikit-learn."""

    def __init__(self, host, **options):
        self.host = host
        bare = logistic() if host == "river" else SGDClassifier("log_loss", random_state=0)
        self.model = riskcert.certify(bare, **options)

    @property
    def monitor(self):
        return self.model.monitor if self.host == "river" else self.model.monitor_

    def learn(self, rows, size=20):
        if self.host == "river":
            learn(self.model, rows)
        else:
            for start in range(0, len(rows), size):
                self.model.partial_fit(*as_table(rows[start : start + size]), classes=[False, True])
        return self


def leaving_out(part, kind, rows):
    """A monitor or a card, with so many ``pending``, ``rejected`` or ``overturned`` rows."""
    if kind == "pending":
        part.pending = rows
    elif kind == "rejected":
        part.account.counts["rejected"] = rows
    else:
        part.account.overturn(rows, rows)
    return part
