"""When to freeze a copy of the learner, and which copy to serve.

A frozen copy is scored on the rows that come after it, which bounds its own risk if those are
i.i.d. Whatever shows that they are not withdraws every copy, and the schedule starts again.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from riskcert.bounds.frozen import IID_ROWS, Wager
from riskcert.judging import Kind, LeftOut, mean_allowing
from riskcert.losses import Loss
from riskcert.monitor import Certificate, RiskMonitor
from riskcert.monitor.views import Marks
from riskcert.results import Observations
from riskcert.results.observations import as_list
from riskcert.storage import opened, seal
from riskcert.stream.adapter import Adapter
from riskcert.stream.guard import lineage
from riskcert.stream.snapshots.dependence import (
    DEPENDENT,
    INDEPENDENT,
    label_bias,
    serial_dependence,
)
from riskcert.stream.snapshots.trial import Trial

_FIRST = 120  # rows before the first freeze
_HORIZON = 0.4  # the length of trial that a bet is sized for, as a share of the rows before it
_SOONEST = 0.1  # the least gap between freezes, as a share of the rows so far
_SPREAD = 8  # half of δ goes to this many first snapshots
_CLASSES = 200  # whose shares among the repeats are followed
_LOOKS = 48  # at the bounds, in as many rows as have come so far
_LEAST_LOOK = 32
_MOST_LOOK = 256
# Errors that come in runs can stay away for long, so only many rows or errors clear the doubt.
_CLEARING_ROWS = 2048
_LEAST_CLEARING_ROWS = 256
_CLEARING_ERRORS = 10
_SCHEDULE = (
    "count",
    "origin",
    "withdrawn",
    "last_freeze",
    "next_freeze",
    "look_every",
    "dependent",
    "upsets",
    "left_out",
)


@dataclass(frozen=True, repr=False)
class Snapshot(Certificate):
    """A frozen model and a bound on its own risk, from the ``n`` rows that it was scored on.

    Attributes
    ----------
    model
        The model, without the wrapper. It is your own copy.
    upper : float
        The bound on that model's risk. The other attributes of `Certificate` are here too.
    frozen_at : int
        How many rows had been scored when it was frozen.
    excess : float
        What a cap has taken off its mean loss.

    Examples
    --------
    >>> from riskcert import evaluate
    >>> from river import datasets, tree
    >>> rows = datasets.synth.SEA(seed=1).take(2000)
    >>> evaluate(rows, tree.HoeffdingTreeClassifier(), snapshots=True).snapshot.upper < 0.15
    True
    """

    frozen_at: int = 0
    _frozen: Any = field(default=None, compare=False)
    excess: float = 0.0

    @cached_property
    def model(self) -> Any:
        return lineage.deep_copy(self._frozen)

    def __getstate__(self) -> dict[str, Any]:
        shown = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        return seal("snapshot", shown | {"frozen": self._frozen, "model": vars(self).get("model")})

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("snapshot", state, pickled=True) as saved:
            vars(self).update(
                {each.name: saved[each.name] for each in fields(self) if each.compare}
            )
            vars(self)["_frozen"] = saved["frozen"]
            if saved["model"] is not None:
                vars(self)["model"] = saved["model"]


class Snapshots:
    """Scores a candidate and the model being served, and serves the one with the lower bound.

    A new candidate is frozen each time the rows double, and sooner if the live model pulls ahead.
    The j-th snapshot gets δ·s/((j + s - 1)(j + s)); these shares sum to δ.
    """

    def __init__(self, monitor: RiskMonitor, loss: Loss, saved: dict[str, Any] | None) -> None:
        self._monitor = monitor
        self._scores_probabilities = loss.needs_probabilities
        self._served: Trial | None = None
        self._candidate: Trial | None = None
        self._count = self._origin = self._withdrawn = 0
        self._last_freeze = 0
        self._next_freeze = _FIRST
        self._look_every = _LEAST_LOOK
        self._left_out = 0
        self._abandoned = 0
        self._upsets = 0
        """The alarms and the changed labels that have been answered for."""
        self._dependent = False
        self._mix: list[Counter[Any]] = [Counter(), Counter()]
        """The labels of the first visits, and of the doubted repeats."""
        if saved is not None:
            self._served, self._candidate = (t and Trial.from_state(t) for t in saved["trials"])
            for name in _SCHEDULE:
                setattr(self, f"_{name}", saved[name])
            self._mix = list(map(Counter, saved["mix"]))
        self._changed()

    def to_state(self) -> dict[str, Any]:
        trials = [trial and trial.to_state() for trial in (self._served, self._candidate)]
        return {name: getattr(self, f"_{name}") for name in _SCHEDULE} | {
            "trials": trials,
            "mix": list(map(dict, self._mix)),
        }

    def best(self) -> Snapshot | None:
        self._heed_the_account()
        served = self._served
        if served is None or served.wager.upper >= 1:
            return None
        shared = vars(self._certificate())
        return Snapshot(
            **shared, frozen_at=served.frozen_at, _frozen=served.model, excess=served.excess
        )

    def _certificate(self) -> Certificate:
        low, high = self._monitor.loss_range
        upper = high
        n = 0
        covers = "the risk of the best frozen model; there is none at present"
        served = self._served
        if served is not None:
            upper = low + (high - low) * served.wager.upper
            n = served.wager.n
            # Rows that were rejected, or never labelled, are seldom typical.
            left_out = LeftOut(max(self._left_out - served.left_out_before, 0))
            upper = mean_allowing(low, upper, n, (low, high), left_out)[1]
            covers = f"the risk of the one model that was frozen after row {served.frozen_at:,}"
        return Certificate("snapshot", upper, n, self._monitor.delta, True, covers, IID_ROWS)

    def _changed(self) -> None:
        self.trials = [trial for trial in (self._served, self._candidate) if trial is not None]
        self._monitor.publish(self._certificate())

    def predict(self, adapter: Adapter, X: Any, kwargs: Any, rows: int) -> list[dict[int, Any]]:
        """For each row, every trial's answer: its prediction or, if the loss needs, its scores."""
        answers: list[dict[int, Any]] = [{} for _ in range(rows)]
        for trial in self.trials:
            prediction, scores = adapter.predict(trial.model, X, kwargs, True)
            column = scores if self._scores_probabilities else prediction
            values = [None] * rows if column is None else as_list(column)
            for row, value in zip(answers, values, strict=True):
                row[trial.number] = value
        adapter.failure = ""  # only the live model's failures are reported
        return answers

    def added(self, rows: Observations, marks: Marks | None) -> None:
        """Take scored rows, with each trial's losses."""
        if rows.state is not None and not rows.state[0].is_scored:
            return
        # Late labels can free many rows at once, which must not put off a look.
        end = len(rows)
        start = 0
        while start < end:
            unread = max((len(trial.unread) for trial in self.trials), default=0)
            stop = (
                end if rows.state is None else min(start + max(self._look_every - unread, 1), end)
            )
            piece = slice(start, stop)
            self._add(rows.take(piece), marks and marks.take(piece), self._monitor.n - end + stop)
            start = stop
        self._heed_the_account()

    def _add(self, rows: Observations, marks: Marks | None, now: int) -> None:
        if marks is not None and rows.label is not None:
            self._note_mix(as_list(rows.label), marks)
        for trial in self.trials:
            trial.add(rows, marks)
        if any(len(trial.unread) >= self._look_every for trial in self.trials):
            self._look(now)

    def corrected(self, old: Observations, new: Observations, marks: Marks | None) -> None:
        self._heed_the_account()

    def _note_mix(self, labels: list[Any], marks: Marks) -> None:
        for at, label in enumerate(labels):
            is_first = marks.first is None or marks.first[at]
            is_doubted = marks.findings.detailed or (marks.copy is not None and marks.copy[at])
            mix = self._mix[not is_first]
            if (is_first or is_doubted) and (label in mix or len(mix) < _CLASSES):
                mix[label] += 1

    def _heed_the_account(self) -> None:
        """No bound stands from before an alarm, or on a label that has changed since."""
        account = self._monitor.account
        alarms = sum(caveat.kind is Kind.ALARM for caveat in account.caveats)
        upsets = alarms + account.counts["corrected"] + account.counts["overturned"]
        if upsets > self._upsets and self.trials:
            self._withdraw(self._monitor.n, "an alarm fired or a label changed")
            self._changed()
        self._upsets = upsets
        left_out = account.counts["rejected"] + self._abandoned
        if left_out > self._left_out:
            self._left_out = left_out
            self._changed()

    def _look(self, now: int) -> None:
        settings = self._monitor.delta, *self._monitor.loss_range
        refuted = [trial for trial in self.trials if trial.unread and not trial.look(*settings)]
        dependence = [serial_dependence(trial.recent) for trial in self.trials]
        if refuted:
            self._withdraw(now, "later rows refuted their bound")
        elif self._monitor.doubts_repeats and label_bias(*self._mix) > DEPENDENT:
            # Oversampled classes have all their first visits early, and none left for a snapshot.
            self._withdraw(now, "some classes are repeated more than others")
        elif max(dependence) > DEPENDENT:
            self._dependent = True
            self._withdraw(now, "their losses came in runs")
        elif self._dependent:
            self._dependent = not (self._has_seen_enough() and dependence[0] < INDEPENDENT)
        else:
            self._serve_the_better()
        age = now - self._origin
        self._look_every = min(max(age // _LOOKS, _LEAST_LOOK), _MOST_LOOK)
        newest = self._candidate or self._served
        if (
            newest is not None
            and not self._dependent
            and now - self._last_freeze >= _SOONEST * age
            and newest.is_outrun(_HORIZON * age, keeps_its_rows=newest is self._served)
        ):
            self._next_freeze = now
        self._changed()

    def _has_seen_enough(self) -> bool:
        losses = self.trials[0].recent
        if len(losses) < _LEAST_CLEARING_ROWS:
            return False
        return len(losses) >= _CLEARING_ROWS or losses.var() * len(losses) >= _CLEARING_ERRORS

    def _serve_the_better(self) -> None:
        candidate = self._candidate
        to_beat = 1.0 if self._served is None else self._served.wager.upper
        if candidate is not None and candidate.wager.upper < to_beat:
            candidate.watch(self._monitor.delta)
            self._served = candidate
            self._candidate = None

    def _withdraw(self, now: int, reason: str) -> None:
        # The rows are not i.i.d., so nothing measured before now can be trusted.
        self._served = self._candidate = None
        self._origin = now
        self._next_freeze = now + _FIRST
        self._withdrawn += 1
        self._monitor.notes["snapshots"] = (
            f"Times that snapshots were withdrawn: {self._withdrawn:,}, the last at row {now:,}, "
            f"as {reason}. The rows are probably not i.i.d., as snapshots assume."
        )

    def consider(self, freeze: Callable[[], Any], is_delayed: bool) -> None:
        """Freeze the model if it is time. Pending rows will be scored only if labels are late."""
        pending = self._monitor.pending
        waiting = pending if is_delayed else 0
        self._abandoned = pending - waiting
        self._heed_the_account()
        now = self._monitor.n
        if now < self._next_freeze or (self._dependent and self.trials):
            return
        self._count += 1
        share = _SPREAD / ((self._count + _SPREAD - 1) * (self._count + _SPREAD))
        age = now - self._origin
        wager = Wager(self._monitor.delta * share, max(round(_HORIZON * age), _FIRST))
        self._candidate = Trial(self._count, freeze(), now, wager)
        self._candidate.left_out_before = self._left_out
        self._last_freeze = now + waiting
        self._next_freeze = self._last_freeze + max(age, _FIRST)
        self._changed()
