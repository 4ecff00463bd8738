"""What each live model has learned under a wrapper, so that a second wrapper knows it too.

Running a notebook cell again wraps the same learner afresh and feeds it the same rows.
"""

import copy
import weakref
from typing import Any

from riskcert.scoring.fingerprints import labelled_key
from riskcert.scoring.replay import ReplayGuard

# By id, as a model need not be hashable. Each guard comes with the rows that it has yet to see.
_GUARDS: dict[int, tuple[ReplayGuard, list[Any]]] = {}


def register(model: Any, guard: ReplayGuard, waiting: list[Any]) -> None:
    if id(model) not in _GUARDS:
        weakref.finalize(model, _GUARDS.pop, id(model), None)
    _GUARDS[id(model)] = guard, waiting


def guard_for(model: Any) -> ReplayGuard:
    """A guard at step 0 that knows the rows which ``model`` is known to have learned."""
    known, waiting = _GUARDS.get(id(model), (ReplayGuard(), []))
    if known.is_empty:
        return ReplayGuard()
    guard = copy.deepcopy(known)
    guard.remember([labelled_key(content, y) for content, y, _ in waiting], 0)
    guard.restart(0)
    return guard
