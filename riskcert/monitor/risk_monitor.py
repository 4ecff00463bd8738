"""Losses in, certificates out."""

import math
import uuid
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riskcert._numeric import Floats
from riskcert.bounds.base import Bound, State
from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.catalogue import Selection, select
from riskcert.bounds.planes import planes
from riskcert.bounds.weighted import Weighted
from riskcert.monitor import entries, notes, saving
from riskcert.monitor.columns import LEAST, Columns, Table, Truth, excess, join, one_row, pick
from riskcert.monitor.entries import UNKNOWN_LOSS, BoundedLoss
from riskcert.monitor.gate import Gate
from riskcert.monitor.history import History, Length
from riskcert.monitor.ledger import Checkpoint, Ledger
from riskcert.monitor.report import Certificate, Report, rounded_up
from riskcert.monitor.views import FIRST, Mark, Views
from riskcert.sinks import Destinations, Logged


class RiskMonitor(Logged):
    """Certificates on the average risk behind a stream of bounded losses.

    Each loss must come from a prediction made before the model saw that row. Threads may update
    and read a monitor at once.

    Parameters
    ----------
    delta
        The chance that a one-sided bound is wrong.
    loss_range
        The least and the greatest loss that can occur.
    bounds
        `Bound` objects or their names; by default all six certificates on R_n.
    a
        The paper's a for (3.31) and (3.32), or ``"best"``.
    window
        Adds the column ``recent``: a bound on the average risk over this many last rows.
    tolerance, warm_up
        Adds the column ``alarm``: 1 once the risk has been shown to be above the tolerance, on the
        rows after the first ``warm_up``.
    min_probability
        If only some rows are labelled, the least chance that any row has of a label. Every row
        then comes with its ``probability``, and the certificate covers them all.
    history
        The most records that `history` keeps, or ``"all"``.
    log, every
        Where records are written, and every how many steps; see docs/logging.md.
    truth
        ``"exact"`` or ``"estimate"``, if `update_many` is given each row's risk by an oracle.
    extras
        Counts to show as columns of their own, by their names in `counts`.

    Attributes
    ----------
    pending : int
        Served predictions that the certificate does not cover.
    notes : dict
        Sentences for the report, by topic. Those whose topic starts with "!" go in its first lines.
    advice : dict
        By topic, words to use in place of the report's own advice.
    baselines : mapping
        What trivial models score on the same rows, by their description.
    runs : set of str
        Names for the runs of rows in this monitor, by which `riskcert.merge` finds an overlap.
    seeds : set of int
        The seeds that chose its labels, which merged parts must not share.

    Examples
    --------
    >>> monitor = RiskMonitor()
    >>> monitor.update_many([0, 1, 0, 0] * 250)
    >>> monitor
    RiskMonitor(n=1,000, empirical risk 0.25, anytime upper bound 0.2928 at delta=0.05)
    """

    def __init__(
        self,
        delta: float = 0.05,
        loss_range: tuple[float, float] = (0, 1),
        bounds: Selection = None,
        *,
        a: Choice = 1 / 3,
        window: int | None = None,
        tolerance: float | None = None,
        warm_up: int = 0,
        min_probability: float | Weighted | None = None,
        history: Length = 10_000,
        log: Any = None,
        every: int | None = None,
        truth: Truth = None,
        extras: Sequence[str] = (),
    ) -> None:
        chosen = select(bounds, a, window)
        if min_probability is not None:
            if truth is not None:
                raise ValueError("An oracle tracks M_n, which needs every row's label.")
            if not isinstance(min_probability, Weighted):
                min_probability = Weighted(min_probability, nonnegative=True)
            chosen, extras = {"anytime": min_probability}, (*extras, "labelled")
        settings = delta, loss_range, a, tolerance, warm_up, truth, tuple(extras)
        self._build(Columns(chosen, *settings), history)
        self._attach(Destinations.checked(log), every)

    @classmethod
    def for_loss(cls, loss: BoundedLoss, *, extras: Sequence[str] = (), **options: Any) -> Self:
        """A monitor with the name and range of one of `riskcert.losses`, to be fed by `record`."""
        extras = *extras, "pending", "no_prediction", "unknown"
        extras += ("capped", "uncapped_mean") if loss.capped else ()
        monitor = cls(loss_range=loss.range, extras=extras, **options)
        monitor.loss_name = loss.name
        return monitor

    def _build(self, columns: Columns, history: Length, start: Checkpoint | None = None) -> None:
        self._columns, self._history = columns, History(columns, history)
        self._ledger = Ledger(columns.rules, self._history.add, start)
        self._views: Views[Ledger] = Views()
        self._low, self._high, self._width = columns.low, columns.high, columns.width
        self._is_plain = not (columns.truth or columns.weighted or columns.any_order)
        self._only_appends = False
        """Whether `record` would have nothing more to do for a loss in the range."""
        self._deviation = planes(columns.delta, 0).deviation
        self._published: dict[str, Certificate] = {}
        self._counts: dict[str, int] = {}
        self.pending = self._noted_pending = 0
        self.waiting_for: tuple[float, float] | None = None
        """Under a label budget, the probability and the guess of the first pending row."""
        self.notes: dict[str, str] = {}
        self.advice: dict[str, str] = {}
        self.baselines: Mapping[str, float] = {}
        self.runs: set[str] = set()
        self.seeds: set[int] = set()
        self.loss_name = "loss"

    def update(self, loss: float | None, *, probability: float | None = None) -> None:
        """Record one loss. With ``min_probability``, ``None`` is a row that drew no label."""
        if type(loss) is not float:
            if loss is None and self._columns.weighted:
                return self.record(None, probability=probability)
            loss = self._columns.number(loss, self.n)
        if not self._low <= loss <= self._high:
            raise self._columns.refusal(loss, self.n)
        if self._only_appends and probability is None:
            with self.lock:
                block = self._ledger.block
                if len(block.losses) < block.capacity:
                    return block.losses.append((loss - self._low) / self._width)
        self.record(loss, None, probability)
        is_bare = self._is_plain and not self._columns.extras
        self._only_appends = is_bare and self._book is None and not self._views.in_play

    def update_unknown(self, *, probability: float | None = None) -> None:
        """Record a loss that will never be known: the worst for upper bounds, else the best."""
        self.record(UNKNOWN_LOSS, None, probability)

    def update_many(
        self,
        losses: ArrayLike | Iterable[float],
        *,
        probabilities: ArrayLike | None = None,
        risks: ArrayLike | None = None,
        second_moments: ArrayLike | None = None,
    ) -> None:
        """Record losses in order: all of them or, if one is refused, none.

        With ``min_probability``, NaN is a row that drew no label. ``risks`` and ``second_moments``
        are E[loss] and E[loss²] for each row, if ``truth`` is set.
        """
        weighted = self._columns.weighted is not None
        values = self._columns.numbers(losses, self.n, gaps=weighted)
        moments = None if risks is None or second_moments is None else (risks, second_moments)
        labelled = ~np.isnan(values) if weighted else None
        self.record_many(values, probabilities=probabilities, labelled=labelled, moments=moments)

    def record(
        self,
        raw: float | None,
        mark: Mark | None = None,
        probability: float | None = None,
        guess: float = 0.0,
    ) -> None:
        """`update` for a raw loss: above the range if capped, NaN if there was no prediction.

        ``mark`` is a replay guard's word on the row, and ``guess`` a label budget's.
        """
        with self.lock:
            ledger, views, amounts = self._ledger, self._views, None
            if self._is_plain and probability is None and self._low <= raw <= self._high:  # type: ignore[operator]
                value = (raw - self._low) / self._width  # type: ignore[operator]
            else:
                value, amounts = entries.one(self._columns, raw, probability, guess, ledger.n)
                if probability is not None and probability < ledger.block.levels.get(LEAST, 2):
                    ledger.set_level(LEAST, float(probability))
            if self.pending != self._noted_pending or not self.runs:
                self._begin()
            if mark is not None or views.in_play:
                for view in views.route_one(ledger, mark):
                    view.append(value, amounts)
            ledger.append(value, amounts)
            if views.in_play:
                for key in views.in_play.items():
                    ledger.note_view(key, key[1].n)
            if self._book is not None:
                self._book.tick(self, ledger.n)

    def record_many(
        self,
        raw: Floats,
        mark: Mark | None = None,
        *,
        probabilities: ArrayLike | None = None,
        labelled: Any = None,
        guesses: Any = 0.0,
        moments: tuple[Any, Any] | None = None,
    ) -> None:
        """`record` for rows that share a mark. Rows that are not ``labelled`` have no loss."""
        with self.lock:
            ledger, views, start = self._ledger, self._views, 0
            values, amounts, chances = entries.many(
                self._columns, raw, probabilities, labelled, guesses, moments, ledger.n
            )
            while start < len(values):
                self._begin()
                takers = views.route_one(ledger, mark)
                size = min(len(values) - start, *(each.room for each in (ledger, *takers)))
                piece = slice(start, start := start + size)
                if chances is not None:
                    self._note_least(chances[piece])
                for each in (*takers, ledger):
                    each.extend(values[piece], {name: v[piece] for name, v in amounts.items()})
                for key in views.in_play.items():
                    behind = np.arange(size - 1, -1, -1) if key[1] in takers and size > 1 else 0
                    ledger.note_view(key, key[1].n - behind, size)
                if self._book is not None:
                    self._book.tick(self, ledger.n)

    def _begin(self) -> None:
        if not self.runs:
            self.runs.add(uuid.uuid4().hex)
        if self.pending != self._noted_pending:
            self._ledger.set_level("pending", self.pending)
            self._noted_pending = self.pending

    def _note_least(self, chances: Floats) -> None:
        least = np.minimum.accumulate(np.r_[self._ledger.block.levels.get(LEAST, 2.0), chances])
        for row in np.flatnonzero(least[1:] < least[:-1]).tolist():
            self._ledger.set_level(LEAST, float(chances[row]), row)

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a named count in the report, such as ``"unscored"`` or ``"rejected"``."""
        with self.lock:
            self._counts[name] = self._counts.get(name, 0) + amount
            if name in self._columns.extras:
                self._ledger.set_level(name, self._counts[name])

    def publish(self, certificate: Certificate) -> None:
        """Show a certificate that is worked out elsewhere, from the next row on."""
        if self.n and certificate.name not in self._published:
            raise ValueError(f"The column {certificate.name!r} must exist before the first loss.")
        self._ledger.set_level(certificate.name, certificate.upper)
        self._published[certificate.name] = certificate

    def wait(self, alarm_at: int | None = None) -> None:
        """Keep the logs moving while n stays put. ``alarm_at`` fires the alarm ahead of step n."""
        if fires := alarm_at is not None and self.alarm_at is None:
            self._ledger.set_level("alarm_at", alarm_at)
        if self._book is not None:
            self._book.waiting(self, urgent=fires)

    @property
    def n(self) -> int:
        """The number of rows scored."""
        return self._ledger.n

    @property
    def delta(self) -> float:
        return self._columns.delta

    @property
    def loss_range(self) -> tuple[float, float]:
        return self._columns.loss_range

    @property
    def tolerance(self) -> float | None:
        return self._columns.tolerance

    @property
    def bounds(self) -> dict[str, Bound]:
        """The certificates, by column."""
        return dict(self._columns.bounds)

    def _ends(self, delta: float) -> tuple[float, float]:
        """The least lower and the greatest upper bound, over all rows and each view in play."""
        with self.lock:
            ledgers, columns = [self._ledger, *self._views.in_play.values()], self._columns
            if not all(each.n for each in ledgers):
                return self.loss_range
            frames, least = [each.now() for each in ledgers], self._ledger.block.levels.get(LEAST)
            lower = min(columns.lower(frame, delta, least) for frame in frames)
            return float(lower), float(max(columns.upper(frame, delta, least) for frame in frames))

    @property
    def empirical_risk(self) -> float:
        """R̂_n, the mean loss over all scored rows; NaN before any."""
        block = self._ledger.block
        done, _, partial = block.read("anytime")
        n = block.start.n + done
        return float(self._columns.in_units((block.start.total + partial) / n)) if n else math.nan

    @property
    def upper(self) -> float:
        """The anytime bound on R_n: safe to read at every step, and to stop on."""
        if not self._only_appends and (self._views.in_play or not self._is_plain):
            return self._ends(self.delta)[1]
        # `_ends` for the usual case. It needs no lock, as the block gives all of one step at once.
        block = self._ledger.block
        done, state, partial = block.latest()
        if not (n := block.start.n + done):
            return self._high
        value = (block.start.total + partial) / n + self._deviation(
            state[0], state[1], state[2]
        ) / n
        value = self._low + self._width * value
        return value if value < self._high else self._high

    @property
    def unguarded_upper(self) -> float:
        """`upper` over all rows, as if none were a repeat."""
        with self.lock:
            if not self.n:
                return self._high
            frame = self._ledger.now()
        return float(self._columns.upper(frame, self.delta, frame.levels.get(LEAST)))

    @property
    def lower(self) -> float:
        """The anytime lower bound on R_n, with its own ``delta``."""
        return self._ends(self.delta)[0]

    def interval(self) -> tuple[float, float]:
        """An anytime interval for R_n, with ``delta`` in all."""
        return self._ends(self.delta / 2)

    def martingale_interval(self) -> tuple[float, float]:
        """An anytime interval for M_n = n(R_n - R̂_n) of (3.34), with ``delta`` in all."""
        with self.lock:
            (lower, upper), n = self.interval(), self.n
            observed = n * self.empirical_risk if n else 0.0
            unknown = self._width * self._ledger.block.tallies.get("lower_gap", 0.0)
        return n * lower - observed, n * upper - observed + unknown

    @property
    def martingale(self) -> float | None:
        """M_n itself, which only an exact oracle reveals; otherwise ``None``."""
        if self._columns.truth != "exact":
            return None
        return float(self.row()["martingale"]) if self.n else 0.0

    @property
    def alarm_state(self) -> State:
        """The alarm's bets after step n, from which one that looks ahead goes on."""
        with self.lock:
            return self._ledger.block.read("alarm")[1]

    @property
    def alarm_at(self) -> int | None:
        """The row at which the risk was shown to be above ``tolerance``, if it has been."""
        if self._columns.alarm is None:
            return None
        if early := self._ledger.block.levels.get("alarm_at"):
            return int(early)
        return step + self._columns.warm_up if (step := int(self.alarm_state[0])) else None

    @property
    def counts(self) -> dict[str, int]:
        """Named counts of rows: ``unscored``, ``rejected``, ``capped``, ``unknown`` and so on."""
        with self.lock:
            found = self._counts | self._ledger.block.tallies | {"pending": self.pending}
        shown = (*self._counts, *entries.COUNTS, "pending")
        return {
            name: round(found[name]) for name in shown if found.get(name) or name in self._counts
        }

    def excess(self, window: int | None = None) -> float:
        """What a cap has taken off the mean loss, over all rows or the last ``window``."""
        with self.lock:
            ledgers = [self._ledger, *self._views.in_play.values()]
            found = [0.0]
            for ledger in (each for each in ledgers if "capped" in each.block.tallies):
                rows = ledger.block.start.weight + len(ledger.block.losses)
                start = 0 if window is None else max(ledger.n - window, 0)
                sums = {name: ledger.tally_since(name, start) for name in ("excess", "infinite")}
                found.append(excess(sums, min(window or rows, rows)))
        return max(found)

    def left_out(self) -> tuple[int, int]:
        """Served predictions that were not scored, and those scored by a default that was wrong."""
        return self.pending + self._counts.get("rejected", 0), self._counts.get("overturned", 0)

    @property
    def doubts_repeats(self) -> bool:
        """Whether the bound on first visits is in play."""
        return FIRST in self._views.in_play

    def doubt_order(self) -> None:
        """The losses may have been sorted: from now on the bounds also hold for any order."""
        self._columns.any_order, self._is_plain, self._only_appends = True, False, False

    def gate(self, max_risk: float) -> Gate:
        """Whether the risk is certified to be at most ``max_risk``, whatever was left out."""
        with self.lock:
            # Repeats and rows that were predicted afresh must not dilute what is left out.
            views = self._views.in_play.values()
            covered = min(
                [self.n - self._counts.get("unmatched", 0), *(view.rows for view in views)]
            )
            return Gate.of(
                self.report(), max_risk, self.excess(), max(covered, 0), *self.left_out()
            )

    def row(self) -> dict[str, Any]:
        """The last step's record, by column."""
        with self.lock:
            if self.n:
                frame = self._ledger.now()
                frame.vouched.update((key, key[1].n) for key in self._views.in_play.items())
                record = self._columns.row(frame)
            else:
                record = self._columns.empty_row(self._ledger.block.levels)
            if "pending" in record:
                record["pending"] = self.pending
                record |= {name: round(record[name]) for name in entries.COUNTS if name in record}
        return record

    def rows(self, after: int) -> Table:
        """The records of every step past ``after``, which is at most 8,192 steps back."""
        with self.lock:
            return join(map(self._columns.row, self._ledger.frames(after)), self.row())

    def _past(self) -> Table:
        frames = self._ledger.frames(self._ledger.block.start.n)
        return self._history.read(self.n, frames, list(self.row()))

    def history(self) -> Table:
        """Past records, as arrays by column. A long run is thinned; the last is always there."""
        with self.lock:
            self._write_due()
            table, last = self._past(), self.row()
        if not last["n"]:
            return table
        if last["n"] in table["n"][-1:]:
            # Counts can move between two steps, and the bounds cannot.
            last |= {name: table[name][-1] for name in self._columns.bounds}
        return join([pick(table, table["n"] < last["n"]), one_row(last)], last)

    def report(self) -> Report:
        """Every certificate, with what it covers and assumes."""
        with self.lock:
            self._write_due()
            return notes.report(self)

    def replay_note(self) -> str | None:
        """If repeats matter to the bound, which rows it rests on and what to do."""
        with self.lock:
            return notes.replay(self)

    def log_parameters(self) -> Mapping[str, Any]:
        return {"delta": self.delta, "loss": self.loss_name}

    def to_dict(self) -> dict[str, Any]:
        """The whole state in a versioned form that ``json.dumps`` accepts."""
        with self.lock:
            return saving.dump(self)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], *, bounds: Selection = (), log: Any = ...) -> Self:
        """Go on exactly where `to_dict` left off.

        ``bounds`` supplies any that are your own. Log files are continued, unless ``log`` names
        other destinations (``None`` for none).
        """
        monitor = cls.__new__(cls)
        own = [bounds] if isinstance(bounds, Bound | str) else bounds or ()
        saving.load(monitor, saved, [b for b in own if isinstance(b, Bound)], log)
        return monitor

    def __getstate__(self) -> tuple[dict[str, Any], list[Bound], Destinations]:
        return self.to_dict(), saving.own_bounds(self.bounds), self._destinations

    def __setstate__(self, state: tuple[dict[str, Any], list[Bound], Destinations]) -> None:
        saving.load(self, *state)

    def __repr__(self) -> str:
        return (
            f"RiskMonitor(n={self.n:,}, empirical risk {self.empirical_risk:.4g}, "
            f"anytime upper bound {rounded_up(self.upper)} at delta={self.delta:g})"
        )
