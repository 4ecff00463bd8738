"""Checking one row, and turning it into numbers. `batches` does the same for many."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats, Numeric
from riskcert.losses import one_by_one
from riskcert.metrics import MeanLoss, Metric
from riskcert.metrics.standard import Rate, RocAuc
from riskcert.scorecard.columns import is_missing, native, number
from riskcert.scorecard.names import Coded, Names
from riskcert.scorecard.rows import ALL, FAILED, UNKNOWN, UNLABELLED
from riskcert.scorecard.scores import read_scores

NO_LABEL = (
    "The label is missing. If rows are labelled by chance, make the card with min_probability= "
    "and pass each row's probability. If the label never came, call update_unknown, or "
    "update_many with unknown=True."
)
NO_PREDICTION = 'The prediction is missing or not finite. on_failure="worst" counts it as wrong.'
NO_SCORE = 'The score is NaN or missing. on_failure="worst" counts it as wrong.'
NOT_A_PROBABILITY = "Class probabilities must lie from 0 to 1; got {!r}."
NOT_FINITE = "The label must be finite; got {!r}."


class AbsoluteError(Metric):
    """What the quantiles are of."""

    higher_is_better = False
    range = 0.0, math.inf

    def value(self, y_true: Any, y_pred: Any, score: Any) -> Any:
        return abs(y_true - y_pred)

    def values(self, y_true: NDArray[Any], y_pred: Any, score: Any) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(self.value(y_true, y_pred, score))


def worst(metric: Metric) -> float:
    return metric.range[0 if metric.higher_is_better else 1]


def in_range(metric: Metric, value: Numeric) -> Numeric:
    low, high = metric.range
    capped = isinstance(metric, MeanLoss) and metric.loss.capped
    return (value >= low) & (capped | (value <= high))


def out_of_range(metric: Metric, value: float) -> str:
    return f"The value of {metric.name} must lie in {metric.range}; got {value}."


class Intake:
    """A row that is refused leaves no trace, and nor does one that is not to be kept."""

    def __init__(self, names: Names, computed: list[Metric]) -> None:
        self.names, self.settings, self.computed = names, names.settings, computed
        metrics = self.settings.metrics.values()
        self.strict = self.settings.on_failure == "raise"
        self.needs_prediction = not all(metric.needs_scores for metric in metrics)
        self.needs_probabilities = any(isinstance(m, MeanLoss) and m.needs_scores for m in metrics)
        self._one_against_rest = all(isinstance(metric, Rate | RocAuc) for metric in metrics)
        self._routine = False  # whether a row of known classes and segment needs no more checks

    def bad_probability(self, probability: float | None) -> str:
        floor = self.settings.min_probability
        if floor is None:
            return "A probability of being labelled needs a card made with min_probability=."
        return (
            f"The probability of being labelled must lie from min_probability={floor:g} to 1; "
            f"got {probability}."
        )

    def check_single_score(self, new: Coded, rows: int, *, batch: bool = False) -> None:
        """Refuse to read a prediction off one score, unless that is all the metrics ask."""
        self.names.check_positive(new, rows, batch=batch)
        if len(self.names.classes) + len(new) > 2 and not self._one_against_rest:
            raise ValueError(
                "One score cannot tell among more than two classes. Pass y_pred as well, or a "
                "probability for each class."
            )

    def row(
        self,
        y_true: Any,
        y_pred: Any,
        score: Any,
        segment: Any,
        probability: Any,
        step: int,
        unknown: bool = False,
        keep: bool = True,
    ) -> tuple[float, ...]:
        """The fields of `Rows`, with its values at the end."""
        names, settings = self.names, self.settings
        if self._routine and score is None and probability is None:
            try:
                place = names.segments[segment] if names.segments or segment is not None else ALL
                return place, names.classes[y_true], names.classes[y_pred], math.nan, 1.0
            except (KeyError, TypeError):
                pass
        y_true, y_pred, segment = native(y_true), native(y_pred), native(segment)
        classes: Coded = {}
        segments: Coded = {}
        chance = 1.0 if probability is None else number("probability", probability)
        if (probability is None and settings.weighted) or not settings.floors[-1] <= chance <= 1:
            raise ValueError(self.bad_probability(probability))
        y_true, truth = self._label(y_true, unknown, classes)
        score, single = self._score(score, unknown)
        y_pred, predicted = self._prediction(y_pred, score, single, classes, step, unknown)
        if settings.needs_positive:
            names.check_positive(classes, step)
        values = [math.nan] * len(self.computed)
        if truth >= 0 and values:
            if self.needs_probabilities and isinstance(score, float):
                names.check_positive(classes, step)
                other = y_true if truth else names.negative(classes)
                probabilities = {settings.positive_label: score, other: 1 - score}
            else:
                probabilities = score
            values = [
                self._value(m, y_true, y_pred, probabilities if isinstance(m, MeanLoss) else score)
                for m in self.computed
            ]
        place = names.segment_code(segment, segments)
        if keep:
            names.learn(classes, segments)
            self._routine = not (self.computed or settings.needs_scores or settings.weighted) and (
                settings.positive is None or settings.positive in names.classes
            )
        return place, truth, predicted, single, chance, *values

    def _label(self, y_true: Any, unknown: bool, new: Coded) -> tuple[Any, int]:
        if unknown:
            return None, UNKNOWN
        if is_missing(y_true):
            if not self.settings.weighted:
                raise ValueError(NO_LABEL)
            return None, UNLABELLED
        if self.settings.for_classes:
            return y_true, self.names.class_code(y_true, new)
        if self.settings.for_classes is False:
            y_true = number("The label", y_true)
            if not math.isfinite(y_true):
                raise ValueError(NOT_FINITE.format(y_true))
        return y_true, 0

    def _score(self, score: Any, unknown: bool) -> tuple[Any, float]:
        """The score as a float or a dict, or None if it is unusable; and the positive class's."""
        if score is None and not self.settings.needs_scores:
            return None, math.nan
        if score is None and self.strict and not unknown:
            needy = [name for name, m in self.settings.metrics.items() if m.needs_scores]
            raise ValueError(f"{needy[0]} needs score=.")
        if getattr(score, "ndim", 0) == 1 or isinstance(score, list | tuple):
            (score,) = one_by_one(read_scores([np.asarray(score)], self.settings))
        if isinstance(score, Mapping):
            score = {
                native(label): number("A class's probability", p) for label, p in score.items()
            }
            parts, single = list(score.values()), score.get(self.settings.positive_label, 0.0)
        else:
            score = single = number("score", score)
            parts = [single]
        if not parts or any(map(math.isnan, parts)):
            if self.strict and not unknown:
                raise ValueError(NO_SCORE)
            return None, math.nan
        if self.needs_probabilities and not 0 <= min(parts) <= max(parts) <= 1:
            raise ValueError(NOT_A_PROBABILITY.format(score))
        return score, single

    def _prediction(
        self, y_pred: Any, score: Any, single: float, new: Coded, step: int, unknown: bool
    ) -> tuple[Any, int]:
        """The prediction, or None if there is none, and its code."""
        settings = self.settings
        if y_pred is None and score is not None and settings.for_classes:
            if isinstance(score, dict) and not self.is_binary(score):
                y_pred = max(score, key=score.__getitem__)
            else:
                self.check_single_score(new, step)
                if not single > settings.threshold:
                    return self.names.negative(new), 1
                return settings.positive_label, 0
        if settings.for_classes is False:
            y_pred = number("The prediction", y_pred)
            y_pred = y_pred if math.isfinite(y_pred) else None
        if not is_missing(y_pred):
            return y_pred, self.names.class_code(y_pred, new) if settings.for_classes else 0
        if not self.needs_prediction:
            return None, 0
        if self.strict and not unknown:
            raise ValueError(NO_PREDICTION)
        return None, FAILED

    def is_binary(self, classes: Any) -> bool:
        """Whether the threshold, not the likeliest class, turns these probabilities to a label."""
        settings = self.settings
        named = settings.positive is not None or settings.needs_positive
        usual = 1 in classes and len({0, 1, -1}.intersection(classes)) == len(classes)
        few = len(classes) <= 2 and len(self.names.classes) <= 2 and not settings.by_class
        return few and (named or (usual and settings.threshold != 0.5))

    def _value(self, metric: Metric, y_true: Any, y_pred: Any, score: Any) -> float:
        if (score if metric.needs_scores else y_pred) is None:
            return worst(metric)
        value = metric.value(y_true, y_pred, score)
        if value is None:
            return math.nan
        if not in_range(metric, value := float(value)):
            raise ValueError(out_of_range(metric, value))
        return value
