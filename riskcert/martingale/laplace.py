"""(2.3) and (2.5), which take a Laplace transform and are minimised over Hölder's p."""

import math
import sys
from collections.abc import Callable

import numpy as np

from riskcert._numeric import Numeric, check_delta, nonnegative, plain, positive
from riskcert.martingale.weights import check_a, hermite_coefficient

Laplace = Callable[[float], float]
_GRID = np.arange(-20.0, 21.0)


def _logarithm(laplace: Laplace, is_log: bool) -> Laplace:
    def logarithm(t: float) -> float:
        value = float(laplace(t))
        if not (value <= 1e-9 if is_log else 0 <= value <= 1 + 1e-9):
            expected = "log E[exp(-t·Z)], at most 0" if is_log else "E[exp(-t·Z)], in [0, 1]"
            raise ValueError(f"laplace({t:g}) returned {value}; it must return {expected}.")
        # An underflow to 0 must not pass for a tail of 0.
        return min(value if is_log else math.log(max(value, sys.float_info.min)), 0.0)

    return logarithm


def _minimum(function: Laplace, centre: float = 0.0) -> float:
    """The least value found on a logarithmic scale. Every value tried is a valid answer."""
    from scipy.optimize import minimize_scalar

    values = [function(math.exp(centre + v)) for v in _GRID]
    best = centre + _GRID[int(np.argmin(values))]
    with np.errstate(all="ignore"):
        refined = minimize_scalar(lambda v: function(math.exp(v)), bounds=(best - 1, best + 1))
    return min(*values, float(refined.fun))


def _tail(x: Numeric, variance: Numeric, logarithm: Laplace) -> Numeric:
    def one(x: float, variance: float) -> float:
        rate = min(x * x / (2 * variance), 1e290)
        if rate == 0:
            return 1.0
        return min(2 * math.exp(_minimum(lambda s: logarithm(s * rate) / (1 + s))), 1.0)

    return plain(np.vectorize(one, otypes=[float])(nonnegative("x", x), variance))


def _radius(delta: Numeric, variance: Numeric, logarithm: Laplace) -> Numeric:
    def one(delta: float, variance: float) -> float:
        level = math.log(2 / delta)

        def rate(t: float) -> float:
            # With t = (p - 1)·rate, the bound equals delta at p = -logarithm(t) / level.
            p = -logarithm(t) / level
            return t / (p - 1) if 1 < p < math.inf else math.inf

        centre = next((v for v in range(-600, 600, 5) if rate(math.exp(v)) < math.inf), None)
        return math.inf if centre is None else math.sqrt(2 * variance * _minimum(rate, centre + 10))

    return plain(np.vectorize(one, otypes=[float])(check_delta(delta), variance))


def laplace_ratio_bound(
    x: Numeric, laplace: Laplace, a: Numeric = 1 / 3, *, log: bool = False
) -> Numeric:
    """(2.3): a bound on P(|M_n| ≥ x·S_n(a)), from the Laplace transform of S_n(a).

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    laplace
        A function from one float t > 0 to E[exp(-t·S_n(a))], or to an upper bound on it.
    a
        The paper's a, above 1/8.
    log
        Whether ``laplace`` returns the logarithm, which does not underflow.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(laplace_ratio_bound(0.5, lambda t: (1 + t) ** -40), 4)
    0.001
    """
    return _tail(x, check_a(a), _logarithm(laplace, log))


def laplace_ratio_radius(
    delta: Numeric, laplace: Laplace, a: Numeric = 1 / 3, *, log: bool = False
) -> Numeric:
    """The inverse of (2.3); infinite if the bound never falls to ``delta``.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    laplace
        A function from one float t > 0 to E[exp(-t·S_n(a))], or to an upper bound on it.
    a
        The paper's a, above 1/8.
    log
        Whether ``laplace`` returns the logarithm, which does not underflow.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(laplace_ratio_radius(0.05, lambda t: (1 + t) ** -40), 4)
    0.3125
    """
    return _radius(delta, check_a(a), _logarithm(laplace, log))


def _predictable_variance(y: Numeric, a: Numeric) -> Numeric:
    return hermite_coefficient(a) * (1 + positive("y", y))


def laplace_predictable_bound(
    x: Numeric, y: Numeric, laplace: Laplace, a: Numeric = 1 / 3, *, log: bool = False
) -> Numeric:
    """(2.5): a bound on P(|M_n| ≥ x⟨M⟩_n and [M]_n ≤ c(a)·y·⟨M⟩_n), from ⟨M⟩_n's transform.

    Parameters
    ----------
    x
        The size of the deviation, 0 or more.
    y
        The limit on [M]_n/(c(a)⟨M⟩_n), fixed in advance.
    laplace
        A function from one float t > 0 to E[exp(-t·⟨M⟩_n)], or to an upper bound on it.
    a
        The paper's a, above 1/8.
    log
        Whether ``laplace`` returns the logarithm, which does not underflow.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(laplace_predictable_bound(1.0, 1, lambda t: (1 + t) ** -40), 4)
    0.001
    """
    return _tail(x, _predictable_variance(y, a), _logarithm(laplace, log))


def laplace_predictable_radius(
    delta: Numeric, y: Numeric, laplace: Laplace, a: Numeric = 1 / 3, *, log: bool = False
) -> Numeric:
    """The inverse of (2.5); infinite if the bound never falls to ``delta``.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    y
        The limit on [M]_n/(c(a)⟨M⟩_n), fixed in advance.
    laplace
        A function from one float t > 0 to E[exp(-t·⟨M⟩_n)], or to an upper bound on it.
    a
        The paper's a, above 1/8.
    log
        Whether ``laplace`` returns the logarithm, which does not underflow.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(laplace_predictable_radius(0.05, 1, lambda t: (1 + t) ** -40), 4)
    0.6249
    """
    return _radius(delta, _predictable_variance(y, a), _logarithm(laplace, log))
