"""Refusing a bad row at once, though it will be recorded only later.

A scorecard reads a label in the light of the earlier ones: the first "yes" settles what "Yes" can
mean. So before it is asked about a class that has not come before, it is brought up to date.
"""

import math
from contextlib import suppress
from typing import Any

from riskcert.monitor.views import Column
from riskcert.results import Observations, Results
from riskcert.results.observations import as_list
from riskcert.results.results import card_columns, score
from riskcert.scorecard import Scorecard
from riskcert.stream.locking import ReadersLock

_MOST_CLASSES = 10_000


class Checker:
    """Scores labelled rows, and raises whatever recording them would raise."""

    def __init__(self, results: Results, lock: ReadersLock) -> None:
        self._loss = results.loss
        self._card = results.card
        self._lock = lock
        self.has_classes = results.card is not None and results.card.for_classes is not False
        # A budget's own probabilities need no check, and may not be drawn yet.
        is_weighted = results.card is not None and results.card.settings.weighted
        self._probability = 1.0 if is_weighted else None
        self._classes: set[Any] = set()
        self.done = 0
        """The rows that the model has learned, by which a message names the next."""

    def check(self, rows: Observations) -> None:
        score(self._loss, rows, self.done)
        if self._card is not None:
            self.check_card(self._card, rows)

    def takes_labels(self, rows: Observations) -> bool:
        """Of refused rows: whether the labels are sound, so that the predictions are at fault."""
        if rows.label is None:
            return False
        blank = Observations(rows.key)
        blank.label = rows.label
        blank.prediction = [None] * len(rows)
        try:
            self.check(blank)
        except (TypeError, ValueError):
            return False
        return True

    def check_card(self, card: Scorecard, rows: Observations) -> None:
        """The same for the scorecard alone, whose rows may have no label yet."""
        if len(rows.key) == 1 and type(rows.prediction) is list:
            return self._check_row(card, rows)
        labels = [None] * len(rows) if rows.label is None else rows.label
        chances = self._probability and [self._probability] * len(rows)
        columns = card_columns(rows) | {"probability": chances, "time": rows.time}
        card.check_many(labels, **columns, unknown=rows.label is None)

    def _check_row(self, card: Scorecard, rows: Any) -> None:
        label = None if rows.label is None else rows.label[0]
        prediction = rows.prediction[0]
        card.check(
            label,
            math.nan if prediction is None else prediction,
            score=None if rows.scores is None else as_list(rows.scores)[0],
            segment=None if rows.segment is None else rows.segment[0],
            probability=self._probability,
            time=None if rows.time is None else rows.time[0],
            unknown=label is None,
        )

    def prepare(self, rows: Observations) -> None:
        """Bring the scorecard up to date, if these rows may bring it a new class.

        That records rows and may trim the queue, so it comes before any step on the queue.
        """
        values = [*as_list(_or_none(rows.label)), *as_list(_or_none(rows.prediction))]
        with suppress(TypeError):  # the scorecard will say that it cannot use such a value
            if self._classes.issuperset(values):
                return
            if len(self._classes) < _MOST_CLASSES:
                self._classes.update(values)
        with self._lock:
            return


def _or_none(column: Column | None) -> Column:
    return [] if column is None else column
