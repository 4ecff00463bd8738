"""Earlier bounds, for comparison. All are two-sided, and every ``y`` is fixed in advance."""

import numpy as np

from riskcert._numeric import Numeric, check_delta, nonnegative, plain, positive
from riskcert.martingale.gaussian import gaussian_tail
from riskcert.martingale.theorems import (
    deviation_bound,
    deviation_radius,
    moment_bound,
    moment_radius,
)


def bercu_touati_2008_bound(x: Numeric, y: Numeric) -> Numeric:
    """(1.1): P(|M_n| ≥ x and [M]_n + ⟨M⟩_n ≤ y) ≤ 2·exp(-x²/(2y)).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The limit on [M]_n + ⟨M⟩_n, fixed in advance.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(bercu_touati_2008_bound(30, 100), 4)
    0.0222
    """
    return deviation_bound(x, y, 1.0)


def bercu_touati_2008_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of (1.1).

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The limit on [M]_n + ⟨M⟩_n, fixed in advance.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(bercu_touati_2008_radius(0.05, 100), 4)
    27.162
    """
    return deviation_radius(delta, y, 1.0)


def equal_weight_bound(x: Numeric, y: Numeric) -> Numeric:
    """(1.2): P(|M_n| ≥ x and [M]_n + ⟨M⟩_n ≤ y) ≤ 2·exp(-8x²/(9y)).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The limit on [M]_n + ⟨M⟩_n, fixed in advance.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(equal_weight_bound(25, 100), 4)
    0.0077
    """
    return deviation_bound(x, y, 9 / 16)


def equal_weight_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of (1.2).

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The limit on [M]_n + ⟨M⟩_n, fixed in advance.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(equal_weight_radius(0.05, 100), 4)
    20.3715
    """
    return deviation_radius(delta, y, 9 / 16)


def delyon_bound(x: Numeric, y: Numeric) -> Numeric:
    """(1.3): P(|M_n| ≥ x and [M]_n + 2⟨M⟩_n ≤ y) ≤ 2·exp(-3x²/(2y)).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The limit on [M]_n + 2⟨M⟩_n, fixed in advance.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(delyon_bound(20, 100), 4)
    0.005
    """
    return deviation_bound(x, y, 1 / 3)


def delyon_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of (1.3).

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The limit on [M]_n + 2⟨M⟩_n, fixed in advance.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(delyon_radius(0.05, 100), 4)
    15.682
    """
    return deviation_radius(delta, y, 1 / 3)


def de_la_pena_pang_bound(x: Numeric) -> Numeric:
    """(1.4): a bound on P(|M_n| ≥ x·√(3/2)·√([M]_n + ⟨M⟩_n + E[M_n²])).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(de_la_pena_pang_bound(2.5), 4)
    0.0208
    """
    return moment_bound(x, 2)


def de_la_pena_pang_radius(delta: Numeric) -> Numeric:
    """The ``x`` at which (1.4) equals ``delta``.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(de_la_pena_pang_radius(0.05), 4)
    2.1658
    """
    return moment_radius(delta, 2)


def azuma_hoeffding_bound(x: Numeric, y: Numeric) -> Numeric:
    """P(|M_n| ≥ x) ≤ 2·exp(-2x²/y), where y is the sum of the increments' squared ranges.

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The sum of the increments' squared ranges, fixed in advance.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(azuma_hoeffding_bound(15, 100), 4)
    0.0222
    """
    return deviation_bound(x, y, 1 / 4)


def azuma_hoeffding_radius(delta: Numeric, y: Numeric) -> Numeric:
    """The inverse of `azuma_hoeffding_bound`.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The sum of the increments' squared ranges, fixed in advance.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(azuma_hoeffding_radius(0.05, 100), 4)
    13.581
    """
    return deviation_radius(delta, y, 1 / 4)


def freedman_bound(x: Numeric, y: Numeric, increment_limit: Numeric) -> Numeric:
    """P(|M_n| ≥ x and ⟨M⟩_n ≤ y) ≤ 2·exp(-x²/(2(y + bx/3))), where every |ΔM_k| ≤ b.

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The limit on ⟨M⟩_n, fixed in advance.
    increment_limit
        The b that no increment's size exceeds.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(freedman_bound(30, 100, increment_limit=1), 4)
    0.0334
    """
    b, x = positive("increment_limit", increment_limit), nonnegative("x", x)
    with np.errstate(over="ignore"):
        return gaussian_tail(x, np.sqrt(positive("y", y) + b * x / 3))


def freedman_radius(delta: Numeric, y: Numeric, increment_limit: Numeric) -> Numeric:
    """The inverse of `freedman_bound`.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The limit on ⟨M⟩_n, fixed in advance.
    increment_limit
        The b that no increment's size exceeds.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(freedman_radius(0.05, 100, increment_limit=1), 4)
    28.4195
    """
    level = np.log(2 / check_delta(delta))
    linear = positive("increment_limit", increment_limit) * level / 3
    return plain(linear + np.hypot(linear, np.sqrt(2 * level * positive("y", y))))
