"""What all log destinations share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from riskcert.monitor.columns import Table


def each_row(table: Table) -> Iterator[dict[str, Any]]:
    for values in zip(*(column.tolist() for column in table.values()), strict=True):
        yield dict(zip(table, values, strict=True))


class Sink(ABC):
    """A destination for rows."""

    prompt = False
    """Whether a row is written at its own step, rather than in a batch within about a second."""
    thinned = False
    """Whether the default is about 90 rows per tenfold of steps, rather than every step."""

    @abstractmethod
    def write(self, table: Table) -> None: ...

    def write_row(self, row: dict[str, Any]) -> None:
        """`write` for one row; only prompt sinks are given one."""
        raise NotImplementedError

    def finish(self) -> None:  # noqa: B027
        """Let go of anything that is held open. More rows may still come."""

    @abstractmethod
    def retract(self, row: dict[str, Any], written: int) -> None:
        """Withdraw the rows up to step ``written`` that came after ``row``, which now stands."""
