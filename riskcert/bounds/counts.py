"""Anytime bounds on a rate, from the number of rows and the sum of their values alone.

For values in [0, 1] whose conditional means average R, exp(-λS)/(1 - R(1 - exp(-λ)))^n lies under
a supermartingale, whatever the drift. The upper bound is the R at which a fixed mixture over λ
reaches 1/δ. No guess is made, so order, batches and partitions cannot change it.
docs/proofs-scorecard.md has the proof.

``n``, ``total``, ``target`` and ``delta`` are numbers, or arrays that broadcast together. Each
side is wrong, at any step, with probability at most ``delta``. ``halvings`` is how often the
weight of all rows so far was halved; ``n`` and ``total`` are then weighted sums.
"""

import functools

import numpy as np

from riskcert._numeric import Floats, Numeric, plain

# The prior over log λ is flat where lines of dozens to thousands of rows bet, and thins out towards
# the tiny bets of billions of rows. A saved run is only valid if it goes on with the same prior.
_LOG_BETS = np.linspace(-14, 2.5, 56)
_DENSITY = np.interp(
    _LOG_BETS, (-14, -9, -6, -4, -3.2, 0.2, 1.3, 2.5), (-9.5, -6.5, -3.2, -0.7, 0, 0, -0.7, -1.5)
)
_LOG_PRIOR = _DENSITY - np.logaddexp.reduce(_DENSITY)

# Beyond this, exp(-λ) is lost beside 1 in a float.
_LARGEST_BET = 30.0
# Every step is a valid bound. After two, the margin is within 0.4% of the exact one.
_NEWTON_STEPS = 2


@functools.lru_cache(maxsize=32)
def prior(halvings: int = 0) -> tuple[Floats, Floats, Floats]:
    """The bets λ, their log prior weights, and 1 - exp(-λ). Each halving doubles every bet."""
    bets = np.exp(_LOG_BETS) * 2.0**halvings
    kept = bets < _LARGEST_BET
    return bets[kept], _LOG_PRIOR[kept], -np.expm1(-bets[kept])


def _beside_bets(value: Numeric) -> Floats:
    return np.asarray(value, float)[..., None]


def upper(n: Numeric, total: Numeric, delta: Numeric, halvings: int = 0) -> Numeric:
    """A value that the rate is above with probability at most ``delta``. With no rows, 1.

    Examples
    --------
    >>> round(upper(1000, 100, 0.05), 3)
    0.132
    """
    bets, log_prior, stakes = prior(halvings)
    rows = np.maximum(_beside_bets(n), 1e-9)
    # What each bet must still earn for the mixture to reach 1/δ by it alone.
    debts = bets * _beside_bets(total) - log_prior - np.log(_beside_bets(delta))
    return root(rows, debts, stakes)


def root(rows: Floats, debts: Floats, stakes: Floats) -> Numeric:
    """The rate at which exp(-debt)/(1 - stake·rate)^rows, summed over the last axis, reaches 1."""
    rate = (-np.expm1(-debts / rows) / stakes).min(axis=-1, keepdims=True, initial=1.0)

    # The mixture's log is convex and rises with the rate, so Newton's steps stay above its root.
    for _ in range(_NEWTON_STEPS):
        lost = rate * stakes
        wealth = np.exp(-rows * np.log1p(-lost) - debts)
        mixture = wealth.sum(axis=-1, keepdims=True)
        slope = rows * (wealth * stakes / (1.0 - lost)).sum(axis=-1, keepdims=True)
        rate = rate - mixture * np.log(np.maximum(mixture, 1.0)) / np.maximum(slope, 1e-300)
    return plain(rate[..., 0])


def lower(n: Numeric, total: Numeric, delta: Numeric, halvings: int = 0) -> Numeric:
    """A value that the rate is below with probability at most ``delta``. With no rows, 0."""
    return 1.0 - upper(n, np.subtract(n, total), delta, halvings)


def is_below(
    n: Numeric, total: Numeric, target: Numeric, delta: Numeric, halvings: int = 0
) -> Numeric:
    """Whether the rows show that the rate is below ``target``: one evaluation, and no root."""
    bets, log_prior, stakes = prior(halvings)
    earned = -_beside_bets(n) * np.log1p(-_beside_bets(target) * stakes)
    log_wealth = log_prior + earned - bets * _beside_bets(total) + np.log(_beside_bets(delta))
    # One bet that reaches 1/δ settles it, so capping each there only averts an overflow.
    shown = np.exp(np.minimum(log_wealth, 0.0)).sum(axis=-1) >= 1.0
    return shown if shown.ndim else bool(shown)
