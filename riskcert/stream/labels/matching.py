"""Which prediction a label belongs to: by its id, by its features, or by its place in line.

Predictions are known here by their position, which counts all that the queue has ever held.
"""

import warnings
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain, compress, repeat
from typing import Any

from riskcert.results import Observations

_MISSES = 50  # labels in a row that match nothing, before a warning


def ids_and_keys(rows: Observations) -> Iterator[tuple[Any, int]]:
    return zip(rows.row_id or repeat(None), rows.key, strict=False)


def name_of(row_id: Hashable, key: int) -> Hashable:
    """What a row goes by: its id or, if it has none, its features."""
    return key if row_id is None else (row_id,)


class Matcher:
    """An index of predictions. ``expects`` says whether the one at a position lacks its label."""

    def __init__(self, in_order: bool) -> None:
        self._in_order = in_order
        self.by_id: dict[Hashable, int] = {}
        """The latest prediction under each id, labelled or not."""
        self._by_key: dict[int, list[int]] = {}
        """Predictions with no id and no label yet."""
        self._line: deque[tuple[int, Hashable]] = deque()
        """If labels come in order: the position and the name of each prediction that lacks one."""
        self.owed = 0
        """Predictions that were forgotten from the front of that line."""
        self.is_lenient = False
        """Whether a label out of order may be one that was given up on."""
        self.misses = 0
        """Labels in a row that matched nothing; -1 once that has been warned of."""

    def add(self, rows: Observations, start: int, expecting: Iterable[bool]) -> None:
        """Index rows whose positions count from ``start``."""
        if rows.row_id is not None:
            for position, row_id in enumerate(rows.row_id, start):
                self.by_id[row_id] = position
            is_all_named = self.by_id.pop(None, None) is None
            if is_all_named and not self._in_order:
                return
        for position, (row_id, key) in compress(enumerate(ids_and_keys(rows), start), expecting):
            if self._in_order:
                self._line.append((position, name_of(row_id, key)))
            elif row_id is None:
                self._by_key.setdefault(key, []).append(position)

    def find(
        self, rows: Observations, first_waiting: int, expects: Callable[[int], bool]
    ) -> list[int | None]:
        """The position of each label's prediction, if it has one. Nothing changes."""
        found = list(map(self.by_id.get, rows.row_id or [None] * len(rows.key)))
        if self._in_order:
            self._find_in_line(rows, found, first_waiting, expects)
        elif self._by_key:
            self._find_by_key(rows, found)
        return found

    def _find_by_key(self, rows: Observations, found: list[int | None]) -> None:
        taken = set()
        for at, (row_id, key) in enumerate(ids_and_keys(rows)):
            if row_id is not None or key not in self._by_key:
                continue
            if len(self._by_key[key]) > 1 or key in taken:
                raise ValueError(
                    "Identical rows are waiting for their labels, so this label cannot be matched "
                    "to its prediction. Pass a distinct row_id= (row_ids= for a batch) when you "
                    'predict and learn, or, if labels keep their order, delayed="in_order".'
                )
            found[at] = self._by_key[key][0]
            taken.add(key)

    def _find_in_line(
        self,
        rows: Observations,
        found: list[int | None],
        first_waiting: int,
        expects: Callable[[int], bool],
    ) -> None:
        line = self._line
        place = -self.owed
        for at, (row_id, key) in enumerate(ids_and_keys(rows)):
            position = found[at]
            if position is not None and not expects(position):
                continue  # a second label under its id
            found[at] = None
            if place < 0:
                place += 1
                continue
            name = name_of(row_id, key)
            # Labels that were given up on may still come, or may be passed over.
            match = place
            if match < len(line) and line[match][1] != name:
                while match < len(line) and line[match][0] < first_waiting:
                    match += 1
            if match < len(line) and line[match][1] == name:
                found[at] = line[match][0]
                place = match + 1
            elif match < len(line) and not self.is_lenient:
                raise ValueError(
                    'delayed="in_order" says that every label comes, in the order of the '
                    "predictions, but this row is not the oldest one waiting. Use delayed=True "
                    "with row_id=."
                )

    def settle(self, rows: Observations, found: list[int | None], first_waiting: int) -> None:
        """The labels for which `find` gave ``found`` have been taken."""
        if self.misses > 0 and None not in found:
            self.misses = 0
        if self._by_key:
            for row_id, key in ids_and_keys(rows):
                if row_id is None:
                    self._by_key.pop(key, None)
        if self._in_order:
            self.owed = max(self.owed - found.count(None), 0)
            last = max((position for position in found if position is not None), default=-1)
            while self._line and self._line[0][0] <= last:
                self._line.popleft()
            self.is_lenient = self.is_lenient and last < first_waiting

    def expect_none(self) -> None:
        """No label that is out will come in its turn."""
        self._line.clear()
        self.owed = 0

    def forget(self, rows: Observations, end: int) -> None:
        """Drop the oldest rows, whose positions are before ``end``."""
        for row_id in rows.row_id or ():
            if self.by_id.get(row_id, end) < end:
                del self.by_id[row_id]
        for key in self._by_key.keys() & rows.key if self._by_key else ():
            self._by_key[key] = [position for position in self._by_key[key] if position >= end]
            if not self._by_key[key]:
                del self._by_key[key]
        while self._line and self._line[0][0] < end:
            self._line.popleft()
            self.owed += 1

    def note_miss(self, row_id: Any, waiting_id: Any, is_expected: bool) -> None:
        """A label matched nothing while a prediction waits. If that keeps happening, warn once."""
        if self.misses < 0:
            return
        text = str(row_id)
        lookalikes = [text, int(text)] if text.isdecimal() else [text]
        lookalike = next((other for other in lookalikes if other in self.by_id), None)
        if lookalike is not None or not is_expected:
            self.misses += 1
        if self.misses < _MISSES:
            return
        self.misses = -1
        example = waiting_id if lookalike is None else lookalike
        warnings.warn(
            f"{_MISSES} labels in a row have matched no prediction, so they only trained. The last "
            f"has {_spelt(row_id)}, and a waiting prediction has {_spelt(example)}. Ids must be "
            "equal, type included; with no ids, the features must be.",
            stacklevel=2,
        )

    def to_state(self) -> dict[str, Any]:
        expecting = [position for position, _ in self._line]
        expecting += chain.from_iterable(self._by_key.values())
        return {
            "expecting": expecting,
            "owed": self.owed,
            "is_lenient": self.is_lenient,
            "misses": self.misses,
        }

    def restore(self, saved: dict[str, Any], rows: Observations, start: int) -> None:
        """Index all of a queue's rows afresh."""
        for index in (self.by_id, self._by_key, self._line):
            index.clear()
        expecting = set(saved["expecting"])
        self.add(rows, start, [start + at in expecting for at in range(len(rows))])
        self.owed = saved["owed"]
        self.is_lenient = saved["is_lenient"]
        self.misses = saved["misses"]


def _spelt(row_id: Any) -> str:
    return "no row_id" if row_id is None else f"row_id={row_id!r}"
