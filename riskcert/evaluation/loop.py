"""`evaluate`, its stopping rules and its result."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tqdm.auto import tqdm

from riskcert._numeric import check_target, whole
from riskcert.comparison import Comparison
from riskcert.evaluation import streams
from riskcert.evaluation.feeders import RiverFeeder, SklearnFeeder
from riskcert.hosts import certify, host_of, scorer_of
from riskcert.monitor.report import rounded_up
from riskcert.scoring import Snapshot
from riskcert.scoring.certified import Certified


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` returns. It prints as the report."""

    model: Any
    """The wrapped, trained learner, or a `Comparison`."""
    monitor: Any
    rows: int
    """Rows learned, scored or not."""
    reached: bool
    """Whether the stopping rule was met."""
    snapshot: Snapshot | None
    """With ``snapshots=True``, the best frozen model and its bound."""

    def report(self) -> Any:
        return self.monitor.report()

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return str(self.report()._repr_html_())


class _LiveBound:
    """Text for the progress bar, worked out only when the bar is drawn."""

    def __init__(self, monitor: Any) -> None:
        self._monitor = monitor

    def __radd__(self, text: str) -> str:
        return f"{text}risk at most {rounded_up(self._monitor.upper)}"


def _stopping_rule(
    model: Any, monitor: Any, at: float | None, on: str | None
) -> Callable[[], bool] | None:
    if at is None and on is None:
        return None
    if isinstance(model, Comparison):
        if on != "verdict" or at is not None:
            raise ValueError('A comparison stops with stop_on="verdict", and takes no stop_at.')
        return lambda: monitor.best is not None
    if on == "alarm":
        if model.tolerance is None or at is not None:
            raise ValueError('stop_on="alarm" needs tolerance=, and takes no stop_at.')
        return lambda: monitor.alarm_at is not None
    target = check_target("stop_at", at, monitor.loss_range)
    column = on or ("snapshot" if model.snapshots else "anytime")
    if column == "anytime":
        return lambda: monitor.upper <= target
    if column == "snapshot":
        model.best_snapshot()  # refuses if there are no snapshots
        return lambda: (best := model.best_snapshot()) is not None and best.upper <= target
    allowed = [name for name, bound in monitor.bounds.items() if bound.anytime]
    if column not in allowed:
        raise ValueError(
            f"Cannot stop on {column!r}: stopping is valid only on a certificate that holds at all "
            f"steps (anytime). This monitor has {', '.join(allowed) or 'only the default'}."
        )
    return lambda: monitor.row()[column] <= target


def _wrap(model: Any, options: dict[str, Any], moment: Any, delay: Any) -> Any:
    if isinstance(model, Certified | Comparison):
        if options:
            raise ValueError(f"The model is already wrapped, so give {', '.join(options)} there.")
        return model
    if delay is not None:
        options.setdefault("delayed", True)
        if moment is None and isinstance(delay, int):
            options.setdefault("max_delay", max(2 * delay, Certified.max_delay))
    return Comparison(model, **options) if isinstance(model, Mapping) else certify(model, **options)


def _steps(
    stream: Any, size: int | None, default: int, limit: int | None, timing: tuple[Any, Any, int]
) -> Iterator[tuple[Any, Any]]:
    """What to predict, and then what to learn, at each step."""
    items, in_batches = streams.open_stream(stream)
    if in_batches and timing[1] is None:
        size = size or (default if streams.is_table(stream) else None)
        if size != 1 or default != 1:
            return zip(itertools.repeat(None), streams.batches(items, size, limit))
    rows = itertools.chain.from_iterable(map(streams.rows_of, items)) if in_batches else items
    rows_left = itertools.islice(rows, limit)
    if timing[1] is not None:
        return streams.with_delay(rows_left, size or default, *timing)
    return zip(itertools.repeat(None), streams.chunks(rows_left, size or default))


