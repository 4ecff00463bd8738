"""Bounds on P(|θ̂_n - θ| ≥ x) that hold for every θ, at one n fixed in advance."""

import math
from collections.abc import Callable

import numpy as np

from riskcert._numeric import Numeric, check_delta, checked, nonnegative, plain, whole
from riskcert.bounds.bercu_touati import Choice
from riskcert.martingale.gaussian import gaussian_radius as _radius
from riskcert.martingale.gaussian import gaussian_tail
from riskcert.martingale.weights import a_of, weight

_SERIES = [(-1) ** k / math.factorial(k + 2) for k in reversed(range(8))]


def _curvature(w: Numeric) -> Numeric:
    """(w - 1 + exp(-w))/w². With w = log(1 + y), h(y) is this times w²·exp(w)."""
    large = np.maximum(w, 0.05)
    return np.where(w < 0.05, np.polyval(_SERIES, w), (large + np.expm1(-large)) / large**2)


def _solve(
    excess: Callable[..., Numeric], slope: Callable[..., Numeric], start: Numeric
) -> Numeric:
    """The w > 0 at which ``excess`` is 0. ``slope`` is its derivative in log w."""
    from scipy.optimize import newton

    def at(t: Numeric) -> Numeric:
        return start * np.exp(t)

    zeros = np.zeros_like(start)
    return at(newton(lambda t: excess(at(t)), zeros, lambda t: slope(at(t))) if zeros.size else 0)


def _log_root(x: Numeric) -> Numeric:
    """log(1 + y_x). Newton's method converges from above, where it starts."""
    x = np.maximum(x, 1e-300)
    return _solve(
        lambda w: w + np.log(_curvature(w)) + 2 * np.log(w / x),
        lambda w: 1 / _curvature(w),
        np.log1p(math.sqrt(2) * np.minimum(x, 1e300)) * (1 + np.minimum(x, 1)),
    )


def gaussian_root(x: Numeric) -> Numeric:
    """y_x of (3.3): the positive solution of (1 + y)·log(1 + y) - y = x².

    Parameters
    ----------
    x
        The size of the error θ̂_n - θ, 0 or more.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(gaussian_root(1), 4)
    1.7183
    """
    x = nonnegative("x", x)
    return plain(np.expm1(_log_root(x)) * (x > 0))


def gaussian_bound(n: Numeric, x: Numeric) -> Numeric:
    """(3.3): 2·exp(-nx²/(2(1 + y_x))), for Gaussian noise and X_0 ~ N(0, τ²) with τ ≥ σ.

    Parameters
    ----------
    n
        The number of steps.
    x
        The size of the error θ̂_n - θ, 0 or more.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(gaussian_bound(50, 1), 6)
    0.000203
    """
    return gaussian_tail(
        x, np.exp(_log_root(nonnegative("x", x)) / 2) / np.sqrt(whole("n", n) * 1.0)
    )


def simple_gaussian_bound(n: Numeric, x: Numeric) -> Numeric:
    """(3.3) with 2x in place of y_x, which needs x < 1/2.

    Parameters
    ----------
    n
        The number of steps.
    x
        The size of the error θ̂_n - θ, 0 or more.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(simple_gaussian_bound(1000, 0.1), 4)
    0.031
    """
    x = checked("x", x, lambda v: (v >= 0) & (v < 0.5), "at least 0 and below 1/2")
    return gaussian_tail(x, np.sqrt((1 + 2 * x) / whole("n", n)))


def gaussian_radius(n: Numeric, delta: Numeric) -> Numeric:
    """The inverse of (3.3).

    Parameters
    ----------
    n
        The number of steps.
    delta
        The chance that the bound is wrong.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(gaussian_radius(1000, 0.05), 4)
    0.0914
    """
    level = 2 * (math.log(2) - np.log(check_delta(delta))) / whole("n", n)
    w = _solve(
        lambda w: np.log(w * w * _curvature(w) / level),
        lambda w: -np.expm1(-w) / (w * _curvature(w)),
        np.maximum(np.sqrt(2 * level), level),
    )
    with np.errstate(over="ignore"):
        return plain(np.sqrt(level) * np.exp(w / 2))


