"""A scorecard's options, checked once."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

from riskcert._numeric import checked, chosen_delta, finite, whole
from riskcert._wording import worded
from riskcert.bounds import Weighted
from riskcert.metrics import Measure, Quantile, resolve
from riskcert.metrics.standard import Macro, Rate, RocAuc
from riskcert.scorecard.columns import is_missing, native

MAX_CLASSES = 10_000
USUAL_LABELS = ({0, 1}, {-1, 1})
"""Labels whose positive class, 1 or True, needs no naming."""
FOR_FROZEN = (
    "is only for one fixed model on i.i.d. rows, as a learner's scores depend on earlier labels. "
    "If the model is fixed, say {frozen}. For a learner, take a snapshot (snapshots=True, then "
    "best_snapshot()) or the finished model, and pass it to riskcert.holdout."
)
NEEDS_ALL_LABELS = "needs every row's label: no bound is proved for it under {min_probability}"

_SINGLE_PRECISION = 1 - 2.0**-24  # room for the floor itself, as a column of float32 holds it


@dataclass(frozen=True)
class Settings:
    """What a card was made with. `Scorecard` describes each field."""

    metrics: dict[str, Measure]
    delta: float = 0.05
    positive: Hashable | None = None
    classes: tuple[Hashable, ...] | None = None
    segments: tuple[Hashable, ...] | None = None
    threshold: float = 0.5
    frozen: bool | str = False
    min_probability: float | None = None
    first_floor: float | None = None
    """Under a label budget, where its falling floor starts."""
    max_segments: int = 1000
    on_failure: str = "raise"
    window: int | timedelta | None = None
    watch: tuple[str, ...] = ()
    warm_up: int = 0
    any_order: bool = False
    in_time_order: bool = True
    held_out: bool = False
    grouped: bool = False

    @classmethod
    def of(cls, metrics: Any, **options: Any) -> Self:
        """Settings from options as a user writes them."""
        bound = options.get("min_probability")
        if isinstance(bound, Weighted):
            options |= {"min_probability": bound.min_probability, "first_floor": bound.first_floor}
        cleaned = {name: _CLEANERS.get(name, native)(value) for name, value in options.items()}
        resolved = resolve(metrics)

        # The card's positive class is the one that scores are of. A metric keeps only another.
        own = [label for label in map(_positive_of, resolved.values()) if label is not None]
        if own and cleaned.get("positive") is None:
            cleaned["positive"] = True if True in own else own[0]
        for name, metric in resolved.items():
            if isinstance(metric, Rate | RocAuc) and metric.positive == cleaned.get("positive"):
                resolved[name] = replace(metric, positive=None)
        return cls(resolved, **cleaned)

    def __post_init__(self) -> None:
        if self.on_failure not in ("raise", "worst"):
            raise ValueError(f'on_failure must be "raise" or "worst"; got {self.on_failure!r}.')
        kinds = {m.for_classes: name for name, m in self.metrics.items()}
        if True in kinds and False in kinds:
            raise ValueError(
                f"{kinds[True]} is for classifiers and {kinds[False]} for regressors; one card "
                "cannot hold both."
            )
        if (self.window or self.watch) and not self.in_time_order:
            raise ValueError("window= and watch= need rows that are in the order of time.")
        if self.classes is not None:
            self._check_classes(self.classes)
        for name, metric in self.metrics.items():
            self._check_metric(name, metric)

    def _check_classes(self, classes: tuple[Hashable, ...]) -> None:
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"classes must list from 2 to {MAX_CLASSES:,} labels.")
        for positive in self.named_positives:
            if positive not in classes:
                raise ValueError(f"The positive class {positive!r} is not among {classes=}.")

    def _check_metric(self, name: str, metric: Measure) -> None:
        if self.weighted and isinstance(metric, Quantile | RocAuc):
            raise ValueError(
                f"{name} {worded(NEEDS_ALL_LABELS)}. Leave it out, or label every row."
            )
        if isinstance(metric, RocAuc) and not self.frozen:
            raise ValueError(f"{name} {worded(FOR_FROZEN)}")
        if isinstance(metric, RocAuc) and (self.by_class or metric.positive is not None):
            message = "The positive class of {name} is ambiguous: pass {positive}."
            raise ValueError(worded(message, name=name))
        if self.weighted and isinstance(metric, Macro) and self.classes is None:
            message = (
                "{name} needs {classes} under {min_probability}, as a class may occur only among "
                "the rows that drew no label."
            )
            raise ValueError(worded(message, name=name))

    @cached_property
    def weighted(self) -> bool:
        return self.min_probability is not None

    @cached_property
    def positive_label(self) -> Hashable:
        return 1 if self.positive is None else self.positive

    @cached_property
    def named_positives(self) -> list[Hashable]:
        """The card's positive class if it has one, and then those that single metrics have."""
        named = self.positive, *map(_positive_of, self.metrics.values())
        return [label for label in dict.fromkeys(named) if label is not None]

    @cached_property
    def by_class(self) -> bool:
        """Whether recall and the like have a line for each class, as none is the positive one."""
        if self.positive is not None or self.classes is None:
            return False
        return set(self.classes) not in USUAL_LABELS

    @cached_property
    def needs_positive(self) -> bool:
        return not self.by_class and self.has(Rate | RocAuc)

    @cached_property
    def names_classes(self) -> bool:
        """Whether it matters which class a row has, and not only whether it was predicted."""
        return self.classes is not None or self.has(Rate | Macro | RocAuc)

    @cached_property
    def for_classes(self) -> bool | None:
        kinds = {metric.for_classes for metric in self.metrics.values()}
        return next(iter(kinds - {None}), None)

    @cached_property
    def needs_scores(self) -> bool:
        return any(metric.needs_scores for metric in self.metrics.values())

    @cached_property
    def keeps_scores(self) -> bool:
        """Whether a threshold can be chosen."""
        return bool(self.frozen and self.for_classes and not self.weighted)

    @cached_property
    def budget(self) -> Weighted | None:
        """The bound of a label budget, whose one floor falls with the rows' probabilities."""
        if self.min_probability is None or self.first_floor is None:
            return None
        return Weighted(self.min_probability, first_floor=self.first_floor)

    @cached_property
    def floors(self) -> tuple[float, ...]:
        """Falling probabilities. Each has sums over the rows labelled at least so often."""
        least = self.min_probability
        if least is None:
            return (1.0,)
        if self.budget is not None:
            return (least,)
        higher = [0.25**k for k in range(4) if 0.25**k >= 2 * least]
        return *higher, least * _SINGLE_PRECISION

    def has(self, kind: Any) -> bool:
        return any(isinstance(metric, kind) for metric in self.metrics.values())


