"""Several learners on one stream, with intervals on their differences in risk."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from operator import methodcaller
from typing import Any

from riskcert.hosts import as_learner, certify
from riskcert.monitor import PairedMonitor
from riskcert.monitor.paired import PairedReport
from riskcert.monitor.views import Mark, Verdict, mark_of
from riskcert.scoring.assembly import NoLoss
from riskcert.scoring.guard import lineage
from riskcert.scoring.rows import spare
from riskcert.storage import opened, seal

_Entry = tuple[Any, Mark | None]
"""A row's raw loss under one learner, or ``None`` if it left the row out; and the row's mark."""
_RECORDS = 40_000  # of history, shared among the learners


def _own_copy(model: Any) -> Any:
    # Learners may share a step, which would then learn each row before its second score.
    is_shared = not getattr(model, "can_be_copied", True) or getattr(model, "is_frozen", False)
    return as_learner(model if is_shared else lineage.deep_copy(model))


def _check_frozen_apart(models: dict[str, Any]) -> None:
    scorers = {name: model.scorer for name, model in models.items()}
    parts = {name: set(map(id, s.adapter.parts(s.model))) for name, s in scorers.items()}
    for frozen, other in itertools.permutations(scorers, 2):
        is_mixed = scorers[frozen].adapter.is_frozen and not scorers[other].adapter.is_frozen
        if is_mixed and parts[frozen] & parts[other]:
            raise ValueError(
                f"{frozen!r} would not stay frozen, as {other!r} trains the same model in place. "
                "Give one of them a copy."
            )


def _note(queue: deque[_Entry], losses: list[float], mark: Mark | None) -> None:
    queue.extend([(raw, mark) for raw in losses] or [(None, mark)])


def _strictest(entries: tuple[_Entry, ...]) -> Mark | None:
    """One mark for a row: learners differ only if some had learned it before they were compared."""
    marks = [mark for _, mark in entries if mark is not None]
    if not marks or all(mark is marks[0] for mark in marks):
        return marks[0] if marks else None
    verdict = Verdict(*map(max, zip(*(mark.verdict for mark in marks), strict=True)))
    return mark_of(all(m.first for m in marks), any(m.copy for m in marks), verdict)


class Comparison:
    """Trains copies of named learners side by side, each scoring a row before it learns it.

    It has river's and scikit-learn's methods, which go to every learner. Predictions come back as
    a dict by name.

    Parameters
    ----------
    models
        By name: whatever `certify` takes, or fitted estimators with no ``partial_fit``, which stay
        frozen. An adapted model whose training step cannot be copied is trained in place.
    loss, delta, **options
        As for `certify`. One δ covers every pair.
    log, every
        Where the differences and their intervals are written.

    Attributes
    ----------
    monitor : PairedMonitor
        The intervals and verdicts.
    models : dict
        Each learner, as `certify` wraps it.

    Examples
    --------
    >>> from river import datasets, dummy, tree
    >>> learners = {"tree": tree.HoeffdingTreeClassifier(), "prior": dummy.PriorClassifier()}
    >>> race = Comparison(learners)
    >>> for x, y in datasets.Phishing():
    ...     race.learn_one(x, y)
    >>> race.monitor.verdict("tree", "prior", margin=0.1)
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
        if options.get("label_budget") is not None:
            raise ValueError("A comparison needs every row's label, so it takes no label_budget=.")
        options.setdefault("history", min(max(_RECORDS // len(models), 200), 10_000))
        self.models = {n: certify(_own_copy(m), loss, delta, **options) for n, m in models.items()}
        _check_frozen_apart(self.models)
        first = next(iter(self.models.values())).scorer
        if isinstance(first.loss, NoLoss):
            raise ValueError("Models are compared by their loss, so a regression needs loss=.")
        self.monitor = PairedMonitor(list(models), delta, first.loss.range, log=log, every=every)
        self.monitor.loss_name = first.loss.name
        self.monitor.notes["loss"] = f"The loss is the {first.loss.name}."
        self._connect([[] for _ in models])

    def _connect(self, unpaired: list[list[_Entry]]) -> None:
        self._scorers = [model.scorer for model in self.models.values()]
        self._unpaired = list(map(deque, unpaired))
        for scorer, queue in zip(self._scorers, self._unpaired, strict=True):
            scorer.recorder.observers.append(partial(_note, queue))
            scorer.recorder.has_warned |= scorer is not self._scorers[0]  # one warning will do

    def each(self, action: Callable[[Any], Any]) -> dict[str, Any]:
        """Call ``action`` on every wrapped learner, even if one raises, and pair the new losses."""
        answers, errors = {}, []
        with self.monitor.lock:
            if self._scorers[0].desk is None:
                # What is left over came from a call that not every learner got through.
                for queue in self._unpaired:
                    queue.clear()
            for name, model in self.models.items():
                try:
                    answers[name] = action(model)
                except Exception as error:
                    errors.append(error)
            self._pair()
        if errors:
            raise errors[0]
        return answers

    def _pair(self) -> None:
        monitor = self.monitor
        ready = min(map(len, self._unpaired))
        rows = zip(
            *([queue.popleft() for _ in range(ready)] for queue in self._unpaired), strict=True
        )
        scored = (row for row in rows if all(raw is not None for raw, _ in row))
        for mark, run in itertools.groupby(scored, _strictest):
            table = [[raw for raw, _ in row] for row in run]
            monitor.record_many(table, None if mark is None else mark.of(len(table)))
        monitor.pending = self._scorers[0].monitor.pending

    def __getstate__(self) -> dict[str, Any]:
        def plain(mark: Mark | None) -> Any:
            return mark and (mark.first, mark.copy, tuple(mark.verdict))

        unpaired = [[(raw, plain(mark)) for raw, mark in queue] for queue in self._unpaired]
        return seal(
            "comparison", {"models": self.models, "monitor": self.monitor, "unpaired": unpaired}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("comparison", state, pickled=True) as saved:
            self.models, self.monitor = saved["models"], saved["monitor"]
            self._connect(
                [
                    [(raw, mark and mark_of(*mark[:2], Verdict(*mark[2]))) for raw, mark in queue]
                    for queue in saved["unpaired"]
                ]
            )

    def _each_with(self, method: str, X: Any, *labels: Any, **kwargs: Any) -> dict[str, Any]:
        if lacking := [name for name, model in self.models.items() if not hasattr(model, method)]:
            raise TypeError(
                f"{lacking[0]!r} has no {method}. To compare river's learners with scikit-learn's, "
                "pass them to riskcert.evaluate."
            )
        # A copy for each, as one learner's steps may edit their input.
        return self.each(lambda model: getattr(model, method)(spare(X), *labels, **kwargs))

    def learn_one(self, x: Any, y: Any = None, **kwargs: Any) -> None:
        """Score and learn one row, as in river; forecasters take just the value."""
        self._each_with("learn_one", x, y, **kwargs)

    def learn_many(self, X: Any, y: Any, **kwargs: Any) -> None:
        """Score and learn a frame, as in river."""
        self._each_with("learn_many", X, y, **kwargs)

    def partial_fit(self, X: Any, y: Any, **kwargs: Any) -> None:
        """Score and learn a batch, as in scikit-learn."""
        self._each_with("partial_fit", X, y, **kwargs)

    def predict_one(self, x: Any, **kwargs: Any) -> dict[str, Any]:
        """Each learner's prediction for one row, as in river."""
        return self._each_with("predict_one", x, **kwargs)

    def predict_many(self, X: Any, **kwargs: Any) -> dict[str, Any]:
        """Each learner's predictions for a frame, as in river."""
        return self._each_with("predict_many", X, **kwargs)

    def predict(self, X: Any, **kwargs: Any) -> dict[str, Any]:
        """Each learner's predictions for a batch, as in scikit-learn."""
        return self._each_with("predict", X, **kwargs)

    @contextmanager
    def unscored(self) -> Iterator[None]:
        """Within this block, rows train every learner and are not scored."""
        with ExitStack() as stack:
            for model in self.models.values():
                stack.enter_context(model.unscored())
            yield

    def resume_scoring(self) -> None:
        """End a second pass, on your word that the coming rows are new."""
        self.each(methodcaller("resume_scoring"))

    def stop_waiting(self) -> None:
        """Count every label that has not come as an unknown loss."""
        self.each(methodcaller("stop_waiting"))

    def report(self) -> PairedReport:
        """Every pair's difference, interval and verdict."""
        return self.monitor.report()

    def flush(self) -> None:
        """Bring every log up to the last row."""
        self.monitor.flush()
