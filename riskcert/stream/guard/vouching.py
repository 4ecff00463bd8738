"""Which rows of a test set a finished model's bound can rest on.

A model may hold wrappers, as a pipeline or a search does. Each knows its rows as they reached it,
perhaps scaled or cut down to some columns, so each is asked about the test rows in that form.
"""

from collections.abc import Collection
from typing import Any, Self

import numpy as np

from riskcert.monitor.views import FIRST, OUTSIDE, ROWS, Views
from riskcert.stream.guard.guard import Column, ReplayGuard
from riskcert.stream.guard.labels import key_of

# Rows are next to none if they are fewer than this, and under this share of the test set.
_FEWEST_ROWS = 10
_SMALLEST_SHARE = 0.05


class _Positions(list[int]):
    """Stands in for a set of sums, to learn which rows it would take."""

    def twin(self) -> Self:
        return type(self)(self)

    def halve(self) -> None:
        """A frozen model's risk is the same on any sample of the rows."""


class Inquiry:
    """The test rows as they reach some parts of a model, held against what those have learned.

    ``unlearned`` has the keys of rows that the parts have only predicted.
    """

    def __init__(self, parts: list[Any], unlearned: Collection[int] = ()) -> None:
        self.parts = parts
        self.keys: list[int] = []
        self.is_batched = True
        self._unlearned = unlearned
        self._reads_labels = True
        self._guard = ReplayGuard(frozen=True)
        self._guard.follow(parts, trains=False)

    @property
    def halvings(self) -> int:
        return self._guard.memory.halvings

    def add(self, keys: list[int], X: Any, adapter: Any) -> None:
        if self._guard.wants_rows:
            self._guard.inspect(keys, X, adapter)
        self.keys += keys
        self.is_batched = adapter.batched

    def doubt_labels(self, labels: list[Any], are_transformed: bool) -> None:
        """Go by features alone if the parts got their labels in another form, such as encoded."""
        memory = self._guard.memory
        known = set(memory.coarseness.labels.values())
        are_classes = bool(known) and not memory.label_kind.is_real
        if are_transformed or (are_classes and not known.issuperset(map(key_of, labels))):
            memory.label_kind.rule_out()
            self._reads_labels = False

    def vouched(self, labels: Column) -> dict[str, list[int]]:
        """The rows of the view that decides, by its name; nothing if no row is in doubt."""
        # Each row may have been asked about more than once: for a label, and for scores.
        calls = len(self.keys) // len(labels)
        keys = self.keys[: len(labels)] if self.is_batched else self.keys[::calls]
        new = np.array(self._guard.meet(keys))
        if self._unlearned:
            firsts = {key: row for row, key in reversed(list(enumerate(keys)))}
            new[[firsts[key] for key in self._unlearned if key in firsts]] = True
        if not self._reads_labels:
            labels = [None] * len(keys)

        whole = _Positions()
        views = Views[_Positions]()
        copied = np.zeros(len(keys), bool)
        for marks in self._guard.mark(keys, new, labels):
            positions = np.arange(len(whole), len(whole) + marks.size)
            for twin, mask in views.route(whole, marks):
                twin += (positions if mask is None else positions[np.asarray(mask)]).tolist()
            whole += positions.tolist()
            if marks.copy is not None:
                copied[positions] = marks.copy

        # Altered copies are found only once their opening has gone by, and that was altered too.
        altered = copied & new
        opening = len(self._guard.memory.order.opening)
        for start in (altered[1:] & ~altered[:-1]).nonzero()[0] + 1:
            copied[max(start - opening, 0) : start] = True

        name = FIRST if views.findings.detailed else OUTSIDE
        if name not in views.in_play:
            return {}
        return {name: [row for row in views.in_play[name] if not copied[row]]}


def vouched_rows(inquiries: list[Inquiry], labels: Column) -> dict[str, list[int]]:
    """The rows that every inquiry vouches for, by the words for them; nothing if all are.

    Raises
    ------
    ValueError
        If there are next to none.
    """
    found = [view for inquiry in inquiries for view in inquiry.vouched(labels).items()]
    if not found:
        return {}
    rows = sorted(set.intersection(*(set(rows) for _, rows in found)))
    tracked = len(labels) >> max(inquiry.halvings for inquiry in inquiries)
    if not rows or len(rows) < min(_FEWEST_ROWS, _SMALLEST_SHARE * tracked):
        raise ValueError(
            "These rows are not held out: the model has learned from them. If they are fresh rows "
            "that happen to equal earlier ones, pass guard=False."
        )
    name = FIRST if FIRST in dict(found) else OUTSIDE
    return {ROWS[name]: rows}
