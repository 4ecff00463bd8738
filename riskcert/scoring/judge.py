"""From predictions and labels to losses, refusing what cannot be scored."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats, Numeric, where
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
    return prediction is not None and prediction == prediction


def _missing(values: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Where values are None or NaN; ``None`` if nowhere."""
    if values.dtype.kind in "biuUS":
        return None
    mask = np.isnan(values) if values.dtype.kind == "f" else np.array(list(map(is_missing, values)))
    return mask if mask.any() else None


class Judge:
    """Gives raw losses: uncapped, or `NO_PREDICTION`. ``done`` rows came before, for messages."""

    def __init__(self, loss: Loss) -> None:
        self.loss, self._is_zero_one = loss, type(loss) is ZeroOne
        self.low, self.high = loss.range
        self._ceiling = math.inf if loss.capped else self.high

    def _bad_label(self, y: Any, done: int) -> ValueError:
        return ValueError(
            f"The label at row {done + 1} is {y!r}; a label must be one value that is present and "
            "finite. The row was neither scored nor learned."
        )

    def one(self, prediction: Any, y: Any, done: int) -> float:
        kind = type(y)
        if not (kind is bool or kind is int or kind is str or (kind is float and y - y == 0)):
            many = y.__hash__ is None  # a list, a dict or an array
            if many or is_missing(y) or y == math.inf or y == -math.inf:
                raise self._bad_label(y, done)
        if type(prediction) is not bool and not is_usable(prediction):
            return NO_PREDICTION
        if self._is_zero_one:  # the default, which needs none of the checks below
            return 0.0 if y == prediction else 1.0
        try:
            raw = self.loss.raw(y, prediction)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Row {done + 1}, with label {y!r}, has no loss: {error}.") from error
        if not self.low <= raw <= self._ceiling:
            raise self._bad_loss(raw, done)
        return raw

    def _bad_loss(self, raw: float, done: int) -> ValueError:
        return ValueError(
            f"The loss at row {done + 1} is {raw}, not a number from {self.low:g} to "
            f"{self.high:g}. The row was neither scored nor learned."
        )

    def many(self, predictions: Any, y: NDArray[Any], done: int) -> Floats:
        bad = ~np.isfinite(y) if y.dtype.kind == "f" else _missing(y)
        if bad is not None and bad.any():
            row = int(bad.argmax())
            raise self._bad_label(y[row : row + 1].tolist()[0], done + row)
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
            return self._checked(predictions, y, done, None)
        raw, rows = np.full(len(y), NO_PREDICTION), np.flatnonzero(~absent)
        if len(rows):
            rest = predictions._replace(matrix=values[rows]) if is_matrix else values[rows]
            raw[rows] = self._checked(rest, y[rows], done, rows)
        return raw

    def _checked(self, predictions: Any, y: NDArray[Any], done: int, rows: Any) -> Floats:
        try:
            raw = self.loss.raw_many(y, predictions)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The batch from row {done + 1} has no loss: {error}.") from error
        if not self.loss.binary and len(raw):
            good = (raw >= self.low) & (raw <= self._ceiling)
            if not good[at := int(good.argmin())]:
                raise self._bad_loss(float(raw[at]), done + (at if rows is None else int(rows[at])))
        return raw

    def bounded(self, raw: Floats) -> Floats:
        """Raw losses as they are certified: capped, and the worst where there was no prediction."""
        return np.fmin(raw, self.high)

    def tallies(self, raw: Numeric) -> dict[str, Numeric]:
        """What a row, or each row, adds to the report's figures on caps and missing predictions."""
        capped, infinite = raw > self.high, raw > 1e290  # the limit keeps the sum finite, for JSON
        excess = where(capped ^ infinite, raw - self.high, 0.0)
        return {
            "no_prediction": raw != raw,
            "capped": capped,
            "infinite": infinite,
            "excess": excess,
        }
