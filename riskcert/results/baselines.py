"""What trivial models score on the same rows: a constant, and the last label.

A report warns if the model has not been shown to beat them. They are measured, and not bounded.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from riskcert._numeric import Floats
from riskcert.losses import Loss
from riskcert.monitor.views import Column
from riskcert.results.coded import Coded

_BULK = 4096  # labels that are counted together, as counting has a fixed cost
_LEAST_FOR_NUMPY = 512
_MOST_CLASSES = 10_000


class Baselines(Mapping[str, float]):
    """Each trivial model's mean loss, by its description."""

    def __init__(self, loss: Loss, for_classes: bool) -> None:
        self._loss = loss
        self._for_classes = for_classes
        self._uncounted: list[Any] = []
        self._classes: Counter[Any] = Counter()
        self._last: list[Any] = []
        """The last label, if there has been one."""
        self._n = 0
        self._label_total = 0.0
        """Of a regression's labels. For classes it is 0, or NaN once some have been dropped."""
        self._loss_by_last = 0.0
        self._loss_by_mean = 0.0
        self._scores: dict[str, float] = {}

    def add_many(self, labels: Column | Coded) -> None:
        if isinstance(labels, list):
            self._uncounted += labels
        elif isinstance(labels, Coded):
            if len(labels):
                self._add_coded(labels.codes, labels.values)
        elif len(labels) < _LEAST_FOR_NUMPY or labels.dtype.kind not in "biuf":
            self._uncounted += labels.tolist()
        elif self._for_classes:
            classes, codes = np.unique(labels, return_inverse=True)
            self._add_coded(codes, classes.tolist())
        else:
            self._count()
            self._add_numbers(labels.astype(float))
        if len(self._uncounted) >= _BULK:
            self._count()

    def _add_coded(self, codes: Any, classes: Sequence[Any]) -> None:
        """`add_many` for the labels ``classes[codes]``, of which there is at least one."""
        self._count()
        size = len(classes)
        steps = codes[:-1].astype(np.int64) * size + codes[1:]
        pairs = Counter((last, classes[codes[0]]) for last in self._last)
        for step, count in zip(*np.unique(steps, return_counts=True), strict=True):
            pairs[classes[step // size], classes[step % size]] += int(count)
        counts = zip(classes, np.bincount(codes).tolist(), strict=False)
        seen = Counter({label: count for label, count in counts if count})
        self._add_classes(seen, pairs, classes[codes[-1]])

    def _count(self) -> None:
        labels = self._uncounted
        self._uncounted = []
        if not labels:
            return
        if self._for_classes:
            pairs = Counter(pairwise(self._last + labels))
            self._add_classes(Counter(labels), pairs, labels[-1])
        else:
            numbers = [y if isinstance(y, float | Real) else math.nan for y in labels]
            self._add_numbers(np.array(numbers, float))

    def _add_classes(self, seen: Counter[Any], pairs: Counter[Any], newest: Any) -> None:
        self._classes.update(seen)
        if len(self._classes) > _MOST_CLASSES:
            self._classes = Counter(dict(self._classes.most_common(_MOST_CLASSES // 2)))
            self._label_total = math.nan
        for (last, label), count in pairs.items():
            prediction = {last: 1.0} if self._loss.needs_probabilities else last
            self._loss_by_last += count * self._loss_of(label, prediction)
        self._advance(seen.total(), newest)

    def _add_numbers(self, labels: Floats) -> None:
        totals = self._label_total + labels.cumsum()
        earlier_rows = np.maximum(self._n + np.arange(len(labels)), 1)
        earlier_means = np.r_[self._label_total, totals[:-1]] / earlier_rows
        if not self._last:  # the first label of all has nothing before it
            earlier_means = earlier_means[1:]
        values = np.r_[self._last, labels]
        self._loss_by_mean += self._total_loss(values[1:], earlier_means)
        self._loss_by_last += self._total_loss(values[1:], values[:-1])
        self._label_total = float(totals[-1])
        self._advance(len(labels), float(labels[-1]))

    def _advance(self, rows: int, newest: Any) -> None:
        self._n += rows
        self._last = [newest]
        self._scores = {}

    def _loss_of(self, label: Any, prediction: Any) -> float:
        """NaN if the loss, which may be the user's, has no value for a trivial prediction."""
        try:
            return self._loss(label, prediction)
        except Exception:
            return math.nan

    def _total_loss(self, labels: Floats, predictions: Floats) -> float:
        try:
            raw = self._loss.raw_many(labels, predictions)
        except Exception:
            return math.nan
        return float(np.minimum(raw, self._loss.range[1]).sum())

    def _constant(self) -> dict[str, float]:
        if not self._for_classes:
            return {"the running mean": self._loss_by_mean / (self._n - 1)}
        name = "the commonest class"
        prediction = self._classes.most_common(1)[0][0]
        if self._loss.needs_probabilities:
            name = "the classes' frequencies"
            prediction = {label: count / self._n for label, count in self._classes.items()}
        total = sum(count * self._loss_of(y, prediction) for y, count in self._classes.items())
        return {name: (total + self._label_total) / self._n}

    def _current(self) -> dict[str, float]:
        self._count()
        if not self._scores and self._n >= 2:
            scores = self._constant() | {"the last label": self._loss_by_last / (self._n - 1)}
            self._scores = {name: score for name, score in scores.items() if math.isfinite(score)}
        return self._scores

    def __getitem__(self, name: str) -> float:
        return self._current()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())

    def to_state(self) -> dict[str, Any]:
        self._count()
        sums = [self._n, self._label_total, self._loss_by_last, self._loss_by_mean]
        return {"classes": dict(self._classes), "last": self._last, "sums": sums}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._classes = Counter(saved["classes"])
        self._last = list(saved["last"])
        self._n, self._label_total, self._loss_by_last, self._loss_by_mean = saved["sums"]
