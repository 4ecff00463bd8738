"""The alarms, run ahead over predictions whose labels are still out.

An outstanding label is read in the model's favour. This pass then never has more wealth than the
one over the released rows will, so it may fire on the same δ; docs/proofs.md has the argument. A
label that comes changes the pass from its row on, so the bets are kept at intervals.
"""

import math
from bisect import bisect
from operator import itemgetter
from typing import Any

from riskcert.results import Observations, Results
from riskcert.stream.labels.queue import LabelQueue

_PIECE = 256  # rows between the bets that are kept
_ROWS_PER_LABEL = 32  # how much of a pass each prediction or label pays for


class EarlyAlarm:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._kept: list[tuple[int, list[Any]]] = []
        """Positions in the queue, each with the bets on the rows before it."""
        self._changed: float = 0
        """The first position whose loss the kept bets have not seen."""
        self._credit = math.inf

    def hear(self, rows: Observations, position: int) -> None:
        """Take note of rows that are held or labelled, from ``position`` on."""
        self._credit += _ROWS_PER_LABEL * len(rows)
        loss = self._results.loss
        # A loss at the foot of its range, or one still out, cannot fire the monitor's alarm.
        is_harmless = loss is not None and self._results.watched == [self._results.monitor]
        if is_harmless and all(raw <= loss.range[0] for raw in rows.loss):  # type: ignore[union-attr]
            return
        self._changed = min(self._changed, position)

    def look(self, queue: LabelQueue) -> None:
        """Bring the pass up to date, once the rows since the last one have paid for it."""
        if self._changed == math.inf:
            return
        first = bisect(self._kept, queue.released, key=itemgetter(0))
        self._kept = self._kept[first : bisect(self._kept, self._changed, key=itemgetter(0))]
        fresh = queue.released, [None] * len(self._results.watched)
        position, bets = self._kept[-1] if self._kept else fresh
        if self._credit < queue.end - position:
            return
        self._changed = math.inf
        self._credit = 0
        while position < queue.end:
            stop = min(position + _PIECE, queue.end)
            bets = self._results.look_ahead(bets, queue.between(position, stop))
            if stop < queue.end:
                self._kept.append((stop, bets))
            position = stop
