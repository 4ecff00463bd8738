"""A table as single rows."""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np


def table_rows(X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """``(x, y)`` pairs. A frame's rows are dicts; any other table's stay as it yields them."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        X = frame.iter_rows(named=True)
    return zip(X.tocsr() if hasattr(X, "tocsr") else X, np.ravel(y).tolist(), strict=True)
