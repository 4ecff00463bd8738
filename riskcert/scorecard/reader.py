"""Checking rows, and turning them into numbers.

Reading changes nothing. New classes and segments go into a copy of the names, which the card takes
over only with the rows themselves. So rows that are refused leave no trace.
"""

import math
from collections.abc import Hashable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from riskcert._numeric import Numeric, where
from riskcert._time import seconds
from riskcert.metrics import MeanLoss
from riskcert.scorecard.columns import Factor, if_any, is_missing, negated, picked
from riskcert.scorecard.forms import Given, OneRow, Scores
from riskcert.scorecard.layout import Computed, Layout
from riskcert.scorecard.names import MISSING, Names
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, UNLABELLED, Rows

_NO_LABEL = (
    "The label is missing. If rows are labelled by chance, make the card with min_probability= "
    "and pass each row's probability. If the label never came, call update_unknown, or "
    "update_many with unknown=True."
)
_NO_PREDICTION = 'The prediction is missing or not finite. on_failure="worst" counts it as wrong.'
_NO_SCORE = 'The score is NaN or missing. on_failure="worst" counts it as wrong.'
_NO_SCORES = Scores(None, math.nan)
_LABELS_KEPT = 16  # for accuracy alone any number of labels may come, such as free text


def is_date(time: Numeric) -> Numeric:
    """Whether POSIX seconds can be shown as a date."""
    return (time > -6.21e10) & (time < 2.533e11)


