"""What trivial models score on the same rows: a constant, and the last label."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np

from riskcert.losses import Loss

_BULK = 4096
_MOST_CLASSES = 10_000


class Baselines(Mapping[str, float]):
    """Each trivial model's mean loss, by its description. Labels are taken in bulk, when read."""

    def __init__(self, loss: Loss, for_classes: bool) -> None:
        self._loss, self._for_classes = loss, for_classes
        self._unread: list[Any] = []
        self._classes: Counter[Any] = Counter()
        self._last: list[Any] = []
        self._n, self._labels, self._by_last, self._by_mean = 0, 0.0, 0.0, 0.0
        self._scores: dict[str, float] = {}

    def add(self, label: Any) -> None:
        self._unread.append(label)
        if len(self._unread) >= _BULK:
            self._read()

    def add_many(self, labels: Iterable[Any]) -> None:
        if isinstance(labels, np.ndarray):
            if not self._for_classes and labels.dtype == float and len(labels) >= _BULK:
                self._read()
                return self._add_numbers(labels)
            if self._for_classes and labels.dtype.kind in "biu" and len(labels) >= 512:
                classes, codes = np.unique(labels, return_inverse=True)
                return self.add_coded(codes, classes.tolist())
            labels = labels.tolist()
        self._unread += labels
        if len(self._unread) >= _BULK:
            self._read()

    def add_coded(self, codes: Any, classes: Sequence[Any]) -> None:
        """`add_many` for the labels ``classes[codes]``, of which there is at least one."""
        self._read()
        size, counts = len(classes), np.bincount(codes).tolist()
        steps, repeats = np.unique(
            codes[:-1].astype(np.int64) * size + codes[1:], return_counts=True
        )
        found = zip(steps.tolist(), repeats.tolist(), strict=True)
        pairs = Counter({(classes[step // size], classes[step % size]): k for step, k in found})
        pairs.update((last, classes[codes[0]]) for last in self._last)
        seen = Counter({label: k for label, k in zip(classes, counts, strict=False) if k})
        self._add_classes(seen, pairs, classes[codes[-1]])

    def _of(self, label: Any, prediction: Any) -> float:
        """NaN if the loss, which may be the user's, has no value for a trivial prediction."""
        try:
            return self._loss(label, prediction)
        except Exception:
            return math.nan

    def _read(self) -> None:
        labels, self._unread = self._unread, []
        if not labels:
            return
        if self._for_classes:
            self._add_classes(Counter(labels), Counter(pairwise(self._last + labels)), labels[-1])
        else:
            self._add_numbers(
                np.array([y if isinstance(y, float | Real) else math.nan for y in labels], float)
            )

    def _add_classes(self, seen: Counter[Any], pairs: Counter[Any], newest: Any) -> None:
        self._classes.update(seen)
        if len(self._classes) > _MOST_CLASSES:
            self._classes = Counter(dict(self._classes.most_common(_MOST_CLASSES // 2)))
            self._labels = math.nan
        for (last, label), count in pairs.items():
            prediction = {last: 1.0} if self._loss.needs_probabilities else last
            self._by_last += count * self._of(label, prediction)
        self._n, self._last, self._scores = self._n + seen.total(), [newest], {}

    def _add_numbers(self, labels: Any) -> None:
        values, totals = np.r_[self._last, labels], self._labels + labels.cumsum()
        means = np.r_[self._labels, totals[:-1]] / np.maximum(np.arange(len(labels)) + self._n, 1)
        self._by_mean += self._total(values[1:], means[1 - len(self._last) :])
        self._by_last += self._total(values[1:], values[:-1])
        self._labels = float(totals[-1])
        self._n, self._last, self._scores = self._n + len(labels), [float(labels[-1])], {}

    def _total(self, labels: Any, predictions: Any) -> float:
        try:
            return float(
                np.minimum(self._loss.raw_many(labels, predictions), self._loss.range[1]).sum()
            )
        except Exception:
            return math.nan

    def _current(self) -> dict[str, float]:
        self._read()
        if self._scores or self._n < 2:
            return self._scores
        name, score = "the running mean", self._by_mean / (self._n - 1)
        if self._for_classes:
            name, constant = "the commonest class", self._classes.most_common(1)[0][0]
            if self._loss.needs_probabilities:
                name = "the classes' frequencies"
                constant = {label: count / self._n for label, count in self._classes.items()}
            total = sum(count * self._of(y, constant) for y, count in self._classes.items())
            score = (total + self._labels) / self._n
        scores = {name: score, "the last label": self._by_last / (self._n - 1)}
        self._scores = {name: score for name, score in scores.items() if math.isfinite(score)}
        return self._scores

    def __getitem__(self, name: str) -> float:
        return self._current()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())

    def to_state(self) -> dict[str, Any]:
        self._read()
        sums = [self._n, self._labels, self._by_last, self._by_mean]
        return {"classes": dict(self._classes), "last": self._last, "sums": sums}

    def restored(self, saved: Mapping[str, Any]) -> Self:
        self._classes, self._last = Counter(saved["classes"]), list(saved["last"])
        self._n, self._labels, self._by_last, self._by_mean = saved["sums"]
        return self
