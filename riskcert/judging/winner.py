"""Which of two models is better: two requirements on their difference, put to the judge."""

from collections.abc import Callable, Sequence
from typing import Self

from riskcert._numeric import finite
from riskcert.judging.account import Account
from riskcert.judging.caveats import Caveat
from riskcert.judging.judge import MET, UNDECIDED, Evidence, Requirement, judge


class Winner(str):
    """A comparison's verdict: a model's name, or ``"undecided"``. It is used as any string is.

    Attributes
    ----------
    reasons : tuple of str
        If it is undecided, what stands in the way, apart from the interval's width.
    rows_needed : int or None
        If only that width does, about how many more rows would settle it at the present rates.
    """

    reasons: tuple[str, ...] = ()
    rows_needed: int | None = None

    @classmethod
    def undecided(cls, reasons: Sequence[Caveat] = (), rows_needed: int | None = None) -> Self:
        verdict = cls(UNDECIDED)
        verdict.reasons = tuple(dict.fromkeys(map(str, reasons)))
        verdict.rows_needed = rows_needed
        return verdict


def winner(
    pair: tuple[str, str],
    evidence: Callable[[Requirement], Evidence],
    account: Account,
    *,
    higher_is_better: bool = False,
    margin: float = 0.0,
    pending: bool = True,
) -> Winner:
    """Rule on the first model's figure minus the second's.

    With a negative ``margin``, the first wins if it is not worse by so much, and else the second.
    """
    margin = finite("margin", margin)
    if higher_is_better:
        requirements = Requirement(">", margin), Requirement("<", -abs(margin))
    else:
        requirements = Requirement("<", -margin), Requirement(">", abs(margin))

    verdict = Winner.undecided([caveat for caveat in account.caveats if caveat.blocks])
    for name, requirement in zip(pair, requirements, strict=True):
        shown = evidence(requirement)
        ruling = judge(requirement, shown, account, pending)
        if ruling.status == MET:
            return Winner(name)
        if requirement.holds(shown.value + shown.excess) or ruling.reasons:
            verdict = Winner.undecided(ruling.reasons, ruling.rows_needed)
    return verdict


def best_of(names: Sequence[str], verdict: Callable[[str, str], str]) -> str | None:
    """The model that wins against every other, if there is one."""
    for name in names:
        if all(verdict(name, other) == name for other in names if other != name):
            return name
    return None
