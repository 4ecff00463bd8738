"""Bounds on the tails of X_n, at one n fixed in advance."""

from typing import Any

import numpy as np

from riskcert import martingale
from riskcert._numeric import Numeric, checked, nonnegative, plain, whole
from riskcert.bounds.bercu_touati import Choice
from riskcert.martingale.gaussian import gaussian_radius, gaussian_tail


def _limits(n: Numeric) -> tuple[Numeric, Numeric]:
    """c_n(a) of (3.17) is the first of these plus c(a) times the second."""
    n = whole("n", n) * 1.0
    common, square = (2 * n + 1) / (n + 1), (n + 1) ** 2
    return common / 2 + n / square, common / 6 + (n + 2) / square


def best_a(n: Numeric) -> Numeric:
    """The a that minimises a·c_n(a); it tends to 0.248.

    Parameters
    ----------
    n
        The number of explorers.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(best_a(100), 4)
    0.249
    """
    return martingale.best_a(*_limits(n))


def _choose(n: Numeric, a: Any) -> Numeric:
    if isinstance(a, str) and a == "best":
        return best_a(n)
    return checked("a", a, lambda v: (v > 1 / 8) & (v <= 9 / 16), 'in (1/8, 9/16], or "best"')


def deviation_constant(n: Numeric, a: Choice | Numeric = 1 / 3) -> Numeric:
    """c_n(a) of (3.17).

    Parameters
    ----------
    n
        The number of explorers.
    a
        The paper's a, in (1/8, 9/16], or ``"best"``.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(deviation_constant(100), 4)
    1.6882
    """
    return martingale.weighted_variation(*_limits(n), _choose(n, a))


def moment_constant(n: Numeric, a: Choice | Numeric = 1 / 3, *, sharp: bool = True) -> Numeric:
    """d_n(a): a·c_n(a) + (n + 2)/(3n) or, with ``sharp=False``, (3.18) as printed.

    Parameters
    ----------
    n
        The number of explorers.
    a
        The paper's a, in (1/8, 9/16], or ``"best"``.
    sharp
        Whether d_n(a) keeps the factor a that (3.18) drops.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(moment_constant(100), 4)
    0.9027
    """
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
    """(3.14): P(|X_n|/n ≥ x) ≤ 2·exp(-3nx²/8).

    Parameters
    ----------
    n
        The number of explorers.
    x
        The size of X_n/n, 0 or more.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(azuma_bound(100, 0.3), 4)
    0.0684
    """
    return gaussian_tail(x, _azuma_scale(n))


def azuma_radius(n: Numeric, delta: Numeric) -> Numeric:
    """The inverse of (3.14).

    Parameters
    ----------
    n
        The number of explorers.
    delta
        The chance that the bound is wrong.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(azuma_radius(100, 0.05), 4)
    0.3136
    """
    return gaussian_radius(delta, _azuma_scale(n))


def range_azuma_bound(n: Numeric, x: Numeric) -> Numeric:
    """Azuma-Hoeffding for P(|X_n|/n ≥ x) with each increment's true range. It beats (3.15).

    Parameters
    ----------
    n
        The number of explorers.
    x
        The size of X_n/n, 0 or more.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(range_azuma_bound(100, 0.2), 4)
    0.0057
    """
    return gaussian_tail(x, _range_scale(n))


def range_azuma_radius(n: Numeric, delta: Numeric) -> Numeric:
    """The inverse of `range_azuma_bound`.

    Parameters
    ----------
    n
        The number of explorers.
    delta
        The chance that the bound is wrong.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(range_azuma_radius(100, 0.05), 4)
    0.1588
    """
    return gaussian_radius(delta, _range_scale(n))


def deviation_bound(n: Numeric, x: Numeric, a: Choice | Numeric = 1 / 3) -> Numeric:
    """(3.15): P(|X_n|/n ≥ x) ≤ 2·exp(-nx²/(2a·c_n(a))).

    Parameters
    ----------
    n
        The number of explorers.
    x
        The size of X_n/n, 0 or more.
    a
        The paper's a, in (1/8, 9/16], or ``"best"``.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(deviation_bound(100, 0.2), 4)
    0.0572
    """
    return gaussian_tail(x, _deviation_scale(n, a))


def deviation_radius(n: Numeric, delta: Numeric, a: Choice | Numeric = 1 / 3) -> Numeric:
    """The inverse of (3.15).

    Parameters
    ----------
    n
        The number of explorers.
    delta
        The chance that the bound is wrong.
    a
        The paper's a, in (1/8, 9/16], or ``"best"``.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(deviation_radius(100, 0.05), 4)
    0.2038
    """
    return gaussian_radius(delta, _deviation_scale(n, a))


def moment_bound(
    n: Numeric, x: Numeric, a: Choice | Numeric = 1 / 3, *, sharp: bool = True
) -> Numeric:
    """(3.16): P(|X_n|/√n ≥ x) ≤ d^(1/3)·x^(-2/3)·exp(-x²/(3d)), with d = `moment_constant`.

    Parameters
    ----------
    n
        The number of explorers.
    x
        The size of X_n/√n, 0 or more.
    a
        The paper's a, in (1/8, 9/16], or ``"best"``.
    sharp
        Whether d_n(a) keeps the factor a that (3.18) drops.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(moment_bound(100, 3), 4)
    0.0167
    """
    scale = np.sqrt(1.5 * moment_constant(n, a, sharp=sharp))
    return martingale.moment_bound(nonnegative("x", x) / scale)


def moment_radius(
    n: Numeric, delta: Numeric, a: Choice | Numeric = 1 / 3, *, sharp: bool = True
) -> Numeric:
    """The inverse of (3.16).

    Parameters
    ----------
    n
        The number of explorers.
    delta
        The chance that the bound is wrong.
    a
        The paper's a, in (1/8, 9/16], or ``"best"``.
    sharp
        Whether d_n(a) keeps the factor a that (3.18) drops.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(moment_radius(100, 0.05), 4)
    2.5203
    """
    return plain(
        martingale.moment_radius(delta) * np.sqrt(1.5 * moment_constant(n, a, sharp=sharp))
    )
