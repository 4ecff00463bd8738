"""The options of `riskcert.certify`. This is the only list of them."""

import difflib
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from datetime import timedelta
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar

from riskcert._numeric import whole
from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.catalogue import Selection
from riskcert.monitor.history import Length
from riskcert.results.raw import is_missing

P = ParamSpec("P")
R = TypeVar("R")


def _is_name(feature: Any) -> bool:
    return isinstance(feature, Hashable)


@dataclass(frozen=True, eq=False)
class Options:
    """What a wrapper certifies, and how.

    Parameters
    ----------
    loss
        ``"zero_one"`` (the default for classifiers), ``"brier"``, one of `riskcert.losses`, or a
        function ``(y_true, y_pred)`` together with ``loss_range=``.
    delta
        The chance that a one-sided bound is wrong. A scorecard has its own, of the same size.
    loss_range, bounds, a, window, tolerance, warm_up, history, log, every
        As for `RiskMonitor`. ``window`` serves the scorecard too.
    metrics, watch, positive, classes
        As for `Scorecard`, which the wrapper then has too.
    by
        The scorecard's segment: a feature's name or a function of the row, or a list of those.
    guard
        Whether to allow for rows that come again.
    group
        A feature's name or a function of the row, such as its user. The bounds then also hold for
        the first row of a new group.
    snapshots
        Freeze and certify copies of the model, for ``best_snapshot()``.
    delayed
        ``True`` or ``"in_order"`` scores the served predictions when their labels come.
    max_delay
        How long a label is waited for, as a number of predictions or a ``timedelta``. After that
        the loss is unknown, or is that of ``default_label``.
    default_label
        The label of a row that has had none within ``max_delay``. It does not train the model.
    memory
        For how many later rows a label can be corrected, by a second one under its ``row_id``.
    moment
        A feature's name or a function of the row, that gives the ``datetime`` by which a
        ``timedelta`` is measured and a scorecard's history is dated. By default that is the clock.
    label_budget
        The share of rows to label. The wrapper picks them: see ``wants_label``.
    seed
        Fixes that choice. Workers that will be merged must not share one.
    oracle
        A function from a model to its (risk, second moment), or a `ReferenceSample`.
    batch_size, epochs, random_state
        For scikit-learn's ``fit``.

    Examples
    --------
    >>> Options(label_budget=0.05).is_delayed
    True
    """

    loss: Any = None
    delta: float = 0.05
    _: KW_ONLY
    loss_range: tuple[float, float] | None = None
    bounds: Selection = None
    a: Choice = 1 / 3
    window: int | timedelta | None = None
    tolerance: float | None = None
    warm_up: int = 0
    history: Length = 10_000
    log: Any = None
    every: int | None = None
    metrics: Any = None
    by: Hashable | list[Any] | Callable[[Any], Hashable] | None = None
    watch: Any = None
    positive: Hashable | None = None
    classes: Any = None
    guard: bool = True
    group: Hashable | Callable[[Any], Hashable] | None = None
    snapshots: bool = False
    delayed: bool | Literal["in_order"] = False
    max_delay: int | timedelta = 10_000
    default_label: Any = None
    memory: int = 50_000
    moment: Hashable | Callable[[Any], Any] | None = None
    label_budget: float | None = None
    seed: int | None = None
    oracle: Any = None
    batch_size: int = 32
    epochs: int = 1
    random_state: Any = 0

    def __post_init__(self) -> None:
        if self.delayed not in (False, True, "in_order"):
            raise ValueError(f'delayed must be False, True or "in_order"; got {self.delayed!r}.')
        if not isinstance(self.max_delay, timedelta):
            whole("max_delay", self.max_delay)
        elif self.max_delay <= timedelta(0):
            raise ValueError("max_delay must be a time above 0.")
        whole("memory", self.memory)
        if self.default_label is not None and is_missing(self.default_label):
            raise ValueError(f"default_label must be a label; got {self.default_label!r}.")
        if isinstance(self.by, list) and not (self.by and all(map(_is_name, self.by))):
            raise ValueError("by= takes a feature's name or a function, or a list of those.")
        if not _is_name(self.group):
            raise ValueError("group= takes one feature's name, or a function of the row.")
        self._check_combinations()

    def _check_combinations(self) -> None:
        if self.moment is not None and not self.is_timed and self.metrics is None:
            raise ValueError("moment= measures a max_delay or a window that is a timedelta.")
        gives_up = isinstance(self.max_delay, timedelta) or self.default_label is not None
        if gives_up and not self.is_delayed:
            raise ValueError(
                "default_label= and a timedelta as max_delay are for late labels: pass "
                "delayed=True."
            )
        if self.is_delayed and self.oracle is not None:
            raise ValueError(
                "An oracle tracks M_n, which needs every loss: leave out delayed= and "
                "label_budget=."
            )
        if self.label_budget is not None and self.snapshots:
            raise ValueError(
                "Snapshots need every row's label: leave out label_budget=, or use holdout."
            )
        if self.group is not None and not self.guard:
            raise ValueError("The guard is what finds each group's first row: leave out guard=.")
        for name in ("by", "positive", "watch"):
            if self.metrics is None and getattr(self, name) is not None:
                raise ValueError(f"{name}= describes a scorecard: pass metrics= too.")

    @property
    def is_timed(self) -> bool:
        """Whether anything is measured in time, and not in rows."""
        return isinstance(self.max_delay, timedelta) or isinstance(self.window, timedelta)

    @property
    def is_delayed(self) -> bool:
        """Whether served predictions wait for their labels."""
        return bool(self.delayed) or self.label_budget is not None


DEFAULTS = {field.name: field.default for field in fields(Options)}
FOR_FIT = ("batch_size", "epochs", "random_state")


def check_names(given: Mapping[str, Any], caller: str, own: Iterable[str] = ()) -> None:
    """Refuse a name that is no option. ``own`` has the caller's further ones, for the hint."""
    for name in given.keys() - DEFAULTS.keys():
        close = difflib.get_close_matches(name, [*DEFAULTS, *own], n=1)
        hint = f"; did you mean {close[0]}=?" if close else "."
        raise TypeError(f"{caller} has no option {name}={hint}")


def takes(
    options: Callable[P, Any],
) -> Callable[[Callable[..., R]], Callable[Concatenate[Any, P], R]]:
    """Show a function's ``*args`` and ``**kwargs`` as the parameters of ``options``."""

    def decorate(function: Any) -> Any:
        own = inspect.signature(function)
        leading = [p for p in own.parameters.values() if p.kind is p.POSITIONAL_OR_KEYWORD]
        shown = inspect.signature(options).parameters.values()
        function.__signature__ = own.replace(parameters=[*leading, *shown])
        return function

    return decorate


def keywords(function: Callable[..., None], without: tuple[str, ...] = ()) -> None:
    """Show an ``__init__``'s ``**options`` by name, which is how both hosts find parameters."""
    own = inspect.signature(function)
    options = inspect.signature(Options).parameters.values()
    shown = [p.replace(kind=p.KEYWORD_ONLY) for p in options if p.name not in without]
    function.__signature__ = own.replace(parameters=[*list(own.parameters.values())[:-1], *shown])  # type: ignore[attr-defined]
