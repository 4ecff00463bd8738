"""Whether exact repeats are natural in this data. A wrong "yes" is the costly mistake."""

from collections import Counter, deque
from typing import Any

import numpy as np

from riskcert.scoring.fingerprints import cell_keys
from riskcert.scoring.guard.keys import SAMPLE_SIZE, Sample

_ROWS = 128
_NEAR_PAIRS = 8
_WIDEST = 512  # cells in a row; a wider one is taken to be detailed
_FADE = 1 - 1 / 256  # per repeated row, so that the evidence follows the data


def chance_of_a_twin(rows: list[list[int]]) -> float:
    """The chance that two rows are equal, judged from distinct rows, which no replay can sway.

    It is the larger of two estimates: one takes the cells to be independent, and the other counts
    pairs of rows that differ in one cell only.
    """
    cells, size = np.array([cell for row in rows for cell in row], np.uint64), len(rows)
    if size < 2 or not len(cells):
        return 0.0
    values, kind, alike = np.unique(cells, return_inverse=True, return_counts=True)
    names, column, filled = np.unique(cells >> 32, return_inverse=True, return_counts=True)
    owners = np.repeat(np.arange(size), list(map(len, rows)))
    of_value = np.log(
        np.maximum(np.where(alike > 2, alike / size, (alike - 1) / (size - 1)), 1e-300)
    )
    of_zero = np.log(np.maximum(1 - filled / (size - 1), 1e-12))
    logs = of_zero.sum() + np.bincount(owners, of_value[kind] - of_zero[column], size)
    independent = float(np.exp(logs).mean())

    tags = np.random.default_rng(0).integers(1 << 40, size=len(values))[kind]
    wholes = np.bincount(owners, tags, size).astype(np.int64)
    rests = wholes[owners] - tags
    twins = np.unique(rests * len(names) + column, return_counts=True)[1]
    near = _pairs(twins).sum() + np.isin(rests, wholes).sum()
    agree = np.bincount(np.searchsorted(names, values >> 32), _pairs(alike)) + _pairs(size - filled)
    if near < _NEAR_PAIRS or not agree.all():
        return independent
    # Such pairs outnumber equal ones by the odds, summed over the columns, that two cells differ.
    return max(independent, float(near / _pairs(size) / (_pairs(size) / agree - 1).sum()))


def _pairs(count: Any) -> Any:
    return count * (count - 1) / 2


def _simple_columns(row: Any, known: set[Any]) -> set[Any] | None:
    if not isinstance(row, dict | list) or len(row) > 4:
        return None
    cells = row if isinstance(row, dict) else dict(enumerate(row))
    for cell in cells.values():
        is_small = isinstance(cell, int | float | np.generic) and cell in range(-100, 101)
        if not (is_small or cell is None or (isinstance(cell, str) and len(cell) <= 16)):
            return None
    return columns if len(columns := known | cells.keys()) <= 4 else None


class Coarseness:
    """Two tests: how alike the latest rows are, and whether known features bring other labels."""

    def __init__(self) -> None:
        self._rows: dict[int, Any] = {}
        """The latest distinct rows, by key: their cells' keys, or in a tuple the row itself."""
        self.labels: deque[int] = deque(maxlen=256)
        self.first_labels = Sample()
        """For a sample of feature rows: the first label; once seen again, with if it varied."""
        self._repeated = self._varied = 0.0
        self.labels_vary = self._labels_repeat = self._rows_are_alike = False
        self._next_look = 0
        self._columns: set[Any] | None = set()
        """While every row is a few flags, small counts or short words: their columns."""

    def offer(self, key: int, row: Any) -> None:
        if self._columns is not None:
            self._columns = _simple_columns(row, self._columns)
        self._rows.pop(key, None)
        if isinstance(row, dict | list | tuple) and len(row) > 64:
            cells = cell_keys(row) if len(row) <= _WIDEST else [key]
            self._rows[key] = cells
        else:
            self._rows[key] = (row,)
        if len(self._rows) > _ROWS:
            del self._rows[next(iter(self._rows))]

    def _cells(self) -> dict[int, list[int]]:
        self._rows = {k: cell_keys(v[0]) if type(v) is tuple else v for k, v in self._rows.items()}
        return self._rows

    def compare(self, features: int, label: int) -> bool:
        """Note the label that came with these features, and say if they were known."""
        sample = self.first_labels
        if features >= sample.limit:
            return False
        if (entry := sample.get(features)) is None:
            sample[features] = label
            if len(sample) > SAMPLE_SIZE:
                sample.thin()
            return False
        if type(entry) is int:
            self._repeated, self._varied = self._repeated * _FADE + 1, self._varied * _FADE
        elif entry[1] or entry[0] == label:
            return True
        first = entry[0] if isinstance(entry, tuple) else entry
        sample[features] = first, first != label
        self._varied += first != label
        share = 0.05 if self.labels_vary else 0.1
        self.labels_vary = self._varied >= max(min(2.5, len(sample) / 2), share * self._repeated)
        return True

    def is_coarse(self, rows: int, distinct: int) -> bool:
        """The verdict after so many rows, of which ``distinct`` were new."""
        if rows >= self._next_look:
            counts, size = Counter(self.labels).values(), len(self.labels)
            agreement = sum(count * (count - 1) for count in counts) / max(size * (size - 1), 1)
            # A few distinct rows may each have a class of their own, which says nothing yet.
            self._labels_repeat = agreement >= 0.01 or size < 64
            twins = distinct * chance_of_a_twin(list(self._cells().values())) / 2
            # Dependent cells make more repeats than this expects, but only so many more.
            repeats = 1 - distinct / rows if distinct > 2 * _ROWS else 0.0
            self._rows_are_alike = twins >= max(0.02, 0.1 * repeats)
            self._next_look = rows + max(rows // 8, 512 if self._rows_are_alike else 16)
        # A handful of distinct rows cannot show that their cells recur, so their look decides.
        if distinct <= 12 and self._columns is not None:
            return True
        return self._labels_repeat and (self._rows_are_alike or self.labels_vary)

    def to_state(self) -> dict[str, Any]:
        return {
            "rows": dict(self._cells()),
            "labels": list(self.labels),
            "columns": self._columns and set(self._columns),
            "first_labels": self.first_labels.to_state(),
            "evidence": [self._repeated, self._varied, self._next_look],
            "findings": [self.labels_vary, self._labels_repeat, self._rows_are_alike],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._rows, self.labels = dict(saved["rows"]), deque(saved["labels"], maxlen=256)
        self.first_labels, self._columns = (
            Sample.from_state(saved["first_labels"]),
            saved["columns"],
        )
        self._repeated, self._varied, self._next_look = saved["evidence"]
        self.labels_vary, self._labels_repeat, self._rows_are_alike = saved["findings"]
