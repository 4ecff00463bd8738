"""A block of rows, as columns.

Every entry point hands its rows over in this form. A batch keeps its NumPy arrays. A single row is
a block of lists with one item each, which costs far less than arrays of one would. A log's block
has arrays throughout, and `Coded` classes and segments.
"""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.losses import Probabilities, one_by_one
from riskcert.monitor.views import Column

Index = slice | list[int] | NDArray[np.intp]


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
    """The model's update raised, or the row or its prediction could not be used."""

    @property
    def is_scored(self) -> bool:
        return self < State.PENDING


# Reading a member from its enum costs as much as a call, which a loop over rows would feel.
LABELLED = State.LABELLED
PENDING = State.PENDING
UNLABELLED = State.UNLABELLED


def as_list(column: Column | Probabilities) -> list[Any]:
    """A column in the form that single rows have."""
    return column if isinstance(column, list) else one_by_one(column)


def _picked(column: Column | Probabilities, index: Index) -> Column | Probabilities:
    if isinstance(column, Probabilities):
        return Probabilities(column.classes, column.matrix[index])
    if isinstance(column, list) and not isinstance(index, slice):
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
    judged: Column | None = None
    """Or a judge's estimate of the loss, in the loss's units; NaN if it gave none."""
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
        rows.__dict__.update((name, cells) for name, cells in columns.items() if cells is not None)
        return rows

    def are(self, state: State) -> Column:
        """Whether each row is in this state."""
        if self.state is None:
            return [state is State.LABELLED] * len(self)
        if not isinstance(self.state, list):
            return np.asarray(self.state) == state
        return [each is state for each in self.state]

    def take(self, index: Index) -> Self:
        """Some of the rows, by their positions."""
        rows = object.__new__(type(self))
        if type(index) is slice and type(self.scores) is not Probabilities:
            rows.__dict__ = {k: v[index] for k, v in self.__dict__.items() if v is not None}
        else:
            rows.__dict__ = {k: _picked(v, index) for k, v in self.columns().items()}
        return rows

    def where(self, mask: Column | None) -> Self:
        """The rows that a mask chooses; all, if it is ``None``."""
        if mask is None:
            return self
        return self.take(np.flatnonzero(mask))

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        """Several blocks as a new one."""
        rows = cls([])
        for block in blocks:
            rows.extend(block)
        return rows

    def as_lists(self) -> Self:
        """The same rows, in a block that can grow."""
        return self.of({name: as_list(column) for name, column in self.columns().items()})

    def _filled(self, name: str) -> list[Any]:
        column = self.__dict__.get(name)
        if column is None:
            return [LABELLED if name == "state" else None] * len(self.key)
        return as_list(column)

    def extend(self, other: Self) -> None:
        """Add rows to a block of lists. Its length changes last, so Ctrl-C cannot misalign it."""
        size = len(self.key)
        mine = self.__dict__
        theirs = other.__dict__
        if not mine.keys() >= theirs.keys():
            for name in theirs.keys() - mine.keys():
                if theirs[name] is not None:
                    mine[name] = self._filled(name)
        for name, column in reversed(mine.items()):
            added = theirs.get(name)
            column[size:] = added if type(added) is list else other._filled(name)

    def put(self, index: Index, name: str, values: Column | None) -> None:
        """Change some cells in one column of a block of lists."""
        if values is None:
            return
        column = self.__dict__.get(name)
        if column is None:
            column = self.__dict__[name] = self._filled(name)
        if isinstance(index, slice):
            column[index] = values if type(values) is list else as_list(values)
        else:
            for at, value in zip(index, as_list(values), strict=True):
                column[at] = value
