"""Further sets of sums, over the rows that the replay guard vouches for.

Whatever keeps sums over all rows keeps these beside them, and shows the least favourable of those
in play. docs/replay.md has the rule.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

FIRST, OUTSIDE = "first", "outside"
ROWS = {FIRST: "the first visits", OUTSIDE: "the rows outside a second pass"}


class Verdict(NamedTuple):
    """What the guard makes of the stream so far. A rise in a count is a step for the views."""

    detailed: bool = True
    """Whether an exact repeat is too unlikely to be chance."""
    in_pass: bool = False
    """Whether the rows since the last checkpoint look like a second pass."""
    checkpoints: int = 0
    passes: int = 0
    """Second passes that have ended, and stay left out."""
    turns: int = 0
    """Times that detailed rows with many repeats gave way to coarse ones."""
    halvings: int = 0
    """Times that the guard's memory was full, and it went on with half of the rows."""


@dataclass(frozen=True, eq=False)
class Mark:
    """The guard's word on one row."""

    first: bool
    """Whether it is known to be a first visit."""
    copy: bool
    """Whether it is known to be a repeat, however coarse the data."""
    verdict: Verdict


mark_of = functools.lru_cache(maxsize=256)(Mark)


class Sums(Protocol):
    def twin(self) -> Self: ...

    def halve(self) -> None: ...


T = TypeVar("T", bound=Sums)


class Views(Generic[T]):
    """The twins of one set of sums. Each is made only when it would first differ from the whole."""

    def __init__(self) -> None:
        self.verdict = Verdict()
        self.first: T | None = None
        self.outside: T | None = None
        self.checkpoint: T | None = None
        self.in_play: dict[str, T] = {}
        self._routes: dict[Mark | None, list[T]] = {}

    def route(self, whole: T, mark: Mark | None) -> list[T]:
        """The twins that must take this row too. Call it before ``whole`` takes the row."""
        takers = self._routes.get(mark)
        if takers is None:
            self._routes = {} if mark is None or self._follow(whole, mark) else self._routes
            first, copy = (True, False) if mark is None else (mark.first, mark.copy)
            chosen = self.first if first else None, None if copy else self.outside
            takers = self._routes[mark] = [twin for twin in chosen if twin is not None]
        return takers

    def _follow(self, whole: T, mark: Mark) -> bool:
        """Make the twins that ``mark`` calls for, and say if anything changed."""
        old, new, before = self.verdict, mark.verdict, (self.first, self.outside)
        if self.first is None and (not mark.first or new.halvings):
            self.first = whole.twin()
        if old.in_pass and new.passes > old.passes and self.checkpoint is not None:
            self.outside = self.checkpoint.twin()
        if new.turns > old.turns and self.first is not None:
            self.outside = self.first.twin()
        if self.outside is None and mark.copy:
            self.outside = whole.twin()
        if new.checkpoints != old.checkpoints:
            self.checkpoint = (whole if self.outside is None else self.outside).twin()
        for _ in range(old.halvings, new.halvings):
            self.first.halve()  # type: ignore[union-attr]
        self.verdict = new
        self._choose()
        return new != old or before[0] is not self.first or before[1] is not self.outside

    def _choose(self) -> None:
        chosen = {
            OUTSIDE: self.checkpoint if self.verdict.in_pass else self.outside,
            FIRST: self.first if self.verdict.detailed else None,
        }
        self.in_play = {name: twin for name, twin in chosen.items() if twin is not None}

    def to_state(self, dump: Callable[[T], Any]) -> dict[str, Any]:
        twins = {"first": self.first, "outside": self.outside, "checkpoint": self.checkpoint}
        saved = {name: None if twin is None else dump(twin) for name, twin in twins.items()}
        return saved | {"verdict": self.verdict._asdict()}

    @classmethod
    def from_state(cls, saved: dict[str, Any] | None, load: Callable[[Any], T]) -> Self:
        views = cls()
        if saved is not None:
            views.verdict = Verdict(**saved["verdict"])
            views.first, views.outside, views.checkpoint = (
                None if saved[name] is None else load(saved[name])
                for name in ("first", "outside", "checkpoint")
            )
            views._choose()
        return views
