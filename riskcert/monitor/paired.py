"""Intervals on the differences in risk between models that see the same rows."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riskcert._numeric import Floats, check_delta, check_range, finite
from riskcert.bounds.base import FRESH_ROWS
from riskcert.monitor import notes
from riskcert.monitor.columns import Columns, Table
from riskcert.monitor.entries import UNKNOWN_LOSS
from riskcert.monitor.ledger import BLOCK
from riskcert.monitor.report import Printable, rounded_down, rounded_up
from riskcert.monitor.risk_monitor import RiskMonitor
from riskcert.monitor.views import Mark
from riskcert.sinks import Destinations, Logged
from riskcert.storage import opened, require, seal

UNDECIDED = "undecided"
_RECORDS = 60_000  # of history, shared among the pairs


@dataclass(frozen=True)
class Difference:
    """The average risk of ``first`` minus that of ``second``, and an interval for it.

    Attributes
    ----------
    first, second : str
        The two models.
    empirical, lower, upper : float
        The mean difference of their losses, and the ends of the interval.
    excess : float
        What a cap has taken off that mean.

    Examples
    --------
    >>> paired = PairedMonitor(["a", "b"])
    >>> paired.update_many([[0, 0], [0, 1]] * 100)
    >>> difference = paired.difference("a", "b")
    >>> difference.empirical, difference.verdict
    (-0.5, 'a')
    """

    first: str
    second: str
    empirical: float
    lower: float
    upper: float
    excess: float = 0.0

    def winner(self, margin: float) -> str:
        """As `PairedMonitor.verdict`. What a cap took off can undo a verdict, never make one."""
        if self.upper < -margin and self.upper + self.excess < -margin:
            return self.first
        is_refuted = self.lower > abs(margin) and self.lower + self.excess > abs(margin)
        return self.second if is_refuted else UNDECIDED

    @property
    def verdict(self) -> str:
        """The name of the one with the lower average risk, or ``"undecided"``."""
        return self.winner(0.0)


@dataclass(frozen=True, repr=False)
class PairedReport(Printable):
    """Every pair's difference at one step. It prints as text, and in a notebook as a table.

    Attributes
    ----------
    differences : list of Difference
        One for each pair.
    n : int
        The rows that every model scored.
    delta : float
        The chance that any interval is ever wrong.
    notes : list of str
        What a reader must know about these rows.

    Examples
    --------
    >>> paired = PairedMonitor(["a", "b", "c"])
    >>> paired.update_many([[0, 1, 1], [0, 0, 0]] * 100)
    >>> [difference.verdict for difference in paired.report().differences]
    ['a', 'a', 'undecided']
    """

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

    Parameters
    ----------
    names
        One for each model.
    delta
        The chance that any interval is ever wrong.
    loss_range, log, every
        As for `RiskMonitor`.

    Attributes
    ----------
    pending : int
        Served rows that the intervals do not cover.
    notes, advice : dict
        As for `RiskMonitor`.

    Examples
    --------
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
        titles = [f"{first} - {second}" for first, second in itertools.combinations(self.names, 2)]
        columns = Counter(title + end for title in titles for end in ("", " lower", " upper"))
        if (column := columns.most_common(1)[0])[1] > 1:
            raise ValueError(
                f"These names would give two columns called {column[0]!r}; rename one."
            )
        low, high = check_range(loss_range)
        # The lower end for (a, b) is the upper bound for (b, a), negated.
        pairs = list(itertools.permutations(self.names, 2))
        history = min(max(_RECORDS // len(pairs), 200), 10_000)
        span = low - high, high - low
        monitors = [
            RiskMonitor(delta / len(pairs), span, "anytime", history=history) for _ in pairs
        ]
        self._build((low, high), monitors)
        self._attach(Destinations.checked(log), every)

    def _build(self, loss_range: tuple[float, float], monitors: list[RiskMonitor]) -> None:
        self._scale, self.loss_range = Columns({}, self.delta, loss_range), loss_range
        self._monitors = dict(zip(itertools.permutations(self.names, 2), monitors, strict=True))
        self._any, self.pending, self.loss_name = monitors[-1], 0, "loss"
        self._excess: Any = Counter()
        """By model, the total that a cap has taken off its losses."""
        self.notes: dict[str, str] = {}
        self.advice: dict[str, str] = {}

    @property
    def n(self) -> int:
        """The number of rows scored."""
        return self._any.n

    def update(self, losses: Sequence[float | None]) -> None:
        """Record one row: a loss for each name, or ``None`` where it will never be known."""
        low, high = self.loss_range
        if len(losses) != len(self.names):
            raise ValueError(f"Give one loss for each of {self.names}; got {losses!r}.")
        for loss in losses:
            if loss is not None and not low <= self._scale.number(loss, self.n) <= high:
                raise self._scale.refusal(loss, self.n)
        self.record([None if loss is None else float(loss) for loss in losses])

    def record(self, losses: Sequence[float | None], mark: Mark | None = None) -> None:
        """`update` for losses that may be above a cap, with a replay guard's mark."""
        with self.lock:
            high = self.loss_range[1]
            if any(loss is not None and loss > high for loss in losses):
                for name, loss in zip(self.names, losses, strict=True):
                    self._excess[name] += max((loss or 0.0) - high, 0.0)
                losses = [loss if loss is None else min(loss, high) for loss in losses]
            pairs = itertools.permutations(losses, 2)
            for (mine, theirs), monitor in zip(pairs, self._monitors.values(), strict=True):
                monitor.record(
                    UNKNOWN_LOSS if mine is None or theirs is None else mine - theirs, mark
                )
            if self._book is not None:
                self._book.tick(self, self.n)

    def update_many(self, losses: ArrayLike) -> None:
        """Record rows of known losses, with one column for each name."""
        table = np.asarray(losses)
        if table.ndim != 2 or table.shape[1] != len(self.names):
            raise ValueError(f"Give one column for each of {self.names}; got shape {table.shape}.")
        for column in table.T:
            self._scale.numbers(column, self.n)
        self.record_many(table.astype(float))

    def record_many(self, table: Floats, mark: Mark | None = None) -> None:
        """`record` for rows of known losses that share a mark."""
        with self.lock:
            excess = np.maximum(table - self.loss_range[1], 0.0).sum(axis=0).tolist()
            self._excess.update(dict(zip(self.names, excess, strict=True)))
            table = np.minimum(table, self.loss_range[1])
            for start in range(0, len(table), BLOCK):
                pairs = itertools.permutations(table[start : start + BLOCK].T, 2)
                for (mine, theirs), monitor in zip(pairs, self._monitors.values(), strict=True):
                    monitor.record_many(mine - theirs, mark)
                if self._book is not None:
                    self._book.tick(self, self.n)

    def difference(self, first: str, second: str) -> Difference:
        """The average risk of ``first`` minus that of ``second``, with its interval."""
        if (first, second) not in self._monitors:
            raise ValueError(f"Name two different models of {self.names}; got {first, second}.")
        forward, back = self._monitors[first, second], self._monitors[second, first]
        with self.lock:
            empirical = (forward.empirical_risk - back.empirical_risk) / 2 if self.n else math.nan
            excess = (self._excess[first] - self._excess[second]) / max(self.n, 1)
            return Difference(first, second, empirical, -back.upper, forward.upper, excess)

    def interval(self, first: str, second: str) -> tuple[float, float]:
        """An anytime interval for the average risk of ``first`` minus that of ``second``."""
        difference = self.difference(first, second)
        return difference.lower, difference.upper

    def verdict(self, first: str, second: str, *, margin: float = 0.0) -> str:
        """The name of the one with the lower average risk so far, or ``"undecided"``.

        With ``margin=0.01`` it must be better by 0.01. With ``margin=-0.01`` the verdict is
        ``first`` if that is not worse than ``second`` by more than 0.01, and ``second`` if it is.
        """
        return self.difference(first, second).winner(finite("margin", margin))

    @property
    def best(self) -> str | None:
        """The model that has been shown to beat all others, if there is one."""
        for name in self.names:
            if all(self.verdict(name, other) == name for other in self.names if other != name):
                return name
        return None

    def _merged(self, method: str, *arguments: int) -> dict[str, Any]:
        with self.lock:
            parts = {pair: getattr(m, method)(*arguments) for pair, m in self._monitors.items()}
        merged = {"n": next(iter(parts.values()))["n"]}
        for first, second in itertools.combinations(self.names, 2):
            forward, back, name = parts[first, second], parts[second, first], f"{first} - {second}"
            merged[name] = (forward["empirical_risk"] - back["empirical_risk"]) / 2
            merged[f"{name} lower"], merged[f"{name} upper"] = -back["anytime"], forward["anytime"]
        return merged

    def row(self) -> dict[str, Any]:
        """The last step's record, by column."""
        return self._merged("row")

    def rows(self, after: int) -> Table:
        return self._merged("rows", after)

    def history(self) -> Table:
        """Past records: each pair's empirical difference and the two ends of its interval."""
        self._write_due()
        return self._merged("history")

    def replay_note(self) -> str | None:
        """If repeats matter to an interval, which rows the intervals rest on and what to do."""
        for monitor in self._monitors.values():
            if monitor.repeats_matter:
                return notes.rests_on(monitor, "each interval") + " " + notes.advice(self, "replay")
        return None

    def report(self) -> PairedReport:
        """Every pair's difference, interval and verdict."""
        with self.lock:
            self._write_due()
            remarks = [*filter(None, [self.replay_note()]), *self.notes.values()]
            if unknown := max(m.counts.get("unknown", 0) for m in self._monitors.values()):
                remarks.append(f"Rows with an unknown loss, which widen both ends: {unknown:,}.")
            if capped := {name: total / self.n for name, total in self._excess.items() if total}:
                means = ", ".join(f"{mean:.4g} for {name}" for name, mean in capped.items())
                remarks.append(
                    f"The intervals cover the capped loss. The cap took off a mean of {means}, "
                    "which the verdicts allow for."
                )
            if self.pending:
                remarks.insert(0, f"Served rows that are not covered yet: {self.pending:,}.")
            differences = [self.difference(*pair) for pair in itertools.combinations(self.names, 2)]
            return PairedReport(differences, self.n, self.delta, remarks)

    def log_parameters(self) -> dict[str, Any]:
        return {"delta": self.delta, "loss": self.loss_name}

    def __getstate__(self) -> dict[str, Any]:
        with self.lock:
            settings = {"names": self.names, "delta": self.delta, "loss_range": self.loss_range}
            words: dict[str, Any] = {
                "notes": self.notes,
                "advice": self.advice,
                "pending": self.pending,
            }
            words |= {"loss_name": self.loss_name, "excess": dict(self._excess)}
            logs = {"logs": self._log_state(), "destinations": self._destinations}
            monitors = [monitor.to_dict() for monitor in self._monitors.values()]
        return seal("paired monitor", settings | words | logs | {"monitors": monitors})

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("paired monitor", state, pickled=True) as saved:
            self.names, self.delta, count = saved["names"], saved["delta"], len(saved["names"])
            require(len(saved["monitors"]) == count * (count - 1), "a pair is missing")
            self._build(saved["loss_range"], list(map(RiskMonitor.from_dict, saved["monitors"])))
            self.notes, self.advice, self.pending = (
                saved["notes"],
                saved["advice"],
                saved["pending"],
            )
            self.loss_name, self._excess = saved["loss_name"], Counter(saved["excess"])
            self._attach(saved["destinations"], saved["logs"]["every"], saved["logs"]["files"])
