"""What each live part of a learner has learned, whichever wrapper taught it.

Running a notebook cell again wraps the same learner afresh; two pipelines may share a step.
"""

import copy
import itertools
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from riskcert.scoring.guard.guard import ReplayGuard

T = TypeVar("T")


@dataclass
class _Record:
    memory: ReplayGuard | None = None
    """A guard that knows every row that the part has learned, and outlives its wrapper."""
    teachers: weakref.WeakSet[ReplayGuard] = field(default_factory=weakref.WeakSet)
    users: weakref.WeakSet[ReplayGuard] = field(default_factory=weakref.WeakSet)
    """The guards of the live wrappers that predict with it, its teachers among them."""


_RECORDS: dict[int, _Record] = {}  # by id, as a model need not be hashable


def _record(part: Any) -> _Record:
    if id(part) not in _RECORDS:
        weakref.finalize(part, _RECORDS.pop, id(part), None)
    return _RECORDS.setdefault(id(part), _Record())


def memories(parts: Iterable[Any]) -> list[ReplayGuard]:
    """The guards that know what these parts have learned."""
    records = (_RECORDS.get(id(part)) for part in parts)
    return list(dict.fromkeys(record.memory for record in records if record and record.memory))


def attach(guard: ReplayGuard, parts: Iterable[Any], trains: bool) -> None:
    """From now on, ``guard``'s wrapper predicts with these parts, and perhaps trains them."""
    for record in map(_record, parts):
        record.users.add(guard)
        if trains:
            record.memory = guard
            record.teachers.add(guard)
        for teacher, user in itertools.product(record.teachers, record.users):
            if teacher is not user:
                teacher.add_peer(user)


def credit(guard: ReplayGuard, parts: Iterable[Any]) -> None:
    """These parts, which nothing trains, have learned no row that ``guard`` does not know."""
    for part in parts:
        _record(part).memory = guard


def deep_copy(model: T) -> T:
    """A deep copy that is known to have learned what ``model`` has."""
    copies: dict[int, Any] = {}
    twin = copy.deepcopy(model, copies)
    for original in copies.keys() & _RECORDS.keys():
        if (record := _RECORDS.get(original)) and record.memory:
            _record(copies[original]).memory = record.memory
    return twin
