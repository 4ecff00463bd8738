"""Records that wait to be delivered, in bounded memory."""

from collections import deque
from typing import Generic, NamedTuple, TypeVar

CAPACITY = 2_000_000  # numbers: 16 MB, or 100,000 records of 20 columns
_COLUMN = 25  # what an array and its name take before any number, in numbers

T = TypeVar("T")


class Parcel(NamedTuple, Generic[T]):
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
        self._parcels: deque[Parcel[T]] = deque()
        self._size = self.held = self.dropped = 0

    def __bool__(self) -> bool:
        return bool(self._parcels)

    def _count(self, parcel: Parcel[T], sign: int) -> None:
        self._size += sign * parcel.size
        self.held += sign * parcel.records

    def _trim(self) -> None:
        while self._size > CAPACITY and len(self._parcels) > 1:
            self._count(parcel := self._parcels.popleft(), -1)
            self.dropped += parcel.records

    def put(self, parcel: Parcel[T]) -> None:
        self._parcels.append(parcel)
        self._count(parcel, 1)
        self._trim()

    def take(self, values: int = 0) -> list[Parcel[T]]:
        """The oldest parcel, if any, and those after it that fit in this many values."""
        taken: list[Parcel[T]] = []
        while self._parcels and ((values := values - self._parcels[0].values) >= 0 or not taken):
            taken.append(self._parcels.popleft())
            self._count(taken[-1], -1)
        return taken

    def put_back(self, parcels: list[Parcel[T]]) -> None:
        for parcel in reversed(parcels):
            self._parcels.appendleft(parcel)
            self._count(parcel, 1)
        self._trim()
