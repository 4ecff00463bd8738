"""A card's lines at past steps: a few hundred records at most, however long the run."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.lines import Line, as_table

Place = tuple[str, Hashable, Hashable]

FIGURES = "value", "lower", "upper", "n", "excess"
_MOST_RECORDS, _MOST_LINES = 400, 200_000


class Record(NamedTuple):
    """The lines at one step: the index of each one's place, and its `FIGURES`."""

    step: int
    pending: int
    places: Codes
    figures: Floats


class History:
    """Records come further apart as the run grows, and as each gets more lines to compute."""

    def __init__(self) -> None:
        self.places: dict[Place, int] = {}
        self.records: list[Record] = []

    def due(self, lines: int) -> int:
        """The step of the next record, on a card of about this many lines."""
        last = self.records[-1].step if self.records else 0
        return last + max(last // 32, math.isqrt(4 * last * lines), 2 * lines)

    def add(self, step: int, pending: int, lines: Sequence[Line]) -> None:
        records = [*self.records, self._record(step, pending, [line for line in lines if line.n])]
        size = sum(len(record.places) for record in records)
        if len(records) > _MOST_RECORDS or (size > _MOST_LINES and len(records) > 8):
            records = records[::-2][::-1]
        self.records = records

    def _record(self, step: int, pending: int, lines: Sequence[Line]) -> Record:
        keys = ((line.metric, line.label, line.segment) for line in lines)
        places = [self.places.setdefault(key, len(self.places)) for key in keys]
        figures = np.array([(x.value, x.lower, x.upper, x.n, x.excess) for x in lines], float)
        return Record(step, pending, np.array(places, np.intp), figures.reshape(-1, len(FIGURES)))

    def table(self, step: int, pending: int, now: Sequence[Line]) -> dict[str, Any]:
        """The records before ``step``, and then the lines of ``now``."""
        covers = {(line.metric, line.label, line.segment): line.covers for line in now}
        places = [(*place, covers.get(place, "")) for place in self.places]
        records = [record for record in self.records if record.step < step]
        past = [
            Line(metric, label, segment, value, lower, upper, round(n), words, excess)
            for record in records
            for (metric, label, segment, words), (value, lower, upper, n, excess) in zip(
                [places[at] for at in record.places], record.figures.tolist(), strict=True
            )
        ]
        now = now if step else []
        sizes = [*(len(record.places) for record in records), len(now)]
        steps = np.repeat([*(record.step for record in records), step], sizes)
        waiting = np.repeat([*(record.pending for record in records), pending], sizes)
        return {"step": steps, **as_table([*past, *now], 0), "pending": waiting}
