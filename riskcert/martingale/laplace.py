"""(2.3) and (2.5), which take a Laplace transform and are minimised over Hölder's p.

``laplace(t)`` is E[exp(-t·Z)] for t > 0, or any upper bound on it, and is called with one float
at a time. With ``log=True`` it returns the logarithm, which does not underflow.
"""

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
    """(2.3): a bound on P(|M_n| ≥ x·S_n(a)), from the Laplace transform of S_n(a)."""
    return _tail(x, check_a(a), _logarithm(laplace, log))


def laplace_ratio_radius(
    delta: Numeric, laplace: Laplace, a: Numeric = 1 / 3, *, log: bool = False
) -> Numeric:
    """The inverse of (2.3); infinite if the bound never falls to ``delta``."""
    return _radius(delta, check_a(a), _logarithm(laplace, log))


def _predictable_variance(y: Numeric, a: Numeric) -> Numeric:
    return hermite_coefficient(a) * (1 + positive("y", y))


def laplace_predictable_bound(
    x: Numeric, y: Numeric, laplace: Laplace, a: Numeric = 1 / 3, *, log: bool = False
) -> Numeric:
    """(2.5): a bound on P(|M_n| ≥ x⟨M⟩_n and [M]_n ≤ c(a)·y·⟨M⟩_n), from ⟨M⟩_n's transform."""
    return _tail(x, _predictable_variance(y, a), _logarithm(laplace, log))


def laplace_predictable_radius(
    delta: Numeric, y: Numeric, laplace: Laplace, a: Numeric = 1 / 3, *, log: bool = False
) -> Numeric:
    """The inverse of (2.5); infinite if the bound never falls to ``delta``."""
    return _radius(delta, _predictable_variance(y, a), _logarithm(laplace, log))
