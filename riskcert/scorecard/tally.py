"""All that a card keeps of its rows, and how rows are added to it.

Single rows wait in a buffer, to be added as a batch when it is full or read. A log reads the
alarms after every row, so none is late.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from riskcert._numeric import checked
from riskcert._signals import signals_held
from riskcert.scorecard.alarms import Watch
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.histograms import ScoresBySegment
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.margins import MOST_HALVINGS
from riskcert.scorecard.names import Names
from riskcert.scorecard.recent import Bucket, Latest, Window
from riskcert.scorecard.routine import MOST_KINDS, Routine
from riskcert.scorecard.rows import Rows
from riskcert.scorecard.statistic import State
from riskcert.scorecard.sums import ROWS_CELL, Increment, Term, grouped, total

_TIMES_KEPT = 5  # the present is their median, which a stray date or two cannot move
_MOST_WAITING = 2048
_FEW = 8  # rows, up to which adding them one by one beats NumPy's fixed cost


class Tally:
    """The names, the sums, and the same sums by stretches of rows. A twin is a copy of it.

    Attributes
    ----------
    price
        For a window: -log of its share of δ.
    earlier
        For a window: the rows before it.
    """

    def __init__(self, layout: Layout) -> None:
        settings = self.settings = layout.settings
        self.layout = layout
        self.learn(Names(settings))
        scores = ScoresBySegment(by_segment=layout.ranking is not None)
        self.state = State(scores, settings.any_order, settings.any_order and not settings.held_out)
        self.latest = Latest() if settings.in_time_order else None
        self.window = Window(settings.window) if settings.window else None
        self.watch = Watch(layout) if settings.watch else None
        self.times: tuple[float, ...] = ()
        self.price = 0.0
        self.earlier = 0
        self._increments: dict[tuple[int, int, int], Increment] = {}
        self._waiting: list[Rows] = []
        self._before_waiting = 0

    def copy(self) -> Self:
        twin = copy.copy(self.settled())
        twin.state = self.state.copy()
        twin.latest = self.latest and self.latest.changed()
        twin.window = self.window and self.window.changed()
        twin.watch = self.watch and self.watch.copy()
        twin._increments = {}
        twin._waiting = []
        return twin

    @property
    def n(self) -> int:
        """The rows, with those that wait."""
        return self._before_waiting + len(self._waiting) if self._waiting else self._added

    @property
    def _added(self) -> int:
        return int(self.state.table.values.item(ROWS_CELL))

    @property
    def time(self) -> float:
        return sorted(self.times)[len(self.times) // 2] if self.times else math.nan

    def learn(self, names: Names) -> None:
        self.names = names
        self.routine = Routine(self.layout, names)

    def _terms(self, rows: Rows) -> Iterator[Term]:
        yield Term(rows.position, ROWS_CELL, (1.0,))
        for source in self.layout.sources:
            yield from source.terms(self.state, rows)

    def add_row(self, row: Rows) -> int:
        """Gives the number of rows after it."""
        if not self._waiting:
            self._before_waiting = self._added
        self._waiting.append(row)
        n = self._before_waiting + len(self._waiting)
        if len(self._waiting) >= _MOST_WAITING:
            self.settled()
        return n

    def settled(self) -> Self:
        """With the waiting rows added. The sums may be read only after this."""
        if self._waiting:
            rows = self._waiting[self._added - self._before_waiting :]  # past an interrupt
            if len(rows) > _FEW:
                with signals_held():
                    self.add_batch(Rows.stacked(rows))
            else:
                for row in rows:
                    self._add_one(row)
            self._waiting = []
        return self

    def _add_one(self, row: Rows) -> None:
        n = self._added
        increment = self._increments.get(row[:3]) or self._increment(row)
        self.state.table.values[increment.cells] += increment.amounts  # each cell is there once
        if self.latest is not None:
            self.latest.add_row(n, row.time, increment)
        if row.time == row.time:
            self.times = (*self.times[1 - _TIMES_KEPT :], row.time)
        if self.window is not None:
            hop = self.window.hops(n, row.time)
            if hop not in self.window.buckets:
                self.window.open([hop], self._anchor(self.window))
            if hop in self.window.buckets:
                self.window.buckets[hop].add(increment)
        if self.watch is not None:
            self.watch.add(row, self.names, n)
        if self.settings.keeps_scores:
            self.state.scores.add(row)

    def _increment(self, row: Rows) -> Increment:
        self.state.least_probability = min(self.state.least_probability, row.probability)
        increment = Increment.of_row(self._terms(row))
        is_typical = self.layout.reads_only_classes and not self.settings.weighted
        if is_typical and len(self._increments) < MOST_KINDS:
            self._increments[row[:3]] = increment
        return increment

    def add_batch(self, rows: Rows, horizon: int = 0) -> None:
        """Only once settled. ``horizon`` is the step at which the caller's whole batch ends."""
        n = self._added
        state = self.state
        if self.settings.weighted:
            state.least_probability = min(state.least_probability, float(np.min(rows.probability)))
        times = rows.spread(rows.time)
        terms = list(self._terms(rows))
        if self.latest is None:
            state.table.add(total(terms, rows.size, state.table.width))
        else:
            state.table.add(self._file(terms, *self.latest.cut(n, times, horizon)))
        if isinstance(rows.time, np.ndarray) or rows.time == rows.time:
            dated = times[times == times][-_TIMES_KEPT:]
            self.times = (*self.times, *dated.tolist())[-_TIMES_KEPT:]
        if self.window is not None:
            hops = self.window.hops(n + rows.position, times)
            self.window.open([hops.item(0), *np.unique(hops).tolist()], self._anchor(self.window))
            self._file_by_hop(self.window, terms, hops)
        if self.watch is not None:
            self.watch.add(rows, self.names, n)
        if self.settings.keeps_scores:
            state.scores.add(rows)

    def _file(self, terms: Sequence[Term], group: Codes, buckets: Sequence[Bucket]) -> Increment:
        """Add each row's terms to its bucket, and give their sum. Past the last is no bucket."""
        whole, *parts = grouped(terms, group, len(buckets), self.state.table.width)
        for bucket, part in zip(buckets, parts, strict=True):
            bucket.add(part)
        return whole

    def _file_by_hop(self, window: Window, terms: Sequence[Term], hops: Codes) -> None:
        kept = np.array(list(window.buckets), np.int64)
        group = np.where(np.isin(hops, kept), kept.searchsorted(hops), len(kept))
        self._file(terms, group, list(window.buckets.values()))

    def _anchor(self, window: Window) -> int:
        return int(window.hops(max(self._added - 1, 0), self.time if self.times else 0.0))

    def correct(self, old: Rows, new: Rows, positions: Any, names: Names) -> None:
        """Replace the labels of a batch of rows, at ``positions`` or None. Alarms keep the old."""
        state, latest, window = self.state, self.latest, self.window
        if positions is not None:
            within = f"positions among the card's {self.n:,} rows, one for each label"
            checked(
                "rows", positions, lambda p: (p >= 0) & (p < self.n) & (p.size == new.size), within
            )
            positions = np.asarray(positions, np.intp)
        terms = [t for source in self.layout.sources for t in source.corrections(state, old, new)]
        change = total(terms, new.size, state.table.width)
        # With every weight 1, no sum that a correction touches can be negative.
        is_plain = not (self.settings.weighted or state.halvings)
        if is_plain and (state.table.values[change.cells] + change.amounts < -1e-6).any():
            raise ValueError("The card has no such rows with the old labels, so none is corrected.")
        self.learn(names)
        state.table.add(change)
        state.corrections += new.size
        if latest is not None and positions is not None:
            self._file(terms, latest.find(positions) % (len(latest.own) + 1), latest.own)
        if window is not None and (window.is_timed or positions is not None):
            self._file_by_hop(window, terms, window.hops(positions, new.spread(new.time)))
        if self.settings.keeps_scores:
            state.scores.add(old, -1.0)
            state.scores.add(new)

    def halve(self) -> None:
        if self.settings.held_out or self.state.halvings == MOST_HALVINGS:
            raise ValueError(
                f"A card can be halved {MOST_HALVINGS} times, and a held-out one never."
            )
        halved = self.state.table.halving()
        self.state.halvings += 1
        self.latest = self.latest and self.latest.changed(halved)
        self.window = self.window and self.window.changed(halved)

    def recent(self) -> tuple[Self, int]:
        """A tally of the window's rows, to be read at once, and the window's first hop."""
        assert self.window is not None
        tally = copy.copy(self)
        sums, hop, tally.price = self.window.read(self._anchor(self.window), self.state.table.width)
        tally.state = self.state.showing(sums)
        tally.earlier = self.n - tally.n
        tally.window = tally.watch = None
        return tally, hop
