"""A pass or a fail on the risk.

The monitor gives the judge its interval, and the test of its latest rows. The judge allows for all
that the certificate leaves out, and its ruling is put into words here.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from riskcert._numeric import check_target
from riskcert._printing import rounded_down, rounded_up
from riskcert._wording import worded
from riskcert.bounds import any_order
from riskcert.judging import (
    MET,
    Account,
    Caveat,
    Decision,
    Evidence,
    Kind,
    Requirement,
    judge,
    mean_allowing,
)
from riskcert.monitor import notes
from riskcert.monitor.columns import LEAST
from riskcert.monitor.core import MonitorCore
from riskcert.monitor.latest import Stretches
from riskcert.monitor.views import FIRST, OUTSIDE
from riskcert.storage import opened, seal

_VIEWS = 3  # all rows, first visits, and rows outside a second pass share the latest rows' δ


@dataclass(frozen=True, repr=False)
class Gate(Decision):
    """What `RiskMonitor.gate` returns. It is true if the model passes, and prints its verdict.

    Attributes
    ----------
    max_risk : float
        The limit.
    upper : float
        The anytime bound, with a cap's excess added back and uncovered predictions at their worst.
    status : str
        ``"met"``, ``"refuted"`` or ``"undecided"``.
    reasons : list of str
        Why the model fails; empty if it passes.
    rows_needed : int or None
        If only the bound's width leaves it undecided: about how many more rows would settle it.
    caveat : str
        If a trivial model may be as good, a sentence that says so.
    scope : str
        Which predictions it is about, if not all.

    Examples
    --------
    >>> from riskcert import RiskMonitor
    >>> monitor = RiskMonitor()
    >>> monitor.update_many([0, 1, 0, 0] * 250)
    >>> monitor.gate(0.25)
    Not certified: the anytime bound is 0.2928, above the limit of 0.25.
    >>> monitor.gate(0.28).rows_needed
    1035
    """

    max_risk: float
    upper: float
    reasons: list[str]
    caveat: str
    outcome: str
    rows_needed: int | None = None
    scope: str = ""

    @property
    def status(self) -> str:
        return self.outcome

    @property
    def required(self) -> str:
        return f"risk <= {self.max_risk:g}"

    def __getstate__(self) -> dict[str, Any]:
        return seal("gate", asdict(self))

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        with opened("gate", state, pickled=True) as saved:
            self.__dict__.update({name: saved[name] for name in self.__dataclass_fields__})

    def __repr__(self) -> str:
        if self.status == MET:
            risk = f"the risk {self.scope}".strip()
            return (
                f"Certified: {risk} is at most {rounded_up(self.upper)}, within the limit of "
                f"{self.max_risk:g}. {self.caveat}"
            ).strip()
        verdict = f"Not certified: {'; '.join(self.reasons)}."
        if self.rows_needed is not None:
            verdict += f" About {self.rows_needed:,} more rows would settle it."
        return verdict


def decide(monitor: MonitorCore, max_risk: float, pending: bool) -> Gate:
    """`RiskMonitor.gate`, with the lock held."""
    limit = check_target("max_risk", max_risk, monitor.loss_range)
    monitor.note_alarms()
    account = monitor.account
    upper, binding = max(
        ((monitor.upper_of(each, monitor.delta), each) for each in monitor.ledgers()),
        key=lambda pair: pair[0],
    )
    lower = monitor.lower
    excess = monitor.excess()
    # Repeats must not dilute what is left out, any more than rows that were predicted afresh.
    unserved = account.left_out().unserved
    rows = min([monitor.n, *(view.rows + unserved for view in monitor.views.in_play.values())])
    allowing = partial(mean_allowing, lower, upper + excess, rows, monitor.loss_range)
    doubts = partial(latest_rows, monitor, limit, "the risk")
    evidence = Evidence(monitor.n, monitor.mean_of(binding), lower, upper, allowing, excess, doubts)
    trivial = notes.trivial(monitor, upper)
    caveat = "" if trivial is None else trivial.text
    scope = notes.scope(monitor)[1]
    rule = partial(gate_on, evidence, limit, account, pending, "the anytime bound", scope, caveat)
    low, high = monitor.loss_range
    tolerance = (limit - low) / (high - low)
    return account.with_outlook(rule, lambda rest: refutes(rest.monitor, limit), tolerance, pending)


def refutes(monitor: MonitorCore, limit: float) -> bool:
    """Whether all of the monitor's rows, or its latest, show a risk above the limit."""
    return monitor.lower > limit or any(latest_rows(monitor, limit, "the risk"))


