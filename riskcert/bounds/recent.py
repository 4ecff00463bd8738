"""Certificates on the most recent rows, under any drift.

The stream is cut into hops, by count or by time. A bound starts afresh at each, with a share of δ
that is fixed beforehand, so all windows hold at once. docs/proofs.md has the proofs.
"""

import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from riskcert._numeric import Floats, Numeric, log, running_sum, sums_before, where, whole
from riskcert.bounds import any_order
from riskcert.bounds.anytime import deviation
from riskcert.bounds.base import Bound, State, Stats

HOPS = 32  # starts per window
_MEMORY = 8  # hops whose mean loss is the next hop's guess
_POOLS = (4, 12, 48, 256)  # numbers of starts that may pool their shares of δ
_CREDITS = tuple(map(math.log, _POOLS))
_LEAST_GAIN = 0.4  # other sums may be read from a plane that fits them a little worse


def _cost(early: Any, late: Any) -> Numeric:
    """The most that the rows between two marks can add to the bound on the total risk."""
    return (late[0] - early[0]) + (late[1] - early[1]) + 5.0 * (late[3] - early[3])


def _origin(marks: Any, last: int) -> Any:
    """The mark from which the best pool that ends at ``marks[last]`` counts, with its credit."""
    origin, gain = marks[last], _LEAST_GAIN
    for size, credit in zip(_POOLS, _CREDITS, strict=True):
        if size > last + 1:
            break
        first = marks[last + 1 - size]
        cost = _cost(first, marks[last])
        if cost > _CREDITS[-1]:
            break
        if credit - cost > gain:
            origin, gain = (first[0] + credit, *first[1:]), credit - cost
    return origin


def _origins(marks: Floats, lasts: Numeric) -> Numeric:
    """`_origin` for each of ``lasts``, which ascend. The marks are the columns."""
    ends = np.arange(lasts[0], lasts[-1] + 1)
    late = origins = marks[:, ends]
    gains = np.full(len(ends), _LEAST_GAIN)
    for size, credit in zip(_POOLS, _CREDITS, strict=True):
        first = marks.take(ends + 1 - size, axis=1, mode="clip")
        gain = np.where(size > ends + 1, 0.0, credit - _cost(first, late))
        first[0] += credit
        origins, gains = np.where(gain > gains, first, origins), np.maximum(gain, gains)
    return origins.take(lasts - lasts[0], axis=1)


