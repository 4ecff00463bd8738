"""A scorecard's options, checked once."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from riskcert._numeric import check_delta, checked, finite, whole
from riskcert.metrics import Measure, Quantile
from riskcert.metrics.catalogue import positives_named, resolve
from riskcert.metrics.standard import Macro, Rate, RocAuc
from riskcert.scorecard.columns import is_missing, native

MAX_CLASSES = 10_000
USUAL_LABELS = ({0, 1}, {-1, 1})
"""Labels whose positive class, 1 or True, needs no naming."""
FOR_FROZEN = (
    "is only for one fixed model on i.i.d. rows, as a learner's scores depend on earlier labels. "
    "If the model is fixed, say frozen=True. For a learner, take a snapshot (snapshots=True, then "
    "best_snapshot()) or the finished model, and pass it to riskcert.holdout."
)
NEEDS_ALL_LABELS = "needs every row's label: no bound is proved for it under min_probability="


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


@dataclass(frozen=True)
class Settings:
    """What a card was made with. `Scorecard` describes each field."""

    metrics: dict[str, Measure]
    delta: float
    positive: Hashable | None
    classes: tuple[Hashable, ...] | None
    segments: tuple[Hashable, ...] | None
    threshold: float
    frozen: bool
    min_probability: float | None
    max_segments: int
    on_failure: str
    held_out: bool = False

    @classmethod
    def of(cls, metrics: Any, **options: Any) -> Self:
        """Settings from options as a user writes them."""
        positive, floor = native(options["positive"]), options["min_probability"]
        named = {*positives_named(metrics), positive} - {None}
        if len(named) > 1:
            raise ValueError(
                f"The positive class is ambiguous: {sorted(named, key=repr)} are named."
            )
        if floor is not None:
            within = "above 0 and at most 1"
            floor = checked("min_probability", floor, lambda p: (p > 1e-12) & (p <= 1), within)
        cleaned = {
            "delta": check_delta(options["delta"]),
            "positive": next(iter(named), None),
            "classes": _distinct("classes", options["classes"]),
            "segments": _distinct("segments", options["segments"]),
            "threshold": finite("threshold", options["threshold"]),
            "frozen": bool(options["frozen"]),
            "min_probability": floor,
            "max_segments": whole("max_segments", options["max_segments"]),
        }
        return cls(resolve(metrics), **options | cleaned)

    def __post_init__(self) -> None:
        if self.on_failure not in ("raise", "worst"):
            raise ValueError(f'on_failure must be "raise" or "worst"; got {self.on_failure!r}.')
        kinds = {m.for_classes: name for name, m in self.metrics.items()}
        if True in kinds and False in kinds:
            raise ValueError(
                f"{kinds[True]} is for classifiers and {kinds[False]} for regressors; one card "
                "cannot hold both."
            )
        if self.classes is not None:
            if not 2 <= len(self.classes) <= MAX_CLASSES:
                raise ValueError(f"classes must list from 2 to {MAX_CLASSES:,} labels.")
            if self.positive is not None and self.positive not in self.classes:
                raise ValueError(
                    f"The positive class {self.positive!r} is not among classes={self.classes!r}."
                )
        for name, metric in self.metrics.items():
            if self.weighted and isinstance(metric, Quantile | RocAuc):
                raise ValueError(f"{name} {NEEDS_ALL_LABELS}. Leave it out, or label every row.")
            if isinstance(metric, RocAuc) and not self.frozen:
                raise ValueError(f"{name} {FOR_FROZEN}")
            if isinstance(metric, RocAuc) and self.by_class:
                raise ValueError(f"The positive class of {name} is ambiguous: pass positive=.")
            if self.weighted and isinstance(metric, Macro) and self.classes is None:
                raise ValueError(
                    f"{name} needs classes= under min_probability=, as a class may occur only "
                    "among the rows that drew no label."
                )

    @property
    def weighted(self) -> bool:
        return self.min_probability is not None

    @cached_property
    def positive_label(self) -> Hashable:
        return 1 if self.positive is None else self.positive

    @cached_property
    def by_class(self) -> bool:
        """Whether recall and the like have a line for each class, as none is the positive one."""
        if self.positive is not None or self.classes is None:
            return False
        return set(self.classes) not in USUAL_LABELS

    @cached_property
    def needs_positive(self) -> bool:
        return not self.by_class and self._has(Rate | RocAuc)

    @cached_property
    def names_classes(self) -> bool:
        """Whether it matters which class a row has, and not only whether it was predicted."""
        return self.classes is not None or self._has(Rate | Macro | RocAuc)

    @cached_property
    def for_classes(self) -> bool | None:
        kinds = {metric.for_classes for metric in self.metrics.values()}
        return next(iter(kinds - {None}), None)

    @cached_property
    def needs_scores(self) -> bool:
        return any(metric.needs_scores for metric in self.metrics.values())

    @cached_property
    def floors(self) -> tuple[float, ...]:
        """Falling probabilities. Each has sums over the rows labelled at least so often."""
        if (floor := self.min_probability) is None:
            return (1.0,)
        # The last leaves room for the floor itself as a column in single precision holds it.
        return *(0.25**k for k in range(4) if 0.25**k >= 2 * floor), floor * (1 - 2.0**-24)

    def _has(self, kind: Any) -> bool:
        return any(isinstance(metric, kind) for metric in self.metrics.values())
