"""The anytime certificate over all rows, when each is labelled with a known probability."""

import functools
import math
from bisect import bisect
from dataclasses import KW_ONLY, dataclass

import numpy as np

from riskcert._numeric import Floats, Numeric, at_most, checked, running_sum, shifted, where
from riskcert.bounds.base import Bound, State, Stats
from riskcert.bounds.planes import Planes, bets, one_sided_costs

# A saved run is only valid if it goes on with the same prior. For a falling floor, its log density
# is piecewise linear in the logit of bet/first floor, with its mode where scarce labels need it.
_LOGITS = np.linspace(-10, 6, 81)
_KNOTS = (
    (-10, -6, -4, -3, -2, -1, 0, 1, 2.5, 4, 6),
    (-10, -6, -3.3, -1.4, -0.2, 0, -0.8, -1.6, -3.2, -2.8, -3),
)
# For a fixed floor it is the default's, scaled to that floor, but this much of it is left unscaled
# in case no row comes near the floor.
_LOOSE = 0.25
_FLOORS_PER_OCTAVE = 4

# Bets that labels are fewer, or more, than stated: from a few labels missing to one in a thousand.
_SURPLUS_BETS = 2.0 ** np.arange(-10, 2)
# Of δ. A false finding takes a pass away, as other tests can, so it must be rare beside them.
_SURPLUS_SHARE = 0.1


def weighted_loss(loss: Numeric, probability: Numeric, guess: Numeric = 0.0) -> Numeric:
    """The value that a labelled row gives to `Weighted`. A row with no label gives ``guess``.

    Parameters
    ----------
    loss
        The row's loss, on [0, 1].
    probability
        The chance that the row had of being labelled.
    guess
        A guess of the loss on [0, 1], made before it was drawn whether the row is labelled.

    Returns
    -------
    float or ndarray
        guess + (loss - guess)/probability.

    Examples
    --------
    >>> weighted_loss(1.0, 0.25, guess=0.5)
    2.5
    """
    return guess + (loss - guess) / probability


def contradiction(surplus: float, variance: float, delta: float) -> str | None:
    """If the number of labels contradicts their stated probabilities, a sentence that says so.

    ``surplus`` is Σ(b - π) and ``variance`` is Σπ(1 - π), over all rows, where b is 1 if a row
    drew a label. If the probabilities are true, the chance of ever a sentence is below ``delta``.
    """
    bets = _SURPLUS_BETS
    log_wealth = bets * abs(surplus) - (np.expm1(bets) - bets) * variance
    goal = 2 * len(bets) / (_SURPLUS_SHARE * delta)  # each bet is made on both sides
    if np.logaddexp.reduce(log_wealth) < math.log(goal):
        return None
    if surplus > 0:
        return (
            f"The labels contradict their probabilities: there are {surplus:,.0f} more than those "
            "would give, so the bounds may be wrong. Leave out labels that were not drawn."
        )
    return (
        f"The labels contradict their probabilities: there are {-surplus:,.0f} fewer than those "
        "would give, so the bounds may be too low. Record each label that was drawn and never "
        "entered as unknown."
    )


