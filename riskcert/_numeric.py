"""Arithmetic and argument checks that take a number or an array alike.

NumPy's functions cost about a microsecond on a plain float, more than a whole update, so
formulas that are read at every step go through these.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskcert._warnings import warn_at_call

Numeric: TypeAlias = Any
"""A number or an array of numbers; results have the shape of the arguments."""
Floats: TypeAlias = NDArray[np.float64]


def sqrt(x: Numeric) -> Numeric:
    return math.sqrt(x) if type(x) is float else np.sqrt(x)


def log(x: Numeric) -> Numeric:
    return math.log(x) if type(x) is float else np.log(x)


def where(condition: Numeric, x: Numeric, y: Numeric) -> Numeric:
    if type(condition) is bool:
        return x if condition else y
    return np.where(condition, x, y)


def at_most(x: Numeric, top: float) -> Numeric:
    """Cap ``x`` at ``top``. NaN becomes ``top``, which for an upper bound claims nothing."""
    if type(x) is float:
        return x if x < top else top
    return np.fmin(x, top)


def running_sum(start: float, terms: Floats) -> Floats:
    """Partial sums from ``start``, rounded exactly as a Python loop's. Overwrites ``terms``."""
    terms[0] += start
    return np.add.accumulate(terms, out=terms)


def running_sums(
    starts: tuple[float, float], first: Floats, second: Floats
) -> tuple[Floats, Floats]:
    """Two of `running_sum`. As one complex sum they round the same, and take half the time."""
    both = np.empty(len(first), complex)
    both.real, both.imag = first, second
    both[0] += complex(*starts)
    np.add.accumulate(both, out=both)
    return both.real, both.imag


def shifted(first: float, values: Floats) -> Floats:
    """What ``values`` held one step earlier."""
    return np.concatenate(((first,), values[:-1]))


def sums_before(ends: Floats, positions: Floats, amounts: Floats) -> Floats:
    """For each of ``ends``, the sum of the columns of ``amounts`` whose position is below it."""
    order = positions.argsort()
    sums = np.pad(amounts[:, order], ((0, 0), (1, 0))).cumsum(axis=1)
    return sums[:, positions[order].searchsorted(ends)]


def plain(x: Numeric) -> Numeric:
    """A Python float for a single number, and any other array as it is."""
    return float(x) if np.ndim(x) == 0 else x


def checked(name: str, value: Numeric, holds: Callable[[Floats], Any], condition: str) -> Numeric:
    """``value`` as floats, or a ``ValueError`` that names the first entry out of condition."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be {condition}; got {value!r}.")
    array = array.astype(float, copy=False)
    good = np.isfinite(array) & holds(array)
    if not good.all():
        culprit = np.broadcast_to(np.asarray(value), good.shape)[~good][0]
        raise ValueError(f"{name} must be {condition}; got {culprit}.")
    return plain(array)


def finite(name: str, value: Numeric) -> Numeric:
    return checked(name, value, lambda _: True, "a finite number")


def positive(name: str, value: Numeric) -> Numeric:
    return checked(name, value, lambda v: v > 0, "a finite number above 0")


def nonnegative(name: str, value: Numeric) -> Numeric:
    return checked(name, value, lambda v: v >= 0, "a finite number, 0 or more")


def whole(name: str, value: Numeric, least: int = 1) -> Numeric:
    condition = f"a whole number, {least} or more"
    result = checked(name, value, lambda v: (v >= least) & (v == np.floor(v)), condition)
    return int(result) if type(result) is float else result


def check_delta(delta: Numeric) -> Numeric:
    condition = "above 0 and below 1 (the chance that the bound is wrong, such as 0.05)"
    return checked("delta", delta, lambda d: (d > 0) & (d < 1), condition)


def chosen_delta(given: Any) -> float:
    """A certificate's delta. One above a half was probably meant as the confidence."""
    delta = float(check_delta(given))
    if delta > 0.5:
        message = f"delta={delta:g} is the chance of being wrong, not the confidence."
        warn_at_call(f"{message} Did you mean {1 - delta:g}?")
    return delta


def check_target(name: str, risk: Any, loss_range: tuple[float, float]) -> float:
    """A target above the range would be met at once, as when 5 is typed for 5%."""
    condition = f"a risk in the loss's units, at most {loss_range[1]:g}"
    return float(checked(name, risk, lambda r: r <= loss_range[1], condition))


def check_range(loss_range: Any) -> tuple[float, float]:
    try:
        low, high = map(float, loss_range)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise ValueError(
            f"loss_range must be two finite numbers (low, high) with low < high; got "
            f"{loss_range!r}. Cap an unbounded loss, as losses.Absolute(cap) does."
        )
    return low, high
