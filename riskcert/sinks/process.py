"""Logs through the life of a process: a fork, and the end of the program."""

import atexit
import multiprocessing
import multiprocessing.util
import os
import threading
import warnings
import weakref
from time import monotonic
from typing import Any

from riskcert._warnings import LogWarning
from riskcert.sinks import outbox, series

_LOCK_PATIENCE = 2.0  # seconds to wait for another thread's update, at a fork or at the end

sources: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()
_forking = threading.local()
_is_fork = False
_is_ending = False
_finalized_in = 0


def _live() -> list[Any]:
    return [source for ref in sources.valuerefs() if (source := ref()) is not None]


def _acquire(lock: Any, since: float) -> bool:
    return bool(lock.acquire(timeout=max(since + _LOCK_PATIENCE - monotonic(), 0)))


def is_worker() -> bool:
    """Whether this process may end with no exit handlers, as forks and pools' workers do."""
    return _is_fork or multiprocessing.parent_process() is not None


def flush_at_exit() -> None:
    """Called again whenever a writer may have set an exit handler of its own."""
    global _finalized_in
    if _is_ending:
        return
    # Exit handlers run last in, first out, and this one needs the user's writers still open.
    atexit.unregister(_finish)
    atexit.register(_finish)
    if is_worker() and _finalized_in != os.getpid():
        _finalized_in = os.getpid()
        multiprocessing.util.Finalize(None, _finish, exitpriority=100)


def _finish() -> None:
    global _is_ending
    if _is_ending:  # a worker may have both kinds of exit handler
        return
    _is_ending = True
    began = monotonic()
    logged = [source for source in _live() if source.has_log]
    busy = 0
    for source in logged:
        if _acquire(source.lock, began):
            try:
                source._finish()
            finally:
                source.lock.release()
        else:
            busy += 1
    boxes = list(outbox.active)
    for box in boxes:
        box.flush()
    for box in boxes:
        box.wait(began)
    for source in logged:
        source._warn()
    if busy:
        message = f"{busy} log(s) lack their last records: another thread was still updating."
        warnings.warn(message, LogWarning, stacklevel=1)
    if lost := sum(source.unsent for source in logged) + sum(box.orphans for box in boxes):
        warnings.warn(f"{lost:,} record(s) never reached their log.", LogWarning, stacklevel=1)


def _before_fork() -> None:
    # With the locks held, the child gets no monitor that is halfway through an update.
    began = monotonic()
    locks = {id(source.lock): source.lock for source in _live()}
    _forking.held = []
    _forking.stuck = []
    for lock in locks.values():
        (_forking.held if _acquire(lock, began) else _forking.stuck).append(lock)


def _release() -> None:
    while _forking.held:
        _forking.held.pop().release()


def _in_child() -> None:
    global _is_fork, _is_ending
    _is_fork = True
    _is_ending = False
    _release()
    for lock in _forking.stuck:
        lock._at_fork_reinit()  # its thread is gone; logging frees its own locks this way
    outbox.active.clear()
    series.forget_owners()
    for source in _live():
        source._forked()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_in_child)