class Reader:
    """Reads one row or one batch.

    Parameters
    ----------
    done
        The rows before these.
    is_checked
        Whether these rows were accepted before, so that only their codes are wanted.
    """

    def __init__(
        self, layout: Layout, names: Names, form: OneRow, done: int, is_checked: bool = False
    ) -> None:
        self._layout = layout
        self._settings = layout.settings
        self._known = self.names = names
        self._form = form
        self._done = done
        self._is_checked = is_checked

    def read(self, given: Given, needs_time: bool = True) -> Rows:
        """The rows as numbers. ``names`` then has their classes and segments."""
        form, settings = self._form, self._settings
        y_true, missing = self._column("The label", given.y_true)
        lost = missing & (
            given.unknown if isinstance(given.unknown, np.ndarray) else bool(given.unknown)
        )
        if not settings.weighted:
            form.refuse(missing & negated(lost), _NO_LABEL)
        if settings.for_classes is False:
            form.refuse(abs(y_true) == math.inf, "The label must be finite; got {}.".format, y_true)
        probability = self._probability(given.probability)
        scores = self._scores(given.score, lost)

        y_pred, failed = self._predictions(given.y_pred, scores)
        truth, predicted = self._codes(y_true, y_pred)
        if y_pred is None:
            y_pred = self._thresholded(scores)
            predicted = y_pred.codes
        if self._layout.needs_prediction:
            if settings.on_failure == "raise":
                form.refuse(failed & negated(lost), _NO_PREDICTION)
            predicted = where(failed, FAILED, predicted)
        if settings.needs_positive:
            self._check_positive()
        truth = where(missing, where(lost, UNKNOWN, UNLABELLED), truth)

        values = [
            self._values(computed, missing, failed, y_true, y_pred, scores)
            for computed in self._layout.computed
        ]
        if not settings.names_classes and len(self.names.classes) > _LABELS_KEPT:
            self.names = self._known
        segment = self._segments(given.segment)
        guess = self._guess(given.guess)
        time = self._time(given.time, needs_time)
        columns = form.position, scores.positive, probability, guess, time
        return Rows(segment, truth, predicted, *columns, values)

    def _time(self, column: Any, is_needed: bool) -> Numeric:
        if column is None:
            if is_needed and isinstance(self._settings.window, timedelta):
                raise ValueError("This card's window is a time, so each row needs time=.")
            return math.nan
        time = seconds(column)
        if np.ndim(time) > np.ndim(self._form.position):
            raise ValueError(f"One row has one time; got {column!r}.")
        if not np.all(is_date(time)):
            raise ValueError("A row's time must lie in the years 2 to 9998.")
        return time if isinstance(time, np.ndarray) else float(time)

    def _own_names(self) -> Names:
        if self.names is self._known:
            self.names = self.names.copy()
        return self.names

    def _column(self, name: str, column: Any) -> tuple[Any, Numeric]:
        """Labels or predictions, and where they are missing."""
        if self._settings.for_classes:
            labels = self._form.labels(column)
            return labels, labels.missing()
        if self._settings.for_classes is None:
            return self._form.anything(column)
        values = self._form.numbers(name, column)
        return values, if_any(values != values)

    def _probability(self, column: Any) -> Numeric:
        if column is None and not self._settings.weighted:
            return 1.0
        if column is None:
            raise ValueError(self._bad_probability(None))
        chance = self._form.numbers("probability", column)
        is_allowed = (chance >= self._settings.floors[-1]) & (chance <= 1)
        self._form.refuse(negated(is_allowed), self._bad_probability, chance)
        return chance

    def _bad_probability(self, probability: float | None) -> str:
        floor = self._settings.min_probability
        if floor is None:
            return "A probability of being labelled needs a card made with min_probability=."
        return (
            f"The probability of being labelled must lie from min_probability={floor:g} to 1; "
            f"got {probability}."
        )

    def _guess(self, column: Any) -> Numeric:
        if column is None:
            return math.nan
        if not self._settings.weighted:
            raise ValueError("guess= needs a card made with min_probability=.")
        guess = self._form.numbers("guess", column)
        why = "A guess of the 0-1 loss must lie from 0 to 1; got {}.".format
        self._form.refuse((guess < 0) | (guess > 1), why, guess)
        return guess

    def _scores(self, column: Any, lost: Numeric) -> Scores:
        is_strict = self._settings.on_failure == "raise"
        if column is None:
            if is_strict and self._settings.needs_scores and not np.all(lost):
                name = next(name for name, m in self._settings.metrics.items() if m.needs_scores)
                raise ValueError(f"{name} needs score=.")
            return _NO_SCORES
        scores = self._form.scores(column, self._settings)
        if is_strict:
            self._form.refuse((scores.positive != scores.positive) & negated(lost), _NO_SCORE)
        if self._layout.needs_probabilities:
            why = "Class probabilities must lie from 0 to 1; got {!r}.".format
            self._form.refuse(scores.is_outside, why, scores.raw)
        return scores

    def _predictions(self, column: Any, scores: Scores) -> tuple[Any, Numeric]:
        """The predictions, or None if the threshold is to give them; and where there is none."""
        if column is None and scores.raw is not None and self._settings.for_classes:
            failed = if_any(scores.positive != scores.positive)
            if scores.classes is None or self._is_binary(scores.classes):
                return None, failed
            return self._form.likeliest(scores), failed
        y_pred, failed = self._column("The prediction", column)
        if self._settings.for_classes is False:
            failed = failed | if_any(abs(y_pred) == math.inf)
        return math.nan if y_pred is None else y_pred, failed

    def _is_binary(self, classes: Sequence[Hashable]) -> bool:
        """Whether the threshold, not the likeliest class, turns these probabilities to a label."""
        settings = self._settings
        is_named = settings.positive is not None or settings.needs_positive
        is_usual = 1 in classes and {0, 1, -1}.issuperset(classes)
        is_few = len(classes) <= 2 and len(self.names.classes) <= 2 and not settings.by_class
        return is_few and (is_named or (is_usual and settings.threshold != 0.5))

    def _thresholded(self, scores: Scores) -> Factor:
        if picked(scores.positive == scores.positive) is not None:
            self._check_single_score(self._layout.is_one_against_rest)
        codes = 1 - (scores.positive > self._settings.threshold)
        return Factor(codes, [self._settings.positive_label, self.names.negative()])

    def _check_single_score(self, is_one_against_rest: bool = False) -> None:
        self._check_positive()
        if len(self.names.classes) > 2 and not (is_one_against_rest or self._is_checked):
            raise ValueError(
                "One score cannot tell among more than two classes. Pass y_pred as well, or a "
                "probability for each class."
            )

    def _check_positive(self) -> None:
        if not self._is_checked:
            size = self._form.size
            self.names.check_positive(self._done + size, batch=size > 1)

    def _codes(self, y_true: Any, y_pred: Any) -> tuple[Numeric, Numeric]:
        if not self._settings.for_classes:
            return 0, 0
        y_pred = y_pred or Factor(0, [None])
        self._add_classes(y_true, y_pred)
        code = self.names.classes.get
        truth = y_true.mapped([code(label, 0) for label in y_true.values])
        return truth, y_pred.mapped([code(label, 0) for label in y_pred.values])

    def _add_classes(self, y_true: Factor, y_pred: Factor) -> None:
        """New classes get their codes in the order that rows, one by one, would give them."""
        sides = (y_true, self.names.labels), (y_pred, self.names.predictions)
        found = []
        for side, (column, seen) in enumerate(sides):
            new = [at for at, v in enumerate(column.values) if v not in seen and not is_missing(v)]
            firsts = column.first_rows() if new else []
            found += [(firsts[at], side, column.values[at]) for at in new]
        for row, side, label in sorted(found, key=lambda first: first[:2]):
            names = self._own_names()
            try:
                (names.labels, names.predictions)[side][label] = names.add_class(label)
            except ValueError as error:
                self._form.fail(row, str(error))

    def _segments(self, column: Any) -> Numeric:
        """Rows with no segment are those of `MISSING`, once the card has any other."""
        segments = self._form.labels(column)
        known = self.names.segments
        if all(value in known for value in segments.values):
            return segments.mapped([known[value] for value in segments.values])
        if self._settings.segments == () or (not known and segments.values == [None]):
            return ALL
        is_first = not known
        if not all(self.names.segment_name(value) in known for value in segments.values):
            self._own_names()
        if is_first and self._done:
            self.names.add_segment(MISSING)
        codes = segments.mapped([self.names.add_segment(value) for value in segments.values])
        if is_first and segments.values[0] is None:
            codes[: segments.first_rows()[1]] = ALL
        return codes

    def _values(
        self,
        computed: Computed,
        missing: Numeric,
        failed: Numeric,
        y_true: Any,
        y_pred: Any,
        scores: Scores,
    ) -> Numeric:
        """A metric's values, with its worst for a failed prediction."""
        score = scores.raw
        metric, low, top, needs_probabilities = computed
        if metric.needs_scores:
            failed = if_any(scores.positive != scores.positive)
            if needs_probabilities and score is not None and scores.classes is None:
                self._check_single_score()
                classes = [self._settings.positive_label, self.names.negative()]
                score = self._form.probabilities(classes, score)
        live = negated(missing | failed)
        values = self._form.values(metric, live, y_true, y_pred, score)

        applies = live if isinstance(metric, MeanLoss) else values == values
        bad = applies & negated((values >= low) & (values <= top))
        why = f"The value of {metric.name} must lie in {metric.range}; got "
        self._form.refuse(bad, lambda value: f"{why}{value}.", values)
        worst = low if metric.higher_is_better else metric.range[1]
        return where(failed & negated(missing), worst, values)
