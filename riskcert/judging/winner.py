"""Which of two models is better: two requirements on their difference, put to the judge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from riskcert._numeric import finite
from riskcert.judging.account import Account
from riskcert.judging.caveats import Caveat
from riskcert.judging.judge import MET, REFUTED, UNDECIDED, Decision, Evidence, Requirement, judge


@dataclass(frozen=True, repr=False)
class Superiority(Decision):
    """A comparison's verdict as a pass or a fail: it is true if the first model won."""

    claim: str
    outcome: str
    finding: str
    rows_needed: int | None = None

    @property
    def status(self) -> str:
        return self.outcome

    @property
    def required(self) -> str:
        return self.claim

    def __repr__(self) -> str:
        return self.finding


class Winner(str):
    """A comparison's verdict: a model's name, or ``"undecided"``. It is used as any string is.

    Attributes
    ----------
    reasons : tuple of str
        If it is undecided, what stands in the way, apart from the interval's width.
    rows_needed : int or None
        If only that width does, about how many more rows would settle it at the present rates.
    decision : Superiority
        Whether the first model won, for a gate or a sign-off page. Any name is true as a string.

    Examples
    --------
    >>> from riskcert import PairedMonitor
    >>> paired = PairedMonitor(["new", "old"])
    >>> paired.update_many([[0, 1], [0, 0]] * 100)
    >>> paired.verdict("old", "new"), bool(paired.verdict("old", "new").decision)
    ('new', False)
    """

    decision: Superiority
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
    figure: str = "risk",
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
            verdict = Winner(name)
            break
        if requirement.holds(shown.value + shown.excess) or ruling.reasons:
            verdict = Winner.undecided(ruling.reasons, ruling.rows_needed)
    verdict.decision = _decision(verdict, pair, figure, margin)
    return verdict


def _decision(verdict: Winner, pair: tuple[str, str], figure: str, margin: float) -> Superiority:
    first, second = pair
    claim = f"{first} beats {second} on {figure}"
    if margin > 0:
        claim += f" by {margin:g}"
    elif margin < 0:
        claim = f"{first} is not worse than {second} on {figure} by more than {-margin:g}"
    if verdict == first:
        return Superiority(claim, MET, f"Certified: {claim}.")
    if verdict == second:
        return Superiority(claim, REFUTED, f"Not certified: {second} is shown to beat {first}.")
    reasons = "; ".join(verdict.reasons) or "the interval does not settle it"
    finding = f"Not certified: {reasons}."
    if verdict.rows_needed is not None:
        finding += f" About {verdict.rows_needed:,} more rows would settle it."
    return Superiority(claim, UNDECIDED, finding, verdict.rows_needed)


def best_of(names: Sequence[str], verdict: Callable[[str, str], str]) -> str | None:
    """The model that wins against every other, if there is one."""
    for name in names:
        if all(verdict(name, other) == name for other in names if other != name):
            return name
    return None
