"""Predictions that wait for their labels, and leave in the order in which they were made."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from riskcert._numeric import whole


@dataclass(slots=True, eq=False)
class Held:
    """One served prediction."""

    name: Hashable
    content: int
    prediction: Any
    frozen: dict[int, Any]
    """The snapshots' predictions, by trial."""
    cold: bool
    """Whether the model had never learned, and could not predict."""
    outcome: Any = None
    """Set when the label has come."""


class LateLabels:
    """Matches labels to predictions by id, by content or, if ``in_order``, by position."""

    def __init__(self, in_order: bool, max_delay: int) -> None:
        self._in_order, self._limit = in_order, whole("max_delay", max_delay)
        self.queue: deque[Held] = deque()
        self._by_name: dict[Hashable, list[Held]] = {}
        # Rows that were given up on are known a while longer, so that a very late label is not
        # taken for that of an identical row.
        self._expired: deque[Held] = deque()
        self._unlabelled: deque[Held] = deque()
        self._forgotten = 0

    @staticmethod
    def name(content: int, row_id: Hashable) -> Hashable:
        return content if row_id is None else (row_id,)

    def hold(self, held: Held) -> None:
        twins = self._by_name.get(held.name, ())
        if twins and isinstance(held.name, tuple):
            if twins[0].content != held.content:
                raise ValueError(f"row_id {held.name[0]!r} is already waiting, for another row.")
            return  # the first prediction served for a row is the one that counts
        self.queue.append(held)
        if self._in_order:
            self._unlabelled.append(held)
        if not self._in_order or isinstance(held.name, tuple):
            self._by_name.setdefault(held.name, []).append(held)

    def find(self, names: Sequence[Hashable]) -> list[Held | None]:
        """The prediction that each label belongs to, if any. Nothing changes until `settle`."""
        if self._in_order:
            return [self._at(at - self._forgotten, name) for at, name in enumerate(names)]
        found: dict[Hashable, Held] = {}
        for name in names:
            twins = self._by_name.get(name, ())
            if len(twins) > 1 or name in found:
                raise ValueError(
                    "Identical rows are waiting for their labels, so this label cannot be matched "
                    "to its prediction. Pass a distinct row_id= (row_ids= for a batch) when you "
                    'predict and learn, or, if labels keep their order, delayed="in_order".'
                )
            if twins:
                found[name] = twins[0]
        return [found.get(name) for name in names]

    def _at(self, position: int, name: Hashable) -> Held | None:
        if not 0 <= position < len(self._unlabelled):
            return None
        if self._unlabelled[position].name != name:
            raise ValueError(
                'delayed="in_order" says that every label comes, in the order of the predictions, '
                "but this row is not the oldest one waiting. Use delayed=True with row_id=."
            )
        return self._unlabelled[position]

    def settle(self, held: Held | None, outcome: Any) -> None:
        """Attach an outcome to what `find` returned; call it for each in turn."""
        if held is None:
            self._forgotten = max(self._forgotten - 1, 0)
        else:
            held.outcome = outcome
            self._drop(held)

    def _drop(self, held: Held) -> None:
        if self._in_order:
            self._unlabelled.popleft()
        if twins := self._by_name.get(held.name):
            twins.remove(held)
            if not twins:
                del self._by_name[held.name]

    def release(self, everything: bool) -> Iterator[Held]:
        """The oldest predictions, while they have their outcome or have waited too long."""
        queue = self.queue
        while queue and (
            everything or queue[0].outcome is not None or len(queue) > self._limit + 1
        ):
            held = queue.popleft()
            if held.outcome is None:
                self._expired.append(held)
                if len(self._expired) > self._limit:
                    oldest = self._expired.popleft()
                    if oldest.outcome is None:
                        self._drop(oldest)
                        self._forgotten += self._in_order
            yield held
