"""What keeps a wrapper's buffer out of sight: a lock that empties it."""

import threading
from collections.abc import Callable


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
