"""Lines whose values are 0 or 1, bounded from their counts alone.

The rates of one class share a confusion matrix for each segment. No guess is made, so the order of
the rows cannot change a bound.
"""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from riskcert._numeric import Numeric
from riskcert.bounds import counts
from riskcert.bounds.frozen import clopper_pearson
from riskcert.scorecard.columns import picked
from riskcert.scorecard.gaps import Gaps
from riskcert.scorecard.rows import FAILED, Rows
from riskcert.scorecard.selections import OfClass, Selection, outcome
from riskcert.scorecard.statistic import NO_ROWS, Estimate, Query, Source, State, Statistic, around
from riskcert.scorecard.sums import Block, Term


class Outcomes(Source):
    """Counts of labelled rows by their outcome."""

    @abstractmethod
    def hits_and_misses(self, query: Query, selection: Selection) -> tuple[Numeric, Numeric]: ...


class HitsAndMisses(Outcomes):
    """For accuracy, or a loss that is 0 or 1."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.blocks = [Block(f"{selection.name}/outcomes", (1, 1), counts=2)]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        _, value = self._selection.choose(rows, 0)
        cell = state.table.cell(self.blocks[0], 0, rows.segment) + (value > 0.5)
        yield Term(rows.position, cell, (rows.truth >= 0,))

    def hits_and_misses(self, query: Query, selection: Selection) -> tuple[Numeric, Numeric]:
        misses, hits = query.cells(self.blocks[0])
        return hits, misses


class Confusion(Outcomes):
    """TN, FP, FN and TP of one class against the rest."""

    def __init__(self, positive: int) -> None:
        self._positive = positive
        self.blocks = [Block(f"confusion/{positive}", (1,) * 4, counts=4)]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        cell = state.table.cell(self.blocks[0], 0, rows.segment) + outcome(rows, self._positive)
        yield Term(rows.position, cell, (rows.truth >= 0,))

    def _matrix(self, query: Query, selection: OfClass) -> Sequence[Numeric]:
        return query.cells(self.blocks[0])

    def hits_and_misses(self, query: Query, selection: Selection) -> tuple[Numeric, Numeric]:
        assert isinstance(selection, OfClass)
        matrix = self._matrix(query, selection)
        (hits,) = selection.rate.hits
        return matrix[hits], sum(matrix[misses] for misses in selection.rate.misses)


EACH_CLASS = Block("confusion/each", (1,) * 4, by_class=True, counts=4)
"""FN, TP, FP, and the FN that were failed predictions."""
_ALL_CLASSES = Block("confusion/all", (1, 1), counts=2)
"""The labelled rows, and the failed predictions among them."""


class EachConfusion(Confusion):
    """The same for every class. A row touches only its own class and its predicted one."""

    def __init__(self) -> None:
        self.blocks = [EACH_CLASS, _ALL_CLASSES]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        table = state.table
        labelled = picked(rows.truth >= 0, rows.position, rows.segment, rows.truth, rows.predicted)
        if labelled is None:
            return
        position, segment, truth, predicted = labelled
        own = table.cell(EACH_CLASS, truth, segment)
        totals = table.cell(_ALL_CLASSES, 0, segment)
        yield Term(position, own + (truth == predicted), (1.0,))
        yield Term(position, totals, (1.0,))
        is_wrong = (predicted != truth) & (predicted != FAILED)
        if wrong := picked(is_wrong, position, predicted, segment):
            yield Term(wrong[0], table.cell(EACH_CLASS, *wrong[1:]) + 2, (1.0,))
        if failed := picked(predicted == FAILED, position, own, totals):
            yield Term(failed[0], failed[1] + 3, (1.0,))
            yield Term(failed[0], failed[2] + 1, (1.0,))

    def _matrix(self, query: Query, selection: OfClass) -> Sequence[Numeric]:
        missed, found, false, own_failures = query.cells(EACH_CLASS)
        if not selection.counts_the_rest:
            return 0 * false, false, missed, found
        labelled, failures = query.cells(_ALL_CLASSES)
        false = false + failures - own_failures
        return labelled - false - missed - found, false, missed, found


class CountedRate(Statistic):
    """The share of hits. For each side, a row with no label is what is worst for that side."""

    def __init__(self, selection: Selection, outcomes: Outcomes, gaps: Gaps, exact: bool) -> None:
        self.name = selection.name
        self.sources = [outcomes]
        self._selection = selection
        self._outcomes = outcomes
        self._gaps = gaps
        self._exact = exact

    def may_refute(self, query: Query, target: float, is_floor: bool) -> Numeric:
        hits, misses = self._outcomes.hits_and_misses(query, self._selection)
        n = hits + misses
        shortfall = (target * n - hits) * (1 if is_floor else -1)
        # No bet earns more than n times the KL divergence, which is at most this chi-square.
        return (shortfall > 0) & (shortfall**2 >= query.level * target * (1 - target) * n)

    def estimates(self, queries: Sequence[Query]) -> list[Estimate]:
        seen = []
        sides = []  # the rows, ones and δ of the rate of misses, and then of the rate of hits
        for query in queries:
            hits, misses = self._outcomes.hits_and_misses(query, self._selection)
            n = hits + misses
            zeros, ones, _, _ = self._gaps.doubt(query, 0, self._selection)
            delta = math.exp(-query.level)
            seen.append((hits, n))
            sides.append((n + zeros[0], n - hits + zeros[0], delta))
            sides.append((n + ones[0], hits + ones[0], delta))
        if self._exact:
            bounds = [clopper_pearson(round(k), round(n), delta) for n, k, delta in sides]
        else:
            read = _few_bounds if len(queries) == 1 else _bounds
            bounds = read(tuple(sides), queries[0].state.halvings)
        return [
            around(hits / n, 1 - mirrored, upper, n) if n > 0 else NO_ROWS
            for (hits, n), mirrored, upper in zip(seen, bounds[::2], bounds[1::2], strict=True)
        ]


_AT_ONCE = 512  # bounds whose work stays in the cache


def _bounds(sides: tuple[tuple[float, float, float], ...], halvings: int) -> list[float]:
    found: list[float] = []
    for at in range(0, len(sides), _AT_ONCE):
        n, ones, delta = np.array(sides[at : at + _AT_ONCE]).T
        found += counts.upper(n, ones, delta, halvings).tolist()
    return found


# A line that is read at every step changes only with the rows that it chooses.
_few_bounds = functools.lru_cache(maxsize=64)(_bounds)
