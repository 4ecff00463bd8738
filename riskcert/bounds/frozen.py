"""Bounds on the risk of one frozen model, from i.i.d. losses in [0, 1].

They are tighter than the certificates on R_n, and wrong for a model that is still learning.
"""

import math
from typing import NamedTuple

import numpy as np

from riskcert._numeric import Floats, Numeric, at_most, running_sum, shifted, sqrt

IID_ROWS = "the rows are independent, drawn from one distribution, and new to the model"


def _stake(variance: Numeric, rows: float, delta: float) -> Numeric:
    """Close to the bet that gives the narrowest bound after ``rows`` losses of this variance."""
    gaussian = sqrt(-2 * math.log(delta) / rows / variance)
    return at_most(gaussian / (1 + 0.8 * gaussian), 0.95)


class Wager(NamedTuple):
    """A bound that holds at all steps and is narrowest after about ``horizon`` losses.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    horizon
        The number of losses at which the bound should be narrowest.

    Attributes
    ----------
    upper : float
        The least bound so far.

    Examples
    --------
    >>> wager = Wager(0.05, horizon=1000)
    >>> for _ in range(10):
    ...     wager = wager.after(np.tile([1.0] + [0.0] * 9, 10))
    >>> round(wager.upper, 3)
    0.126
    """

    delta: float
    horizon: int
    n: int = 0
    total: float = 0.0
    squares: float = 0.0
    staked: float = 0.0
    paid: float = 0.0
    upper: float = 1.0

    @property
    def guess(self) -> float:
        return (self.total + 0.5) / (self.n + 1)

    @property
    def variance(self) -> float:
        return (self.squares + 0.5) / (self.n + 1) - self.guess**2

    def after(self, losses: Floats) -> "Wager":
        """The wager after more losses. The bet and the guess depend only on earlier ones.

        Parameters
        ----------
        losses
            The losses, on [0, 1], in a random order.

        Returns
        -------
        Wager
        """
        guess, stake = self.guess, _stake(self.variance, max(self.horizon, self.n), self.delta)
        staked = self.staked + stake * len(losses)
        wealth = float(np.log1p(stake * (guess - losses)).sum())
        paid = self.paid + stake * guess * len(losses) - wealth
        return self._replace(
            n=self.n + len(losses),
            total=self.total + float(losses.sum()),
            squares=self.squares + float(losses @ losses),
            staked=staked,
            paid=paid,
            upper=min(self.upper, (paid - math.log(self.delta)) / staked),
        )


def clopper_pearson(errors: int, n: int, delta: float) -> float:
    """The exact upper bound for ``errors`` ones among ``n`` i.i.d. 0-1 losses.

    Parameters
    ----------
    errors
        The number of ones.
    n
        The number of losses.
    delta
        The chance that the bound is wrong.

    Returns
    -------
    float

    Examples
    --------
    >>> round(clopper_pearson(0, 100, 0.05), 4)
    0.0295
    """
    from scipy.special import betainccinv

    return 1.0 if errors == n else float(betainccinv(errors + 1, n - errors, delta))


def betting_bound(losses: Floats, delta: float) -> float:
    """The upper bound from betting against each candidate mean, for one n fixed in advance.

    Parameters
    ----------
    losses
        The losses, on [0, 1], in a random order.
    delta
        The chance that the bound is wrong.

    Returns
    -------
    float

    Examples
    --------
    >>> round(betting_bound(np.tile([0.1, 0.3], 500), 0.05), 3)
    0.209
    """
    from scipy.optimize import brentq

    seen = np.arange(1, len(losses) + 1)
    guesses = shifted(0.5, running_sum(0.5, losses.copy()) / (seen + 1))
    variances = shifted(0.25, running_sum(0.25, (losses - guesses) ** 2) / (seen + 1))
    stakes = _stake(variances, len(losses), delta)

    def surplus(mean: float) -> float:
        return float(np.log1p(stakes * (mean - losses)).cumsum().max()) + math.log(delta)

    return 1.0 if surplus(1.0) <= 0 else min(float(brentq(surplus, 0, 1, xtol=1e-13)) + 1e-12, 1.0)
