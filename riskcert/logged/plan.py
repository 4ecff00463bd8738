"""What each column of a log means, and what is to be certified; checked once, before any row."""

import os
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from riskcert import losses
from riskcert._numeric import check_range, finite
from riskcert._wording import worded
from riskcert.logged.values import LoggedLoss, MeanGrade, is_named_like_a_grade
from riskcert.metrics import Measure, resolve
from riskcert.metrics.catalogue import positives_named
from riskcert.tables.columns import composed, plain_name

UNLABELLED = ("unknown", "random")
USUAL_THRESHOLD = 0.5  # for a probability


def _refuse(condition: Any, template: str, **values: Any) -> None:
    if condition:
        raise ValueError(worded(template, **values))


def _as_written(label: Any) -> str:
    """A class as a file would name it."""
    if isinstance(label, bool | np.bool_ | float | np.floating) and float(label).is_integer():
        label = int(label)
    return composed(str(label))


def _names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    return (given,) if isinstance(given, str) else tuple(given)


def _positive(given: Hashable | None, metrics: Any) -> str | None:
    named = [given, *positives_named(metrics)]
    distinct = list(dict.fromkeys(label for label in named if label is not None))
    if len(distinct) > 1:
        raise ValueError(f"The positive class is ambiguous: {distinct} are named.")
    return _as_written(distinct[0]) if distinct else None


