"""Wrappers, comparisons and their results.

Version 2 held each waiting row as a dict of its attributes. They become the queue's columns.
"""

import math
from collections.abc import Mapping
from datetime import date
from typing import Any

from riskcert.storage.version_2.guards import guard

# The numbers of `riskcert.results.State`.
_LABELLED, _DEFAULTED, _UNKNOWN, _UNLABELLED, _PENDING, _COLD, _UNSCORED, _REJECTED = range(8)
_EXPECTING = (_DEFAULTED, _UNKNOWN, _PENDING, _COLD)

_COLUMNS = {
    **{name: name for name in ("key", "row_id", "prediction", "scores", "segment", "label")},
    "snapshot_predictions": "frozen",
    "snapshot_losses": "frozen_losses",
}
_FOR_A_BUDGET = {"probability": 1.0, "guess": 0.0, "confidence": None}
# A date was held as its ordinal, in seconds, and any other time as a POSIX one.
_EPOCH = 86_400.0 * date(1970, 1, 1).toordinal()
_LEAST_DATE = _EPOCH / 2


def _time(moment: float) -> float:
    return moment - _EPOCH if moment > _LEAST_DATE else moment


def _state(row: Mapping[str, Any], has_expired: bool) -> int:
    if row.get("is_cold"):
        return _UNSCORED if row.get("is_settled") else _COLD
    if has_expired:
        if row.get("is_settled"):
            return _UNSCORED  # its label has come too, and it only keeps a place
        return _DEFAULTED if row.get("is_defaulted") else _UNKNOWN
    if not row.get("is_settled"):
        return _PENDING
    if row.get("is_rejected"):
        return _REJECTED
    return _UNLABELLED if row.get("loss") is None else _LABELLED


def _loss(row: Mapping[str, Any], state: int) -> float:
    if state in (_LABELLED, _DEFAULTED):
        return float(row["loss"])
    has_failed = row.get("prediction") is None and row.get("scores") is None
    return math.nan if has_failed else -math.inf


def _guard(old: Mapping[str, Any]) -> dict[str, Any] | None:
    """Some rows in the queue were in the guard's memory already, though they were first visits."""
    state = guard(old["guard"], old["earlier"])
    if state is not None and old["late"] is not None:
        ahead = [row["key"] for row in old["late"]["queue"] if _was_found_new(row)]
        state["memory"]["earlier"]["ahead"] = ahead
    return state


def _was_found_new(row: Mapping[str, Any]) -> bool:
    found = row.get("mark") or row.get("arrival")
    # Version 1 left neither, and had not looked its waiting rows up.
    return bool(found[0] and not found[1] if found else row.get("is_settled"))


