import itertools
import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from riskcert import martingale as m

A = st.floats(0.126, 50)


@pytest.mark.parametrize("a", [0.125 + 1e-15, 0.125 + 1e-12, 0.2, 1e8, 1e16, 1e100, 1e307])
def test_weight_keeps_full_precision(a):
    with mpmath.workdps(700):
        x = mpmath.mpf(a)
        exact = 2 * (1 - 2 * x + 2 * mpmath.sqrt(x * (x + 1))) / (8 * x - 1)
    assert m.weight(a) == pytest.approx(float(exact), rel=1e-15, abs=0)
    assert m.inverse_weight(m.weight(a)) == pytest.approx(a, rel=1e-14)


@given(A, st.floats(-50, 50))
def test_hermite_inequality_a4(a, x):
    assert math.exp(x - a * x * x / 2) <= 1 + x + m.hermite_coefficient(a) * x * x / 2 + 1e-12


@given(A, st.floats(-3, 3), st.floats(0.02, 0.98))
def test_supermartingale_has_mean_at_most_one(a, t, p):
    mean = 0.0
    for path in itertools.product([0, 1], repeat=4):
        tracker, chance = m.Martingale(a=a), 1.0
        for coin in path:
            size = 1 + abs(tracker.value)  # the increments depend on the past
            tracker.update(size * (coin - p), size**2 * p * (1 - p))
            chance *= p if coin else 1 - p
        mean += chance * tracker.supermartingale(t)
    assert mean <= 1 + 1e-12


@pytest.mark.parametrize("a", [0.14, 1 / 3, 9 / 16, 4])
@pytest.mark.parametrize(("n", "p"), [(1, 0.5), (10, 0.05), (40, 0.3), (100, 0.5), (100, 0.02)])
def test_bounds_lie_above_the_exact_binomial_tails(n, p, a):
    k = np.arange(n + 1)
    chance, value, c = binom.pmf(k, n, p), np.abs(k - n * p), m.weight(a)
    quadratic, predictable = k * (1 - p) ** 2 + (n - k) * p**2, n * p * (1 - p)
    weighted = m.weighted_variation(quadratic, predictable, a)

    def check(event, bound):
        assert chance[event].sum() <= bound + 1e-12

    for x, y in itertools.product(value[:: n // 10 + 1], weighted[:: n // 5 + 1]):
        check((value >= x) & (weighted <= y), m.deviation_bound(x, y, a))
        check((value >= x / y * weighted) & (weighted >= y), m.ratio_bound(x / y, y, a))
        check((value >= x) & (quadratic + predictable <= y), m.equal_weight_bound(x, y))
        check((value >= x) & (quadratic + 2 * predictable <= y), m.delyon_bound(x, y))
        event = (value >= x) & (c * predictable >= quadratic + y / 4)
        check(event, m.predictable_ratio_bound(x / predictable, y / 4, a))
    for x in value[:: n // 5 + 1]:
        check(value >= x, m.azuma_hoeffding_bound(x, n))
        check(value >= x, m.freedman_bound(x, predictable, max(p, 1 - p)))
        ratio = x / weighted.max()
        bound = m.laplace_ratio_bound(ratio, lambda t: chance @ np.exp(-t * weighted), a)
        check(value >= ratio * weighted, bound)
        bound = m.laplace_predictable_bound(
            x / predictable, 2, lambda t: -t * predictable, a, log=True
        )
        check((value >= x) & (quadratic <= 2 * c * predictable), bound)
    for order, x in itertools.product([2, 3, 6], [0.4, 1, 1.5, 2.5]):
        scale = np.sqrt(a * weighted + (chance @ value**order) ** (2 / order))
        check(value / scale >= x / math.sqrt(m.moment_exponent(order)), m.moment_bound(x, order))


def test_laplace_bounds_find_the_known_infimum():
    # For a constant S the infimum, as p grows, is (2.2); for a gamma law it is found on a grid.
    constant = m.laplace_ratio_bound(0.3, lambda t: -50 * t, log=True)
    assert constant == pytest.approx(2 * math.exp(-0.09 * 50 * 1.5), rel=1e-6)
    p = np.linspace(1.001, 30, 200_000)
    on_grid = 2 * ((1 + (p - 1) * 0.375) ** (-40 / p)).min()
    assert m.laplace_ratio_bound(0.5, lambda t: (1 + t) ** -40) == pytest.approx(on_grid, rel=1e-7)
    variance = 2 / 3 * (1 + 0.5)  # b(1/3)(1 + y)
    on_grid = 2 * ((1 + (p - 1) * 0.5 / variance) ** (-40 / p)).min()
    bound = m.laplace_predictable_bound(1, 0.5, lambda t: (1 + t) ** -40)
    assert bound == pytest.approx(on_grid, rel=1e-7)


def test_an_underflowing_transform_does_not_give_a_tail_of_zero():
    assert m.laplace_ratio_bound(0.3, lambda t: math.exp(-50 * t)) >= m.ratio_bound(0.3, 50)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *[(name, (7.0, 0.2)) for name in ("deviation", "ratio", "predictable_ratio", "freedman")],
        *[(n, (7.0,)) for n in ("bercu_touati_2008", "equal_weight", "delyon", "azuma_hoeffding")],
        ("moment", (3.0,)),
        ("de_la_pena_pang", ()),
        ("laplace_ratio", (lambda t: (1 + 1e4 * t) ** -40,)),
        ("laplace_predictable", (0.5, lambda t: (1 + t / 1e3) ** -9)),
    ],
)
def test_each_radius_inverts_its_bound(name, arguments):
    deltas = np.array([1e-12, 0.05, 0.9])
    radii = getattr(m, f"{name}_radius")(deltas, *arguments)
    np.testing.assert_allclose(getattr(m, f"{name}_bound")(radii, *arguments), deltas, rtol=1e-6)


def test_a_radius_that_does_not_exist_is_infinite():
    assert m.laplace_ratio_radius(0.05, lambda t: 0.5 + 0.5 * math.exp(-t)) == math.inf


@given(st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
def test_best_a_beats_a_fine_grid(quadratic, predictable):
    grid = 0.125 + np.geomspace(1e-6, 1e4, 4000)
    best = m.best_a(quadratic, predictable)
    cost = grid * m.weighted_variation(quadratic, predictable, grid)
    assert best * m.weighted_variation(quadratic, predictable, best) <= cost.min() * (1 + 1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: m.weight(0.125), "above 1/8"),
        (lambda: m.weight([0.5, math.nan]), "got nan"),
        (lambda: m.deviation_bound(-1, 1), "x must be"),
        (lambda: m.ratio_bound(1, 0), "y must be"),
        (lambda: m.moment_bound(1, 1.5), "2 or more"),
        (lambda: m.deviation_radius(0, 1), "delta must be"),
        (lambda: m.laplace_ratio_bound(1, math.exp), "must return"),
        (lambda: m.Martingale().update(1, -1), "variance"),
        (lambda: m.Martingale().update(math.nan, 1), "increment"),
        (lambda: m.Martingale().limit_radius(), "chosen in advance"),
    ],
)
def test_values_outside_the_hypotheses_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(st.floats(0, 1e308), st.floats(1e-308, 1e308), st.floats(0.1251, 1e300))
def test_extreme_arguments_give_probabilities(x, y, a):
    for bound in (m.deviation_bound, m.ratio_bound, m.predictable_ratio_bound):
        assert 0 <= bound(x, y, a) <= 1
    assert 0 <= m.moment_bound(x) <= 1


