"""Telling that a table was sorted by its label, and shuffling one of any size."""

import itertools
import pickle
import random
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Row = TypeVar("Row")

_STRETCHES = 5  # for each class: a few sorted files, one after another, are still sorted
_SAMPLE = 4096
_PILES = 64


def _changes(values: NDArray[Any]) -> int:
    return int(np.count_nonzero(values[1:] != values[:-1]))


class LabelOrder:
    """Watches labels go by, in bounded memory: class numbers from 0, or a regression's targets.

    A stream whose labels merely persist, as the weather does, is not sorted: its classes keep
    coming back. Nor is a trend, whose steps go both ways.
    """

    def __init__(self, classify: bool) -> None:
        self._classify, self._rows, self._rises, self._falls = classify, 0, 0, 0
        self._first_change = self._last_change = 0
        self._last: NDArray[Any] = np.zeros(0, int)
        self._counts, self._sample, self._stride = np.zeros(0, int), np.zeros(0, int), 1

    def watch(self, labels: NDArray[Any]) -> None:
        steps = np.diff(np.concatenate([self._last, labels]))
        self._rises += int(np.count_nonzero(steps > 0))
        self._falls += int(np.count_nonzero(steps < 0))
        if len(moves := np.flatnonzero(steps) + self._rows + len(labels) - len(steps)):
            self._first_change = self._first_change or int(moves[0])
            self._last_change = int(moves[-1])
        if self._classify:
            counts = np.bincount(labels, minlength=len(self._counts))
            counts[: len(self._counts)] += self._counts
            self._counts = counts
            self._sample = np.append(
                self._sample, labels[-self._rows % self._stride :: self._stride]
            )
            while len(self._sample) > 2 * _SAMPLE:
                self._sample, self._stride = self._sample[::2], 2 * self._stride
        self._rows, self._last = self._rows + len(labels), labels[-1:]

    @property
    def is_constant(self) -> bool:
        return self._rises + self._falls == 0

    def finding(self) -> str | None:
        """In words, why the rows so far look sorted by their label; ``None`` if they do not."""
        if not (changes := self._rises + self._falls):
            return None
        if not self._classify:
            most = max(self._rises, self._falls)
            one_way = changes >= 20 and most >= 0.9 * changes
            inside = min(self._last_change, self._rows - self._first_change) >= 8
            few_values = inside and most == changes and self._rows >= 50 * changes
            way = "rises" if self._rises > self._falls else "falls"
            return (
                f"it {way} at {most:,} of its {changes:,} changes" * (one_way or few_values) or None
            )
        shuffled = self._rows - float(np.square(self._counts, dtype=float).sum()) / self._rows
        allowed = _STRETCHES * len(self._counts)
        if shuffled < 8 or changes > shuffled / 2:
            return None
        if (changes < allowed and changes <= shuffled / 4) or self._in_stretches(allowed):
            return (
                f"it changes {changes:,} time(s) in {self._rows:,} rows, where a shuffled table's "
                f"would about {shuffled:,.0f} times"
            )
        return None

    def _in_stretches(self, allowed: int) -> bool:
        """Whether a few long stretches of one class each explain most of the labels."""
        blocks = np.array_split(self._sample, max(1, min(256, len(self._sample) // 16)))
        counts = np.array([np.bincount(block, minlength=len(self._counts)) for block in blocks])
        strays = len(self._sample) - counts.max(axis=1).sum()
        minority = len(self._sample) - counts.sum(axis=0).max()
        few = _changes(counts.argmax(axis=1)) < min(allowed, len(blocks) / 2)
        return bool(few and strays < minority / 3)


def shuffled(rows: Iterable[Row], seed: int) -> Iterator[Row]:
    """The rows in a uniformly random order. They wait on disk, in piles dealt at random."""
    chance, rows = random.Random(seed), iter(rows)
    with ExitStack() as stack:
        piles = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(_PILES)]
        rounds = 0
        while batch := list(itertools.islice(rows, 16 * _PILES)):
            hands: list[list[Row]] = [[] for _ in piles]
            for row in batch:
                chance.choice(hands).append(row)
            for pile, hand in zip(piles, hands, strict=True):
                pickle.dump(hand, pile)
            rounds += 1
        for pile in piles:
            pile.seek(0)
            dealt = [row for _ in range(rounds) for row in pickle.load(pile)]
            chance.shuffle(dealt)
            yield from dealt
