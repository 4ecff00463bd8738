"""The default certificate: valid at all steps at once, and narrow when the losses are steady."""

from dataclasses import dataclass

import numpy as np

from riskcert._numeric import Floats, Numeric, running_sum, running_sums, shifted
from riskcert.bounds.base import Bound, State, Stats
from riskcert.bounds.planes import planes

VERSION = 1
"""Names the guess and the prior. A saved run is only valid if it goes on with the same ones."""


def deviation(
    delta: float, v2: Numeric, v3: Numeric, v4: Numeric, extra: Numeric = 0.0, halvings: int = 0
) -> Numeric:
    """An upper bound on M_n from the sums V_p of the guesses' errors.

    Parameters
    ----------
    delta
        The chance that the bound is wrong.
    v2
        The sum of the errors' squares.
    v3
        The sum of their cubes.
    v4
        The sum of their fourth powers.
    extra
        Makes the chance of being wrong δ·exp(-extra), with the table that is cut for δ.
    halvings
        The times that all errors so far were halved, and so V_p divided by 2^p.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> round(deviation(0.05, 90.0, 72.0, 66.0), 1)
    30.3
    """
    table = planes(delta, halvings)
    return (table.deviations if isinstance(v2, np.ndarray) else table.deviation)(v2, v3, v4, extra)


@dataclass(frozen=True)
class Anytime(Bound):
    """A mixture of bets against a guess of each loss; docs/proofs.md has the proof.

    The guess starts from the mean of the past losses, weighted by their index, and moves towards
    the last loss as far as that has paid so far. The state is V₂, V₃ and V₄, the sums of powers of
    the guesses' errors, then what the next guess is made from.

    Attributes
    ----------
    name : str
        ``"anytime"``, its column.
    anytime : bool
        True.

    Examples
    --------
    >>> bound, losses = Anytime(), np.tile([1.0] + [0.0] * 9, 100)
    >>> stats = Stats(n=1000, mean=0.1, state=bound.scan(bound.start(), losses)[0])
    >>> round(bound.lower(stats, 0.05), 3), round(bound.upper(stats, 0.05), 3)
    (0.073, 0.13)
    """

    name = "anytime"
    anytime = True

    def start(self) -> State:
        # A weight of 6 on the value 1/2, and a ridge of 1/4 on the pull towards the last loss.
        return 0.0, 0.0, 0.0, 3.0, 3.0, 0.5, 0.0, 0.25

    def step(self, state: State, loss: float) -> State:
        v2, v3, v4, index, weighted, last, agreement, spread = state
        following = index + 1.0
        mean = weighted / (0.5 * index * following)
        lead = last - mean
        surprise = error = loss - mean
        if agreement > 0.0:
            error -= lead * (agreement / spread if agreement < spread else 1.0)
        square = error * error
        return (
            v2 + square,
            v3 + square * error,
            v4 + square * square,
            following,
            weighted + following * loss,
            loss,
            agreement + lead * surprise,
            spread + lead * lead,
        )

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        v2, v3, v4, index, weighted, last, agreement, spread = state
        following = np.arange(index + 1.0, index + 1.0 + len(losses))
        sums = running_sum(weighted, following * losses)
        mean = shifted(weighted, sums) / (0.5 * (following - 1.0) * following)
        lead = shifted(last, losses) - mean
        surprise = losses - mean
        agreements, spreads = running_sums((agreement, spread), lead * surprise, lead * lead)
        error = surprise - lead * shifted(agreement / spread, agreements / spreads).clip(0.0, 1.0)
        square = error * error
        v3, v4 = running_sums((v3, v4), square * error, square * square)
        fields = running_sum(v2, square), v3, v4, following, sums, losses, agreements, spreads
        return tuple(float(field[-1]) for field in fields), fields[:3]

    def upper(self, stats: Stats, delta: float) -> Numeric:
        return stats.mean + deviation(delta, *stats.state[:3]) / stats.n

    def lower(self, stats: Stats, delta: float) -> Numeric:
        """The upper bound for 1 - loss, mirrored: there the errors, and so V₃, change sign.

        Parameters
        ----------
        stats
            The losses so far, at one step or at many.
        delta
            The chance that the bound is wrong.

        Returns
        -------
        float or ndarray
        """
        v2, v3, v4 = stats.state[:3]
        return stats.mean - deviation(delta, v2, -v3, v4) / stats.n
