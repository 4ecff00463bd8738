"""Checking a batch of rows, and turning it into numbers, as `Intake.row` does for one."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats
from riskcert.losses import Probabilities
from riskcert.metrics import MeanLoss, Metric
from riskcert.scorecard import intake
from riskcert.scorecard.columns import Factor, Mask, entries, factor, is_missing, numbers, sized
from riskcert.scorecard.names import Coded
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, UNLABELLED, Rows
from riskcert.scorecard.scores import read_scores
from riskcert.scorecard.sheet import Sheet


def _refuse(bad: Mask, why: str | Callable[[int], str]) -> None:
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"Row {row}: {why if isinstance(why, str) else why(row)}")


def _taken(column: Any, at: Any) -> Any:
    """Some rows of a column, as a metric takes them."""
    if isinstance(column, Probabilities):
        return Probabilities(column.classes, column.matrix[at])
    if isinstance(column, Factor):
        kinds = {type(value) for value in column.values if not is_missing(value)}
        if kinds in ({bool}, {int}, {float}):
            values = np.array([False if is_missing(v) else v for v in column.values])
        else:
            values = entries(column.values)
        return values.take(column.codes[at])
    return None if column is None else column[at]


class Batch:
    """Reading a batch changes nothing. `keep` then makes its classes and segments known.

    Attributes
    ----------
    rows
        The batch as numbers.
    """

    def __init__(
        self,
        sheet: Sheet,
        y_true: Any,
        y_pred: Any,
        score: Any,
        segment: Any,
        probability: Any = None,
        unknown: Any = False,
    ) -> None:
        reader = sheet.intake
        self._reader, self._names, self._settings = reader, reader.names, reader.settings
        self._classes: Coded = {}
        self._segments: Coded = {}
        given = self._aligned(
            y_true=y_true,
            y_pred=y_pred,
            score=score,
            segment=segment,
            probability=probability,
            unknown=unknown if np.ndim(unknown) else None,
        )
        self._step = sheet.n + self._size
        if not self._size:
            self.rows = Rows._make([*[np.empty(0)] * 5, []])
            return
        chance = self._probabilities(given.get("probability"))
        y_true, missing = self._column("The label", given["y_true"])
        self._lost = missing & np.asarray(unknown, bool)
        if not self._settings.weighted:
            _refuse(missing & ~self._lost, intake.NO_LABEL)
        if self._settings.for_classes is False:
            _refuse(np.isinf(y_true), lambda row: intake.NOT_FINITE.format(float(y_true[row])))
        score, single = self._scores(given.get("score"))
        y_pred, failed, truth, predicted = self._predictions(
            y_true, given.get("y_pred"), score, single
        )
        if self._settings.needs_positive:
            self._names.check_positive(self._classes, self._step, batch=self._size > 1)
        truth[missing], truth[self._lost] = UNLABELLED, UNKNOWN
        values = []
        for metric in reader.computed:
            broken = np.isnan(single) if metric.needs_scores else failed
            value = np.where(broken & ~missing, intake.worst(metric), math.nan)
            self._compute(metric, value, ~(broken | missing), y_true, y_pred, score)
            values.append(value)
        self.rows = Rows(
            self._places(given.get("segment")), truth, predicted, single, chance, values
        )

    def keep(self) -> None:
        self._names.learn(self._classes, self._segments)

    def _aligned(self, **columns: Any) -> dict[str, Any]:
        given = {
            name: read_scores(column, self._settings) if name == "score" else sized(name, column)
            for name, column in columns.items()
            if column is not None or name == "y_true"
        }
        sizes = {n: len(c.matrix if isinstance(c, Probabilities) else c) for n, c in given.items()}
        if len(set(sizes.values())) > 1:
            listed = ", ".join(f"{name} has {size:,} rows" for name, size in sizes.items())
            raise ValueError(f"The columns have different lengths: {listed}.")
        self._size = sizes["y_true"]
        return given

    def _probabilities(self, column: Any) -> Floats:
        if column is None:
            if self._settings.weighted:
                raise ValueError(self._reader.bad_probability(None))
            return np.ones(self._size)
        chance = numbers("probability", column)
        allowed = (chance >= self._settings.floors[-1]) & (chance <= 1)
        _refuse(~allowed, lambda row: self._reader.bad_probability(chance[row]))
        return chance

    def _column(self, name: str, column: Any) -> tuple[Any, Mask]:
        """Labels or predictions, and where they are missing."""
        if self._settings.for_classes:
            labels = factor(column)
            return labels, labels.missing()
        values = entries(column) if self._settings.for_classes is None else numbers(name, column)
        if values.dtype == object:
            return values, np.fromiter(map(is_missing, values), bool, len(values))
        return values, values != values

    def _scores(self, score: Any) -> tuple[Any, Floats]:
        """The scores, and the positive class's, which is NaN where they are unusable."""
        if score is None:
            needy = [name for name, m in self._settings.metrics.items() if m.needs_scores]
            if needy and self._reader.strict and not self._lost.all():
                raise ValueError(f"{needy[0]} needs score=.")
            return None, np.full(self._size, math.nan)
        single, parts = score, score
        if isinstance(score, Probabilities):
            parts, positive = score.matrix, self._settings.positive_label
            own = [index for index, label in enumerate(score.classes) if label == positive]
            single = np.where(np.isnan(parts).any(axis=1), math.nan, parts[:, own].sum(axis=1))
        if self._reader.strict:
            _refuse(np.isnan(single) & ~self._lost, intake.NO_SCORE)
        if self._reader.needs_probabilities:
            outside = ((parts < 0) | (parts > 1)).reshape(self._size, -1).any(axis=1)
            _refuse(outside, lambda row: intake.NOT_A_PROBABILITY.format(parts[row].tolist()))
        return score, single

    def _predictions(self, y_true: Any, column: Any, score: Any, single: Floats) -> tuple[Any, ...]:
        """The predictions, where there is none, and the codes of the labels and predictions."""
        for_classes, y_pred = self._settings.for_classes, None
        failed = np.isnan(single) if for_classes else np.ones(self._size, bool)
        if column is not None:
            y_pred, failed = self._column("The prediction", column)
            failed = ~np.isfinite(y_pred) if for_classes is False else failed
        elif isinstance(score, Probabilities) and not self._reader.is_binary(score.classes):
            codes, used = factor(np.where(failed, -1, score.matrix.argmax(axis=1)))
            labels: dict[Hashable, Hashable] = dict(enumerate(score.classes))
            y_pred = Factor(codes, [labels.get(at) for at in used]) if for_classes else None
        if not for_classes:
            truth, predicted = np.zeros((2, self._size), np.intp)
        elif y_pred is not None:
            truth, predicted = self._coded(y_true, y_pred)
        else:
            (truth,) = self._coded(y_true)
            if not failed.all():
                self._reader.check_single_score(self._classes, self._step, batch=self._size > 1)
            predicted = (~(single > self._settings.threshold)).astype(np.intp)
            answers = self._settings.positive_label, self._names.negative(self._classes)
            y_pred = Factor(predicted.copy(), list(answers))
        if self._reader.needs_prediction and self._reader.strict:
            _refuse(failed & ~self._lost, intake.NO_PREDICTION)
        predicted[failed] = FAILED if self._reader.needs_prediction else 0
        return y_pred, failed, truth, predicted

    def _coded(self, *columns: Factor) -> list[NDArray[np.intp]]:
        """Classes get their codes in the order that rows, one by one, would give them."""
        codes: dict[Hashable, int] = {}
        known = self._names.classes
        if any(value not in known for column in columns for value in column.values):
            firsts = (
                (row, side, value)
                for side, column in enumerate(columns)
                for row, value in zip(column.first_rows(), column.values, strict=True)
            )
            for row, _, value in sorted(firsts, key=lambda first: first[:2]):
                try:
                    codes[value] = (
                        0 if is_missing(value) else self._names.class_code(value, self._classes)
                    )
                except ValueError as error:
                    raise ValueError(f"Row {row}: {error}") from None
        return [column.mapped([(codes or known)[v] for v in column.values]) for column in columns]

    def _compute(self, metric: Metric, value: Floats, live: Mask, *columns: Any) -> None:
        if not live.any():
            return
        at = slice(None) if live.all() else live
        y_true, y_pred, score = (_taken(column, at) for column in columns)
        if isinstance(metric, MeanLoss) and metric.needs_scores and isinstance(score, np.ndarray):
            self._names.check_positive(self._classes, self._step, batch=self._size > 1)
            positive, negative = self._settings.positive_label, self._names.negative(self._classes)
            score = Probabilities([positive, negative], np.column_stack((score, 1 - score)))
        value[at] = metric.values(y_true, y_pred, score)
        applies = live if isinstance(metric, MeanLoss) else ~np.isnan(value)
        bad = applies & ~intake.in_range(metric, value)
        _refuse(bad, lambda row: intake.out_of_range(metric, value[row]))

    def _places(self, column: Any) -> NDArray[np.intp]:
        if column is None:
            return np.full(self._size, self._names.segment_code(None, self._segments), np.intp)
        segments = factor(column)
        # In a column with any segment in it, None is a missing one and not the lack of one.
        named = any(value is not None for value in segments.values)
        values = [math.nan if value is None and named else value for value in segments.values]
        codes = [self._names.segment_code(value, self._segments) for value in values]
        return segments.mapped(codes) if codes != [ALL] else np.full(self._size, ALL, np.intp)
