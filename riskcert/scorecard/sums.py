"""The table of sums that every line is read from.

All that a card knows of its rows is additive. So a batch is a `bincount`, a merge is a sum, a
correction is a difference, and the sums over a stretch of rows give the lines for that stretch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from riskcert._numeric import Floats, Numeric
from riskcert.scorecard.columns import Codes, run_starts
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
        distinct = (sums != 0).nonzero()[0]
        return Increment(distinct, sums.take(distinct).astype(float, copy=False))
    distinct, at = np.unique(cells, return_inverse=True)
    return Increment(distinct, np.asarray(np.bincount(at, amounts), float))


def _shifted(term: Term, shifts: Codes) -> tuple[Codes, Sequence[Numeric]]:
    """A batch's cells, each moved by its row's shift, and their amounts."""
    position, cell, amounts = term
    keys = (shifts if len(position) == len(shifts) else shifts.take(position)) + cell
    if isinstance(cell, np.ndarray):
        return keys, amounts
    # With one cell the keys come in long runs, which are far quicker to add than to count.
    starts = run_starts(keys)
    lengths = np.concatenate((starts[1:], [len(keys)])) - starts
    sums = []
    for amount in amounts:
        if isinstance(amount, np.ndarray):
            sums.append(np.add.reduceat(amount, starts, dtype=float))
        else:
            sums.append(amount * lengths)
    return keys.take(starts), sums


def grouped(terms: Sequence[Term], group: Codes, groups: int, width: int) -> list[Increment]:
    """What a batch adds to a table of ``width`` cells: in all, and then for each group of rows."""
    shifts = group * width
    shifted = [_shifted(term, shifts) for term in terms]
    size = sum(len(first) * len(own) for first, own in shifted)
    keys = np.empty(size, np.intp)
    amounts = np.empty(size)
    done = 0
    for first, own in shifted:
        for offset, amount in enumerate(own):
            part = slice(done, done + len(first))
            np.add(first, offset, out=keys[part])
            amounts[part] = amount
            done += len(first)
    keys, amounts = _summed(keys, amounts)
    ends = keys.searchsorted(np.arange(groups + 1) * width).tolist()
    cells = keys % width
    parts = (Increment(cells[a:b], amounts[a:b]) for a, b in pairwise(ends))
    return [Increment(cells, amounts), *parts]


def total(terms: Sequence[Term], size: int, width: int) -> Increment:
    """What a batch of ``size`` rows adds."""
    return grouped(terms, np.zeros(size, np.intp), 0, width)[0]


@dataclass(eq=False)
class Table:
    """A flat array of sums, and where each block starts in it for each class and segment.

    Rows with no segment are kept under the code 0, which `MISSING` takes if segments come later.
    """

    values: Floats = field(default_factory=lambda: np.zeros(64))
    width: int = ROWS_CELL + 1
    _starts: dict[Block, Codes] = field(default_factory=dict)

    def copy(self) -> "Table":
        starts = {block: own.copy() for block, own in self._starts.items()}
        return Table(self.values.copy(), self.width, starts)

    def showing(self, values: Floats) -> "Table":
        """The same blocks with other sums, to be read. Those may have a leading axis."""
        return Table(values, self.width, self._starts)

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
