"""What each live part of a learner has learned, whichever wrapper taught it.

Running a notebook cell again wraps the same learner afresh; two pipelines may share a step.
"""

import copy
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from riskcert.scoring.guard.guard import ReplayGuard

T = TypeVar("T")


@dataclass
class _Record:
    memory: ReplayGuard
    """A guard that knows every row that the part has learned, and outlives its wrapper."""
    teachers: weakref.WeakSet[ReplayGuard] = field(default_factory=weakref.WeakSet)


_RECORDS: dict[int, _Record] = {}  # by id, as a model need not be hashable


def _note(part: Any, guard: ReplayGuard) -> _Record:
    if id(part) not in _RECORDS:
        weakref.finalize(part, _RECORDS.pop, id(part), None)
    record = _RECORDS.setdefault(id(part), _Record(guard))
    record.memory = guard
    return record


def memories(parts: Iterable[Any]) -> list[ReplayGuard]:
    """The guards that know what these parts have learned."""
    return list(dict.fromkeys(r.memory for part in parts if (r := _RECORDS.get(id(part)))))


def attach(guard: ReplayGuard, parts: Iterable[Any]) -> None:
    """From now on, ``guard``'s wrapper trains these parts."""
    for part in parts:
        record = _note(part, guard)
        for teacher in set(record.teachers) - {guard}:
            teacher.peers.add(guard)
            guard.peers.add(teacher)
        record.teachers.add(guard)


def credit(guard: ReplayGuard, parts: Iterable[Any]) -> None:
    """These parts, which nothing trains, have learned no row that ``guard`` does not know."""
    for part in parts:
        _note(part, guard)


def deep_copy(model: T) -> T:
    """A deep copy that is known to have learned what ``model`` has."""
    copies: dict[int, Any] = {}
    twin = copy.deepcopy(model, copies)
    for original in copies.keys() & _RECORDS.keys():
        if record := _RECORDS.get(original):
            _note(copies[original], record.memory)
    return twin
