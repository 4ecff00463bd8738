"""The built-in metrics."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert import losses
from riskcert._numeric import Floats, checked
from riskcert.metrics.base import Measure, Metric

_LOSS_NAMES: dict[type, str] = {
    losses.ZeroOne: "zero_one",
    losses.Brier: "brier",
    losses.LogLoss: "log_loss",
    losses.Absolute: "mae",
    losses.Squared: "mse",
}


class Accuracy(Measure):
    """The share of rows that are predicted rightly."""

    for_classes = True
    covers = "the share of rows that were predicted rightly"


@dataclass(frozen=True)
class Rate(Measure):
    """A metric of one class against the rest: the mean of ``hit`` over the rows in ``chosen``.

    Both take whether the row is of the class and whether it was flagged as such.
    """

    title: str
    words: str
    chosen: Callable[[Any, Any], Any]
    hit: Callable[[Any, Any], Any]
    finish: Callable[[float], float] = float
    """An increasing function from that mean to the metric."""
    higher_is_better: bool = True
    for_classes = True

    @property
    def name(self) -> str:
        return self.title

    @property
    def covers(self) -> str:
        return self.words.format(positive="positive")

    def __reduce__(self) -> str:
        return self.title.upper()  # each is one of the constants below


RECALL = Rate(
    "recall",
    "the share of {positive} rows that were flagged",
    chosen=lambda positive, flagged: positive,
    hit=lambda positive, flagged: flagged,
)
PRECISION = Rate(
    "precision",
    "the share of flagged rows that were {positive}",
    chosen=lambda positive, flagged: flagged,
    hit=lambda positive, flagged: positive,
)
F1 = Rate(
    "f1",
    "2J/(1 + J), where J is the share of {positive} or flagged rows that were both",
    chosen=lambda positive, flagged: positive | flagged,
    hit=lambda positive, flagged: positive & flagged,
    finish=lambda jaccard: 2 * jaccard / (1 + jaccard),
)
FPR = Rate(
    "fpr",
    "the share of rows other than {positive} ones that were flagged",
    chosen=lambda positive, flagged: positive ^ True,
    hit=lambda positive, flagged: flagged,
    higher_is_better=False,
)


@dataclass(frozen=True)
class Macro(Measure):
    """The mean of a rate over the classes."""

    title: str
    rate: Rate
    for_classes = True

    @property
    def name(self) -> str:
        return self.title

    @property
    def covers(self) -> str:
        return f"the mean of {self.rate.name}"


class RocAuc(Measure):
    """The area under the ROC curve of one frozen model."""

    name = "roc_auc"
    covers = "the chance that a positive row scores above a negative one, with ties as half"
    needs_scores = for_classes = True


@dataclass(frozen=True)
class Quantile(Measure):
    """A quantile of the absolute error. It needs no cap; ``"p99"`` is short for ``Quantile(0.99)``.

    Parameters
    ----------
    q
        The share of errors that lie at or below it.

    Examples
    --------
    >>> Quantile(0.999).name
    'p99.9'
    """

    q: float
    higher_is_better = for_classes = False
    range = 0.0, math.inf

    def __post_init__(self) -> None:
        q = checked("A quantile's level", self.q, lambda q: (q > 0) & (q < 1), "between 0 and 1")
        object.__setattr__(self, "q", round(q, 15))

    @property
    def name(self) -> str:
        return f"p{100 * self.q:.12g}"

    @property
    def covers(self) -> str:
        return f"the absolute error that {100 * self.q:.12g}% of rows stay within"


class MeanLoss(Metric):
    """The average of one of `riskcert.losses`. A scorecard also takes the loss itself.

    Parameters
    ----------
    loss
        The loss.

    Examples
    --------
    >>> MeanLoss(losses.Absolute(cap=10)).name
    'mae'
    """

    higher_is_better = False

    def __init__(self, loss: losses.Loss) -> None:
        self.loss, self.needs_scores = loss, loss.needs_probabilities
        if loss.for_classes:
            self.for_classes = True
        elif isinstance(loss, losses.Absolute | losses.Squared | losses.Tolerance):
            self.for_classes = False

    @property
    def name(self) -> str:
        if isinstance(self.loss, losses.Tolerance):
            return f"errors_above_{self.loss.eps:g}"
        return _LOSS_NAMES.get(type(self.loss), self.loss.name.removeprefix("loss "))

    @property
    def covers(self) -> str:
        return f"the average {self.loss.name}"

    @property
    def range(self) -> tuple[float, float]:
        return self.loss.range

    def value(self, y_true: Any, y_pred: Any, score: Any) -> float:
        """The loss before any cap."""
        return self.loss.raw(y_true, score if self.needs_scores else y_pred)

    def values(self, y_true: NDArray[Any], y_pred: Any, score: Any) -> Floats:
        return np.asarray(self.loss.raw_many(y_true, score if self.needs_scores else y_pred), float)


@dataclass(frozen=True)
class RMSE(Measure):
    """The root of the average squared error, with each squared error capped.

    Parameters
    ----------
    cap
        The cap, in squared units as for `riskcert.losses.Squared`.

    Examples
    --------
    >>> RMSE(cap=100).range
    (0.0, 10.0)
    """

    cap: float
    higher_is_better = for_classes = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "cap", losses.Squared(self.cap).cap)

    @property
    def covers(self) -> str:
        return f"the root of the average squared error capped at {self.cap:g}"

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, math.sqrt(self.cap)
