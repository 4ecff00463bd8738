"""The account of the rows.

Each row that is served or handed over is in one state. A monitor or a scorecard holds the rows
that were scored; the account holds the rest, and the caveats. A wrapper's monitor and scorecard
share one account, so that every verdict allows for the same rows.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from riskcert._wording import worded
from riskcert.judging.caveats import GROUPS, Caveat, Kind
from riskcert.storage import require

SET_ASIDE = {
    "unlabelled": "Rows of the log with no label, left out: {:,}.",
    "repeated_predictions": "Rows that repeat an id and its prediction, counted once: {:,}.",
    "changed_predictions": "Rows that repeat an id with another prediction, not scored: {:,}.",
    "repeated_labels": "Labels that repeat an id and its label, counted once: {:,}.",
    "disputed_labels": "Ids whose labels disagree, taken as unknown: {:,}.",
    "labels_without_prediction": "Ids with a label but no prediction, left out: {:,}.",
    "undrawn_labels": "Labels of rows that were not drawn, left out: {:,}.",
    "pooled": "Further rows of the groups, averaged into them: {:,}.",
}
"""The counts of a log's rows and labels that are not scored one by one, with their sentences."""

Ruled = TypeVar("Ruled")

_AHEAD = Caveat(
    Kind.LATEST_ROWS,
    "The latest predictions, which failed or are pending, already refute it.",
    "ahead",
)


class LeftOut(NamedTuple):
    """The predictions that a bound does not speak for, which a verdict takes at their worst."""

    uncovered: int = 0
    """Served, and not among the scored rows."""
    overturned: float = 0.0
    """Scored by a label that has changed since. Each weighs 1/π if it was drawn with chance π."""
    unserved: int = 0
    """Scored rows that were predicted afresh. They must not dilute the others."""


