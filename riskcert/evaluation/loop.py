"""`evaluate` and its result."""

import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from tqdm.auto import tqdm

from riskcert._numeric import whole
from riskcert.evaluation import streams
from riskcert.evaluation.comparison import Comparison
from riskcert.evaluation.feeders import BatchFeeder, RiverFeeder
from riskcert.evaluation.stopping import stopping_rule
from riskcert.hosts import as_learner, certify, host_of
from riskcert.monitor.report import rounded_up
from riskcert.scorecard import Scorecard
from riskcert.scoring import Certified, Options, Snapshot
from riskcert.scoring.guard import lineage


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
    scorecard : Scorecard or None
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
    scorecard: Scorecard | None = None

    def _reports(self) -> list[Any]:
        return [part.report() for part in (self.monitor, self.scorecard) if part is not None]

    def report(self) -> Any:
        """The monitor's report or, if there is none, the scorecard's."""
        return self._reports()[0]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._reports()))

    def _repr_html_(self) -> str:
        return "".join(report._repr_html_() for report in self._reports())


def _wrap(model: Any, options: dict[str, Any], timing: tuple[Any, Any], classes: Any) -> Any:
    if isinstance(model, Certified | Comparison):
        if options:
            raise ValueError(f"The model is already wrapped, so give {', '.join(options)} there.")
        return model
    moment, delay = timing
    if delay is not None:
        options.setdefault("delayed", True)
        if moment is None and isinstance(delay, int):
            options.setdefault("max_delay", max(2 * delay, Options.max_delay))  # type: ignore[type-var]
    if moment is not None and isinstance(options.get("max_delay"), timedelta):
        options["moment"] = moment
    if classes is not None and options.get("metrics") is not None:
        options["classes"] = list(classes)
    if isinstance(model, Mapping):
        return Comparison(model, **options)
    if host_of(model) == "sklearn" and as_learner(model) is not model:
        model = as_learner(lineage.deep_copy(model))
    return certify(model, **options)


def _steps(
    stream: Any,
    size: int | None,
    default: int,
    limit: int | None,
    timing: tuple[Any, Any, int],
    is_series: bool,
) -> Iterator[tuple[Any, Any]]:
    """What to predict, and then what to learn, at each step."""
    items, in_batches = streams.open_stream(stream, is_series)
    if in_batches and timing[1] is None:
        size = size or (default if streams.is_table(stream) else None)
        if size != 1 or default != 1:
            return zip(itertools.repeat(None), streams.batches(items, size, limit))
    rows = itertools.chain.from_iterable(map(streams.rows_of, items)) if in_batches else items
    rows_left = itertools.islice(rows, limit)
    if timing[1] is not None:
        return streams.with_delay(rows_left, size or default, *timing)
    return zip(itertools.repeat(None), streams.chunks(rows_left, size or default))


def _feeders(
    members: list[Any], stream: Any, classes: Any, many: bool, timing: tuple[Any, Any]
) -> dict[int, Any]:
    feeders: dict[int, Any] = {}
    for member in members:
        if hasattr(member, "_wrapped_model"):
            feeders[id(member)] = RiverFeeder(member, many)
            continue
        needs_classes = hasattr(type(member), "classes_") and not member.__sklearn_is_fitted__()
        needs_classes = needs_classes and member.scorer.is_cold
        if needs_classes and classes is None:
            classes = streams.classes(stream)
        timers = {name for name in timing if isinstance(name, str)}
        feeders[id(member)] = BatchFeeder(member, classes if needs_classes else None, timers)
    return feeders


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
    batch_size = batch_size if batch_size is None else whole("batch_size", batch_size)
    max_rows = max_rows if max_rows is None else whole("max_rows", max_rows)
    model = _wrap(model, options, (moment, delay), classes)
    comparison = model if isinstance(model, Comparison) else None
    members = list(comparison.models.values()) if comparison else [model]
    has_budget = members[0].label_budget is not None
    if bool(members[0].delayed) != (delay is not None) and not has_budget:
        raise ValueError("delay= and a model wrapped with delayed=True go together; give both.")
    many = (batch_size or 1) > 1 and not comparison
    feeders = _feeders(members, stream, classes, many, (moment, delay))
    scorer, feeder = members[0].scorer, feeders[id(members[0])]
    monitor = getattr(model, "monitor", None)
    reached = stopping_rule(model, stop_at, stop_on)
    default = 32 if any(isinstance(f, BatchFeeder) for f in feeders.values()) else 1
    is_series = hasattr(members[0], "forecast")
    steps = _steps(stream, batch_size, default, max_rows, (moment, delay, scorer.served), is_series)

    def feed(method: str, rows: Any) -> None:
        if comparison is None:
            getattr(feeder, method)(rows)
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
                feed("reveal" if has_budget else "learn", answers)
                rows += len(answers.y if isinstance(answers, streams.Batch) else answers)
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
    card = None if comparison else scorer.card
    if stop_at is not None:
        outcome = "was certified, and the run stopped" if done else "was not certified"
        is_number = not isinstance(stop_at, str | list | tuple)
        target = f"of {stop_at:g}" if is_number else repr(stop_at)
        (monitor if is_number else card).notes["target"] = f"The target {target} {outcome}."  # type: ignore[union-attr]
    snapshot = model.best_snapshot() if not comparison and model.snapshots else None
    return Evaluation(model, monitor, rows, done, snapshot, card)
