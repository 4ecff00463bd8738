"""Running learners × streams × certificates × seeds."""

import math
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from tqdm.auto import tqdm

from riskcert._numeric import Floats, check_delta, finite, whole
from riskcert.bounds import Bound, Recent
from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.catalogue import Selection, select
from riskcert.evaluation import evaluate
from riskcert.experiments.naming import named_streams
from riskcert.experiments.results import Results
from riskcert.experiments.runs import Outcome, Run, summarise
from riskcert.experiments.scenarios import LossScenario, Stream
from riskcert.experiments.tables import NO_LEARNER
from riskcert.hosts import as_learner, certify, host, host_of
from riskcert.monitor import trajectory
from riskcert.monitor.views import Marks
from riskcert.results import Observations
from riskcert.stream.guard import lineage

_STEPS = np.array([m * 10**k for k in range(1, 13) for m in (1, 2, 5)])


def _is_factory(learner: Any) -> bool:
    return callable(learner) and not hasattr(learner, "learn_one") and not hasattr(learner, "fit")


def _seeded(model: Any, seed: int) -> Any:
    """A fresh copy in which every unset seed is ``seed``, so that no worker's state can matter."""
    if host_of(model := as_learner(model)) == "adapters":
        if not model.can_be_copied:
            raise TypeError(
                f"Each run needs a fresh copy of {model!r}, and its training step cannot be "
                "copied. Pass a function from a seed to a new adapted model."
            )
        return model if model.is_frozen else lineage.deep_copy(model)
    if host_of(model) == "sklearn":
        from riskcert.sklearn.incremental import seeded_clone

        return seeded_clone(model, np.random.RandomState(seed))
    from riskcert.experiments.seeding import seeded_clone as river_clone

    return river_clone(model, seed)


def _instance(learner: Any, seed: int) -> Any:
    if not _is_factory(learner):
        return _seeded(learner, seed)
    return made if host_of(made := learner(seed)) == "adapters" else _seeded(made, seed)


class _Tape:
    """A wrapper's raw losses as it records them, and which are first visits."""

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.first: list[bool] = []

    def added(self, rows: Observations, marks: Marks | None) -> None:
        if rows.loss is not None and (rows.state is None or rows.state[0].is_scored):
            self.losses.extend(rows.loss)
            is_mixed = marks is not None and marks.first is not None
            self.first.extend(marks.first if is_mixed else [True] * len(rows))  # type: ignore[union-attr,arg-type]

    def corrected(self, old: Observations, new: Observations, marks: Marks | None) -> None:
        """An experiment's streams have one label a row."""


def _learn(stream: Stream, learner: Any, n: int, seed: int) -> tuple[Floats, Floats | None, Any]:
    """The losses that count, the risk of each if it is known, and the loss's range."""
    model = _instance(learner, seed)
    wrapped = certify(model, stream.loss, bounds=(), history="all", oracle=stream.oracle_for(model))
    tape = _Tape()
    wrapped.scorer.recorder.observers.append(tape)
    monitor = evaluate(stream.rows(n, seed), wrapped, progress=False).monitor
    kept = np.array(tape.first if monitor.repeats_matter else [True] * len(tape.first), bool)
    losses = np.fmin(tape.losses, monitor.loss_range[1])[kept]
    history = monitor.history()
    risks = None
    if "true_risk" in history:
        risks = np.diff(history["true_risk"] * history["n"], prepend=0.0)[kept]
    return losses, risks, monitor.loss_range


def _average(values: Floats, window: int) -> Floats:
    """At each step, the mean of the last ``window`` values."""
    totals = values.cumsum()
    totals[window:] -= totals[:-window].copy()
    totals /= np.minimum(np.arange(1, len(values) + 1), window)
    return totals


