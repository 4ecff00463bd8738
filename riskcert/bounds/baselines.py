"""The bounds that the paper compares itself with, and Hoeffding's."""

import math
from dataclasses import dataclass

from riskcert._numeric import Numeric, log, sqrt
from riskcert.bounds.base import Bound, Stats


@dataclass(frozen=True)
class Hoeffding(Bound):
    """R̂ + √(log(1/δ)/2n), at one n fixed in advance.

    Attributes
    ----------
    name : str
        ``"hoeffding"``, its column.
    anytime : bool
        False.

    Examples
    --------
    >>> round(Hoeffding().upper(Stats(n=1000, mean=0.1), 0.05), 4)
    0.1387
    """

    name = "hoeffding"

    def upper(self, stats: Stats, delta: float) -> Numeric:
        return stats.mean + sqrt(-math.log(delta) / 2 / stats.n)


@dataclass(frozen=True)
class CesaBianchi2004(Bound):
    """R̂ + √(2·log(1/δ)/n), the first display of Remark 3.3, at one n fixed in advance.

    Attributes
    ----------
    name : str
        ``"cesa_bianchi_2004"``, its column.
    anytime : bool
        False.

    Examples
    --------
    >>> round(CesaBianchi2004().upper(Stats(n=1000, mean=0.1), 0.05), 4)
    0.1774
    """

    name = "cesa_bianchi_2004"

    def upper(self, stats: Stats, delta: float) -> Numeric:
        return stats.mean + sqrt(-2 * math.log(delta) / stats.n)


@dataclass(frozen=True)
class CesaBianchi2008(Bound):
    """(3.33): R̂ + 36u + 2√(R̂u) with u = log((nR̂ + 3)/δ)/n, at all steps at once.

    Attributes
    ----------
    name : str
        ``"cesa_bianchi_2008"``, its column.
    anytime : bool
        True.

    Examples
    --------
    >>> round(CesaBianchi2008().upper(Stats(n=1000, mean=0.1), 0.05), 4)
    0.4299
    """

    name = "cesa_bianchi_2008"
    anytime = True

    def upper(self, stats: Stats, delta: float) -> Numeric:
        u = (log(stats.n * stats.mean + 3) - math.log(delta)) / stats.n
        return stats.mean + 36 * u + 2 * sqrt(stats.mean * u)
