"""The table of sums that every line is read from.

All that a card knows of its rows is additive. So a batch is a `bincount`, a merge is a sum, a
correction is a difference, and the sums over a stretch of rows give the lines for that stretch.
"""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats, Numeric
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.rows import ALL, UNSEEN

ROWS_CELL = 0
"""The cell that counts the rows. As the start of a block, it means that there is none."""
_DENSE = 8  # cells for each amount, up to which counting beats sorting


class Block(NamedTuple):
    """Consecutive cells, of which there is one set for each class and segment that occurs."""

    name: str
    powers: tuple[int, ...]
    """For each cell, the power of a row's weight in it."""
    by_class: bool = False
    counts: int = 0
    """How many of its first cells count rows."""
    by_segment: bool = True
    """If not, it is kept under the code 0 and is of all rows."""

    def is_sound(self, values: Floats, rows: int) -> bool:
        """For saved sums."""
        counts = values[: self.counts]
        return bool(np.isfinite(values).all() and (counts >= 0).all() and (counts <= rows).all())


class Term(NamedTuple):
    """What the rows at ``position`` add to ``cell`` and those after it."""

    position: Numeric
    cell: Numeric
    amounts: tuple[Numeric, ...]

    def negated(self) -> "Term":
        return self._replace(amounts=tuple(-1.0 * amount for amount in self.amounts))


class Increment(NamedTuple):
    """What some rows have added to the table."""

    cells: Codes
    amounts: Floats

    @classmethod
    def of_row(cls, terms: Iterable[Term]) -> "Increment":
        cells: list[int] = []
        amounts: list[float] = []
        for _, cell, own in terms:
            cells += range(cell, cell + len(own))
            amounts += own
        return cls(np.array(cells, np.intp), np.array(amounts, float))

    @classmethod
    def joined(cls, parts: Sequence["Increment"]) -> "Increment":
        """The sum of the parts, with each cell once."""
        cells, amounts = zip(_NOTHING_ADDED, *parts, strict=True)
        return _summed(np.concatenate(cells), np.concatenate(amounts))


_NOTHING_ADDED = Increment(np.empty(0, np.intp), np.empty(0))


def _summed(cells: Codes, amounts: Floats) -> Increment:
    if cells.max(initial=0) <= _DENSE * len(cells):
        sums = np.bincount(cells, amounts)
        distinct = np.flatnonzero(sums != 0)
        return Increment(distinct, sums.take(distinct).astype(float, copy=False))
    distinct, at = np.unique(cells, return_inverse=True)
    return Increment(distinct, np.asarray(np.bincount(at, amounts), float))


def _by_cell(term: Term, shifts: Codes) -> Increment:
    """A batch's term with most of its repeated cells added up. Each row's cell is shifted."""
    position, cell, amounts = term
    keys = (shifts if len(position) == len(shifts) else shifts.take(position)) + cell
    if not isinstance(cell, np.ndarray):  # the keys then come in long runs
        starts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
        counts = np.append(starts[1:], len(keys)) - starts
        add_up = functools.partial(np.add.reduceat, indices=starts, dtype=float)
        distinct = keys.take(starts)
    else:
        at = keys
        if keys.max() > _DENSE * len(keys):
            distinct, at, counts = np.unique(keys, return_inverse=True, return_counts=True)
            used: Any = slice(None)
        else:
            counts = np.bincount(keys)
            distinct = used = np.flatnonzero(counts > 0)
            counts = counts[used]

        def add_up(amount: Floats) -> Floats:  # type: ignore[misc]
            return np.asarray(np.bincount(at, amount)[used])

    sums = [add_up(a) if isinstance(a, np.ndarray) else a * counts for a in amounts]
    cells = np.add.outer(np.arange(len(amounts)), distinct)
    return Increment(cells.ravel(), np.concatenate(sums, dtype=float))


def grouped(terms: Sequence[Term], group: Codes, groups: int, width: int) -> list[Increment]:
    """What a batch adds to a table of ``width`` cells: in all, and then for each group of rows."""
    shifts = group * width
    keys, amounts = Increment.joined([_by_cell(term, shifts) for term in terms])
    ends = keys.searchsorted(np.arange(groups + 1) * width).tolist()
    cells = keys % width
    parts = (Increment(cells[a:b], amounts[a:b]) for a, b in pairwise(ends))
    return [Increment(cells, amounts), *parts]