def _loss(loss: Any, loss_range: Any, metrics: Any) -> losses.Loss | None:
    """The loss between labels and predictions. A regressor's metrics need none."""
    measures = resolve(metrics, loss=loss).values() if metrics is not None else ()
    if loss is None and any(metric.for_classes is False for metric in measures):
        return None
    return losses.resolve(loss, loss_range, True)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The options of `certify_log`, which describes them. Classes are text here."""

    column: str | None = None
    grade: str | None = None
    lower_is_better: bool = False
    label: str | None = None
    prediction: tuple[str, ...] = ()
    """Several columns are models to compare."""
    score: tuple[str, ...] = ()
    threshold: float | None = None
    positive: str | None = None
    classes: tuple[str, ...] = ()
    classes_as: str | None = None
    loss: losses.Loss | None = None
    """``None`` for a column of values with no cap, and for a scorecard with no monitor."""
    loss_is_asked: bool = False
    """Whether the user named the loss or set it a limit. If not, it may be just a by-product."""
    value_range: tuple[float, float] = (0.0, 1.0)
    """Of the losses, or of the grades."""
    metrics: Mapping[str, Measure] = field(default_factory=dict)
    by: tuple[str, ...] = ()
    watch: Any = None
    frozen: bool = False
    group: str | None = None
    joined: bool = False
    """Whether the labels are in a table of their own."""
    id: str | None = None
    time: str | None = None
    time_format: str | None = None
    in_time_order: bool = True
    label_time: str | None = None
    unlabelled: str | None = None
    probability: str | None = None
    min_probability: float | None = None
    drawn: str | None = None
    guess: str | None = None
    keeps_history: bool = True
    monitor_options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        *,
        column: str | None,
        grade: str | None,
        label: str | None,
        prediction: str | Sequence[str] | None,
        score: str | Sequence[str],
        positive: Hashable | None,
        classes: Sequence[Hashable],
        loss: Any,
        loss_range: Any,
        metrics: Any,
        by: str | Sequence[str] | None,
        **as_given: Any,
    ) -> Self:
        """The plan for options as a user writes them."""
        predictions = _names(prediction)
        scores = _names(score)
        segments = tuple(dict.fromkeys(_names(by)))
        if not (column or grade or label or predictions or scores):
            column = "loss"
        named_positive = _positive(positive, metrics)
        values = column or grade
        if values:
            lends_cap = column and getattr(loss, "capped", False)
            _refuse(loss and not lends_cap, "Here {loss} can only cap a {column} of losses.")
            if loss:
                loss = losses.resolve(loss, loss_range, True)
        else:
            loss = _loss(loss, loss_range, metrics)
        limits = loss.range if loss else check_range(loss_range or (0, 1))
        if values:
            asked = _names(metrics) if isinstance(metrics, str | list | tuple | None) else [metrics]
            _refuse(
                any(name != values for name in asked),
                "The one metric of this column is its mean, {name!r}. Others need {label} and "
                "{prediction}.",
                name=values,
            )
            mean = MeanGrade(values, limits) if grade else LoggedLoss(values, limits, bool(loss))
            is_scored = grade or segments or asked or as_given["watch"]
            metrics = {values: mean} if is_scored else None
        elif loss and loss.needs_probabilities and len(predictions) == 1 and not scores:
            scores = predictions
            predictions = ()
        return cls(
            column=column,
            grade=grade,
            label=label,
            prediction=predictions,
            score=scores,
            positive=named_positive,
            classes=tuple(map(_as_written, classes)),
            loss=loss,
            value_range=limits,
            metrics={} if metrics is None else resolve(metrics, loss=loss),
            by=segments,
            **as_given,
        )

    def __post_init__(self) -> None:
        self._check_columns()
        self._check_classes()
        self._check_threshold()
        self._check_labels()
        self._check_time()
        self._check_comparison()
        _refuse(self.watch and not self.metrics, "{watch} needs {metrics}.")
        _refuse(self.by and not self.metrics, "{by} needs {metrics}.")

    def _check_time(self) -> None:
        _refuse(
            "tolerance" in self.over_time and not self.has_monitor,
            "Alarms on the risk ({tolerance}) need a bounded loss, such as {cap}.",
        )
        _refuse(
            self.time_format and not (self.time or self.label_time),
            "{time_format} goes with {time} or {label_time}.",
        )
        _refuse(
            self.has_timed_window and not self.time,
            "A {window} that is a time needs {time}, a column of dates.",
        )
        if self.in_time_order:
            return
        for name in self.over_time:
            remedy = "give {time} in place of {not_in_time_order}."
            raise ValueError(worded("{" + name + "} needs the order of time: " + remedy))
        _refuse(
            self.group and not self.frozen,
            "{group} must know each group's first row, so it needs {time}. If one fixed model, "
            "which learned none of the groups, made all the predictions, pass {frozen} instead.",
        )

    def _check_comparison(self) -> None:
        if not self.compares:
            return
        _refuse(
            len(set(map(plain_name, self.prediction))) < len(self.prediction),
            "{prediction} names one column twice.",
        )
        single = [name for name in ("score", "probability") if getattr(self, name)]
        single += [name for name in ("bounds", "warm_up") if self.monitor_options.get(name)]
        for name in (*single, *self.over_time):
            raise ValueError(worded("{" + name + "} is for one model; {prediction} names several."))
        _refuse(self.loss is None, "Models are compared by a bounded loss, such as {cap}.")
        _refuse(
            self.metrics and not self.classify,
            "Regressors are compared by their loss over all rows; leave out {metrics} and {by}.",
        )

    def _check_columns(self) -> None:
        answers = [plain_name(name) for name in (*self.prediction, *self.score)]
        forms = [self.column, self.grade, self.label or answers]
        _refuse(
            sum(map(bool, forms)) != 1 or bool(self.label) != bool(answers),
            "Give {column}, or {grade}, or both {prediction} and {label}; {score} may stand in "
            "for the prediction.",
        )
        _refuse(
            not self.joined and plain_name(self.truth) in answers,
            "{label} and the prediction name the same column.",
        )
        _refuse(self.lower_is_better and not self.column, "{lower_is_better} goes with {column}.")
        _refuse(
            self.column and is_named_like_a_grade(self.column) and not self.lower_is_better,
            "{column} is for losses, but {name!r} is named like a grade. If higher is better, pass "
            "it as {grade}. If it is a loss, add {lower_is_better}.",
            name=self.column,
        )

    def _check_classes(self) -> None:
        if self.values:
            _refuse(
                self.classes or (self.positive is not None and not self.grade),
                "A column of losses or grades has no classes.",
            )
            _refuse(
                self.positive is not None and self.value_range != (0, 1),
                "With {positive}, a grade is 1 or 0; leave out {loss_range}.",
            )
            return
        kinds = {metric.for_classes for metric in self.metrics.values()} - {None}
        _refuse(
            kinds - {self.classify},
            "Some of the loss and the metrics are for classes, and some for numbers.",
        )
        of_classes = self.score or self.positive is not None or self.classes or self.classes_as
        _refuse(
            of_classes and not self.classify,
            "{score}, {positive}, {classes} and {classes_as} are for a classifier.",
        )
        _refuse(
            self.needs_scores and self.compares,
            "Several {prediction} columns are compared as classes or numbers, and this loss or "
            "metric needs scores.",
        )
        _refuse(self.needs_scores and not self.score, "This loss or metric needs {score}.")
        _refuse(
            len(self.score) > 1 and len(set(self.known_classes)) != len(self.score),
            "With several {score} columns, {classes} names the class of each, in order.",
        )
        _refuse(
            self.known_classes and self.positive not in (None, *self.known_classes),
            "The positive class {name!r} is not among the classes {known}.",
            name=self.positive,
            known=list(self.known_classes),
        )

    def _check_threshold(self) -> None:
        if self.threshold is None:
            return
        finite(worded("{threshold}"), self.threshold)
        _refuse(
            self.prediction or len(self.score) not in (1, 2),
            "{threshold} turns a {score} of two classes into a prediction, where there is no "
            "{prediction}.",
        )
        _refuse(
            len(self.score) == 2 and self.flagged is None,
            "{threshold} needs {positive}, to know which column it is for.",
        )

    def _check_labels(self) -> None:
        _refuse(self.joined and not self.id, "{labels} needs {id}, the column that both share.")
        _refuse(
            self.unlabelled not in (None, *UNLABELLED),
            "{unlabelled} is unknown or random; got {got!r}.",
            got=self.unlabelled,
        )
        _refuse(
            self.probability and self.unlabelled,
            "With {probability}, a row with no label is one that drew none; leave out "
            "{unlabelled}.",
        )
        _refuse(self.label_time and not self.id, "{label_time} needs {id}.")
        for name in "min_probability", "drawn", "guess":
            _refuse(
                getattr(self, name) is not None and not self.probability,
                "{" + name + "} goes with {probability}, each row's chance of being labelled.",
            )
        _refuse(
            self.guess and not self.joined and plain_name(self.guess) == plain_name(self.truth),
            "{guess} must be made without sight of the label, so it cannot be that column.",
        )

    @property
    def values(self) -> str | None:
        """The column of losses or grades, in a log that has one in place of labels."""
        return self.column or self.grade

    @property
    def truth(self) -> str:
        """The column that may come late or never: the labels, or else the `values`."""
        return str(self.label or self.values)

    @property
    def has_monitor(self) -> bool:
        return self.loss is not None or self.values is not None

    @property
    def loss_range(self) -> tuple[float, float]:
        """The monitor's. The loss of a grade is its shortfall from the best."""
        low, high = self.value_range
        return (0.0, high - low) if self.grade else (low, high)

    @property
    def compares(self) -> bool:
        return len(self.prediction) > 1

    @property
    def over_time(self) -> list[str]:
        """The options that were given, of those that mean nothing without the order of time."""
        given = {"watch": self.watch or None, **self.monitor_options}
        return [name for name in ("window", "tolerance", "watch") if given.get(name) is not None]

    @property
    def has_timed_window(self) -> bool:
        return isinstance(self.monitor_options.get("window"), timedelta | np.timedelta64)

    @property
    def averages_groups(self) -> bool:
        """Whether the log is a fixed set of groups, and whole, so that each can be one row."""
        # Labels of one id may disagree, which leaves it unknown.
        may_lack_labels = self.id or (self.allows_gaps and self.unlabelled != "random")
        is_stream = self.time or self.over_time or self.monitor_options.get("log")
        return bool(self.group and self.frozen and not may_lack_labels and not is_stream)

    @property
    def is_rearranged(self) -> bool:
        return bool(self.id or self.time or self.group)

    @cached_property
    def classify(self) -> bool:
        if self.values:
            return False
        has_class_metrics = any(metric.for_classes for metric in self.metrics.values())
        if self.loss is None:
            return has_class_metrics
        if self.loss.for_classes or self.loss.capped or self.loss.binary:
            return self.loss.for_classes
        # A loss of the user's own may be for either, so the other options decide.
        return has_class_metrics or bool(self.classes or self.classes_as)

    @cached_property
    def needs_probabilities(self) -> bool:
        """Whether the scores must be probabilities, and not merely in the right order."""
        used = self.loss, *(getattr(metric, "loss", None) for metric in self.metrics.values())
        return any(loss is not None and loss.needs_probabilities for loss in used)

    @property
    def needs_scores(self) -> bool:
        return self.needs_probabilities or any(m.needs_scores for m in self.metrics.values())

    @property
    def cut(self) -> float:
        """A score above this predicts the positive class."""
        return USUAL_THRESHOLD if self.threshold is None else self.threshold

    @property
    def _loss_uses_cut(self) -> bool:
        return self.loss is not None and not self.loss.needs_probabilities

    @property
    def _metrics_use_cut(self) -> bool:
        return not all(metric.needs_scores for metric in self.metrics.values())

    @property
    def uses_cut(self) -> bool:
        """Whether any figure in the report depends on `cut`."""
        has_one_score = len(self.score) == 1 and not self.prediction
        has_cut = has_one_score or self.threshold is not None
        return has_cut and (self._loss_uses_cut or self._metrics_use_cut)

    @property
    def cut_matters(self) -> bool:
        """Whether a figure that was asked for does. Beside ROC AUC alone, the loss was not."""
        is_asked = self.loss_is_asked or "tolerance" in self.over_time or not self.metrics
        return self.uses_cut and (self._metrics_use_cut or is_asked)

    @cached_property
    def known_classes(self) -> tuple[str, ...]:
        """Those listed, or else the names of several score columns, less a prefix such as p_."""
        if self.classes or len(self.score) < 2:
            return self.classes
        prefix = re.sub(r"[^_ .:=]*$", "", os.path.commonprefix(self.score))  # noqa: RUF071
        return tuple(composed(name.removeprefix(prefix)) for name in self.score)

    @property
    def flagged(self) -> str | None:
        """The positive class, if there is one."""
        if self.positive is None and set(self.known_classes) in (set(), {"0", "1"}, {"-1", "1"}):
            return "1"
        return self.positive

    @property
    def allows_gaps(self) -> bool:
        return bool(self.joined or self.unlabelled or self.probability or self.label_time)
