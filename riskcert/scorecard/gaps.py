"""Rows whose label cannot be used, and what their values might have been."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Numeric, where
from riskcert.scorecard import sums
from riskcert.scorecard.gauge import Gauge, Query
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, Draft, Rows
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.sums import EMPTY, Cell, plus

_NO_ANSWER = -2  # the class under which rows with no prediction are filed


class Doubt(NamedTuple):
    """Rows with no usable label: those whose value may be 0, and those where it may be 1.

    ``only_zeros`` and ``only_ones`` are the V₂ of the rows that are in one of the two alone.
    """

    zeros: Cell = EMPTY
    ones: Cell = EMPTY
    only_zeros: float = 0.0
    only_ones: float = 0.0


_NO_DOUBT = Doubt()


def is_usable(rows: Rows, floor: float, weighted: bool) -> Any:
    """Whether the sums at this floor take the row. `Gaps` counts it otherwise."""
    if not weighted:
        return rows.truth != UNKNOWN
    return (rows.truth != UNKNOWN) & (rows.probability >= floor) & (rows.predicted != FAILED)


class Gaps(Gauge):
    """The rows whose label a floor's sums cannot use, by predicted class.

    A label that was drawn and never came weighs 1/probability, as it would have.
    """

    def __init__(self, slot: int, settings: Settings) -> None:
        super().__init__(slot)
        self._settings = settings

    def _terms(self, rows: Rows) -> Iterator[tuple[int, Numeric, Numeric, Numeric]]:
        answered = rows.predicted != FAILED
        for rung, floor in enumerate(self._settings.floors):
            gap = is_usable(rows, floor, self._settings.weighted) ^ True
            if gap is not False:
                weight = where(answered & (rows.probability >= floor), 1 / rows.probability, 1.0)
                yield rung, ALL, gap, weight
                yield rung, _NO_ANSWER, gap & (answered ^ True), weight
                if self._settings.names_classes:
                    yield rung, rows.predicted, gap & answered, weight

    def add(self, draft: Draft, row: Rows) -> None:
        for rung, label, gap, weight in self._terms(row):
            if gap:
                sums.add(draft, self._place(rung, label), row.segment, 1.0, weight, False)

    def extend(self, draft: Draft, rows: Rows) -> None:
        if self._settings.weighted or rows.truth.min() == UNKNOWN:
            for rung, label, gap, weight in self._terms(rows):
                at = np.flatnonzero(gap)
                place = self._place(rung, label[at] if np.ndim(label) else label)
                sums.extend(draft, place, rows.segment[at], np.ones(len(at)), weight[at], False)

    def _place(self, rung: int, label: Numeric) -> tuple[int, int, Numeric]:
        if type(label) is int and label == _NO_ANSWER:
            return self.slot, 2 * rung + 1, ALL
        return self.slot, 2 * rung, label

    def count(self, query: Query) -> float:
        """The rows of the query's segment that no floor can use."""
        key = *self._place(len(self._settings.floors) - 1, ALL), query.segment
        return float(query.state.get(key, EMPTY)[0])

    def doubt(self, query: Query, rung: int, label: int, outcomes: Sequence[set[bool]]) -> Doubt:
        """``outcomes`` are the values that a row may have if predicted as ``label``, and if not."""
        every = query.state.get((self.slot, 2 * rung, ALL, query.segment), EMPTY)
        if every is EMPTY and not query.pending:
            return _NO_DOUBT
        blank, flagged = (
            query.state.get((*self._place(rung, code), query.segment), EMPTY)
            for code in (_NO_ANSWER, label)
        )
        flagged = EMPTY if label == ALL else flagged
        rest = tuple(max(a - b - c, 0.0) for a, b, c in zip(every, flagged, blank, strict=True))
        either = plus(blank, (float(query.pending),) * len(EMPTY))
        doubt = Doubt(either, either)
        for rows, values in zip((flagged, rest), outcomes, strict=True):
            doubt = Doubt(
                plus(doubt.zeros, rows) if False in values else doubt.zeros,
                plus(doubt.ones, rows) if True in values else doubt.ones,
                doubt.only_zeros + rows[4] * (values == {False}),
                doubt.only_ones + rows[4] * (values == {True}),
            )
        return doubt
