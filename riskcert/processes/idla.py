"""Internal diffusion-limited aggregation on the integers.

X_n is the sum of the cluster's two ends after n explorers. Mind the scales: `moment_bound` is for
X_n/√n, `exact_tail` for X_n itself, and the other bounds for X_n/n.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert import martingale
from riskcert._numeric import Floats, Numeric, checked, finite, nonnegative, plain, whole
from riskcert.bounds.bercu_touati import Choice
from riskcert.martingale.gaussian import gaussian_radius, gaussian_tail
from riskcert.processes.randomness import generator, uniform_integers

EXACT_LIMIT = 1_000_000


def simulate(n: int, paths: int = 1, *, seed: int | None = None) -> NDArray[np.int32]:
    """X_0, ..., X_n for each path, as an array of shape (paths, n + 1), from (3.19)."""
    n, paths, random = whole("n", n), whole("paths", paths), generator(seed)
    series, left = np.zeros((n + 1, paths), np.int32), np.zeros(paths, np.uint32)
    for k in range(1, n + 1):
        # With l sites on the left, explorer k exits on the right with chance (l + 1)/(k + 1).
        share = np.uint32(2**32 // (k + 1))
        draws = uniform_integers(random, paths)
        # The few draws past a whole number of shares would tilt the odds, so they are drawn again.
        while (over := np.flatnonzero(draws > int(share) * (k + 1) - 1)).size:
            draws[over] = uniform_integers(random, over.size)
        left += draws // share > left
        np.subtract(k, 2 * left.view(np.int32), out=series[k])
    return series.T


@functools.lru_cache(maxsize=8)
def _law(n: int) -> Floats:
    """P(the cluster has j sites on the right), for j = 0, ..., n."""
    law, sites = np.zeros(n + 2), np.arange(n + 2.0)
    law[0], low, high = 1.0, 0, 1
    for k in range(1, n + 1):
        live = law[low:high] / (k + 1)
        law[low:high] = live * sites[low + 1 : high + 1]
        law[low + 1 : high + 1] += live * (k - sites[low:high])
        # Dropping what is about to underflow leaves O(√k) live entries.
        low, high = low + int(law[low] < 1e-305), high + int(law[high] >= 1e-305)
    law[:low] = law[high:] = 0
    return law[:-1]


def _check_exact(n: int) -> int:
    condition = f"at most {EXACT_LIMIT:,} for the exact law; range_azuma_bound has no limit"
    return int(checked("n", whole("n", n, 0), lambda v: v <= EXACT_LIMIT, condition))


def exact_law(n: int) -> tuple[NDArray[np.int64], Floats]:
    """The values -n, -n + 2, ..., n of X_n and their probabilities, which are Eulerian numbers."""
    n = _check_exact(n)
    return np.arange(-n, n + 1, 2), _law(n).copy()


def exact_tail(n: Numeric, k: Numeric) -> Numeric:
    """P(|X_n| ≥ k). A tail below about 1e-290 loses its digits, and then becomes 0.

    >>> round(exact_tail(100, 10), 4)
    0.121
    """
    if np.ndim(n):
        return np.vectorize(exact_tail, otypes=[float])(n, k)
    n, k = _check_exact(n), finite("k", k)
    below = np.concatenate([[0.0], _law(n).cumsum()])
    atoms = np.clip(np.floor((n - np.asarray(k)) / 2) + 1, 0, n + 1).astype(int)
    return plain(np.where(np.less_equal(k, n % 2), 1.0, np.minimum(2 * below[atoms], 1.0)))


def _limits(n: Numeric) -> tuple[Numeric, Numeric]:
    """c_n(a) of (3.17) is the first of these plus c(a) times the second."""
    n = whole("n", n) * 1.0
    common, square = (2 * n + 1) / (n + 1), (n + 1) ** 2
    return common / 2 + n / square, common / 6 + (n + 2) / square


def best_a(n: Numeric) -> Numeric:
    """The a that minimises a·c_n(a); it tends to 0.248."""
    return martingale.best_a(*_limits(n))


def _choose(n: Numeric, a: Any) -> Numeric:
    if isinstance(a, str) and a == "best":
        return best_a(n)
    return checked("a", a, lambda v: (v > 1 / 8) & (v <= 9 / 16), 'in (1/8, 9/16], or "best"')


def deviation_constant(n: Numeric, a: Choice | Numeric = 1 / 3) -> Numeric:
    """c_n(a) of (3.17)."""
    return martingale.weighted_variation(*_limits(n), _choose(n, a))


def moment_constant(n: Numeric, a: Choice | Numeric = 1 / 3, *, sharp: bool = True) -> Numeric:
    """d_n(a): a·c_n(a) + (n + 2)/(3n) or, with ``sharp=False``, (3.18) as printed."""
    factor = _choose(n, a) if sharp else 1
    return factor * deviation_constant(n, a) + (1 + 2 / whole("n", n)) / 3


def _azuma_scale(n: Numeric) -> Numeric:
    return np.sqrt(4 / 3 / whole("n", n))


def _range_scale(n: Numeric) -> Numeric:
    n = whole("n", n) * 1.0
    return np.sqrt((2 * n * n + 9 * n + 13) / (6 * n)) / (n + 1)


def _deviation_scale(n: Numeric, a: Choice | Numeric) -> Numeric:
    return np.sqrt(_choose(n, a) * deviation_constant(n, a) / whole("n", n))


def azuma_bound(n: Numeric, x: Numeric) -> Numeric:
    """(3.14): P(|X_n|/n ≥ x) ≤ 2·exp(-3nx²/8)."""
    return gaussian_tail(x, _azuma_scale(n))


def azuma_radius(n: Numeric, delta: Numeric) -> Numeric:
    """The inverse of (3.14)."""
    return gaussian_radius(delta, _azuma_scale(n))


def range_azuma_bound(n: Numeric, x: Numeric) -> Numeric:
    """Azuma-Hoeffding for P(|X_n|/n ≥ x) with each increment's true range. It beats (3.15)."""
    return gaussian_tail(x, _range_scale(n))


def range_azuma_radius(n: Numeric, delta: Numeric) -> Numeric:
    """The inverse of `range_azuma_bound`."""
    return gaussian_radius(delta, _range_scale(n))


def deviation_bound(n: Numeric, x: Numeric, a: Choice | Numeric = 1 / 3) -> Numeric:
    """(3.15): P(|X_n|/n ≥ x) ≤ 2·exp(-nx²/(2a·c_n(a)))."""
    return gaussian_tail(x, _deviation_scale(n, a))


def deviation_radius(n: Numeric, delta: Numeric, a: Choice | Numeric = 1 / 3) -> Numeric:
    """The inverse of (3.15)."""
    return gaussian_radius(delta, _deviation_scale(n, a))


def moment_bound(
    n: Numeric, x: Numeric, a: Choice | Numeric = 1 / 3, *, sharp: bool = True
) -> Numeric:
    """(3.16): P(|X_n|/√n ≥ x) ≤ d^(1/3)·x^(-2/3)·exp(-x²/(3d)), with d = `moment_constant`."""
    scale = np.sqrt(1.5 * moment_constant(n, a, sharp=sharp))
    return martingale.moment_bound(nonnegative("x", x) / scale)


def moment_radius(
    n: Numeric, delta: Numeric, a: Choice | Numeric = 1 / 3, *, sharp: bool = True
) -> Numeric:
    """The inverse of (3.16)."""
    return plain(
        martingale.moment_radius(delta) * np.sqrt(1.5 * moment_constant(n, a, sharp=sharp))
    )
