"""Bounded losses. Each is called as ``loss(y_true, y_pred)`` and is reported in its own units."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from riskcert._numeric import Floats, check_range, finite, nonnegative, positive

__all__ = [
    "Absolute",
    "Brier",
    "Cost",
    "Custom",
    "LogLoss",
    "Loss",
    "Squared",
    "Tolerance",
    "ZeroOne",
]


class Probabilities(NamedTuple):
    """A batch of predicted probabilities: one column of ``matrix`` for each of ``classes``."""

    classes: Sequence[Hashable]
    matrix: Floats

    def matches(self, y_true: NDArray[Any]) -> NDArray[np.bool_]:
        return np.column_stack([y_true == label for label in self.classes])


def one_by_one(predictions: Any) -> list[Any]:
    """A batch of predictions in the form that single rows have."""
    if isinstance(predictions, Probabilities):
        return list(map(dict, map(zip, repeat(predictions.classes), predictions.matrix.tolist())))
    return list(predictions.tolist())


class Loss(ABC):
    """The base of all losses. Each lies in ``range``, if need be by a cap.

    A subclass defines ``name`` and `raw`, and ``range`` if that is not 0 to 1.

    Attributes
    ----------
    name : str
        What reports call it.
    range : tuple of float
        The least and the greatest loss.

    Examples
    --------
    >>> class Shortfall(Loss):
    ...     name = "share of forecasts that were too low"
    ...
    ...     def raw(self, y_true, y_pred):
    ...         return float(y_pred < y_true)
    >>> Shortfall()(10, 8)
    1.0
    """

    capped = False
    """Whether `raw` may exceed the range, and is then cut to its top."""
    binary = False
    """Whether it is always 0 or 1."""
    needs_probabilities = False
    for_classes = False
    """Whether it makes sense only for a classifier."""

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def raw(self, y_true: Any, y_pred: Any) -> float:
        """The loss before any cap."""

    def raw_many(self, y_true: NDArray[Any], y_pred: Any) -> Floats:
        """`raw` for a batch. Override it to use NumPy."""
        return np.array(list(map(self.raw, y_true.tolist(), one_by_one(y_pred))), dtype=float)

    def __call__(self, y_true: Any, y_pred: Any) -> float:
        raw = self.raw(y_true, y_pred)
        return min(raw, self.range[1]) if self.capped else raw


@dataclass(frozen=True)
class ZeroOne(Loss):
    """1 for a wrong label, so that the risk is the error rate.

    Attributes
    ----------
    range : tuple of float
        0 to 1.

    Examples
    --------
    >>> ZeroOne()("cat", "dog")
    1.0
    """

    name = "0-1 loss"
    binary = for_classes = True

    def raw(self, y_true: Any, y_pred: Any) -> float:
        return 0.0 if y_true == y_pred else 1.0

    def raw_many(self, y_true: NDArray[Any], y_pred: Any) -> Floats:
        return np.asarray(y_true != y_pred, dtype=float)


@dataclass(frozen=True)
class Brier(Loss):
    """Half the squared distance from the probabilities to the true label.

    For two classes that is (p - y)².

    Attributes
    ----------
    range : tuple of float
        0 to 1.

    Examples
    --------
    >>> Brier()("cat", {"cat": 0.5, "dog": 0.5})
    0.25
    """

    name = "Brier loss"
    needs_probabilities = for_classes = True

    def raw(self, y_true: Any, y_pred: Mapping[Any, float]) -> float:
        total = 0.0 if y_true in y_pred else 1.0
        for label, p in y_pred.items():
            total += (1 - p) ** 2 if label == y_true else p * p
        return min(float(total) / 2, 1.0)

    def raw_many(self, y_true: NDArray[Any], y_pred: Probabilities) -> Floats:
        hit = y_pred.matches(y_true)
        total: Floats = np.square(y_pred.matrix - hit).sum(axis=1) + ~hit.any(axis=1)
        return np.minimum(total / 2, 1.0)


@dataclass(frozen=True)
class _Capped(Loss):
    cap: float
    capped = True
    _title = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cap", positive("cap", self.cap))

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, self.cap

    @property
    def name(self) -> str:
        return f"{self._title} capped at {self.cap:g}"


class LogLoss(_Capped):
    """Minus the logarithm of the true label's probability, up to ``cap``.

    Parameters
    ----------
    cap
        The greatest loss, in nats. A probability below exp(-cap) costs no more.

    Examples
    --------
    >>> round(LogLoss(cap=5)("cat", {"cat": 0.5, "dog": 0.5}), 3)
    0.693
    >>> LogLoss(cap=5)("cat", {"dog": 1.0})
    5.0
    """

    _title = "log loss"
    needs_probabilities = for_classes = True

    def raw(self, y_true: Any, y_pred: Mapping[Any, float]) -> float:
        p = y_pred.get(y_true, 0.0)
        return max(0.0, -math.log(p)) if p > 0 else math.inf

    def raw_many(self, y_true: NDArray[Any], y_pred: Probabilities) -> Floats:
        p: Floats = (y_pred.matrix * y_pred.matches(y_true)).sum(axis=1)
        with np.errstate(divide="ignore"):
            return np.asarray(0.0 - np.log(p.clip(0, 1)))


class _OfDistance(Loss):
    """A function of |y - prediction|, for numbers and arrays alike."""

    @abstractmethod
    def _of(self, distance: Any) -> Any: ...

    def raw(self, y_true: Any, y_pred: Any) -> float:
        return float(self._of(abs(float(y_true) - float(y_pred))))

    def raw_many(self, y_true: NDArray[Any], y_pred: Any) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(self._of(np.abs(y_true.astype(float) - y_pred.astype(float))), float)


class Absolute(_Capped, _OfDistance):
    """The absolute error, up to ``cap``.

    Parameters
    ----------
    cap
        The greatest loss, in the label's units. Choose it before you see the errors.

    Examples
    --------
    >>> Absolute(cap=5)(10, 8), Absolute(cap=5)(10, 80)
    (2.0, 5.0)
    """

    _title = "absolute error"

    def _of(self, distance: Any) -> Any:
        return distance


class Squared(_Capped, _OfDistance):
    """The squared error, up to ``cap``.

    Parameters
    ----------
    cap
        The greatest loss, in squared units. Choose it before you see the errors.

    Examples
    --------
    >>> Squared(cap=25)(10, 8), Squared(cap=25)(10, 80)
    (4.0, 25.0)
    """

    _title = "squared error"

    def _of(self, distance: Any) -> Any:
        return distance * distance


@dataclass(frozen=True)
class Tolerance(_OfDistance):
    """1 if the prediction is off by more than ``eps``. It needs no cap.

    Parameters
    ----------
    eps
        The greatest absolute error that costs nothing.

    Examples
    --------
    >>> Tolerance(2)(10, 8), Tolerance(2)(10, 7)
    (0.0, 1.0)
    """

    eps: float
    binary = True

    def __post_init__(self) -> None:
        nonnegative("eps", self.eps)

    @property
    def name(self) -> str:
        return f"share of errors above {self.eps:g}"

    def _of(self, distance: Any) -> Any:
        return distance > self.eps


class Cost(Loss):
    """A cost for each pair of true and predicted labels.

    Parameters
    ----------
    matrix
        ``matrix[true][predicted]``, as nested dicts or a square array.
    labels
        The labels of an array's rows and columns; by default 0, 1 and so on.

    Attributes
    ----------
    range : tuple of float
        The least to the greatest cost.

    Examples
    --------
    >>> Cost([[0, 1], [5, 0]])(True, False)
    5.0
    """

    name = "cost"
    for_classes = True

    def __init__(
        self,
        matrix: Mapping[Any, Mapping[Any, float]] | ArrayLike,
        *,
        labels: Sequence[Hashable] | None = None,
    ) -> None:
        try:
            if not isinstance(matrix, Mapping):
                rows = np.asarray(matrix, dtype=float).tolist()
                keys = range(len(rows)) if labels is None else labels
                by_label = (dict(zip(keys, row, strict=True)) for row in rows)
                matrix = dict(zip(keys, by_label, strict=True))
            self._costs = {(t, p): float(row[p]) for t, row in matrix.items() for p in matrix}
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(
                "A cost matrix must be square, with a number for every pair of true and predicted "
                f"labels; got {matrix!r}."
            ) from error
        values = finite("Every cost", list(self._costs.values()))
        self._range = check_range((min(values, default=0), max(values, default=0)))

    @property
    def range(self) -> tuple[float, float]:
        return self._range

    def raw(self, y_true: Any, y_pred: Any) -> float:
        if (y_true, y_pred) not in self._costs:
            raise ValueError(f"the cost matrix has no entry for {y_true!r} predicted as {y_pred!r}")
        return self._costs[y_true, y_pred]

    def __repr__(self) -> str:
        return f"Cost({self._costs})"


class Custom(Loss):
    """A loss from a function of your own.

    Parameters
    ----------
    function
        Called as ``function(y_true, y_pred)``.
    loss_range
        The least and the greatest loss. A value outside them is an error.
    probabilities
        Whether ``y_pred`` is a dict from label to probability.

    Examples
    --------
    >>> doubt = Custom(lambda y, p: 1 - p[y], (0, 1), probabilities=True)
    >>> doubt("cat", {"cat": 0.75, "dog": 0.25})
    0.25
    """

    def __init__(
        self,
        function: Callable[[Any, Any], float],
        loss_range: tuple[float, float],
        *,
        probabilities: bool = False,
    ) -> None:
        self.function, self._range = function, check_range(loss_range)
        self.needs_probabilities = self.for_classes = probabilities

    @property
    def range(self) -> tuple[float, float]:
        return self._range

    @property
    def name(self) -> str:
        return f"loss {getattr(self.function, '__name__', type(self.function).__name__)}"

    def raw(self, y_true: Any, y_pred: Any) -> float:
        return float(self.function(y_true, y_pred))

    def __repr__(self) -> str:
        return f"Custom({self.name}, {self._range})"


def resolve(loss: Any, loss_range: tuple[float, float] | None, is_classifier: bool) -> Loss:
    """The `Loss` that the ``loss=`` and ``loss_range=`` options describe."""
    if loss is None and is_classifier:
        loss = ZeroOne()
    elif isinstance(loss, str):
        loss = {"zero_one": ZeroOne(), "brier": Brier()}.get(loss, loss)
    elif callable(loss) and not isinstance(loss, Loss | type):
        if loss_range is None:
            raise ValueError(
                "A loss function needs its range: certify(model, loss=f, loss_range=(0, 10))."
            )
        loss = Custom(loss, loss_range)
    if not is_classifier and (loss is None or getattr(loss, "for_classes", False)):
        raise ValueError(
            "A regressor's errors have no natural limit, so choose a bounded loss in the target's "
            "units: certify(model, loss=riskcert.losses.Absolute(cap=10)), or Squared(cap) or "
            "Tolerance(eps). Other calls take the same loss=."
        )
    if not isinstance(loss, Loss):
        raise ValueError(
            'loss must be "zero_one", "brier", an object such as riskcert.losses.Absolute(cap=10), '
            f"or a function with loss_range=; got {loss!r}."
        )
    if loss_range is not None and check_range(loss_range) != loss.range:
        raise ValueError(f"{loss!r} has its own range {loss.range}; leave out loss_range.")
    return loss
