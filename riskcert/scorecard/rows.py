"""Rows as numbers: what is left of them once they have been checked."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Numeric
from riskcert.scorecard.columns import by_code

ALL = -1
"""Every class, or every segment. As a row's segment: the card has had no segment yet."""
UNSEEN = -2
"""The code of a class or segment that has not occurred."""
UNLABELLED, UNKNOWN = -1, -2
"""A row's ``truth`` if it drew no label, and if its label was due but never came."""
FAILED = -1
"""A row's ``predicted`` if the model gave no usable answer."""


class Rows(NamedTuple):
    """One row as numbers, or a batch as arrays, where a column that is constant may be a number.

    Classes and segments are codes from `Names`. What was not given is NaN.
    """

    segment: Numeric
    truth: Numeric
    predicted: Numeric
    position: Numeric = 0
    """Among these rows, from 0. It is an array exactly if they are a batch."""
    score: Numeric = math.nan
    """The positive class's."""
    probability: Numeric = 1.0
    guess: Numeric = math.nan
    time: Numeric = math.nan
    values: Sequence[Numeric] = ()
    """Of each metric that is computed from raw labels; NaN where it does not apply."""

    @classmethod
    def stacked(cls, rows: Sequence["Rows"]) -> "Rows":
        """Single rows as a batch."""
        columns = dict(zip(cls._fields, zip(*rows, strict=True), strict=True))
        values = list(map(np.array, zip(*columns.pop("values"), strict=True)))
        blank = cls(ALL, None, None)
        given = {
            name: np.array(column)
            for name, column in columns.items()
            if column.count(getattr(blank, name)) < len(rows)
        }
        return blank._replace(**given, position=np.arange(len(rows)), values=values)

    @property
    def is_batch(self) -> bool:
        return isinstance(self.position, np.ndarray)

    @property
    def size(self) -> int:
        return len(self.position) if self.is_batch else 1

    def part(self, at: Any) -> "Rows":
        """Some rows of a batch."""
        columns = [c[at] if isinstance(c, np.ndarray) else c for c in self[:-1]]
        part = Rows._make([*columns, [column[at] for column in self.values]])
        return part._replace(position=np.arange(part.size))

    def spread(self, column: Numeric) -> Any:
        """A column as an array with an entry for each row."""
        return column if isinstance(column, np.ndarray) else np.full(self.size, column)


def overall_and_by_segment(segment: Numeric) -> Iterator[tuple[int, Any]]:
    """`ALL`, and then each segment that occurs, with the index of its rows."""
    yield ALL, slice(None)
    yield from ((code, at) for code, at in by_code(segment) if code != ALL)