def _positive_of(metric: Measure) -> Hashable:
    return metric.positive if isinstance(metric, Rate | RocAuc) else None


def _distinct(option: str, given: Any) -> tuple[Hashable, ...] | None:
    if given is None:
        return None
    if isinstance(given, str | bytes):
        raise ValueError(f"{option} must be a list; got {given!r}.")
    # A set's order differs between processes, and parts of a merge must agree.
    ordered = sorted(given, key=repr) if isinstance(given, set | frozenset) else given
    values = tuple(map(native, ordered))
    if len(set(values)) < len(values) or any(map(is_missing, values)):
        raise ValueError(f"{option} must be distinct, and none None or NaN; got {given!r}.")
    return values


def _floor(given: Any) -> float | None:
    if given is None:
        return None
    within = "above 0 and at most 1"
    return float(checked("min_probability", given, lambda p: (p > 1e-12) & (p <= 1), within))


def _window(given: Any) -> int | timedelta | None:
    if given is None:
        return None
    if getattr(getattr(given, "dtype", None), "kind", "") == "m":
        given = given.astype("timedelta64[us]").item()
    if not isinstance(given, timedelta):
        return int(whole("window", given))
    if given <= timedelta(0):
        raise ValueError(f"window must be a time above 0; got {given}.")
    return timedelta(seconds=given.total_seconds())


def _watch(given: Any) -> tuple[str, ...]:
    conditions = given if isinstance(given, list | tuple) else [given]
    if given is not None and not all(isinstance(text, str) for text in conditions):
        raise ValueError(f'watch takes conditions such as "recall >= 0.8"; got {given!r}.')
    return () if given is None else tuple(conditions)


_CLEANERS: dict[str, Any] = {
    "delta": chosen_delta,
    "classes": lambda given: _distinct("classes", given),
    "segments": lambda given: _distinct("segments", given),
    "threshold": lambda given: finite("threshold", given),
    "frozen": lambda given: "model" if given == "model" else bool(given),
    "min_probability": _floor,
    "max_segments": lambda given: whole("max_segments", given),
    "window": _window,
    "watch": _watch,
    "warm_up": lambda given: whole("warm_up", given, 0),
    "any_order": bool,
    "in_time_order": bool,
}
