"""A user's own code. The pickles here name it, so nothing in it may move or change."""

import numpy as np

from riskcert.bounds import Bound
from riskcert.metrics import Metric


class Shortfall(Metric):
    covers = "the share of positive values that were forecast too low"
    higher_is_better = False

    def value(self, y_true, y_pred, score):
        return y_pred < y_true if y_true > 0 else None


class Catoni(Bound):
    anytime = False

    def upper(self, stats, delta):
        u = np.log(1 / delta) / stats.n
        rate = 2 * np.sqrt(u)
        return np.expm1(-rate * stats.mean - u) / np.expm1(-rate)


class Centroids:
    """A learner of no framework, which predicts the class with the nearer mean."""

    def __init__(self):
        self.direction = np.zeros(2)

    def predict(self, X):
        return np.asarray(X) @ self.direction > 0

    def learn(self, X, y):
        self.direction += np.where(y, 1, -1) @ np.asarray(X)


def rule(X):
    return np.asarray(X)[:, 0] > 0


def rule_probability(X):
    return 1 / (1 + np.exp(-3 * np.asarray(X)[:, 0]))


def flag_orders(orders):
    return [each["u"] > 0 for each in orders]


def side(x):
    return "north" if x["v"] > 0 else "south"


def missed(y_true, y_pred):
    return float(y_true and not y_pred)
