"""The bound from counts, as a certificate on the risk."""

from dataclasses import dataclass

from riskcert._numeric import Numeric
from riskcert.bounds import counts
from riskcert.bounds.base import Bound, Stats


@dataclass(frozen=True)
class Bernoulli(Bound):
    """A mixture of bets on the number of rows and the sum of their losses, at all steps at once.

    It holds for any loss in [0, 1], but treats each as a coin's toss, so it suits 0-1 losses. The
    order of the rows cannot change it.

    Attributes
    ----------
    name : str
        ``"bernoulli"``, its column.
    anytime : bool
        True.

    Examples
    --------
    >>> round(Bernoulli().upper(Stats(n=1000, mean=0.1), 0.05), 3)
    0.132
    """

    name = "bernoulli"
    anytime = True

    def upper(self, stats: Stats, delta: float) -> Numeric:
        return counts.upper(stats.n, stats.n * stats.mean, delta)
