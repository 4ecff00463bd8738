"""The methods that the wrappers of every framework share.

A wrapper holds the options and the learner, as its framework expects of an estimator. All that
happens to a row is in its `Scorer`.
"""

from collections.abc import Hashable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from riskcert.monitor import RiskMonitor
from riskcert.scorecard import Scorecard
from riskcert.sinks import Destinations
from riskcert.storage import opened, seal
from riskcert.stream.adapter import Adapter
from riskcert.stream.features import listed_ids
from riskcert.stream.guard import lineage
from riskcert.stream.options import DEFAULTS, Options, check_names
from riskcert.stream.path import Scorer
from riskcert.stream.snapshots import Snapshot
from riskcert.stream.unscored import unscored


class Certified:
    """A learner that scores each row before it learns it. Its attributes are the `Options`.

    Attributes
    ----------
    monitor : RiskMonitor
        The certificates on its average risk.
    scorecard : Scorecard
        With ``metrics=``, their intervals.

    Examples
    --------
    >>> from river import dummy
    >>> from riskcert import certify
    >>> model = certify(dummy.PriorClassifier())
    >>> with model.unscored():
    ...     model.learn_one({"a": 1}, True)
    >>> model.learn_one({"a": 2}, True)
    >>> isinstance(model, Certified), model.monitor.n, model.monitor.counts
    (True, 1, {'unscored': 1})
    """

    _scorer: Scorer | None = None
    _working: tuple[str, ...] = ("_scorer",)
    """Attributes that `_resume` makes, and that are not saved."""

    def _store(self, options: dict[str, Any]) -> None:
        check_names(options, type(self).__name__)
        for name, value in (DEFAULTS | options).items():
            setattr(self, name, value)

    def _option_values(self) -> dict[str, Any]:
        """The options for a fresh wrapper; log destinations are shared, not copied."""
        values = {name: getattr(self, name) for name in DEFAULTS}
        return values if values["log"] is None else values | {"log": Destinations.of(values["log"])}

    def _begin(self, adapter: Adapter, model: Any, saved: dict[str, Any] | None = None) -> Scorer:
        options = Options(**(self._option_values() if saved is None else saved["options"]))
        scorer = Scorer(options, adapter, model, id(self), saved)
        scorer.follow(adapter.parts(model), trains=not adapter.is_frozen)
        self._scorer = scorer
        return scorer

    @property
    def scorer(self) -> Scorer:
        """What walks the path of each row."""
        assert self._scorer is not None
        return self._scorer

    def _started(self) -> Scorer:
        if self._scorer is None:
            raise AttributeError("This wrapper has no monitor or scorecard before its first batch.")
        return self._scorer

    @property
    def monitor(self) -> RiskMonitor:
        monitor = self._started().results.monitor
        if monitor is None:
            raise AttributeError("This regressor has no loss=, and so no monitor; read .scorecard.")
        return monitor

    @property
    def scorecard(self) -> Scorecard:
        card = self._started().results.card
        if card is None:
            raise AttributeError("There is no scorecard: use certify(model, metrics=[...]).")
        return card

    def unscored(self) -> AbstractContextManager[None]:
        """Within this block, this thread's rows only train the model. Use it for further epochs."""
        return unscored(id(self))

    def resume_scoring(self) -> None:
        """End a second pass on your word that the coming rows are new. Scoring never stops."""
        scorer = self._scorer
        if scorer is not None and scorer.guard is not None:
            with scorer.readers_lock:
                scorer.guard.resume()

    def stop_waiting(self) -> None:
        """Count every label that has not come as an unknown loss, which frees those behind it."""
        if self._scorer is not None:
            self._scorer.stop_waiting()

    def wants_label(self, row_id: Hashable | list[Hashable] | None = None) -> Any:
        """Under ``label_budget=``, whether a row that has been predicted should be labelled.

        Parameters
        ----------
        row_id
            The row's id, or a list or array of ids. By default, the rows just predicted.

        Returns
        -------
        bool, or an array of them for a batch
            False once the label has come.
        """
        scorer = self.scorer
        if scorer.options.label_budget is None:
            raise ValueError("No labels are chosen: use certify(model, label_budget=0.05).")
        if row_id is None:
            return scorer.wants_last()
        if isinstance(row_id, list | range) or len(getattr(row_id, "shape", ())):
            return np.array(scorer.wants_label(listed_ids(row_id)), bool)
        return scorer.wants_label([row_id])[0]

    def best_snapshot(self) -> Snapshot | None:
        """The frozen model with the lowest bound on its own risk; ``None`` while there is none."""
        if not self.snapshots:  # type: ignore[attr-defined]
            raise ValueError("No snapshots are taken: use certify(model, snapshots=True).")
        scorer = self._scorer
        if scorer is None or scorer.snapshots is None:
            return None
        with scorer.readers_lock:
            best = scorer.snapshots.best()
            if best is not None and scorer.guard is not None and not scorer.adapter.is_frozen:
                for trial in scorer.snapshots.trials:
                    lineage.credit(scorer.guard, scorer.adapter.parts(trial.model))
            return best

    def flush(self) -> None:
        """Bring every log up to the last row. This also happens when the program ends."""
        for part in () if self._scorer is None else self._scorer.results.parts:
            part.flush()

    def _resume(self, saved: dict[str, Any]) -> None:
        """Make the scorer again, once the options and the learner are in place."""
        raise NotImplementedError

    def _own_attributes(self) -> dict[str, Any]:
        """The learner, and whatever the user or the host has set on the wrapper."""
        return {k: v for k, v in vars(self).items() if k not in DEFAULTS and k not in self._working}

    def __getstate__(self) -> dict[str, Any]:
        state = {"options": self._option_values(), "attributes": self._own_attributes()}
        scorer = None if self._scorer is None else self._scorer.to_state()
        return seal("wrapper", state | {"scorer": scorer})

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("wrapper", state, pickled=True) as saved:
            self._store(saved["options"])
            vars(self).update(saved["attributes"])
            if saved["scorer"] is not None:
                self._resume(saved["scorer"])
