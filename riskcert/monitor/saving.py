"""A monitor's saved form, which JSON and pickle share. docs/saving.md describes it."""

from array import array
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from riskcert._numeric import Floats
from riskcert.bounds import anytime
from riskcert.bounds.base import Bound
from riskcert.bounds.catalogue import BUILT_IN
from riskcert.monitor.columns import Columns, join
from riskcert.monitor.ledger import BLOCK, Block
from riskcert.monitor.logs import Destinations
from riskcert.monitor.report import Certificate

if TYPE_CHECKING:
    from riskcert.monitor.risk_monitor import RiskMonitor

FORMAT, VERSION = "riskcert.monitor", 1
_SETTINGS = ("delta", "loss_range", "a", "tolerance", "warm_up", "truth")


def _is_built_in(bound: Bound) -> bool:
    return type(bound) is BUILT_IN.get(bound.name)


def own_bounds(monitor: "RiskMonitor") -> list[Bound]:
    """The user's bounds, which a name alone cannot bring back."""
    return [bound for bound in monitor.bounds.values() if not _is_built_in(bound)]


def _lists(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_lists(item) for item in value]
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _dump_block(block: Block) -> dict[str, Any]:
    # One entry past the last row holds what is already set for the next.
    size = len(block.losses) + 1
    return {
        "n": block.n,
        "total": block.total,
        "carry": block.carry,
        "states": {key: _lists(state) for key, state in block.states.items()},
        "tallies": dict(block.tallies),
        "levels": dict(block.levels),
        "losses": block.losses.tolist(),
        "amounts": {name: values[:size].tolist() for name, values in block.amounts.items()},
        "readings": {name: values[:size].tolist() for name, values in block.readings.items()},
    }


def _load_block(saved: Mapping[str, Any]) -> Block:
    def padded(part: str, mode: Any) -> dict[str, Floats]:
        return {name: np.pad(v, (0, BLOCK - len(v)), mode) for name, v in saved[part].items()}

    return Block(
        n=saved["n"],
        total=saved["total"],
        carry=saved["carry"],
        states={key: tuple(state) for key, state in saved["states"].items()},
        tallies=dict(saved["tallies"]),
        levels=dict(saved["levels"]),
        losses=array("d", saved["losses"]),
        amounts=padded("amounts", "constant"),
        readings=padded("readings", "edge"),
    )


def dump(monitor: "RiskMonitor") -> dict[str, Any]:
    columns, blocks = monitor._columns, monitor._current.blocks
    monitor.annotate()
    history = join(monitor._history.tables, monitor.row())
    return {
        "format": FORMAT,
        "version": VERSION,
        "anytime_version": anytime.VERSION,
        "n": monitor.n,
        **{name: _lists(getattr(columns, name)) for name in _SETTINGS},
        "bounds": [
            {"column": column, "name": b.name, "settings": b.settings if _is_built_in(b) else None}
            for column, b in columns.bounds.items()
        ],
        "blocks": [_dump_block(block) for block in blocks],
        "history_length": monitor._history.length,
        "history": {name: values.tolist() for name, values in history.items()},
        "published": [asdict(certificate) for certificate in monitor._published.values()],
        "counts": dict(monitor._counts),
        "notes": dict(monitor.notes),
        "loss_name": monitor.loss_name,
        "logs": monitor._log_state(),
    }


def _load_bound(saved: Mapping[str, Any], own: list[Bound]) -> Bound:
    if saved["settings"] is not None:
        built: Bound = BUILT_IN[saved["name"]](**saved["settings"])
        return built
    for index, bound in enumerate(own):
        if bound.name == saved["name"] and not _is_built_in(bound):
            return own.pop(index)
    raise ValueError(
        f"This monitor was saved with your own bound {saved['name']!r}. Pass it back: "
        "RiskMonitor.from_dict(saved, bounds=[...])."
    )


def load(monitor: "RiskMonitor", saved: Mapping[str, Any], own: list[Bound], log: Any) -> None:
    if not isinstance(saved, Mapping) or saved.get("format") != FORMAT:
        raise ValueError("This is not a saved monitor; expected the result of to_dict().")
    found = saved.get("version"), saved.get("anytime_version")
    if found != (VERSION, anytime.VERSION):
        raise ValueError(
            f"This monitor was saved in format version {found[0]} with anytime version {found[1]}; "
            f"this riskcert reads {VERSION} and {anytime.VERSION}. Upgrade riskcert."
        )
    try:
        own = list(own)
        bounds = {entry["column"]: _load_bound(entry, own) for entry in saved["bounds"]}
        settings = [saved[key] for key in _SETTINGS]
        monitor._build(Columns(bounds, *settings), saved["history_length"])
        monitor._ledger.load([_load_block(block) for block in saved["blocks"]])
        if saved["history"]["n"]:
            monitor._history.tables = [{name: np.array(v) for name, v in saved["history"].items()}]
        monitor._published = {entry["name"]: Certificate(**entry) for entry in saved["published"]}
        monitor._counts, monitor.notes = dict(saved["counts"]), dict(saved["notes"])
        monitor.loss_name, logs = saved["loss_name"], saved["logs"]
        if monitor.n != saved["n"]:
            raise IndexError(f"it holds {monitor.n} losses, not {saved['n']}")
    except (KeyError, IndexError, TypeError) as error:
        raise ValueError(f"This saved monitor is damaged or incomplete: {error!r}.") from error
    targets = [mark["asked"] for mark in logs["files"]] if log is ... else log
    monitor._attach(Destinations.of(targets), logs["every"], logs["files"])
