"""Conditions such as "recall >= 0.8", and whether a card certifies them."""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

from riskcert.judging import MET, REFUTED, UNDECIDED, Caveat, Decision, Kind, Requirement
from riskcert.scorecard.lines import Line

_CONDITION = re.compile(
    r"(?P<metric>[^<>=\[\]]+)(?:\[(?P<within>.+)\]\s*)?(?P<sign>[<>]=?)\s*"
    r"(?P<target>[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<percent>%?)"
)
_BETWEEN = re.compile(r"(?<=[\d%])\s*(?:,|\sand\s)(?![^\[]*\])")
_LONGEST = 2_000
_CHECKS_SHOWN = 10


class Condition(NamedTuple):
    """One comparison, as parsed. ``within`` is the text in its square brackets."""

    text: str
    metric: str
    within: str | None
    sign: str
    target: float

    @property
    def requirement(self) -> Requirement:
        return Requirement(self.sign, self.target)


@functools.lru_cache(maxsize=256)
def parse(text: str) -> tuple[Condition, ...]:
    """The conditions in ``text``, which commas or "and" separate."""
    if len(text) > _LONGEST:
        raise ValueError(f"A condition has at most {_LONGEST:,} characters; pass several instead.")
    conditions = []
    for part in map(str.strip, _BETWEEN.split(text)):
        if not (match := _CONDITION.fullmatch(part)):
            raise ValueError(
                f"Cannot read the condition {part!r}. Write a metric, one of >=, >, <= and <, and "
                'a number: "recall >= 0.8", or for one segment or class "recall[FR] >= 0.8".'
            )
        target = float(match["target"]) / (100 if match["percent"] else 1)
        within = match["within"] and match["within"].strip()
        conditions.append(Condition(part, match["metric"].strip(), within, match["sign"], target))
    return tuple(conditions)


class Check(NamedTuple):
    """One condition on one line.

    Attributes
    ----------
    condition
        As it was written.
    line
        The line that it was read from.
    status
        ``"met"``, ``"refuted"`` or ``"undecided"``.
    caveat
        What kept it undecided, if it was not the line's own interval.
    rows_needed
        If only the interval's width did: about how many more rows of the card would settle it.
    reasons
        The caveat as typed data.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> Scorecard(["recall"]).meets("recall >= 0.8").checks[0].status
    'undecided'
    """

    condition: str
    line: Line
    status: str
    caveat: str = ""
    rows_needed: int | None = None
    reasons: tuple[Caveat, ...] = ()

    def __str__(self) -> str:
        line = self.line
        seen = f"is {line.interval} after {line.n:,} rows" if line.n else "has no rows yet"
        caveat = f", but {self.caveat}" if self.caveat else ""
        return f"{self.condition} is {self.status}: {line.title} {seen}{caveat}."


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(Decision):
    """The answer of `Scorecard.meets`. It is true only if every condition is certified.

    Attributes
    ----------
    checks
        Each condition on each line that it was asked of.
    covers
        How many segments and classes those lines are of, in words; empty if none.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> card = Scorecard(["accuracy"])
    >>> card.update_many([1] * 1000, [1] * 700 + [0] * 300)
    >>> verdict = card.meets("accuracy >= 0.9")
    >>> bool(verdict), verdict.status
    (False, 'refuted')
    """

    checks: tuple[Check, ...]
    covers: str = ""

    @property
    def failed(self) -> list[Check]:
        """The checks that are not met, the refuted ones first."""
        unmet = (check for check in self.checks if check.status != MET)
        return sorted(unmet, key=lambda check: (check.status != REFUTED, not check.caveat))

    @property
    def status(self) -> str:
        """``"refuted"`` if any check is, ``"met"`` if all are, and otherwise ``"undecided"``."""
        return next((check.status for check in self.failed), MET)

    @property
    def required(self) -> str:
        """The conditions, and what they cover."""
        conditions = "; ".join(dict.fromkeys(check.condition for check in self.checks))
        return f"{conditions}, {self.covers}" if self.covers else conditions

    @property
    def rows_needed(self) -> int | None:
        """If undecided: about how many more rows would settle it at the present rates, or None."""
        needs = [check.rows_needed or 0 for check in self.failed]
        return max(needs) if needs and all(needs) else None

    def __repr__(self) -> str:
        if self:
            return f"Met: {self.required}."
        # A caveat such as a fired alarm stands in the way of every line, and is said once.
        distinct: dict[object, Check] = {}
        for check in self.failed:
            distinct.setdefault(check.caveat or (check.condition, check.line.title), check)
        said = list(map(str, distinct.values()))[:_CHECKS_SHOWN]
        if len(self.failed) > len(said):
            said.append(f"{len(self.failed) - len(said):,} more are not met.")
        alarms = [r.text for check in self.failed for r in check.reasons if r.kind is Kind.ALARM]
        if alarms and not any(alarms[0][1:-1] in text for text in said):
            said.append(alarms[0])
        if self.status == UNDECIDED and self.covers:
            said.append(f"Required: {self.required}.")
        if self.rows_needed:
            said.append(f"About {self.rows_needed:,} more rows would settle it at these rates.")
        return "\n".join(said)
