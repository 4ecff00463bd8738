"""From the ways that people write a metric to its object."""

import dataclasses
import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from riskcert import losses
from riskcert.metrics import standard
from riskcert.metrics.base import Measure
from riskcert.metrics.standard import RMSE, Macro, MeanLoss, Quantile, Rate, RocAuc

NAMED: dict[str, Measure] = {
    metric.name: metric
    for metric in (
        standard.Accuracy(),
        Macro("balanced_accuracy", standard.RECALL),
        standard.RECALL,
        standard.PRECISION,
        standard.F1,
        Macro("macro_f1", standard.F1),
        standard.FPR,
        standard.FNR,
        standard.SPECIFICITY,
        standard.NPV,
        standard.RocAuc(),
        MeanLoss(losses.ZeroOne()),
        MeanLoss(losses.Brier()),
    )
}
_NEED_A_CAP = {
    "mae": "riskcert.losses.Absolute(cap=10)",
    "mse": "riskcert.losses.Squared(cap=100)",
    "rmse": "riskcert.metrics.RMSE(cap=10)",
    "log_loss": "riskcert.losses.LogLoss(cap=5)",
}
_RIVER = {
    "BalancedAccuracy": "balanced_accuracy",
    "MacroF1": "macro_f1",
    "ROCAUC": "roc_auc",
    "LogLoss": "log_loss",
    "CrossEntropy": "log_loss",
}


def _is_rivers(spec: Any) -> bool:
    return type(spec).__module__.startswith("river.metrics")


def _flat(specs: Any) -> Iterator[Any]:
    """river's ``Recall() + Precision()`` is a list too."""
    if isinstance(specs, Iterable) and not isinstance(specs, str | bytes):
        for spec in specs:
            yield from _flat(spec)
    else:
        yield specs


def _from_name(name: str, capped: Mapping[str, Measure]) -> Measure:
    if name in NAMED or name in capped:
        return NAMED.get(name) or capped[name]
    if name in _NEED_A_CAP:
        raise ValueError(
            f"{name} has no natural limit, so it needs a cap: pass {_NEED_A_CAP[name]}. "
            'A quantile such as "p95" needs none.'
        )
    if match := re.fullmatch(r"p(\d{1,2}(?:\.\d+)?)", name):
        return Quantile(float(match[1]) / 100)
    close = difflib.get_close_matches(name.lower(), [*NAMED, *_NEED_A_CAP], n=1)
    hint = f"; did you mean {close[0]!r}?" if close else "."
    raise ValueError(
        f"Unknown metric {name!r}{hint} Choose from {', '.join(NAMED)}, a quantile such as p95 or "
        "p99.9, one of riskcert.losses, or a subclass of riskcert.metrics.Metric."
    )


def _from_spec(spec: Any, capped: Mapping[str, Measure]) -> Measure:
    if isinstance(spec, Measure):
        return spec
    if isinstance(spec, losses.Loss):
        return MeanLoss(spec)
    if _is_rivers(spec):
        spec = _RIVER.get(type(spec).__name__, type(spec).__name__.lower())
    if isinstance(spec, str):
        return _from_name(spec, capped)
    if isinstance(spec, type):
        raise TypeError(f"Pass a metric, not its class: {spec.__name__}().")
    raise TypeError(
        f'Unknown metric {spec!r}. Pass a name such as "recall", one of riskcert.losses, or an '
        "object of a subclass of riskcert.metrics.Metric."
    )


def _positive_of(spec: Any) -> Any:
    return getattr(spec, "pos_val", None) if _is_rivers(spec) else None


def _of_class(metric: Measure, positive: Any) -> Measure:
    if positive is None or not isinstance(metric, Rate | RocAuc):
        return metric
    return dataclasses.replace(metric, positive=positive)


def resolve(metrics: Any, *, loss: losses.Loss | None = None) -> dict[str, Measure]:
    """The metrics that a ``metrics=`` option describes, by name.

    Parameters
    ----------
    metrics
        One metric, a list of them, or a dict from your own names to them.
    loss
        A loss that lends its cap to ``"mae"``, ``"mse"``, ``"rmse"`` or ``"log_loss"``. So does
        any loss among ``metrics``.

    Returns
    -------
    dict
        A `Scorecard` takes it as its ``metrics``.

    Examples
    --------
    >>> resolve(["p95", "rmse"], loss=losses.Squared(cap=25))
    {'p95': Quantile(q=0.95), 'rmse': RMSE(cap=5.0)}
    """
    is_named = isinstance(metrics, Mapping)
    specs = list(metrics.values() if is_named else _flat(metrics))
    if not specs:
        raise ValueError('A scorecard needs at least one metric, such as ["recall"].')
    capped: dict[str, Measure] = {}
    error_caps = []
    for lender in (loss, *specs):
        if isinstance(lender, losses.Loss):
            capped[MeanLoss(lender).name] = MeanLoss(lender)
        if isinstance(lender, losses.Squared):
            error_caps.append(math.sqrt(lender.cap))
        elif isinstance(lender, losses.Absolute):
            error_caps.append(lender.cap)
    if error_caps:
        capped["rmse"] = RMSE(max(error_caps))  # under a lower cap it could fall below the MAE
    found = [_from_spec(spec, capped) for spec in specs]
    # river's default, True, names no class unless another of its metrics names a different one.
    if any(_positive_of(spec) not in (None, True) for spec in specs):
        found = [_of_class(*pair) for pair in zip(found, map(_positive_of, specs), strict=True)]
    names = list(metrics) if is_named else [metric.name for metric in found]
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(f"A metric's name must be text; got {name!r}.")
        if names.count(name) > 1:
            raise ValueError(
                f"Two metrics are called {name!r}. Drop one, or name them in a dict: "
                'metrics={"first": ..., "second": ...}.'
            )
    return dict(zip(names, found, strict=True))


def positives_named(metrics: Any) -> list[Any]:
    """The positive classes that river's objects among ``metrics`` were given."""
    specs = _flat(metrics.values() if isinstance(metrics, Mapping) else metrics)
    given = map(_positive_of, specs)
    return list(dict.fromkeys(label for label in given if label not in (None, True)))
