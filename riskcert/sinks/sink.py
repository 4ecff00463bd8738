"""What all destinations share. A sink says where records go; a writer takes one run's there."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from riskcert.sinks.records import Table, as_table
from riskcert.storage import seal
from riskcert.storage.logs import sink_settings

Bookmark = Mapping[str, Any]
"""Where one log stood when its run was saved, as plain data."""


@dataclass(frozen=True)
class Start:
    """How a run begins to log."""

    n: int
    marks: Sequence[Bookmark] = ()
    is_copy: bool = False
    is_fork: bool = False
    is_scorecard: bool = False


class Writer(ABC):
    """Takes one run's records to one destination. A failure is a notice, never an exception."""

    prompt = False
    """Whether a record is written at its own step, rather than in a batch within about a second."""
    thinned = False
    """Whether the default is about 90 records per tenfold of steps, rather than every step."""

    def __init__(self) -> None:
        self.notices: deque[str] = deque()
        """Warnings that the training thread has yet to give."""
        self._has_failed = False

    @abstractmethod
    def write(self, table: Table) -> None: ...

    @property
    @abstractmethod
    def unsent(self) -> int:
        """Records that were dropped, or that are still held after a failure."""

    def write_record(self, record: dict[str, Any]) -> None:
        self.write(as_table(record))

    def describe(self, parameters: Mapping[str, Any]) -> None:  # noqa: B027
        """Take the run's parameters, which come before its first record."""

    def flush(self) -> None:  # noqa: B027
        """Deliver what is held, or start to."""

    def wait(self, since: float) -> None:  # noqa: B027
        """Wait for the `flush` that began at this time."""

    def close(self) -> None:  # noqa: B027
        """No more records will come."""

    def mark(self) -> Bookmark | None:
        """What a resumed run needs to go on here. ``asked`` is a file's path, or ``None``."""
        return None

    def failed(self, cause: object) -> None:
        if not self._has_failed:
            self._has_failed = True
            self.notices.append(
                f"Logging to {self!r} failed: {cause!r}. Training goes on, and `unsent` counts the "
                "records that have not arrived."
            )


class Sink(ABC):
    """A destination other than a file. Copies of a run share it."""

    kind: str
    saved: tuple[str, ...]
    """The names of the attributes that a pickle keeps. They are part of its format."""

    @abstractmethod
    def open(self, source: Any, start: Start) -> Writer | None:
        """A writer for this source, or ``None`` if the destination reads the source itself."""

    def settings(self) -> dict[str, Any]:
        """The attributes to save."""
        return {name: getattr(self, name) for name in self.saved}

    def __getstate__(self) -> dict[str, Any]:
        return seal("log", {"kind": self.kind, "settings": self.settings()})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(sink_settings(state))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
