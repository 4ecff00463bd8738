"""Conditions such as "recall >= 0.8", and whether a card certifies them."""

import functools
import operator
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from riskcert.monitor.report import rounded_down, rounded_up
from riskcert.scorecard.lines import Line

MET, REFUTED, UNDECIDED = "met", "refuted", "undecided"

_SIGNS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_CONDITION = re.compile(
    r"(?P<metric>[^<>=\[\]]+)(?:\[(?P<within>.+)\]\s*)?(?P<sign>[<>]=?)\s*"
    r"(?P<target>[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(?P<percent>%?)"
)
_BETWEEN = re.compile(r"(?<=[\d%])\s*(?:,|\sand\s)(?![^\[]*\])")
_LONGEST = 2_000


class Condition(NamedTuple):
    """One comparison, as parsed. ``within`` is the text in its square brackets."""

    text: str
    metric: str
    within: str | None
    sign: str
    target: float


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


def named(text: str, names: dict[Hashable, int]) -> Iterator[Hashable]:
    """The classes or segments that are written as ``text``."""
    if text in names:
        yield text
    else:
        yield from (name for name in names if str(name) == text)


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

    def __str__(self) -> str:
        line = self.line
        seen = f"is {line.interval} after {line.n:,} rows" if line.n else "has no rows yet"
        caveat = f", but {self.caveat}" if self.caveat else ""
        return f"{self.condition} is {self.status}: {line.title} {seen}{caveat}."


def judge(condition: Condition, line: Line, pending: int, waiting: Callable[[], Line]) -> Check:
    """``waiting`` gives the line with each of the ``pending`` rows at its worst."""
    holds, target = _SIGNS[condition.sign], condition.target
    is_floor = condition.sign.startswith(">")
    near, far = line.lower, line.upper + line.excess
    if not is_floor:
        near, far = far, near
    if not line.n:
        return Check(condition.text, line, UNDECIDED)
    if not holds(far, target):
        return Check(condition.text, line, REFUTED)
    if not holds(near, target):
        is_capped = not is_floor and holds(line.upper, target)
        caveat = f"up to {rounded_up(near)} with what the cap cut off" if is_capped else ""
        return Check(condition.text, line, UNDECIDED, caveat)
    if pending:
        worst = waiting()
        near = worst.lower if is_floor else worst.upper + worst.excess
        if not holds(near, target):
            shown = rounded_down(near) if is_floor else rounded_up(near)
            caveat = (
                f"the {pending:,} predictions that are not yet covered could take it to {shown}"
            )
            return Check(condition.text, line, UNDECIDED, caveat)
    return Check(condition.text, line, MET)


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """The answer of `Scorecard.meets`. It is true only if every condition is certified.

    Attributes
    ----------
    checks
        Each condition on each line that it was asked of.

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

    def __bool__(self) -> bool:
        return all(check.status == MET for check in self.checks)

    @property
    def failed(self) -> list[Check]:
        """The checks that are not met, the refuted ones first."""
        return sorted(
            (c for c in self.checks if c.status != MET), key=lambda c: c.status != REFUTED
        )

    @property
    def status(self) -> str:
        """``"refuted"`` if any check is, ``"met"`` if all are, and otherwise ``"undecided"``."""
        return next((check.status for check in self.failed), MET)

    def __repr__(self) -> str:
        if self:
            return f"Met: {'; '.join(dict.fromkeys(check.condition for check in self.checks))}."
        failed = self.failed
        more = [f"{len(failed) - 10:,} more are not met."] if len(failed) > 10 else []
        return "\n".join([*map(str, failed[:10]), *more])
