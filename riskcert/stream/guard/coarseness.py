"""Whether repeats may be taken as natural, which is only ever asked of up to 1,024 distinct rows.

They may if repeated rows often bring another label, or if the rows' cells are so alike that twins
are to be expected. Only distinct rows are compared, so no replay can sway either answer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from riskcert.stream.fingerprints import cell_keys
from riskcert.stream.guard.labels import NO_LABEL

MOST_ROWS = 1024
_VARIED_SHARE = 0.25  # of the repeated rows
_FEWEST_VARIED = 3  # one or two may be mislabelled duplicates
_TWIN_SHARE = 0.02  # of the distinct rows
# In a table of some size, chance must also explain a good part of the repeats that do come.
_SMALL_TABLE = 256
_EXPLAINED_SHARE = 0.25
_FEWEST_NEAR_PAIRS = 8  # fewer are too noisy a count
_NEVER = 1e-30  # a chance of 0 whose logarithm can be added and taken away
# A handful of rows, such as one flag or one category, cannot show that cells recur.
_HANDFUL = 12
_SIMPLE_COLUMNS = 4
_SMALL_NUMBERS = range(-100, 101)
_LONGEST_WORD = 16
_WIDEST = 512  # cells that are not 0; a wider row has no twin, and is not worth keeping


def _pairs(count: Any) -> Any:
    return count * (count - 1) / 2


def share_with_twins(rows: list[list[int]]) -> float:
    """The share of these distinct rows that can expect a twin by chance.

    A row is the keys of its cells that are not 0. Its chance of equalling another is the product,
    over the columns, of the share of the other rows that agree with it there. So a word or a float
    that no other row has makes that chance 0.
    """
    size = len(rows)
    if size < 2:
        return float(size)
    cells = np.fromiter(chain.from_iterable(rows), np.uint64)
    owners = np.arange(size).repeat([len(row) for row in rows])
    _, value, alike = np.unique(cells, return_inverse=True, return_counts=True)
    _, column, filled = np.unique(cells >> 32, return_inverse=True, return_counts=True)
    if_filled = np.log(np.maximum((alike - 1) / (size - 1), _NEVER))
    if_zero = np.log(np.maximum(1 - filled / (size - 1), _NEVER))
    if len({len(row) for row in rows}) == 1:
        if_zero[:] = 0  # as in one-hot columns, the zeros follow from the other cells
    chances = np.exp(if_zero.sum() + np.bincount(owners, if_filled[value] - if_zero[column], size))

    # Dependent columns give more twins than that, and also more pairs that differ in just one cell.
    # Those outnumber equal pairs by the odds, summed over the columns, that two cells differ.
    agreeing = np.bincount(column, (alike[value] - 1) / 2) + _pairs(size - filled)
    near = _near_pairs(owners, value, column)
    if near >= _FEWEST_NEAR_PAIRS and agreeing.all() and chances.mean() > _NEVER:
        odds = (_pairs(size) / agreeing - 1).sum()
        chances *= max(near / _pairs(size) / odds / chances.mean(), 1.0)
    # Each row counts once at most, so that a few blank ones cannot speak for the rest.
    return float(-np.expm1(-size * chances / 2).mean())


def _near_pairs(owners: Any, value: Any, column: Any) -> float:
    """How many pairs of rows differ in one cell, given each cell's row, value and column."""
    tags = np.random.default_rng(0).integers(1 << 40, size=len(value))[value]
    wholes = np.bincount(owners, tags).astype(np.int64)
    rests = wholes[owners] - tags
    _, with_same_rest = np.unique(rests * len(column) + column, return_counts=True)
    return float(_pairs(with_same_rest).sum() + np.isin(rests, wholes).sum())


def _is_simple(row: Any) -> bool:
    """Whether it is a few flags, small whole numbers or short words."""
    if not isinstance(row, dict | list) or len(row) > _SIMPLE_COLUMNS:
        return False
    for cell in row.values() if isinstance(row, dict) else row:
        is_small = isinstance(cell, int | float | np.generic) and cell in _SMALL_NUMBERS
        is_word = isinstance(cell, str) and len(cell) <= _LONGEST_WORD
        if not (is_small or is_word or cell is None):
            return False
    return True


def _is_wide(row: Any) -> bool:
    if isinstance(row, np.ndarray):
        return row.dtype.kind in "biuf" and int(np.count_nonzero(row)) > _WIDEST
    if not isinstance(row, dict | list | tuple) or len(row) <= _WIDEST:
        return False
    cells = row.values() if isinstance(row, dict) else row
    filled = (type(cell) not in (int, float, bool) or cell != 0 for cell in cells)
    return any(islice(filter(None, filled), _WIDEST, None))


