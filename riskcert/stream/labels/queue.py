"""Predictions that wait for their labels, and leave in the order in which they were made.

The labels that come first are seldom typical, so one missing label holds back all later rows. The
queue is one block of lists, in three stretches:

    remembered, for second labels | ready to be released | waiting, from the first pending row

A row's position counts all rows that the queue has ever held, so it stays the same as the oldest
are forgotten.
"""

import heapq
from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any, NamedTuple

from riskcert.judging import Account
from riskcert.results import Observations, State
from riskcert.results.observations import LABELLED, PENDING, Index, as_list
from riskcert.storage import require
from riskcert.stream.budget import least_probability
from riskcert.stream.labels.deadline import Deadline
from riskcert.stream.labels.forgotten import ForgottenLabels
from riskcert.stream.labels.matching import Matcher, ids_and_keys
from riskcert.stream.options import Options

_WANTING = (PENDING, State.COLD)
_EXPECTING = (*_WANTING, State.UNKNOWN, State.DEFAULTED)
"""States in which a row's own label has not come."""
_UNNAMED_MEMORY = 10_000  # rows without ids, if max_delay is a time
# If ids come again for other rows this often, as a batch's own numbers do, they name no one row.
_LEAST_REUSES = 3
_REUSED_SHARE = 0.05


_Labelled = tuple[list[int], Observations]
"""Rows of the queue with new labels and losses: their positions, and the rows."""


class Match(NamedTuple):
    """Labelled rows, sorted by what their labels are for. Places count within those rows."""

    found: list[int | None]
    """The position of each one's prediction."""
    awaited: _Labelled | None
    """The pending predictions among those."""
    changed: _Labelled | None
    """The scored predictions whose labels these correct."""
    others: list[int]
    """The places of the labels that are for neither."""


class Correction(NamedTuple):
    position: int
    label: Any
    loss: Any


