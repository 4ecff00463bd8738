"""From predictions and labels to losses, refusing what cannot be scored."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats
from riskcert.losses import Loss, Probabilities, ZeroOne

NO_PREDICTION = math.nan
"""Stands for the loss of a row with no usable prediction. A loss that is NaN is refused."""


def is_missing(value: Any) -> bool:
    try:
        return bool(value is None or value != value)
    except TypeError:  # pandas.NA
        return True


def is_usable(prediction: Any) -> bool:
    if isinstance(prediction, dict):
        return bool(0 < sum(prediction.values()) < math.inf)
    return not is_missing(prediction)


def _missing(values: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Where values are None or NaN; ``None`` if nowhere."""
    if values.dtype.kind in "biuUS":
        return None
    mask = np.isnan(values) if values.dtype.kind == "f" else np.array(list(map(is_missing, values)))
    return mask if mask.any() else None


def _bad_label(y: Any, done: int) -> ValueError:
    return ValueError(
        f"The label at row {done + 1} is {y!r}; a label must be one value that is present and "
        "finite. The row was neither scored nor learned."
    )


def _bad_loss(loss: Loss, raw: float, done: int) -> ValueError:
    return ValueError(
        f"The loss at row {done + 1} is {raw}, not a number from {loss.range[0]:g} to "
        f"{loss.range[1]:g}. The row was neither scored nor learned."
    )


def raw_loss(loss: Loss, prediction: Any, y: Any, done: int) -> float:
    """The loss before any cap, or `NO_PREDICTION`. ``done`` rows came before, for messages."""
    kind = type(y)
    if not (kind is bool or kind is int or kind is str or (kind is float and y - y == 0)):
        many = y.__hash__ is None  # a list, a dict or an array
        if many or is_missing(y) or y == math.inf or y == -math.inf:
            raise _bad_label(y, done)
    if type(prediction) is not bool and not is_usable(prediction):
        return NO_PREDICTION
    if type(loss) is ZeroOne:  # the default, which needs none of the checks below
        return 0.0 if y == prediction else 1.0
    try:
        raw = loss.raw(y, prediction)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Row {done + 1}, with label {y!r}, has no loss: {error}.") from error
    low, high = loss.range
    if not low <= raw <= (math.inf if loss.capped else high):
        raise _bad_loss(loss, raw, done)
    return raw


def raw_losses(loss: Loss, predictions: Any, y: NDArray[Any], done: int) -> Floats:
    """`raw_loss` for a batch: an array of predictions, `Probabilities`, or ``None``."""
    bad = ~np.isfinite(y) if y.dtype.kind == "f" else _missing(y)
    if bad is not None and bad.any():
        row = int(bad.argmax())
        raise _bad_label(y[row : row + 1].tolist()[0], done + row)
    if predictions is None:
        return np.full(len(y), NO_PREDICTION)
    is_matrix = isinstance(predictions, Probabilities)
    values = predictions.matrix if is_matrix else predictions
    if len(values) != len(y):
        raise ValueError(f"There are {len(values)} rows but {len(y)} labels.")
    if is_matrix:
        totals = values.sum(axis=1)
        absent = _missing(np.where((totals > 0) & (totals < math.inf), totals, math.nan))
    else:
        absent = _missing(values)
    if absent is None:
        return _checked(loss, predictions, y, done, None)
    raw, rows = np.full(len(y), NO_PREDICTION), np.flatnonzero(~absent)
    if len(rows):
        rest = predictions._replace(matrix=values[rows]) if is_matrix else values[rows]
        raw[rows] = _checked(loss, rest, y[rows], done, rows)
    return raw


def _checked(loss: Loss, predictions: Any, y: NDArray[Any], done: int, rows: Any) -> Floats:
    try:
        raw = loss.raw_many(y, predictions)
    except (TypeError, ValueError) as error:
        raise ValueError(f"The batch from row {done + 1} has no loss: {error}.") from error
    if not loss.binary and len(raw):
        good = (raw >= loss.range[0]) & (raw <= (math.inf if loss.capped else loss.range[1]))
        if not good[at := int(good.argmin())]:
            raise _bad_loss(loss, float(raw[at]), done + (at if rows is None else int(rows[at])))
    return raw


def bounded(loss: Loss, raw: Floats) -> Floats:
    """Raw losses as they are certified: capped, and the worst where there was no prediction."""
    return np.fmin(raw, loss.range[1])
