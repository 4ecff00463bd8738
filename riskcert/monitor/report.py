"""Certificates with their meaning attached, as text and as HTML."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from riskcert._printing import Printable, holds, rounded_up
from riskcert.bounds.base import Bound
from riskcert.judging.account import SET_ASIDE
from riskcert.storage import opened, seal


@dataclass(frozen=True, repr=False)
class Certificate:
    """The claim that ``covers`` is at most ``upper``, wrong with probability at most ``delta``.

    Attributes
    ----------
    name : str
        The bound's column.
    upper : float
        The bound, in the loss's units.
    n : int
        The number of rows that it rests on.
    delta : float
        The chance that it is wrong.
    anytime : bool
        Whether it holds at all steps at once, and so may be watched and stopped on.
    covers, assumes : str
        What is bounded, and on what condition, in words.

    Examples
    --------
    >>> from riskcert import RiskMonitor
    >>> monitor = RiskMonitor()
    >>> monitor.update_many([0, 1, 0, 0] * 250)
    >>> certificate = monitor.report()["hoeffding"]
    >>> round(certificate.upper, 4), certificate.anytime
    (0.2887, False)
    """

    name: str
    upper: float
    n: int
    delta: float
    anytime: bool
    covers: str
    assumes: str

    def __repr__(self) -> str:
        return (
            f"{self.name}: at most {rounded_up(self.upper)} after {self.n:,} rows; wrong with "
            f"probability at most {self.delta:g}, {holds(self.anytime)}. Covers {self.covers}. "
            f"Assumes that {self.assumes}."
        )


NEW_ROWS = "on new rows"
_NOTES = {
    "unscored": "Rows that trained the model without being scored: {:,}.",
    "labelled": "Rows with a label: {:,}. They are weighted to stand for the others.",
    "defaulted": "Rows whose label never came, scored by the default label: {:,}.",
    "parts": (
        "Merged from {:,} parts. This holds if no row is in two of them, and if they were saved "
        "by clock or count and not picked by their results."
    ),
}
_CAVEATS = SET_ASIDE | {
    "rejected": (
        "Rows that the learner rejected: {:,}, with any that could not be scored. The certificates "
        "cover only the others."
    ),
    "no_prediction": "Rows with no usable prediction, counted as the worst loss: {:,}.",
    "unknown": "Unknown losses, counted as the worst (as the best in lower bounds): {:,}.",
    "corrected": "Labels that were corrected: {:,}. The certificates hold if no more change.",
    "overturned": "Labels that changed too late to be corrected: {:,}. A gate allows for them.",
    "unmatched": (
        "Rows learned that were not the last ones predicted: {:,}. These figures do not "
        "describe the served predictions; if labels come late, pass delayed=True."
    ),
}


@dataclass(repr=False)
class Report(Printable, Mapping[str, Certificate]):
    """Every certificate at one step, by name. It prints as text, and in a notebook as a table.

    Attributes
    ----------
    row : dict
        The step's record, as in ``history()``.
    upper : float
        The anytime bound.
    counts : dict
        As `RiskMonitor.counts`.
    uncapped_mean : float or None
        The mean loss without its cap, if any loss was capped.
    alarm_at : int or None
        The row at which the alarm fired.

    Examples
    --------
    >>> from riskcert import RiskMonitor
    >>> monitor = RiskMonitor()
    >>> monitor.update_many([0, 1, 0, 0] * 250)
    >>> monitor.report().claim
    'With 95% confidence, the average loss over these 1,000 predictions is at most 0.2928.'
    """

    claims: Mapping[str, Bound | Certificate]
    row: dict[str, Any]
    loss: str
    loss_range: tuple[float, float]
    counts: dict[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    uncapped_mean: float | None = None
    upper: float = math.inf
    delta: float = math.nan
    alarm_at: int | None = None
    warnings: Sequence[str] = ()
    advice: str = ""
    vouched: int | None = None
    """The number of rows that the claim is about, if it is not about all."""
    scope: str = NEW_ROWS
    """Which rows those are."""
    source: Any = field(default=None, compare=False)
    """The monitor, whose history `to_html` draws."""

    @cached_property
    def certificates(self) -> dict[str, Certificate]:
        """Made when first read, so that a report at every step stays cheap."""
        return {name: self._certificate(name, claim) for name, claim in self.claims.items()}

    def _certificate(self, name: str, claim: Bound | Certificate) -> Certificate:
        if isinstance(claim, Certificate):
            return claim
        n = self.n
        covers = claim.covers
        if self.vouched is not None:
            n = self.vouched
            covers += f", counting only predictions {self.scope}"
        return Certificate(
            name, self.row[name], n, self.delta, claim.anytime, covers, claim.assumes
        )

    @property
    def n(self) -> int:
        return int(self.row["n"])

    @property
    def empirical_risk(self) -> float:
        return float(self.row["empirical_risk"])

    def __getitem__(self, name: str) -> Certificate:
        return self.certificates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.certificates)

    def __len__(self) -> int:
        return len(self.certificates)

    @property
    def claim(self) -> str:
        """The anytime bound, in one sentence."""
        if not self.n:
            return "No row has been scored, so nothing is certified yet."
        what = f"average {self.loss}"
        bound = rounded_up(self.upper)
        if self.loss == "0-1 loss":
            what = "average error rate"
            bound = f"{rounded_up(100 * self.upper, digits=3)}%"
        rows = f"these {self.n:,} predictions"
        if self.vouched is not None:
            rows = f"the {self.vouched:,} predictions {self.scope}"
        return (
            f"With {100 - 100 * self.delta:.10g}% confidence, the {what} over {rows} is at most "
            f"{bound}."
        )

    @property
    def opening(self) -> list[str]:
        """The claim, and whatever it leaves out or a reader must know to judge it."""
        lines = [self.claim, *self.warnings]
        if pending := self.counts.get("pending"):
            covered = max(self.n - self.counts.get("unmatched", 0), 0)
            share = math.floor(1000 * covered / (covered + pending)) / 10
            line = (
                f"This covers {share:g}% of the predictions served; {pending:,} more are pending. "
                + self.advice
            )
            lines.insert(0 if share < 90 else 1, line.strip())
        if self.uncapped_mean is not None:
            lines.append(
                f"Losses capped at {self.loss_range[1]:g}: {self.counts['capped']:,}. The "
                "certificates cover the capped loss; the uncapped mean is "
                f"{self.uncapped_mean:.4g}."
            )
        return lines + [
            _CAVEATS[k].format(v) for k, v in self.counts.items() if v and k in _CAVEATS
        ]

    @property
    def remarks(self) -> list[str]:
        """What the certificates cover and assume, then the notes that apply."""
        return [*self._meanings(), *self._figures(), *self.notes]

    def to_html(self, path: str | os.PathLike[str] | None = None, *, verdicts: Any = ()) -> str:
        """One self-contained page for sign-off, with the ``verdicts`` of `RiskMonitor.gate`."""
        from riskcert.pages import sign_off

        return sign_off(self, path=path, verdicts=verdicts)

    def __getstate__(self) -> dict[str, Any]:
        shown = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "source"}
        return seal("report", shown | {"claims": self.certificates})

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("report", state, pickled=True) as saved:
            self.__dict__.update({f.name: saved[f.name] for f in fields(self) if f.name in saved})

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        low, high = self.loss_range
        summary = f"{self.n:,} rows scored; {self.loss}, from {low:g} to {high:g}"
        if self.n:
            summary += f"; empirical risk {self.empirical_risk:.4g}"
        rows = [["certificate", "risk at most", "delta", "holds"]]
        rows += [
            [c.name, rounded_up(c.upper), f"{c.delta:g}", holds(c.anytime)] for c in self.values()
        ]
        return "\n".join([*self.opening, "", summary]), rows, self.remarks

    def _meanings(self) -> Iterator[str]:
        groups: dict[tuple[str, str], list[str]] = {}
        for c in self.values():
            groups.setdefault((c.covers, c.assumes), []).append(c.name)
        for index, ((covers, assumes), names) in enumerate(groups.items()):
            subject = ", ".join(names)
            if index == 0 and len(names) > 2:
                subject = "All" if len(groups) == 1 else "All but those named below"
            yield f"{subject}: a bound on {covers}. Assumes that {assumes}."
        if len(self) == 1:
            return
        yield (
            "delta is the chance that one certificate is wrong. Choose which to use beforehand, as "
            "the smallest of several has no such guarantee. Watch or stop only on one that holds "
            "at all steps."
        )

    def _figures(self) -> Iterator[str]:
        for name, count in self.counts.items():
            if count and name not in (*_CAVEATS, "capped", "pending", "alarms"):
                yield _NOTES[name].format(count) if name in _NOTES else f"{name}: {count:,}."
        symbols = {
            "risk": "R_n",
            "second_moment": "V_n",
            "martingale": "M_n",
            "quadratic_variation": "[M]_n",
            "predictable_variation": "<M>_n",
            "weighted_variation": "S_n(a)",
        }
        values = self.row | {"risk": self.row.get("true_risk")}
        if self.n and "true_risk" in self.row:
            figures = (f"{symbol} = {values[name]:.4g}" for name, symbol in symbols.items())
            yield f"Exact, from the oracle: {', '.join(figures)}."
        elif self.n and "estimated_risk" in self.row:
            figures = (f"{s} ~ {values['estimated_' + name]:.4g}" for name, s in symbols.items())
            yield f"Estimates from a reference sample, used in no bound: {', '.join(figures)}."
