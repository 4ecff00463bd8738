"""Rows as numbers, and the state that they are added to.

The state is one dict of cells that are never changed in place. New cells gather in a `Draft` and
replace the old ones in a single ``dict.update``, which no interrupt can split.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from riskcert._numeric import Numeric
from riskcert.scorecard.columns import Codes

ALL = -1
"""In a key: every class, or every segment. As a row's segment: it has none."""
UNLABELLED, UNKNOWN = -1, -2
"""A row's ``truth`` if it drew no label, and if its label was due but never came."""
FAILED = -1
"""A row's ``predicted`` if the model gave no usable answer."""


class Rows(NamedTuple):
    """One row as numbers, or many as arrays. Classes and segments are codes from `Names`."""

    segment: Numeric
    truth: Numeric
    predicted: Numeric
    score: Numeric
    """The positive class's score, or NaN."""
    probability: Numeric
    values: Numeric
    """The value of each metric that is computed from raw labels; NaN where it does not apply."""

    @classmethod
    def stacked(cls, rows: list[tuple[float, ...]]) -> "Rows":
        """From flat tuples, each with its ``values`` last."""
        flat = np.array([field for row in rows for field in row], float)
        columns = flat.reshape(len(rows), -1).T
        segment, truth, predicted = columns[:3].astype(np.intp)
        return cls(segment, truth, predicted, columns[3], columns[4], list(columns[5:]))

    def part(self, at: Any) -> "Rows":
        return Rows._make([*(column[at] for column in self[:5]), [v[at] for v in self.values]])


Key: TypeAlias = tuple[int, int, int, int]
"""A cell's gauge, its part within the gauge, its class and its segment."""
State: TypeAlias = dict[Any, Any]


class Draft(State):
    """Changed cells, in front of the unchanged ones. A cell that is in neither is None."""

    __slots__ = ("_state",)

    def __init__(self, state: State) -> None:
        self._state = state

    def __missing__(self, key: Any) -> Any:
        return self._state.get(key)


def runs(codes: Codes) -> tuple[Any, Codes, Codes]:
    """The stable order that brings equal codes together, the distinct codes, and their starts."""
    top = int(codes.max())
    if top == codes.min():
        return slice(None), codes[:1], np.zeros(1, np.intp)
    # NumPy sorts integers of up to 16 bits in linear time.
    order = codes.astype(np.min_scalar_type(top)).argsort(kind="stable")
    ordered = codes.take(order)
    starts = np.flatnonzero(np.concatenate(([True], ordered[1:] != ordered[:-1])))
    return order, ordered[starts], starts


def by_segment(segment: Codes) -> Iterator[tuple[int, Any]]:
    """`ALL` and each segment present, with the index of its rows."""
    if len(segment):
        yield ALL, slice(None)
        order, codes, starts = runs(segment - ALL)
        indices = [order] if len(codes) == 1 else np.split(order, starts[1:])
        for code, index in zip((codes + ALL).tolist(), indices, strict=True):
            if code != ALL:
                yield code, index
