"""A pass or a fail, which allows for everything that the certificate leaves out."""

from dataclasses import dataclass
from typing import Self

from riskcert._numeric import check_target
from riskcert.monitor.report import TRIVIAL, Report, rounded_up


@dataclass(frozen=True, repr=False)
class Gate:
    """What `RiskMonitor.gate` returns. It is true if the model passes, and prints its verdict.

    Attributes
    ----------
    max_risk : float
        The limit.
    upper : float
        The anytime bound, with a cap's excess added back and uncovered predictions at their worst.
    reasons : list of str
        Why the model fails; empty if it passes.
    caveat : str
        If a trivial model may be as good, a sentence that says so.

    Examples
    --------
    >>> from riskcert import RiskMonitor
    >>> monitor = RiskMonitor()
    >>> monitor.update_many([0, 1, 0, 0] * 250)
    >>> monitor.gate(0.25)
    Not certified: the anytime bound is 0.2928, above the limit of 0.25.
    """

    max_risk: float
    upper: float
    reasons: list[str]
    caveat: str = ""

    @classmethod
    def of(
        cls,
        report: Report,
        max_risk: float,
        excess: float,
        n: float,
        uncovered: int,
        overturned: int,
    ) -> Self:
        limit = check_target("max_risk", max_risk, report.loss_range)
        (low, high), counts = report.loss_range, report.counts
        uncapped = worst = report.upper + excess
        if uncovered or overturned:
            shortfall = uncovered * max(high - uncapped, 0.0) + overturned * (high - low)
            worst += shortfall / max(n + uncovered, 1)
        bound, above = f"the anytime bound is {rounded_up(report.upper)}", f"the limit of {limit:g}"
        reasons = []
        if report.upper > limit:
            reasons.append(f"{bound}, above {above}")
        elif uncapped > limit:
            reasons.append(
                f"{bound} for the capped loss, but {rounded_up(uncapped)} with what the cap took "
                f"off, which is above {above}"
            )
        elif worst > limit:
            reasons.append(
                f"{bound}, but it does not cover {uncovered + overturned:,} predictions, which "
                f"could raise it to {rounded_up(worst)}, above {above}"
            )
        if report.alarm_at is not None:
            reasons.append(f"the alarm fired at row {report.alarm_at:,}")
        if counts.get("alarms"):
            reasons.append(f"the alarm had fired in {counts['alarms']:,} of the merged parts")
        return cls(
            limit, worst, reasons, next((w for w in report.warnings if w.startswith(TRIVIAL)), "")
        )

    def __bool__(self) -> bool:
        return not self.reasons

    def __repr__(self) -> str:
        if self.reasons:
            return f"Not certified: {'; '.join(self.reasons)}."
        return (
            f"Certified: the risk is at most {rounded_up(self.upper)}, within the limit of "
            f"{self.max_risk:g}. {self.caveat}"
        ).strip()
