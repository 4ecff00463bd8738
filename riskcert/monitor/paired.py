"""Intervals on the differences in risk between models that see the same rows.

The difference of two losses on one row is itself a loss, so each ordered pair of models has a
`RiskMonitor` of it. The lower end for (a, b) is the upper bound for (b, a), negated.
"""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from riskcert._numeric import Numeric, at_most, check_delta, where
from riskcert._printing import Printable, rounded_down, rounded_up
from riskcert.bounds.base import FRESH_ROWS
from riskcert.judging import UNDECIDED, Account, Accounted, Evidence, Requirement, mean_allowing
from riskcert.judging.winner import Winner, best_of, winner
from riskcert.monitor import gate, notes, pairs
from riskcert.monitor.columns import Columns, Table
from riskcert.monitor.entries import UNKNOWN_LOSS
from riskcert.monitor.ledger import BLOCK
from riskcert.monitor.risk_monitor import RiskMonitor
from riskcert.monitor.views import FIRST, Column, Marks
from riskcert.sinks import Destinations, Logged
from riskcert.storage import opened, require, seal

_RECORDS = 60_000  # of history, shared among the pairs
_ENDLESS = 1e290  # a greater excess is counted and not summed, so that it can be taken out again


@dataclass(frozen=True)
class Difference(pairs.SavedFields, kind="difference"):
    """The average risk of ``first`` minus that of ``second``, and an interval for it.

    Attributes
    ----------
    first, second : str
        The two models.
    empirical, lower, upper : float
        The mean difference of their losses, and the ends of the interval.
    excess : float
        What a cap has taken off that mean.
    verdict : str
        As `PairedMonitor.verdict` gives it.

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
    verdict: str = UNDECIDED


@dataclass(frozen=True, repr=False)
class PairedReport(Printable, pairs.SavedFields, kind="paired report"):
    """Every pair's difference at one step. It prints as text, and in a notebook as a table.

    Attributes
    ----------
    differences : list of Difference
        One for each pair.
    n : int
        The rows that every model scored.
    delta : float
        The chance that any interval is ever wrong.
    warnings, notes : list of str
        What the intervals leave out; and what else a reader must know about these rows.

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
    warnings: Sequence[str] = ()
    held_out: str = ""
    source: Any = field(default=None, compare=False)

    def to_html(self, path: str | os.PathLike[str] | None = None, *, verdicts: Any = ()) -> str:
        """One self-contained page for sign-off, with each ``verdict(...).decision`` given."""
        from riskcert.pages import sign_off

        return sign_off(self, path=path, verdicts=verdicts)

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        rows = [["difference", "empirical", "at least", "at most", "lower risk"]]
        verdicts = []
        for each in self.differences:
            title = f"{each.first} - {each.second}"
            ends = rounded_down(each.lower), rounded_up(each.upper)
            rows.append([title, f"{each.empirical:.4g}", *ends, each.verdict])
            verdicts.append((title, each.verdict))
        meaning = (
            "Each interval covers a difference in average risk over the models that made the "
            f"predictions, not between the last models. The chance that any is ever wrong is at "
            f"most {self.delta:g}. Assumes that {FRESH_ROWS}."
        )
        if self.held_out:
            meaning = pairs.held_out_meaning("risks", self.delta, self.held_out)
        heading = [pairs.size_of(self.n, self.held_out), *self.warnings]
        return "\n".join(heading), rows, [meaning, *self.notes, *pairs.reasons_against(verdicts)]


def _sum(values: Numeric) -> float:
    return float(values.sum() if isinstance(values, np.ndarray) else values)


