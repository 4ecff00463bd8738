"""Single rows that a look-up can check, as their classes and segment have come before.

This refuses nothing. A row with anything unusual is left to `Reader`, which has the rules.
"""

import math
from datetime import timedelta
from typing import Any

import numpy as np

from riskcert._time import seconds
from riskcert.scorecard.columns import is_missing, native
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.names import OTHER, Names
from riskcert.scorecard.reader import is_date
from riskcert.scorecard.rows import ALL, UNKNOWN, UNLABELLED, Rows

MOST_KINDS = 50_000
"""Of rows with only a label, a prediction and a segment, that are remembered."""
_NUMBERS = float, int, np.floating, np.integer


def _is_finite(value: Any) -> bool:
    return isinstance(value, _NUMBERS) and math.isfinite(value)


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
        self._takes_threshold = is_settled and len(names.classes) <= 2

    def row(
        self,
        y_true: Any,
        y_pred: Any,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        guess: Any = None,
        time: Any = None,
        unknown: Any = False,
        needs_time: bool = True,
    ) -> Rows | None:
        """The row as numbers, or None if it is not routine."""
        if time is None and needs_time and self._is_timed:
            return None
        is_bare = score is None and probability is None and guess is None and time is None
        is_kind = is_bare and self._layout.reads_only_classes and not unknown
        try:
            if is_kind and (row := self._known.get((y_true, y_pred, segment))):
                return row
            row = self._read(y_true, y_pred, score, segment, probability, guess, time, unknown)
        except (LookupError, TypeError, ValueError, OverflowError):
            return None
        if row and is_kind and len(self._known) < MOST_KINDS and not self._is_pooled(row):
            self._known[y_true, y_pred, segment] = row
        return row

    def _read(
        self,
        y_true: Any,
        y_pred: Any,
        score: Any,
        segment: Any,
        probability: Any,
        guess: Any,
        time: Any,
        unknown: Any,
    ) -> Rows | None:
        settings, names = self._settings, self._names
        if not (self._is_open and self._is_score(score) and self._is_draw(probability, guess)):
            return None
        if time is not None:
            time = seconds(time)
            if not (isinstance(time, float) and is_date(time)):
                return None
        if segment not in names.segments and names.segments:
            segment = names.segment_name(native(segment))
        has_segment = settings.segments != () and (segment is not None or names.segments)
        code = names.segments[segment] if has_segment else ALL

        if not settings.for_classes:
            if not _is_finite(y_pred):
                return None
            predicted = 0
        elif y_pred is None and score is not None and self._takes_threshold:
            predicted = 0 if score > settings.threshold else 1
            y_pred = names.negative() if predicted else settings.positive_label
        else:
            predicted = names.predictions[y_pred]

        values: list[float] | None = [math.nan] * len(self._layout.computed)
        if (unknown or settings.weighted) and is_missing(y_true):
            truth = UNKNOWN if unknown else UNLABELLED
        elif settings.for_classes or _is_finite(y_true):
            truth = names.labels[y_true] if settings.for_classes else 0
            values = values and self._values(y_true, y_pred, score)
        else:
            return None
        if values is None:
            return None
        return Rows(
            code,
            truth,
            predicted,
            0,
            math.nan if score is None else float(score),
            1.0 if probability is None else float(probability),
            math.nan if guess is None else float(guess),
            math.nan if time is None else float(time),
            values,
        )

    def _is_pooled(self, row: Rows) -> bool:
        return bool(row.segment == self._names.segments.get(OTHER))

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

    def _values(self, y_true: Any, y_pred: Any, score: Any) -> list[float] | None:
        plain = float if self._settings.for_classes is False else native
        y_true = plain(y_true)
        y_pred = plain(y_pred)
        values = []
        for metric, low, top, takes_classes in self._layout.computed:
            own = score
            if takes_classes:
                own = {self._settings.positive_label: score, self._names.negative(): 1 - score}
            value = metric.value(y_true, y_pred, own)
            if value is None or not low <= value <= top:
                return None
            values.append(float(value))
        return values
