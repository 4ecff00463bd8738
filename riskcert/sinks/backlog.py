"""Records that wait to be delivered, in bounded memory."""

from collections import deque
from typing import Generic, NamedTuple, TypeVar

CAPACITY = 2_000_000  # numbers: 16 MB, or 100,000 records of 20 columns
_COLUMN = 25  # what an array and its name take before any number, in numbers

T = TypeVar("T")


class Queued(NamedTuple, Generic[T]):
    """Some records in a writer's own form, and how many records, columns and values they are."""

    content: T
    records: int
    columns: int
    values: int

    @property
    def size(self) -> int:
        return self.values + _COLUMN * self.columns


class Backlog(Generic[T]):
    """A queue that drops its oldest records when full, since the newest say the most."""

    def __init__(self) -> None:
        self.held = 0
        self.dropped = 0
        self._queue: deque[Queued[T]] = deque()
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._queue)

    def put(self, item: Queued[T]) -> None:
        self._queue.append(item)
        self._size += item.size
        self.held += item.records
        self._trim()

    def put_back(self, items: list[Queued[T]]) -> None:
        """Return what was taken and could not be delivered."""
        self._queue.extendleft(reversed(items))
        self._size += sum(item.size for item in items)
        self.held += sum(item.records for item in items)
        self._trim()

    def take(self, values: int = 0) -> list[Queued[T]]:
        """The oldest item, if any, and those after it that fit in this many values."""
        taken: list[Queued[T]] = []
        while self._queue and (not taken or self._queue[0].values <= values):
            taken.append(self._pop())
            values -= taken[-1].values
        return taken

    def _pop(self) -> Queued[T]:
        item = self._queue.popleft()
        self._size -= item.size
        self.held -= item.records
        return item

    def _trim(self) -> None:
        while self._size > CAPACITY and len(self._queue) > 1:
            self.dropped += self._pop().records
