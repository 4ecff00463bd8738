"""One monitor from those of several workers. docs/proofs.md shows why their sums add."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from riskcert.bounds.weighted import weighted_loss
from riskcert.monitor.columns import LEAST, Columns
from riskcert.monitor.ledger import Checkpoint, Ledger
from riskcert.monitor.risk_monitor import RiskMonitor
from riskcert.monitor.views import FIRST, OUTSIDE, Views


class _Part(NamedTuple):
    """A monitor's figures, all from one moment."""

    sums: dict[str | None, Checkpoint]
    """Over all rows, under ``None``, and over each view in play."""
    counts: dict[str, int]
    pending: int
    runs: set[str]
    baselines: dict[str, float]


def _read(monitor: RiskMonitor) -> _Part:
    with monitor.lock:
        ledgers = [(None, monitor._ledger), *monitor._views.in_play.items()]
        sums = {name: _closed(ledger, monitor) for name, ledger in ledgers}
        counts = monitor._counts | ({"alarms": 1} if monitor.alarm_at else {})
        pending = monitor.pending - (sums[None].n - monitor.n)
        return _Part(sums, counts, pending, set(monitor.runs), dict(monitor.baselines))


def _closed(ledger: Ledger, monitor: RiskMonitor) -> Checkpoint:
    """The sums, with the row that the part was waiting for at each side's worst value.

    To end just before that row would be a choice by result, if errors' labels are slower.
    """
    levels = ledger.block.levels
    if monitor.pending and not monitor._counts.get("parts"):
        # If the row's own probability and guess are not known, the least favourable stand in.
        weighted, ledger = monitor._columns.weighted, ledger.twin()
        probability, guess = monitor.waiting_for or (weighted.min_probability if weighted else 1, 0)
        if weighted is not None:
            levels = levels | {LEAST: min(probability, levels.get(LEAST, 1.0))}
        amounts = {"unknown": 1.0, "lower_gap": 1 / probability}
        ledger.append(weighted_loss(1.0, probability, guess), amounts)
    return ledger.block.checkpoint()._replace(levels=levels)


def _added(parts: list[Checkpoint], columns: Columns) -> Checkpoint:
    halvings = max(part.halvings for part in parts)
    scales = [2.0 ** (part.halvings - halvings) for part in parts]

    def total(values: Any, power: int = 1) -> float:
        return math.fsum(v * scale**power for v, scale in zip(values, scales, strict=True))

    def state(key: str) -> Any:
        states = [part.states.get(key, part.states["anytime"]) for part in parts]
        sums = (total((s[p - 2] for s in states), p) for p in (2, 3, 4))
        return *sums, *columns.default.start()[3:]

    squares = (total(part.states["squares"][0] for part in parts),)
    states = {"squares": squares, "anytime": state("anytime"), "lower": state("lower")}
    names = {name for part in parts for name in part.tallies}
    tallies = {name: total(part.tallies.get(name, 0.0) for part in parts) for name in sorted(names)}
    least = [part.levels[LEAST] for part in parts if LEAST in part.levels]
    return Checkpoint(
        sum(part.n for part in parts),
        total(part.weight for part in parts),
        total(part.total + part.carry + part.partial for part in parts),
        0.0,
        0.0,
        states,
        tallies,
        {LEAST: min(least)} if least else {},
        halvings,
    )


def _check(monitors: Sequence[RiskMonitor], parts: list[_Part]) -> None:
    def settings(monitor: RiskMonitor) -> dict[str, Any]:
        columns = monitor._columns
        shared = {name: getattr(columns, name) for name in ("delta", "loss_range", "a", "truth")}
        floors = columns.weighted and (
            columns.weighted.min_probability,
            columns.weighted.first_floor,
        )
        return shared | {"loss": monitor.loss_name, "min_probability or label_budget": floors}

    owners: dict[object, int] = {}
    expected = settings(monitors[0])
    for number, (monitor, part) in enumerate(zip(monitors, parts, strict=True), 1):
        for name, value in settings(monitor).items():
            if value != expected[name]:
                raise ValueError(
                    f"Parts 1 and {number} differ in {name}: {expected[name]!r} and {value!r}."
                )
        for run in (*part.runs, *monitor.seeds):
            if (owner := owners.setdefault(run, number)) != number:
                fault = (
                    f"chose their labels with the same seed, {run}; give each its own, or none"
                    if isinstance(run, int)
                    else "have rows in common, as a monitor has with its own earlier save or with "
                    "a copy of it; merge only the latest save of each worker"
                )
                raise ValueError(f"Parts {owner} and {number} {fault}.")


def merge_monitors(monitors: Sequence[RiskMonitor]) -> RiskMonitor:
    parts = list(map(_read, monitors))
    _check(monitors, parts)
    first = monitors[0]._columns
    bounds = {
        column: bound
        for column, bound in first.bounds.items()
        if (type(bound) is type(first.default) or not len(bound.start()))
        and all(other._columns.bounds.get(column) == bound for other in monitors[1:])
    }
    extras = tuple(dict.fromkeys(name for m in monitors for name in m._columns.extras))
    columns = replace(first, bounds=bounds, tolerance=None, warm_up=0, extras=extras)
    columns.any_order = any(monitor._columns.any_order for monitor in monitors)
    merged = RiskMonitor.__new__(RiskMonitor)
    whole = _added([part.sums[None] for part in parts], columns)
    merged._build(columns, monitors[0]._history.length, whole)

    def view(*names: str) -> Checkpoint | None:
        if not any(names[0] in part.sums for part in parts):
            return None
        chosen = [next(p.sums[name] for name in (*names, None) if name in p.sums) for p in parts]
        return _added(chosen, columns)

    twins = {"first": view(FIRST, OUTSIDE), "outside": view(OUTSIDE), "checkpoint": None}
    merged._views = Views.from_state(
        twins | {"verdict": {}}, lambda start: Ledger(columns.rules, None, start)
    )
    counts: Counter[str] = Counter()
    for part in parts:
        counts.update({"parts": 1} | part.counts)
        merged.runs |= part.runs
        merged.pending += part.pending
    for name, count in counts.items():
        merged.count(name, count)
    scored = [part for part in parts if part.sums[None].n]
    merged.baselines = {
        name: sum(part.baselines[name] * part.sums[None].n for part in scored) / whole.n
        for name in (scored[0].baselines if scored else ())
        if all(name in part.baselines for part in scored)
    }
    for monitor in monitors:
        merged.seeds |= monitor.seeds
        merged.notes |= {t: s for t, s in monitor.notes.items() if t not in ("target", "snapshots")}
    merged.loss_name, merged.advice = monitors[0].loss_name, dict(monitors[0].advice)
    lost = {name for m in monitors for name in (*m.bounds, *m._published)} - bounds.keys()
    lost |= {"the alarm" for m in monitors if m.tolerance is not None}
    if lost:
        merged.notes["!merge"] = (
            f"Left out, as the parts' figures do not add: {', '.join(sorted(lost))}."
        )
    return merged
