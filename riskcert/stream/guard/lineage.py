"""What each live part of a learner has learned, whichever wrapper taught it.

Running a notebook cell again wraps the same learner afresh, and two pipelines may share a step.
Parts that are trained together have one `Memory`, to which all their wrappers write. A wrapper that
only predicts with a part reads that part's memory, and writes to one of its own.
"""

import copy
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from riskcert.stream.guard.memory import LESSONS, Memory

T = TypeVar("T")


@dataclass(eq=False)
class _Part:
    memory: Memory | None = None
    is_copy: bool = False
    """Whether the memory is another model's, which training this part must not add to."""
    readers: weakref.WeakSet["Follower"] = field(default_factory=weakref.WeakSet)


@dataclass
class _Users:
    parts: weakref.WeakSet[_Part] = field(default_factory=weakref.WeakSet)
    writers: weakref.WeakSet["Follower"] = field(default_factory=weakref.WeakSet)
    readers: weakref.WeakSet["Follower"] = field(default_factory=weakref.WeakSet)


_PARTS: dict[int, _Part] = {}  # by id, as a model need not be hashable
_USERS: weakref.WeakKeyDictionary[Memory, _Users] = weakref.WeakKeyDictionary()


def _part(model: Any) -> _Part:
    if id(model) not in _PARTS:
        weakref.finalize(model, _PARTS.pop, id(model), None)
    return _PARTS.setdefault(id(model), _Part())


def _users(memory: Memory) -> _Users:
    return _USERS.setdefault(memory, _Users())


def _assign(part: _Part, memory: Memory, is_copy: bool) -> None:
    if part.memory is not None:
        _users(part.memory).parts.discard(part)
    part.memory = memory
    part.is_copy = is_copy
    _users(memory).parts.add(part)
    for reader in list(part.readers):
        reader.find_sources()


def _catch_up(memory: Memory) -> None:
    for writer in list(_users(memory).writers):
        if writer.catch_up is not None:
            writer.catch_up()


def _merge(memories: list[Memory]) -> None:
    """Make these one. The longest takes in the others, so that no large set is copied."""
    kept = max(memories, key=lambda memory: memory.rows)
    for memory in memories:
        if memory is not kept:
            kept.absorb(memory)
            for writer in list(_users(memory).writers):
                writer.write_to(kept)
            for part in list(_users(memory).parts):
                _assign(part, kept, part.is_copy)
    kept.resume()


class Follower:
    """One wrapper's place in the lineage: the memory that it writes to, and those that it reads."""

    def __init__(self, frozen: bool) -> None:
        self.frozen = frozen
        self.catch_up: Callable[[], None] | None = None
        """Set by the wrapper while it has rows that have not been met."""
        self.sources: list[Memory] = []
        """The memories of the parts that it predicts with and does not train."""
        self.has_peers = False
        """Whether it has ever been shared. Until then, `is_shared` need not be asked."""
        self.owed: Counter[int] = Counter()
        """The pairs of rows that another wrapper has taught the model, and that have not come."""
        self._heard: dict[Memory, int] = {}
        self._parts_read: list[_Part] = []
        self.write_to(Memory())

    def __del__(self) -> None:
        # The learner may outlive its wrapper, and has learned the rows that were still buffered.
        if self.catch_up is not None and not sys.is_finalizing():
            self.catch_up()

    def write_to(self, memory: Memory) -> None:
        self.memory = memory
        self._users = _users(memory)
        self._users.writers.add(self)
        self.find_sources()

    def find_sources(self) -> None:
        found = dict.fromkeys(part.memory for part in self._parts_read)
        self.sources = [each for each in found if each is not None and each is not self.memory]
        self._heard = {
            memory: self._heard.get(memory, memory.taught)
            for memory in (self.memory, *self.sources)
        }
        for source in self.sources:
            _users(source).readers.add(self)
        for memory in self._heard:
            users = _users(memory)
            if len(users.writers) + len(users.readers) > 1 or memory is not self.memory:
                for follower in (*users.writers, *users.readers):
                    follower.has_peers = True

    @property
    def is_shared(self) -> bool:
        """Whether another live wrapper trains or uses the same parts."""
        if not self.has_peers:
            return False
        if len(self._users.writers) > 1 or self._users.readers:
            return True
        return any(_users(source).writers for source in self.sources)

    @property
    def has_had_company(self) -> bool:
        """Whether another wrapper may have taught the model anything while this one lived."""
        return self.is_shared or any(memory.taught for memory in self._heard)

    def follow(self, parts: Iterable[Any], trains: bool = True) -> None:
        """The model predicts with these parts, and perhaps trains them."""
        followed = [_part(part) for part in parts]
        found = dict.fromkeys(part.memory for part in followed)
        others = [each for each in found if each is not None and each is not self.memory]
        if others:
            for memory in (self.memory, *others):
                _catch_up(memory)
        if trains:
            self._train(followed, others)
        else:
            self._read(followed, others)

    def _train(self, parts: list[_Part], others: list[Memory]) -> None:
        owned = {part.memory for part in parts if not part.is_copy}
        for memory in others:
            if memory not in owned:
                self._inherit(memory)
        if shared := [memory for memory in others if memory in owned]:
            _merge([*shared, self.memory])
        for part in parts:
            _assign(part, self.memory, is_copy=False)

    def _read(self, parts: list[_Part], others: list[Memory]) -> None:
        if not self.frozen:
            for memory in others:
                self._inherit(memory)
        elif others and not self.memory.rows:
            self.memory.go_on_from(max(others, key=lambda memory: memory.rows))
            self.memory.resume()
        for part in parts:
            part.readers.add(self)
        self._parts_read += parts
        self.find_sources()

    def _inherit(self, memory: Memory) -> None:
        self.memory.absorb(memory)
        self.memory.resume()

    def hear(self) -> None:
        """Add to `owed` what other wrappers have taught since the last call."""
        for memory, heard in self._heard.items():
            if memory.taught > heard:
                self.owed.update(islice(reversed(memory.lessons), memory.taught - heard))
                self._heard[memory] = memory.taught
        if len(self.owed) > 2 * LESSONS:
            self.owed = Counter(dict(list(self.owed.items())[-LESSONS:]))

    def tell(self, pairs: list[int]) -> None:
        """Let the other wrappers hear of these rows."""
        memory = self.memory
        memory.lessons.extend(pairs)
        memory.taught += len(pairs)
        self._heard[memory] = memory.taught

    def is_owed(self, pair: int) -> bool:
        """Whether another wrapper has just taught this row. If none has, they are all told."""
        if pair not in self.owed:
            self.tell([pair])
            return False
        self.owed[pair] -= 1
        if not self.owed[pair]:
            del self.owed[pair]
        return True


def credit(guard: Follower, parts: Iterable[Any]) -> None:
    """These parts, which nothing trains, have learned no row that ``guard`` does not know."""
    for part in parts:
        _assign(_part(part), guard.memory, is_copy=True)


def deep_copy(model: T) -> T:
    """A deep copy that is known to have learned what ``model`` has."""
    copies: dict[int, Any] = {}
    twin = copy.deepcopy(model, copies)
    for original in copies.keys() & _PARTS.keys():
        part = _PARTS.get(original)
        if part is None or part.memory is None or id(copies[original]) == original:
            continue
        copied = _part(copies[original])
        # The copy of a wrapper has brought a memory of its own.
        if copied.memory is None:
            _assign(copied, part.memory, is_copy=True)
    return twin
