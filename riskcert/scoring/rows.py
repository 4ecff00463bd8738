"""Tables as single rows or as partitions, and rows as a table."""

from collections.abc import Collection, Iterator
from typing import Any

import narwhals as nw
import numpy as np


def table_rows(X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """``(x, y)`` pairs. A frame's rows are dicts; any other table's stay as it yields them."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        X = frame.iter_rows(named=True)
    return zip(X.tocsr() if hasattr(X, "tocsr") else X, np.ravel(y).tolist(), strict=True)


def is_lazy(X: Any) -> bool:
    """Whether it is a Dask frame or series."""
    return hasattr(X, "npartitions") and hasattr(X, "iloc" if hasattr(X, "columns") else "loc")


def partitions(X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """The partitions of a Dask frame and of its labels, computed one at a time."""
    import dask

    if not is_lazy(y) or y.npartitions != X.npartitions:
        raise ValueError("With a Dask frame, y must be a Dask series with the same partitions.")
    for pair in zip(X.to_delayed(), y.to_delayed(), strict=True):
        rows, labels = dask.compute(*pair)  # type: ignore[no-untyped-call]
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