def _columns(rows: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
    columns = {name: [row.get(old) for row in rows] for name, old in _COLUMNS.items()}
    if any(row.get("time") is not None for row in rows):
        columns["time"] = [_time(row["time"]) for row in rows]
    used = {
        name: cells for name, cells in columns.items() if any(c not in (None, {}) for c in cells)
    }
    if "snapshot_predictions" in used:
        used["snapshot_predictions"] = [cell or {} for cell in used["snapshot_predictions"]]
    return used | {"key": columns["key"], "prediction": columns["prediction"]}


def _queue(late: Mapping[str, Any] | None, has_loss: bool, has_budget: bool) -> dict[str, Any]:
    late = late or {
        "expired": [],
        "queue": [],
        "forgotten": [0, False],
        "misses": 0,
        "now": -math.inf,
    }
    rows = [*late["expired"], *late["queue"]]
    released = len(late["expired"])
    states = [_state(row, at < released) for at, row in enumerate(rows)]
    columns = _columns(rows) | {"state": states}
    if has_loss:
        columns["loss"] = list(map(_loss, rows, states))
    if has_budget:
        for name, default in _FOR_A_BUDGET.items():
            columns[name] = [default if row.get(name) is None else row[name] for row in rows]
    # Numbers for a comparison, whose learners all hold the same last rows.
    columns["serial"] = list(range(-len(rows), 0))
    matcher = {
        "expecting": [at for at, state in enumerate(states) if state in _EXPECTING],
        "owed": late["forgotten"][0],
        "is_lenient": bool(released),
        "misses": late["misses"],
    }
    return {
        "rows": columns,
        "start": 0,
        "released": released,
        "matcher": matcher,
        "now": _time(late["now"]),
        "last_time": math.nan,
        "corrections": {},
        "reused_ids": 0,
        "superseded": {},
        "has_leapt": False,
    }


def _forgotten(late: Mapping[str, Any] | None, default: Any) -> dict[str, Any]:
    """Version 2 kept no trace of the rows that it forgot, so any row may have had the default."""
    has_forgotten = late is not None and late["forgotten"][1]
    return {"table": None, "everywhere": default if has_forgotten else None}


def _served(old: list[Any] | None) -> list[dict[str, Any]]:
    if old is None:
        return []
    row, trace, context, methods = old
    return [
        {
            "rows": _columns([row]),
            "trace": trace if isinstance(trace, dict) else [trace],
            "context": context,
            "method": methods[0],
            "also_asked": tuple(methods[1:]),
            "has_raised": False,
            "wanted": None,
        }
    ]


def _snapshots(old: Mapping[str, Any] | None, monitor: Any) -> dict[str, Any] | None:
    """An alarm that fired before every snapshot was frozen has been answered for."""
    if old is None:
        return None
    frozen_at = [trial["frozen_at"] for trial in old["trials"] if trial]
    alarm_at = monitor.alarm_at
    left_out = monitor.account.counts["rejected"]
    trials = [trial and {**trial, "left_out_before": 0} for trial in old["trials"]]
    return {
        **old,
        "trials": trials,
        "left_out": left_out,
        "upsets": int(alarm_at is not None and min(frozen_at, default=0) >= alarm_at),
    }


def _scorer(old: Mapping[str, Any]) -> dict[str, Any]:
    options = old["options"]
    monitor = old["monitor"]
    card = old["card"]
    if old["alarm"] is not None:
        monitor.new_row_bets = old["alarm"]
    monitor.note_alarms()
    if card is not None:
        # Only the monitor had the counts; the card had their sum as its pending rows.
        card.share(card.lock, monitor.account)
    has_loss = monitor.loss_name != "share of rows with no prediction"
    earlier = old["earlier"]
    has_warned, repeats, next_check = old["warning"]
    return {
        **{name: old[name] for name in ("host", "budget", "baselines", "card_views", "is_cold")},
        "options": options,
        "monitor": monitor if has_loss else None,
        "card": card,
        "guard": _guard(old),
        "snapshots": _snapshots(old["snapshots"], monitor),
        "served": _served(old["served"]),
        "learned": old["rows"][0],
        "failures": [],
        "earlier": earlier and {"is_river": earlier["is_river"], "keys": set(earlier["waiting"])},
        "recorder": {
            "queue": _queue(old["late"], has_loss, old["budget"] is not None)
            | {"forgotten": _forgotten(old["late"], options.get("default_label"))},
            "met": len(old["late"]["expired"]) if old["late"] else 0,
            "receipts": [],
            "has_warned": has_warned,
            "repeats": repeats,
            "next_check": next_check,
        },
    }


def wrapper(old: Mapping[str, Any]) -> dict[str, Any]:
    return {**old, "scorer": old["scorer"] and _scorer(old["scorer"])}


def _inbox(unpaired: list[Any], held: int) -> dict[str, Any]:
    """``unpaired`` rows came just before the ``held`` ones that a learner has not released."""
    marks = [mark or (True, False, None) for _, mark in unpaired]
    names = ("detailed", "in_pass", "checkpoints", "passes", "turns", "halvings")
    rows = {
        "key": [0] * len(unpaired),
        "serial": list(range(-held - len(unpaired), -held)),
        "state": [_UNSCORED if raw is None else _LABELLED for raw, _ in unpaired],
        "loss": [raw for raw, _ in unpaired],
        "first": [first for first, _, _ in marks],
        "copy": [copy for _, copy, _ in marks],
        "findings": [found and dict(zip(names, found, strict=True)) for _, _, found in marks],
    }
    return {"rows": rows, "corrections": {}, "abandoned": 0}


def comparison(old: Mapping[str, Any]) -> dict[str, Any]:
    inboxes = []
    for model, unpaired in zip(old["models"].values(), old["unpaired"], strict=True):
        queue = model.scorer.recorder.queue
        is_late = model.scorer.options.is_delayed
        inboxes.append(_inbox(unpaired if is_late else [], queue.end - queue.released))
    pairing = {"inboxes": inboxes, "next": 0, "uncorrected": 0, "positions": []}
    return {"models": old["models"], "monitor": old["monitor"], "card": None, "pairing": pairing}


def held_out(old: Mapping[str, Any]) -> dict[str, Any]:
    """Version 2 kept a cap's excess only in words, so a result that had any passes no gate."""
    excess = math.inf if "rows were capped" in old["covers"] else 0.0
    return {"notes": (), "scorecard": None, **old, "excess": excess}


def snapshot(old: Mapping[str, Any]) -> dict[str, Any]:
    return {"excess": 0.0, "model": None, **old, "frozen": old["_frozen"]}
