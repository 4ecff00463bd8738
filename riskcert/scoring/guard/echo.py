"""Epochs over rows that are altered on each pass, found by the order of their labels."""

import zlib
from itertools import pairwise
from typing import Any

_LENGTH = 1 << 18  # labels kept, at a byte each
_CHANGES = 12  # of label in the opening; coin flips match it once in millions of rows
_SHORTEST = 4  # openings in an epoch; what comes round sooner is a natural cycle, as a week is


class Echo:
    """Listens for the stream's first labels to come again, and follows them while they do."""

    def __init__(self) -> None:
        self._tape, self._opening = bytearray(), b""
        self._room = _LENGTH
        self._period = self._at = 0
        """The length of the epoch that is coming again, if one is, and the place in it."""
        self._altered = 0
        """The echo's rows that look new, less those that are known by their values."""

    def hears(self, label: int, looks_new: bool) -> bool:
        """Take the key of a row's label, and say if the row is an altered copy."""
        tape, code = self._tape, label & 255
        if self._room:
            self._room -= 1
            tape.append(code)
            if not self._opening:
                self._extend_opening()
            elif not self._period and tape.endswith(self._opening):
                self._begin()
                return False
        if not self._period:
            return False
        if tape[self._at] != code:
            self._period = 0
            return False
        self._at = (self._at + 1) % self._period
        self._altered += 1 if looks_new else -1
        return looks_new and self._altered > 0

    def passes_over(self, labels: list[int]) -> bool:
        """Take a batch in one step, if `hears` would only have kept its labels."""
        if self._period or not self._room:
            return not self._period
        codes, opening = bytes([label & 255 for label in labels[: self._room]]), self._opening
        if not opening or opening in self._tape[1 - len(opening) :] + codes:
            return False
        self._tape += codes
        self._room -= len(codes)
        return True

    def _extend_opening(self) -> None:
        tape = self._tape
        is_change = len(tape) > 1 and tape[-1] != tape[-2]
        if is_change and sum(a != b for a, b in pairwise(tape)) == _CHANGES:
            self._opening = bytes(tape)

    def _begin(self) -> None:
        self._at, self._altered = len(self._opening), 0
        self._period = len(self._tape) - self._at
        if self._period < _SHORTEST * self._at:
            self._room = self._period = 0

    def to_state(self) -> list[Any]:
        tape = zlib.compress(self._tape, 1)
        return [tape, len(self._opening), self._room, self._period, self._at, self._altered]

    def restore(self, saved: list[Any] | None) -> None:
        if saved is not None:
            tape, opening, self._room, self._period, self._at, self._altered = saved
            self._tape = bytearray(zlib.decompress(tape))
            self._opening = bytes(self._tape[:opening])
