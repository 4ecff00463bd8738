"""Sending from a background thread, so that a slow or dead tracker never holds training."""

import math
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any, Generic

from riskcert.sinks.backlog import Backlog, Queued, T

REQUEST = 1000  # values in one request, which is MLflow's limit
_FIRST_PAUSE = 0.1  # seconds between tries
_LONGEST_PAUSE = 2.0  # seconds between tries
_CLOSED_PAUSE = 60.0  # once the run is gone, and nobody is waiting

active: "set[Outbox[Any]]" = set()
"""Those whose thread is running. It may outlive the run, and the program's end waits for it."""


class Outbox(Generic[T]):
    """Calls ``send`` with what was put, in order and until it succeeds.

    ``settle`` is called when a flush has emptied the queue, and ``failed`` with each failure.
    """

    def __init__(
        self,
        send: Callable[[list[T]], None],
        settle: Callable[[], None],
        failed: Callable[[object], None],
        timeout: float,
    ) -> None:
        self._send = send
        self._settle = settle
        self._failed = failed
        self._timeout = timeout
        self._backlog: Backlog[T] = Backlog()
        self._changed = threading.Condition()
        self._in_flight = 0
        self._flushed_at = -math.inf
        self._failed_at = -math.inf
        self._is_flushing = False
        self._is_closed = False
        self._is_failing = False
        self._is_overdue = False

    def start(self) -> None:
        active.add(self)
        threading.Thread(target=self._work, name="riskcert log", daemon=True).start()

    @property
    def unsent(self) -> int:
        with self._changed:
            is_stuck = self._is_failing or self._is_overdue
            stuck = self._backlog.held + self._in_flight if is_stuck else 0
            return self._backlog.dropped + stuck

    @property
    def orphans(self) -> int:
        """`unsent`, if the run that would report them is gone."""
        return self.unsent if self._is_closed else 0

    def put(self, item: Queued[T]) -> None:
        with self._changed:
            self._backlog.put(item)
            self._changed.notify_all()
            if self._backlog.dropped:
                self._failed(OverflowError("the queue is full, so its oldest records are dropped"))

    def flush(self) -> None:
        with self._changed:
            self._is_flushing = self in active
            self._flushed_at = monotonic()
            self._changed.notify_all()

    def wait(self, since: float) -> None:
        def is_over() -> bool:
            # A tracker that has used up one wait gets a single try, and not another whole wait.
            return not self._is_flushing or (self._is_overdue and self._failed_at >= since)

        with self._changed:
            if not self._changed.wait_for(is_over, since + self._timeout - monotonic()):
                self._is_overdue = True
                self._failed(TimeoutError(f"records are still queued after {self._timeout:g} s"))

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self.flush()

    def _work(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog or self._is_flushing)
                items = self._backlog.take(REQUEST)
                began = monotonic()
                self._in_flight = sum(item.records for item in items)
            try:
                if items:
                    self._send([item.content for item in items])
                else:
                    self._settle()
            except Exception as error:
                self._failed(error)
                self._try_later(items, began, _CLOSED_PAUSE if self._is_closed else pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            with self._changed:
                self._in_flight = 0
                self._is_failing = False
                pause = _FIRST_PAUSE
                if not (items or self._backlog):
                    self._is_flushing = False
                    self._is_overdue = False
                    self._changed.notify_all()
                    if self._is_closed:
                        return active.discard(self)

    def _try_later(self, items: list[Queued[T]], began: float, pause: float) -> None:
        with self._changed:
            self._backlog.put_back(items)
            self._in_flight = 0
            self._is_failing = True
            self._failed_at = began
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._flushed_at > began, pause)
