"""A card's lines at past steps: a few hundred records at most, however long the run."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats
from riskcert.scorecard import lines
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.lines import Line, as_table
from riskcert.scorecard.sheet import Sheet

Place = tuple[str, Hashable, Hashable]

FIGURES = "value", "lower", "upper", "n", "excess"
_MOST_RECORDS, _MOST_LINES = 400, 200_000


class Record(NamedTuple):
    """The lines at one step: the index of each one's place, and its `FIGURES`."""

    step: int
    pending: int
    is_whole: bool
    places: Codes
    figures: Floats


def _after(step: int, count: int) -> int:
    """The step of the next record: later as the run grows, and the more lines there are to read."""
    return step + max(step // 32, math.isqrt(4 * step * count), count * min(1 + count // 16, 64))


def _thinned(records: list[Record]) -> list[Record]:
    """Past the limits, every other record of each kind, counted back from the last."""
    size = sum(len(record.places) for record in records)
    if len(records) <= _MOST_RECORDS and size <= _MOST_LINES:
        return records
    kinds = ([record for record in records if record.is_whole is kind] for kind in (True, False))
    return sorted((record for kind in kinds for record in kind[::-2]), key=lambda r: r.step)


class History:
    """Every record has the overall lines. The segments', which are many, are in fewer."""

    def __init__(self) -> None:
        self.places: dict[Place, int] = {}
        self.records: list[Record] = []

    def due(self, sheet: Sheet) -> int:
        return _after(self.records[-1].step if self.records else 0, self._overall_lines(sheet))

    def _overall_lines(self, sheet: Sheet) -> int:
        return len(sheet.layout.overall) + len(sheet.layout.by_class) * len(sheet.names.classes)

    def add(self, sheet: Sheet, twins: Sequence[Sheet], pending: int) -> None:
        last = next((record.step for record in reversed(self.records) if record.is_whole), 0)
        is_whole = sheet.n >= _after(last, self._overall_lines(sheet) * len(sheet.names.segments))
        now = (lines.read(sheet, twins, *place) for place in lines.places(sheet, is_whole))
        record = self._record(sheet.n, pending, is_whole, [line for line in now if line.n])
        self.records = _thinned([*self.records, record])

    def _record(self, step: int, pending: int, is_whole: bool, now: Sequence[Line]) -> Record:
        keys = ((line.metric, line.label, line.segment) for line in now)
        places = [self.places.setdefault(key, len(self.places)) for key in keys]
        figures = np.array([(x.value, x.lower, x.upper, x.n, x.excess) for x in now], float)
        return Record(
            step, pending, is_whole, np.array(places, np.intp), figures.reshape(-1, len(FIGURES))
        )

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