@dataclass(frozen=True)
class Recent(Bound):
    """The average risk over the last ``window`` rows, at all steps at once.

    A fresh anytime bound starts at every hop of window/32 rows, the j-th with δ/(j(j+1)). Each
    that started before the window bounds the window's total risk, as risks are not negative.
    The last of them is read, or the last few together if hardly any loss lies between them.

    The state is four sums since the first start that is read (the losses, less the credit for
    pooling, then V₂, V₃ and V₄), the number of losses, the sums since row 0, and their values at
    the latest hops, which are called marks.

    Parameters
    ----------
    window
        The number of rows.

    Examples
    --------
    >>> bound, losses = Recent(1000), np.r_[np.ones(5000), np.zeros(95_000)]
    >>> state, _ = bound.scan(bound.start(), losses)
    >>> round(bound.upper(Stats(100_000, 0.05, state=state), 0.05), 3)
    0.017
    """

    window: int = 1000
    name = "recent"
    anytime = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "window", whole("window", self.window))

    @property
    def covers(self) -> str:
        return f"the average risk of the models that made the last {self.window:,} predictions"

    @property
    def _hop(self) -> int:
        return max(self.window // HOPS, 1)

    def _first_hop(self, n: Numeric) -> Numeric:
        """The hop at which the bound that covers the window ending at ``n`` started."""
        return where(n > self.window, (n - self.window) // self._hop, 0)

    def _trimmed(self, marks: Any) -> Any:
        return marks[-(self.window // self._hop + _POOLS[-1] + 2) :]

    def start(self) -> State:
        zero = (0.0,) * 4
        return *zero, 0, zero, (zero,)

    def step(self, state: State, loss: float) -> State:
        n, (total, v2, v3, v4), marks = state[4:]
        hop = self._hop
        back = min(n // hop, _MEMORY)
        guess = (marks[-1][0] - marks[-1 - back][0] + 0.5) / (back * hop + 1)
        error = loss - min(max(guess, 0.0), 1.0)  # only a correction can push it outside
        square = error * error
        sums = total + loss, v2 + square, v3 + square * error, v4 + square * square
        n += 1
        if n % hop == 0:
            marks = self._trimmed((*marks, sums))
        return self._state(n, sums, marks)

    def _state(self, n: int, sums: Any, marks: Any) -> State:
        origin = _origin(marks, self._first_hop(n) - n // self._hop - 1 + len(marks))
        return *(now - then for now, then in zip(sums, origin, strict=True)), n, sums, marks

    def corrected(self, state: State, positions: Floats, changes: Floats) -> State:
        """The state after some earlier losses have changed.

        Parameters
        ----------
        state
            The state before.
        positions
            Of the rows, from 0.
        changes
            What each row adds to the total, V₂, V₃ and V₄: a column for each.

        Returns
        -------
        tuple
        """
        n, sums, marks = state[4:]
        ends = self._hop * (n // self._hop + np.arange(1 - len(marks), 1))
        marks = np.array(marks) + sums_before(ends, positions, changes).T
        sums = sums + changes.sum(axis=1)
        return self._state(n, tuple(sums.tolist()), tuple(map(tuple, marks.tolist())))

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        done, (total, v2, v3, v4), old = state[4:]
        hop, n = self._hop, np.arange(done + 1, done + 1 + len(losses))
        ends = slice((-done - 1) % hop, None, hop)
        offset = done // hop + 1 - len(old)  # the hop that old[0] stands for
        known = np.array(old).T

        totals = running_sum(total, losses.copy())
        at_hops = np.concatenate([known[0], totals[ends]])
        current = (n - 1) // hop
        back = np.minimum(current, _MEMORY)
        gained = at_hops[current - offset] - at_hops[current - offset - back]
        error = losses - ((gained + 0.5) / (back * hop + 1)).clip(0.0, 1.0)
        square = error * error
        v3, v4 = running_sum(v3, square * error), running_sum(v4, square * square)
        sums = np.stack([totals, running_sum(v2, square), v3, v4])

        marks = np.hstack([known, sums[:, ends]])
        since = sums - _origins(marks, self._first_hop(n) - offset)
        kept = tuple(map(tuple, self._trimmed(marks.T).tolist()))
        return (*since[:, -1].tolist(), int(n[-1]), tuple(sums[:, -1].tolist()), kept), tuple(since)

    def upper(self, stats: Stats, delta: float) -> Numeric:
        total, v2, v3, v4 = stats.state[:4]
        j = self._first_hop(stats.n) + 1.0
        # The planes are cut for a typical share of δ; the true share enters as a correction.
        margin = deviation(delta * 2.0**-16, v2, v3, v4, log(j * (j + 1) * 2.0**-16))
        return (total + margin) / where(stats.n < self.window, stats.n, self.window)


@dataclass(frozen=True)
class RecentInTime(Bound):
    """The average risk over the rows of the last ``seconds``, to within one hop.

    It keeps no state, as it sees no times. A monitor gives it the window's own: how many hops were
    begun before its first, then its rows, their total, their squares and their halvings.
    """

    seconds: float
    name = "recent"
    anytime = True

    def __post_init__(self) -> None:
        if not self.seconds > 0:
            raise ValueError(f"window must be a time above 0; got {self.seconds:g} seconds.")

    @property
    def covers(self) -> str:
        span = str(timedelta(seconds=self.seconds)).removesuffix(", 0:00:00")
        return f"the average risk of the models that made the predictions of the last {span}"

    def upper(self, stats: Stats, delta: float) -> Numeric:
        ordinal, rows, total, squares, halvings = stats.state
        share = 1 / ((ordinal + 1) * (ordinal + 2))
        return any_order.upper(rows, total, squares, share * delta, halvings)
