"""A monitor's saved form, which JSON and pickle share. docs/saving.md describes it."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert.bounds import anytime
from riskcert.bounds.base import Bound
from riskcert.bounds.catalogue import BUILT_IN
from riskcert.bounds.weighted import Weighted
from riskcert.monitor.columns import Columns
from riskcert.monitor.ledger import Checkpoint, Ledger
from riskcert.monitor.report import Certificate
from riskcert.monitor.views import Views
from riskcert.sinks import Destinations
from riskcert.storage import opened, require, seal

if TYPE_CHECKING:
    from riskcert.monitor.risk_monitor import RiskMonitor

_SETTINGS = ("delta", "loss_range", "a", "tolerance", "warm_up", "truth", "extras", "any_order")
_KINDS = BUILT_IN | {"weighted": Weighted}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def own_bounds(bounds: Mapping[str, Bound]) -> list[Bound]:
    """The user's bounds, which a name alone cannot bring back."""
    return [bound for bound in bounds.values() if type(bound) not in _NAMES]


def _plain(value: Any) -> Any:
    """Lists and numbers that JSON takes: NaN and infinity are spelt out."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist() if np.isfinite(np.asarray(value)).all() else _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _dump_ledger(ledger: Ledger) -> dict[str, Any]:
    return dict(_plain(ledger.block.checkpoint()._asdict()))


def dump(monitor: "RiskMonitor") -> dict[str, Any]:
    columns, logs = monitor._columns, monitor._log_state()
    bounds = [
        {"column": column, "name": _NAMES.get(type(b), b.name)}
        | {"settings": b.settings if type(b) in _NAMES else None}
        for column, b in columns.bounds.items()
    ]
    data = {
        "anytime_version": anytime.VERSION,
        "n": monitor.n,
        "upper": monitor.upper,
        **{name: _plain(getattr(columns, name)) for name in _SETTINGS},
        "bounds": bounds,
        "sums": _dump_ledger(monitor._ledger),
        "views": monitor._views.to_state(_dump_ledger),
        "history_length": monitor._history.length,
        "history": _plain(monitor._past()),
        "published": [asdict(certificate) for certificate in monitor._published.values()],
        "counts": dict(monitor._counts),
        "pending": monitor.pending,
        "waiting_for": _plain(monitor.waiting_for),
        "notes": dict(monitor.notes),
        "advice": dict(monitor.advice),
        "baselines": _plain(dict(monitor.baselines)),
        "runs": sorted(monitor.runs),
        "seeds": sorted(monitor.seeds),
        "loss_name": monitor.loss_name,
        "logs": logs,
    }
    return seal("monitor", data)


def _load_bound(saved: Mapping[str, Any], own: list[Bound]) -> Bound:
    if saved["settings"] is not None:
        built: Bound = _KINDS[saved["name"]](**saved["settings"])
        return built
    for index, bound in enumerate(own):
        if bound.name == saved["name"] and type(bound) not in _NAMES:
            return own.pop(index)
    raise ValueError(
        f"This monitor was saved with your own bound {saved['name']!r}. Pass it back: "
        "RiskMonitor.from_dict(saved, bounds=[...])."
    )


def _checkpoint(saved: Mapping[str, Any], columns: Columns) -> Checkpoint:
    start = Checkpoint(**{name: saved[name] for name in Checkpoint._fields})._replace(
        states={key: tuple(state) for key, state in saved["states"].items()},
        tallies=dict(saved["tallies"]),
        levels=dict(saved["levels"]),
    )
    n, total = start.n, start.total + start.partial
    require(type(n) is int and 0 <= start.weight <= n, "its number of rows is impossible")
    require(columns.rules.keys() - {"alarm"} <= start.states.keys(), "a bound's state is missing")
    v2, v3, v4 = start.states["anytime"][:3]
    sums = [total, v2, v4, *start.tallies.values(), *start.states["squares"]]
    require(all(map(math.isfinite, sums)), "a sum is not a finite number")
    require(
        min(v2, v4) >= 0 and v3 * v3 <= 1.001 * v2 * v4 + 1e-9, "its sums contradict each other"
    )
    slack = start.weight * (1 + 1e-9)
    require(columns.weighted or 0 <= total <= slack, "its losses are outside their range")
    return start


def _go_on(ledger: Ledger, since: Mapping[str, Any]) -> None:
    """Take rows that were saved one by one after the checkpoint."""
    losses = np.array(since["losses"], float)
    require(((losses >= 0) & (losses <= 1)).all(), "a loss is outside its range")
    for name, changes in since["levels"].items():
        for row, value in changes:
            ledger.set_level(name, value, row)
    if len(losses):
        ledger.extend(losses, {name: np.array(v, float) for name, v in since["amounts"].items()})


def load(monitor: "RiskMonitor", state: Mapping[str, Any], own: list[Bound], log: Any) -> None:
    with opened("monitor", state) as saved:
        if saved["anytime_version"] != anytime.VERSION:
            raise ValueError(
                "This monitor's anytime bound is of a later version. Upgrade riskcert."
            )
        own = list(own)
        bounds = {entry["column"]: _load_bound(entry, own) for entry in saved["bounds"]}
        columns = Columns(bounds, *(saved[key] for key in _SETTINGS))
        monitor._build(columns, saved["history_length"], _checkpoint(saved["sums"], columns))
        if "since" in saved:
            _go_on(monitor._ledger, saved["since"])
        monitor._views = Views.from_state(
            saved["views"], lambda sums: Ledger(columns.rules, None, _checkpoint(sums, columns))
        )
        monitor._published = {entry["name"]: Certificate(**entry) for entry in saved["published"]}
        monitor._counts, monitor.pending = dict(saved["counts"]), saved["pending"]
        monitor._noted_pending = int(monitor._ledger.block.levels.get("pending", 0))
        monitor.notes, monitor.advice = dict(saved["notes"]), dict(saved["advice"])
        monitor.baselines = {name: float(score) for name, score in saved["baselines"].items()}
        monitor.runs, monitor.loss_name = set(saved["runs"]), saved["loss_name"]
        monitor.seeds, monitor.waiting_for = set(saved["seeds"]), saved["waiting_for"]
        history = {
            name: np.array(saved["history"][name], int if name == "n" else float)
            for name in monitor.row()
        }
        require(len(set(map(len, history.values()))) == 1, "its history's columns differ in length")
        monitor._history.tables = [history]
        require(monitor.n == saved["n"], f"it holds {monitor.n} losses, not {saved['n']}")
        require(min(monitor.pending, *monitor._counts.values(), 0) == 0, "a count is negative")
        # Another processor may round the bound's table differently, in the last digits.
        agrees = (
            saved["upper"] is None or abs(monitor.upper - saved["upper"]) < 1e-6 * columns.width
        )
        require(agrees, "its sums and settings do not give the bound that was saved")
        logs = saved["logs"]
        targets = [mark["asked"] for mark in logs["files"]] if log is ... else log
    monitor._attach(Destinations.of(targets), logs["every"], logs["files"])
