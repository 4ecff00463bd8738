"""Predictions that wait for their labels, and leave in the order in which they were made."""

import math
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from riskcert.scoring.observation import Observation

_REMEMBERED = 10_000  # rows given up on, if max_delay is a time
_MISSES = 50  # labels in a row that match nothing, before a warning


def name_of(key: int, row_id: Hashable) -> Hashable:
    """What a label is matched by."""
    return key if row_id is None else (row_id,)


class LateLabels:
    """Matches labels to predictions by id, by content or, if ``in_order``, by position."""

    def __init__(self, in_order: bool, max_delay: int | timedelta) -> None:
        self._in_order = in_order
        self.is_timed = isinstance(max_delay, timedelta)
        self._seconds = max_delay.total_seconds() if isinstance(max_delay, timedelta) else math.inf
        self._rows = math.inf if isinstance(max_delay, timedelta) else max_delay
        self.queue: deque[Observation] = deque()
        self._by_name: dict[Hashable, list[Observation]] = {}
        # Rows that were given up on are known a while longer, so that a very late label is not
        # taken for that of an identical row.
        self._expired: deque[Observation] = deque()
        self._unlabelled: deque[Observation] = deque()
        self._forgotten = self._misses = 0
        self.has_forgotten = False
        self.now = -math.inf
        """The latest time seen, in seconds."""

    def waits_for(self, name: Hashable) -> bool:
        return name in self._by_name

    def is_held(self, row: Observation) -> bool:
        """Whether its id is waiting already. The first prediction for an id is the one scored."""
        if row.row_id is None or not (twins := self._by_name.get((row.row_id,))):
            return False
        if twins[0].key != row.key:
            raise ValueError(f"row_id {row.row_id!r} is already waiting, for another row.")
        return True

    def hold(self, row: Observation) -> None:
        self.queue.append(row)
        if not row.is_settled:
            self._expect(row)

    def _expect(self, row: Observation) -> None:
        if self._in_order:
            self._unlabelled.append(row)
        if not self._in_order or row.row_id is not None:
            self._by_name.setdefault(name_of(row.key, row.row_id), []).append(row)

    def rekey(self, old: int, new: int) -> None:
        """The rows with no id that were held under the key ``old`` are now known as ``new``."""
        rows = self._by_name.pop(old, [])
        if rows:
            self._by_name.setdefault(new, []).extend(rows)
        for row in (*rows, *self._unlabelled):
            row.key = new if row.key == old else row.key

    def find(self, names: Sequence[Hashable]) -> list[Observation | None]:
        """The prediction that each label belongs to, if any. Nothing changes until `settle`."""
        if self._in_order:
            return [self._at(at - self._forgotten, name) for at, name in enumerate(names)]
        found: dict[Hashable, Observation] = {}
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

    def _at(self, position: int, name: Hashable) -> Observation | None:
        if not 0 <= position < len(self._unlabelled):
            return None
        row = self._unlabelled[position]
        if name_of(row.key, row.row_id) != name:
            raise ValueError(
                'delayed="in_order" says that every label comes, in the order of the predictions, '
                "but this row is not the oldest one waiting. Use delayed=True with row_id=."
            )
        return row

    def settle(self, row: Observation) -> None:
        """The label of a row that `find` returned has come."""
        row.is_settled, self._misses = True, min(self._misses, 0)
        self._drop(row)

    def miss(self, row_id: Any, is_expected: bool) -> str | None:
        """A label matched nothing. If that keeps happening, a warning, once."""
        self._forgotten = max(self._forgotten - 1, 0)
        if not self._by_name or self._misses < 0:
            return None
        twins = [(str(row_id),), (int(row_id),) if str(row_id).isdecimal() else None]
        twin = next((name for name in twins if name in self._by_name), None)
        self._misses += not is_expected or twin is not None
        if self._misses < _MISSES:
            return None
        self._misses, waiting = -1, twin or next(iter(self._by_name))
        label = "has no row_id" if row_id is None else f"has row_id={row_id!r}"
        example = f"row_id={waiting[0]!r}" if isinstance(waiting, tuple) else "no row_id"
        return (
            f"{_MISSES} labels in a row have matched no prediction, so they only trained. The last "
            f"{label}, and a waiting prediction has {example}. Ids must be equal, type included; "
            "with no ids, the features must be."
        )

    def _drop(self, row: Observation) -> None:
        if self._in_order and self._unlabelled and self._unlabelled[0] is row:
            self._unlabelled.popleft()
        name = name_of(row.key, row.row_id)
        if twins := [twin for twin in self._by_name.get(name, ()) if twin is not row]:
            self._by_name[name] = twins
        else:
            self._by_name.pop(name, None)

    def has_run_out(self, row: Observation) -> bool:
        return row.time is not None and self.now - row.time > self._seconds

    def release(self, everything: bool = False) -> Iterator[tuple[Observation, bool]]:
        """The oldest predictions, while each is settled or has waited too long; and if it has."""
        queue = self.queue
        while queue:
            row = queue[0]
            is_late = not row.is_settled and (len(queue) > self._rows + 1 or self.has_run_out(row))
            if not (row.is_settled or is_late or everything):
                return
            queue.popleft()
            if not row.is_settled:
                self._expired.append(row)
                if len(self._expired) > (_REMEMBERED if self.is_timed else self._rows):
                    oldest = self._expired.popleft()
                    if not oldest.is_settled:
                        self._drop(oldest)
                        self._forgotten, self.has_forgotten = self._forgotten + self._in_order, True
            row.position = -1
            yield row, is_late

    def to_state(self) -> dict[str, Any]:
        rows = {"expired": self._expired, "queue": self.queue}
        saved = {name: [row.to_state() for row in part] for name, part in rows.items()}
        return saved | {
            "forgotten": [self._forgotten, self.has_forgotten],
            "misses": self._misses,
            "now": self.now,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._expired, self.queue = (
            deque(map(Observation.from_state, saved[name])) for name in ("expired", "queue")
        )
        for row in (*self._expired, *self.queue):
            if not row.is_settled:
                self._expect(row)
        self._forgotten, self.has_forgotten = saved["forgotten"]
        self._misses, self.now = saved["misses"], saved["now"]