def _run(
    stream: LossScenario | Stream,
    learner: Any,
    bounds: dict[str, Bound],
    n: int,
    seed: int,
    delta: float,
    target: float | None,
) -> Run:
    risks: Floats | None
    if isinstance(stream, LossScenario):
        (losses, risks), loss_range = stream.draw(n, seed), (0.0, 1.0)
    else:
        losses, risks, loss_range = _learn(stream, learner, n, seed)
    if not len(losses):
        raise ValueError(f"No row was scored in a run of {n} rows; raise n.")
    at = np.append(_STEPS[len(losses) > _STEPS], len(losses))
    outcomes = {}
    for column, bound in bounds.items():
        started = time.perf_counter()
        upper = list(trajectory(losses, delta, loss_range=loss_range, bounds=bound).values())[2]
        seconds = time.perf_counter() - started
        window = bound.window if isinstance(bound, Recent) else len(losses)
        wrong = None if risks is None else upper < _average(risks, window) - 1e-12
        hits = np.flatnonzero(upper <= (-math.inf if target is None else target))
        outcomes[column] = Outcome(
            margins=(upper - _average(losses, window))[at - 1],
            missed_last=None if wrong is None else bool(wrong[-1]),
            missed_any=None if wrong is None else bool(wrong.any()),
            rows_needed=hits[0] + 1.0 if len(hits) else math.inf,
            seconds=seconds,
        )
    return Run(at, outcomes)


def _suits(learner: Any, stream: Stream) -> bool:
    model = _instance(learner, 0)
    is_classifier = host(model).adapter_for(model, {"loss": stream.loss}).is_classifier
    wants_classes = stream.loss is None or getattr(
        stream.loss, "for_classes", isinstance(stream.loss, str)
    )
    return bool(is_classifier == wants_classes)


def compare(
    learners: Mapping[str, Any] | None = None,
    streams: Any = None,
    bounds: Selection = None,
    *,
    seeds: int | Iterable[int] = 20,
    n: int = 10_000,
    delta: float = 0.05,
    a: Choice = 1 / 3,
    target: float | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Results:
    """Run every certificate on every stream, for each learner that suits it and each seed.

    Parameters
    ----------
    learners
        By name: unfitted models of either host, or functions from a seed to one.
    streams
        A list, or a dict by name. Each is the name of a scenario or of one of river's bundled
        datasets, a `LossScenario`, a `Stream`, or what `Stream` takes as a source. By default, the
        five simulated scenarios.
    bounds, delta, a
        As for `RiskMonitor`.
    seeds
        The seeds of the runs, or their number.
    n
        The rows in each run.
    target
        The risk that the table of rows needed asks for; by default each stream's own.
    n_jobs
        As in joblib, whose ``parallel_config`` picks the backend. It does not affect the results.
    progress
        By default there is a bar on a terminal, once the runs have lasted a second.

    Returns
    -------
    Results

    Examples
    --------
    >>> results = compare(streams=["steady"], bounds=["anytime", "hoeffding"], seeds=10, n=1000)
    >>> results.misses["certificate"], results.misses["runs"]
    (['anytime', 'hoeffding'], [10, 10])
    """
    if not isinstance(learners, Mapping | None):
        raise TypeError('Give learners by name, as {"tree": ...}, and streams as streams=.')
    chosen = select(bounds, a)
    n = whole("n", n)
    delta = check_delta(delta)
    seeds = list(seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds)))
    cases: dict[tuple[str, str], tuple[Any, Any, float | None]] = {}
    for name, stream in named_streams(streams).items():
        goal = stream.target if target is None else finite("target", target)
        if isinstance(stream, LossScenario):
            cases[name, NO_LEARNER] = stream, None, goal
            continue
        suited = {str(key): m for key, m in (learners or {}).items() if _suits(m, stream)}
        if not suited:
            raise ValueError(
                f"No learner suits the stream {name!r}. Pass learners=; a regressor also needs "
                "Stream(rows, loss=Absolute(cap))."
            )
        cases |= {(name, key): (stream, learner, goal) for key, learner in suited.items()}
    if idle := set(map(str, learners or ())) - {learner for _, learner in cases}:
        raise ValueError(f"No stream has rows for {', '.join(sorted(idle))}; pass streams=.")
    if not (cases and chosen and seeds):
        raise ValueError("An experiment needs at least one stream, one bound and one seed.")

    tasks = [
        delayed(_run)(stream, learner, chosen, n, seed, delta, goal)
        for stream, learner, goal in cases.values()
        for seed in seeds
    ]
    hidden = None if progress is None else not progress
    finished = Parallel(n_jobs, return_as="generator")(tasks)
    runs = list(
        tqdm(finished, total=len(tasks), unit=" runs", disable=hidden, delay=1, leave=False)
    )
    grouped = {key: runs[i * len(seeds) : (i + 1) * len(seeds)] for i, key in enumerate(cases)}
    targets = {key: case[2] for key, case in cases.items()}
    return summarise(grouped, targets, {c: b.anytime for c, b in chosen.items()}, delta)
