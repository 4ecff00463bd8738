"""`evaluate` and its result."""

import inspect
import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from riskcert._numeric import whole
from riskcert._printing import rounded_up
from riskcert.evaluation import streams
from riskcert.evaluation.comparison import Comparison
from riskcert.evaluation.feeders import BatchFeeder, RiverFeeder
from riskcert.evaluation.stopping import stopping_rule
from riskcert.hosts import as_learner, certify, host, host_of
from riskcert.stream.classes import listed, needs_classes, with_labels
from riskcert.stream.guard import lineage
from riskcert.stream.options import DEFAULTS, check_names
from riskcert.stream.snapshots import Snapshot
from riskcert.stream.wrapper import Certified

_MAX_DELAY: Any = DEFAULTS["max_delay"]


class _Timing(NamedTuple):
    moment: Any
    delay: Any
    size: int | None


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` returns. It prints as the report.

    Attributes
    ----------
    model
        The wrapped, trained learner, or a `Comparison`.
    monitor : RiskMonitor or PairedMonitor
        ``None`` for a regressor that has metrics and no loss.
    rows : int
        Rows taken from the stream, scored or not.
    reached : bool
        Whether the stopping rule was met.
    snapshot : Snapshot or None
        With ``snapshots=True``, the best frozen model and its bound.
    scorecard : Scorecard, PairedScorecard or None
        With ``metrics=``, their intervals.

    Examples
    --------
    >>> from river import datasets, tree
    >>> result = evaluate(datasets.Phishing(), tree.HoeffdingTreeClassifier())
    >>> result.rows, result.monitor.n
    (1250, 1249)
    """

    model: Any
    monitor: Any
    rows: int
    reached: bool
    snapshot: Snapshot | None
    scorecard: Any = None

    def _reports(self) -> list[Any]:
        return [part.report() for part in (self.monitor, self.scorecard) if part is not None]

    def report(self) -> Any:
        """The monitor's report or, if there is none, the scorecard's."""
        return self._reports()[0]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._reports()))

    def _repr_html_(self) -> str:
        return "".join(report._repr_html_() for report in self._reports())


def _estimators_to_train(model: Any) -> list[Any]:
    """The scikit-learn classifiers that will need the classes at their first batch."""
    models = model.models if isinstance(model, Comparison) else model
    members = models.values() if isinstance(models, Mapping) else [models]
    if estimators := [member for member in members if host_of(member) == "sklearn"]:
        from riskcert.sklearn.incremental import awaits_classes

        return list(filter(awaits_classes, estimators))
    return []


def _card_classes(stream: Any, model: Any, options: dict[str, Any], told: Any) -> Any:
    """The classes of the models, and of a stream that can be read twice, if a metric needs them."""
    models = list(model.values()) if isinstance(model, Mapping) else [model]
    is_classifier = all(host(m).adapter_for(m, options).is_classifier for m in models)
    if not (is_classifier and needs_classes(options)):
        return None
    known = listed(told, *(getattr(each, "classes_", None) for each in models))
    is_stored = streams.is_table(stream) or isinstance(stream, list)
    labels = streams.classes(stream) if is_stored and told is None else None
    return with_labels(known, labels, options.get("positive"))


def _wrap(stream: Any, model: Any, options: dict[str, Any], timing: _Timing, classes: Any) -> Any:
    if isinstance(model, Certified | Comparison):
        if options:
            raise ValueError(f"The model is already wrapped, so give {', '.join(options)} there.")
        return model
    if timing.delay is not None:
        options.setdefault("delayed", True)
    # No label may be given up on just because its batch, or its delay in rows, is long.
    in_rows = timing.delay if timing.moment is None and isinstance(timing.delay, int) else 0
    if options.get("delayed") or options.get("label_budget") is not None:
        options.setdefault("max_delay", max(2 * (in_rows + (timing.size or 0)), _MAX_DELAY))
    is_timed = any(isinstance(options.get(name), timedelta) for name in ("max_delay", "window"))
    if timing.moment is not None and is_timed:
        options["moment"] = timing.moment
    if options.get("metrics") is not None and "classes" not in options:
        options["classes"] = _card_classes(stream, model, options, classes)
    if isinstance(model, Mapping):
        return Comparison(model, **options)
    if host_of(model) == "sklearn" and as_learner(model) is not model:
        model = as_learner(lineage.deep_copy(model))
    return certify(model, **options)


def _steps(
    stream: Any, members: list[Any], timing: _Timing, limit: int | None
) -> Iterator[streams.Step]:
    moment, delay, size = timing
    default = 1 if all(hasattr(member, "_wrapped_model") for member in members) else 32
    items, in_batches = streams.open_stream(stream, hasattr(members[0], "forecast"))
    late = size or default, moment, delay, members[0].scorer.held
    if in_batches and delay is None:
        size = size or (default if streams.is_table(stream) else None)
        if size != 1 or default != 1:
            return zip(itertools.repeat(None), streams.batches(items, size, limit))
    elif in_batches and (size or default, default) != (1, 1):
        return streams.batches_with_delay(streams.batches(items, None, limit), *late)
    rows = itertools.chain.from_iterable(map(streams.rows_of, items)) if in_batches else items
    rows_left = itertools.islice(rows, limit)
    if delay is not None:
        return streams.with_delay(rows_left, *late)
    return zip(itertools.repeat(None), streams.chunks(rows_left, size or default))


def _feeder(member: Any, classes: Any, timing: _Timing, is_alone: bool) -> Any:
    if hasattr(member, "_wrapped_model"):
        return RiverFeeder(member, many=is_alone and (timing.size or 1) > 1)
    timers = {name for name in (timing.moment, timing.delay) if isinstance(name, str)}
    is_told = host_of(member) == "adapters" or _estimators_to_train(member)
    return BatchFeeder(member, classes if is_told else None, timers)


def evaluate(
    stream: Any,
    model: Any,
    *,
    batch_size: int | None = None,
    max_rows: int | None = None,
    stop_at: float | str | list[str] | None = None,
    stop_on: str | None = None,
    moment: Any = None,
    delay: Any = None,
    classes: Any = None,
    progress: bool | None = None,
    **options: Any,
) -> Evaluation:
    """Train and certify ``model`` on ``stream``.

    Parameters
    ----------
    stream
        ``(x, y)`` rows, ``(X, y)`` batches, or one tuple ``(X, y)``, also of Dask's; for a
        forecaster, plain numbers too. It is read in order.
    model
        Whatever `certify` takes or returns; a fitted estimator with no ``partial_fit``, which
        stays frozen; or a dict of named models to compare. A single river or adapted learner is
        trained in place, and any other as a copy, which is in the result.
    batch_size
        By default 1 for river and 32 for scikit-learn.
    max_rows
        Ends the stream.
    stop_at, stop_on
        Stop once the certificate ``stop_on`` is at most ``stop_at``. By default that is
        ``"snapshot"`` if there are snapshots, else ``"anytime"``. ``stop_on="alarm"`` and, in a
        comparison, ``stop_on="verdict"`` need no ``stop_at``. With ``metrics=``, ``stop_at``
        may be conditions such as ``"recall >= 0.8"``. What a cap has taken off is added back.
    moment, delay
        Labels come late, as in river's ``progressive_val_score``; served predictions are scored.
    classes
        The labels, for a scikit-learn classifier on a stream that cannot be read twice.
    progress
        By default there is a bar on a terminal, once the run has lasted a second.
    **options
        For `certify` or `Comparison`. With ``label_budget=``, only the labels that the wrapper asks
        for are revealed.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from river import datasets, tree
    >>> result = evaluate(datasets.Shuttle(), tree.HoeffdingTreeClassifier(), stop_at=0.02)
    >>> result.reached, result.rows
    (True, 1501)
    """
    check_names(options, "evaluate", inspect.signature(evaluate).parameters)
    batch_size = batch_size if batch_size is None else whole("batch_size", batch_size)
    max_rows = max_rows if max_rows is None else whole("max_rows", max_rows)
    timing = _Timing(moment, delay, batch_size)
    if classes is not None and options.get("metrics") is not None:
        options["classes"] = list(classes)
    elif classes is None and _estimators_to_train(model):
        classes = streams.classes(stream)
    model = _wrap(stream, model, options, timing, classes)
    comparison = model if isinstance(model, Comparison) else None
    members = list(comparison.models.values()) if comparison else [model]
    has_budget = members[0].label_budget is not None
    if bool(members[0].delayed) != (delay is not None) and not has_budget:
        raise ValueError("delay= and a model wrapped with delayed=True go together; give both.")
    feeders = {id(member): _feeder(member, classes, timing, not comparison) for member in members}
    monitor: Any = getattr(model, "monitor", None)
    reached = stopping_rule(model, stop_at, stop_on)
    steps = _steps(stream, members, timing, max_rows)
    to_learn = "learn" if not has_budget else "ask" if delay is None else "reveal"

    def feed(method: str, rows: Any) -> None:
        if comparison is None:
            getattr(feeders[id(model)], method)(rows)
        else:
            comparison.each(lambda member: getattr(feeders[id(member)], method)(rows))

    total = min(filter(None, (streams.length(stream), max_rows)), default=None)
    hidden = None if progress is None else not progress
    bar = tqdm(total=total, unit=" rows", disable=hidden, delay=0 if progress else 1, leave=False)
    rows, done, shown_at = 0, False, 0.0
    try:
        for questions, answers in steps:
            if questions:
                feed("predict", questions)
            if answers:
                feed(to_learn, answers)
                rows += streams.count(answers)
            if not bar.disable and time.monotonic() > shown_at + bar.mininterval:
                shown_at = time.monotonic()
                if hasattr(monitor, "upper"):
                    bar.set_postfix_str(f"risk at most {rounded_up(monitor.upper)}", bool(progress))
                bar.update(rows - bar.n)
            if reached is not None and (done := reached()):
                break
    finally:
        bar.close()
        model.flush()
    card: Any = getattr(model, "scorecard", None) if comparison else model.scorer.results.card
    if stop_at is not None:
        outcome = "was certified, and the run stopped" if done else "was not certified"
        is_number = not isinstance(stop_at, str | list | tuple)
        target = f"of {stop_at:g}" if is_number else repr(stop_at)
        (monitor if is_number else card).notes["target"] = f"The target {target} {outcome}."
    snapshot = model.best_snapshot() if not comparison and model.snapshots else None
    return Evaluation(model, monitor, rows, done, snapshot, card)
