"""From predictions and labels to raw losses, refusing what cannot be scored.

A raw loss is the loss before any cap. A list is scored row by row, which is the quicker way for a
few rows, and an array with NumPy.
"""

import math
from itertools import chain
from operator import ne
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats
from riskcert.losses import Loss, Probabilities, ZeroOne, one_by_one
from riskcert.monitor import UNKNOWN_LOSS
from riskcert.monitor.views import Column
from riskcert.results.coded import Coded

NO_PREDICTION = math.nan
"""Stands for the loss of a row with no usable prediction. A loss that is NaN is refused."""

_ALWAYS_PRESENT = frozenset({bool, int, str})


def is_missing(value: Any) -> bool:
    try:
        return bool(value is None or value != value)
    except TypeError:  # pandas.NA
        return True


def is_usable(prediction: Any) -> bool:
    if isinstance(prediction, dict):
        try:
            return bool(0 < sum(prediction.values()) < math.inf)
        except TypeError:  # a probability is None, or text
            return False
    return not is_missing(prediction)


def _check_label(label: Any, done: int) -> None:
    is_several = label.__hash__ is None  # a list, a dict or an array
    if is_several or is_missing(label) or label == math.inf or label == -math.inf:
        raise ValueError(
            f"The label at row {done + 1} is {label!r}; a label must be one value that is present "
            "and finite. The row was neither scored nor learned."
        )


def check_labels(labels: Column, done: int) -> None:
    """Refuse the first label that is missing or infinite. ``done`` rows came before them."""
    if isinstance(labels, np.ndarray):
        kind = labels.dtype.kind
        if kind in "biuUS" or (kind == "f" and np.isfinite(labels).all()):
            return
        labels = labels.tolist()
    for row, label in enumerate(labels, done):
        if type(label) not in _ALWAYS_PRESENT:
            _check_label(label, row)


def _bad_loss(loss: Loss, raw: float, done: int) -> ValueError:
    return ValueError(
        f"The loss at row {done + 1} is {raw}, not a number from {loss.range[0]:g} to "
        f"{loss.range[1]:g}. The row was neither scored nor learned."
    )


def raw_loss(loss: Loss, prediction: Any, label: Any, done: int) -> float:
    """One row's raw loss, or `NO_PREDICTION`. ``done`` rows came before it."""
    if type(label) not in _ALWAYS_PRESENT:
        _check_label(label, done)
    if type(prediction) not in _ALWAYS_PRESENT and not is_usable(prediction):
        return NO_PREDICTION
    if type(loss) is ZeroOne:  # the default, which needs none of the checks below
        return 0.0 if label == prediction else 1.0
    try:
        raw = loss.raw(label, prediction)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Row {done + 1}, with label {label!r}, has no loss: {error}.") from error
    low, high = loss.range
    if not low <= raw <= (math.inf if loss.capped else high):
        raise _bad_loss(loss, raw, done)
    return raw


def raw_losses(loss: Loss, predictions: Any, labels: Any, done: int) -> Column:
    """`raw_loss` for a column of predictions, or `Probabilities`; ``None`` if all failed."""
    if predictions is None:
        predictions = [None] * len(labels)
    elif type(predictions) is not list:
        if isinstance(labels, np.ndarray):
            return _of_arrays(loss, predictions, labels, done)
        if isinstance(labels, Coded):
            return _of_codes(loss, predictions, labels, done)
        predictions = one_by_one(predictions)
    if type(labels) is not list:
        labels = one_by_one(labels)
    if len(predictions) != len(labels):
        raise ValueError(f"There are {len(predictions)} rows but {len(labels)} labels.")
    if type(loss) is ZeroOne and _ALWAYS_PRESENT.issuperset(map(type, chain(predictions, labels))):
        return list(map(float, map(ne, predictions, labels)))
    pairs = enumerate(zip(predictions, labels, strict=True), done)
    return [raw_loss(loss, prediction, label, row) for row, (prediction, label) in pairs]


def failed(predictions: Any) -> Column:
    """Which of a column of predictions, or of `Probabilities`, cannot be used."""
    if isinstance(predictions, list):
        return [type(p) not in _ALWAYS_PRESENT and not is_usable(p) for p in predictions]
    if isinstance(predictions, Probabilities):
        totals = predictions.matrix.sum(axis=1)
        return np.asarray(~((totals > 0) & (totals < math.inf)))
    if isinstance(predictions, Coded):
        return np.asarray(predictions.codes < 0)
    if predictions.dtype.kind in "biuUS":
        return np.zeros(len(predictions), bool)
    if predictions.dtype.kind == "f":
        return np.asarray(np.isnan(predictions))
    return np.array([is_missing(prediction) for prediction in predictions], bool)


def unknown_losses(predictions: Any) -> Column:
    """The raw losses of rows with no label. One whose prediction failed is the worst already."""
    if isinstance(predictions, list):
        return [
            UNKNOWN_LOSS if type(each) in _ALWAYS_PRESENT or is_usable(each) else NO_PREDICTION
            for each in predictions
        ]
    return np.where(failed(predictions), NO_PREDICTION, UNKNOWN_LOSS)


def _of_codes(loss: Loss, predictions: Coded | Probabilities, labels: Coded, done: int) -> Floats:
    """Where only the equality of classes matters, numbers stand for them."""
    if isinstance(predictions, Probabilities):
        places = {label: place for place, label in enumerate(predictions.classes)}
        truth = np.array([places[label] for label in labels.values])[labels.codes]
        return _of_arrays(loss, Probabilities(range(len(places)), predictions.matrix), truth, done)
    if type(loss) is not ZeroOne:
        return _of_arrays(loss, predictions.objects(), labels.objects(), done)
    places = {label: place for place, label in enumerate(labels.values)}
    recoded = np.array([*(places.get(value, -1) for value in predictions.values), np.nan])
    return _of_arrays(loss, recoded[predictions.codes], labels.codes, done)


def _of_arrays(loss: Loss, predictions: Any, labels: NDArray[Any], done: int) -> Floats:
    check_labels(labels, done)
    has_failed = np.asarray(failed(predictions))
    if len(has_failed) != len(labels):
        raise ValueError(f"There are {len(has_failed)} rows but {len(labels)} labels.")
    if not has_failed.any():
        return _checked(loss, predictions, labels, range(done, done + len(labels)))

    raw = np.full(len(labels), NO_PREDICTION)
    rows = np.flatnonzero(~has_failed)
    if len(rows):
        if isinstance(predictions, Probabilities):
            usable = Probabilities(predictions.classes, predictions.matrix[rows])
        else:
            usable = predictions[rows]
        raw[rows] = _checked(loss, usable, labels[rows], done + rows)
    return raw


def _checked(loss: Loss, predictions: Any, labels: NDArray[Any], rows: Any) -> Floats:
    """The losses of usable predictions. ``rows`` has their numbers, for messages."""
    if not len(labels):
        return np.empty(0)
    try:
        raw = loss.raw_many(labels, predictions)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The batch from row {rows[0] + 1} has no loss: {error}.") from error
    if not loss.binary:
        low, high = loss.range
        is_good = (raw >= low) & (raw <= (math.inf if loss.capped else high))
        first_bad = int(is_good.argmin())
        if not is_good[first_bad]:
            raise _bad_loss(loss, float(raw[first_bad]), int(rows[first_bad]))
    return raw


def bounded(loss: Loss, raw: Column) -> Floats:
    """Raw losses as they are certified: capped, and the worst where there was no prediction."""
    return np.asarray(np.fmin(raw, loss.range[1]), float)
