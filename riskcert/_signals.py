"""Holding back Ctrl-C while a buffer of rows is emptied."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

# Ctrl-C, a timeout and a shutdown: the signals whose handlers are apt to raise.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if name in dir(signal)
]


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends, so that it cannot lose a buffer full of rows."""
    handlers: dict[int, Any] = {}
    received: list[tuple[int, Any]] = []
    try:
        with suppress(ValueError):  # only the main thread sets handlers, and only it gets signals
            for number in _SIGNALS:
                if callable(signal.getsignal(number)):
                    handlers[number] = signal.signal(number, lambda *call: received.append(call))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in received:
            handlers[number](number, frame)
