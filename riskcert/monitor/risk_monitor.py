"""Losses in, certificates out."""

import math
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riskcert._numeric import whole
from riskcert.bounds.base import Bound
from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.catalogue import Selection, select
from riskcert.bounds.planes import planes
from riskcert.monitor import saving
from riskcert.monitor.columns import Columns, Table, Truth, join, one_row
from riskcert.monitor.history import History, Length
from riskcert.monitor.ledger import UNKNOWN, Ledger
from riskcert.monitor.logs import Destinations, Logged
from riskcert.monitor.report import Certificate, Report, rounded_up


class RiskMonitor(Logged):
    """Certificates on the average risk behind a stream of bounded losses.

    Each loss must come from a prediction made before the model saw that row.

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
    history
        The most rows that `history` keeps, or ``"all"``.
    log, every
        Where rows are written, and every how many steps; see docs/logging.md.
    truth
        ``"exact"`` or ``"estimate"``, if `update_many` is given each row's risk by an oracle.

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
        history: Length = 10_000,
        log: Any = None,
        every: int | None = None,
        truth: Truth = None,
    ) -> None:
        chosen = select(bounds, a, window)
        self._build(Columns(chosen, delta, loss_range, a, tolerance, warm_up, truth), history)
        self._attach(Destinations.checked(log), every)

    def _build(self, columns: Columns, history: Length) -> None:
        self._columns, self._history = columns, History(columns, history)
        self._ledger = columns.ledger(self._history.add)
        self._low, self._high, self._width = columns.low, columns.high, columns.width
        self._needs_truth = columns.truth is not None
        self._deviation = planes(columns.delta, 0).deviation
        self._published: dict[str, Certificate] = {}
        self._counts: dict[str, int] = {}
        self.notes: dict[str, str] = {}
        """Sentences for the report, by topic."""
        self.annotate: Callable[[], None] = lambda: None
        """Called to bring `notes` up to date, before a report or a save."""
        self.loss_name = "loss"
        self.wait_for((), lambda: None)

    def wait_for(self, waiting: Sized, catch_up: Callable[[], None]) -> None:
        """Let a feeder hold losses back: if ``waiting`` has any, every use calls ``catch_up``."""
        self._waiting, self._catch_up = waiting, catch_up

    @property
    def _current(self) -> Ledger:
        if self._waiting:
            self._catch_up()
        return self._ledger

    def update(self, loss: float) -> None:
        """Record one loss."""
        if self._waiting:
            self._catch_up()
        if type(loss) is not float:
            loss = self._columns.number(loss, self._ledger.n)
        if not self._low <= loss <= self._high:
            raise self._columns.refusal(loss, self._ledger.n)
        if self._needs_truth:
            return self.update_many([loss])
        self._ledger.append((loss - self._low) / self._width)
        if self._book is not None:
            self._book.tick(self, self._ledger.n)

    def update_many(
        self,
        losses: ArrayLike | Iterable[float],
        *,
        risks: ArrayLike | None = None,
        second_moments: ArrayLike | None = None,
        tallies: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Record losses in order: all of them or, if one is refused, none.

        ``risks`` and ``second_moments`` are E[loss] and E[loss²] for each row, if ``truth`` is set.
        ``tallies`` has each row's amount for `tally`.
        """
        ledger = self._current
        values = self._columns.rescale(losses, ledger.n)
        amounts = {name: np.broadcast_to(v, values.shape) for name, v in (tallies or {}).items()}
        if not self._needs_truth == (risks is not None) == (second_moments is not None):
            raise ValueError(
                "A monitor made with truth= takes every loss through update_many(losses, risks=, "
                "second_moments=), and no other monitor takes those two."
            )
        if self._needs_truth:
            amounts |= self._columns.oracle_tallies(values, risks, second_moments)
        start = 0
        while start < len(values):
            piece = slice(start, start := min(start + ledger.room, len(values)))
            for name, amount in amounts.items():
                ledger.add(name, amount[piece], start - piece.start)
            ledger.extend(values[piece])
            if self._book is not None:
                self._book.tick(self, ledger.n)

    def update_unknown(self) -> None:
        """Record a loss that will never be known: the worst for upper bounds, else the best."""
        if self._needs_truth:
            raise ValueError("A monitor made with truth= tracks M_n, which needs every loss.")
        self.tally(UNKNOWN)
        self.update(self._high)

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a named count in the report, such as ``"unscored"`` or ``"rejected"``."""
        self._counts[name] = self._counts.get(name, 0) + amount

    def tally(self, name: str, amount: float = 1) -> None:
        """Like `count`, but as part of the next loss recorded, so that `rewind` takes it back."""
        self._current.add(name, amount)

    def publish(self, certificate: Certificate) -> None:
        """Show a certificate that is worked out elsewhere, from the next row on."""
        if self.n and certificate.name not in self._published:
            raise ValueError(f"The column {certificate.name!r} must exist before the first loss.")
        self._published[certificate.name] = certificate
        self._current.set_level(certificate.name, certificate.upper)

    def rewind(self, n: int) -> None:
        """Forget the losses after step ``n``. From far back, go to a checkpoint before it.

        Going on from there is valid only if ``n`` was chosen without regard to the losses.
        """
        if whole("n", n, 0) < self.n:
            self._current.rewind(int(n))
            self._history.rewind(self._current.block.n)
            if self._book is not None:
                self._book.rewind(self)

    @property
    def n(self) -> int:
        if self._waiting:
            self._catch_up()
        return self._ledger.n

    @property
    def delta(self) -> float:
        return self._columns.delta

    @property
    def loss_range(self) -> tuple[float, float]:
        return self._columns.loss_range

    @property
    def bounds(self) -> dict[str, Bound]:
        """The certificates, by column."""
        return dict(self._columns.bounds)

    @property
    def empirical_risk(self) -> float:
        """R̂_n, the mean loss; NaN before any."""
        return float(self._columns.upper(self._current.mean)) if self._current.n else math.nan

    @property
    def upper(self) -> float:
        """The anytime bound on R_n: safe to read at every step, and to stop on."""
        if self._waiting:
            self._catch_up()
        ledger = self._ledger
        if not ledger.n:
            return self._high
        state = ledger.default.read()
        value = ledger.mean + self._deviation(state[0], state[1], state[2]) / ledger.n
        value = self._low + self._width * value
        return value if value < self._high else self._high

    @property
    def lower(self) -> float:
        """The anytime lower bound on R_n, with its own ``delta``."""
        return self._columns.lower(self._current.now(), self.delta) if self.n else self._low

    def interval(self) -> tuple[float, float]:
        """An anytime interval for R_n, with ``delta`` in all."""
        return self._columns.interval(self._current.now()) if self.n else self.loss_range

    def martingale_interval(self) -> tuple[float, float]:
        """An anytime interval for M_n = n(R_n - R̂_n) of (3.34), with ``delta`` in all."""
        lower, upper = self.interval()
        observed = self.n * self.empirical_risk if self.n else 0.0
        unknown = self._width * self._current.tallies().get(UNKNOWN, 0.0)
        return self.n * lower - observed, self.n * upper - observed + unknown

    @property
    def martingale(self) -> float | None:
        """M_n itself, which only an exact oracle reveals; otherwise ``None``."""
        if self._columns.truth != "exact":
            return None
        return float(self.row()["martingale"]) if self.n else 0.0

    @property
    def alarm_at(self) -> int | None:
        """The row at which the risk was shown to be above ``tolerance``, if it has been."""
        track = self._current.tracks.get("alarm")
        step = int(track.read()[0]) if track else 0
        return step + self._columns.warm_up if step else None

    @property
    def counts(self) -> dict[str, int]:
        """Named counts of rows: ``unscored``, ``rejected``, ``capped``, ``unknown`` and so on."""
        tallies = self._current.tallies().items()
        return self._counts | {name: round(v) for name, v in tallies if name not in _SUMS and v}

    def row(self) -> dict[str, Any]:
        """The last step, by column."""
        if not self.n:
            return self._columns.empty_row({name: c.upper for name, c in self._published.items()})
        return self._columns.row(self._current.now())

    def rows(self, after: int) -> Table:
        """Every step past ``after``, which is at most 8,192 steps back."""
        return join(map(self._columns.row, self._current.frames(after)), self.row())

    def history(self) -> Table:
        """Past rows, as arrays by column. A long run is thinned; the last row is always there."""
        self._write_due()
        frames = self._current.frames(self._current.block.n)
        last = self.row()
        table = self._history.read(self.n, frames, list(last))
        if self.n and self.n not in table["n"][-1:]:
            return join([table, one_row(last)], last)
        return table

    def report(self) -> Report:
        """Every certificate, with what it covers and assumes."""
        self._write_due()
        row, n, delta, tallies = self.row(), self.n, self.delta, self._current.tallies()
        certificates = {
            name: Certificate(name, row[name], n, delta, bound.anytime, bound.covers, bound.assumes)
            for name, bound in self._columns.bounds.items()
        }
        self.annotate()
        notes = list(self.notes.values())
        if (tolerance := self._columns.tolerance) is not None:
            status = f"fired at row {at:,}" if (at := self.alarm_at) else "has not fired"
            if warm_up := self._columns.warm_up:
                status += f"; it ignores the first {warm_up:,} rows"
            notes.append(
                f"The alarm {status}. While every row's risk is at most {tolerance:g}, the chance "
                f"that it ever fires is at most {delta:g}."
            )
        uncapped = None
        if tallies.get("capped"):
            excess = math.inf if tallies.get("infinite") else tallies.get("excess", 0.0)
            uncapped = row["empirical_risk"] + excess / n
        return Report(
            certificates | self._published,
            row,
            self.loss_name,
            self.loss_range,
            self.counts,
            notes,
            uncapped,
        )

    def to_dict(self) -> dict[str, Any]:
        """The whole state in a versioned form that ``json.dumps`` accepts."""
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
        return self.to_dict(), saving.own_bounds(self), self._destinations

    def __setstate__(self, state: tuple[dict[str, Any], list[Bound], Destinations]) -> None:
        saving.load(self, *state)

    def __repr__(self) -> str:
        return (
            f"RiskMonitor(n={self.n:,}, empirical risk {self.empirical_risk:.4g}, "
            f"anytime upper bound {rounded_up(self.upper)} at delta={self.delta:g})"
        )


# Tallies that are sums behind other figures, not counts of rows.
_SUMS = frozenset({"risk", "second_moment", "quadratic", "predictable", "excess", "infinite"})
