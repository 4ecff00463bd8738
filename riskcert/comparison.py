"""Several learners on one stream, with intervals on their differences in risk."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from operator import methodcaller
from typing import Any

import numpy as np

from riskcert.hosts import certify, learner_of, scorer_of
from riskcert.monitor import PairedMonitor
from riskcert.monitor.paired import PairedReport


class Comparison:
    """Trains copies of named learners side by side, each scoring a row before it learns it.

    The methods are those of the learners' host, and go to every learner. ``monitor`` is a
    `PairedMonitor`; ``models`` has each learner as `certify` wraps it, with the other options.

    Examples
    --------
    >>> from river import datasets, dummy, tree
    >>> learners = {"tree": tree.HoeffdingTreeClassifier(), "prior": dummy.PriorClassifier()}
    >>> race = Comparison(learners)
    >>> for x, y in datasets.Phishing():
    ...     race.learn_one(x, y)
    >>> race.monitor.verdict("tree", "prior")
    'tree'
    """

    def __init__(
        self,
        models: Mapping[str, Any],
        loss: Any = None,
        delta: float = 0.05,
        *,
        log: Any = None,
        every: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(models, Mapping) or len(models) < 2:
            raise ValueError('Give two or more learners by name, as {"a": ..., "b": ...}.')
        # Learners may share a step, which would then learn each row before its second score.
        copies = {name: copy.deepcopy(model) for name, model in models.items()}
        self.models = {name: certify(m, loss, delta, **options) for name, m in copies.items()}
        self._scorers = [scorer_of(model) for model in self.models.values()]
        for name, scorer in zip(models, self._scorers, strict=True):
            scorer.follow(learner_of(self.models[name]), models[name])
            scorer.tap = []
        loss_range = self._scorers[0].monitor.loss_range
        self.monitor = PairedMonitor(list(models), delta, loss_range, log=log, every=every)
        self.monitor.notes["loss"] = f"The loss is the {self._scorers[0].monitor.loss_name}."
        self._withdrawn = 0

    def each(self, action: Callable[[Any], Any]) -> dict[str, Any]:
        """Call ``action`` on every wrapped learner, even if one raises, and pair the new losses."""
        answers, errors = {}, []
        for name, model in self.models.items():
            try:
                answers[name] = action(model)
            except Exception as error:
                errors.append(error)
        self._pair(in_step=not errors)
        if errors:
            raise errors[0]
        return answers

    def _pair(self, in_step: bool) -> None:
        taps = [scorer.tap or [] for scorer in self._scorers]
        ready = min(map(len, taps))
        if ready > 16 and not any(None in tap for tap in taps):
            table = np.array([tap[:ready] for tap in taps]).T
            self.monitor.update_many(table[~np.isnan(table).any(axis=1)])
        else:
            for losses in zip(*taps, strict=False):
                if all(loss == loss for loss in losses):  # NaN marks a row that one left out
                    self.monitor.update(losses)
        # Late labels come out of each learner's queue in one order, but not always at one time.
        queued = any(scorer.pending for scorer in self._scorers)
        for tap in taps:
            del tap[: ready if in_step or queued else None]
        if (withdrawn := max(scorer.withdrawn for scorer in self._scorers)) > self._withdrawn:
            self.monitor.rewind(max(self.monitor.n - (withdrawn - self._withdrawn), 0))
            self.monitor.notes["replay"] = "A replay was detected, and its rows are left out."
            self._withdrawn = withdrawn

    def learn_one(self, x: Any, y: Any, **kwargs: Any) -> None:
        self.each(methodcaller("learn_one", x, y, **kwargs))

    def learn_many(self, X: Any, y: Any, **kwargs: Any) -> None:
        self.each(methodcaller("learn_many", X, y, **kwargs))

    def partial_fit(self, X: Any, y: Any, **kwargs: Any) -> None:
        self.each(methodcaller("partial_fit", X, y, **kwargs))

    def predict_one(self, x: Any, **kwargs: Any) -> dict[str, Any]:
        return self.each(methodcaller("predict_one", x, **kwargs))

    def predict_many(self, X: Any, **kwargs: Any) -> dict[str, Any]:
        return self.each(methodcaller("predict_many", X, **kwargs))

    def predict(self, X: Any, **kwargs: Any) -> dict[str, Any]:
        return self.each(methodcaller("predict", X, **kwargs))

    @contextmanager
    def unscored(self) -> Iterator[None]:
        """Within this block, rows train every learner and are not scored."""
        with ExitStack() as stack:
            for model in self.models.values():
                stack.enter_context(model.unscored())
            yield

    def resume_scoring(self) -> None:
        self.each(methodcaller("resume_scoring"))

    def stop_waiting(self) -> None:
        self.each(methodcaller("stop_waiting"))

    def report(self) -> PairedReport:
        return self.monitor.report()
