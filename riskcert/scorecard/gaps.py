"""The rows in each state, and what those whose label cannot be used might have been."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from riskcert._numeric import Floats, Numeric, where
from riskcert.scorecard.columns import if_any, negated, picked
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, UNLABELLED, Rows
from riskcert.scorecard.selections import Selection
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.statistic import Query, Source, State
from riskcert.scorecard.sums import Block, Table, Term

STATES = Block("states", (0,) * 5, counts=5)
"""The rows that are labelled, unlabelled and unknown; then the first two if the model failed."""
COINS = Block("coins", (0, 0, 0), by_segment=False)
"""Under few labels: the labels drawn less those expected, its variance, and the rows guessed."""

_POWERS = 1, 1, 2, 3, 4  # of a set of rows: their number, and the sums of their weights' powers
_NONE = np.zeros(len(_POWERS))


class Counts(NamedTuple):
    labelled: int
    unlabelled: int
    unknown: int
    failed: int
    """Of the labelled rows."""
    failed_unlabelled: int


def counts(table: Table, segment: int = ALL) -> Counts:
    labelled, unlabelled, unknown, failed, both = map(
        round, table.read(STATES, 0, segment).tolist()
    )
    return Counts(labelled + failed, unlabelled + both, unknown, failed, both)


class Doubt(NamedTuple):
    """Sums over the rows with no usable label: those whose value may be 0, and may be 1.

    ``only_zeros`` and ``only_ones`` are the V₂ of the rows that are in one of the two alone.
    """

    zeros: Floats = _NONE
    ones: Floats = _NONE
    only_zeros: float = 0.0
    only_ones: float = 0.0


NO_DOUBT = Doubt()


def is_usable(rows: Rows, floor: float, weighted: bool) -> Numeric:
    """Whether the sums at this floor take the row. `Gaps` counts it otherwise."""
    if not weighted:
        return rows.truth != UNKNOWN
    return (rows.truth != UNKNOWN) & (rows.probability >= floor) & (rows.predicted != FAILED)


class _Floor(NamedTuple):
    """The blocks of the gaps at one floor."""

    answered: Block
    by_prediction: Block
    blank: Block
    """Rows with no prediction."""
    cut: Block
    """The rows at which parts of a merge ended. They may be in any segment."""


def _powers(weight: Numeric) -> tuple[Numeric, ...]:
    square = weight * weight
    return 1.0, weight, square, square * weight, square * square


class Gaps(Source):
    """A label that was drawn and never came weighs 1/probability, as it would have."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._floors = [
            _Floor(
                Block(f"gaps/{rung}/answered", _POWERS, counts=1),
                Block(f"gaps/{rung}/by_prediction", _POWERS, by_class=True, counts=1),
                Block(f"gaps/{rung}/blank", _POWERS, counts=1),
                Block(f"gaps/{rung}/cut", _POWERS, by_segment=False),
            )
            for rung in range(len(settings.floors))
        ]
        self.blank = self._floors[0].blank
        self.blocks = [STATES, COINS, *(block for floor in self._floors for block in floor)]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        table = state.table
        failed = if_any(rows.predicted == FAILED)
        if self._settings.needs_scores:
            failed = failed | if_any(rows.score != rows.score)
        kind = if_any(rows.truth == UNLABELLED) + 3 * failed
        kind = where(if_any(rows.truth == UNKNOWN), 2, kind)
        yield Term(rows.position, table.cell(STATES, 0, rows.segment) + kind, (1.0,))
        if self._settings.weighted:
            chance = rows.probability
            surplus = (rows.truth != UNLABELLED) - chance
            amounts = surplus, chance * (1 - chance), rows.guess == rows.guess
            yield Term(rows.position, table.cell(COINS, 0, 0), amounts)
        for floor, blocks in zip(self._settings.floors, self._floors, strict=True):
            yield from self._gaps(table, rows, floor, blocks)

    def _gaps(self, table: Table, rows: Rows, floor: float, blocks: _Floor) -> Iterator[Term]:
        is_gap = negated(is_usable(rows, floor, self._settings.weighted))
        found = picked(is_gap, rows.position, rows.segment, rows.predicted, rows.probability)
        if found is None:
            return
        position, segment, predicted, chance = found
        if blank := picked(predicted == FAILED, position, segment):
            yield Term(blank[0], table.cell(blocks.blank, 0, blank[1]), _powers(1.0))
        weight = where(chance >= floor, 1 / chance, 1.0)
        if answered := picked(predicted != FAILED, position, segment, predicted, weight):
            position, segment, predicted, weight = answered
            yield Term(position, table.cell(blocks.answered, 0, segment), _powers(weight))
            if self._settings.names_classes:
                cell = table.cell(blocks.by_prediction, predicted, segment)
                yield Term(position, cell, _powers(weight))

    def cut_terms(self, table: Table, probability: float | None) -> Iterator[Term]:
        """A pending row that ends a part of a merge. It drew its coin, so it has its weight."""
        for floor, blocks in zip(self._settings.floors, self._floors, strict=True):
            chance = floor if probability is None else probability
            weight = 1 / chance if chance >= floor else 1.0
            yield Term(0, table.cell(blocks.cut, 0, 0), _powers(weight))
        if self._settings.weighted:
            yield Term(0, table.cell(COINS, 0, 0), (1 - chance, chance * (1 - chance)))

    def cut(self, table: Table) -> float:
        return float(table.read(self._floors[0].cut, 0, ALL)[0])

    def doubt(self, query: Query, rung: int, selection: Selection) -> Doubt:
        table, blocks = query.state.table, self._floors[rung]
        if not any(map(table.has, blocks)):
            return NO_DOUBT
        flag = selection.flagged_as(query.label)
        flagged = _NONE if flag is None else table.read(blocks.by_prediction, flag, query.segment)
        unflagged = np.maximum(query.read(blocks.answered) - flagged, 0.0)
        either = query.read(blocks.blank) + table.read(blocks.cut, 0, ALL)
        doubt = Doubt(either, either)
        for sums, values in zip((unflagged, flagged), selection.outcomes, strict=True):
            doubt = Doubt(
                doubt.zeros + sums * (False in values),
                doubt.ones + sums * (True in values),
                doubt.only_zeros + sums[2] * (values == {False}),
                doubt.only_ones + sums[2] * (values == {True}),
            )
        return doubt
