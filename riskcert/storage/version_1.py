"""From what version 1 stored to version 2."""

import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from xxhash import xxh3_64_hexdigest

_SUMS = ("risk", "second_moment", "quadratic", "predictable", "excess", "infinite")
_COUNTS = ("capped", "no_prediction", "unknown")
_OPTIONS = (
    *("loss", "delta", "loss_range", "bounds", "a", "window", "tolerance", "warm_up", "history"),
    *("log", "every", "guard", "oracle", "snapshots", "delayed", "max_delay"),
    *("batch_size", "epochs", "random_state"),
)
_WORKING = (
    *("_scorer", "_probabilistic", "_late", "_direct", "_method", "_label_is_most_likely"),
    *("_predicts_bools", "_text_labels", "_served", "_copy_limit", "_prediction", "_paused"),
    "monitor_",
)


def _with_gaps(tallies: Mapping[str, Any]) -> dict[str, Any]:
    gaps = ("lower_gap", "alarm_gap") if "unknown" in tallies else ()
    return {**tallies, **dict.fromkeys(gaps, tallies.get("unknown"))}


def _run(saved: Mapping[str, Any], losses: list[float]) -> list[str]:
    """Version 1 named no runs. Saves of one run begin with the same losses, so those name it."""
    first = saved["history"]["empirical_risk"][:100] or losses[:100]
    if not saved["history"]["n"]:
        first = [math.fsum(first[:n]) / n for n in range(1, len(first) + 1)]
    else:
        low, high = saved["loss_range"]
        first = [(mean - low) / (high - low) for mean in first]
    text = " ".join(f"{mean:.6f}" for mean in first)
    return [f"version 1 {xxh3_64_hexdigest(text.encode())}"] if first else []


def _monitor(saved: Mapping[str, Any]) -> dict[str, Any]:
    block, counts, notes = saved["blocks"][-1], dict(saved["counts"]), dict(saved["notes"])
    size, pending, history = len(block["losses"]), counts.pop("pending", 0), dict(saved["history"])
    extras: list[str] = []
    if "timing" in notes:  # only a wrapper's monitor had this note
        extras = ["new_rows", "new_risk", "unscored", "rejected", "unmatched"]
        extras += ["pending", "no_prediction", "unknown"]
        extras += ["capped", "uncapped_mean"] if " capped at " in saved["loss_name"] else []
        history |= {name: [math.nan] * len(history["n"]) for name in extras}
        history |= {"new_rows": history["n"], "new_risk": history["empirical_risk"]}
    for name in block["tallies"].keys() - {*_SUMS, *_COUNTS}:
        counts[name] = round(block["tallies"][name] + sum(block["amounts"].get(name, ())))
    levels = {
        name: [(row, v) for row, v in enumerate(values) if not row or v != values[row - 1]]
        for name, values in block["readings"].items()
    }
    start = {"weight": float(block["n"]), "partial": 0.0, "halvings": 0}
    start["tallies"] = _with_gaps(block["tallies"])  # type: ignore[assignment]
    return dict(saved) | {
        "upper": None,
        "any_order": False,
        "extras": extras,
        "sums": block | start,
        "since": {
            "losses": block["losses"],
            "amounts": _with_gaps({name: v[:size] for name, v in block["amounts"].items()}),
            "levels": levels
            | {n: [(max(size - 1, 0), c)] for n, c in counts.items() if n in extras},
        },
        "views": None,
        "history": history,
        "counts": counts,
        "pending": pending,
        "notes": {k: v for k, v in notes.items() if k not in ("timing", "training", "repeats")},
        "advice": {},
        "baselines": {},
        "runs": _run(saved, block["losses"]),
        "seeds": [],
        "waiting_for": None,
    }


def _paired(old: Mapping[str, Any]) -> dict[str, Any]:
    return {name: old[name] for name in ("names", "delta", "loss_range", "notes")} | {
        "advice": {},
        "loss_name": "loss",
        "excess": {},
        "pending": 0,
        "logs": old["_book"],
        "destinations": old["_destinations"],
        "monitors": [monitor.to_dict() for monitor in old["_monitors"].values()],
    }


def _alarm(old: Mapping[str, Any]) -> dict[str, Any]:
    run = {"warm_up": old["_rule"].warm_up, "state": old["_state"]}
    return dict(old) | {"settings": [old["tolerance"], old["delta"], old["loss_range"]], "run": run}


def _report(old: Mapping[str, Any]) -> dict[str, Any]:
    some = next(iter(old["certificates"].values()), None)
    upper = old["row"].get("anytime", old["loss_range"][1])
    return dict(old) | {
        "claims": old["certificates"],
        "upper": upper,
        "delta": some.delta if some else math.nan,
    }


def _trial(old: Any) -> dict[str, Any] | None:
    if old is None:
        return None
    # A bound at which an alarm has as many sizes of bet as this one had.
    level = 10 / 3 ** (len(old._evidence) - 3.5)
    return {
        "number": old.number,
        "model": old.model,
        "frozen_at": old.frozen_at,
        "whole": [old.wager._asdict(), list(old.waiting), 0.0],
        "views": None,
        "unread": [(*pair, True) for pair in zip(old.waiting, old.live, strict=True)],
        "recent": [],
        "leads": old._leads,
        "evidence": (level, old._evidence) if old._evidence else None,
    }


