"""The second half of a row's path: out of the buffer, past the guard, into the results.

A row has been checked by the time that it comes here. It waits until some thousands have gathered
or someone reads a result, as the guard and the statistics are far quicker on a block than on one
row. Nothing waits while there is a log to write, a snapshot to time or a learner that is shared.
"""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, Protocol

from riskcert._signals import signals_held
from riskcert._warnings import ReplayWarning
from riskcert.monitor.views import Column, Marks
from riskcert.results import Observations, Results, State
from riskcert.results.observations import as_list
from riskcert.results.results import by_marks
from riskcert.stream.budget import LabelBudget
from riskcert.stream.checking import Checker
from riskcert.stream.guard import ReplayGuard
from riskcert.stream.labels import LabelQueue
from riskcert.stream.labels.alarm import EarlyAlarm
from riskcert.stream.labels.corrections import Corrections
from riskcert.stream.locking import ReadersLock
from riskcert.stream.options import Options

_LARGEST_BLOCK = 2048
_SMALLEST_BLOCK = 64
_BLOCK_SHARE = 2  # of the rows so far, so that a short run's warning is not late
_FIRST_CHECK = 32  # repeats before a warning, as the first findings on a stream are unsure
_PATIENCE = 512  # and if labels have begun to vary, as a rare label takes long to show coarse data


class Observer(Protocol):
    """Hears of one learner's rows, as a comparison does."""

    def added(self, rows: Observations, marks: Marks | None) -> None:
        """These rows have left the buffer, scored or not."""

    def corrected(self, old: Observations, new: Observations, marks: Marks | None) -> None:
        """These scored rows have new labels."""


def _runs(rows: Observations) -> Iterator[tuple[Observations, bool]]:
    """The rows in runs that are all scored or all not, and which it is."""
    if rows.state is None or max(rows.state).is_scored:
        yield rows, True
        return
    start = 0
    for is_scored, run in groupby(rows.state, attrgetter("is_scored")):
        stop = start + len(list(run))
        yield rows.take(slice(start, stop)), is_scored
        start = stop


def _meet(guard: ReplayGuard, rows: Observations) -> Column:
    """Whether each row is new or, with groups, the first of its group. Both are remembered."""
    is_new: Column = guard.meet(rows.key)
    if rows.group is not None:
        is_new = guard.meet_groups(rows.group)
    return is_new


def _tell_of_labels(
    results: Results,
    budget: LabelBudget | None,
    alarm: EarlyAlarm | None,
    rows: Observations,
    position: int,
) -> None:
    """A budget and the alarms hear of each label as it comes, and not in the rows' order."""
    if budget is not None and results.loss is not None:
        budget.learn(rows, results.loss)
    if alarm is not None:
        alarm.hear(rows, position)


