"""Losses in, certificates out: the calls that users make.

`core` takes the rows and works out the bounds. The report's words are in `notes`, the pass or fail
in `gate`, and saves and merges in `saving` and `merging`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from riskcert._printing import rounded_up
from riskcert.bounds.base import Bound
from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.catalogue import Selection, Window, select
from riskcert.bounds.weighted import Weighted
from riskcert.monitor import gate, merging, notes, saving
from riskcert.monitor.columns import Columns, Truth
from riskcert.monitor.core import MonitorCore
from riskcert.monitor.entries import UNKNOWN_LOSS, BoundedLoss
from riskcert.monitor.gate import Gate
from riskcert.monitor.history import DEFAULT_LENGTH, Length
from riskcert.monitor.report import Report
from riskcert.sinks import Destinations


class RiskMonitor(MonitorCore):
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
        Adds the column ``recent``: a bound on the average risk over this many last rows or, for a
        ``timedelta``, over the rows of that much time. Every row then comes with its ``time``.
    tolerance, warm_up
        Adds the column ``alarm``: 1 once the risk has been shown to be above the tolerance, on the
        rows after the first ``warm_up``.
    min_probability
        If only some rows are labelled, the least chance that any row has of a label. Every row
        then comes with its ``probability``, and the certificate covers them all.
    any_order
        Whether the bounds must also hold if the rows were sorted or split by their outcome.
    in_time_order
        If false, so must they, and no window, alarm or test of the latest rows applies.
    history
        The most records that `history` keeps, or ``"all"``, or ``False`` for the last alone.
    log, every
        Where records are written, and every how many steps; see docs/logging.md.
    truth
        ``"exact"`` or ``"estimate"``, if `update_many` is given each row's risk by an oracle.
    extras
        Counts to show as columns of their own, by their names in `counts`.

    Attributes
    ----------
    account : Account
        The rows that are not scored, and the caveats, which every verdict allows for.
    notes : dict
        Sentences for the report, by topic. They decide nothing.
    advice : dict
        By topic, words to use in place of the report's own advice.
    runs : set of str
        Names for the runs of rows in this monitor, by which `riskcert.merge` finds an overlap.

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
        window: Window = None,
        tolerance: float | None = None,
        warm_up: int = 0,
        min_probability: float | Weighted | None = None,
        any_order: bool = False,
        in_time_order: bool = True,
        history: Length = DEFAULT_LENGTH,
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
            chosen = {"anytime": min_probability}
            extras = *extras, "labelled"
        settings = delta, loss_range, a, tolerance, warm_up, truth, tuple(extras)
        self.build(Columns(chosen, *settings, any_order, bool(in_time_order)), history)
        self._attach(Destinations.checked(log), every)

    @classmethod
    def for_loss(cls, loss: BoundedLoss, *, extras: Sequence[str] = (), **options: Any) -> Self:
        """A monitor with the name and range of one of `riskcert.losses`, to be fed raw losses."""
        extras = *extras, "pending", "no_prediction", "unknown"
        extras += ("capped", "uncapped_mean") if loss.capped else ()
        monitor = cls(loss_range=loss.range, extras=extras, **options)
        monitor.loss_name = loss.name
        return monitor

    def update(
        self,
        loss: float | None,
        *,
        probability: float | None = None,
        guess: float | None = None,
        time: Any = None,
    ) -> None:
        """Record one loss.

        With ``min_probability``, ``None`` is a row that drew no label, and ``guess`` is a cheap
        estimate of the row's loss, such as a judge's, made without sight of the coin or the label.
        ``time`` is the prediction's date or datetime.
        """
        if type(loss) is not float:
            if loss is None and self.columns.weighted:
                return self._update(None, probability, guess, time)
            loss = self.columns.number(loss, self.ledger.n)
        if not self._low <= loss <= self._high:
            raise self.columns.refusal(loss, self.n)
        if self._is_bare and probability is guess is time is None:
            with self.lock:
                block = self.ledger.block
                if len(block.losses) < block.capacity:
                    return block.losses.append((loss - self._low) / self._width)
        self._update(loss, probability, guess, time)

    def update_unknown(
        self, *, probability: float | None = None, guess: float | None = None, time: Any = None
    ) -> None:
        """Record a loss that will never be known: the worst for upper bounds, else the best."""
        self._update(UNKNOWN_LOSS, probability, guess, time)

    def _update(self, raw: float | None, probability: Any, judged: Any, time: Any) -> None:
        with self.lock:
            if judged is None:
                self.record(raw, None, probability, 0.0, time)
            else:
                self._record_judged(raw, probability, judged, time)
            has_twins = self.views.first or self.views.outside
            has_more = self.columns.extras or self._schedule or self._is_shared or has_twins
            self._is_bare = self._needs_only_losses and self._has_usual_bound and not has_more

    def update_many(
        self,
        losses: ArrayLike | Iterable[float],
        *,
        probabilities: ArrayLike | None = None,
        guesses: ArrayLike | None = None,
        time: Any = None,
        times: Any = None,
        risks: ArrayLike | None = None,
        second_moments: ArrayLike | None = None,
    ) -> None:
        """Record losses in order: all of them or, if one is refused, none.

        With ``min_probability``, NaN is a row that drew no label. ``probabilities``, ``guesses``
        and ``times`` (or ``time``) are as for `update`: one for each row, or one for all. ``risks``
        and ``second_moments`` are E[loss] and E[loss²] for each row, if ``truth`` is set.
        """
        if time is not None and times is not None:
            raise ValueError("time= and times= mean the same; give one. Nothing was recorded.")
        is_weighted = self.columns.weighted is not None
        values = self.columns.numbers(losses, self.n, gaps=is_weighted)
        self.record_many(
            values,
            probabilities=probabilities,
            labelled=~np.isnan(values) if is_weighted else None,
            judged=guesses,
            times=time if times is None else times,
            moments=None if risks is None or second_moments is None else (risks, second_moments),
        )

    def martingale_interval(self) -> tuple[float, float]:
        """An anytime interval for M_n = n(R_n - R̂_n) of (3.34), with ``delta`` in all."""
        with self.lock:
            lower, upper = self.interval()
            n = self.n
            observed = n * self.empirical_risk if n else 0.0
            unknown = self._width * self.ledger.block.tallies.get("lower_gap", 0.0)
        return n * lower - observed, n * upper - observed + unknown

    @property
    def martingale(self) -> float | None:
        """M_n itself, which only an exact oracle reveals; otherwise ``None``."""
        if self.columns.truth != "exact":
            return None
        return float(self.row()["martingale"]) if self.n else 0.0

    def gate(self, max_risk: float, pending: bool = True) -> Gate:
        """Whether the risk is certified to be at most ``max_risk``, whatever was left out.

        It is not if the latest rows refute it. With ``pending=False``, predictions that still wait
        for their label are not allowed for.
        """
        with self.lock:
            return gate.decide(self, max_risk, pending)

    def report(self) -> Report:
        """Every certificate, with what it covers and assumes."""
        with self.lock:
            self._write_due()
            return notes.report(self)

    @property
    def repeats_matter(self) -> bool:
        """Whether the guard raises the bound, or doubts many rows, so that the claim names them."""
        with self.lock:
            return notes.repeats_matter(self)

    def unreported_replay(self) -> str | None:
        """If repeats cost the bound enough to act on, the text of the one `ReplayWarning`."""
        with self.lock:
            return notes.replay_warning(self)

    @classmethod
    def merged(cls, parts: Sequence["RiskMonitor"]) -> Self:
        """What `riskcert.merge` makes of monitors, with their accounts."""
        monitor = cls.__new__(cls)
        merging.merge_into(monitor, parts)
        return monitor

    def to_dict(self) -> dict[str, Any]:
        """The whole state in a versioned form that ``json.dumps`` accepts."""
        with self.lock:
            return saving.dump(self, self._log_state())

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], *, bounds: Selection = (), log: Any = ...) -> Self:
        """Go on exactly where `to_dict` left off.

        ``bounds`` supplies any that are your own. Log files are continued, unless ``log`` names
        other destinations (``None`` for none).
        """
        monitor = cls.__new__(cls)
        own = [bounds] if isinstance(bounds, Bound | str) else bounds or ()
        monitor.__setstate__((saved, [b for b in own if isinstance(b, Bound)], log))
        return monitor

    def __getstate__(self) -> tuple[dict[str, Any], list[Bound], Destinations]:
        return self.to_dict(), saving.own_bounds(self.bounds), self._destinations

    def __setstate__(self, state: tuple[Mapping[str, Any], list[Bound], Any]) -> None:
        saved, own, log = state
        logs = saving.load(self, saved, own)
        targets = logs["targets"] if log is ... else log
        self._attach(Destinations.of(targets), logs["every"], logs["files"])

    def __repr__(self) -> str:
        return (
            f"RiskMonitor(n={self.n:,}, empirical risk {self.empirical_risk:.4g}, "
            f"anytime upper bound {rounded_up(self.upper)} at delta={self.delta:g})"
        )
