"""The judge: whether an interval settles a requirement, whatever the account leaves out.

Gates, conditions, comparisons and stopping rules all come here. A requirement is met only if it
holds with a cap's excess added back, with every row that was left out at its worst, and with no
caveat standing that blocks it.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple

from riskcert.judging.account import Account, LeftOut
from riskcert.judging.caveats import Caveat, Kind

MET = "met"
REFUTED = "refuted"
UNDECIDED = "undecided"

_SIGNS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}

_HOPELESS = 1e9  # times that a margin would have to shrink


class Requirement(NamedTuple):
    """That some figure is ``>=``, ``>``, ``<=`` or ``<`` a target."""

    sign: str
    target: float

    @property
    def is_floor(self) -> bool:
        return self.sign.startswith(">")

    def holds(self, figure: float) -> bool:
        return bool(_SIGNS[self.sign](figure, self.target))

    def worst(self, lower: float, upper: float) -> float:
        """The end of an interval that is least in the requirement's favour."""
        return lower if self.is_floor else upper

    def best(self, lower: float, upper: float) -> float:
        return upper if self.is_floor else lower


class Evidence(NamedTuple):
    """What the ``n`` scored rows show of one figure."""

    n: int
    value: float
    lower: float
    upper: float
    allowing: Callable[[LeftOut], tuple[float, float]]
    """The interval, excess included, if the rows that were left out could be anything."""
    excess: float = 0.0
    """What a cap has taken off the figure. It is negative only for a difference."""
    doubts: Callable[[], Iterable[Caveat]] = tuple
    """Caveats about this figure and requirement alone, such as that the latest rows refute it."""


class Ruling(NamedTuple):
    """The judge's answer on one requirement."""

    status: str
    worst: float
    """The least favourable figure that was allowed for."""
    reasons: tuple[Caveat, ...] = ()
    """What stands in the way, apart from the interval itself."""
    rows_needed: int | None = None
    """If only the interval's width does: about how many more of the figure's rows would do."""


class Decision(ABC):
    """A verdict as users get it: true only if all that was required is certified."""

    @property
    @abstractmethod
    def status(self) -> str:
        """``"met"``, ``"refuted"`` or ``"undecided"``."""

    @property
    @abstractmethod
    def required(self) -> str:
        """What was asked, in words."""

    def __bool__(self) -> bool:
        return self.status == MET


def judge(
    requirement: Requirement, evidence: Evidence, account: Account, pending: bool = True
) -> Ruling:
    """Rule on a requirement. With ``pending=False``, pending rows are not allowed for."""
    # What a cap took off was seen and not bounded, so it can undo a verdict and never make one.
    lower = evidence.lower + min(evidence.excess, 0.0)
    upper = evidence.upper + max(evidence.excess, 0.0)
    worst = requirement.worst(lower, upper)
    blocking = tuple(caveat for caveat in account.caveats if caveat.blocks)

    if not evidence.n:
        return Ruling(UNDECIDED, worst, blocking)
    if not requirement.holds(requirement.best(lower, upper)):
        return Ruling(REFUTED, worst, blocking)

    blocking += tuple(evidence.doubts())
    if not requirement.holds(requirement.worst(evidence.lower, evidence.upper)):
        needed = None if blocking else _rows_needed(requirement, evidence)
        return Ruling(UNDECIDED, worst, blocking, needed)
    if not requirement.holds(worst):
        excess = Caveat(Kind.EXCESS, "what the cap took off is added back")
        return Ruling(UNDECIDED, worst, (excess, *blocking))

    left_out = account.left_out(pending)
    if left_out.uncovered or left_out.overturned:
        worst = requirement.worst(*evidence.allowing(left_out))
        if not requirement.holds(worst):
            rows = left_out.uncovered + account.counts["overturned"]
            uncovered = Caveat(Kind.LEFT_OUT, f"it does not cover {rows:,} predictions")
            return Ruling(UNDECIDED, worst, (uncovered, *blocking))

    return Ruling(UNDECIDED if blocking else MET, worst, blocking)


def _rows_needed(requirement: Requirement, evidence: Evidence) -> int | None:
    """Rows until the interval clears the target, if it shrinks as the root of their number."""
    gap = requirement.target - (evidence.value + evidence.excess)
    end = evidence.upper if gap > 0 else evidence.lower
    if not gap or not math.isfinite(gap) or not abs(end - evidence.value) < _HOPELESS * abs(gap):
        return None
    growth = ((end - evidence.value) / gap) ** 2
    return max(math.ceil(evidence.n * (growth - 1)), 1)


def mean_allowing(
    lower: float, upper: float, n: float, limits: tuple[float, float], left_out: LeftOut
) -> tuple[float, float]:
    """`Evidence.allowing` for a mean over ``n`` rows, whose values lie within ``limits``."""
    low, high = limits
    rows = max(max(n - left_out.unserved, 0) + left_out.uncovered, 1)
    turned = left_out.overturned * (high - low)
    fall = left_out.uncovered * max(lower - low, 0.0) + turned
    rise = left_out.uncovered * max(high - upper, 0.0) + turned
    return lower - fall / rows, upper + rise / rows
