"""`evaluate`'s stopping rules. Each rests on a bound that holds at all steps."""

from collections.abc import Callable
from typing import Any

from riskcert._numeric import check_target
from riskcert.evaluation.comparison import Comparison


def stopping_rule(model: Any, at: Any, on: str | None) -> Callable[[], bool] | None:
    if at is None and on is None:
        return None
    if isinstance(model, Comparison):
        if on != "verdict" or at is not None:
            raise ValueError('A comparison stops with stop_on="verdict", and takes no stop_at.')
        return lambda: model.monitor.best is not None
    if isinstance(at, str | list | tuple):
        if model.metrics is None or on is not None:
            raise ValueError(f"stop_at={at!r} needs metrics=, and takes no stop_on.")
        card = model.scorecard
        conditions = card.conditions(at)
        # Pending rows are only the stream's next ones, as every label comes.
        return lambda: bool(card.meets(conditions, pending=False))
    if not hasattr(model, "monitor"):
        raise ValueError('With no loss=, stop_at must be a condition such as "p95 <= 3".')
    monitor = model.monitor
    if on == "alarm":
        if model.tolerance is None or at is not None:
            raise ValueError('stop_on="alarm" needs tolerance=, and takes no stop_at.')
        return lambda: monitor.alarm_at is not None
    target = check_target("stop_at", at, monitor.loss_range)
    column = on or ("snapshot" if model.snapshots else "anytime")
    if column == "anytime":
        return lambda: (upper := monitor.upper) <= target and upper + monitor.excess() <= target
    if column == "snapshot":
        model.best_snapshot()  # refuses if there are no snapshots
        return lambda: (
            (best := model.best_snapshot()) is not None and best.upper + best.excess <= target
        )
    allowed = {name: bound for name, bound in monitor.bounds.items() if bound.anytime}
    if column not in allowed:
        raise ValueError(
            f"Cannot stop on {column!r}: stopping is valid only on a certificate that holds at all "
            f"steps (anytime). This monitor has {', '.join(allowed) or 'only the default'}."
        )
    window = getattr(allowed[column], "window", None)
    return lambda: bool(monitor.row()[column] + monitor.excess(window) <= target)
