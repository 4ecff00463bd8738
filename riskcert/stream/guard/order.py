"""Epochs over rows that are altered on each pass, found by the order of their labels.

The stream's first labels are its *opening*. When that comes again, and for as long as the labels
then follow the first epoch's, rows that look new are altered copies.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from riskcert.stream.guard.keys import Flags, Keys

_LONGEST_EPOCH = 1 << 18  # labels kept, at a byte each
_CHANGES = 12  # of label in the opening; coin flips match it once in millions of rows
_SHORTEST_EPOCH = 4  # openings; what comes round sooner is a natural cycle, as a week is
_LONGEST_CYCLE = 256  # rows; labels that have cycled once may do so again, in a longer round


@dataclass
class LabelOrder:
    """Keeps the first labels, and watches for them to come again."""

    tape: bytearray = field(default_factory=bytearray)
    changes: int = 0
    opening: bytes = b""
    period: int = 0
    """The length of the epoch that is coming again, or 0."""
    followed: int = 0
    """How many of its labels have come."""
    altered: int = 0
    """Its rows that look new, less those that are known by their features."""
    has_cycled: bool = False
    """Whether the opening has come again too soon for an epoch."""

    def is_copy(self, label: int, looks_new: bool) -> bool:
        tape = self.tape
        code = label & 255
        if len(tape) < _LONGEST_EPOCH:
            tape.append(code)
            if not self.opening:
                self._extend_opening()
            elif not self.period and tape.endswith(self.opening):
                self._begin()
                return False
        return self.period > 0 and self._follow(code, looks_new)

    def are_copies(self, labels: Keys, look_new: Flags) -> Flags:
        """`is_copy` for a block, most of which only add to the tape."""
        if not self.period:
            codes = labels[: _LONGEST_EPOCH - len(self.tape)].astype(np.uint8).tobytes()
            if self._is_uneventful(codes):
                self.tape += codes
                return np.zeros(len(labels), bool)
        return np.array(list(map(self.is_copy, labels.tolist(), look_new.tolist())))

    def _is_uneventful(self, codes: bytes) -> bool:
        if not self.opening:
            return codes == self.tape[-1:] * len(codes)
        return self.opening not in self.tape[1 - len(self.opening) :] + codes

    def _extend_opening(self) -> None:
        self.changes += len(self.tape) > 1 and self.tape[-1] != self.tape[-2]
        if self.changes == _CHANGES:
            self.opening = bytes(self.tape)

    def _begin(self) -> None:
        self.followed = len(self.opening)
        self.period = len(self.tape) - self.followed
        self.altered = 0
        self.has_cycled = self.has_cycled or not self._is_epoch()

    def _is_epoch(self) -> bool:
        if self.has_cycled and self.period <= _LONGEST_CYCLE:
            return False
        return self.period >= _SHORTEST_EPOCH * len(self.opening)

    def _follow(self, code: int, looks_new: bool) -> bool:
        if self.tape[self.followed % self.period] != code:
            if self.has_cycled and (self.followed < self.period or not self._is_epoch()):
                # These labels recur by nature, so it takes a longer opening to tell an epoch.
                self.opening = bytes(self.tape[: self.followed + 1])
            self.period = 0
            return False
        self.followed += 1
        self.altered += 1 if looks_new else -1
        return looks_new and self.altered > 0 and self._is_epoch()

    def to_state(self) -> dict[str, Any]:
        saved = {each.name: getattr(self, each.name) for each in fields(self)}
        return saved | {"tape": zlib.compress(self.tape, 1)}

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        return replace(cls(**saved), tape=bytearray(zlib.decompress(saved["tape"])))
