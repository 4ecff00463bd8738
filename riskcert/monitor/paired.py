"""Intervals on the differences in risk between models that see the same rows."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert._numeric import check_delta, check_range
from riskcert.bounds.base import FRESH_ROWS
from riskcert.monitor.columns import Columns, Table
from riskcert.monitor.ledger import BLOCK, UNKNOWN
from riskcert.monitor.logs import Destinations, Logged
from riskcert.monitor.report import Printable, rounded_down, rounded_up
from riskcert.monitor.risk_monitor import RiskMonitor

UNDECIDED = "undecided"


@dataclass(frozen=True)
class Difference:
    """The average risk of ``first`` minus that of ``second``, and an interval for it."""

    first: str
    second: str
    empirical: float
    lower: float
    upper: float

    @property
    def verdict(self) -> str:
        """The name of the one with the lower average risk, or ``"undecided"``."""
        return self.first if self.upper < 0 else self.second if self.lower > 0 else UNDECIDED


@dataclass(frozen=True, repr=False)
class PairedReport(Printable):
    """Every pair's difference at one step."""

    differences: list[Difference]
    n: int
    delta: float
    notes: list[str]

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        rows = [["difference", "empirical", "at least", "at most", "lower risk"]]
        for d in self.differences:
            figures = f"{d.empirical:.4g}", rounded_down(d.lower), rounded_up(d.upper)
            rows.append([f"{d.first} - {d.second}", *figures, d.verdict])
        meaning = (
            "Each interval covers a difference in average risk over the models that made the "
            f"predictions, not between the last models. The chance that any is ever wrong is at "
            f"most {self.delta:g}. Assumes that {FRESH_ROWS}."
        )
        return f"{self.n:,} rows scored by every model", rows, [meaning, *self.notes]


class PairedMonitor(Logged):
    """Takes each row's loss under every model. One ``delta`` covers all pairs and all steps.

    >>> paired = PairedMonitor(["tree", "linear"])
    >>> paired.update_many([[0, 0], [0, 1], [1, 1], [0, 0]] * 100)
    >>> paired.verdict("tree", "linear")
    'tree'
    """

    def __init__(
        self,
        names: Sequence[str],
        delta: float = 0.05,
        loss_range: tuple[float, float] = (0, 1),
        *,
        log: Any = None,
        every: int | None = None,
    ) -> None:
        self.names, self.delta = [str(name) for name in names], check_delta(delta)
        if len(set(self.names) - {UNDECIDED}) < max(len(self.names), 2):
            raise ValueError(f"Give two or more distinct names, none {UNDECIDED!r}; got {names}.")
        self.loss_range = low, high = check_range(loss_range)
        self._scale = Columns({}, delta, self.loss_range)
        # The lower end for (a, b) is the upper bound for (b, a), negated.
        pairs = list(itertools.permutations(self.names, 2))
        self._monitors = {
            pair: RiskMonitor(delta / len(pairs), (low - high, high - low), "anytime")
            for pair in pairs
        }
        self._any = self._monitors[pairs[0]]
        self.notes: dict[str, str] = {}
        self._attach(Destinations.checked(log), every)

    @property
    def n(self) -> int:
        return self._any.n

    def update(self, losses: Sequence[float | None]) -> None:
        """Record one row: a loss for each name, or ``None`` where it will never be known."""
        low, high = self.loss_range
        if len(losses) != len(self.names):
            raise ValueError(f"Give one loss for each of {self.names}; got {losses!r}.")
        by_name = dict(zip(self.names, losses, strict=True))
        for loss in losses:
            if loss is not None and not low <= self._scale.number(loss, self.n) <= high:
                raise self._scale.refusal(loss, self.n)
        for (first, second), monitor in self._monitors.items():
            mine, theirs = by_name[first], by_name[second]
            if mine is None or theirs is None:
                monitor.update_unknown()
            else:
                monitor.update(float(mine) - float(theirs))
        if self._book is not None:
            self._book.tick(self, self.n)

    def update_many(self, losses: ArrayLike) -> None:
        """Record rows of known losses, with one column for each name."""
        table = np.asarray(losses)
        if table.ndim != 2 or table.shape[1] != len(self.names):
            raise ValueError(f"Give one column for each of {self.names}; got shape {table.shape}.")
        for column in table.T:
            self._scale.rescale(column, self.n)
        by_name = dict(zip(self.names, table.T.astype(float), strict=True))
        for start in range(0, len(table), BLOCK):
            piece = slice(start, start + BLOCK)
            for (first, second), monitor in self._monitors.items():
                monitor.update_many(by_name[first][piece] - by_name[second][piece])
            if self._book is not None:
                self._book.tick(self, self.n)

    def rewind(self, n: int) -> None:
        """As `RiskMonitor.rewind`."""
        for monitor in self._monitors.values():
            monitor.rewind(n)
        if self._book is not None:
            self._book.rewind(self)

    def difference(self, first: str, second: str) -> Difference:
        if (first, second) not in self._monitors:
            raise ValueError(f"Name two different models of {self.names}; got {first, second}.")
        forward, back = self._monitors[first, second], self._monitors[second, first]
        empirical = (forward.empirical_risk - back.empirical_risk) / 2 if self.n else math.nan
        return Difference(first, second, empirical, -back.upper, forward.upper)

    def interval(self, first: str, second: str) -> tuple[float, float]:
        """An anytime interval for the average risk of ``first`` minus that of ``second``."""
        difference = self.difference(first, second)
        return difference.lower, difference.upper

    def verdict(self, first: str, second: str) -> str:
        """The name of the one with the lower average risk so far, or ``"undecided"``."""
        return self.difference(first, second).verdict

    @property
    def best(self) -> str | None:
        """The model that has been shown to beat all others, if there is one."""
        unproven = {first for (first, _), monitor in self._monitors.items() if monitor.upper >= 0}
        return next((name for name in self.names if name not in unproven), None)

    def _merged(self, method: str, *arguments: int) -> dict[str, Any]:
        parts = {pair: getattr(m, method)(*arguments) for pair, m in self._monitors.items()}
        merged = {"n": next(iter(parts.values()))["n"]}
        for first, second in itertools.combinations(self.names, 2):
            forward, back, name = parts[first, second], parts[second, first], f"{first} - {second}"
            merged[name] = (forward["empirical_risk"] - back["empirical_risk"]) / 2
            merged[f"{name} lower"], merged[f"{name} upper"] = -back["anytime"], forward["anytime"]
        return merged

    def row(self) -> dict[str, Any]:
        return self._merged("row")

    def rows(self, after: int) -> Table:
        return self._merged("rows", after)

    def history(self) -> Table:
        """Past rows: each pair's empirical difference and the two ends of its interval."""
        self._write_due()
        return self._merged("history")

    def report(self) -> PairedReport:
        self._write_due()
        notes = list(self.notes.values())
        if unknown := max(m.counts.get(UNKNOWN, 0) for m in self._monitors.values()):
            notes.append(f"Rows with an unknown loss, which widen both ends: {unknown:,}.")
        pairs = itertools.combinations(self.names, 2)
        return PairedReport([self.difference(*pair) for pair in pairs], self.n, self.delta, notes)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_book": self._log_state(), "_scale": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._scale = Columns({}, self.delta, self.loss_range)
        self._attach(self._destinations, self._every, state["_book"]["files"])