@dataclass
class Coarseness:
    """The first distinct rows, by their keys, and what they showed at the last `review`."""

    is_past: bool = False
    """Whether there have been too many distinct rows for any guess. All else is then empty."""
    rows: int = 0
    labels: dict[int, int] = field(default_factory=dict)
    """Each distinct row's first label."""
    repeated: set[int] = field(default_factory=set)
    """The rows that have had a label twice, as their keys xor their first labels."""
    varied: set[int] = field(default_factory=set)
    cells: dict[int, list[int]] = field(default_factory=dict)
    unread: dict[int, Any] = field(default_factory=dict)
    """Rows as they came. Most streams never repeat one, and so never need their cells."""
    are_simple: bool = True
    """Whether the first handful of rows are all `_is_simple`."""
    twins: float = 0.0
    compared: int = 0
    """The number of rows from which ``twins`` was worked out."""
    labels_vary: bool = False
    is_coarse: bool = False

    def lacking(self, keys: list[int]) -> list[int]:
        """The positions of the rows to `keep`."""
        room = MOST_ROWS - len(self.cells) - len(self.unread)
        if self.is_past or room <= 0:
            return []
        unknown = set(keys).difference(self.cells, self.unread)
        positions: list[int] = []
        for position, key in enumerate(keys):
            if not unknown or len(positions) == room:
                break
            if key in unknown:
                unknown.remove(key)
                positions.append(position)
        return positions

    def keep(self, key: int, row: Any) -> None:
        if len(self.cells) + len(self.unread) < _HANDFUL and not _is_simple(row):
            self.are_simple = False
        if _is_wide(row):
            self.cells[key] = [key]
        else:
            self.unread[key] = row

    def _read(self) -> None:
        for key, row in self.unread.items():
            is_array = isinstance(row, np.ndarray)
            self.cells[key] = cell_keys(row.ravel().tolist() if is_array else row)
        self.unread = {}

    def add(self, key: int, label: int) -> bool:
        """Take a row, and say if it is the one that ends all guessing."""
        self.rows += 1
        first = self.labels.get(key, NO_LABEL)
        if first == NO_LABEL:
            self.labels[key] = label
            if len(self.labels) > MOST_ROWS:
                self.stop()
        elif label != NO_LABEL:
            self.repeated.add(key ^ first)
            if label != first:
                self.varied.add(key)
        return self.is_past

    def add_many(self, keys: list[int], pairs: list[int]) -> int | None:
        """`add` for rows, and their keys xor their labels: the position of that one, if any."""
        rows = self.rows + len(keys)
        if not (self.repeated.issuperset(pairs) or self.varied.issuperset(keys)):
            repeated = self.repeated
            for at in [at for at, pair in enumerate(pairs) if pair not in repeated]:
                if keys[at] not in self.varied and self.add(keys[at], keys[at] ^ pairs[at]):
                    return at
        self.rows = rows
        return None

    def stop(self) -> None:
        """Guess no more."""
        vars(self).update(vars(Coarseness(is_past=True)))

    @property
    def has_varied(self) -> bool:
        """Whether more rows have had several labels than slips would explain."""
        return len(self.varied) >= min(_FEWEST_VARIED, len(self.labels) / 2) > 0

    def _twins(self) -> float:
        self._read()
        # A row whose cells were never shown counts as one with no twin.
        rows = [self.cells.get(key, [key]) for key in self.labels]
        if len(rows) <= _HANDFUL and self.are_simple:
            columns = {cell >> 32 for row in rows for cell in row}
            if len(columns) <= _SIMPLE_COLUMNS and self.labels.keys() <= self.cells.keys():
                return 1.0
        return share_with_twins(rows)

    def review(self) -> None:
        distinct = len(self.labels)
        if self.rows == distinct:
            return
        if distinct != self.compared:
            self.twins = self._twins()
            self.compared = distinct
        needed = _TWIN_SHARE
        if distinct > _SMALL_TABLE:
            needed = max(needed, _EXPLAINED_SHARE * (1 - distinct / self.rows))
        often_varied = len(self.varied) >= _VARIED_SHARE * len(self.repeated)
        self.labels_vary = self.has_varied and often_varied
        self.is_coarse = self.labels_vary or self.twins >= needed

    def to_state(self) -> dict[str, Any]:
        self._read()
        return {
            "is_past": self.is_past,
            "rows": self.rows,
            "labels": dict(self.labels),
            "repeated": sorted(self.repeated),
            "varied": sorted(self.varied),
            "cells": dict(self.cells),
            "are_simple": self.are_simple,
            "twins": self.twins,
            "compared": self.compared,
            "labels_vary": self.labels_vary,
            "is_coarse": self.is_coarse,
        }

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        return replace(
            cls(**saved),
            labels=dict(saved["labels"]),
            repeated=set(saved["repeated"]),
            varied=set(saved["varied"]),
            cells=dict(saved["cells"]),
        )
