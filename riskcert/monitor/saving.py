"""A monitor's saved form, which JSON and pickle share. docs/saving.md describes it."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from riskcert.bounds import anytime
from riskcert.bounds.base import Bound
from riskcert.bounds.catalogue import BUILT_IN
from riskcert.bounds.recent import RecentInTime
from riskcert.bounds.weighted import Weighted
from riskcert.judging import Account
from riskcert.monitor.calibration import Calibration
from riskcert.monitor.columns import Columns
from riskcert.monitor.core import MonitorCore
from riskcert.monitor.latest import Clock, Hop, Stretches
from riskcert.monitor.ledger import Checkpoint, Ledger
from riskcert.monitor.report import Certificate
from riskcert.monitor.views import Views
from riskcert.storage import opened, require, seal

_SETTINGS = (
    *("delta", "loss_range", "a", "tolerance", "warm_up", "truth", "extras"),
    *("any_order", "in_time_order"),
)
_KINDS = BUILT_IN | {"weighted": Weighted, "recent_in_time": RecentInTime}
_NAMES = {kind: name for name, kind in _KINDS.items()}
# V₃² is at most V₂V₄ for sums over rows, and at most 9/8 of it with corrections.
_MOMENT_SLACK = 1.13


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


def dump(monitor: MonitorCore, logs: Mapping[str, Any]) -> dict[str, Any]:
    monitor.note_alarms()
    columns = monitor.columns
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
        "sums": _dump_ledger(monitor.ledger),
        "views": monitor.views.to_state(_dump_ledger),
        "history_length": monitor.past.length,
        "history": _plain(monitor.kept_rows()),
        "published": [asdict(certificate) for certificate in monitor.published.values()],
        "account": monitor.account.to_state(),
        "calibration": monitor.calibration and monitor.calibration.to_state(),
        "new_row_bets": _plain(monitor.new_row_bets),
        "notes": dict(monitor.notes),
        "advice": dict(monitor.advice),
        "baselines": _plain(dict(monitor.baselines)),
        "runs": sorted(monitor.runs),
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


def _clock(saved: list[Any] | None) -> Clock:
    if saved is None:
        return Clock()
    hops, proposed, begun = saved
    proposed = proposed and Hop(*map(float, proposed))
    return Clock(tuple(Hop(*map(float, hop)) for hop in hops), proposed, begun)


def _checkpoint(saved: Mapping[str, Any], columns: Columns) -> Checkpoint:
    start = Checkpoint(**{name: saved[name] for name in Checkpoint._fields})._replace(
        states={key: tuple(state) for key, state in saved["states"].items()},
        tallies=dict(saved["tallies"]),
        levels=dict(saved["levels"]),
        stretches=Stretches.of(saved["stretches"]),
        clock=_clock(saved["clock"]),
    )
    n = start.n
    total = start.total + start.partial
    require(type(n) is int and 0 <= start.weight <= n, "its number of rows is impossible")
    require(columns.rules.keys() - {"alarm"} <= start.states.keys(), "a bound's state is missing")
    v2, v3, v4 = start.states["anytime"][:3]
    sums = [total, v2, v4, *start.tallies.values(), *start.states["squares"]]
    require(all(map(math.isfinite, sums)), "a sum is not a finite number")
    agree = min(v2, v4) >= 0 and v3 * v3 <= _MOMENT_SLACK * v2 * v4 + 1e-9
    require(agree, "its sums contradict each other")
    slack = 1e-9 * start.weight
    in_range = -slack <= total <= start.weight + slack
    require(columns.weighted or in_range, "its losses are outside their range")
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


def load(monitor: MonitorCore, state: Mapping[str, Any], own: list[Bound]) -> Mapping[str, Any]:
    """Build ``monitor`` from what `dump` gave, and give back the state of its logs."""
    with opened("monitor", state) as saved:
        if saved["anytime_version"] != anytime.VERSION:
            raise ValueError(
                "This monitor's anytime bound is of a later version. Upgrade riskcert."
            )
        own = list(own)
        bounds = {entry["column"]: _load_bound(entry, own) for entry in saved["bounds"]}
        columns = Columns(bounds, *(saved[key] for key in _SETTINGS))
        start = _checkpoint(saved["sums"], columns)
        monitor.build(columns, saved["history_length"], start, Account.from_state(saved["account"]))
        if saved.get("since"):
            _go_on(monitor.ledger, saved["since"])
        monitor.views = Views.from_state(
            saved["views"], lambda sums: columns.ledger(_checkpoint(sums, columns))
        )
        monitor.published = {entry["name"]: Certificate(**entry) for entry in saved["published"]}
        monitor.calibration = saved["calibration"] and Calibration.from_state(saved["calibration"])
        bets = tuple(saved["new_row_bets"] or monitor.new_row_bets)
        require(len(bets) == len(monitor.new_row_bets), "its alarm's bets do not fit it")
        monitor.new_row_bets = bets
        monitor.notes = dict(saved["notes"])
        monitor.advice = dict(saved["advice"])
        monitor.baselines = {name: float(score) for name, score in saved["baselines"].items()}
        monitor.runs = set(saved["runs"])
        monitor.loss_name = saved["loss_name"]
        history = {
            name: np.array(saved["history"][name], int if name == "n" else float)
            for name in monitor.row()
        }
        require(len(set(map(len, history.values()))) == 1, "its history's columns differ in length")
        monitor.past.tables = [history]
        require(monitor.n == saved["n"], f"it holds {monitor.n} losses, not {saved['n']}")
        # Another processor may round the bound's table differently, in the last digits.
        agrees = (
            saved["upper"] is None or abs(monitor.upper - saved["upper"]) < 1e-6 * columns.width
        )
        require(agrees, "its sums and settings do not give the bound that was saved")
        logs = saved["logs"]
        targets = [mark["asked"] for mark in logs["files"]]
        return {"every": logs["every"], "files": logs["files"], "targets": targets}
