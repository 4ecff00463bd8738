"""Handing each record to a function, in the training thread."""

import logging
from collections.abc import Callable
from time import monotonic
from typing import Any

from riskcert.sinks.records import Table, each_record
from riskcert.sinks.sink import Writer

# A function that fails slowly, on a server that is down, gets only a share of the time.
_SLOW_FAILURE = 0.01  # seconds
_SHARE_OF_TIME = 0.05


class CallWriter(Writer):
    """Calls a function with each record, as a dict of its own."""

    prompt = True

    def __init__(self, function: Callable[[dict[str, Any]], Any], name: str) -> None:
        super().__init__()
        self._function = function
        self._name = name
        self._unsent = 0
        self._retry_at = 0.0

    @property
    def unsent(self) -> int:
        return self._unsent

    def write(self, table: Table) -> None:
        for record in each_record(table):
            self.write_record(record)

    def write_record(self, record: dict[str, Any]) -> None:
        began = monotonic()
        if began < self._retry_at:
            self._unsent += 1
            return
        try:
            self._function(record.copy())
        except Exception as error:
            spent = monotonic() - began
            if spent > _SLOW_FAILURE:
                self._retry_at = began + spent / _SHARE_OF_TIME
            self._unsent += 1
            self.failed(error)

    def flush(self) -> None:
        self._retry_at = 0.0

    def __repr__(self) -> str:
        return self._name


class LoggerWriter(CallWriter):
    """One INFO message a record; the message's ``riskcert`` attribute is the record itself."""

    thinned = True

    def __init__(self, logger: logging.Logger | logging.LoggerAdapter[Any]) -> None:
        def log(record: dict[str, Any]) -> None:
            # repr keeps a segment with a line break in it on one line.
            text = " ".join(
                f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value!r}"
                for name, value in record.items()
                if value is not None and name != "covers"
            )
            logger.info("%s", text, extra={"riskcert": record})

        super().__init__(log, repr(logger))
