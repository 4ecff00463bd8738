"""Tables as single rows or as partitions, and rows as a table."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

import narwhals as nw
import numpy as np

SCALARS = frozenset({float, int, bool, str, type(None), np.float64, np.float32, np.int64})


def spare(x: Any) -> Any:
    """A copy that a step may edit. Other objects are shared, as they may count by identity."""
    if isinstance(x, dict):
        twin = x.copy()
        if not SCALARS.issuperset(map(type, x.values())):
            for name, value in x.items():
                twin[name] = spare(value)
        return twin
    if type(x) is list:
        return list(map(spare, x))
    if hasattr(x, "tocsr"):
        return x.copy()
    return copy.copy(x) if isinstance(x, np.ndarray | set) or hasattr(x, "iloc") else x


def size_of(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def picked(X: Any, rows: list[int]) -> Any:
    """These rows of a table, in a table of the same kind."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame[rows].to_native()
    return (X.tocsr() if hasattr(X, "tocsr") else X)[rows]


def table_rows(X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """``(x, y)`` pairs. A frame's rows are dicts; any other table's stay as it yields them."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        X = frame.iter_rows(named=True)
    return zip(X.tocsr() if hasattr(X, "tocsr") else X, np.ravel(y).tolist(), strict=True)


def is_lazy(X: Any) -> bool:
    """Whether it is a Dask frame or series."""
    return hasattr(X, "npartitions") and hasattr(X, "loc")


def _pair(rows: Any, labels: Any) -> Any:
    """Both in one cell of a series, as a partition must be a frame or a series."""
    return type(labels)([(rows, labels)], dtype=object)


def partitions(X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """The partitions of a Dask frame and of its labels, computed one at a time."""
    if not is_lazy(y) or y.npartitions != X.npartitions:
        raise ValueError("With a Dask frame, y must be a Dask series with the same partitions.")
    y = y[y.columns[0]] if y.ndim > 1 and len(y.columns) == 1 else y
    # As one graph: optimised apart, X and y would be read in partitions of different sizes.
    for pair in X.map_partitions(_pair, y, meta=(None, object)).to_delayed():
        rows, labels = pair.compute().item()
        if len(rows) != len(labels):
            raise ValueError(f"A partition has {len(rows)} rows but {len(labels)} labels.")
        if len(rows):
            yield rows, labels


def as_batch(rows: list[Any], names: list[Any], ignored: Collection[Any] = ()) -> Any:
    """Rows as a matrix or, if they are not all numbers, as they are.

    The columns of dicts follow ``names``, which is filled from the first row if it is empty.
    """
    if hasattr(rows[0], "tocsr"):
        from scipy.sparse import vstack

        return vstack([x.reshape(1, -1) for x in rows], format="csr")
    cells = rows
    if isinstance(rows[0], dict):
        names[:] = names or [name for name in rows[0] if name not in ignored]
        expected = {*names, *ignored}
        if not all(expected >= x.keys() and all(map(x.__contains__, names)) for x in rows):
            return rows
        cells = [[x[name] for name in names] for x in rows]
    try:
        matrix = np.asarray(cells)
        if matrix.dtype.kind == "O" and matrix.ndim > 1:
            matrix = matrix.astype(float)  # None is a missing number
    except (TypeError, ValueError):
        return rows
    return matrix if matrix.dtype.kind in "biuf" else rows
