"""Records in two shapes: one as a dict, and many as a table of columns."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Table: TypeAlias = dict[str, NDArray[Any]]


def as_table(record: Mapping[str, Any]) -> Table:
    return {name: np.array([value]) for name, value in record.items()}


def each_record(table: Table) -> Iterator[dict[str, Any]]:
    for values in zip(*(column.tolist() for column in table.values()), strict=True):
        yield dict(zip(table, values, strict=True))


def steps_of(table: Table) -> NDArray[Any]:
    """The first column: ``n`` for a monitor, and ``step`` for a scorecard."""
    return next(iter(table.values()))


def pick(table: Table, index: Any) -> Table:
    """The records at these positions, or under this mask."""
    return {name: values[index] for name, values in table.items()}
