"""Single rows that a look-up can check, as their classes and segment have come before.

This refuses nothing. A row with anything unusual is left to `Reader`, which has the rules.
Within this module, a `LookupError` says so.
"""

import math
from datetime import timedelta
from typing import Any

import numpy as np

from riskcert._time import seconds
from riskcert.scorecard.columns import is_missing, native
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.names import OTHER, Coded, Names
from riskcert.scorecard.reader import is_date
from riskcert.scorecard.rows import ALL, UNKNOWN, UNLABELLED, Rows

MOST_KINDS = 50_000
"""Of rows with only a label, a prediction and a segment, that are remembered."""
_NUMBERS = float, int, np.floating, np.integer


class Routine:
    """For one state of the names, which are replaced and never edited."""

    def __init__(self, layout: Layout, names: Names) -> None:
        self._layout = layout
        self._settings = layout.settings
        self._names = names
        self._known: dict[tuple[Any, Any, Any], Rows] = {}
        self._is_timed = isinstance(layout.settings.window, timedelta)
        is_settled = names.is_settled()
        self._is_open = is_settled or not layout.settings.needs_positive
        is_binary = layout.settings.for_classes is True and len(names.classes) <= 2
        self._takes_threshold = is_settled and is_binary
        self._classes = layout.settings.positive_label, names.negative()

    def row(self, given: tuple[Any, ...], needs_time: bool = True) -> Rows | None:
        """A row with the fields of `Given` as numbers, or None if it is not routine."""
        y_true, y_pred, score, segment, probability, guess, time, unknown = given
        if time is None and needs_time and self._is_timed:
            return None
        try:
            is_bare = score is None and probability is None and guess is None and time is None
            if not is_bare or unknown or not self._layout.reads_only_classes:
                return self._read(given)
            row = self._known.get((y_true, y_pred, segment))
            if row is None and (row := self._read(given)) and self._has_room_for(row):
                self._known[y_true, y_pred, segment] = row
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        return row

    def _has_room_for(self, row: Rows) -> bool:
        """Pooled segments may be ids, which never come again."""
        return len(self._known) < MOST_KINDS and row.segment != self._names.segments.get(OTHER)

    def _read(self, given: tuple[Any, ...]) -> Rows | None:
        y_true, y_pred, score, segment, probability, guess, time, unknown = given
        settings = self._settings
        if not (self._is_open and self._is_score(score) and self._is_draw(probability, guess)):
            return None
        if time is not None:
            time = seconds(time)
            if not (isinstance(time, float) and is_date(time)):
                return None

        if y_pred is None and score is not None and self._takes_threshold:
            predicted = 0 if score > settings.threshold else 1
            y_pred = self._classes[predicted]
        else:
            predicted = self._code(y_pred, self._names.predictions)

        if (unknown or settings.weighted) and is_missing(y_true):
            truth = UNKNOWN if unknown else UNLABELLED
            values = [math.nan] * len(self._layout.computed)
        else:
            truth = self._code(y_true, self._names.labels)
            values = self._values(y_true, y_pred, score) if self._layout.computed else []
        return Rows(
            self._segment(segment),
            truth,
            predicted,
            0,
            math.nan if score is None else float(score),
            1.0 if probability is None else float(probability),
            math.nan if guess is None else float(guess),
            math.nan if time is None else float(time),
            values,
        )

    def _code(self, value: Any, seen: Coded) -> int:
        if self._settings.for_classes:
            return seen[value]
        if isinstance(value, _NUMBERS) and math.isfinite(value):
            return 0
        raise LookupError

    def _segment(self, segment: Any) -> int:
        known = self._names.segments
        if segment in known:
            return known[segment]
        if self._settings.segments == () or (segment is None and not known):
            return ALL
        return known[self._names.segment_name(native(segment))]

    def _is_score(self, score: Any) -> bool:
        if score is None:
            return not self._settings.needs_scores
        if self._layout.needs_probabilities:
            return isinstance(score, float) and 0 <= score <= 1 and self._takes_threshold
        return isinstance(score, float) and score == score

    def _is_draw(self, probability: Any, guess: Any) -> bool:
        if not self._settings.weighted:
            return probability is None and guess is None
        is_guess = guess is None or (isinstance(guess, float) and 0 <= guess <= 1)
        floor = self._settings.floors[-1]
        return is_guess and isinstance(probability, float) and floor <= probability <= 1

    def _values(self, y_true: Any, y_pred: Any, score: Any) -> list[float]:
        plain = float if self._settings.for_classes is False else native
        y_true = plain(y_true)
        y_pred = plain(y_pred)
        values = []
        for metric, low, top, needs_probabilities in self._layout.computed:
            own = score
            if needs_probabilities:
                own = {self._classes[0]: score, self._classes[1]: 1 - score}
            value = metric.value(y_true, y_pred, own)
            if value is None or not low <= value <= top:
                raise LookupError
            values.append(float(value))
        return values