class LabelQueue:
    """Holds rows until they can be scored in order.

    ``score`` gives labelled rows their losses. ``tell`` then hears of them, with the position of
    the first, while they may still be far from their release.
    """

    def __init__(
        self,
        options: Options,
        account: Account,
        score: Callable[[Observations], None],
        tell: Callable[[Observations, int], None] | None,
    ) -> None:
        self._options = options
        self._account = account
        self._score = score
        self._tell = tell
        self._matcher = Matcher(options.delayed == "in_order")
        self._deadline = Deadline(options.max_delay, by_the_clock=options.moment is None)
        self._forgotten = ForgottenLabels()
        self._rows = Observations([])
        self._states: list[State] = []
        self._rows.state = self._states
        self.start = 0
        """The position of the oldest row that is remembered."""
        self.released = 0
        """That of the first row that is ready."""
        self.waiting = 0
        """That of the first pending row, or else `end`."""
        self.end = 0
        self.corrections: dict[int, tuple[Any, Any]] = {}
        """By position, the label and the loss that will replace a row's once it is released."""
        self._correction_order: list[int] = []
        self._reused_ids = 0
        self._superseded: dict[int, int] = {}
        """For a prediction that repeats a labelled row under its id, that row's position."""
        self._least_probability = least_probability(options.label_budget or 1.0)

    def _index(self, positions: Sequence[int]) -> Index:
        first = positions[0]
        size = len(positions)
        if size == 1 or type(positions) is range or positions == list(range(first, first + size)):
            return slice(first - self.start, first - self.start + size)
        return [position - self.start for position in positions]

    def take(self, positions: Sequence[int]) -> Observations:
        return self._rows.take(self._index(positions))

    def between(self, start: int, stop: int) -> Observations:
        return self._rows.take(slice(start - self.start, stop - self.start))

    def put(self, positions: Sequence[int], name: str, values: Any) -> None:
        self._rows.put(self._index(positions), name, values)

    def _state(self, position: int | None) -> State | None:
        if position is None or not self.start <= position < self.end:
            return None
        return self._states[position - self.start]

    def _expects(self, position: int) -> bool:
        return self._state(position) in _EXPECTING

    def wants(self, ids: list[Hashable]) -> list[bool]:
        """Whether each of the rows with these ids waits for a label."""
        states = self._states
        start = self.start
        positions = map(self._matcher.by_id.get, ids)
        return [at is not None and states[at - start] in _WANTING for at in positions]

    def wants_last(self, rows: Observations) -> list[bool]:
        """The same for the rows that have just been offered. Those with no id were all held."""
        if rows.row_id is not None and None not in rows.row_id:
            return self.wants(rows.row_id)
        return [state in _WANTING for state in self._states[-len(rows.key) :]]

    def first_chance(self) -> tuple[float, float] | None:
        """Under a budget, the probability and the guess of the first pending row."""
        rows = self._rows
        if rows.probability is None or rows.guess is None or self.waiting == self.end:
            return None
        return rows.probability[self.waiting - self.start], rows.guess[self.waiting - self.start]

    def first_serial(self) -> int | None:
        """In a comparison, the number of the first row that is not released."""
        serials = self._rows.serial or ()
        later = (serials[at - self.start] for at in range(self.released, self.end) if serials)
        return next((serial for serial in later if serial is not None), None)

    # Predictions

    def not_yet_held(self, rows: Observations) -> Observations:
        """Less the rows whose id is waiting already: an id's first prediction is the one scored."""
        ids = rows.row_id
        if ids is None or (
            self._matcher.by_id.keys().isdisjoint(ids) and len(set(ids)) == len(ids)
        ):
            return rows
        keys: dict[Hashable, int] = {}
        fresh: list[int] = []
        for place, (row_id, key) in enumerate(ids_and_keys(rows)):
            position = self._matcher.by_id.get(row_id, -1)
            state = self._state(position)
            if state in _WANTING:
                keys[row_id] = self._rows.key[position - self.start]
            elif state is LABELLED and row_id not in keys:
                if key == self._rows.key[position - self.start]:
                    self._superseded[self.end + len(fresh)] = position
                else:
                    self._reused_ids += 1
            if row_id is None or row_id not in keys:
                fresh.append(place)
                keys[row_id] = key
            elif keys[row_id] != key:
                raise ValueError(f"row_id {row_id!r} is already waiting, for another row.")
        return rows.take(fresh)

    def hold(self, rows: Observations) -> None:
        """Add rows in any state. One that has its label is simply ready at once."""
        start = self.start + len(self._rows.key)
        self._rows.extend(rows)
        self.end = start + len(rows.key)
        self._matcher.add(rows, start, map(_WANTING.__contains__, rows.state or ()))
        if self._deadline.is_timed:
            self._deadline.see(as_list(rows.time))  # type: ignore[arg-type]
        self.advance()

    def advance(self) -> None:
        """Move on past the rows that are settled, giving up on those that are overdue."""
        states = self._states
        end = self.end - self.start
        first = self.waiting - self.start
        while True:
            while first < end and states[first] is not PENDING:
                first += 1
            self.waiting = self.start + first
            if first == end:
                return
            stop = self._deadline.overdue(self._rows.time, first, end)
            if stop <= first:
                return
            self._give_up(self.start + stop, self._options.default_label)

    def stop_waiting(self) -> None:
        """Give up on every label that is out. Only a row that is overdue gets the default."""
        self.advance()
        self._give_up(self.end, None)
        self._matcher.expect_none()
        self.advance()

    def _give_up(self, stop: int, default: Any) -> None:
        positions = [at for at in range(self.waiting, stop) if self._state(at) is PENDING]
        if not positions:
            return
        self._matcher.is_lenient = True
        if default is None:
            return self.put(positions, "state", [State.UNKNOWN] * len(positions))
        if not self._default(positions, default):
            for position in positions:
                if not self._default([position], default):
                    self.put([position], "state", [State.UNKNOWN])

    def _default(self, positions: list[int], default: Any) -> bool:
        """Let the default label stand in, unless the loss has no value for some prediction."""
        try:
            defaulted = self._scored(dict.fromkeys(positions, default))
        except ValueError:
            return False
        if defaulted is not None:
            self._label(defaulted, State.DEFAULTED)
        return True

    def _label(self, labelled: _Labelled, state: State) -> None:
        positions, rows = labelled
        index = self._index(positions)
        self._rows.put(index, "label", rows.label)
        self._rows.put(index, "loss", rows.loss)
        if rows.snapshot_losses is not None:
            self._rows.put(index, "snapshot_losses", rows.snapshot_losses)
        self._rows.put(index, "state", [state] * len(positions))
        if self._tell is not None and state < PENDING:
            self._tell(rows, min(positions))

    # Labels

    def match(self, labelled: Observations) -> Match:
        """Find and score the predictions that these labels are for, or refuse them.

        No label is taken until `settle`, which comes after the model's update.
        """
        if self._deadline.is_timed:  # the clock may have moved
            self.advance()
        found = self._matcher.find(labelled, self.waiting, self._expects)
        labels = as_list(labelled.label)  # type: ignore[arg-type]
        states = self._states
        start = self.start
        awaited: dict[int, Any] = {}
        changed: dict[int, Any] = {}
        others = []
        for place, position in enumerate(found):
            if position is None:
                others.append(place)
            elif states[position - start] is PENDING and position not in awaited:
                awaited[position] = labels[place]
            elif self._corrects(position, labelled.key[place], labels[place], changed, awaited):
                changed[position] = labels[place]
            else:
                others.append(place)
        if changed and not self._options.is_delayed and self._are_ids_reused():
            changed = {}
        if self._superseded:
            changed |= self._of_superseded(awaited)
        return Match(found, self._scored(awaited), self._scored(changed), others)

    def _are_ids_reused(self) -> bool:
        return self._reused_ids >= max(_LEAST_REUSES, _REUSED_SHARE * self.end)

    def _of_superseded(self, labels: dict[int, Any]) -> dict[int, Any]:
        """A row that was predicted again under its id gets the new label too."""
        earlier = {self._superseded.get(position): label for position, label in labels.items()}
        return {
            position: label
            for position, label in earlier.items()
            if position is not None
            and self._state(position) is LABELLED
            and label != self._latest_label(position)
            and not self._are_ids_reused()
        }

    def _scored(self, labels: dict[int, Any]) -> _Labelled | None:
        """The rows at these positions, with these labels and their losses."""
        if not labels:
            return None
        positions = list(labels)
        rows = self.take(positions)
        rows.label = list(labels.values())
        self._score(rows)
        return positions, rows

    def _latest_label(self, position: int) -> Any:
        if position in self.corrections:
            return self.corrections[position][0]
        return self._rows.label[position - self.start]  # type: ignore[index]

    def _corrects(self, position: int, key: int, label: Any, *taken: dict[int, Any]) -> bool:
        """Whether a label is for a row that has another. ``taken`` has this call's, by position."""
        this_call = ChainMap(*taken)
        if position in this_call:
            earlier = this_call[position]
        elif self._state(position) is LABELLED:
            earlier = self._latest_label(position)
        else:
            return False
        if key != self._rows.key[position - self.start]:
            self._reused_ids += 1
            return False
        return bool(label != earlier)

    def settle(self, labelled: Observations, match: Match, state: State) -> None:
        """Take the labels. The awaited rows go to ``state``, which says if the update failed."""
        if match.awaited is not None:
            self._label(match.awaited, state)
        if match.changed is not None:
            self._note_corrections(match.changed)
        if match.others and self._options.is_delayed:
            self._check_others(labelled, match)
        self._matcher.settle(labelled, match.found, self.waiting)
        self.advance()

    def _note_corrections(self, changed: _Labelled) -> None:
        positions, rows = changed
        labels = as_list(rows.label)  # type: ignore[arg-type]
        losses = [None] * len(rows) if rows.loss is None else as_list(rows.loss)
        for position, label, loss in zip(positions, labels, losses, strict=True):
            if position not in self.corrections:
                heapq.heappush(self._correction_order, position)
            self.corrections[position] = label, loss

    def _check_others(self, labelled: Observations, match: Match) -> None:
        """Count the labels that only train, and those that contradict a row beyond correction."""
        labels = as_list(labelled.label)  # type: ignore[arg-type]
        names = list(ids_and_keys(labelled))
        strays = []
        for place in match.others:
            position = match.found[place]
            if position is None:
                strays.append(place)
            else:
                self._check_second_label(position, labels[place])

        stray_names = [_trace_name(*names[place]) for place in strays]
        rows = self._forgotten.overturned(stray_names, [labels[place] for place in strays])
        if rows:
            self._account.overturn(rows, rows / self._least_probability)
        for place in strays if self.waiting < self.end else ():
            waiting_id = self._rows.row_id and self._rows.row_id[self.waiting - self.start]
            is_expected = self._options.label_budget is not None
            self._matcher.note_miss(names[place][0], waiting_id, is_expected)

    def _check_second_label(self, position: int, label: Any) -> None:
        state = self._state(position)
        if state is State.COLD:
            return self.put([position], "state", [State.UNSCORED])
        is_by_label = state in (LABELLED, State.DEFAULTED)
        if is_by_label and label != self._latest_label(position):
            chances = self._rows.probability
            self._account.overturn(1, 1 / chances[position - self.start] if chances else 1.0)
            if position < self.released:  # it only keeps its place now, and so is counted once
                self.put([position], "state", [State.UNSCORED])
        self._account.counts["unscored"] += 1
        self._account.counted_twice += 1

    # Leaving

    def release(self) -> Observations | None:
        """The rows that are ready, if there are any."""
        start = self.released
        if start == self.waiting:
            return None
        self.released = self.waiting
        return self.between(start, self.waiting)

    def take_corrections(self) -> list[Correction]:
        """Those for rows that have been released, in the order of the rows."""
        due = []
        while self._correction_order and self._correction_order[0] < self.released:
            position = heapq.heappop(self._correction_order)
            label, loss = self.corrections.pop(position)
            if self._state(position) is LABELLED and label != self._latest_label(position):
                due.append(Correction(position, label, loss))
        return due

    @property
    def is_corrected(self) -> bool:
        """Whether a row that is ready or released has a correction to be made."""
        return bool(self._correction_order) and self._correction_order[0] < self.waiting

    def trim(self) -> bool:
        """Forget the oldest released rows, and say if there were enough to be worth moving."""
        memory = self._options.memory
        if not self._matcher.by_id:
            max_delay = self._options.max_delay
            memory = max_delay if isinstance(max_delay, int) else _UNNAMED_MEMORY
        if self.released - self.start <= memory + memory // 4:
            return False
        stop = self.released - memory
        old = self.between(self.start, stop)
        self._matcher.forget(old, stop)
        self._superseded = {new: at for new, at in self._superseded.items() if at >= stop}
        if self._options.is_delayed:
            self._leave_trace(old)
        kept = self.between(stop, self.end)
        states: Any = kept.state
        self._rows, self._states, self.start = kept, states, stop  # at once, for Ctrl-C
        return True

    def _leave_trace(self, rows: Observations) -> None:
        # With no id, a labelled row's features may well come again with another label.
        kinds = (State.DEFAULTED,) if rows.row_id is None else (LABELLED, State.DEFAULTED)
        is_traced = [state in kinds for state in rows.state or ()]
        names = rows.key if rows.row_id is None else rows.row_id
        if None in names:
            names = [_trace_name(*row) for row in ids_and_keys(rows)]
        labels = as_list(rows.label or [])
        self._forgotten.add(list(compress(names, is_traced)), list(compress(labels, is_traced)))

    def rekey(self, keys: dict[int, int]) -> None:
        """Rows that were held under an earlier release's fingerprints get today's."""
        self._rows.key = [keys.get(key, key) for key in self._rows.key]
        self._matcher.restore(self._matcher.to_state(), self._rows, self.start)

    def to_state(self) -> dict[str, Any]:
        columns = {name: column[: len(self._rows)] for name, column in self._rows.columns().items()}
        return {
            "rows": columns | {"state": list(map(int, columns["state"]))},
            "start": self.start,
            "released": self.released,
            "matcher": self._matcher.to_state(),
            "now": self._deadline.now,
            "last_time": self._deadline.last,
            "forgotten": self._forgotten.to_state(),
            "corrections": dict(self.corrections),
            "reused_ids": self._reused_ids,
            "superseded": dict(self._superseded),
            "has_leapt": self._deadline.has_leapt,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self._states = list(map(State, saved["rows"]["state"]))
        self._rows = Observations.of(saved["rows"] | {"state": self._states})
        sizes = set(map(len, self._rows.columns().values()))
        require(len(sizes) == 1, "its waiting rows' columns differ in length")
        self.start = saved["start"]
        self.released = self.waiting = saved["released"]
        self.end = self.start + len(self._rows)
        self._matcher.restore(saved["matcher"], self._rows, self.start)
        self._deadline.now = saved["now"]
        self._deadline.last = saved["last_time"]
        self._forgotten.restore(saved["forgotten"])
        self.corrections = dict(saved["corrections"])
        self._correction_order = sorted(self.corrections)
        self._reused_ids = saved["reused_ids"]
        self._superseded = dict(saved["superseded"])
        self._deadline.has_leapt = saved["has_leapt"]
        self.advance()


def _trace_name(row_id: Hashable, key: int) -> Hashable:
    return key if row_id is None else row_id
