"""The empirical Bernstein bound of Howard, Ramdas, McAuliffe and Sekhon (2021).

Let M be the sum of the risks minus the losses, and V the sum of each loss's squared distance from
the mean before it. For each λ in [0, 1), (1 - λ)^V exp(λ(M + V)) lies under a supermartingale.
Mixed over a truncated gamma density with a parameter ρ, that is I(V + ρ, M + V + ρ)/I(ρ, ρ), where

    I(a, x) = ∫ (1 - λ)^(a - 1) exp(λx) dλ, from 0 to 1.

The bound on M is where the mixture reaches 1/δ. docs/proofs.md has the proof.
"""

import math
from dataclasses import dataclass

import numpy as np

from riskcert._numeric import Floats, Numeric, plain, positive, running_sum, shifted
from riskcert.bounds.base import Bound, State, Stats

_FIRST_GUESS = 0.5
# The rule for ρ needs δ < 1/2. Any ρ gives a valid bound, so a larger δ borrows this one's.
_LARGEST_TUNED_DELTA = 0.499
# Each step is a valid bound, and this many give seven digits from the start in `_boundary`.
_NEWTON_STEPS = 4


def _log_integral(a: Numeric, x: Numeric) -> Numeric:
    """log I(a, x), through the incomplete gamma function."""
    from scipy.special import gammainc, gammaln  # slow to load, and most programs never need it

    return x - a * np.log(x) + gammaln(a) + np.log(gammainc(a, x))


def _rho(v_opt: float, delta: float) -> float:
    """The ρ that makes the normal mixture's one-sided boundary about lowest at V = ``v_opt``."""
    level = -2 * math.log(2 * min(delta, _LARGEST_TUNED_DELTA))
    return v_opt / (level + math.log1p(level))


def _boundary(variation: Numeric, rho: float, delta: float) -> Numeric:
    """The M at which the mixture reaches 1/δ."""
    a = variation + rho
    goal = _log_integral(rho, rho) - math.log(delta)
    level = 0.5 * np.log(a / rho) - math.log(delta)
    x = a + np.sqrt(2 * a * level) + level

    # log I is convex and rises with x, so after one step Newton's method stays above the root.
    for _ in range(_NEWTON_STEPS):
        log_integral = _log_integral(a, x)
        slope = (x - a + np.exp(-log_integral)) / x
        x = x - (log_integral - goal) / slope
    return plain(x - a)


@dataclass(frozen=True)
class EmpiricalBernstein(Bound):
    """Howard, Ramdas, McAuliffe and Sekhon's gamma-exponential mixture, at all steps at once.

    Its state is V, the number of rows and the sum of their losses.

    Parameters
    ----------
    v_opt
        The V at which the bound is to be tightest: about the losses' variance, on the scale from
        0 to 1, times the number of rows of interest. Choose it before seeing them.

    Examples
    --------
    >>> bound, losses = EmpiricalBernstein(), np.tile([1.0] + [0.0] * 9, 100)
    >>> stats = Stats(n=1000, mean=0.1, state=bound.scan(bound.start(), losses)[0])
    >>> round(bound.upper(stats, 0.05), 3)
    0.129
    """

    v_opt: float = 100.0

    name = "empirical_bernstein"
    anytime = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "v_opt", float(positive("v_opt", self.v_opt)))

    def start(self) -> State:
        return 0.0, 0.0, 0.0

    def step(self, state: State, loss: float) -> State:
        variation, n, total = state
        error = loss - (total / n if n else _FIRST_GUESS)
        return variation + error * error, n + 1.0, total + loss

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        variation, n, total = state
        counts = np.arange(n + 1.0, n + 1.0 + len(losses))
        totals = running_sum(total, losses.copy())
        errors = losses - shifted(total / n if n else _FIRST_GUESS, totals / counts)
        variations = running_sum(variation, errors * errors)
        return (float(variations[-1]), float(counts[-1]), float(totals[-1])), (variations,)

    def upper(self, stats: Stats, delta: float) -> Numeric:
        return stats.mean + _boundary(stats.state[0], _rho(self.v_opt, delta), delta) / stats.n
