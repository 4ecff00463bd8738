"""A column of classes or segments as codes, so that a large batch needs no object for each row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Coded:
    """The column ``values[codes]``, where a code of -1 is a missing cell."""

    codes: Any
    values: list[Hashable]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.values)

    def objects(self) -> Any:
        return np.fromiter([*self.values, None], object)[self.codes]


def for_card(column: Any) -> Any:
    """Any column in the form that a scorecard reads fastest."""
    if not isinstance(column, Coded):
        return column
    if set(map(type, column.values)) not in ({int}, {str}):
        return column.objects()
    import pyarrow as pa

    gaps = column.codes < 0
    return pa.DictionaryArray.from_arrays(column.codes, column.values, mask=gaps, safe=False)
