"""A card's state: rows go in, and intervals come out."""

import math
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from riskcert.metrics import RMSE, Metric, Quantile
from riskcert.metrics.standard import Macro, Rate
from riskcert.scorecard.gauge import NOTHING, Estimate, Query
from riskcert.scorecard.intake import Intake
from riskcert.scorecard.layout import Entry, Layout
from riskcert.scorecard.margins import MOST_HALVINGS
from riskcert.scorecard.names import Names
from riskcert.scorecard.ranking import Ranking
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, UNLABELLED, Draft, Rows, State

UNSEEN = -2
"""The code of a class or segment that has not occurred."""
_LOOP_LIMIT = 24  # below this many rows a Python loop beats NumPy's fixed cost


class Counts(NamedTuple):
    """How many rows a card has, and how many of those are not ordinary."""

    rows: int = 0
    unlabelled: int = 0
    """Drew no label, under ``min_probability=``."""
    unknown: int = 0
    """Their label never came."""
    no_prediction: int = 0
    no_segment: int = 0
    """In no segment's lines."""
    cut: int = 0
    """Parts of a merge that ended just before a pending row. That row counts as unknown."""


class Sheet:
    """Single rows wait in a backlog, and are added together when it is long or is read.

    Attributes
    ----------
    state
        The cells by their `Key`, and "counts", "halvings", "backlog" and "left_out": the codes of
        segments that a merge dropped.
    """

    def __init__(
        self, layout: Layout, names: Names | None = None, state: State | None = None
    ) -> None:
        self.layout, self.settings = layout, layout.settings
        self.names = names or Names(self.settings)
        self.intake = Intake(self.names, layout.computed)
        empty = {"counts": Counts(), "halvings": 0, "left_out": frozenset()}
        self.state: State = empty | (state or {}) | {"backlog": []}

    def copy(self) -> "Sheet":
        self.settle()
        return Sheet(self.layout, self.names.copy(), self.state)

    @property
    def n(self) -> int:
        return int(self.state["counts"].rows + len(self.state["backlog"]))

    @property
    def counts(self) -> Counts:
        self.settle()
        counts: Counts = self.state["counts"]
        return counts

    def cells(self) -> Iterator[tuple[Any, Any]]:
        self.settle()
        return ((key, cell) for key, cell in self.state.items() if type(key) is tuple)

    def settle(self) -> None:
        if not (backlog := self.state["backlog"]):
            return
        draft = Draft(self.state)
        if len(backlog) > _LOOP_LIMIT:
            self._extend(draft, Rows.stacked(backlog))
        else:
            for fields in backlog:
                row = Rows._make((*fields[:5], fields[5:]))
                for gauge in self.layout.gauges:
                    gauge.add(draft, row)
                self._count(draft, row, 1, int)
        draft["backlog"] = []
        self.state.update(draft)

    def extend(self, rows: Rows) -> None:
        self.settle()
        draft = Draft(self.state)
        self._extend(draft, rows)
        self.state.update(draft)

    def _extend(self, draft: Draft, rows: Rows) -> None:
        for gauge in self.layout.gauges:
            gauge.extend(draft, rows)
        self._count(draft, rows, len(rows.truth), lambda marks: int(np.count_nonzero(marks)))

    def _count(self, draft: Draft, rows: Rows, size: int, count: Any) -> None:
        old, failed = draft["counts"], rows.predicted == FAILED
        if self.settings.needs_scores:
            failed = failed | (rows.score != rows.score)
        draft["counts"] = Counts(
            old.rows + size,
            old.unlabelled + count(rows.truth == UNLABELLED),
            old.unknown + count(rows.truth == UNKNOWN),
            old.no_prediction + count(failed & (rows.truth != UNKNOWN)),
            old.no_segment + count(rows.segment == ALL),
            old.cut,
        )

    def halve(self) -> None:
        if self.settings.held_out or self.state["halvings"] == MOST_HALVINGS:
            raise ValueError(
                f"A card can be halved {MOST_HALVINGS} times, and a held-out one never."
            )
        gauges = self.layout.gauges
        halves = {key: gauges[key[0]].halved(cell) for key, cell in self.cells()}
        self.state.update(halves | {"halvings": self.state["halvings"] + 1})

    def segments(self) -> dict[Hashable, int]:
        dropped = self.state["left_out"]
        return {name: code for name, code in self.names.segments.items() if code not in dropped}

    def query(self, label: int, segment: int, pending: int = 0) -> Query:
        counts, rank = self.state["counts"], None
        if label != ALL:
            # A class could have come earlier, unseen, with each label that is unknown. A held-out
            # set's classes all take the last rank, so that its order does not matter.
            last = len(self.names.classes) if self.settings.held_out else label
            rank = last + 1 + counts.unknown + counts.cut
        level = self.layout.level(segment, rank)
        return Query(self.state, label, segment, level, max(pending, counts.cut))

    def read(
        self, entry: Entry, label: Hashable, segment: Hashable, pending: int = 0
    ) -> tuple[Estimate, int]:
        """A line in the metric's own units, and how many classes it is the mean of.

        ``label`` and ``segment`` are None for all of them.
        """
        self.settle()
        code = ALL if label is None else self.names.classes.get(label, UNSEEN)
        place = ALL if segment is None else self.names.segments.get(segment, UNSEEN)
        metric = entry.metric
        if UNSEEN in (code, place) or place in self.state["left_out"]:
            return Estimate(math.nan, *metric.range, 0), 0
        if isinstance(metric, Macro):
            return self._macro(entry, metric.rate, place, pending)
        query = self.query(code, place, pending)
        if isinstance(metric, Quantile):
            return entry.gauge.read(query, metric.q), 0
        value, lower, upper, n = self._unit(entry.gauge, query)
        if isinstance(metric, Rate):
            return Estimate(metric.finish(value), metric.finish(lower), metric.finish(upper), n), 0
        if isinstance(metric, RMSE):
            value, lower, upper = (math.sqrt(metric.cap * mean) for mean in (value, lower, upper))
        elif isinstance(metric, Metric):
            low, high = metric.range
            value, lower, upper = (low + (high - low) * mean for mean in (value, lower, upper))
        return Estimate(value, lower, upper, n), 0

    def scores_drift(self, gauge: Ranking) -> bool:
        """Whether the AUC of all rows is outside the interval, which pairs rows close in time."""
        query, scores = self.query(ALL, ALL), self.layout.scores
        _, lower, upper, _ = gauge.read(query)
        if scores is None or self.settings.held_out or (lower, upper) == (0, 1):
            return False
        least, most = scores.pooled_auc(query)
        return most < lower or upper < least

    def _unit(self, gauge: Any, query: Query) -> Estimate:
        if isinstance(gauge, Ranking):
            estimate = gauge.read(query)
            is_blind = self.layout.gaps.count(query) or self.scores_drift(gauge)
            return estimate._replace(lower=0.0, upper=1.0) if is_blind else estimate
        if self.settings.held_out:
            return Estimate(*self.state.get((gauge.slot, 0, query.label, query.segment), NOTHING))
        return Estimate._make(gauge.read(query))

    def _macro(self, entry: Entry, rate: Rate, place: int, pending: int) -> tuple[Estimate, int]:
        codes = list(self.names.classes.values())
        if self.settings.classes is None:
            codes = [c for c in codes if (entry.gauge.slot, 0, c, place) in self.state]
        parts = [self._unit(entry.gauge, self.query(code, place, pending)) for code in codes]
        values = [rate.finish(part.value) for part in parts if part.n]
        if not values:
            return NOTHING, len(parts)
        # There are at least two classes, even if only one has occurred.
        bounded = [*parts, NOTHING] if len(parts) == 1 else parts
        lower = sum(rate.finish(part.lower) for part in bounded) / len(bounded)
        upper = sum(rate.finish(part.upper) for part in bounded) / len(bounded)
        # A row is in the F1 sums of two classes if it is wrong, and of one if it is right.
        n = sum(p.n * ((1 + p.value) / 2 if rate.chosen(False, True) else 1) for p in parts if p.n)
        return Estimate(sum(values) / len(values), lower, upper, n), len(parts)

    def excess(self, entry: Entry, segment: Hashable) -> tuple[float, float]:
        """The rows whose loss was capped, and the mean amount by which the loss was cut."""
        place = ALL if segment is None else self.names.segments.get(segment, UNSEEN)
        if entry.excess is None or place == UNSEEN:
            return 0, 0.0
        query = self.query(ALL, place)
        count, total = entry.excess.read(query)
        if not count:
            return 0, 0.0
        return count, total / max(self._unit(entry.gauge, query).n, count)
