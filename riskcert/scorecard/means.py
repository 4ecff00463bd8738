"""Means over chosen rows: accuracy, rates, losses and users' metrics.

Formulas here take one row or many alike, which is why they write ``^ True`` for "not".
"""

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from riskcert._numeric import Floats, Numeric, at_most, where
from riskcert.metrics import MeanLoss, Metric
from riskcert.metrics.standard import Rate
from riskcert.scorecard import sums
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.gaps import Doubt, Gaps, is_usable
from riskcert.scorecard.gauge import NOTHING, Estimate, Gauge, Query
from riskcert.scorecard.margins import margin
from riskcert.scorecard.names import Names
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, Draft, Rows
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.sums import EMPTY, Cell, plus
from riskcert.storage import require

Term = tuple[Numeric, Numeric, Numeric]
"""The class whose cell a row may go to, whether it is chosen, and its value."""

_HITS, _MISSES = 0, 1


class Mean(Gauge):
    """The mean of a value in [0, 1] over the rows that `terms` chooses."""

    chosen_by_label = False
    """Whether it takes the label to tell if a row is chosen."""
    outcomes: Sequence[set[bool]] = {False, True}, {False, True}
    """The values that a row with no label may have, if it was flagged and if it was not."""

    def __init__(self, slot: int, settings: Settings, gaps: Gaps) -> None:
        super().__init__(slot)
        self._weighted, self._floors, self._gaps = settings.weighted, settings.floors, gaps
        # The lowest floor alone takes every row, so it gets half of δ and the others the rest.
        others = len(self._floors) - 1
        self._prices = [math.log(2 * others) for _ in range(others)] + [math.log(1 + (others > 0))]

    @abstractmethod
    def terms(self, rows: Rows) -> Iterable[Term]: ...

    def flagged_as(self, label: int) -> int:
        """The predicted class that counts as flagged on the line of ``label``."""
        return label

    def _parts(self, rows: Rows, value: Numeric) -> Iterator[tuple[int, Any, Numeric, bool]]:
        """Under weighting: each part's number, rows and value, and whether it has a guess."""
        for rung, floor in enumerate(self._floors):
            usable = is_usable(rows, floor, True)
            if self.chosen_by_label:
                yield 2 * rung + _HITS, usable & (rows.truth >= 0), value, False
                yield 2 * rung + _MISSES, usable & (rows.truth >= 0), 1.0 - value, False
            else:
                yield 2 * rung, usable, where(rows.truth >= 0, value, 0.0), True

    def add(self, draft: Draft, row: Rows) -> None:
        for label, chosen, value in self.terms(row):
            if chosen and self._weighted:
                weight = (row.truth >= 0) / row.probability
                for part, taken, amount, guessing in self._parts(row, value):
                    if taken:
                        place = self.slot, part, label
                        sums.add(draft, place, row.segment, amount, weight, guessing)
            elif chosen and row.truth >= 0:
                sums.add(draft, (self.slot, 0, label), row.segment, value)

    def chosen(self, rows: Rows) -> Iterator[tuple[Codes, Numeric, Floats]]:
        """The index, class and value of the chosen terms, with each cell's in the rows' order."""
        known, mixed = rows.truth != UNKNOWN, []
        for label, chosen, value in self.terms(rows):
            if np.ndim(label):
                mixed.append((label, chosen & known, value & chosen))
            else:
                at = np.flatnonzero(chosen & known)
                yield at, label, value[at].astype(float)
        if mixed:
            label, chosen, value = (np.stack(c, axis=1).ravel() for c in zip(*mixed, strict=True))
            at = np.flatnonzero(chosen)
            yield at // len(mixed), label[at], value[at].astype(float)

    def extend(self, draft: Draft, rows: Rows) -> None:
        for at, label, value in self.chosen(rows):
            if self._weighted:
                self._extend_weighted(draft, rows.part(at), label, value)
            else:
                sums.extend(draft, (self.slot, 0, label), rows.segment[at], value)

    def _extend_weighted(self, draft: Draft, rows: Rows, label: Numeric, value: Floats) -> None:
        weight = (rows.truth >= 0) / rows.probability
        for part, taken, amount, guessing in self._parts(rows, value):
            at = np.flatnonzero(taken)
            place = self.slot, part, label[at] if np.ndim(label) else label
            sums.extend(draft, place, rows.segment[at], amount[at], weight[at], guessing)

    def _doubt(self, query: Query, rung: int) -> Doubt:
        return self._gaps.doubt(query, rung, self.flagged_as(query.label), self.outcomes)

    def _cell(self, query: Query, part: int) -> Cell:
        cell: Cell = query.state.get((self.slot, part, query.label, query.segment), EMPTY)
        return cell

    def _margin(self, query: Query, rung: int, v2: float, v3: float, v4: float) -> float:
        floor, level = self._floors[rung], query.level + self._prices[rung]
        scaled = v2 * floor**2, v3 * floor**3, v4 * floor**4
        return margin(level, *scaled, query.state["halvings"]) / floor

    def _mean(self, query: Query, rung: int) -> tuple[float, float]:
        n, _, _, centre, v2, v3, v4 = self._cell(query, 2 * rung)
        if not n:
            return 0.0, 1.0
        zeros, ones, only_zeros, only_ones = self._doubt(query, rung)
        below = self._margin(query, rung, v2 + zeros[4] + only_ones, zeros[5] - v3, v4 + zeros[6])
        above = self._margin(query, rung, v2 + ones[4] + only_zeros, ones[5] + v3, v4 + ones[6])
        return (
            (centre + zeros[0] - zeros[1] - below) / (n + zeros[0]),
            (centre + ones[1] + above) / (n + ones[0]),
        )

    def _total(self, query: Query, part: int) -> tuple[float, float]:
        """Bounds on the expected total of hits or of misses, over all rows."""
        least, most = 0.0, math.inf
        for rung in range(len(self._floors)):
            _, _, total, _, v2, v3, v4 = self._cell(query, 2 * rung + part)
            doubt = self._doubt(query, rung)
            _, weight, _, _, w2, w3, w4 = doubt.ones if part == _HITS else doubt.zeros
            least = max(least, total - self._margin(query, rung, v2, -v3, v4))
            most = min(most, total + weight + self._margin(query, rung, v2 + w2, v3 + w3, v4 + w4))
        return least, most

    def read(self, query: Query) -> Estimate:
        n, weight, total = self._cell(query, 2 * len(self._floors) - 2)[:3]
        if not weight:
            return NOTHING._replace(n=n)
        if self._weighted and self.chosen_by_label:
            query = query._replace(level=query.level + math.log(2))
            hits, misses = self._total(query, _HITS), self._total(query, _MISSES)
            lower, upper = hits[0] / (hits[0] + misses[1]), hits[1] / (hits[1] + misses[0])
        else:
            lower, upper = self._mean(query, 0)
            for rung in range(1, len(self._floors)):
                least, most = self._mean(query, rung)
                lower, upper = max(lower, least), min(upper, most)
        value = min(total / weight, 1.0)
        return Estimate(value, max(min(lower, value), 0.0), min(max(upper, value), 1.0), n)


