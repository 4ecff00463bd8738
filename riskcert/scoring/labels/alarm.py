"""The alarm, run ahead of the monitor over predictions whose labels are still out.

An outstanding label is read as a loss of 0. This pass then never has more wealth than the
monitor's own will, so it may fire on the same δ; docs/proofs.md has the argument.
"""

import math
from array import array
from bisect import bisect
from operator import itemgetter

import numpy as np

from riskcert.bounds.base import State
from riskcert.monitor import RiskMonitor
from riskcert.monitor.alarm import AlarmRule

_PIECE = 256  # rows between saved states
_ROWS_PER_CALL = 32  # how much of a pass each prediction or label pays for
_LEAST_CALLS = 8


class EarlyAlarm:
    """Rows have positions in the order of the predictions; the monitor has those before a head."""

    def __init__(self, monitor: RiskMonitor, tolerance: float, warm_up: int) -> None:
        self._monitor = monitor
        self._rule = AlarmRule(tolerance, monitor.delta, monitor.loss_range, warm_up)
        self._losses = array("d")
        """On the [0, 1] scale, from position ``_first`` on; NaN while a label is out."""
        self._first = self._frontier = self._calls = 0
        self._changed: float = math.inf
        """The first position with a loss above 0 that the saved states have not seen."""
        self._states: list[tuple[int, State, int]] = []
        """Position, state, and labelled rows that the warm-up still needs."""

    def hold(self) -> int:
        """Make room for a prediction, and give its position."""
        self._losses.append(math.nan)
        self._calls += 1
        return self._first + len(self._losses) - 1

    def settle(self, position: int, loss: float) -> None:
        self._losses[position - self._first] = loss
        self._calls += 1
        if loss > 0:
            self._changed = min(self._changed, position)
            self._frontier = max(self._frontier, position + 1)

    def look(self, waiting: int) -> int | None:
        """The row at which it fires, if it does. The last ``waiting`` rows are past the head."""
        head = self._first + len(self._losses) - waiting
        if head - self._first > len(self._losses) // 2:
            del self._losses[: head - self._first]
            self._first, self._states = head, [s for s in self._states if s[0] > head]
        if self._frontier <= head:
            self._changed = math.inf
        if self._changed == math.inf or self._calls < _LEAST_CALLS:
            return None
        del self._states[bisect(self._states, self._changed, key=itemgetter(0)) :]
        is_ahead = bool(self._states) and self._states[-1][0] > head
        if self._calls * _ROWS_PER_CALL < self._frontier - (
            self._states[-1][0] if is_ahead else head
        ):
            return None
        if is_ahead:
            position, state, needed = self._states[-1]
        else:
            position, state = head, self._monitor.ledger.block.read("alarm")[1]
            needed = max(-state[1], 0)
        self._changed, self._calls = math.inf, 0
        while position < self._frontier and not state[0]:
            end = min(position + _PIECE, self._frontier)
            losses = np.array(self._losses[position - self._first : end - self._first])
            labelled = (~np.isnan(losses)).cumsum()
            # An outstanding row may yet be rejected, so only labelled ones count to the warm-up.
            losses[labelled <= needed] = math.nan
            position, needed = end, max(needed - int(labelled[-1]), 0)
            state = self._rule.scan(state, losses)[0]
            self._states.append((position, state, needed))
        return int(state[0]) + self._rule.warm_up if state[0] else None
