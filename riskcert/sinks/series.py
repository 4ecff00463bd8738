"""A run's series in an experiment tracker: its names, its steps, and who may add to it."""

import itertools
import os
import re
import threading
import time
import uuid
from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from riskcert.sinks.backlog import Queued
from riskcert.sinks.names import column_names, line_figures
from riskcert.sinks.outbox import REQUEST, Outbox
from riskcert.sinks.records import Table, steps_of
from riskcert.sinks.sink import Bookmark, Start, Writer


class Point(NamedTuple):
    name: str
    value: float
    step: int
    time: float


class _Batch(NamedTuple):
    series: int
    names: list[str]
    steps: Any
    values: Any
    time: float

    def points(self) -> Iterator[Point]:
        for step, values in zip(self.steps.tolist(), self.values, strict=True):
            for name, value in zip(self.names, values.tolist(), strict=True):
                yield Point(name, value, step, self.time)


class _Owner(NamedTuple):
    run: str
    writer: str
    n: int


_owners: dict[tuple[Hashable, str], _Owner] = {}
"""Who in this process last wrote to each series."""
_owners_lock = threading.RLock()  # the garbage collector may finish a run while it is held


def forget_owners() -> None:
    """For a forked process, whose series are all new."""
    global _owners_lock
    _owners.clear()
    _owners_lock = threading.RLock()


class SeriesWriter(Writer):
    """Queues records for a tracker. A series that another run has is left to it.

    Series are numbered: the first has the plain prefix, and the rest add ``1/``, ``2/`` and so on.
    """

    thinned = True
    illegal: re.Pattern[str]
    """The characters that this tracker refuses or replaces in a name."""

    def __init__(self, place: Hashable, prefix: str, timeout: float, start: Start) -> None:
        super().__init__()
        self._place = place
        self._start = start
        self._key = f"{self!r} {prefix}"
        self._prefix = f"{prefix}pid-{os.getpid()}/" if start.is_fork else prefix
        saved: Bookmark = next(
            (mark for mark in start.marks if mark.get("tracker") == self._key), {}
        )
        # The run keeps its id when it is saved and resumed; each writer has its own.
        self._run = saved.get("run", uuid.uuid4().hex)
        self._id = uuid.uuid4().hex
        self._series: int = saved.get("series", 0)
        self._n = start.n
        self._first_step = self._step = max(saved.get("step", -1), start.n or -1)
        self._granted: dict[int, int] = {}
        self._parameters: dict[str, str] = {}
        self._outbox: Outbox[_Batch] = Outbox(self._deliver, self._settle, self.failed, timeout)

    @abstractmethod
    def _claim(self, prefix: str) -> bool:
        """Take this series in the tracker and log the parameters, unless it is another run's."""

    @abstractmethod
    def _send(self, prefix: str, points: Iterator[Point]) -> None: ...

    def _settle(self) -> None:
        """Make all that was sent readable."""

    @property
    def unsent(self) -> int:
        return self._outbox.unsent

    def describe(self, parameters: Mapping[str, Any]) -> None:
        # Not plain "loss": a tracker would then refuse the user's own parameter of that name.
        self._parameters = {f"riskcert.{name}": str(value) for name, value in parameters.items()}
        self._outbox.start()

    def mark(self) -> Bookmark:
        series = self._granted.get(self._series, self._series)
        place = {"asked": None, "tracker": self._key, "run": self._run}
        return place | {"series": series, "step": self._step}

    def _name(self, series: int) -> str:
        name = f"{self._prefix}{series}/" if series else self._prefix
        return f"{name}scorecard/" if self._start.is_scorecard else name

    def _reserve(self, n: int) -> None:
        """Move to the first series that no other run in this process has written to."""
        with _owners_lock:
            first = self._series
            while owner := _owners.get((self._place, self._name(self._series))):
                is_earlier_part = owner.run == self._run and owner.n <= self._n == self._start.n
                if owner.writer == self._id or is_earlier_part:
                    break
                self._series += 1
            _owners[self._place, self._name(self._series)] = _Owner(self._run, self._id, n)
        self._n = n
        if self._series != first:
            self._moved(first, self._series)

    def _moved(self, taken: int, series: int) -> None:
        self.notices.append(
            f"{self!r} holds other records under the prefix {self._name(taken)!r}, so this run is "
            f"logged under {self._name(series)!r}. Give each monitor its own prefix=."
        )

    def write(self, table: Table) -> None:
        if self._start.is_fork and self._step == self._first_step:
            self.notices.append(
                f"This forked process logs to {self!r} under {self._prefix!r}. If it ends by "
                "os._exit or is terminated, as a Pool's workers are, call flush() first."
            )
        n = steps_of(table)
        self._reserve(int(n[-1]))
        if self._start.is_scorecard:
            figures = {"n": n[0], "pending": table["pending"][0]}
            figures.update(line_figures(table, self.illegal))
            names = list(figures)
            values = np.array([list(figures.values())], float)
            lines = len(n)
            n = n[:1]
        else:
            names = column_names(list(table), self.illegal)
            lines = 1
            values = np.column_stack(list(table.values())).astype(float)
        # The step is n, unless a record with the same n has pushed it ahead.
        steps = np.maximum(n, self._step + 1 + np.arange(len(n)))
        self._step = int(steps[-1])
        now = time.time()
        size = max(REQUEST // len(names), 1)
        for at in range(0, len(steps), size):
            piece = slice(at, at + size)
            batch = _Batch(self._series, names, steps[piece], values[piece].copy(), now)
            self._outbox.put(Queued(batch, lines * len(batch.steps), len(names), batch.values.size))

    def _deliver(self, batches: list[_Batch]) -> None:
        for asked, group in itertools.groupby(batches, lambda batch: batch.series):
            if asked not in self._granted:
                series = next(s for s in itertools.count(asked) if self._claim(self._name(s)))
                self._granted[asked] = series
                if series != asked:
                    self._moved(asked, series)
            points = itertools.chain.from_iterable(map(_Batch.points, group))
            self._send(self._name(self._granted[asked]), points)

    def flush(self) -> None:
        self._outbox.flush()

    def wait(self, since: float) -> None:
        self._outbox.wait(since)

    def close(self) -> None:
        self._outbox.close()
