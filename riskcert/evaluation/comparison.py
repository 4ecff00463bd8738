"""Several learners on one stream, with intervals on the differences in their risks and metrics.

Each learner has a wrapper of its own; `Pairing` brings together the rows that all of them scored.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from operator import methodcaller
from typing import Any

from riskcert.evaluation.pairing import Pairing
from riskcert.hosts import as_learner, certify
from riskcert.monitor import PairedMonitor
from riskcert.monitor.paired import PairedReport
from riskcert.paired import PairedScorecard
from riskcert.paired.rates import RATES, comparable
from riskcert.scorecard import Scorecard
from riskcert.storage import opened, seal
from riskcert.stream.guard import lineage
from riskcert.stream.options import check_names
from riskcert.stream.rows import spare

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


def _paired_card(names: list[str], own: Scorecard | None) -> PairedScorecard | None:
    """On those of a learner's own metrics that can be compared, if there are any."""
    if own is None or not (metrics := comparable(own.settings)):
        return None
    options: dict[str, Any] = {"positive": own.settings.positive, "classes": own.settings.classes}
    card = PairedScorecard(names, metrics, own.delta, **options, on_failure="worst")
    if others := [name for name in own.settings.metrics if name not in metrics]:
        card.notes["metrics"] = f"Not compared, and only on each model's own: {', '.join(others)}."
    return card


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
        As for `certify`. One δ covers every pair's risks, and another their ``metrics``.
    log, every
        Where the differences and their intervals are written.

    Attributes
    ----------
    monitor : PairedMonitor
        The intervals and verdicts on the risk.
    scorecard : PairedScorecard
        With ``metrics=``, those on the metrics, overall and ``by`` segment.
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
        check_names(options, "Comparison")
        if options.get("label_budget") is not None:
            raise ValueError("A comparison needs every row's label, so it takes no label_budget=.")
        keeps_history = options.get("history") is not False
        options.setdefault("history", min(max(_RECORDS // len(models), 200), 10_000))
        self.models = {n: certify(_own_copy(m), loss, delta, **options) for n, m in models.items()}
        _check_frozen_apart(self.models)
        results = next(iter(self.models.values())).scorer.results
        used = results.loss
        if used is None:
            raise ValueError("Models are compared by their loss, so a regression needs loss=.")
        self.monitor = PairedMonitor(
            list(models), delta, used.range, history=keeps_history, log=log, every=every
        )
        self.monitor.loss_name = used.name
        self.monitor.notes["loss"] = f"The loss is the {used.name}."
        self._card = _paired_card(self.monitor.names, results.card)
        self._connect()

    def __repr__(self) -> str:
        return f"Comparison({self.monitor.names}, n={self.monitor.n:,})"

    def _connect(self) -> None:
        scorers = {name: model.scorer for name, model in self.models.items()}
        self._pairing = Pairing(self.monitor, self._card, scorers)

    @property
    def scorecard(self) -> PairedScorecard:
        if self._card is not None:
            return self._card
        own = next(iter(self.models.values())).scorer.results.card
        if own is None:
            cause = "it was made without metrics="
        elif comparable(own.settings):
            cause = "it was saved by a release that compared only risks. Start a new one"
        else:
            cause = f"only these can be compared, for one positive class: {', '.join(RATES)}"
        raise AttributeError(f"This comparison has no scorecard: {cause}.")

    def each(self, action: Callable[[Any], Any]) -> dict[str, Any]:
        """Call ``action`` on every wrapped learner, even if one raises, and pair the new rows."""
        answers = {}
        errors = []
        with self._pairing.lock.plain:
            self._pairing.begin()
            try:
                for name, model in self.models.items():
                    try:
                        answers[name] = action(model)
                    except Exception as error:
                        errors.append(error)
            finally:
                self._pairing.end()
        if errors:
            raise errors[0]
        return answers

    def __getstate__(self) -> dict[str, Any]:
        parts = {"models": self.models, "monitor": self.monitor, "card": self._card}
        return seal("comparison", parts | {"pairing": self._pairing.to_state()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("comparison", state, pickled=True) as saved:
            self.models = saved["models"]
            self.monitor = saved["monitor"]
            self._card = saved["card"]
            self._connect()
            self._pairing.restore(saved["pairing"])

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
