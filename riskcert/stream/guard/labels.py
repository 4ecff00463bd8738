"""The keys of labels and ids, and whether labels are real-valued.

A row is known by its features. But two fresh real values are next to never equal, so among such
labels a row whose features have come before is still fresh if its label has not come with them.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as digest

from riskcert.stream.fingerprints import label_key
from riskcert.stream.guard.keys import Keys

NO_LABEL = 0
_SAMPLE = 256  # labels of distinct rows, which decide
_FEWEST = 64  # a few rows may each have a class of their own
_AGREEMENT = 0.001  # the most that two real values may agree by chance, as rounded ones do
_LARGE = 2.0**24  # below this, a fingerprint is that of the number in single precision
_CLASSES = 1024  # labels whose keys are kept at hand


class _LabelKeys(dict[Any, int]):
    def __missing__(self, label: Any) -> int:
        if len(self) >= _CLASSES:
            self.clear()
        key = NO_LABEL if label is None else label_key(label)
        self[label] = key
        return key


key_of = _LabelKeys().__getitem__
"""The key of a label or of an id."""


def _number_keys(numbers: NDArray[Any]) -> Keys:
    """`label_key` for each of some numbers under `_LARGE`."""
    cells = np.empty(len(numbers), [("kind", "S1"), ("value", "<f4")])
    cells["kind"] = b"n"
    cells["value"] = numbers + 0.0
    return np.fromiter(map(digest, cells.view("V5").tolist()), np.uint64, len(numbers))


def keys_of(column: Any, are_classes: bool) -> Keys:
    """`key_of` for a column. Classes are looked up, and other numbers are hashed as a block."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "b":
            return np.array([key_of(False), key_of(True)], np.uint64).take(column)
        column = column.tolist()
    if not are_classes and {*map(type, column)} <= {float, int}:
        numbers = np.array(column)
        if (np.abs(numbers) < _LARGE).all():
            return _number_keys(numbers)
    return np.fromiter(map(key_of, column), np.uint64, len(column))


@dataclass
class LabelKind:
    """Decides from the labels of the first distinct rows."""

    sample: list[int] = field(default_factory=list)
    may_be_real: bool = True
    """While this holds, rows must be remembered with their labels too."""
    is_real: bool = False
    are_classes: bool = False
    """Whether there seem to be few labels. It only chooses the quicker way to their keys."""

    def add(self, labels: list[int] | Keys) -> None:
        if len(self.sample) < _SAMPLE:
            self.sample += map(int, labels[: _SAMPLE - len(self.sample)])

    def review(self) -> None:
        if not self.may_be_real:
            return
        size = len(self.sample)
        counts = Counter(self.sample).values()
        agreeing = sum(math.comb(count, 2) for count in counts)
        self.is_real = size >= _FEWEST and agreeing <= _AGREEMENT * math.comb(size, 2)
        self.are_classes = size < _FEWEST or 2 * len(counts) < size
        if agreeing > _AGREEMENT * math.comb(_SAMPLE, 2):
            self.rule_out()

    def rule_out(self) -> None:
        """From now on, rows are known by their features alone."""
        self.may_be_real = False
        self.is_real = False
        self.sample = []
