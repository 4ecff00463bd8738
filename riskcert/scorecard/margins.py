"""The margin that the sums V₂, V₃ and V₄ give, at any level."""

import functools
import math

import numpy as np

from riskcert.bounds.planes import Planes

# The prior is flatter than a monitor's, as one card's lines range from dozens of rows to millions.
_LOGITS = np.linspace(-14, 5, 64)
_DENSITY = np.interp(
    _LOGITS, (-14, -9, -6, -4, -3.2, 0, 1, 3, 5), (-10, -7, -3.6, -0.9, 0, 0, -0.6, -2.4, -4.5)
)
BETS = 1 / (1 + np.exp(-_LOGITS))
LOG_PRIOR = _DENSITY - np.logaddexp.reduce(_DENSITY)

MOST_HALVINGS = 19
"""After one more, no bet would be left."""


@functools.lru_cache(maxsize=64)
def _planes(level: float, halvings: int, skew: int) -> Planes:
    """Each time that all past errors are halved, a bet doubles, and is given up if it reaches 1."""
    bets = BETS * 2.0**halvings
    return Planes(math.exp(-level), bets[bets < 1], LOG_PRIOR[bets < 1], skew)


def margin(level: float, v2: float, v3: float, v4: float, halvings: int = 0) -> float:
    """A bound on M_n at all steps that fails with probability at most exp(-level)."""
    # A table of planes serves any level, and loses under 1% at one this near to its own.
    near = min(4 * 1.5 ** round(math.log(max(level, 1.0) / 4, 1.5)), 600.0)
    return _planes(near, halvings, -1 if v3 < 0 else 1).deviation(v2, v3, v4, level - near)
