"""The closed-form results of Bercu and Touati's section 2.

Each ``*_bound`` is a two-sided probability, capped at 1, and each ``*_radius`` is the ``x`` at
which it equals ``delta``. Every ``y`` is fixed before the data are seen: for a radius that follows
the observed variations, use `Martingale.radius`.
"""

import numpy as np

from riskcert._numeric import Numeric, check_delta, checked, nonnegative, plain, positive, sqrt
from riskcert.martingale.gaussian import gaussian_radius, gaussian_tail
from riskcert.martingale.weights import check_a, weight


def _deviation_scale(y: Numeric, a: Numeric) -> Numeric:
    return sqrt(check_a(a)) * sqrt(positive("y", y))


def _ratio_scale(y: Numeric, a: Numeric) -> Numeric:
    return sqrt(check_a(a)) / sqrt(positive("y", y))


def deviation_bound(x: Numeric, y: Numeric, a: Numeric = 1 / 3) -> Numeric:
    """(2.1): P(|M_n| ≥ x and S_n(a) ≤ y) ≤ 2·exp(-x²/(2ay)), for y fixed in advance.

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The limit on S_n(a), fixed in advance.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(deviation_bound(30, 300), 6)
    0.022218
    """
    return gaussian_tail(x, _deviation_scale(y, a))


def deviation_radius(delta: Numeric, y: Numeric, a: Numeric = 1 / 3) -> Numeric:
    """The inverse of (2.1). ``y`` is fixed in advance; it is never the observed S_n(a).

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The limit on S_n(a), fixed in advance.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(deviation_radius(0.05, 300), 4)
    27.162
    """
    return gaussian_radius(delta, _deviation_scale(y, a))


def ratio_bound(x: Numeric, y: Numeric, a: Numeric = 1 / 3) -> Numeric:
    """(2.2): P(|M_n| ≥ x·S_n(a) and S_n(a) ≥ y) ≤ 2·exp(-x²y/(2a)).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The least S_n(a), fixed in advance.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(ratio_bound(0.2, 100), 4)
    0.005
    """
    return gaussian_tail(x, _ratio_scale(y, a))


def ratio_radius(delta: Numeric, y: Numeric, a: Numeric = 1 / 3) -> Numeric:
    """The inverse of (2.2).

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The least S_n(a), fixed in advance.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(ratio_radius(0.05, 100), 4)
    0.1568
    """
    return gaussian_radius(delta, _ratio_scale(y, a))


def predictable_ratio_bound(x: Numeric, y: Numeric, a: Numeric = 1 / 3) -> Numeric:
    """(2.4): P(|M_n| ≥ x⟨M⟩_n and c(a)⟨M⟩_n ≥ [M]_n + y) ≤ 2·exp(-x²y/(2a·c(a)²)).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The least excess of c(a)⟨M⟩_n over [M]_n, fixed in advance.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(predictable_ratio_bound(0.4, 100), 4)
    0.005
    """
    return gaussian_tail(x, _ratio_scale(y, a) * weight(a))


def predictable_ratio_radius(delta: Numeric, y: Numeric, a: Numeric = 1 / 3) -> Numeric:
    """The inverse of (2.4).

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The least excess of c(a)⟨M⟩_n over [M]_n, fixed in advance.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(predictable_ratio_radius(0.05, 100), 4)
    0.3136
    """
    return gaussian_radius(delta, _ratio_scale(y, a) * weight(a))


def moment_exponent(p: Numeric = 2) -> Numeric:
    """B_q of Theorem 2.3, which is p/(p + 1).

    Parameters
    ----------
    p
        The order of the moment, 2 or more.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> moment_exponent(3)
    0.75
    """
    p = checked("p", p, lambda v: v >= 2, "a finite number, 2 or more")
    return p / (p + 1)


def moment_bound(x: Numeric, p: Numeric = 2) -> Numeric:
    """(2.6), and (2.7) at p = 2, with B = `moment_exponent` and for any a > 1/8:

    P(|M_n| ≥ (x/√B)·√(a·S_n(a) + (E|M_n|^p)^(2/p))) ≤ B^(B/2)·x^-B·exp(-x²/2).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    p
        The order of the moment, 2 or more.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(moment_bound(2.5), 4)
    0.0208
    """
    b, x = moment_exponent(p), nonnegative("x", x)
    with np.errstate(divide="ignore", over="ignore"):
        return plain(np.exp(np.minimum(b * (np.log(b) / 2 - np.log(x)) - 0.5 * x * x, 0.0)))


def moment_radius(delta: Numeric, p: Numeric = 2) -> Numeric:
    """The ``x`` of `moment_bound` at ``delta``; the normalised |M_n| stays below x/√B.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    p
        The order of the moment, 2 or more.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(moment_radius(0.05), 4)
    2.1658
    """
    from scipy.special import wrightomega

    b = moment_exponent(p)
    return plain(np.sqrt(b * wrightomega(-2 / b * np.log(check_delta(delta)))))