def _snapshots(old: Any) -> dict[str, Any]:
    names = ("count", "origin", "withdrawn", "last_freeze", "next_freeze", "look_every")
    schedule = {name: getattr(old, f"_{name}") for name in names} | {
        "dependent": False,
        "mix": [{}, {}],
    }
    return schedule | {"trials": [_trial(old._served), _trial(old._candidate)]}


def _held(old: Any, field: str, position: int) -> dict[str, Any]:
    row = {"key": old.content, field: old.prediction, "frozen": old.frozen, "is_cold": old.cold}
    row |= {"row_id": old.name[0] if isinstance(old.name, tuple) else None, "position": position}
    row |= {"is_settled": old.outcome is not None, "is_rejected": old.outcome == ()}
    if old.outcome:
        _, row["loss"], extras = old.outcome
        row["frozen_losses"] = extras and {n: raw[0] for n, raw in extras.fields[0].items()}
    return row


def _guard(census: Any, rows: int) -> dict[str, Any]:
    """A guard that has no fingerprints yet, and knows how often rows were new."""
    scale, visits = census.mask + 1, census.table.values()
    empty = {"limit": 1 << 64, "entries": {}}
    passes = dict.fromkeys(("parity", "stretch", "relabelled", "checkpoints", "confirmed"), 0)
    passes |= {
        "rows": rows,
        "last_pass": 0,
        "last_checkpoint": 0,
        "start": 0,
        "is_open": False,
        "is_cycle": False,
    }
    passes |= {"singles": scale * sum(seen >= 0 for seen in visits)}
    coarseness = {"rows": {}, "labels": [], "first_labels": empty, "columns": set()}
    return {
        "seen": {"sizes": zlib.compress(bytes(4 << 14)), "tags": b""},
        "ids": None,
        "coarseness": coarseness | {"evidence": [0.0, 0.0, 0], "findings": [False, 1.0, 0.0]},
        "passes": passes | {"evidence": 0.0, "surprise": 0.0, "visits": empty},
        "counts": [0, 0, 0],
        "steps": [0, 0, 0, 0, []],
        "echo": None,
        "is_own_pass": False,
        "owed": {},
        "verdict": {},
    }


def _scorer(old: Any, wrapper: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    late, guard = getattr(old, "_late", None), old._guard
    held = [*late._expired, *late.queue] if late else []
    earlier: dict[str, Any] = {
        "is_river": "model" in wrapper,
        "learned": {row.outcome[0] for row in held if row.outcome},
        "mask": guard._whole.mask if guard else 0,
        "waiting": {row.content for row in held if row.outcome is None},
    }
    earlier["learned"] |= set(guard._whole.table) if guard else set()
    field = "scores" if old.judge.loss.needs_probabilities else "prediction"
    # A scikit-learn wrapper's own options may have been changed since its last fit.
    in_use = {"loss": old.judge.loss, "loss_range": None, "snapshots": old.snapshots is not None}
    in_use |= {"guard": guard is not None, "tolerance": old.monitor.tolerance}
    in_use |= {"delayed": late is not None and ("in_order" if late._in_order else True)}
    return {
        "options": options | in_use,
        "host": {"text_labels": wrapper.get("_text_labels", False), "spells_labels": False},
        "monitor": old.monitor,
        "guard": guard and _guard(guard._whole, guard._clock),
        "snapshots": old.snapshots and _snapshots(old.snapshots),
        "late": late
        and {
            "expired": [_held(row, field, -1) for row in late._expired],
            "queue": [_held(row, field, 0) for row in late.queue],
            **{"forgotten": [late._forgotten, False], "misses": 0, "now": -math.inf},
        },
        "earlier": earlier if earlier["learned"] or earlier["waiting"] else None,
        "warning": [False, 0, 32],
        "rows": [old.rows, old.rows + old.monitor.n + old.monitor.pending],
        "is_cold": not (old.rows or old.trained_before or getattr(old, "_has_predicted", False)),
        **dict.fromkeys(("card", "card_views", "baselines", "budget", "served", "alarm")),
    }


def _wrapper(old: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: old[name] for name in _OPTIONS if name in old}
    return {
        "options": options,
        "attributes": {k: v for k, v in old.items() if k not in (*_OPTIONS, *_WORKING)},
        "scorer": _scorer(old["_scorer"], old, options) if "_scorer" in old else None,
    }


def _comparison(old: Mapping[str, Any]) -> dict[str, Any]:
    def raw(loss: float | None) -> float | None:
        return -math.inf if loss is None else None if math.isnan(loss) else loss

    unpaired = [[(raw(loss), None) for loss in scorer.tap] for scorer in old["_scorers"]]
    return {"models": old["models"], "monitor": old["monitor"], "unpaired": unpaired}


MIGRATIONS: dict[str, Callable[[Mapping[str, Any]], dict[str, Any]]] = {
    "monitor": _monitor,
    "paired monitor": _paired,
    "alarm": _alarm,
    "report": _report,
    "wrapper": _wrapper,
    "comparison": _comparison,
}
