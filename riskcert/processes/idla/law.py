"""Paths of X_n, and its exact law."""

import functools

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats, Numeric, checked, finite, plain, whole
from riskcert.processes.randomness import generator, uniform_integers

EXACT_LIMIT = 1_000_000


def simulate(n: int, paths: int = 1, *, seed: int | None = None) -> NDArray[np.int32]:
    """X_0, ..., X_n for each path, from (3.19).

    Parameters
    ----------
    n
        The number of explorers.
    paths
        The number of independent paths.
    seed
        Makes the paths repeat.

    Returns
    -------
    ndarray
        Of shape (paths, n + 1).

    Examples
    --------
    >>> simulate(100, paths=3, seed=0).shape
    (3, 101)
    """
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
    """The values -n, -n + 2, ..., n of X_n and their probabilities, which are Eulerian numbers.

    Parameters
    ----------
    n
        The number of explorers, at most 1,000,000.

    Returns
    -------
    values, probabilities : ndarray

    Examples
    --------
    >>> values, probabilities = exact_law(2)
    >>> print(values, probabilities * 6)
    [-2  0  2] [1. 4. 1.]
    """
    n = _check_exact(n)
    return np.arange(-n, n + 1, 2), _law(n).copy()


def exact_tail(n: Numeric, k: Numeric) -> Numeric:
    """P(|X_n| ≥ k). A tail below about 1e-290 loses its digits, and then becomes 0.

    Parameters
    ----------
    n
        The number of explorers, at most 1,000,000.
    k
        The size of X_n.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(exact_tail(100, 10), 4)
    0.121
    """
    if np.ndim(n):
        return np.vectorize(exact_tail, otypes=[float])(n, k)
    n, k = _check_exact(n), finite("k", k)
    below = np.concatenate([[0.0], _law(n).cumsum()])
    atoms = np.clip(np.floor((n - np.asarray(k)) / 2) + 1, 0, n + 1).astype(int)
    return plain(np.where(np.less_equal(k, n % 2), 1.0, np.minimum(2 * below[atoms], 1.0)))