class Account:
    """Counts and caveats.

    Attributes
    ----------
    pending : int
        Served predictions that are not scored yet.
    counts : Counter
        Rows that are ``rejected`` or ``unscored``; and, among the scored, those that are
        ``unmatched``, ``defaulted``, ``corrected`` or ``overturned``. Others are only reported.
    overturned_weight : float
        The number of rows that the overturned ones stand for.
    counted_twice : int
        The ``unscored`` ones that are only a further label for a row in another state.
    failed_unknown : int
        Failed predictions whose label never came. A scorecard holds them among its unknown rows.
    next_pending : tuple or None
        Under few labels, the probability and the guess of the first pending row.
    seeds : set of int
        The seeds that chose the labels, which merged parts must not share.
    """

    def __init__(self) -> None:
        self.pending = 0
        self.counts: Counter[str] = Counter()
        self.overturned_weight = 0.0
        self.counted_twice = 0
        self.failed_unknown = 0
        self.next_pending: tuple[float, float] | None = None
        self.seeds: set[int] = set()
        self.outlook: Callable[[], Any] = lambda: None
        """In a wrapper, a weak reference to its `riskcert.stream.outlook.Outlook`."""
        self._caveats: dict[tuple[Kind, str], Caveat] = {}

    @property
    def caveats(self) -> list[Caveat]:
        return list(self._caveats.values())

    @property
    def is_waiting(self) -> bool:
        """Whether scoring stopped at a pending row. A log's changed predictions hold none back."""
        return self.pending > self.counts["changed_predictions"]

    def set_aside(self) -> list[str]:
        """A sentence for each count of `SET_ASIDE` that is not 0."""
        return [text.format(self.counts[n]) for n, text in SET_ASIDE.items() if self.counts[n]]

    def note(self, caveat: Caveat) -> None:
        """Add a caveat, in place of any with the same kind and subject."""
        self._caveats[caveat.kind, caveat.subject] = caveat

    def withdraw(self, kind: Kind, subject: str = "") -> None:
        self._caveats.pop((kind, subject), None)

    def has(self, kind: Kind) -> bool:
        return any(caveat.kind is kind for caveat in self._caveats.values())

    def overturn(self, rows: int, weight: float) -> None:
        """Labels have changed on scored rows that can no longer be corrected."""
        self.counts["overturned"] += rows
        self.overturned_weight += weight

    def left_out(self, pending: bool = True) -> LeftOut:
        """What a verdict allows for. ``pending=False`` asks only about rows that are settled."""
        uncovered = self.counts["rejected"]
        if pending:
            uncovered += self.pending
        return LeftOut(uncovered, self.overturned_weight, self.counts["unmatched"])

    def with_outlook(
        self,
        rule: Callable[[], Ruled],
        is_refuted: Callable[[Any], bool],
        tolerance: float,
        pending: bool,
    ) -> Ruled:
        """The verdict of ``rule``, which does not pass if a wrapper's unscored rows refute it.

        ``is_refuted`` is asked of the `Results` over the rows that wait. ``tolerance`` is the share
        of rejected failures that would alone be too many.
        """
        verdict = rule()
        outlook = self.outlook()
        if not verdict or outlook is None or not outlook.refutes(is_refuted, tolerance, pending):
            return verdict
        self.note(_AHEAD)
        try:
            return rule()
        finally:
            self.withdraw(_AHEAD.kind, _AHEAD.subject)

    def states(self, scored: int, failed: int, unknown: int, unlabelled: int) -> dict[str, int]:
        """The rows in each state. The last three arguments are parts of ``scored``."""
        unscored = self.counts["unscored"] - self.counted_twice
        return {
            "covered": scored - failed - unknown - unlabelled + self.counts["pooled"],
            "pending": self.pending,
            "failed": failed,
            "rejected": self.counts["rejected"],
            "unknown": unknown,
            "unlabelled": unlabelled + self.counts["unlabelled"],
            "unscored": unscored + self.counts["repeated_predictions"],
        }

    def take_in(self, other: "Account") -> None:
        """Allow for all that another account of the same rows does."""
        self.pending = max(self.pending, other.pending)
        self.overturned_weight = max(self.overturned_weight, other.overturned_weight)
        self.counts.update(other.counts - self.counts)
        self.seeds |= other.seeds
        self._caveats = other._caveats | self._caveats

    @classmethod
    def merged(cls, parts: Iterable["Account"]) -> Self:
        """The account of all the parts' rows. A caveat of any part stands."""
        whole = cls()
        every = list(parts)
        for number, part in enumerate(every, 1):
            if len(every) > 1 and (Kind.DEPENDENCE, GROUPS) in part._caveats:
                message = (
                    "Part {number} was made with {group}, and a group may have rows in several "
                    "parts. Certify all the logs in one call instead."
                )
                raise ValueError(worded(message, number=number))
            for seed in whole.seeds & part.seeds:
                raise ValueError(
                    f"Two parts chose their labels with the same seed, {seed}; give each its own, "
                    "or none."
                )
            whole.seeds |= part.seeds
            whole.pending += part.pending
            whole.counts.update(part.counts)
            whole.overturned_weight += part.overturned_weight
            whole.counted_twice += part.counted_twice
            whole.failed_unknown += part.failed_unknown
            whole._caveats |= part._caveats
        return whole

    def to_state(self) -> dict[str, Any]:
        """Plain data, which JSON can hold."""
        return {
            "pending": int(self.pending),
            "counts": dict(self.counts),
            "overturned_weight": self.overturned_weight,
            "counted_twice": self.counted_twice,
            "failed_unknown": self.failed_unknown,
            "next_pending": self.next_pending and list(self.next_pending),
            "seeds": sorted(self.seeds),
            "caveats": [[kind.value, text, subject] for kind, text, subject in self.caveats],
        }

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        account = cls()
        account.pending = saved["pending"]
        account.counts.update(saved["counts"])
        account.overturned_weight = float(saved["overturned_weight"])
        account.counted_twice = int(saved.get("counted_twice", 0))
        account.failed_unknown = int(saved.get("failed_unknown", 0))
        account.next_pending = saved["next_pending"] and tuple(saved["next_pending"])
        account.seeds = set(saved["seeds"])
        for kind, text, subject in saved["caveats"]:
            account.note(Caveat(Kind(kind), text, subject))
        require(type(account.pending) is int, "pending is not a count")
        figures = account.pending, account.overturned_weight, *account.counts.values()
        require(min(figures) >= 0, "a count is negative")
        return account


class Accounted:
    """Something that keeps an account. Reading it enters the lock, which a wrapper may share."""

    lock: Any
    _account: Account

    def share(self, lock: Any, account: Account) -> None:
        """From now on use this lock and this account, as all that are fed the same rows do."""
        self.lock = lock
        self._account = account

    @property
    def account(self) -> Account:
        """The rows that are not scored, and the caveats."""
        with self.lock:
            return self._account

    @property
    def pending(self) -> int:
        """Served predictions that are not covered yet."""
        return self.account.pending

    @pending.setter
    def pending(self, rows: int) -> None:
        self.account.pending = rows
