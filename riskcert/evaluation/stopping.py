"""`evaluate`'s stopping rules.

Each rests on a bound that holds at all steps, and on the judge. So a run stops only where the gate
of its result would pass.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from riskcert._numeric import check_target
from riskcert.evaluation.comparison import Comparison
from riskcert.judging import MET, Evidence, Kind, Requirement, judge, mean_allowing
from riskcert.monitor import RiskMonitor

Rule = Callable[[], bool]


def stopping_rule(model: Any, at: Any, on: str | None) -> Rule | None:
    if at is None and on is None:
        return None
    if isinstance(model, Comparison):
        if on != "verdict" or at is not None:
            raise ValueError('A comparison stops with stop_on="verdict", and takes no stop_at.')
        return lambda: model.monitor.best is not None
    if isinstance(at, str | list | tuple):
        return _on_conditions(model, at, on)
    if on == "alarm":
        results = model.scorer.results
        if at is not None or not results.watched:
            raise ValueError('stop_on="alarm" needs tolerance= or watch=, and takes no stop_at.')
        return partial(_has_alarm, results.parts[0])
    if not hasattr(model, "monitor"):
        raise ValueError('With no loss=, stop_at must be a condition such as "p95 <= 3".')

    monitor = model.monitor
    target = check_target("stop_at", at, monitor.loss_range)
    column = on or ("snapshot" if model.snapshots else "anytime")
    if column == "anytime":
        # The bound alone is far quicker to read than the gate, and must pass first.
        return lambda: monitor.upper <= target and bool(monitor.gate(target))
    if column == "snapshot":
        model.best_snapshot()  # refuses if there are no snapshots
        return partial(_on_snapshot, model, target)
    allowed = [name for name, bound in monitor.bounds.items() if bound.anytime]
    if column not in allowed:
        raise ValueError(
            f"Cannot stop on {column!r}: stopping is valid only on a certificate that holds at all "
            f"steps (anytime). This monitor has {', '.join(allowed) or 'only the default'}."
        )
    return partial(_on_column, monitor, column, target)


def _on_conditions(model: Any, at: Any, on: str | None) -> Rule:
    if model.metrics is None or on is not None:
        raise ValueError(f"stop_at={at!r} needs metrics=, and takes no stop_on.")
    card = model.scorecard
    conditions = card.conditions(at, stopping=True)
    return lambda: card.may_stop(conditions) and bool(card.meets(conditions))


def _has_alarm(part: Any) -> bool:
    with part.lock:
        return bool(part.account.has(Kind.ALARM))


def _on_snapshot(model: Any, target: float) -> bool:
    best = model.best_snapshot()
    if best is None or best.upper > target:
        return False
    return _is_met(model.monitor, target, best.n, best.upper, best.excess)


def _on_column(monitor: RiskMonitor, column: str, target: float) -> bool:
    upper = monitor.row()[column]
    if upper > target:
        return False
    window = getattr(monitor.bounds[column], "window", None)
    rows = min(monitor.n, window) if isinstance(window, int) else monitor.n
    return _is_met(monitor, target, rows, upper, monitor.excess(window))


def _is_met(monitor: RiskMonitor, target: float, n: int, upper: float, excess: float) -> bool:
    low = monitor.loss_range[0]
    allowing = partial(mean_allowing, low, upper + excess, n, monitor.loss_range)
    evidence = Evidence(n, upper, low, upper, allowing, excess)
    with monitor.lock:
        return judge(Requirement("<=", target), evidence, monitor.account).status == MET
