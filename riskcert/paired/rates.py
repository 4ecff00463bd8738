"""The rates on which models can be compared, each as hits and misses among a row's outcomes."""

import functools
import itertools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple, TypeAlias

from riskcert.metrics import Measure
from riskcert.metrics.catalogue import NAMED
from riskcert.paired.intervals import Cell
from riskcert.scorecard.settings import Settings


class Outcome(IntEnum):
    """How one prediction stands to its label."""

    TRUE_POSITIVE = auto()
    FALSE_NEGATIVE = auto()
    FALSE_POSITIVE = auto()
    TRUE_NEGATIVE = auto()
    OTHER_NEGATIVE = auto()
    """Neither is the positive class, but they differ."""


Outcomes: TypeAlias = frozenset[tuple[Outcome, ...]]
"""A row's outcome under each model, for every label that it may have."""

_TP = frozenset({Outcome.TRUE_POSITIVE})
_FN = frozenset({Outcome.FALSE_NEGATIVE})
_FP = frozenset({Outcome.FALSE_POSITIVE})
_TN = frozenset({Outcome.TRUE_NEGATIVE, Outcome.OTHER_NEGATIVE})
_RIGHT = frozenset({Outcome.TRUE_POSITIVE, Outcome.TRUE_NEGATIVE})
_NO_MODELS_CLASS = object()


class Rate(NamedTuple):
    """H/(H + M), where H counts the ``hits`` and M weighs the ``misses``."""

    hits: frozenset[Outcome]
    misses: frozenset[Outcome]
    on_same_rows: bool
    """Whether the label alone decides if a row counts, so that it does for every model or none."""
    higher_is_better: bool = True
    miss_weight: float = 1.0

    def score(self, outcome: Outcome) -> tuple[float, float]:
        return float(outcome in self.hits), self.miss_weight * (outcome in self.misses)


RATES = {
    "accuracy": Rate(_RIGHT, frozenset(Outcome) - _RIGHT, on_same_rows=True),
    "recall": Rate(_TP, _FN, on_same_rows=True),
    "precision": Rate(_TP, _FP, on_same_rows=False),
    "f1": Rate(_TP, _FN | _FP, on_same_rows=False, miss_weight=0.5),
    "fpr": Rate(_FP, _TN, on_same_rows=True, higher_is_better=False),
    "fnr": Rate(_FN, _TP, on_same_rows=True, higher_is_better=False),
    "specificity": Rate(_TN, _FP, on_same_rows=True),
    "npv": Rate(_TN, _FN, on_same_rows=False),
}


def is_rate(metric: Measure) -> bool:
    """Whether it is one of `RATES`, and not a user's own metric of the same name."""
    return metric.name in RATES and type(metric) is type(NAMED[metric.name])


def comparable(settings: Settings) -> dict[str, Measure]:
    """Those of a scorecard's metrics that are rates, and about its one positive class if any."""

    def is_about_positive(metric: Measure) -> bool:
        return not settings.by_class and getattr(metric, "positive", None) is None

    return {
        name: metric
        for name, metric in settings.metrics.items()
        if is_rate(metric) and (metric.name == "accuracy" or is_about_positive(metric))
    }


def check_rates(metrics: Mapping[str, Measure]) -> None:
    for name, metric in metrics.items():
        if not is_rate(metric):
            raise ValueError(
                f"Models cannot be compared on {name} here; choose from {', '.join(RATES)}. For a "
                "loss, use a PairedMonitor."
            )


def _outcome(label: Hashable, prediction: Hashable | None, positive: Hashable) -> Outcome:
    """A failed prediction, which is None, is wrong either way."""
    if label == positive:
        return Outcome.TRUE_POSITIVE if prediction == positive else Outcome.FALSE_NEGATIVE
    if prediction is None or prediction == positive:
        return Outcome.FALSE_POSITIVE
    return Outcome.TRUE_NEGATIVE if prediction == label else Outcome.OTHER_NEGATIVE


def outcomes(
    label: Hashable | None, predictions: Sequence[Hashable | None], positive: Hashable
) -> Outcomes:
    """A row's outcomes. A label of None is unknown, and may be any class."""
    labels = [label]
    if label is None:
        labels = [positive, _NO_MODELS_CLASS, *(p for p in predictions if p is not None)]
    return frozenset(
        tuple(_outcome(each, prediction, positive) for prediction in predictions) for each in labels
    )


def _cell(rate: Rate, pairs: Iterable[tuple[Outcome, ...]]) -> Cell:
    return tuple(sorted({(*rate.score(first), *rate.score(second)) for first, second in pairs}))


@functools.lru_cache(maxsize=4096)
def cell(rate: Rate, row: Outcomes, first: int, second: int) -> Cell:
    """The scores that a row may have, for the models at these two positions."""
    return _cell(rate, ((each[first], each[second]) for each in row))


def any_cell(rate: Rate) -> Cell:
    """The scores of a row of which nothing is known, not even its segment."""
    positives = itertools.product(_TP | _FN, repeat=2)
    negatives = itertools.product(_FP | _TN, repeat=2)
    return (0.0, 0.0, 0.0, 0.0), *_cell(rate, [*positives, *negatives])
