"""The base classes of whatever can be logged."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from time import monotonic
from typing import Any, Self

from riskcert._numeric import whole
from riskcert.sinks import process
from riskcert.sinks.destinations import Destinations
from riskcert.sinks.records import Table
from riskcert.sinks.schedule import RowSchedule, Schedule, TableSchedule
from riskcert.sinks.sink import Bookmark, Start, Writer


class _Source(ABC):
    # A slot keeps the lock out of __dict__, and so out of saved state.
    __slots__ = ("__dict__", "__weakref__", "lock")

    lock: "threading.RLock"
    _schedule: Schedule | None = None
    _destinations = Destinations(())
    _every: int | None = None
    _is_scorecard = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        source = super().__new__(cls)
        source.lock = threading.RLock()
        process.sources[id(source)] = source
        return source

    @property
    @abstractmethod
    def n(self) -> int: ...

    @abstractmethod
    def _new_schedule(self, writers: list[Writer]) -> Any: ...

    def log_parameters(self) -> Mapping[str, Any]:
        """What trackers keep beside the records, such as ``delta`` and the loss."""
        return {}

    @property
    def has_log(self) -> bool:
        return bool(self._destinations.targets)

    @property
    def unsent(self) -> int:
        """Records that could not be delivered. It falls if queued ones get through later."""
        return sum(writer.unsent for writer in self._writers)

    def flush(self) -> None:
        """Bring every log up to the last step. This also happens when the program ends.

        Trackers are waited for, up to their ``timeout``.
        """
        began = monotonic()
        with self.lock:
            self._finish()
        # Without the lock, so that a slow tracker holds up no other thread.
        for writer in self._writers:
            writer.wait(began)
        with self.lock:
            self._warn()

    @property
    def _writers(self) -> list[Writer]:
        return [] if self._schedule is None else self._schedule.writers

    def _attach(
        self, destinations: Destinations, every: int | None, marks: Sequence[Bookmark] = ()
    ) -> None:
        self._schedule = None
        self._destinations = destinations
        self._every = None if every is None else whole("every", every)
        if self.has_log:
            self._open(Start(self.n, marks, is_scorecard=self._is_scorecard))
            process.flush_at_exit()

    def _open(self, start: Start) -> None:
        writers = self._destinations.open(self, start)
        self._schedule = self._new_schedule(writers) if writers else None

    def _forked(self) -> None:
        """Leave the records so far to the parent process, and start logs of this one's own."""
        if self._schedule is not None:
            self._open(Start(self.n, is_fork=True, is_scorecard=self._is_scorecard))

    def _write_due(self) -> None:
        if self._schedule is not None:
            with self.lock:
                self._schedule.deliver(self)

    def _log_state(self) -> dict[str, Any]:
        """What `_attach` needs to go on with the same files and series, as plain data."""
        self._write_due()
        marks = [writer.mark() for writer in self._writers]
        return {"every": self._every, "files": [mark for mark in marks if mark]}

    def _finish(self) -> None:
        if self._schedule is not None:
            self._schedule.finish(self)

    def _warn(self) -> None:
        if self._schedule is not None:
            self._schedule.warn()

    def _close(self) -> None:
        schedule = self._schedule
        if schedule is not None:
            self._schedule = None
            schedule.finish(self)
            for writer in schedule.writers:
                writer.close()
            schedule.warn()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        # By then the exit handler has run, and a stopped thread may hold a queue's lock.
        if not is_finalizing():
            self._close()


class Logged(_Source):
    """Something with one record a step, which it can log.

    A subclass calls ``_attach`` once it is built. With ``lock`` held, it calls ``_schedule.tick``
    at least once every 4,096 steps, and ``_schedule.waiting`` if it is used and ``n`` stays put.

    Attributes
    ----------
    lock
        Held by updates, flushes and scrapes. A wrapper may replace it with one that first hands
        over its buffered rows. It needs an ``RLock``'s methods, ``_at_fork_reinit`` too.
    unsent
        Records that could not be delivered.

    Examples
    --------
    >>> from riskcert import RiskMonitor
    >>> steps = []
    >>> with RiskMonitor(log=lambda record: steps.append(record["n"]), every=2) as monitor:
    ...     monitor.update_many([0, 1, 0, 0, 1])
    >>> steps, monitor.unsent
    ([2, 4, 5], 0)
    """

    _schedule: RowSchedule | None = None

    @abstractmethod
    def row(self) -> dict[str, Any]:
        """The last step's record, whose first column is ``n``."""

    @abstractmethod
    def rows(self, after: int) -> Table:
        """The records of every step past ``after``, which is at most 8,192 steps back."""

    def _new_schedule(self, writers: list[Writer]) -> RowSchedule:
        return RowSchedule(writers, self._every, self.n)


class LoggedTable(_Source):
    """Something with a table of lines, as a scorecard has, which it can log at some steps.

    A subclass calls ``_attach`` once it is built. It lets no batch run past ``_log_due``, and calls
    ``_write_due`` on reaching that step, and whenever an alarm may have fired.

    Attributes
    ----------
    lock, unsent
        As for `Logged`.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> lines = []
    >>> with Scorecard(["accuracy"], log=lines.append, every=2) as card:
    ...     card.update_many([1, 1, 0], [1, 0, 0])
    >>> [(line["step"], line["metric"], round(line["value"], 2)) for line in lines]
    [(2, 'accuracy', 0.5), (3, 'accuracy', 0.67)]
    """

    _schedule: TableSchedule | None = None
    _is_scorecard = True

    @abstractmethod
    def table(self) -> Mapping[str, Any]:
        """The lines by column: those of `Scorecard.table`."""

    @property
    @abstractmethod
    def alarms(self) -> Sequence[Any]:
        """Those that have fired."""

    @property
    @abstractmethod
    def time(self) -> datetime | None:
        """That of the latest rows, if they came with times."""

    @property
    def _log_due(self) -> int:
        """The next step that some log wants."""
        return sys.maxsize if self._schedule is None else self._schedule.due

    def _new_schedule(self, writers: list[Writer]) -> TableSchedule:
        return TableSchedule(writers, self._every, self.n, len(self.alarms))