class Recorder:
    """Owns the buffer, the queue and the guard of one wrapper.

    Rows with an id, and those whose label is late, go to the queue. Others need no matching, and
    wait as they came.
    """

    def __init__(
        self,
        options: Options,
        results: Results,
        guard: ReplayGuard | None,
        budget: LabelBudget | None,
    ) -> None:
        self.results = results
        self._account = results.account
        self.guard = guard
        self.observers: list[Observer] = []
        self.lock = ReadersLock()
        results.share(self.lock)
        self.checker = Checker(results, self.lock)

        self._is_delayed = options.is_delayed
        self._early_alarm = EarlyAlarm(results) if self._is_delayed and results.watched else None
        tell = None
        if budget is not None or self._early_alarm is not None:
            tell = partial(_tell_of_labels, results, budget, self._early_alarm)
        self.queue = LabelQueue(options, results.account, self.checker.check, tell)
        self._corrections = Corrections(results, self.queue)
        self._met = 0
        """The position in the queue up to which the guard has met the rows."""
        self._remembered = 0
        """And its end when rows were last learned without a prediction."""

        self._buffer: Observations | None = None
        self._sizes: list[int] = []
        """Of the calls that filled it."""
        self._pending_then = 0
        self._room = _SMALLEST_BLOCK
        self._is_prompt = options.snapshots or any(part.has_log for part in results.parts)

        self.has_warned = False
        self._repeats = 0
        self._next_check = _FIRST_CHECK

    def add(self, rows: Observations) -> None:
        """Take rows that need no more from the user."""
        if rows.row_id is not None:
            return self.hold(rows)
        size = len(rows.key)
        self._pending_then = self._account.pending
        buffer = self._buffer
        if buffer is None or size > _SMALLEST_BLOCK:
            # A large batch keeps its arrays, and so goes alone.
            if buffer is not None:
                self.catch_up()
            self._sizes = [size]
            self._buffer = rows
            return self.touch() if size <= _SMALLEST_BLOCK else self.catch_up()
        if len(self._sizes) == 1:
            buffer = self._buffer = buffer.as_lists()
        buffer.extend(rows)
        self._sizes.append(size)
        # A reader is not yet set to catch up only if Ctrl-C came first.
        if len(buffer.key) > self._room or self.lock.catch_up is None:
            self.catch_up()

    def hold(self, rows: Observations) -> None:
        """Put rows in the queue."""
        if self._buffer is not None:
            self.catch_up()
        position = self.queue.end
        self.queue.hold(rows)
        if self._early_alarm is not None:
            self._early_alarm.hear(rows, position)
        self.touch()

    def touch(self) -> None:
        """After any change: catch up now, or else have the next reader do it."""
        queue = self.queue
        if queue.waiting - queue.released > self._room or (
            queue.corrections and queue.is_corrected
        ):
            self.catch_up()
        elif self.lock.catch_up is None:
            guard = self.guard
            if self._is_prompt or (guard is not None and guard.has_peers and guard.is_shared):
                return self.catch_up()
            self.lock.catch_up = self.catch_up
            if guard is not None:
                guard.catch_up = self._catch_up_from_outside

    def _catch_up_from_outside(self) -> None:
        with self.lock:
            return

    def catch_up(self) -> None:
        """Record every row that is ready."""
        if len(self._sizes) + self.queue.waiting - self.queue.released > 1:
            with signals_held():
                self._record_ready()
        else:
            self._record_ready()
        if self._repeats >= self._next_check:
            self._warn_of_replay()

    def _record_ready(self) -> None:
        self.lock.catch_up = None
        if self.guard is not None:
            self.guard.catch_up = None
        if self.queue.end or self._is_delayed:
            self._record_queue()
        if self._buffer is not None:
            self._record_buffer(self._buffer)
        if self._is_prompt and self._account.pending > 1 and self.results.monitor is not None:
            self.results.monitor.wait()
        if self._room < _LARGEST_BLOCK:
            share = self.checker.done // _BLOCK_SHARE
            self._room = min(max(share, _SMALLEST_BLOCK), _LARGEST_BLOCK)

    def _record_buffer(self, rows: Observations) -> None:
        sizes = None if len(rows.key) == len(self._sizes) else self._sizes
        self._buffer = None
        self._sizes = []
        # The records show what was pending when these rows came, and not a prediction since.
        account = self._account
        pending = account.pending
        try:
            account.pending = self._pending_then
            self._add_scored(rows, None, sizes)
        finally:
            account.pending = pending

    def _record_queue(self) -> None:
        queue = self.queue
        if self._is_delayed:
            queue.advance()
            self._count_pending()
        self._meet_queue()
        position = queue.released
        rows = queue.release()
        for run, is_scored in _runs(rows) if rows is not None else ():
            if is_scored:
                self._add_scored(run, position, None)
            else:
                self._leave_out(run)
            position += len(run)
        if queue.is_corrected:
            for correction in self._corrections.apply():
                for observer in self.observers:
                    observer.corrected(*correction)
        if self._early_alarm is not None:
            self._early_alarm.look(queue)
        if queue.trim():
            self._corrections.trim()

    def _count_pending(self) -> None:
        queue = self.queue
        account = self._account
        account.pending = queue.end - queue.waiting
        account.next_pending = queue.first_chance()

    def _meet_queue(self) -> None:
        """Whether a row is new is settled in the order of the predictions, before its label."""
        if self.guard is not None and self._met < self.queue.end:
            positions = range(self._met, self.queue.end)
            self.queue.put(positions, "is_new", _meet(self.guard, self.queue.take(positions)))
        self._met = self.queue.end

    def _add_scored(
        self, rows: Observations, position: int | None, sizes: list[int] | None
    ) -> None:
        """``position`` is the first row's in the queue, and ``sizes`` are the user's batches'."""
        results = self.results
        if rows.state is not None and State.DEFAULTED in rows.state:
            results.account.counts["defaulted"] += rows.state.count(State.DEFAULTED)
        for piece, marks in self._marked(rows, sizes):
            if position is not None and piece.row_id is not None:
                self._corrections.note(position, marks)
                position += len(piece)
            results.add(piece, marks)
            for observer in self.observers:
                observer.added(piece, marks)
            if marks is not None and marks.first is not None:
                self._count_repeats(marks)

    def _marked(
        self, rows: Observations, sizes: list[int] | None
    ) -> Iterable[tuple[Observations, Marks | None]]:
        if self.guard is None:
            return [(rows, None)]
        keys = rows.group or rows.key
        is_new = rows.is_new
        if is_new is None:
            is_new = _meet(self.guard, rows)
        labels = [None] * len(keys) if rows.label is None else rows.label
        marks = self.guard.mark(keys, is_new, labels, rows.row_id, sizes)
        return [(rows, marks[0])] if len(marks) == 1 else by_marks(rows, marks)

    def _leave_out(self, rows: Observations) -> None:
        for state, count in Counter(rows.state).items():
            name = "rejected" if state is State.REJECTED else "unscored"
            self._account.counts[name] += count
        for observer in self.observers:
            observer.added(rows, None)

    def leave_out(self, rows: Observations, state: State) -> None:
        """Count rows that no prediction waits for, and that are not scored."""
        self.catch_up()
        if state is State.UNSCORED and self.guard is not None:
            self.guard.remember(rows.key, rows.label, rows.row_id, rows.group)
            self._remembered = self.queue.end
        rows.state = [state] * len(rows)
        self._leave_out(rows)

    def unlearned(self) -> set[int]:
        """The keys of new rows that wait for a label, and that the model is known not to have had.

        Call it once caught up.
        """
        guard = self.guard
        start = max(self.queue.released, self._remembered)
        if guard is None or guard.has_had_company or guard.grouped or start >= self.queue.end:
            return set()
        rows = self.queue.between(start, self.queue.end)
        waiting = set()
        for key, is_new, state in zip(rows.key, rows.is_new or (), rows.state or (), strict=True):
            if state != State.PENDING:
                waiting.discard(key)
            elif is_new:
                waiting.add(key)
        return waiting

    def _count_repeats(self, marks: Marks) -> None:
        findings = marks.findings
        if marks.first is None or self.has_warned or findings.grouped:
            return
        if findings.detailed or findings.in_pass or marks.copy is not None:
            self._repeats += as_list(marks.first).count(False)
        else:
            self._repeats = 0
            self._next_check = _FIRST_CHECK

    def _warn_of_replay(self) -> None:
        self._next_check = self._repeats + self._repeats // 8
        if self.guard is not None and self.guard.may_turn_coarse and self._repeats < _PATIENCE:
            return
        monitor = self.results.monitor
        warning = None if monitor is None or self.has_warned else monitor.unreported_replay()
        if warning:
            self.has_warned = True
            warnings.warn(warning, ReplayWarning, stacklevel=2)

    def to_state(self) -> dict[str, Any]:
        """Call it once caught up."""
        return {
            "queue": self.queue.to_state(),
            "met": self._met,
            "receipts": self._corrections.to_state(),
            "has_warned": self.has_warned,
            "repeats": self._repeats,
            "next_check": self._next_check,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.queue.restore(saved["queue"])
        self._remembered = self.queue.end
        self._met = saved["met"]
        self._meet_queue()
        self._corrections.restore(saved["receipts"])
        self.has_warned = saved["has_warned"]
        self._repeats = saved["repeats"]
        self._next_check = saved["next_check"]
