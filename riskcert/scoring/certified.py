"""The options and methods that the wrappers of both hosts share."""

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

from riskcert import losses
from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.catalogue import Selection
from riskcert.monitor import RiskMonitor
from riskcert.monitor.columns import Truth
from riskcert.monitor.history import Length
from riskcert.monitor.logs import Destinations
from riskcert.scoring.judge import Judge
from riskcert.scoring.late import LateLabels
from riskcert.scoring.late_scorer import LateScorer
from riskcert.scoring.oracle import Oracle
from riskcert.scoring.replay import ReplayGuard
from riskcert.scoring.scorer import Scorer
from riskcert.scoring.snapshots import Snapshot, Snapshots

_TIMING = {
    False: (
        "Each row was scored just before it was learned. If labels come late, that is not the "
        "prediction that was served; pass delayed=True."
    ),
    True: "The predictions that were served are scored, in the order in which they were made.",
}


@dataclass(repr=False, eq=False, kw_only=True)
class Certified:
    """A learner that scores each row before it learns it. `riskcert.certify` lists the options."""

    loss: Any = None
    delta: float = 0.05
    loss_range: tuple[float, float] | None = None
    bounds: Selection = None
    a: Choice = 1 / 3
    window: int | None = None
    tolerance: float | None = None
    warm_up: int = 0
    history: Length = 10_000
    log: Any = None
    every: int | None = None
    guard: bool = True
    oracle: Any = None
    snapshots: bool = False
    delayed: bool | Literal["in_order"] = False
    max_delay: int = 10_000

    _paused = False

    def _options(self) -> dict[str, Any]:
        """The options for a fresh wrapper; log destinations are shared, not copied."""
        options = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return options if self.log is None else options | {"log": Destinations.of(self.log)}

    def _check_kind(self, is_classifier: bool, wraps_classifiers: bool) -> None:
        if is_classifier != wraps_classifiers:
            name = type(self).__name__
            raise TypeError(f"{name} cannot wrap this kind of model; use riskcert.certify(model).")

    def _new_scorer(self, is_classifier: bool, host: ModuleType) -> Scorer:
        """``host`` has ``sample_losses`` and ``sample_keys``, to read a reference sample."""
        if self.delayed not in (False, True, "in_order"):
            raise ValueError(f'delayed must be False, True or "in_order"; got {self.delayed!r}.')
        if self.delayed and self.oracle is not None:
            raise ValueError("An oracle tracks M_n, which needs every loss: leave out delayed=.")
        judge = Judge(losses.resolve(self.loss, self.loss_range, is_classifier))
        oracle = None
        if self.oracle is not None:
            oracle = Oracle(self.oracle, judge, host.sample_losses, host.sample_keys)
        truth: Truth = None if oracle is None else "exact" if oracle.exact else "estimate"
        monitor = RiskMonitor(
            self.delta,
            judge.loss.range,
            self.bounds,
            a=self.a,
            window=self.window,
            tolerance=self.tolerance,
            warm_up=self.warm_up,
            history=self.history,
            log=Destinations.of(self.log),
            every=self.every,
            truth=truth,
        )
        monitor.loss_name = judge.loss.name
        monitor.notes["timing"] = _TIMING[bool(self.delayed)]
        monitor.notes["training"] = "Rows must also be new to any training from before the wrapper."
        if not self.guard:
            monitor.notes["replay"] = (
                "The replay guard is off, so a second pass would go unnoticed."
            )
        guard = ReplayGuard() if self.guard else None
        parts = judge, monitor, guard, Snapshots(monitor) if self.snapshots else None, oracle
        if self.delayed:
            scorer: Scorer = LateScorer(
                LateLabels(self.delayed == "in_order", self.max_delay), *parts
            )
        else:
            scorer = Scorer(*parts)
        scorer.paused = self._paused
        return scorer

    def _current_scorer(self) -> Scorer | None:
        return getattr(self, "_scorer", None)

    def _ids(self, ids: Any) -> Any:
        if ids is not None and not self.delayed:
            raise ValueError("Row ids match late labels, so they need certify(..., delayed=True).")
        return ids

    def _pause(self, paused: bool) -> None:
        self._paused = paused
        if (scorer := self._current_scorer()) is not None:
            scorer.paused = paused

    @contextmanager
    def _pausing(self, paused: bool) -> Iterator[None]:
        before = self._paused
        self._pause(paused)
        try:
            yield
        finally:
            self._pause(before)

    def unscored(self) -> AbstractContextManager[None]:
        """Within this block, rows train the model and are not scored. Use it for further epochs."""
        return self._pausing(True)

    def resume_scoring(self) -> None:
        """Score again after a replay stopped it. You vouch that the coming rows are new."""
        if (scorer := self._current_scorer()) is not None:
            scorer.resume()

    def stop_waiting(self) -> None:
        """Count every label that has not come as an unknown loss, which frees those behind it."""
        if isinstance(scorer := self._current_scorer(), LateScorer):
            scorer.release(everything=True)

    def best_snapshot(self) -> Snapshot | None:
        """The frozen model with the lowest bound on its own risk; ``None`` while there is none."""
        if not self.snapshots:
            raise ValueError("No snapshots are taken: use certify(model, snapshots=True).")
        scorer = self._current_scorer()
        return scorer.snapshots.best() if scorer and scorer.snapshots else None
