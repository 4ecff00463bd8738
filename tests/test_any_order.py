"""The bound that no order can change, against the mixture worked out row by row."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from riskcert.bounds import Weighted, any_order, counts, weighted_loss
from riskcert.bounds.weighted import contradiction

DELTA = 0.05
RANDOM = np.random.default_rng(0)
SAMPLES = {
    "rare": (RANDOM.random(3000) < 0.02) * 1.0,
    "uniform": RANDOM.random(3000),
    "skewed": RANDOM.beta(0.3, 1.5, 300),
    "steady": RANDOM.normal(0.5, 0.05, 20_000),
}


def sums(values):
    return len(values), values.sum(), values @ values


def wealth(values, rate, weighted=None, top=1.0, weights=1.0):
    """The mixture of Π(1 - βw·value)/(1 - βw·rate), over the bets that no row could ruin."""
    stakes, log_prior = weighted.prior() if weighted else counts.prior()[:0:-1]
    kept = stakes * top * np.max(weights) < 1
    bets = np.multiply.outer(stakes[kept], weights * np.ones(len(values)))
    growth = (np.log1p(-bets * values) - np.log1p(-bets * rate)).sum(axis=1)
    return np.exp(np.logaddexp.reduce(log_prior[kept] + growth))


def assert_just_above(values, bound, mean=None, **options):
    mean = values.mean() if mean is None else mean
    cut = mean + (bound - mean) * 2 / 3
    assert wealth(values, cut, **options) < 1 / DELTA <= wealth(values, bound, **options) * 1.000001


@pytest.mark.parametrize("name", SAMPLES)
def test_each_side_is_just_above_the_exact_mixtures(name):
    values = SAMPLES[name]
    assert_just_above(values, any_order.upper(*sums(values), DELTA))
    assert_just_above(1 - values, 1 - any_order.lower(*sums(values), DELTA))


@given(st.lists(st.floats(0, 1), min_size=1, max_size=200), st.floats(1, 3))
def test_any_losses_reach_the_goal_even_with_overstated_squares(losses, excess):
    values = np.array(losses)
    n, total, squares = sums(values)
    upper = any_order.upper(n, total, excess * squares, DELTA)
    assert upper == 1 or wealth(values, upper) >= 0.999999 / DELTA


@pytest.mark.parametrize("guess", [0.0, 0.3])
def test_weighted_values_are_just_above_the_exact_mixtures(guess):
    random, bound = np.random.default_rng(1), Weighted(0.05, nonnegative=not guess)
    drawn, losses = random.random((2, 8000)) < [[0.1], [0.2]]
    values = np.where(drawn, weighted_loss(losses, 0.1, guess), guess)
    given = *sums(values), DELTA, 0, bound, 0.1
    assert_just_above(values, any_order.upper(*given), weighted=bound, top=10)
    top = 10 if guess else 1
    assert_just_above(1 - values, 1 - any_order.lower(*given), weighted=bound, top=top)


def test_halved_rows_are_just_above_the_exact_mixtures():
    values, weights = SAMPLES["rare"], np.repeat([1.0, 2.0, 4.0], 1000)
    n, total = weights.sum() / 4, weights @ values / 4
    assert_just_above(
        values, any_order.upper(n, total, total, DELTA, 2), total / n, weights=weights
    )


def test_a_loss_of_0_or_1_has_the_bound_from_counts():
    n, total = np.array([0, 1, 30, 1000, 10**7]), np.array([0, 1, 0, 100, 5000])
    for side in ("upper", "lower"):
        expected = getattr(counts, side)(n, total, DELTA)
        assert getattr(any_order, side)(n, total, total, DELTA) == pytest.approx(expected, abs=1e-7)


def surplus(entered, random, rows=5000):
    chances = random.choice([0.1, 0.5], rows)
    drawn = random.random(rows) < entered * chances
    return (drawn - chances).cumsum(), (chances * (1 - chances)).cumsum()


def test_true_probabilities_are_seldom_contradicted_at_any_step():
    random, found = np.random.default_rng(0), 0
    for _ in range(300):
        gaps, variances = surplus(1, random)
        worst = np.argsort(abs(gaps) / np.sqrt(variances + 5))[-10:]
        found += any(contradiction(gaps[k], variances[k], 0.5) for k in worst)
    assert found <= 0.05 * 300


@pytest.mark.parametrize(("entered", "word"), [(0.85, "fewer"), (1.15, "more")])
def test_too_few_or_too_many_labels_are_found(entered, word):
    gaps, variances = surplus(entered, np.random.default_rng(0))
    assert f"{abs(gaps[-1]):,.0f} {word}" in contradiction(gaps[-1], variances[-1], DELTA)
