"""The forms that scikit-learn takes ``X`` and ``y`` in, as plain arrays."""

from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from riskcert.results.raw import is_missing


def read_labels(y: Any, owner: str = "The wrapper") -> NDArray[Any]:
    """``y`` as one label a row."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    values = np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple) and any(map(is_missing, y)):
        return np.array(y, dtype=object)  # NumPy would spell a NaN among strings as "nan"
    if values.ndim == 2 and values.shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has shape {values.shape}. Multi-output targets are not "
            "supported; certify one estimator for each output."
        )
    return values if values.ndim == 1 else np.asarray(column_or_1d(y, warn=True))


def _numbers(X: Any, values: NDArray[Any]) -> NDArray[Any]:
    """A table of numbers of several types as floats, to match the same rows in a matrix."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and all(
        kind.is_numeric() or kind == nw.Boolean for kind in frame.schema.values()
    ):
        return np.column_stack([c.cast(nw.Float64).to_numpy() for c in frame.iter_columns()])
    is_numeric = all(issubclass(kind, Real | np.bool_) for kind in set(map(type, values.flat)))
    return values.astype(float) if is_numeric else values


def cells_of(X: Any) -> Any:
    """A numeric matrix or else, for text, dicts, tokens and mixed tables, a list of rows."""
    if isinstance(X, list | tuple):
        try:
            values = np.asarray(X) if X and not isinstance(X[0], str | dict) else None
        except ValueError:  # rows of unequal length
            values = None
    else:
        values = np.atleast_1d(np.asarray(X))
        if values.dtype.kind == "O":
            values = _numbers(X, values)
    if values is not None and values.dtype.kind in "biuf":
        return values.reshape(len(values), -1) if values.ndim != 2 and values.size else values
    return list(X) if values is None or isinstance(X, list | tuple) else values.tolist()
