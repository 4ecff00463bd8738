"""Whether exact repeats are natural in this data. A wrong "yes" is the costly mistake."""

from collections import Counter, deque
from itertools import islice
from typing import Any

import numpy as np

from riskcert._numeric import Floats
from riskcert.scoring.fingerprints import cell_keys
from riskcert.scoring.guard.keys import SAMPLE_SIZE, Sample

_ROWS = 128
_NEAR_PAIRS = 8
_WIDEST = 512  # cells that are not 0; a wider one is taken to be detailed
_FADE = 1 - 1 / 256  # per repeated row, so that the evidence follows the data


def chances_of_a_twin(rows: list[list[int]]) -> Floats:
    """For each row, the chance that another equals it. No replay can sway these distinct rows.

    Cells are taken to be independent, and the chances are then scaled up if more pairs of rows
    differ in one cell only than that would give.
    """
    cells, size = np.array([cell for row in rows for cell in row], np.uint64), len(rows)
    if size < 2 or not len(cells):
        return np.zeros(1)
    values, kind, alike = np.unique(cells, return_inverse=True, return_counts=True)
    names, column, filled = np.unique(cells >> 32, return_inverse=True, return_counts=True)
    owners = np.repeat(np.arange(size), list(map(len, rows)))
    of_value = np.log(
        np.maximum(np.where(alike > 2, alike / size, (alike - 1) / (size - 1)), 1e-300)
    )
    of_zero = np.log(np.maximum(1 - filled / (size - 1), 1e-12))
    if len(set(map(len, rows))) == 1:  # as with one-hot columns, whose zeros follow from the rest
        of_zero *= 0
    logs = of_zero.sum() + np.bincount(owners, of_value[kind] - of_zero[column], size)
    chances: Floats = np.exp(logs)

    tags = np.random.default_rng(0).integers(1 << 40, size=len(values))[kind]
    wholes = np.bincount(owners, tags, size).astype(np.int64)
    rests = wholes[owners] - tags
    twins = np.unique(rests * len(names) + column, return_counts=True)[1]
    near = _pairs(twins).sum() + np.isin(rests, wholes).sum()
    agree = np.bincount(np.searchsorted(names, values >> 32), _pairs(alike)) + _pairs(size - filled)
    if near < _NEAR_PAIRS or not agree.all() or chances.mean() < 1e-30:
        return chances
    # Such pairs outnumber equal ones by the odds, summed over the columns, that two cells differ.
    by_pairs = float(near / _pairs(size) / (_pairs(size) / agree - 1).sum())
    return chances * max(by_pairs / float(chances.mean()), 1.0)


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
        self._labels_vary = False
        self._agreement, self._twins = 1.0, 0.0
        """The chance that two new rows share their label, and that a row has a twin by chance."""
        self._next_look = 0
        self._columns: set[Any] | None = set()
        """While every row is a few flags, small counts or short words: their columns."""

    def offer(self, key: int, row: Any) -> None:
        if self._columns is not None:
            self._columns = _simple_columns(row, self._columns)
        self._rows.pop(key, None)
        if isinstance(row, np.ndarray) and row.size > 64 and row.dtype.kind in "biuf":
            is_wide = int(np.count_nonzero(row)) > _WIDEST
            self._rows[key] = [key] if is_wide else cell_keys(row.ravel().tolist())
        elif isinstance(row, dict | list | tuple) and len(row) > 64:
            values = row.values() if isinstance(row, dict) else row
            filled = (type(cell) not in (int, float, bool) or cell != 0 for cell in values)
            is_wide = any(islice(filter(None, filled), _WIDEST, None))
            self._rows[key] = [key] if is_wide else cell_keys(row)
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
        # Balanced labels that are drawn afresh vary for many more than a tenth.
        share = max(0.1, 0.4 * (1 - self._agreement)) * (0.75 if self._labels_vary else 1.0)
        self._labels_vary = self._varied >= max(min(2.5, len(sample) / 2), share * self._repeated)
        return True

    @property
    def labels_are_noisy(self) -> bool:
        """Whether new labels for known features are so common that a lack of them stands out."""
        return self._labels_vary and self._varied >= 0.3 * self._repeated

    def is_coarse(self, rows: int, distinct: int) -> bool:
        """The verdict after so many rows, of which ``distinct`` were new."""
        if rows >= self._next_look:
            counts, size = Counter(self.labels).values(), len(self.labels)
            # A few distinct rows may each have a class of their own, which says nothing yet.
            self._agreement = sum(map(_pairs, counts)) / _pairs(size) if size >= 64 else 1.0
            # Each row counts once at most, so that a few blank ones cannot speak for the rest.
            chances = chances_of_a_twin(list(self._cells().values()))
            self._twins = float(-np.expm1(-distinct * chances / 2).mean())
            self._next_look = rows + max(
                rows // 8, rows // 2 if self._twins >= 0.02 and rows < 1024 else 16
            )
        # A handful of distinct rows cannot show that their cells recur, so their look decides.
        if distinct <= 12 and self._columns is not None:
            return True
        # Dependent cells make more repeats than expected, but only so many more.
        repeats = 1 - distinct / rows if distinct > 2 * _ROWS else 0.0
        are_alike = self._twins >= 0.02 and self._twins >= 0.25 * repeats
        return self._agreement >= 0.001 and (are_alike or self._labels_vary)

    def to_state(self) -> dict[str, Any]:
        return {
            "rows": dict(self._cells()),
            "labels": list(self.labels),
            "columns": self._columns and set(self._columns),
            "first_labels": self.first_labels.to_state(),
            "evidence": [self._repeated, self._varied, self._next_look],
            "findings": [self._labels_vary, self._agreement, self._twins],
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._rows, self.labels = dict(saved["rows"]), deque(saved["labels"], maxlen=256)
        self.first_labels, self._columns = (
            Sample.from_state(saved["first_labels"]),
            saved["columns"],
        )
        self._repeated, self._varied, self._next_look = saved["evidence"]
        self._labels_vary, self._agreement, self._twins = saved["findings"]
