import itertools
import math
import random
from collections import Counter
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy.stats import chisquare

from riskcert.processes import autoregressive as ar
from riskcert.processes import idla


@pytest.mark.parametrize("theta", [0, -0.5, 1, 2])
@pytest.mark.parametrize("p", [0.5, 1 / 3])
def test_corollary_3_1_lies_above_the_enumerated_tail(theta, p):
    n = 14
    coins = np.array(list(itertools.product([0, 1], repeat=n)))
    chance = np.where(coins, p, 1 - p).prod(axis=1)
    x, cross, squares = np.full(len(coins), 2 * p), 0, 0
    for noise in (2 * coins - 2 * p).T:
        x, cross, squares = theta * x + noise, cross + x * noise, squares + x * x
    for level, a in itertools.product(np.linspace(0, 1, 21), [1 / 3, "best"]):
        assert (
            chance[abs(cross / squares) >= level].sum()
            <= ar.two_point_bound(n, level, p, a) + 1e-12
        )


@pytest.mark.parametrize("theta", [-1, 0.5, 1, 2])
def test_3_3_lies_above_the_simulated_tail(theta):
    errors = np.abs(ar.simulate_error(theta, 40, 20_000, seed=1))
    for x in (0.2, 0.35, 0.5):
        assert (errors >= x).mean() <= ar.gaussian_bound(40, x) <= 1


@pytest.mark.parametrize("x", [1e-150, 1e-12, 0.03, 0.04, 0.7, 30, 1e9, 1e100])
def test_gaussian_root_solves_its_equation(x):
    with mpmath.workdps(400):
        y = mpmath.mpf(ar.gaussian_root(x))
        assert float(((1 + y) * mpmath.log1p(y) - y) / mpmath.mpf(x) ** 2) == pytest.approx(
            1, rel=1e-12
        )


def test_radii_invert_their_bounds():
    n = np.array([1, 10, 10**4, 10**12])
    np.testing.assert_allclose(ar.gaussian_bound(n, ar.gaussian_radius(n, 0.05)), 0.05, rtol=1e-11)
    assert ar.two_point_bound(400, ar.two_point_radius(400, 0.05, 0.1), 0.1) == pytest.approx(0.05)
    for name in ("azuma", "range_azuma", "deviation", "moment"):
        radius = getattr(idla, f"{name}_radius")(50, 0.01)
        assert getattr(idla, f"{name}_bound")(50, radius) == pytest.approx(0.01)


def test_best_a_beats_a_fine_grid():
    grid = np.linspace(0.12501, 9 / 16, 20_000)
    for p in (0.001, 0.1, 1 / 3, 0.5):
        best = ar.best_a(p)
        least = (grid * ar.two_point_constant(grid, p)).min()
        assert best * ar.two_point_constant(best, p) <= least * (1 + 1e-12)
    for n in (1, 10, 1000):
        least = idla.deviation_bound(n, 2 / math.sqrt(n), grid).min()
        assert idla.deviation_bound(n, 2 / math.sqrt(n), "best") <= least * (1 + 1e-12)


@pytest.mark.parametrize("options", [{}, {"p": 0.2}, {"sigma": 3, "start": 1}])
@pytest.mark.parametrize("theta", [0.5, 1, -1.2])
def test_simulator_estimator_and_error_agree(theta, options):
    paths = ar.simulate(theta, 30, 4, seed=3, **options)
    expected = [np.linalg.lstsq(row[:-1, None], row[1:])[0][0] for row in paths]
    np.testing.assert_allclose(ar.estimate(paths), expected)
    errors = ar.simulate_error(theta, 30, 4, seed=3, **options)
    np.testing.assert_allclose(errors, np.subtract(expected, theta), atol=1e-12)
    streaming = ar.LeastSquares()
    for value in paths[0]:
        streaming.update(value)
    assert streaming.estimate == pytest.approx(expected[0])
    assert streaming.anytime_interval(9) == pytest.approx(
        ar.LeastSquares(paths[0]).anytime_interval(9)
    )


def test_simulated_noise_has_the_stated_law():
    noise = ar.simulate(0, 50, 4000, p=0.2, seed=0)[:, 1:]
    assert set(noise.ravel()) == {1.6, -0.4}
    assert (noise > 0).mean() == pytest.approx(0.2, abs=0.004)
    assert ar.simulate(0, 50, 4000, sigma=2, seed=0).std() == pytest.approx(2, abs=0.02)


def test_explosive_case_does_not_overflow():
    assert np.abs(ar.simulate_error(2, 5000, 100, seed=0)).max() < 1e-300
    # White's limit: 2^n times the error is a Cauchy variable of scale θ² - 1.
    scaled = ar.simulate_error(2, 900, 4000, start=0, seed=0) * 2.0**900
    assert np.median(np.abs(scaled)) == pytest.approx(3, rel=0.1)
    fit = ar.LeastSquares(ar.simulate(2, 1000, seed=0)[0])
    lower, upper = fit.anytime_interval(1)
    assert lower <= 2 <= upper < lower + 1e-9
    with pytest.raises(OverflowError, match="simulate_error"):
        ar.simulate(2, 5000)