@dataclass(frozen=True)
class Weighted(Bound):
    """The anytime bound on the values of `weighted_loss`; docs/proofs-labels.md has the proof.

    The state is V₂, V₃ and V₄, which add over workers, then the number and the sum of the values.
    The bound is narrower if `Stats.least_probability` says that no row came near the floor.

    Parameters
    ----------
    min_probability
        The floor: no row's chance of being labelled is below it.
    nonnegative
        Whether every guess is 0, so that no value is negative. The lower bound then needs no floor.
    first_floor
        If the floor starts above ``min_probability`` and falls as labels gather, where it starts.

    Examples
    --------
    One row in ten is labelled, and one label in twenty shows an error:

    >>> values = np.tile([weighted_loss(1.0, 0.1), *[0.0] * 199], 100)
    >>> bound = Weighted(0.1, nonnegative=True)
    >>> stats = Stats(len(values), values.mean(), state=bound.scan(bound.start(), values)[0])
    >>> print(f"{bound.lower(stats, 0.05):.3f} {bound.upper(stats, 0.05):.3f}")
    0.037 0.067
    """

    min_probability: float
    _: KW_ONLY
    nonnegative: bool = False
    first_floor: float | None = None

    name = "anytime"
    anytime = True
    assumes = (
        "each row is new to the model when it is scored, and is labelled by a coin of its own, "
        "with the probability that is stated for it; the rows may drift"
    )

    def __post_init__(self) -> None:
        condition = "above 0 and at most 1"
        least = checked(
            "min_probability", self.min_probability, lambda p: (p > 0) & (p <= 1), condition
        )
        object.__setattr__(self, "min_probability", least)
        if self.first_floor is not None:
            condition = "between min_probability and 1"
            checked("first_floor", self.first_floor, lambda p: (p >= least) & (p <= 1), condition)

    @functools.cached_property
    def floors(self) -> list[float]:
        """The values, in increasing order, to which the least probability is rounded down."""
        anchor, least = self.first_floor or self.min_probability, self.min_probability
        reach = math.ceil(-math.log2(least) * _FLOORS_PER_OCTAVE)
        grid = (anchor * 2 ** (j / _FLOORS_PER_OCTAVE) for j in range(-reach, reach))
        return sorted({least, 1.0, *(floor for floor in grid if least < floor < 1)})

    def prior(self) -> tuple[Floats, Floats]:
        """The bets on one unit of a value, and their log prior weights.

        Returns
        -------
        bets, log_weights : ndarray
        """
        if self.first_floor is not None:
            density = np.interp(_LOGITS, *_KNOTS)
            return self.first_floor / (1 + np.exp(-_LOGITS)), density - np.logaddexp.reduce(density)
        unit, log_prior, _ = bets()
        weights = log_prior + math.log1p(-_LOOSE), log_prior + math.log(_LOOSE)
        return np.concatenate([self.min_probability * unit, unit]), np.concatenate(weights)

    def start(self) -> State:
        return 0.0, 0.0, 0.0, 0.0, 0.0

    def step(self, state: State, loss: float) -> State:
        v2, v3, v4, count, total = state
        count += 1.0
        mean = (total + 0.5) / count
        error = loss - (0.0 if mean < 0.0 else 1.0 if mean > 1.0 else mean)
        square = error * error
        return v2 + square, v3 + square * error, v4 + square * square, count, total + loss

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        v2, v3, v4, count, total = state
        counts = np.arange(count + 1.0, count + 1.0 + len(losses))
        totals = running_sum(total, losses.copy())
        error = losses - ((shifted(total, totals) + 0.5) / counts).clip(0.0, 1.0)
        square = error * error
        v3, v4 = running_sum(v3, square * error), running_sum(v4, square * square)
        fields = running_sum(v2, square), v3, v4, counts, totals
        return tuple(float(field[-1]) for field in fields), fields[:3]

    def upper(self, stats: Stats, delta: float, halvings: int = 0) -> Numeric:
        """A value that the risk exceeds with probability at most ``delta``, at any step.

        Parameters
        ----------
        stats
            The values so far, at one step or at many.
        delta
            The chance that the bound is wrong.
        halvings
            The times that the weight of all rows so far was halved, and so V_p divided by 2^p.
            ``stats.n`` is then the total weight.

        Returns
        -------
        float or ndarray
        """
        return stats.mean + self._deviation(stats, delta, self._least(stats), 1, halvings) / stats.n

    def lower(self, stats: Stats, delta: float, halvings: int = 0) -> Numeric:
        """A value that the risk is below with probability at most ``delta``, at any step.

        Parameters
        ----------
        stats, delta, halvings
            As for `upper`.

        Returns
        -------
        float or ndarray
        """
        least = self._least(stats)
        if not self.nonnegative:
            return stats.mean - self._deviation(stats, delta, least, -1, halvings) / stats.n
        # No value can ruin a bet here, so every unit is valid. One suits small values, and one the
        # large values that have been seen.
        _, v3, v4 = stats.state[:3]
        suited = -at_most(-(v3 + 1.0) / (v4 + 1.0), -self.min_probability)
        small, large = (self._deviation(stats, delta, unit, -1, halvings) for unit in (1.0, suited))
        return stats.mean - where(small < large, small, large) / stats.n

    def _least(self, stats: Stats) -> Numeric:
        least = stats.least_probability
        if least is None:
            return self.min_probability
        lowest = least.min(initial=1.0) if isinstance(least, np.ndarray) else least
        if not lowest >= self.min_probability:
            raise ValueError(
                f"A row's probability, {lowest}, is below min_probability={self.min_probability}."
            )
        return least

    def _deviation(
        self, stats: Stats, delta: float, least: Numeric, side: int, halvings: int
    ) -> Numeric:
        v2, v3, v4 = stats.state[:3]
        # Tables are cut for whole values of log(1/δ), so that many shares of δ need few of them.
        level = -math.log(delta)
        cut = max(round(level), 1)

        def at(index: int, v2: Numeric, v3: Numeric, v4: Numeric) -> Numeric:
            floor = self.floors[index]
            table = _planes(self, cut, floor, side, halvings)
            if table is None:
                return v2 + math.inf
            read = table.deviations if isinstance(v2, np.ndarray) else table.deviation
            return read(v2 * floor**2, side * v3 * floor**3, v4 * floor**4, level - cut) / floor

        if not isinstance(least, np.ndarray):
            return at(bisect(self.floors, least) - 1, v2, v3, v4)
        indices = np.searchsorted(self.floors, least, "right") - 1
        deviations = np.empty(len(indices))
        for index in np.flatnonzero(np.bincount(indices)).tolist():
            steps = indices == index
            deviations[steps] = at(index, v2[steps], v3[steps], v4[steps])
        return deviations


@functools.lru_cache(maxsize=128)
def _planes(bound: Weighted, level: int, floor: float, side: int, halvings: int) -> Planes | None:
    """The table for values in units of 1/floor. Bets that such a value could ruin are given up."""
    stakes, log_prior = bound.prior()
    is_one_sided = side < 0 and bound.nonnegative and floor < 1
    kept = 2.0**halvings * stakes < (1.0 if is_one_sided else floor)
    if not kept.any():
        return None
    kappa = 2.0**halvings * stakes[kept] / floor
    costs = one_sided_costs(kappa, floor) if is_one_sided else None
    return Planes(math.exp(-level), kappa, log_prior[kept], side, costs)