class PairedMonitor(Logged, Accounted):
    """Takes each row's loss under every model. One ``delta`` covers all pairs and all steps.

    Parameters
    ----------
    names
        One for each model.
    delta
        The chance that any interval is ever wrong.
    loss_range, any_order, in_time_order, log, every
        As for `RiskMonitor`.
    history
        Whether to keep records for `history`.

    Attributes
    ----------
    account : Account
        The rows that were not scored, and the caveats. Every verdict allows for them.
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
        any_order: bool = False,
        in_time_order: bool = True,
        history: bool = True,
        log: Any = None,
        every: int | None = None,
    ) -> None:
        self._start(pairs.check_names(names), check_delta(delta), loss_range)
        _check_columns(self.names)
        count = len(self.names) * (len(self.names) - 1)
        options: dict[str, Any] = {
            "any_order": any_order,
            "in_time_order": in_time_order,
            "history": min(max(_RECORDS // count, 200), 10_000) if history else False,
        }
        share = self.delta / count
        monitors = [RiskMonitor(share, self._span, "anytime", **options) for _ in range(count)]
        self._hold(monitors, Account())
        self._attach(Destinations.checked(log), every)

    def __repr__(self) -> str:
        return f"PairedMonitor({self.names}, n={self.n:,}, delta={self.delta:g})"

    def _start(self, names: list[str], delta: float, loss_range: tuple[float, float]) -> None:
        self.names = names
        self.delta = delta
        self._scale = Columns({}, delta, loss_range)
        self.loss_range = self._scale.loss_range
        self._span = -self._scale.width, self._scale.width
        self.loss_name = "loss"
        self.held_out = ""
        """For finished models on a fixed set: ``"rows"``, or ``"groups"`` if each row is one."""
        self.notes: dict[str, str] = {}
        self.advice: dict[str, str] = {}
        self._gaps: Counter[str] = Counter()
        """Rows with an ``unknown`` loss, and others that ``failed`` under some model."""
        self._excess: Any = Counter()
        """By model, the total that a cap has taken off its losses; and how many were endless."""
        self._endless: Counter[str] = Counter()

    def _hold(self, monitors: list[RiskMonitor], account: Account) -> None:
        self._monitors = dict(zip(itertools.permutations(self.names, 2), monitors, strict=True))
        self._positions = [
            (self.names.index(first), self.names.index(second), monitor)
            for (first, second), monitor in self._monitors.items()
        ]
        self._any = monitors[-1]
        self.share(self.lock, account)

    def share(self, lock: Any, account: Account) -> None:
        """From now on use this lock and this account, which a comparison's scorecard has too."""
        super().share(lock, account)
        for monitor in self._monitors.values():
            monitor.share(lock, account)

    # Taking rows

    def update(self, losses: Any) -> None:
        """Record one row: each model's loss, by name or in order; ``None`` if it is unknown."""
        losses = pairs.by_name(losses, self.names) or losses
        if len(losses) != len(self.names):
            raise ValueError(f"Give one loss for each of {self.names}; got {losses!r}.")
        self._record_row(list(map(self._raw, losses)), None)

    def _raw(self, loss: Any) -> float:
        if loss is None:
            return UNKNOWN_LOSS
        number = loss if type(loss) is float else self._scale.number(loss, self._any.ledger.n)
        if not self._scale.low <= number <= self._scale.high:
            raise self._scale.refusal(loss, self.n)
        return number

    def update_many(self, losses: Any) -> None:
        """Record rows of known losses: all of them or, if one is refused, none.

        The columns of a frame or a dict go by their names, and those of an array in order.
        """
        columns = pairs.by_name(losses, self.names)
        if columns is None:
            if isinstance(losses, list | tuple):
                losses = [pairs.by_name(row, self.names) or row for row in losses]
            table = np.asanyarray(losses)
            if table.ndim != 2 or table.shape[1] != len(self.names):
                raise ValueError(f"Give one column for each of {self.names}; got {table.shape}.")
            columns = list(table.T)
        columns = [self._scale.numbers(column, self.n) for column in columns]
        if len(set(map(len, columns))) > 1:
            raise ValueError(f"The columns differ in length: {list(map(len, columns))}.")
        self.record_many(np.column_stack(columns))

    def record_many(self, table: Any, marks: Marks | None = None) -> None:
        """Record raw losses, rows by models, as `RiskMonitor.record_many` takes them."""
        if len(table) == 1:
            return self._record_row(list(map(float, table[0])), marks)
        self._check_open()
        with self.lock:
            table = np.asarray(table, float)
            for start in range(0, len(table), BLOCK):
                rows = slice(start, start + BLOCK)
                self._record(list(table[rows].T), marks and marks.take(rows))

    def _record_row(self, raw: list[float], marks: Marks | None) -> None:
        self._check_open()
        low, high = self.loss_range
        with self.lock:
            for loss in raw:
                if not low <= loss <= high:
                    return self._record(raw, marks)
            for a, b, monitor in self._positions:
                monitor.record_in_range(raw[a] - raw[b], marks)
            if self._schedule is not None:
                self._schedule.tick(self, self.n)

    def _record(self, raw: list[Numeric], marks: Marks | None) -> None:
        """Each model's raw loss is a number, or a column."""
        self._tally(raw, 1)
        for monitor, differences in self._differences(raw):
            monitor.record_many(differences, marks)
        if self._schedule is not None:
            self._schedule.tick(self, self.n)

    def _differences(self, raw: list[Numeric]) -> Iterator[tuple[RiskMonitor, Column]]:
        low, high = self.loss_range
        unknown = [each == UNKNOWN_LOSS for each in raw]
        # A failed prediction is NaN, which becomes the worst loss.
        losses = [where(u, low, at_most(each, high)) for u, each in zip(unknown, raw, strict=True)]
        for a, b, monitor in self._positions:
            values = where(unknown[a] | unknown[b], UNKNOWN_LOSS, losses[a] - losses[b])
            yield monitor, [values] if type(values) is float else values

    def _tally(self, raw: list[Numeric], sign: int) -> None:
        """Count what the differences do not show; or take it out again, if ``sign`` is -1."""
        high = self._scale.high
        unknown = failed = False
        for name, each in zip(self.names, raw, strict=True):
            unknown = unknown | (each == UNKNOWN_LOSS)
            failed = failed | (each != each)
            if _sum(each > high):
                is_summed = (each > high) & (each <= _ENDLESS)
                self._excess[name] += sign * _sum(where(is_summed, each - high, 0.0))
                self._endless[name] += sign * int(_sum(each > _ENDLESS))
        self._gaps["unknown"] += sign * int(_sum(unknown))
        self._gaps["failed"] += sign * int(_sum(where(unknown, False, failed)))

    def can_correct(self, marks: Marks | None = None) -> bool:
        """Whether `correct_many` takes rows that were recorded with these marks."""
        return self._any.can_correct(marks)

    def correct_many(
        self, old_table: Any, new_table: Any, marks: Marks | None = None, *, rows: Any = None
    ) -> bool:
        """Replace recorded raw losses, as `RiskMonitor.correct_many` does."""
        self._check_open()
        old = np.asarray(old_table, float)
        new = np.asarray(new_table, float)
        if old.shape != new.shape or old.shape[1:] != (len(self.names),):
            raise ValueError(
                f"Give the old and the new losses of each of {self.names}; got tables of the "
                f"shapes {old.shape} and {new.shape}."
            )
        with self.lock:
            if not self.can_correct(marks):
                return False
            changes = self._differences(list(old.T)), self._differences(list(new.T))
            for (monitor, before), (_, after) in zip(*changes, strict=True):
                monitor.correct_many(before, after, marks, rows=rows)
            self._tally(list(old.T), -1)
            self._tally(list(new.T), 1)
            return True

    def close_set(
        self, units: str, vouched: "PairedMonitor | None", excess: Mapping[str, float]
    ) -> None:
        """Take the rows or groups so far as a whole held-out set, and no more.

        The intervals also hold for the rows of ``vouched``, which no model has met. ``excess`` is
        the total that a cap took off each model's losses.
        """
        self.held_out = units
        for name, total in excess.items():
            self._excess[name] = min(total, _ENDLESS)
            self._endless[name] = int(total > _ENDLESS)
        if vouched is not None:
            for pair, monitor in self._monitors.items():
                monitor.views = pairs.only_first(vouched._monitors[pair].ledger)

    def _check_open(self) -> None:
        if self.held_out:
            raise ValueError("A held-out monitor is read-only. To go on, use a new PairedMonitor.")

    def wait(self) -> None:
        """Keep the logs moving while n stays put."""
        if self._schedule is not None:
            with self.lock:
                self._schedule.waiting(self)

    # Reading

    @property
    def n(self) -> int:
        """The number of rows scored."""
        return self._any.n

    @property
    def counts(self) -> dict[str, int]:
        """Named counts of rows: ``pending``, ``rejected``, ``unknown``, ``corrected`` and so on."""
        with self.lock:
            return pairs.counts_of(self.account, self._gaps)

    @property
    def states(self) -> dict[str, int]:
        """The rows in each state. They add up to all that were served or handed over."""
        with self.lock:
            return self.account.states(self.n, self._gaps["failed"], self._gaps["unknown"], 0)

    def interval(self, first: str, second: str) -> tuple[float, float]:
        """An anytime interval for the average risk of ``first`` minus that of ``second``."""
        first, second = pairs.check_pair(self.names, first, second)
        with self.lock:
            return -self._monitors[second, first].upper, self._monitors[first, second].upper

    def _empirical(self, first: str, second: str) -> float:
        """An unknown loss is at its worst in both monitors, and so cancels."""
        forward = self._monitors[first, second].empirical_risk
        return (forward - self._monitors[second, first].empirical_risk) / 2

    def _mean_excess(self, name: str, rows: float) -> float:
        return math.inf if self._endless[name] else float(self._excess[name]) / max(rows, 1)

    def _evidence(self, first: str, second: str, requirement: Requirement) -> Evidence:
        lower, upper = self.interval(first, second)
        # Repeats must not dilute what is left out, any more than rows that were predicted afresh.
        vouched = min([self.n, *(view.rows for view in self._any.views.in_play.values())])
        rows = min(self.n, vouched + self.account.left_out().unserved)
        excess = self._mean_excess(first, vouched) - self._mean_excess(second, vouched)
        ends = lower + min(excess, 0.0), upper + max(excess, 0.0)
        allowing = partial(mean_allowing, *ends, rows, self._span)

        limit = requirement.target
        better, worse = first, second
        if requirement.is_floor:
            limit = -limit
            better, worse = second, first
        subject = f"the risk of {better} minus that of {worse}"
        doubts = partial(gate.latest_rows, self._monitors[better, worse], limit, subject)
        value = self._empirical(first, second)
        return Evidence(self.n, value, lower, upper, allowing, excess, doubts)

    def verdict(
        self, first: str, second: str, *, margin: float = 0.0, pending: bool = True
    ) -> Winner:
        """The name of the one with the lower average risk so far, or ``"undecided"``.

        With ``margin=0.01`` it must be better by 0.01. With ``margin=-0.01`` the verdict is
        ``first`` if that is not worse than ``second`` by more than 0.01, and ``second`` if it is.
        With ``pending=False``, rows that wait for their labels are not allowed for.
        """
        pair = pairs.check_pair(self.names, first, second)
        with self.lock:
            evidence = partial(self._evidence, *pair)
            return winner(pair, evidence, self.account, margin=margin, pending=pending)

    @property
    def best(self) -> str | None:
        """The model that has been shown to beat all others, if there is one."""

        def verdict(first: str, second: str) -> str:
            # This is read at every step, and the bound alone is far cheaper than a ruling.
            may_win = self._monitors[first, second].upper < 0
            return self.verdict(first, second) if may_win else UNDECIDED

        with self.lock:
            return best_of(self.names, verdict)

    def difference(self, first: str, second: str) -> Difference:
        """The average risk of ``first`` minus that of ``second``, with its interval."""
        pair = first, second = pairs.check_pair(self.names, first, second)
        with self.lock:
            excess = self._mean_excess(first, self.n) - self._mean_excess(second, self.n)
            figures = self._empirical(*pair), *self.interval(*pair), excess
            return Difference(first, second, *figures, self.verdict(*pair))

    def _records(self, method: str, *arguments: int) -> dict[str, Any]:
        with self.lock:
            parts = {pair: getattr(m, method)(*arguments) for pair, m in self._monitors.items()}
        records = {"n": next(iter(parts.values()))["n"]}
        for first, second in itertools.combinations(self.names, 2):
            forward = parts[first, second]
            back = parts[second, first]
            title = f"{first} - {second}"
            records[title] = (forward["empirical_risk"] - back["empirical_risk"]) / 2
            records[f"{title} lower"] = -back["anytime"]
            records[f"{title} upper"] = forward["anytime"]
        return records

    def row(self) -> dict[str, Any]:
        """The last step's record, by column."""
        return self._records("row")

    def rows(self, after: int) -> Table:
        return self._records("rows", after)

    def history(self) -> Table:
        """Past records: each pair's empirical difference and the two ends of its interval."""
        self._write_due()
        return self._records("history")

    def replay_note(self) -> str | None:
        """If repeats matter to an interval, which rows the intervals rest on and what to do."""
        with self.lock:
            if self._any.views.findings.grouped:
                return None
            for monitor in self._monitors.values():
                if monitor.repeats_matter:
                    advice = notes.advice(self, "replay")
                    return f"{notes.rests_on(monitor, 'each interval')} {advice}"
        return None

    def _notes(self) -> Iterator[str]:
        views = self._any.views
        if views.findings.grouped:
            yield pairs.rests_on(FIRST, views.in_play[FIRST].n, views.findings)
        if replay := self.replay_note():
            yield replay
        yield from self.notes.values()
        yield from pairs.notes_on(self._gaps)
        capped = {name: self._mean_excess(name, self.n) for name in self.names}
        if means := ", ".join(f"{mean:.4g} for {name}" for name, mean in capped.items() if mean):
            yield (
                f"The intervals cover the capped loss. The cap took off a mean of {means}, which "
                "the verdicts allow for."
            )

    def report(self) -> PairedReport:
        """Every pair's difference, interval and verdict."""
        with self.lock:
            self._write_due()
            differences = [self.difference(*pair) for pair in itertools.combinations(self.names, 2)]
            words = list(self._notes()), list(pairs.warnings_of(self.account))
            return PairedReport(differences, self.n, self.delta, *words, self.held_out, self)

    def log_parameters(self) -> dict[str, Any]:
        return {"delta": self.delta, "loss": self.loss_name}

    # Merging and saving

    def _settings(self) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "delta": self.delta,
            "loss_range": list(self.loss_range),
            "loss_name": self.loss_name,
            "held_out": self.held_out,
        }

    @classmethod
    def merged(cls, parts: Sequence["PairedMonitor"]) -> Self:
        """One monitor from those of several workers or partitions, as `riskcert.merge` makes it."""
        # Copies, so that each part's pairs are all from one moment.
        copies = [cls.from_dict(part.to_dict(), log=None) for part in parts]
        pairs.check_alike([each._settings() for each in copies])
        whole = copies[0]
        monitors = [
            RiskMonitor.merged([each._monitors[pair] for each in copies])
            for pair in whole._monitors
        ]
        for each in copies[1:]:
            whole._gaps.update(each._gaps)
            whole._excess.update(each._excess)
            whole._endless.update(each._endless)
            whole.notes |= each.notes
        whole.notes.pop("target", None)
        # A part that ended before a pending row has had that row added, as an unknown loss.
        whole._gaps["unknown"] += monitors[0].n - sum(each.n for each in copies)
        whole._hold(monitors, monitors[0].account)
        return whole

    def to_dict(self) -> dict[str, Any]:
        """The whole state in a versioned form that ``json.dumps`` accepts."""
        with self.lock:
            state = {
                "notes": dict(self.notes),
                "advice": dict(self.advice),
                "account": self.account.to_state(),
                "gaps": dict(self._gaps),
                "excess": dict(self._excess),
                "endless": dict(self._endless),
                "logs": self._log_state(),
                "monitors": [monitor.to_dict() for monitor in self._monitors.values()],
            }
        return seal("paired monitor", self._settings() | state)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], *, log: Any = ...) -> Self:
        """Go on exactly where `to_dict` left off. ``log`` is as for `RiskMonitor.from_dict`."""
        paired = cls.__new__(cls)
        with opened("paired monitor", saved) as state:
            own = [mark["asked"] for mark in state["logs"]["files"]]
            paired._load(state, Destinations.of(own if log is ... else log))
        return paired

    def _load(self, saved: Mapping[str, Any], destinations: Destinations) -> None:
        self._start(saved["names"], saved["delta"], saved["loss_range"])
        monitors = [RiskMonitor.from_dict(each) for each in saved["monitors"]]
        require(len(monitors) == len(self.names) * (len(self.names) - 1), "a pair is missing")
        require(len({monitor.n for monitor in monitors}) == 1, "its pairs differ in their rows")
        self._hold(monitors, Account.from_state(saved["account"]))
        self.loss_name = saved["loss_name"]
        self.held_out = saved["held_out"]
        self.notes = dict(saved["notes"])
        self.advice = dict(saved["advice"])
        self._gaps.update(saved["gaps"])
        self._excess.update(saved["excess"])
        self._endless.update(saved["endless"])
        self._attach(destinations, saved["logs"]["every"], saved["logs"]["files"])

    def __getstate__(self) -> dict[str, Any]:
        return self.to_dict() | {"destinations": self._destinations}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("paired monitor", state, pickled=True) as saved:
            self._load(saved, saved["destinations"])


def _check_columns(names: list[str]) -> None:
    titles = [f"{first} - {second}" for first, second in itertools.combinations(names, 2)]
    columns = Counter(title + end for title in titles for end in ("", " lower", " upper"))
    for column, uses in columns.items():
        if uses > 1:
            raise ValueError(f"These names would give two columns called {column!r}; rename one.")
