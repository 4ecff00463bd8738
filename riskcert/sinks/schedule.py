"""When records are written.

A source never pushes records. It tells its schedule that it has moved on, and the schedule reads
the records that are due and hands them to the writers. The source's lock is held throughout.
"""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import Any

import numpy as np

from riskcert._warnings import LogWarning
from riskcert.sinks import process
from riskcert.sinks.names import TEXT
from riskcert.sinks.records import Table, pick
from riskcert.sinks.sink import Writer

BLOCK = 4096  # steps in one batch of records; a source can read back twice as many
_PATIENCE = 1.0  # seconds that a batch waits, on a stream too slow to fill a block
_WIDEST_GAP = 100_000
_FIRST_WAIT = 100  # calls without a new step before a record is repeated


def _thinned_gap(n: int) -> int:
    """The gap between the numbers near ``n`` that have two significant digits."""
    return min(int(10 ** max(len(str(n)) - 2, 0)), _WIDEST_GAP)


def _is_same_figure(first: float, second: float) -> bool:
    # A record from a batch may differ from the same one alone in the last bit.
    return math.isclose(first, second, rel_tol=1e-12) or (math.isnan(first) and math.isnan(second))


class _Cursor:
    """One writer, and how far it has got. With no ``every``, its steps thin out."""

    def __init__(self, writer: Writer, every: int | None, n: int) -> None:
        self.writer = writer
        self.every = every
        self.due = self.after(n)
        self.written = n
        self.last: Mapping[str, Any] = {}

    def after(self, n: int) -> int:
        """The first step past ``n`` that this writer wants."""
        gap = self.every or _thinned_gap(n)
        return (n // gap + 1) * gap

    def steps_to(self, n: int) -> Any:
        if self.every:
            return np.arange(self.due, n + 1, self.every)
        steps = [self.due]
        while self.after(steps[-1]) <= n:
            steps.append(self.after(steps[-1]))
        return np.array(steps)

    def has_written(self, record: Mapping[str, Any]) -> bool:
        return record.keys() == self.last.keys() and all(
            _is_same_figure(value, self.last[name]) for name, value in record.items()
        )

    def write_record(self, record: dict[str, Any]) -> None:
        self.written = record["n"]
        self.last = record
        self.writer.write_record(record)

    def write(self, records: Table) -> None:
        self.written = int(records["n"][-1])
        self.last = {name: values[-1] for name, values in records.items()}
        self.writer.write(records)


class Schedule(ABC):
    """What the two kinds of schedule share: a log's beginning, its end and its warnings."""

    def __init__(self, cursors: list[_Cursor]) -> None:
        self.writers = [cursor.writer for cursor in cursors]
        self._cursors = cursors
        self._has_begun = False

    @abstractmethod
    def deliver(self, source: Any) -> None:
        """Write all that is due."""

    @abstractmethod
    def _write_last(self, source: Any) -> None:
        """Write the present step for those who lack it, due or not."""

    def _begin(self, source: Any) -> None:
        # Not in __init__: a wrapper names the loss only after it has made its monitor.
        if not self._has_begun:
            self._has_begun = True
            process.flush_at_exit()
            for writer in self.writers:
                writer.describe(source.log_parameters())

    def finish(self, source: Any) -> None:
        """Write what is due, and the last record even if it is not."""
        for writer in self.writers:
            if writer.prompt:
                writer.flush()  # so that it tries the last record, even after a failure
        self._write_last(source)
        for writer in self.writers:
            writer.flush()

    def warn(self) -> None:
        """Give the writers' warnings, which waited so that an error filter loses no record."""
        for writer in self.writers:
            while writer.notices:
                warnings.warn(writer.notices.popleft(), LogWarning, stacklevel=2)


class _Wait:
    """The calls that a source has had since ``n`` last moved. Its record is repeated ever less."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.calls = 0
        self.postpone()

    def postpone(self) -> None:
        self._due = self.calls + max(_thinned_gap(self.calls), _FIRST_WAIT)
        self._deadline = monotonic() + _PATIENCE

    @property
    def is_due(self) -> bool:
        return self.calls >= self._due or monotonic() >= self._deadline


class RowSchedule(Schedule):
    """For a source with one record a step, which can be read back for two blocks.

    Prompt writers get each record at its step. The others get a batch, when a block ends or a
    second has passed.
    """

    def __init__(self, writers: Sequence[Writer], every: int | None, n: int) -> None:
        super().__init__([_Cursor(w, every or (None if w.thinned else 1), n) for w in writers])
        # A worker may end without notice, so it holds nothing back.
        self._prompt = [c for c in self._cursors if c.writer.prompt or process.is_worker()]
        self._prompt_due = 0
        self._block_end = 0
        self._deadline = 0.0
        self._wait = _Wait(-1)

    def tick(self, source: Any, n: int) -> None:
        """Called after every update, or at least once a block."""
        if n >= self._block_end or monotonic() >= self._deadline:
            self.deliver(source)
        elif n >= self._prompt_due:
            self._begin(source)
            self._prompt_due = self._write(source, n, self._prompt)
            self.warn()

    def waiting(self, source: Any, urgent: bool = False) -> None:
        """Called when a prediction is served or a label comes, and ``n`` does not move."""
        if source.n != self._wait.n:
            self._wait = _Wait(source.n)
        self._wait.calls += 1
        if urgent or self._wait.is_due:
            self._wait.postpone()
            self._write_last(source, again=not urgent)
            self.warn()

    def deliver(self, source: Any) -> None:
        self._catch_up(source)
        self.warn()

    def _catch_up(self, source: Any) -> None:
        n = source.n
        self._prompt_due = 0
        self._block_end = (n // BLOCK + 1) * BLOCK
        self._deadline = monotonic() + _PATIENCE
        if any(cursor.written < n for cursor in self._cursors):
            self._begin(source)
        self._write(source, n, self._cursors)

        # Thinning would hide an alarm for up to a tenth of the run.
        for cursor in self._cursors:
            if not cursor.every and cursor.written < n and not cursor.last.get("alarm"):
                record = source.row()
                if record.get("alarm"):
                    cursor.write_record(record)

    def _write(self, source: Any, n: int, cursors: list[_Cursor]) -> int:
        """Bring these writers up to step ``n``, and give the next step that one of them wants."""
        record = None
        table = None
        next_due = self._block_end
        for cursor in cursors:
            if cursor.due == n:
                record = record or source.row()
                cursor.due = cursor.after(n)
                cursor.write_record(record)
            elif cursor.due < n:
                if table is None:
                    first = min(other.due for other in cursors)
                    table = source.rows(first - 1)
                steps = cursor.steps_to(n)
                cursor.due = cursor.after(n)
                cursor.write(pick(table, steps - first))
            next_due = min(next_due, cursor.due)
        return next_due

    def _write_last(self, source: Any, again: bool = False) -> None:
        self._catch_up(source)
        record = source.row()
        for cursor in self._cursors:
            # A log with no record yet has news only if the source has been used.
            has_news = not cursor.has_written(record) if cursor.last else self._wait.calls > 0
            if again or has_news or cursor.written < record["n"]:
                self._begin(source)
                cursor.write_record(record)


class TableSchedule(Schedule):
    """For a source with a table of lines, which can be read only at its present step."""

    def __init__(self, writers: Sequence[Writer], every: int | None, n: int, alarms: int) -> None:
        super().__init__([_Cursor(writer, every, n) for writer in writers])
        self.due = min(cursor.due for cursor in self._cursors)
        self._alarms = alarms

    def deliver(self, source: Any) -> None:
        """Write what is due. A new alarm is due for every writer, even at a step that it has."""
        has_news = self._has_new_alarm(source)
        self._write(source, [c for c in self._cursors if has_news or c.due <= source.n])
        self.warn()

    def _write_last(self, source: Any) -> None:
        has_news = self._has_new_alarm(source)
        self._write(source, [c for c in self._cursors if has_news or c.written < source.n])

    def _has_new_alarm(self, source: Any) -> bool:
        known = self._alarms
        self._alarms = len(source.alarms)
        return self._alarms > known

    def _write(self, source: Any, cursors: list[_Cursor]) -> None:
        if not cursors:
            return
        self._begin(source)
        n = source.n
        lines = source.table()
        table: Table = {"step": np.full(len(lines["metric"]), n)}
        for name, values in lines.items():
            table[name] = np.fromiter(values, object) if name in TEXT else np.array(values)
        if source.time is not None:
            table["time"] = np.full(len(table["step"]), source.time.isoformat(), object)
        for cursor in cursors:
            cursor.due = cursor.after(n)
            cursor.written = n
        self.due = min(cursor.due for cursor in self._cursors)
        if len(table["step"]):
            for cursor in cursors:
                cursor.writer.write(table)
