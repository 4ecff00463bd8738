"""When to freeze a copy of the learner, and which copy to serve."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from riskcert.bounds.frozen import IID_ROWS, Wager
from riskcert.monitor import Certificate, RiskMonitor
from riskcert.monitor.views import Mark
from riskcert.scoring.frozen.dependence import DEPENDENT, INDEPENDENT, label_bias, serial_dependence
from riskcert.scoring.frozen.trial import Trial
from riskcert.scoring.guard import lineage

_FIRST = 120  # rows before the first freeze
_HORIZON = 0.4  # the length of trial that a bet is sized for, as a share of the rows before it
_SOONEST = 0.1  # the least gap between freezes, as a share of the rows so far
_SPREAD = 8  # half of δ goes to this many first snapshots
_CLASSES = 200
_SCHEDULE = (
    "count",
    "origin",
    "withdrawn",
    "last_freeze",
    "next_freeze",
    "look_every",
    "dependent",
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


class Snapshots:
    """Scores a candidate and the model being served, and serves the one with the lower bound.

    A new candidate is frozen each time the rows double, and sooner if the live model pulls ahead.
    The j-th snapshot gets δ·s/((j + s - 1)(j + s)); these shares sum to δ.
    """

    def __init__(self, monitor: RiskMonitor, saved: dict[str, Any] | None = None) -> None:
        self._monitor = monitor
        self._served: Trial | None = None
        self._candidate: Trial | None = None
        self._count = self._origin = self._withdrawn = 0
        self._last_freeze, self._next_freeze, self._look_every = 0, _FIRST, 32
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
        if (served := self._served) is None or served.wager.upper >= 1:
            return None
        shared = vars(self._certificate())
        return Snapshot(
            **shared, frozen_at=served.frozen_at, _frozen=served.model, excess=served.excess
        )

    def _certificate(self) -> Certificate:
        low, high = self._monitor.loss_range
        upper, n, covers = high, 0, "the risk of the best frozen model; there is none at present"
        if (served := self._served) is not None:
            upper, n = low + (high - low) * served.wager.upper, served.wager.n
            covers = f"the risk of the one model that was frozen after row {served.frozen_at:,}"
        return Certificate("snapshot", upper, n, self._monitor.delta, True, covers, IID_ROWS)

    def _changed(self) -> None:
        self.trials = [trial for trial in (self._served, self._candidate) if trial is not None]
        self._monitor.publish(self._certificate())

    def add(
        self,
        losses: dict[int, list[float]],
        live: list[float],
        labels: list[Any],
        mark: Mark | None,
    ) -> None:
        """Take the latest rows' raw losses: each trial's by its number, and the live model's."""
        if mark is not None and (mark.first or mark.copy or mark.verdict.detailed):
            mix = self._mix[not mark.first]
            mix.update(y for y in labels if y in mix or len(mix) < _CLASSES)
        due = False
        for trial in self.trials:
            for raw, other in zip(losses.get(trial.number, ()), live, strict=False):
                trial.add(raw, other, mark)
            due = due or len(trial.unread) >= self._look_every
        if due:
            self._look(self._monitor.n)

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
            # Errors that come in runs can stay away for long, so only many of them clear the doubt.
            losses = self.trials[0].recent
            is_enough = len(losses) >= 2048 or (
                len(losses) >= 256 and losses.var() * len(losses) >= 10
            )
            self._dependent = not (is_enough and dependence[0] < INDEPENDENT)
        elif self._candidate is not None and self._candidate.wager.upper < (
            self._served.wager.upper if self._served else 1
        ):
            self._candidate.watch(self._monitor.delta)
            self._served, self._candidate = self._candidate, None
        age = now - self._origin
        self._look_every = min(max(age // 48, 32), 256)
        newest = self._candidate or self._served
        if (
            newest is not None
            and not self._dependent
            and now - self._last_freeze >= _SOONEST * age
            and newest.is_outrun(_HORIZON * age, keeps_its_rows=newest is self._served)
        ):
            self._next_freeze = now
        self._changed()

    def _withdraw(self, now: int, reason: str) -> None:
        # The rows are not i.i.d., so nothing measured before now can be trusted.
        self._served = self._candidate = None
        self._origin, self._next_freeze = now, now + _FIRST
        self._withdrawn += 1
        self._monitor.notes["snapshots"] = (
            f"Times that snapshots were withdrawn: {self._withdrawn:,}, the last at row {now:,}, "
            f"as {reason}. The rows are probably not i.i.d., as snapshots assume."
        )

    def consider(self, freeze: Callable[[], Any], waiting: int) -> None:
        """Freeze the model if it is time. ``waiting`` earlier predictions are not counted yet."""
        now = self._monitor.n
        if now < self._next_freeze or (self._dependent and self.trials):
            return
        self._count += 1
        share = _SPREAD / ((self._count + _SPREAD - 1) * (self._count + _SPREAD))
        age = now - self._origin
        wager = Wager(self._monitor.delta * share, max(round(_HORIZON * age), _FIRST))
        self._candidate = Trial(self._count, freeze(), now, wager)
        self._last_freeze = now + waiting
        self._next_freeze = self._last_freeze + max(age, _FIRST)
        self._changed()
