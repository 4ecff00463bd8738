"""When rows are written: cadence, batching, failures and the end of the program."""

import atexit
import os
import warnings
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from time import monotonic
from typing import Any, Self

import numpy as np

from riskcert._numeric import whole
from riskcert._warnings import LogWarning
from riskcert.monitor.columns import Table, one_row, pick
from riskcert.monitor.ledger import BLOCK
from riskcert.monitor.logs.destinations import Destinations
from riskcert.monitor.logs.files import FileSink
from riskcert.monitor.logs.sink import Sink

_PATIENCE = 1.0  # seconds that a batch waits, on a stream too slow to fill a block
_WIDEST_GAP = 100_000


class _Feed:
    """One sink, and how far it has got."""

    def __init__(self, sink: Sink, every: int | None, n: int) -> None:
        self.sink, self._every = sink, every or (None if sink.thinned else 1)
        self._warned, self._retry_at = False, 0.0
        self.due, self.written = self.after(n), n

    def after(self, n: int) -> int:
        gap = self._every or min(10 ** max(len(str(n)) - 2, 0), _WIDEST_GAP)
        return (n // gap + 1) * gap

    def steps(self, n: int) -> Sequence[int]:
        """The steps that are due, up to ``n``."""
        if self._every:
            return np.arange(self.due, n + 1, self._every)  # type: ignore[return-value]
        steps = [self.due]
        while (step := self.after(steps[-1])) <= n:
            steps.append(step)
        return steps

    def attempt(self, action: Callable[..., None], *arguments: Any, last: bool = False) -> None:
        started = monotonic()
        if started < self._retry_at and not last:
            return
        try:
            action(*arguments)
        except Exception as error:
            # A sink that fails slowly, like a server that is down, gets a twentieth of the time.
            self._retry_at = started + 20 * (monotonic() - started)
            if not self._warned:
                self._warned = True
                message = f"Logging to {self.sink!r} failed, so rows are missing there: {error!r}"
                warnings.warn(message, LogWarning, stacklevel=2)


class Logbook:
    """Pulls rows from its owner and hands them to the sinks."""

    def __init__(self, sinks: list[Sink], every: int | None, n: int) -> None:
        self.feeds = [_Feed(sink, every, n) for sink in sinks]
        self._due, self._deadline, self._block_end = 0, 0.0, 0
        self.process = os.getpid()

    def tick(self, source: "Logged", n: int) -> None:
        """Called after every update, and at least once a block."""
        if n >= self._due or monotonic() >= self._deadline:
            self.deliver(source, batches=n >= self._block_end or monotonic() >= self._deadline)

    def deliver(self, source: "Logged", batches: bool = True) -> None:
        n = source.n
        feeds = [feed for feed in self.feeds if feed.due <= n and (batches or feed.sink.prompt)]
        first = min((feed.due for feed in feeds), default=n)
        table = None
        for feed in feeds:
            steps = [n] if feed.due == n else feed.steps(n)
            feed.due, feed.written = feed.after(n), int(steps[-1])
            if feed.sink.prompt and steps[0] == n:
                feed.attempt(feed.sink.write_row, source.row())
            else:
                table = table or source.rows(first - 1)
                feed.attempt(feed.sink.write, pick(table, np.subtract(steps, first)))
        if batches:
            self._deadline, self._block_end = monotonic() + _PATIENCE, (n // BLOCK + 1) * BLOCK
        self._due = min([self._block_end, *(feed.due for feed in self.feeds if feed.sink.prompt)])

    def finish(self, source: "Logged") -> None:
        """Write what is due, and the last row even if it is not."""
        self.deliver(source)
        for feed in self.feeds:
            if feed.written < source.n:
                feed.written = source.n
                feed.attempt(feed.sink.write, one_row(source.row()), last=True)
            feed.attempt(feed.sink.finish, last=True)

    def rewind(self, source: "Logged") -> None:
        for feed in self.feeds:
            if feed.written > source.n:
                feed.attempt(feed.sink.retract, source.row(), feed.written, last=True)
                feed.written = source.n
            feed.due = min(feed.due, feed.after(source.n))
        self._block_end = self._due = 0


_unfinished: "weakref.WeakSet[Logged]" = weakref.WeakSet()


def _finish_all() -> None:
    for source in list(_unfinished):
        source.__del__()


class Logged(ABC):
    """Something with a row per step, which it can log."""

    _book: Logbook | None = None

    @property
    @abstractmethod
    def n(self) -> int: ...

    @abstractmethod
    def row(self) -> dict[str, Any]: ...

    @abstractmethod
    def rows(self, after: int) -> Table: ...

    def _attach(
        self, destinations: Destinations, every: int | None, marks: Sequence[Mapping[str, Any]] = ()
    ) -> None:
        self._destinations = destinations
        self._every = None if every is None else whole("every", every)
        self._book = None
        if sinks := destinations.sinks(self.n, marks):
            self._book = Logbook(sinks, self._every, self.n)
            _unfinished.add(self)
            # Exit handlers run last in, first out, and this one needs the writers still open.
            atexit.unregister(_finish_all)
            atexit.register(_finish_all)

    @property
    def has_log(self) -> bool:
        return self._book is not None

    def _write_due(self) -> None:
        if self._book is not None:
            self._book.deliver(self)

    def _log_state(self) -> dict[str, Any]:
        """What `_attach` needs to go on with the same files."""
        self._write_due()
        sinks = [feed.sink for feed in self._book.feeds] if self._book else []
        files = [dict(sink.mark()) for sink in sinks if isinstance(sink, FileSink)]
        return {"every": self._every, "files": files}

    def flush(self) -> None:
        """Bring every log up to the last row. This also happens when the program ends."""
        if self._book is not None:
            self._book.finish(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.flush()

    def __del__(self) -> None:
        # A forked child holds a copy of the parent's unwritten rows, and must not write them too.
        if self._book is not None and self._book.process == os.getpid():
            self.flush()