def gate_on(
    evidence: Evidence,
    limit: float,
    account: Account,
    pending: bool = True,
    subject: str = "the bound",
    scope: str = "",
    caveat: str = "",
) -> Gate:
    """The judge's ruling on any upper bound on a risk, in words."""
    ruling = judge(Requirement("<=", limit), evidence, account, pending)
    worst = evidence.allowing(account.left_out(pending))[1]
    bound = f"{subject} {scope}".strip() + f" is {rounded_up(evidence.upper)}"
    above = f"above the limit of {limit:g}"
    reasons = []
    if evidence.upper > limit:
        reasons.append(f"{bound}, {above}")
    elif not evidence.n:
        reasons.append("no row has been scored")
    for reason in ruling.reasons:
        if reason.kind is Kind.EXCESS:
            uncapped = rounded_up(evidence.upper + evidence.excess)
            reasons.append(
                f"{bound} for the capped loss, but {uncapped} with what the cap took off, which is "
                f"{above}"
            )
        elif reason.kind is Kind.LEFT_OUT:
            reasons.append(
                f"{bound}, but {reason}, which could raise it to {rounded_up(worst)}, {above}"
            )
        else:
            reasons.append(reason.text[0].lower() + reason.text[1:].removesuffix("."))
    return Gate(limit, worst, reasons, caveat, ruling.status, ruling.rows_needed, scope)


def refuting(monitor: MonitorCore, stretches: Stretches, halvings: int) -> Any:
    """The lower bound on the risk over each stretch, on [0, 1]."""
    sums = stretches.weight, stretches.total, stretches.squares
    delta = stretches.share * monitor.delta / _VIEWS
    least = monitor.ledger.block.levels.get(LEAST)
    return any_order.lower(*sums, delta, halvings, monitor.columns.weighted, least)


def latest_rows(monitor: MonitorCore, limit: float, figure: str) -> Iterator[Caveat]:
    """A caveat if the rows since some point refute the limit, over all rows or in any view."""
    if not monitor.columns.in_time_order:
        return
    first = "groups' first rows" if monitor.views.findings.grouped else "new rows"
    words = {None: "rows", FIRST: first, OUTSIDE: "rows outside a second pass"}
    if monitor.views.findings.sampled:
        words[OUTSIDE] = "rows that were drawn from their groups"
    for name, ledger in [(None, monitor.ledger), *monitor.views.in_play.items()]:
        stretches = ledger.block.stretches()
        halvings = ledger.block.start.halvings
        lowers = monitor.columns.in_units(refuting(monitor, stretches, halvings))
        if not len(lowers) or lowers.max() <= limit:
            continue
        worst = int(lowers.argmax())
        rows = f"{stretches.weight[worst] * 2**halvings:,.0f} {words[name]}"
        since = _since(float(stretches.step[worst]), float(stretches.time[worst]))
        text = (
            f"The latest rows refute it: {figure} is at least {rounded_down(lowers[worst])} on the "
            f"last {rows}{since}"
        )
        if monitor.columns.any_order and math.isnan(stretches.time[worst]):
            text += order_remedy(is_merged=stretches.step[worst] < 0)
        yield Caveat(Kind.LATEST_ROWS, f"{text}.")
        return


def order_remedy(is_merged: bool) -> str:
    """What to add to a refutation by the last rows, which may not be the latest."""
    remedy = "make each part with" if is_merged else "pass"
    return f" (if the rows are not in the order of time, {remedy} {worded('{not_in_time_order}')})"


def _since(step: float, time: float) -> str:
    if step < 0:
        return " of one or more of the merged parts"
    if math.isnan(time):
        return f", since row {step + 1:,.0f}"
    moment = f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f", since row {step + 1:,.0f} ({moment})"
