import math

import numpy as np
import pytest
from sklearn import metrics

from riskcert import losses
from riskcert.losses import Probabilities, one_by_one

RANDOM = np.random.default_rng(0)
LABELS, GUESSES = RANDOM.integers(0, 3, (2, 200))
PROBABILITIES = Probabilities([0, 1, 2], RANDOM.dirichlet([1, 1, 1], 200))
TARGETS, ESTIMATES = RANDOM.normal(size=(2, 200))
COSTS = np.array([[0, 1, 2], [3, 0, 4], [5, 6, -1]])


@pytest.mark.parametrize(
    ("loss", "y", "predictions", "expected"),
    [
        (losses.ZeroOne(), LABELS, GUESSES, metrics.zero_one_loss(LABELS, GUESSES)),
        (
            losses.Brier(),
            LABELS,
            PROBABILITIES,
            metrics.brier_score_loss(LABELS, PROBABILITIES.matrix) / 2,
        ),
        (losses.LogLoss(99), LABELS, PROBABILITIES, metrics.log_loss(LABELS, PROBABILITIES.matrix)),
        (losses.Absolute(99), TARGETS, ESTIMATES, metrics.mean_absolute_error(TARGETS, ESTIMATES)),
        (losses.Squared(99), TARGETS, ESTIMATES, metrics.mean_squared_error(TARGETS, ESTIMATES)),
        (losses.Tolerance(1), TARGETS, ESTIMATES, np.mean(abs(TARGETS - ESTIMATES) > 1)),
        (losses.Cost(COSTS), LABELS, GUESSES, COSTS[LABELS, GUESSES].mean()),
    ],
)
def test_rows_and_batches_agree_with_scikit_learn(loss, y, predictions, expected):
    by_row = list(map(loss, y, one_by_one(predictions)))
    np.testing.assert_allclose(loss.raw_many(y, predictions), by_row)
    assert np.mean(by_row) == pytest.approx(expected)
    assert loss.range[0] <= min(by_row) <= max(by_row) <= loss.range[1]


def test_edge_cases():
    assert losses.Brier()("new", {"a": 1.0}) == 1
    assert losses.Brier().raw_many(np.array([7]), Probabilities([0], np.ones((1, 1)))) == 1
    assert losses.LogLoss(5)("new", {"a": 1.0}) == losses.LogLoss(5)("a", {"a": 0.0}) == 5
    assert losses.Squared(4)(0, 1e200) == losses.Absolute(4)(0, -math.inf) == 4
    assert losses.Cost([[0, 1], [9, 0]], labels=["ham", "spam"])("spam", "ham") == 9
    assert losses.Cost({"a": {"a": 0, "b": 2}, "b": {"a": 3, "b": 0}}).range == (0, 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: losses.Absolute(0), "cap must be"),
        (lambda: losses.LogLoss(math.inf), "cap must be"),
        (lambda: losses.Tolerance(-1), "eps must be"),
        (lambda: losses.Cost([[0, 1]]), "square"),
        (lambda: losses.Cost([[0, math.nan], [1, 0]]), "finite"),
        (lambda: losses.resolve(max, None, True), "needs its range"),
        (lambda: losses.resolve("hinge", None, True), "zero_one"),
        (lambda: losses.resolve(losses.Absolute, None, False), "such as"),
        (lambda: losses.resolve("zero_one", None, False), r"Absolute\(cap=10\)"),
        (lambda: losses.resolve("brier", (0, 2), True), "its own range"),
    ],
)
def test_bad_losses_name_their_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