@pytest.mark.parametrize("theta", [0.5, 1, 1.05])
def test_intervals_cover_theta(theta):
    ever, fixed, widths = 0, np.zeros(2), []
    pairs = zip(
        ar.simulate(theta, 400, 150, seed=5),
        ar.simulate(theta, 400, 150, p=0.3, seed=6),
        strict=True,
    )
    for gaussian, skewed in pairs:
        fit, missed = ar.LeastSquares(skewed[:1]), False
        for piece in skewed[1:].reshape(20, 20):
            fit.update_many(piece)
            lower, upper = fit.anytime_interval(0.84, 0.1)
            missed |= not lower <= theta <= upper
        ever += missed
        widths.append(upper - lower)
        intervals = (
            ar.LeastSquares(gaussian).gaussian_interval(0.1),
            fit.two_point_interval(0.3, 0.1),
        )
        fixed += [not lower <= theta <= upper for lower, upper in intervals]
    assert max(ever, *fixed) <= 15
    assert np.median(widths) < 0.35


def test_anytime_interval_ends_where_the_mixture_radius_does():
    series = ar.simulate(0.3, 5000, seed=2)[0]
    x, y = series[:-1], series[1:]
    for theta in ar.LeastSquares(series).anytime_interval(1.0, 0.05):
        total = ((x * (y - theta * x)) ** 2).sum() / 3 + 2 / 3 * x @ x + 10
        radius = math.sqrt(total * math.log(total / 10 / 0.045**2))
        assert radius <= abs(x @ (y - theta * x)) <= 1.02 * radius


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ar.two_point_bound(100, 0.1, 0.6), "at most 1/2"),
        (lambda: ar.two_point_bound(100, 1.01, 0.5, 1 / 3), r"sqrt\(a\*d\(a\)\) = 1"),
        (lambda: ar.two_point_bound(100, 0.1, 0.5, 0.1), "above 1/8"),
        (lambda: ar.two_point_radius(368, 0.05, 0.1), "368.888"),
        (lambda: ar.simple_gaussian_bound(10, 0.5), "below 1/2"),
        (lambda: ar.gaussian_bound(0, 0.5), "whole number"),
        (lambda: ar.estimate([0, 0, 0]), "other than 0"),
        (lambda: ar.estimate([1, math.nan]), "finite"),
        (lambda: idla.deviation_bound(10, 0.5, 0.6), "9/16"),
        (lambda: idla.exact_tail(10**7, 1), "at most 1,000,000"),
    ],
)
def test_values_outside_the_hypotheses_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("n", [0, 1, 2, 7, 40])
def test_exact_law_is_eulerian(n):
    def eulerian(k):
        return sum((-1) ** j * math.comb(n + 2, j) * (k + 1 - j) ** (n + 1) for j in range(k + 1))

    expected = [float(Fraction(eulerian(k), math.factorial(n + 1))) for k in range(n + 1)]
    values, law = idla.exact_law(n)
    np.testing.assert_allclose(law, expected, rtol=1e-13)
    for k in (-1, 0, 0.5, 1, 2, n, n + 1):
        assert idla.exact_tail(n, k) == pytest.approx(law[abs(values) >= k].sum(), rel=1e-12)


def test_exact_law_keeps_its_mass_and_variance_at_large_n():
    values, law = idla.exact_law(10_000)
    assert (law.sum(), law @ values**2) == pytest.approx((1, 10_002 / 3), rel=1e-11)


def test_simulator_and_real_random_walks_follow_the_exact_law():
    def grow(walker):
        left = right = 0
        for _ in range(6):
            at = 0
            while left <= at <= right:
                at += walker.choice((-1, 1))
            left, right = min(left, at), max(right, at)
        return left + right

    walker, (values, law) = random.Random(0), idla.exact_law(6)
    paths = idla.simulate(6, 30_000, seed=0)
    assert set(np.diff(paths).ravel()) == {-1, 1}
    for ends in ([grow(walker) for _ in range(30_000)], paths[:, -1].tolist()):
        counts = Counter(ends)
        assert chisquare([counts[v] for v in values], law * 30_000).pvalue > 0.001


@pytest.mark.parametrize("n", [1, 2, 3, 10, 51, 300])
def test_idla_bounds_lie_above_the_exact_tail(n):
    k = np.arange(1, n + 1)
    exact, by_range = idla.exact_tail(n, k), idla.range_azuma_bound(n, k / n)
    squares = sum(j * j for j in range(2, n + 2))
    np.testing.assert_allclose(
        by_range, np.minimum(2 * np.exp(-((k * (n + 1)) ** 2) / 2 / squares), 1)
    )
    assert (exact <= by_range).all()
    assert (exact <= idla.azuma_bound(n, k / n)).all()
    for a in (0.13, 1 / 3, 9 / 16, "best"):
        assert (by_range <= idla.deviation_bound(n, k / n, a)).all()
        assert (exact <= idla.moment_bound(n, k / math.sqrt(n), a)).all()
