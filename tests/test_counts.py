"""The bound from counts, against the exact mixture and the exact chance of a miss."""

import mpmath
import numpy as np
import pytest

from riskcert.bounds import counts


def chance_of_a_miss(rates, delta, margin=1.0):
    """That the upper bound, with this much of its margin, is ever below the average rate."""
    alive, missed = np.ones(1), 0.0
    for n, (rate, mean) in enumerate(zip(rates, np.cumsum(rates), strict=True), 1):
        alive = np.append(alive * (1 - rate), 0) + np.append(0, alive * rate)
        total = np.flatnonzero((alive > 1e-12) & (np.arange(n + 1) < mean))[:6]
        bound = total / n + margin * (counts.upper(n, total, delta) - total / n)
        wrong = total[bound < mean / n]
        missed += alive[wrong].sum()
        alive[wrong] = 0
    return missed


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_it_holds_at_every_step_and_would_not_with_a_third_less_margin(rate):
    rates = np.full(1200, rate)
    assert chance_of_a_miss(rates, 0.05) <= 0.05 < chance_of_a_miss(rates, 0.05, 2 / 3)


@pytest.mark.parametrize("rates", [np.linspace(0.9, 0.05, 600), np.repeat([0.05, 0.7], 300)])
def test_it_holds_under_drift(rates):
    assert chance_of_a_miss(rates, 0.2) <= 0.2


@pytest.mark.parametrize("halvings", [0, 3])
@pytest.mark.parametrize(("n", "total"), [(7, 0), (29, 20), (1000, 3), (1e9, 4e8), (12.5, 2.25)])
def test_it_is_just_above_the_root_of_the_mixture(n, total, halvings):
    def wealth(rate):
        bets = (mpmath.exp(bet) * 2**halvings for bet in counts._LOG_BETS)
        return sum(
            mpmath.exp(weight - bet * total) / (1 + rate * mpmath.expm1(-bet)) ** n
            for bet, weight in zip(bets, counts._LOG_PRIOR, strict=True)
            if bet < 30
        )

    assert np.exp(counts._LOG_PRIOR).sum() == pytest.approx(1)
    bound = counts.upper(n, total, 0.01, halvings)
    assert wealth(bound + 1e-12) >= 100 > wealth(bound - 0.005 * (bound - total / n))


def test_arrays_numbers_and_the_single_evaluation_agree():
    rng = np.random.default_rng(0)
    n = np.r_[0, 1, rng.integers(1, 3000, 300)]
    total, delta = rng.binomial(n, rng.random(len(n))), 10 ** -rng.uniform(0.3, 200, len(n))
    lower, upper = counts.lower(n, total, delta), counts.upper(n, total, delta)
    assert upper.tolist() == pytest.approx(list(map(counts.upper, n, total, delta)))
    assert (lower[0], upper[0]) == (0, 1)
    target = rng.random(len(n))
    assert (counts.is_below(n, total, target, delta) == (upper < target)).all()
    assert counts.is_below(100, 100, 1.0, 0.05) is False