def check_p(p: Numeric) -> Numeric:
    return checked("p", p, lambda v: (v > 0) & (v <= 0.5), "above 0 and at most 1/2")


def two_point_constant(a: Numeric, p: Numeric) -> Numeric:
    """d(a) of (3.5).

    Parameters
    ----------
    a
        The paper's a, above 1/8.
    p
        The chance of the noise's upper value, at most 1/2; q is 1 - p.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(two_point_constant(1 / 3, 1 / 3), 4)
    5.6889
    """
    p, c = check_p(p), weight(a)
    q = 1 - p
    return 4 * (q * (q + p * c)) ** 2 / (p * (p + q * c))


def best_a(p: Numeric) -> Numeric:
    """The a that minimises a·d(a), and with it (3.4).

    Parameters
    ----------
    p
        The chance of the noise's upper value, at most 1/2; q is 1 - p.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(best_a(1 / 3), 2)
    0.22
    """
    from scipy.optimize import brentq

    def slope(log_c: float, p: float) -> float:
        """The derivative of log(a·d) in c."""
        c, q = math.exp(log_c), 1 - p
        return 2 * p / (q + p * c) - q / (p + q * c) - (3 * c + 2) / (c * (c + 1) * (c + 2))

    def best_weight(p: float) -> float:
        # Past c = e^30, a is 1/8 to rounding; any a above 1/8 is valid.
        return math.exp(brentq(slope, 0, 30, args=(p,)) if slope(30, p) > 0 else 30)

    return plain(a_of(np.vectorize(best_weight, otypes=[float])(check_p(p))))


def _reach(p: Numeric, a: Choice | Numeric) -> Numeric:
    """√(a·d(a)), the largest x that (3.4) covers."""
    a = best_a(p) if isinstance(a, str) and a == "best" else a
    return np.sqrt(two_point_constant(a, p) * a)


def two_point_bound(n: Numeric, x: Numeric, p: Numeric, a: Choice | Numeric = "best") -> Numeric:
    """(3.4): 2·exp(-np²x²/(a·d(a))), for noise that is 2q with probability p, else -2p.

    It needs |X_0| ≥ 2p and x ≤ √(a·d(a)). With ``a="best"`` it uses the best a that covers x.

    Parameters
    ----------
    n
        The number of steps.
    x
        The size of the error θ̂_n - θ, 0 or more.
    p
        The chance of the noise's upper value, at most 1/2; q is 1 - p.
    a
        The paper's a, above 1/8, or ``"best"``.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(two_point_bound(1000, 0.3, p=1 / 3), 4)
    0.0039
    """
    reach = _reach(p, a)
    if isinstance(a, str):
        reach = np.maximum(reach, nonnegative("x", x))
    limit = f" = {float(reach):.6g}" if np.ndim(reach) == 0 else ""
    # The allowance is for rounding: x = 1 is inside the range at p = 1/2, a = 1/3.
    checked("x", x, lambda v: v <= reach * (1 + 1e-14), f"at most sqrt(a*d(a)){limit}")
    return gaussian_tail(x, reach / (check_p(p) * np.sqrt(2.0 * whole("n", n))))


def two_point_radius(
    n: Numeric, delta: Numeric, p: Numeric, a: Choice | Numeric = "best"
) -> Numeric:
    """The inverse of (3.4), which exists once n ≥ log(2/δ)/p².

    Parameters
    ----------
    n
        The number of steps.
    delta
        The chance that the bound is wrong.
    p
        The chance of the noise's upper value, at most 1/2; q is 1 - p.
    a
        The paper's a, above 1/8, or ``"best"``.

    Returns
    -------
    float or ndarray
        The ``x`` at which the bound equals ``delta``.

    Examples
    --------
    >>> round(two_point_radius(1000, 0.05, p=1 / 3), 4)
    0.2304
    """
    reach, p = _reach(p, a), check_p(p)
    least = np.log(2 / check_delta(delta)) / p**2
    condition = f"at least log(2/delta)/p^2 = {np.max(least):.6g} for (3.4) to give an interval"
    n = checked("n", whole("n", n), lambda v: v >= least, condition)
    return _radius(delta, reach / (p * np.sqrt(2.0 * n)))
