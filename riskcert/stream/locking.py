"""What keeps a wrapper's buffer out of sight: a lock that empties it, and held-back signals."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

# Ctrl-C, a timeout and a shutdown: the signals whose handlers are apt to raise.
_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if name in dir(signal)
]


class ReadersLock:
    """The lock of a wrapper's monitor and scorecard. Whoever takes it sees every row so far.

    The wrapper itself takes ``plain``, the lock inside, and sets ``catch_up`` while rows wait.
    """

    __slots__ = ("catch_up", "plain")

    def __init__(self) -> None:
        self.plain = threading.RLock()
        self.catch_up: Callable[[], None] | None = None

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if not self.plain.acquire(blocking, timeout):
            return False
        if self.catch_up is not None:
            try:
                self.catch_up()
            except BaseException:
                self.plain.release()
                raise
        return True

    __enter__ = acquire

    def _at_fork_reinit(self) -> None:
        self.plain._at_fork_reinit()  # type: ignore[attr-defined]

    def release(self) -> None:
        self.plain.release()

    def __exit__(self, *_: object) -> None:
        self.plain.release()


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
