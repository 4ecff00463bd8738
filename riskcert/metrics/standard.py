"""The built-in metrics."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert import losses
from riskcert._numeric import Floats, checked, positive
from riskcert.metrics.base import Measure, Metric
from riskcert.storage import opened, seal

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


TN, FP, FN, TP = range(4)
"""The outcomes of a row: twice whether it is positive, plus whether it was flagged."""


@dataclass(frozen=True)
class Rate(Measure):
    """A metric of one class against the rest: the share of ``hits`` among those and ``misses``."""

    title: str
    words: str
    hits: tuple[int, ...]
    misses: tuple[int, ...]
    higher_is_better: bool = True
    positive: Hashable = None
    """Its own positive class, if it does not take the card's."""
    for_classes = True

    @property
    def name(self) -> str:
        return self.title

    @property
    def covers(self) -> str:
        return self.words.format(positive="positive")

    @property
    def is_f1(self) -> bool:
        return self.misses == (FP, FN)

    def from_mean(self, mean: float) -> float:
        return 2 * mean / (1 + mean) if self.is_f1 else mean

    def to_mean(self, value: float) -> float:
        return value / (2 - value) if self.is_f1 else value


RECALL = Rate("recall", "the share of {positive} rows that were flagged", (TP,), (FN,))
FNR = Rate("fnr", "the share of {positive} rows that were not flagged", (FN,), (TP,), False)
PRECISION = Rate("precision", "the share of flagged rows that were {positive}", (TP,), (FP,))
NPV = Rate("npv", "the share of unflagged rows that were not {positive}", (TN,), (FN,))
FPR = Rate(
    "fpr", "the share of rows other than {positive} ones that were flagged", (FP,), (TN,), False
)
SPECIFICITY = Rate(
    "specificity",
    "the share of rows other than {positive} ones that were not flagged",
    (TN,),
    (FP,),
)
F1 = Rate(
    "f1",
    "2J/(1 + J), where J is the share of {positive} or flagged rows that were both",
    (TP,),
    (FP, FN),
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

    def from_mean(self, mean: float) -> float:
        return self.rate.from_mean(mean)


@dataclass(frozen=True)
class RocAuc(Measure):
    """The area under the ROC curve of one frozen model."""

    positive: Hashable = None
    """The class that it was asked for, which must be the card's."""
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

    def from_mean(self, mean: float) -> float:
        return mean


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
        self.loss = loss
        self.needs_scores = loss.needs_probabilities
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
    """The root of the average squared error, with each error capped.

    Parameters
    ----------
    cap
        The greatest error, in the label's units as for `riskcert.losses.Absolute`.

    Examples
    --------
    >>> RMSE(cap=10).range
    (0.0, 10.0)
    """

    cap: float
    higher_is_better = for_classes = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "cap", positive("cap", self.cap))

    @property
    def covers(self) -> str:
        return f"the root of the average squared error, with each error capped at {self.cap:g}"

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, self.cap

    def from_mean(self, mean: float) -> float:
        return self.cap * math.sqrt(mean)

    def to_mean(self, value: float) -> float:
        return (value / self.cap) ** 2

    def __getstate__(self) -> dict[str, Any]:
        return seal("rmse", {"cap": self.cap})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        with opened("rmse", state, pickled=True) as saved:
            object.__setattr__(self, "cap", saved["cap"])