def total(terms: Sequence[Term], size: int, width: int) -> Increment:
    """What a batch of ``size`` rows adds."""
    return grouped(terms, np.zeros(size, np.intp), 0, width)[0]


class Table:
    """A flat array of sums, and where each block starts in it for each class and segment.

    Rows with no segment are kept under the code 0, which `MISSING` takes if segments come later.
    """

    def __init__(self) -> None:
        self.values: Floats = np.zeros(64)
        self.width = ROWS_CELL + 1
        self._starts: dict[Block, Codes] = {}

    def copy(self) -> Self:
        table = self.showing(self.values.copy())
        table._starts = {block: starts.copy() for block, starts in self._starts.items()}
        return table

    def showing(self, values: Floats) -> Self:
        """The same blocks with other sums, to be read. Those may have a leading axis."""
        table = copy.copy(self)
        table.values = values
        return table

    def add(self, increment: Increment) -> None:
        # One call, which no interrupt can split.
        np.add.at(self.values, increment.cells, increment.amounts)

    def cell(self, block: Block, label: Numeric, segment: Numeric) -> Numeric:
        """Where the block starts, for one row or for each. It is made if it is new."""
        if type(label) is int and type(segment) is int:
            segment = max(segment, 0)
            return self._start(block, label, segment) or self._make(block, [label], [segment])[0]
        segment = np.maximum(segment, 0)
        starts = self._room(block, int(np.max(label)), int(segment.max()))
        index = label * starts.shape[1] + segment
        cells = starts.take(index)
        if not cells.all():
            new = np.unique(np.extract(cells == ROWS_CELL, index))
            self._make(block, *np.divmod(new, starts.shape[1]))
            cells = starts.take(index)
        return cells

    def _start(self, block: Block, label: int, segment: int) -> int:
        try:
            return self._starts[block].item(label, segment)
        except LookupError:
            return ROWS_CELL

    def _room(self, block: Block, label: int, segment: int) -> Codes:
        starts = self._starts.get(block, np.zeros((0, 0), np.intp))
        if label >= starts.shape[0] or segment >= starts.shape[1]:
            sizes = zip((label, segment), starts.shape, strict=True)
            more = [(0, max(code + 1 - size, size) * (code >= size)) for code, size in sizes]
            starts = self._starts[block] = np.pad(starts, more)
        return starts

    def _make(self, block: Block, labels: Numeric, segments: Numeric) -> list[int]:
        size = len(block.powers)
        cells = list(range(self.width, self.width + size * len(labels), size))
        if cells[-1] + size > len(self.values):
            self.values = np.pad(self.values, (0, cells[-1] + size))
        self.width = cells[-1] + size
        self._room(block, max(labels), max(segments))[labels, segments] = cells
        return cells

    def read(self, block: Block, label: int, segment: int) -> Floats:
        """The block's sums, on the last axis. ``segment`` may be `ALL`."""
        size = len(block.powers)
        starts = self._starts.get(block)
        if segment == ALL and starts is not None and starts.shape[1] > 1 and label < len(starts):
            cells = np.add.outer(starts[label][starts[label] > 0], np.arange(size))
            return np.asarray(self.values.take(cells, axis=-1).sum(axis=-2))
        start = ROWS_CELL if segment == UNSEEN else self._start(block, label, max(segment, 0))
        if start == ROWS_CELL:
            return np.zeros((*self.values.shape[:-1], size))
        return self.values[..., start : start + size]

    def has(self, block: Block) -> bool:
        return block in self._starts

    def labels(self, block: Block, segment: int) -> list[int]:
        """The classes that have the block in ``segment``."""
        starts = self._starts.get(block, np.zeros((0, 0), np.intp))
        if segment != ALL:
            starts = starts[:, segment : segment + 1]
        return list(np.flatnonzero(starts.any(axis=1)).tolist())

    def blocks(self) -> Iterator[tuple[int, Block, int, int]]:
        """The start, block, class and segment of each set of cells."""
        for block, starts in self._starts.items():
            for label, segment in np.argwhere(starts).tolist():
                yield starts.item(label, segment), block, label, segment

    def halving(self) -> Callable[[Increment], Increment]:
        """Halve the weight of all rows so far, and give the function that does so to a part."""
        scale = np.ones(len(self.values))
        for start, block, _, _ in self.blocks():
            scale[start : start + len(block.powers)] = 0.5 ** np.array(block.powers)
        self.values = self.values * scale
        return lambda part: part._replace(amounts=part.amounts * scale[part.cells])