def test_tracker_sums_and_limit():
    one, many = m.Martingale(variation_limit=30), m.Martingale()
    for step in (2, -1, 3):
        one.update(step, 2)
    many.update_many([2, -1, 3], 2)
    for t in (one, many):
        assert (t.n, t.value, t.quadratic_variation, t.predictable_variation) == (3, 4, 14, 6)
    assert one.weighted_variation == pytest.approx(26)
    assert one.limit_radius(0.05) == pytest.approx(math.sqrt(20 * math.log(40)))
    one.update(3, 2)
    assert one.limit_radius(0.05) == math.inf


def test_anytime_radius_is_where_the_mixture_reaches_one_over_delta():
    tracker = m.Martingale(scale=4)
    tracker.update_many([1, -2, 0.5], 3)
    radius, variation = tracker.radius(0.1), tracker.weighted_variation / 3

    def integrand(t):
        return mpmath.exp(t * radius - t * t * variation / 2) * mpmath.npdf(t, 0, 0.5)

    assert float(mpmath.quad(integrand, [-20, 0, 1, 20])) == pytest.approx(10)


def test_anytime_radius_covers_unbounded_increments():
    random, misses = np.random.default_rng(0), np.zeros(2)
    for _ in range(200):
        tracker, worst = m.Martingale(), 0.0
        for step in random.standard_t(5, (100, 5)):
            tracker.update_many(step, 5 / 3)
            worst = max(worst, abs(tracker.value) / tracker.radius(0.1))
        misses += worst >= 1, worst >= 2 / 3
    assert misses[0] <= 20 < misses[1]
