"""Which rows of a test set a finished model's bound can rest on."""

from typing import Any, Self

import numpy as np

from riskcert.monitor.views import FIRST, OUTSIDE, ROWS, Views
from riskcert.stream.guard.guard import Column, ReplayGuard

# Rows are next to none if they are fewer than this, and under this share of the test set.
_FEWEST_ROWS = 10
_SMALLEST_SHARE = 0.05


class _Positions(list[int]):
    """Stands in for a set of sums, to learn which rows it would take."""

    def twin(self) -> Self:
        return type(self)(self)

    def halve(self) -> None:
        """A frozen model's risk is the same on any sample of the rows."""


def vouched_rows(
    parts: list[Any], keys: list[int], labels: Column, X: Any, adapter: Any
) -> dict[str, list[int]]:
    """The rows of each view that is in play, by the words for it; none if no row is in doubt.

    Raises
    ------
    ValueError
        If next to none of the rows are new to a model with these parts.
    """
    guard = ReplayGuard(frozen=True)
    guard.follow(parts, trains=False)
    if guard.wants_rows:
        guard.inspect(keys, X, adapter)
    new = guard.meet(keys)
    whole = _Positions()
    views = Views[_Positions]()
    copied = np.zeros(len(keys), bool)
    for marks in guard.mark(keys, new, labels):
        positions = np.arange(len(whole), len(whole) + marks.size)
        for twin, mask in views.route(whole, marks):
            twin += (positions if mask is None else positions[np.asarray(mask)]).tolist()
        whole += positions.tolist()
        if marks.copy is not None:
            copied[positions] = marks.copy

    # Altered copies are found only once their opening has gone by, and that was altered too.
    altered = copied & np.asarray(new)
    for start in (altered[1:] & ~altered[:-1]).nonzero()[0] + 1:
        copied[max(start - len(guard.memory.order.opening), 0) : start] = True

    name = FIRST if FIRST in views.in_play else OUTSIDE
    if name not in views.in_play or (name == OUTSIDE and marks.findings.detailed):
        return {}
    rows = [row for row in views.in_play[name] if not copied[row]]
    tracked = len(keys) >> marks.findings.halvings
    if not rows or len(rows) < min(_FEWEST_ROWS, _SMALLEST_SHARE * tracked):
        raise ValueError(
            "These rows are not held out: the model has learned from them. If they are fresh rows "
            "that happen to equal earlier ones, pass guard=False."
        )
    return {ROWS[name]: rows}
