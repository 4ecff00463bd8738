"""When records are written: their cadence, their batches, and while a certificate waits."""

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
from riskcert.sinks.records import Table
from riskcert.sinks.sink import Writer

BLOCK = 4096  # steps in one batch of records; a source can read back twice as many
_PATIENCE = 1.0  # seconds that a batch waits, on a stream too slow to fill a block
_WIDEST_GAP = 100_000
_FIRST_WAIT = 100  # calls without a new step before a record is repeated


def _thinned_gap(n: int) -> int:
    return min(int(10 ** max(len(str(n)) - 2, 0)), _WIDEST_GAP)


def _same(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    # A record from a batch may differ from the same one alone in the last bit.
    return first.keys() == second.keys() and all(
        math.isclose(a, b := second[name], rel_tol=1e-12) or (a != a and b != b)
        for name, a in first.items()
    )


class _Feed:
    """One writer, and how far it has got."""

    def __init__(self, writer: Writer, every: int | None, n: int) -> None:
        self.writer, self.every = writer, every
        self.due, self.written = self.after(n), n
        self.last: Mapping[str, Any] = {}

    def after(self, n: int) -> int:
        gap = self.every or _thinned_gap(n)
        return (n // gap + 1) * gap

    def steps(self, n: int) -> Any:
        """The steps that are due, up to ``n``."""
        if self.every:
            return np.arange(self.due, n + 1, self.every)
        steps = [self.due]
        while (step := self.after(steps[-1])) <= n:
            steps.append(step)
        return np.array(steps)

    def write(self, row: dict[str, Any]) -> None:
        self.written, self.last = row["n"], row
        self.writer.write_record(row)


class Book(ABC):
    """Pulls records from its source, whose lock is held, and hands them to the writers."""

    def __init__(self, feeds: list[_Feed]) -> None:
        self._feeds, self._has_begun = feeds, False
        self.writers = [feed.writer for feed in feeds]

    @abstractmethod
    def deliver(self, source: Any) -> None:
        """Write all that is due."""

    @abstractmethod
    def _write_last(self, source: Any) -> None: ...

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


class RowBook(Book):
    """For a source with one record a step, which can be read back for two blocks."""

    def __init__(self, writers: Sequence[Writer], every: int | None, n: int) -> None:
        super().__init__([_Feed(w, every or (None if w.thinned else 1), n) for w in writers])
        # A worker may end without notice, so it holds nothing back.
        self._prompt = [f for f in self._feeds if f.writer.prompt or process.is_worker()]
        self._due, self._deadline, self._block_end = 0, 0.0, 0
        self._waiting_at, self._waits, self._wait_due, self._wait_deadline = -1, 0, 0, 0.0

    def tick(self, source: Any, n: int) -> None:
        """Called after every update, or at least once a block."""
        if n >= self._block_end or monotonic() >= self._deadline:
            self.deliver(source)
        elif n >= self._due:
            self._serve(source, n, self._prompt)

    def deliver(self, source: Any) -> None:
        self._catch_up(source)
        self.warn()

    def _catch_up(self, source: Any) -> None:
        n = source.n
        self._deadline, self._block_end = monotonic() + _PATIENCE, (n // BLOCK + 1) * BLOCK
        if any(feed.written < n for feed in self._feeds):
            self._begin(source)
        self._write(source, n, self._feeds)
        self._due = 0
        # Thinning would hide an alarm for up to a tenth of the run.
        quiet = [
            f for f in self._feeds if not f.every and f.written < n and not f.last.get("alarm")
        ]
        if quiet and (row := source.row()).get("alarm"):
            for feed in quiet:
                feed.write(row)

    def _serve(self, source: Any, n: int, feeds: list[_Feed]) -> None:
        if not self._has_begun:
            self._begin(source)
        self._due = self._write(source, n, feeds)
        for feed in feeds:
            if feed.writer.notices:
                self.warn()

    def _write(self, source: Any, n: int, feeds: list[_Feed]) -> int:
        """Bring these feeds up to step ``n``, and give the next step that one of them wants."""
        row = table = None
        due = self._block_end
        for feed in feeds:
            if feed.due == n:
                feed.due = n + feed.every if feed.every else feed.after(n)
                feed.write(row := row or source.row())
            elif feed.due < n:
                if table is None:
                    first = min(other.due for other in feeds)
                    table = source.rows(first - 1)
                steps = feed.steps(n)
                records = {name: values[steps - first] for name, values in table.items()}
                feed.due, feed.written = feed.after(n), int(steps[-1])
                feed.last = {name: values[-1] for name, values in records.items()}
                feed.writer.write(records)
            if feed.due < due:
                due = feed.due
        return due

    def waiting(self, source: Any, urgent: bool = False) -> None:
        """Called when a prediction is served or a label comes, and ``n`` does not move."""
        if (n := source.n) != self._waiting_at:
            self._waiting_at, self._waits, self._wait_due = n, 0, _FIRST_WAIT
            self._wait_deadline = monotonic() + _PATIENCE
        self._waits += 1
        if urgent or self._waits >= self._wait_due or monotonic() >= self._wait_deadline:
            self._wait_due = self._waits + max(_thinned_gap(self._waits), _FIRST_WAIT)
            self._wait_deadline = monotonic() + _PATIENCE
            self._write_last(source, again=not urgent)
            self.warn()

    def _write_last(self, source: Any, again: bool = False) -> None:
        self._catch_up(source)
        row = source.row()
        for feed in self._feeds:
            has_changed = not _same(feed.last, row) if feed.last else self._waits > 0
            if again or has_changed or feed.written < row["n"]:
                self._begin(source)
                feed.write(row)


class TableBook(Book):
    """For a source with a table of lines, which can be read only at its present step."""

    def __init__(self, writers: Sequence[Writer], every: int | None, n: int) -> None:
        super().__init__([_Feed(writer, every, n) for writer in writers])
        self.due = min(feed.due for feed in self._feeds)

    def deliver(self, source: Any) -> None:
        self._write(source, [feed for feed in self._feeds if feed.due <= source.n])
        self.warn()

    def _write_last(self, source: Any) -> None:
        self._write(source, [feed for feed in self._feeds if feed.written < source.n])

    def _write(self, source: Any, feeds: list[_Feed]) -> None:
        if not feeds:
            return
        self._begin(source)
        n, lines = source.n, source.table()
        table: Table = {"step": np.full(len(lines["metric"]), n)}
        for name, values in lines.items():
            table[name] = np.fromiter(values, object) if name in TEXT else np.array(values)
        for feed in feeds:
            feed.due, feed.written = feed.after(n), n
        self.due = min(feed.due for feed in self._feeds)
        for feed in feeds if len(table["step"]) else ():
            feed.writer.write(table)
