"""Labels, figures and metrics as data that any JSON library writes, and back."""

import dataclasses
import datetime
import decimal
import enum
import fractions
import math
import uuid
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from riskcert import losses
from riskcert.metrics import RMSE, MeanLoss, Measure, Metric, Quantile
from riskcert.metrics.catalogue import NAMED
from riskcert.metrics.standard import Accuracy, Macro, Rate, RocAuc

_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    int: int,
    float: float,
    bytes: bytes.fromhex,
    datetime.datetime: datetime.datetime.fromisoformat,
    datetime.date: datetime.date.fromisoformat,
    datetime.time: datetime.time.fromisoformat,
    decimal.Decimal: decimal.Decimal,
    fractions.Fraction: fractions.Fraction,
    uuid.UUID: uuid.UUID,
    np.datetime64: np.datetime64,
}
_READERS = {kind.__name__: reader for kind, reader in _FROM_TEXT.items()}
_GROUPS = {"tuple": tuple, "frozenset": frozenset}
_WITH_FIELDS = {
    kind.__name__: kind
    for kind in (Quantile, RMSE, losses.LogLoss, losses.Absolute, losses.Squared, losses.Tolerance)
}


def dump_label(label: Any, others: list[Any] | None) -> Any:
    """A label of an unusual type goes into ``others``, for a pickle; without that it is refused."""
    if isinstance(label, enum.Enum) and others is None and label == label.value:
        label = label.value
    if label is None or type(label) in (str, bool) or (type(label) is int and abs(label) < 2**53):
        return label
    if type(label) is float and math.isfinite(label):
        return label
    if type(label) in _GROUPS.values():
        return {type(label).__name__: [dump_label(part, others) for part in label]}
    if isinstance(label, np.generic) and not isinstance(label, np.datetime64):
        return dump_label(label.item(), others)
    if others is not None and type(label) not in _FROM_TEXT:
        others.append(label)
        return {"object": len(others) - 1}
    for kind in _FROM_TEXT:
        if isinstance(label, kind):
            return {kind.__name__: label.hex() if isinstance(label, bytes) else str(label)}
    raise TypeError(
        f"The class or segment {label!r} cannot be written as plain data. Pickle the card, or use "
        "text, numbers, dates or tuples of those."
    )


def load_label(saved: Any, others: list[Any]) -> Any:
    if not isinstance(saved, Mapping):
        return saved
    ((kind, value),) = saved.items()
    if kind in _GROUPS:
        return _GROUPS[kind](load_label(part, others) for part in value)
    return others[value] if kind == "object" else _READERS[kind](value)


def dump_figures(figures: Any) -> Any:
    """Numbers, in lists if need be. JSON has no NaN or infinity, so those are text."""
    if isinstance(figures, np.ndarray):
        return figures.tolist() if np.isfinite(figures).all() else dump_figures(figures.tolist())
    if isinstance(figures, list | tuple):
        return [dump_figures(figure) for figure in figures]
    return float(figures) if math.isfinite(figures) else str(float(figures))


def _absent(name: str) -> ValueError:
    return ValueError(
        f"This card was loaded without the code of {name!r}, so it can be read and merged but not "
        "updated. Pass the metric or loss to from_dict(saved, metrics=[...])."
    )


class _SavedMetric(Metric):
    """What a save knows of a user's metric."""

    name, covers, range = "", "", (0.0, 1.0)

    def value(self, y_true: Any, y_pred: Any, score: Any) -> float:
        raise _absent(self.name)


class _SavedLoss(losses.Loss):
    """What a save knows of a user's loss."""

    name, range = "", (0.0, 1.0)

    def raw(self, y_true: Any, y_pred: Any) -> float:
        raise _absent(self.name)


_OWN = {
    "metric": (_SavedMetric, ("name", "covers", "higher_is_better", "needs_scores", "for_classes")),
    "loss": (_SavedLoss, ("name", "capped", "binary", "needs_probabilities", "for_classes")),
}


def dump_metric(metric: Measure) -> dict[str, Any]:
    """A built-in metric in full; of a user's, enough to read its lines and to recognise it."""
    source: Any = metric.loss if type(metric) is MeanLoss else metric
    if type(source) in (Accuracy, Rate, Macro, RocAuc, losses.ZeroOne, losses.Brier):
        positive = getattr(metric, "positive", None)
        own = {} if positive is None else {"positive": dump_label(positive, None)}
        return {"kind": "named", "name": metric.name, **own}
    if type(source) in _WITH_FIELDS.values():
        fields = {name: float(value) for name, value in dataclasses.asdict(source).items()}
        return {"kind": type(source).__name__, **fields}
    kind = "metric" if source is metric else "loss"
    fields = {name: getattr(source, name) for name in _OWN[kind][1]}
    costs = repr(source) if isinstance(source, losses.Cost) else getattr(source, "costs", None)
    return {"kind": kind, **fields, "range": list(map(float, source.range))} | (
        {"costs": costs} if isinstance(costs, str) else {}
    )


def is_own(saved: Mapping[str, Any]) -> bool:
    return saved["kind"] in _OWN


def load_metric(saved: Mapping[str, Any]) -> Measure:
    fields = {name: value for name, value in saved.items() if name != "kind"}
    if saved["kind"] == "named":
        named: Any = NAMED[saved["name"]]
        if "positive" in saved:
            named = dataclasses.replace(named, positive=load_label(saved["positive"], []))
        return cast(Measure, named)
    source: Any
    if is_own(saved):
        kind, names = _OWN[saved["kind"]]
        source = kind()
        vars(source).update({name: fields[name] for name in names}, range=tuple(fields["range"]))
        vars(source)["costs"] = fields.get("costs")
    else:
        source = _WITH_FIELDS[saved["kind"]](**fields)
    return source if isinstance(source, Measure) else MeanLoss(source)
