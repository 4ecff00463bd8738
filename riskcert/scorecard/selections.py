"""Most lines are the mean of a value in [0, 1] over chosen rows. This says which, and of what."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from riskcert._numeric import Numeric, at_most, where
from riskcert.losses import ZeroOne
from riskcert.metrics import MeanLoss, Metric
from riskcert.metrics.standard import Rate
from riskcert.scorecard.columns import if_any, negated
from riskcert.scorecard.rows import FAILED, Rows


class Selection(ABC):
    """Its methods take a class's code, which matters only if it is ``by_class``."""

    name: str
    by_class = False
    is_binary = True
    chosen_by_label = False
    """Whether it takes the label to tell if a row is chosen."""
    outcomes: Sequence[set[bool]] = {False, True}, {False, True}
    """The values that a row with no label may have, if it was not flagged and if it was."""

    @abstractmethod
    def choose(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        """Which rows are chosen, and their values. Only labelled rows' values mean anything."""

    def flagged_as(self, label: int) -> int | None:
        """The predicted class that counts as flagged, if any does."""
        return None

    def guess(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        """What the rows' guesses of their 0-1 loss make of their value, and of 1 - value."""
        return math.nan, math.nan


class Correct(Selection):
    """Accuracy."""

    name = "accuracy"

    def choose(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        return True, rows.truth == rows.predicted

    def guess(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        return 1 - rows.guess, rows.guess


def outcome(rows: Rows, label: int, failure_flags: bool = True) -> Numeric:
    """TN, FP, FN or TP. A failed prediction is a miss of its class, and may flag the others."""
    positive = rows.truth == label
    flagged = rows.predicted == label
    failed = failure_flags and if_any(rows.predicted == FAILED)
    if failed is not False:
        flagged = flagged | (failed & negated(positive))
    return 2 * positive + flagged


class OfClass(Selection):
    """A rate of the class ``positive`` against the rest, or with None of each class."""

    def __init__(self, rate: Rate, positive: int | None) -> None:
        self.rate = rate
        self.positive = positive
        self.by_class = positive is None
        self.name = f"{rate.name}/{'each' if positive is None else positive}"
        self._chosen = rate.hits + rate.misses
        self.outcomes = [
            {each in rate.hits for each in (flagged, 2 + flagged) if each in self._chosen}
            for flagged in (0, 1)
        ]
        self.chosen_by_label = any(len(values) == 1 for values in self.outcomes)
        self.counts_the_rest = 0 in self._chosen
        """Whether a row can be chosen that is neither of the class nor flagged as it."""

    def flagged_as(self, label: int) -> int:
        return label if self.positive is None else self.positive

    def choose(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        found = outcome(rows, self.flagged_as(label), self.counts_the_rest or not self.by_class)
        return _among(found, self._chosen), _among(found, self.rate.hits)

    def guess(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        if if_any(rows.guess == rows.guess) is False:
            return super().guess(rows, label)
        flagged = rows.predicted == self.flagged_as(label)
        positive = where(flagged, 1 - rows.guess, rows.guess)

        def chance(outcomes: tuple[int, ...]) -> Numeric:
            if_positive = _among(2 + flagged, outcomes)
            return positive * if_positive + (1 - positive) * _among(0 + flagged, outcomes)

        return chance(self.rate.hits), chance(self.rate.misses)


def _among(found: Numeric, outcomes: tuple[int, ...]) -> Numeric:
    marks = found == outcomes[0]
    for other in outcomes[1:]:
        marks = marks | (found == other)
    return marks


class Valued(Selection):
    """A loss or a user's metric, whose values are the rows' column number ``column``."""

    def __init__(self, name: str, metric: Metric, column: int) -> None:
        self.name = f"value/{name}"
        self.column = column
        self._range = metric.range
        loss = metric.loss if isinstance(metric, MeanLoss) else None
        self.chosen_by_label = loss is None
        self.is_binary = loss is not None and loss.binary and metric.range == (0, 1)
        self._is_guessed = isinstance(loss, ZeroOne)

    def choose(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        raw = rows.values[self.column]
        low, high = self._range
        value = (at_most(raw, high) - low) / (high - low)
        return raw == raw if self.chosen_by_label else True, value

    def guess(self, rows: Rows, label: int) -> tuple[Numeric, Numeric]:
        return (rows.guess, 1 - rows.guess) if self._is_guessed else super().guess(rows, label)
