"""Corollary 3.3 of Bercu and Touati. Both bounds hold at one n fixed in advance."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from riskcert._numeric import Numeric, checked, nonnegative, plain, sqrt, where, whole
from riskcert.bounds.base import Bound, Stats
from riskcert.martingale.weights import a_of, best_weight, check_a, weight

Choice: TypeAlias = float | Literal["best"]


def _check_moment(value: Numeric) -> Numeric:
    condition = "in [0, 1], as it refers to losses rescaled to [0, 1]"
    return checked("second_moment", value, lambda v: (v >= 0) & (v <= 1), condition)


def excess_risk_bound(
    n: Numeric, x: Numeric, second_moment: Numeric, a: Numeric = 1 / 3
) -> Numeric:
    """(3.29): a bound on P(R_n ≥ R̂_n + x), where ``second_moment`` is surely at least V_n.

    Parameters
    ----------
    n
        The number of rows.
    x
        The excess of R_n over the mean loss, on [0, 1].
    second_moment
        A number in [0, 1] that is surely at least V_n.
    a
        The paper's a, above 1/8.

    Returns
    -------
    float or ndarray
        The bound on the probability, at most 1.

    Examples
    --------
    >>> round(excess_risk_bound(1000, 0.05, second_moment=0.1), 4)
    0.0439
    """
    variance = check_a(a) * (1 + weight(a) * _check_moment(second_moment))
    with np.errstate(over="ignore"):
        return plain(np.exp(-whole("n", n) * np.square(nonnegative("x", x)) / (2 * variance)))


@dataclass(frozen=True)
class _Corollary(Bound):
    a: Choice = 1 / 3

    def __post_init__(self) -> None:
        if self.a != "best":
            condition = 'a finite number above 1/8, or "best"'
            object.__setattr__(self, "a", checked("a", self.a, lambda v: v > 1 / 8, condition))

    @cached_property
    def _weight(self) -> float:
        return float(weight(self.a))


@dataclass(frozen=True)
class BercuTouati31(_Corollary):
    """(3.31): R̂ + √(2a(1 + c(a)V_n)·log(1/δ)/n).

    V_n cannot be observed. In its place stands, in this order: an exact oracle's value;
    ``second_moment``, which the user knows to be at least V_n; the mean of the squared losses,
    where that is proved valid (a ≥ 1/4, or n ≥ 100·log(1/δ)); and otherwise 1.

    Parameters
    ----------
    a
        The paper's a, above 1/8, or ``"best"``.
    second_moment
        A number in [0, 1] that is surely at least V_n, if one is known.

    Examples
    --------
    >>> round(BercuTouati31().upper(Stats(n=100, mean=0.0, mean_square=1.0), 0.2), 4)
    0.1794
    """

    second_moment: float | None = None
    name = "bercu_touati_31"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.second_moment is not None:
            object.__setattr__(self, "second_moment", _check_moment(self.second_moment))

    def upper(self, stats: Stats, delta: float) -> Numeric:
        u = -math.log(delta) / stats.n
        if stats.second_moment is not None:
            moment = stats.second_moment
        elif self.second_moment is not None:
            moment = self.second_moment
        elif self.a != "best" and self.a >= 1 / 4:
            moment = stats.mean_square
        else:
            moment = where(u <= 0.01, stats.mean_square, 1.0)
        if self.a != "best":
            return stats.mean + sqrt(2 * self.a * u * (1 + self._weight * moment))
        c = best_weight(moment)
        return stats.mean + sqrt(2 * a_of(c) * u * (1 + c * moment))


@dataclass(frozen=True)
class BercuTouati32(_Corollary):
    """(3.32): the larger root R of (R - R̂)² = 2a(1 + c(a)R)·log(1/δ)/n.

    Parameters
    ----------
    a
        The paper's a, above 1/8, or ``"best"``.

    Examples
    --------
    >>> round(BercuTouati32().upper(Stats(n=100, mean=0.0), 0.2), 4)
    0.1149
    """

    name = "bercu_touati_32"

    def upper(self, stats: Stats, delta: float) -> Numeric:
        u = -math.log(delta) / stats.n

        def root(a: Numeric, c: Numeric) -> Numeric:
            b = 2 * a * u
            half = c * b / 2
            return stats.mean + half + sqrt(b * (1 + c * stats.mean) + half * half)

        if self.a != "best":
            return root(self.a, self._weight)
        # Each round is valid, and squares the distance to the minimum over a.
        risk = stats.mean + sqrt(u) / 2
        for _ in range(4):
            c = best_weight(risk)
            risk = root(a_of(c), c)
        return risk