class Correct(Mean):
    """Accuracy."""

    def terms(self, rows: Rows) -> Iterable[Term]:
        return ((ALL, True, rows.truth == rows.predicted),)


class OneClass(Mean):
    """A rate of the positive class."""

    def __init__(self, slot: int, settings: Settings, gaps: Gaps, rate: Rate) -> None:
        super().__init__(slot, settings, gaps)
        self._rate, both = rate, (True, False)
        self.outcomes = [{rate.hit(p, flag) for p in both if rate.chosen(p, flag)} for flag in both]
        self.chosen_by_label = any(rate.chosen(True, f) != rate.chosen(False, f) for f in both)

    def flagged_as(self, label: int) -> int:
        return 0

    def terms(self, rows: Rows) -> Iterable[Term]:
        positive = rows.truth == 0
        # A failed prediction counts as the wrong one.
        flagged = (rows.predicted == 0) | ((rows.predicted == FAILED) & (rows.truth != 0))
        return ((ALL, self._rate.chosen(positive, flagged), self._rate.hit(positive, flagged)),)


class EachClass(OneClass):
    """A rate of every class against the rest. A failed prediction is a miss of the row's class."""

    def __init__(self, slot: int, settings: Settings, gaps: Gaps, rate: Rate) -> None:
        super().__init__(slot, settings, gaps, rate)
        # Most rates concern only a row's own class and its predicted one, whatever their number.
        self._codes = [*Names(settings).classes.values()] if rate.chosen(False, False) else None

    def flagged_as(self, label: int) -> int:
        return label

    def terms(self, rows: Rows) -> Iterable[Term]:
        chosen, hit = self._rate.chosen, self._rate.hit
        if self._codes is not None:
            failed = rows.predicted == FAILED
            sides = ((c, rows.truth == c, (rows.predicted == c) | failed) for c in self._codes)
            return ((code, chosen(own, flag), hit(own, flag)) for code, own, flag in sides)
        right, answered = rows.truth == rows.predicted, rows.predicted != FAILED
        wrong = answered & (right ^ True)
        return (
            (rows.truth, chosen(True, right) & (rows.truth >= 0), hit(True, right)),
            (rows.predicted, chosen(False, True) & wrong, hit(False, True)),
        )


