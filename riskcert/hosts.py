"""The calls that take a model of either host."""

import dataclasses
import difflib
from importlib import import_module
from typing import Any

import numpy as np

from riskcert import losses
from riskcert._numeric import check_delta
from riskcert.bounds.frozen import IID_ROWS, betting_bound, clopper_pearson
from riskcert.monitor import Certificate
from riskcert.monitor.logs import Destinations
from riskcert.scoring import lineage
from riskcert.scoring.certified import Certified
from riskcert.scoring.judge import Judge
from riskcert.scoring.scorer import Scorer


def host_of(model: Any) -> str:
    """``"river"`` or ``"sklearn"``, found without importing either."""
    if isinstance(model, type):
        raise TypeError(f"Pass a model, not its class: {model.__name__}().")
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    for host in ("river", "sklearn"):
        if host in packages:
            return host
    if isinstance(model, list | tuple):
        raise TypeError("Expected a model but got data; evaluate takes the stream first.")
    raise TypeError(
        f"{type(model).__name__} is not a river or scikit-learn estimator. Subclass one, or "
        "compute its losses yourself and pass them to riskcert.RiskMonitor."
    )


def scorer_of(wrapper: Any) -> Scorer:
    """A wrapper's scorer, which a scikit-learn one otherwise makes on its first batch."""
    if host_of(wrapper) == "sklearn":
        wrapper._go_on()
    scorer: Scorer = wrapper._scorer
    return scorer


def learner_of(wrapper: Any) -> Any:
    """The model that a wrapper trains."""
    return wrapper.model if host_of(wrapper) == "river" else wrapper.estimator_


def certify(model: Any, loss: Any = None, delta: float = 0.05, **options: Any) -> Any:
    """Wrap a river or scikit-learn learner so that each row is scored before it is learned.

    The result is used like the model. Its `RiskMonitor` is ``.monitor`` for river and
    ``.monitor_`` for scikit-learn.

    Parameters
    ----------
    loss
        ``"zero_one"`` (the default for classifiers), ``"brier"``, one of `riskcert.losses`, or a
        function ``(y_true, y_pred)`` together with ``loss_range=``.
    delta
        The chance that a one-sided bound is wrong.
    bounds, a, window, tolerance, warm_up, history, log, every
        As for `RiskMonitor`.
    guard
        Whether to watch for a second pass over the same rows. On by default.
    snapshots
        Freeze and certify copies of the model, for ``best_snapshot()``.
    delayed, max_delay
        ``True`` or ``"in_order"`` scores the served predictions when their labels come. A label
        that is more than ``max_delay`` predictions late counts as an unknown loss.
    oracle
        A function from a model to its (risk, second moment), or a `ReferenceSample`.
    batch_size, epochs, random_state
        For scikit-learn's ``fit``.
    """
    host = host_of(model)
    if options.get("log") is not None:
        options["log"] = Destinations.checked(options["log"])
    package = import_module(f"riskcert.{host}")
    kind = (
        package.CertifiedClassifier if package.is_classifier(model) else package.CertifiedRegressor
    )
    known = [field.name for field in dataclasses.fields(kind)]
    for name in options.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"; did you mean {close[0]}=?" if close else f" for a {host} model."
        raise TypeError(f"certify has no option {name}={hint}")
    wrapper = kind(model, loss=loss, delta=delta, **options)
    if host == "sklearn":
        # Its constructor may only store, so a throwaway twin finds bad options now, not at fit.
        kind(model, loss=loss, delta=delta, **options | {"log": None})._start(model)
    return wrapper


def holdout(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    loss: Any = None,
    delta: float | None = None,
    loss_range: tuple[float, float] | None = None,
    seed: int | None = None,
) -> Certificate:
    """A bound on a finished model's own risk, from rows that played no part in making it.

    ``X`` and ``y`` are the rows and their labels, or ``X`` alone yields ``(x, y)`` pairs. The bound
    is Clopper and Pearson's for a loss that is 0 or 1, and otherwise one from betting, which takes
    the rows in a random order. ``seed`` fixes that order; choose it before you see the result.
    ``loss`` and ``delta`` default to a wrapper's own, and otherwise to the 0-1 loss and 0.05.
    """
    host = host_of(model)
    if isinstance(model, Certified):
        if loss is None:
            loss, loss_range = model.loss, model.loss_range
        scorer = scorer_of(model)
        delta, model = model.delta if delta is None else delta, learner_of(model)
        scorer.introduce(model)
    delta = check_delta(0.05 if delta is None else delta)
    package = import_module(f"riskcert.{host}")
    judge = Judge(losses.resolve(loss, loss_range, package.is_classifier(model)))
    data = list(X) if y is None else (X, y)
    if not len(data if y is None else y):
        raise ValueError("There are no held-out rows.")
    raw = package.conventions.sample_losses(judge, model, data)
    if not (guard := lineage.guard_for(model)).is_empty:
        keys = np.array(package.conventions.sample_keys(data), np.uint64)
        if guard.see_many(keys, 0) is not None:
            raise ValueError("These rows are not held out: the model has learned from them.")
    unit = (judge.bounded(raw) - judge.low) / (judge.high - judge.low)
    if judge.loss.binary:
        name, upper = "clopper_pearson", clopper_pearson(int(unit.sum()), len(unit), delta)
    else:
        # The bets adapt to earlier rows, so a file sorted by class or by loss must be shuffled.
        name, upper = "betting", betting_bound(np.random.default_rng(seed).permutation(unit), delta)
    covers = f"this model's own risk under the {judge.loss.name}"
    if capped := int((raw > judge.high).sum()):
        covers += f" ({capped:,} rows were capped; the uncapped mean is {np.nanmean(raw):.4g})"
    upper = judge.low + (judge.high - judge.low) * upper
    return Certificate(name, upper, len(unit), delta, False, covers, IID_ROWS)