def evaluate(
    stream: Any,
    model: Any,
    *,
    batch_size: int | None = None,
    max_rows: int | None = None,
    stop_at: float | None = None,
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
        ``(x, y)`` rows, ``(X, y)`` batches, or one tuple ``(X, y)``. It is read in order.
    model
        A river or scikit-learn learner, one that is already wrapped, or a dict of named learners
        to compare. A single river learner is trained in place, and any other as a copy, which is
        in the result. ``options`` go to `certify` or to `Comparison`.
    batch_size
        By default 1 for river and 32 for scikit-learn.
    stop_at, stop_on
        Stop once the certificate ``stop_on`` is at most ``stop_at``. By default that is
        ``"snapshot"`` if there are snapshots, else ``"anytime"``. ``stop_on="alarm"`` and, in a
        comparison, ``stop_on="verdict"`` need no ``stop_at``.
    moment, delay
        Labels come late, as in river's ``progressive_val_score``; served predictions are scored.
    classes
        The labels, for a scikit-learn classifier on a stream that cannot be read twice.
    progress
        By default there is a bar on a terminal, once the run has lasted a second.

    Examples
    --------
    >>> from river import datasets, tree
    >>> result = evaluate(datasets.Shuttle(), tree.HoeffdingTreeClassifier(), stop_at=0.02)
    >>> result.reached, result.rows
    (True, 1501)
    """
    batch_size = batch_size if batch_size is None else whole("batch_size", batch_size)
    max_rows = max_rows if max_rows is None else whole("max_rows", max_rows)
    model = _wrap(model, options, moment, delay)
    comparison = model if isinstance(model, Comparison) else None
    members = list(comparison.models.values()) if comparison else [model]
    if bool(members[0].delayed) != (delay is not None):
        raise ValueError("delay= and a model wrapped with delayed=True go together; give both.")
    scorer = scorer_of(members[0])
    monitor = comparison.monitor if comparison else scorer.monitor
    reached = _stopping_rule(model, monitor, stop_at, stop_on)

    feeders: dict[int, RiverFeeder | SklearnFeeder] = {}
    for member in members:
        if host_of(member) == "river":
            feeders[id(member)] = RiverFeeder(member, (batch_size or 1) > 1 and not comparison)
            continue
        needs_classes = hasattr(type(member), "classes_") and scorer_of(member).cold
        if needs_classes and classes is None:
            classes = streams.classes(stream)
        timers = {name for name in (moment, delay) if isinstance(name, str)}
        feeders[id(member)] = SklearnFeeder(member, classes if needs_classes else None, timers)
    default = 32 if any(isinstance(f, SklearnFeeder) for f in feeders.values()) else 1
    steps = _steps(
        stream, batch_size, default, max_rows, (moment, delay, scorer.rows + scorer.pending)
    )

    def feed(method: str) -> Callable[[Any], Any]:
        if comparison is None:
            return getattr(feeders[id(model)], method)  # type: ignore[no-any-return]
        return lambda rows: comparison.each(lambda m: getattr(feeders[id(m)], method)(rows))

    total = min(filter(None, (streams.length(stream), max_rows)), default=None)
    hidden = None if progress is None else not progress
    bar = tqdm(total=total, unit=" rows", disable=hidden, delay=0 if progress else 1, leave=False)
    if not comparison:
        bar.postfix = _LiveBound(monitor)
    if progress:
        bar.refresh()
    predict, learn, first, done = feed("predict"), feed("learn"), scorer.rows, False
    with monitor, bar:
        for questions, answers in steps:
            if questions:
                predict(questions)
            if answers:
                learn(answers)
            if not bar.disable:
                bar.update(scorer.rows - first - bar.n)
            if reached is not None and (done := reached()):
                break
    if stop_at is not None:
        outcome = "was certified, and the run stopped" if done else "was not certified"
        monitor.notes["target"] = f"The target of {stop_at:g} {outcome}."
    snapshot = model.best_snapshot() if not comparison and model.snapshots else None
    return Evaluation(model, monitor, scorer.rows - first, done, snapshot)