class Valued(Mean):
    """A loss or a user's metric, whose values come with the rows."""

    def __init__(self, slot: int, settings: Settings, gaps: Gaps, metric: Metric, at: int) -> None:
        super().__init__(slot, settings, gaps)
        self._at, (self._low, self._high) = at, metric.range
        self.chosen_by_label = not isinstance(metric, MeanLoss)

    def terms(self, rows: Rows) -> Iterable[Term]:
        raw = rows.values[self._at]
        value = at_most((raw - self._low) / (self._high - self._low), 1.0)
        return ((ALL, raw == raw if self.chosen_by_label else True, value),)


class Excess(Gauge):
    """What a loss's cap cut off: cells of (rows capped, their weighted excess)."""

    def __init__(self, slot: int, cap: float, at: int) -> None:
        super().__init__(slot)
        self._cap, self._at = cap, at

    def add(self, draft: Draft, row: Rows) -> None:
        if (excess := row.values[self._at] - self._cap) > 0:
            for segment in {ALL, row.segment}:
                self._file(draft, segment, 1.0, excess / row.probability)

    @np.errstate(over="ignore")
    def extend(self, draft: Draft, rows: Rows) -> None:
        at = np.flatnonzero(rows.values[self._at] > self._cap)
        if len(at):
            excess = (rows.values[self._at][at] - self._cap) / rows.probability[at]
            self._file(draft, ALL, len(at), excess.sum())
            counts, totals = (np.bincount(rows.segment[at] - ALL, w)[1:] for w in (None, excess))
            for segment in np.flatnonzero(counts).tolist():
                self._file(draft, segment, counts[segment], totals[segment])

    def _file(self, draft: Draft, segment: int, count: Numeric, excess: Numeric) -> None:
        key = self.slot, 0, ALL, segment
        draft[key] = plus(draft[key] or (0.0, 0.0), (float(count), float(excess)))

    def read(self, query: Query) -> Cell:
        cell: Cell = query.state.get((self.slot, 0, ALL, query.segment), (0.0, 0.0))
        return cell

    def halved(self, cell: Cell) -> Cell:
        return cell[0] / 2, cell[1] / 2

    def restored(self, fields: Sequence[Any]) -> Cell:
        count, excess = map(float, fields)
        require(count > 0 and excess > 0, "the excess over a cap is not positive")
        return count, excess
