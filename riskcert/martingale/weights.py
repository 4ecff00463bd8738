"""The weight c(a) that joins a martingale's two variations, and the best choice of a."""

import math
from typing import Any

import numpy as np

from riskcert._numeric import Numeric, checked, nonnegative, plain, positive, sqrt


def check_a(a: Numeric) -> Numeric:
    return checked("a", a, lambda v: v > 1 / 8, "a finite number above 1/8")


def weight(a: Numeric) -> Numeric:
    """c(a) of (1.6), in a form that keeps full precision near 1/8 and for huge ``a``.

    Parameters
    ----------
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> weight(9 / 16)
    1.0
    """
    a = check_a(a)
    return (1 + 2 / (1 + sqrt(1 + 1 / a))) / 4 / (a - 1 / 8)


def inverse_weight(c: Numeric) -> Numeric:
    """The a for which c(a) = ``c``, which is (c + 2)² / (8c(c + 1)).

    Parameters
    ----------
    c
        The weight, above 0.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> inverse_weight(1)
    0.5625
    """
    return a_of(positive("c", c))


def a_of(c: Numeric) -> Numeric:
    """`inverse_weight` without the check."""
    return (1 + 2 / c) * (1 + 1 / (c + 1)) / 8


def hermite_coefficient(a: Numeric) -> Numeric:
    """b(a) = a·c(a) of (A.3), with which exp(x - ax²/2) ≤ 1 + x + b(a)x²/2.

    Parameters
    ----------
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> hermite_coefficient(9 / 16)
    0.5625
    """
    return check_a(a) * weight(a)


def weighted_variation(quadratic: Numeric, predictable: Numeric, a: Numeric = 1 / 3) -> Numeric:
    """S_n(a) = [M]_n + c(a)⟨M⟩_n of (1.5).

    Parameters
    ----------
    quadratic
        [M]_n, the sum of the squared increments.
    predictable
        ⟨M⟩_n, the sum of their variances given the past.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(weighted_variation(10, 5), 4)
    20.0
    """
    return nonnegative("quadratic", quadratic) + weight(a) * nonnegative("predictable", predictable)


def best_weight(ratio: Numeric) -> Numeric:
    """The c that minimises a(1 + c·ratio): the positive root of ratio·c³ = 3c + 2."""
    # At either extreme the optimum is a limit; any c is valid, so stop just short of it.
    if type(ratio) is float:
        root = math.sqrt(min(max(ratio, 1e-28), 1e200))
        angle: Any = math.cos(math.acos(root) / 3) if root <= 1 else math.cosh(math.acosh(root) / 3)
        return 2 * angle / root
    roots = np.sqrt(np.clip(ratio, 1e-28, 1e200))
    angle = np.cos(np.arccos(np.minimum(roots, 1)) / 3)
    if np.any(roots > 1):
        angle = angle * np.cosh(np.arccosh(np.maximum(roots, 1)) / 3)
    return 2 * angle / roots


def best_a(quadratic_limit: Numeric, predictable_limit: Numeric) -> Numeric:
    """The a that makes (2.1) tightest, from limits on [M]_n and ⟨M⟩_n known in advance.

    The limits must not come from the path that the bound is then applied to.

    Parameters
    ----------
    quadratic_limit
        The limit on [M]_n, fixed in advance.
    predictable_limit
        The limit on ⟨M⟩_n, fixed in advance.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(best_a(100, 100), 12)
    0.333333333333
    """
    quadratic = positive("quadratic_limit", quadratic_limit)
    predictable = nonnegative("predictable_limit", predictable_limit)
    with np.errstate(over="ignore"):
        return plain(a_of(best_weight(predictable / quadratic)))
