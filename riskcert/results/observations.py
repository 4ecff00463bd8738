"""A block of rows, as columns.

Every entry point hands its rows over in this form. A batch keeps its NumPy arrays. A single row is
a block of lists with one item each, which costs far less than arrays of one would.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from itertools import chain, compress
from typing import Any, Self

import numpy as np

from riskcert.losses import Probabilities, one_by_one
from riskcert.monitor.views import Column

Index = slice | list[int]


class State(IntEnum):
    """Where a row stands. Saved state holds these numbers."""

    LABELLED = 0
    """It is scored by its label; as the worst loss, if its prediction failed."""
    DEFAULTED = 1
    """Its label did not come in time, and the default label stands in."""
    UNKNOWN = 2
    """Its label was given up on, and each bound takes the worst one."""
    UNLABELLED = 3
    """It drew no label under a budget, and the labelled rows stand for it."""
    PENDING = 4
    """It waits for its label, and holds back the rows behind it."""
    COLD = 5
    """It came before the model could predict, and its label will only train."""
    UNSCORED = 6
    """It only trained."""
    REJECTED = 7
    """The model's update raised."""

    @property
    def is_scored(self) -> bool:
        return self < State.PENDING


def as_list(column: Column | Probabilities) -> list[Any]:
    """A column in the form that single rows have."""
    return column if isinstance(column, list) else one_by_one(column)


def _picked(column: Column | Probabilities, index: Index) -> Column | Probabilities:
    if isinstance(column, Probabilities):
        return Probabilities(column.classes, column.matrix[index])
    if isinstance(column, list) and isinstance(index, list):
        return [column[at] for at in index]
    return column[index]  # type: ignore[index]


class Observations:
    """Rows in the order of their predictions. A column that is not in use is ``None``."""

    row_id: list[Any] | None = None
    group: list[int] | None = None
    """The fingerprint of each row's group."""
    segment: Column | None = None
    time: Column | None = None
    """In seconds."""

    prediction: Column | None = None
    """``None`` or NaN where it failed."""
    scores: Column | Probabilities | None = None
    """The classes' probabilities or, if the model has none, its decision function."""
    snapshot_predictions: list[dict[int, Any]] | None = None
    """By the number of each snapshot."""

    probability: Column | None = None
    """Under few labels: the row's chance of one."""
    guess: Column | None = None
    """And the guess of its loss, on [0, 1], which was made before the coin was drawn."""
    confidence: Column | None = None

    label: Column | None = None
    loss: Column | None = None
    """Before any cap; NaN if the prediction failed, and `UNKNOWN_LOSS` if the label is unknown."""
    snapshot_losses: list[dict[int, float]] | None = None
    moments: list[tuple[float, float]] | None = None
    """An oracle's E[loss] and E[loss²]."""

    state: list[State] | None = None
    """``None`` if every row is labelled."""
    is_new: Column | None = None
    """Whether the model had not met the row's features when it predicted."""
    serial: list[int] | None = None
    """In a comparison, the number that the row has under every learner."""

    def __init__(self, key: list[int]) -> None:
        self.key = key
        """The fingerprint of each row's features."""

    def __len__(self) -> int:
        return len(self.key)

    def columns(self) -> dict[str, Any]:
        """Those in use, by name."""
        return {name: column for name, column in vars(self).items() if column is not None}

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> Self:
        """The block with these `columns`."""
        rows = cls(columns["key"])
        for name, column in columns.items():
            setattr(rows, name, column)
        return rows

    def are(self, state: State) -> list[bool]:
        """Whether each row is in this state."""
        if self.state is None:
            return [state is State.LABELLED] * len(self)
        return [each is state for each in self.state]

    def take(self, index: Index) -> Self:
        """Some of the rows, by their positions."""
        rows = type(self)(self.key)
        for name, column in vars(self).items():
            if column is not None:
                setattr(rows, name, _picked(column, index))
        return rows

    def where(self, mask: Column | None) -> Self:
        """The rows that a mask chooses; all, if it is ``None``."""
        if mask is None:
            return self
        return self.take(list(compress(range(len(self)), np.asarray(mask).tolist())))

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        """Several blocks as one, with lists for columns."""
        if len(blocks) == 1:
            return blocks[0]
        rows = cls([])
        for name in set(chain.from_iterable(map(vars, blocks))):
            pieces = [getattr(block, name) for block in blocks]
            kinds = set(map(type, pieces))
            if kinds == {type(None)}:
                continue
            if kinds != {list}:
                pieces = [block._filled(name) for block in blocks]
            setattr(rows, name, list(chain.from_iterable(pieces)))
        return rows

    def _filled(self, name: str) -> list[Any]:
        column = getattr(self, name)
        if column is not None:
            return as_list(column)
        return [State.LABELLED if name == "state" else None] * len(self.key)

    def extend(self, other: Self) -> None:
        """Add rows to a block of lists. Its length changes last, so Ctrl-C cannot misalign it."""
        size = len(self.key)
        for name, column in vars(other).items():
            if column is not None and getattr(self, name) is None:
                setattr(self, name, self._filled(name))
        for name, column in vars(self).items():
            if name != "key" and column is not None:
                added = getattr(other, name)
                column[size:] = added if type(added) is list else other._filled(name)
        self.key += other.key

    def put(self, index: Index, name: str, values: Column | None) -> None:
        """Change some cells in one column of a block of lists."""
        if values is None:
            return
        if getattr(self, name) is None:
            setattr(self, name, self._filled(name))
        column = getattr(self, name)
        if isinstance(index, slice):
            column[index] = as_list(values)
        else:
            for at, value in zip(index, as_list(values), strict=True):
                column[at] = value
