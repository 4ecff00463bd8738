"""A card's lines at past steps: a few hundred records at most, however long the run."""

import copy
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats
from riskcert.scorecard import reading
from riskcert.scorecard.alarms import Alarm
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.lines import FIGURES, as_table, figures
from riskcert.scorecard.tally import Tally

Columns = dict[str, Any]

_NAMES = "metric", "class", "segment"
_MOST_RECORDS = 400
_MOST_LINES = 200_000


def table(tallies: Sequence[Tally], pending: int, by_segment: bool = True) -> Columns:
    """The lines now, with the same lines over the window if there is one."""
    places, lines = reading.all_lines(tallies, by_segment)
    columns = as_table(lines, pending)
    if tallies[0].window is not None:
        recent = [tally.recent()[0] for tally in tallies]
        columns |= figures(reading.lines(recent, places), "recent_")
    return columns


def alarm_column(columns: Columns, alarms: Sequence[Alarm], steps: Any) -> Any:
    """For each line of a table, 1 if an alarm on it had fired by its step."""
    first: dict[Hashable, int] = {
        (a.metric, a.label, a.segment): a.row for a in sorted(alarms, key=lambda a: -a.row)
    }
    rows = [first.get(line, math.inf) for line in _lines(columns)]
    return (np.array(rows) <= steps).astype(int)


def _lines(columns: Columns) -> list[tuple[Hashable, ...]]:
    return list(zip(*(columns[name] for name in _NAMES), strict=True))


def recorded(has_window: bool) -> list[str]:
    """The columns that a record keeps."""
    return [*FIGURES, "excess", *(f"recent_{name}" for name in FIGURES if has_window)]


class Record(NamedTuple):
    """The lines at one step: the index of each one's place, and its `recorded` columns."""

    step: int
    pending: int
    is_whole: bool
    places: Codes
    figures: Floats
    time: float


def _after(step: int, lines: int) -> int:
    """The step of the next record: later as the run grows, and the more lines there are to read."""
    early = math.isqrt(step * lines * min(max(lines // 2, 4), 32))
    return step + max(step // 32, early, lines * min(1 + lines // 4, 512))


def _thinned(records: list[Record]) -> list[Record]:
    """Past the limits, every other record of each kind, counted back from the last."""
    size = sum(len(record.places) for record in records)
    if len(records) <= _MOST_RECORDS and size <= _MOST_LINES:
        return records
    kinds = ([record for record in records if record.is_whole is kind] for kind in (True, False))
    return sorted((record for kind in kinds for record in kind[::-2]), key=lambda r: r.step)


def _for_history(tally: Tally) -> Tally:
    view = copy.copy(tally)
    view.state = replace(tally.state, is_for_history=True)
    return view


def _overall_lines(tally: Tally) -> int:
    return len(tally.layout.overall) + len(tally.layout.by_class) * len(tally.names.classes)


class History:
    """Every record has the overall lines. The segments', which are many, are in fewer."""

    def __init__(self) -> None:
        self.places: dict[tuple[Hashable, ...], int] = {}
        self.records: list[Record] = []

    def due(self, tally: Tally) -> int:
        return _after(self.records[-1].step if self.records else 0, _overall_lines(tally))

    def add(self, tallies: Sequence[Tally], pending: int) -> None:
        tally = tallies[0]
        last = next((record.step for record in reversed(self.records) if record.is_whole), 0)
        is_whole = tally.n >= _after(last, _overall_lines(tally) * len(tally.names.segments))
        columns = table(list(map(_for_history, tallies)), pending, is_whole)
        kept = np.flatnonzero(columns["n"])
        lines = _lines(columns)
        places = [self.places.setdefault(lines[at], len(self.places)) for at in kept.tolist()]
        values = np.array([columns[name] for name in recorded(tally.window is not None)]).T[kept]
        record = Record(tally.n, pending, is_whole, np.array(places, np.intp), values, tally.time)
        self.records = _thinned([*self.records, record])

    def table(self, tallies: Sequence[Tally], pending: int) -> Columns:
        """The records before this step, and then the lines now."""
        tally = tallies[0]
        now = table(tallies, pending)
        covers = dict(zip(_lines(now), now["covers"], strict=True))
        now = {name: column[: None if tally.n else 0] for name, column in now.items()}
        records = [record for record in self.records if record.step < tally.n]
        known = list(self.places)
        lines = [known[at] for record in records for at in record.places.tolist()] + _lines(now)
        sizes = [*(len(record.places) for record in records), len(now["n"])]

        columns: Columns = {"step": np.repeat([*(r.step for r in records), tally.n], sizes), **now}
        for at, name in enumerate(_NAMES):
            columns[name] = [line[at] for line in lines]
        for at, name in enumerate(recorded(tally.window is not None)):
            past = [record.figures[:, at] for record in records]
            columns[name] = np.concatenate([*past, now[name]]).astype(now[name].dtype)
        columns["pending"] = np.repeat([*(record.pending for record in records), pending], sizes)
        columns["covers"] = [covers.get(line, "") for line in lines]
        if tally.times:
            seconds = np.repeat([*(record.time for record in records), tally.time], sizes)
            columns["time"] = (seconds * 1e6).round().astype("datetime64[us]")
        return columns
