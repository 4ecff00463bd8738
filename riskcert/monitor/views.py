"""Further sets of sums, over the rows that the replay guard vouches for.

A model may have memorised a repeated row. So whatever keeps sums over all rows keeps twins of them
too, over the first visits and over the rows outside a second pass, and shows the least favourable
of those in play. docs/replay.md has the rule.
"""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Column: TypeAlias = list[Any] | NDArray[Any]

FIRST = "first"
OUTSIDE = "outside"
ROWS = {FIRST: "the first visits", OUTSIDE: "the rows outside a second pass"}
FIRST_OF_GROUPS = "each group's first row"


class Findings(NamedTuple):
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
    grouped: bool = False
    """Whether a first visit is a group's first row. Every claim is then about such rows."""
    frozen: bool = False
    """Whether the model cannot memorise, so that new rows need no alarm of their own."""
    sampled: bool = False
    """Whether all but one row of each group, drawn at random, are marked as copies."""


def rows_of(view: str, findings: Findings) -> str:
    """The rows of a view, in words."""
    if view == FIRST and findings.grouped:
        return FIRST_OF_GROUPS
    if view == OUTSIDE and findings.sampled:
        return "one row of each group, drawn at random"
    return ROWS[view]


class Marks(NamedTuple):
    """The guard's word on consecutive rows that share their findings."""

    size: int
    first: Column | None
    """Which rows are first visits; ``None`` if all are."""
    copy: Column | None
    """Which rows are known to be repeats, however coarse the data; ``None`` if none is."""
    findings: Findings

    def take(self, rows: slice) -> "Marks":
        """The marks of some consecutive rows among these."""
        size = len(range(self.size)[rows])
        first = None if self.first is None else self.first[rows]
        copy = None if self.copy is None else self.copy[rows]
        return Marks(size, first, copy, self.findings)


def _has(mask: Column | None, flag: bool) -> bool:
    return mask is not None and flag in mask


def _negated(mask: Column | None) -> Column | None:
    if isinstance(mask, list):
        return [not flag for flag in mask]
    return None if mask is None else np.logical_not(mask)


class Sums(Protocol):
    def twin(self) -> Self: ...

    def halve(self) -> None: ...


T = TypeVar("T", bound=Sums)


class Views(Generic[T]):
    """The twins of one set of sums. Each is made only when it would first differ from the whole.

    Groups' first rows have theirs from the start, as a merge treats them apart.

    Attributes
    ----------
    first, outside : sums or None
        Over the first visits, and over the rows that are neither copies nor in a second pass.
    checkpoint : sums or None
        ``outside`` as it was when a second pass may have begun.
    in_play : dict
        The twins that the bounds must also hold for, by the name of their view.
    """

    def __init__(self) -> None:
        self.findings = Findings()
        self.first: T | None = None
        self.outside: T | None = None
        self.checkpoint: T | None = None
        self.in_play: dict[str, T] = {}

    def route(self, whole: T, marks: Marks | None) -> list[tuple[T, Column | None]]:
        """Each twin that must take some of these rows too, with a mask of them (``None``: all).

        Call it before ``whole`` takes the rows. Without a guard, ``marks`` is ``None``.
        """
        if marks is None:
            return self._takers(None, None)
        _, first, copy, findings = marks
        if first is None and copy is None and findings is self.findings:
            return self._takers(None, None)
        needs_first = self.first is None and _has(first, False)
        needs_outside = self.outside is None and _has(copy, True)
        if needs_first or needs_outside or findings != self.findings:
            self._follow(whole, marks)
        return self._takers(first, copy)

    def rows_before_a_twin(self, marks: Marks) -> int:
        """How many of these rows come before the next one that calls for a new twin."""
        needs = []
        if self.first is None and marks.first is not None:
            needs.append(np.logical_not(marks.first))
        if self.outside is None and marks.copy is not None:
            needs.append(np.asarray(marks.copy, bool))
        # A twin that the very first row calls for is made at once.
        return min((int(need.argmax()) or marks.size for need in needs), default=marks.size)

    def holders(self, marks: Marks | None) -> list[tuple[T, Column | None]] | None:
        """`route` for rows that once had these marks, or ``None`` if that is no longer known."""
        _, first, copy, then = marks or Marks(0, None, None, Findings())
        now = self.findings
        if (then.passes, then.turns, then.halvings) != (now.passes, now.turns, now.halvings):
            return None
        holders = self._takers(first, copy)
        is_earlier = then.checkpoints < now.checkpoints
        if self.checkpoint is not None and is_earlier and (copy is None or False in copy):
            holders.append((self.checkpoint, _negated(copy)))
        return holders

    def _takers(self, first: Column | None, copy: Column | None) -> list[tuple[T, Column | None]]:
        takers = []
        if self.first is not None and (first is None or True in first):
            takers.append((self.first, first))
        if self.outside is not None and (copy is None or False in copy):
            takers.append((self.outside, _negated(copy)))
        return takers

    def _follow(self, whole: T, marks: Marks) -> None:
        """Make the twins that ``marks`` call for."""
        old = self.findings
        new = marks.findings
        if self.first is None and (_has(marks.first, False) or new.halvings or new.grouped):
            self.first = whole.twin()
        if old.in_pass and new.passes > old.passes and self.checkpoint is not None:
            self.outside = self.checkpoint.twin()
        if new.turns > old.turns and self.first is not None:
            self.outside = self.first.twin()
        if self.outside is None and _has(marks.copy, True):
            self.outside = whole.twin()
        if new.checkpoints != old.checkpoints:
            self.checkpoint = (whole if self.outside is None else self.outside).twin()
        if self.first is not None:
            for _ in range(old.halvings, new.halvings):
                self.first.halve()
        self.findings = new
        self._choose()

    def _choose(self) -> None:
        findings = self.findings
        chosen = {
            OUTSIDE: self.checkpoint if findings.in_pass else self.outside,
            FIRST: self.first if findings.detailed or findings.grouped else None,
        }
        self.in_play = {name: twin for name, twin in chosen.items() if twin is not None}

    def to_state(self, dump: Callable[[T], Any]) -> dict[str, Any]:
        twins = {"first": self.first, "outside": self.outside, "checkpoint": self.checkpoint}
        saved = {name: None if twin is None else dump(twin) for name, twin in twins.items()}
        return saved | {"verdict": self.findings._asdict()}

    @classmethod
    def from_state(cls, saved: dict[str, Any] | None, load: Callable[[Any], T]) -> Self:
        views = cls()
        if saved is not None:
            views.findings = Findings(**saved["verdict"])
            views.first, views.outside, views.checkpoint = (
                None if saved[name] is None else load(saved[name])
                for name in ("first", "outside", "checkpoint")
            )
            views._choose()
        return views
