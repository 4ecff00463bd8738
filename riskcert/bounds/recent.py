"""A certificate on the most recent rows, under any drift."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert._numeric import Floats, Numeric, log, running_sum, where, whole
from riskcert.bounds.anytime import deviation
from riskcert.bounds.base import Bound, State, Stats

_HOPS = 32  # starts per window
_MEMORY = 8  # hops whose mean loss is the next hop's guess


@dataclass(frozen=True)
class Recent(Bound):
    """The average risk over the last ``window`` rows, at all steps at once.

    A fresh anytime bound starts at every hop of window/32 rows, the j-th with δ/(j(j+1)). The one
    that started last before the window bounds the window's total risk, as risks are not negative.

    The state is four sums (of the losses, then V₂, V₃ and V₄) since that start, the number of
    losses, the same sums since row 0, and their values at the latest hops.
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
        return max(self.window // _HOPS, 1)

    def _first_hop(self, n: Numeric) -> Numeric:
        """The hop at which the bound that covers the window ending at ``n`` started."""
        return where(n > self.window, (n - self.window) // self._hop, 0)

    def _trimmed(self, marks: Any) -> Any:
        return marks[-(self.window // self._hop + _MEMORY + 2) :]

    def start(self) -> State:
        zero = (0.0,) * 4
        return *zero, 0, zero, (zero,)

    def step(self, state: State, loss: float) -> State:
        n, (total, v2, v3, v4), marks = state[4:]
        hop = self._hop
        back = min(n // hop, _MEMORY)
        error = loss - (marks[-1][0] - marks[-1 - back][0] + 0.5) / (back * hop + 1)
        square = error * error
        sums = total + loss, v2 + square, v3 + square * error, v4 + square * square
        n += 1
        if n % hop == 0:
            marks = self._trimmed((*marks, sums))
        origin = marks[self._first_hop(n) - n // hop - 1]
        return *(now - then for now, then in zip(sums, origin, strict=True)), n, sums, marks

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
        error = losses - (gained + 0.5) / (back * hop + 1)
        square = error * error
        v3, v4 = running_sum(v3, square * error), running_sum(v4, square * square)
        sums = np.stack([totals, running_sum(v2, square), v3, v4])

        marks = np.hstack([known, sums[:, ends]])
        since = sums - marks.take(self._first_hop(n) - offset, axis=1)
        kept = tuple(map(tuple, self._trimmed(marks.T).tolist()))
        return (*since[:, -1].tolist(), int(n[-1]), tuple(sums[:, -1].tolist()), kept), tuple(since)

    def upper(self, stats: Stats, delta: float) -> Numeric:
        total, v2, v3, v4 = stats.state[:4]
        j = self._first_hop(stats.n) + 1.0
        # The planes are cut for a typical share of δ; the true share enters as a correction.
        margin = deviation(delta * 2.0**-16, v2, v3, v4, log(j * (j + 1) * 2.0**-16))
        return (total + margin) / where(stats.n < self.window, stats.n, self.window)
