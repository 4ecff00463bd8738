"""Monitors and their gates, from version 2.

A monitor then kept its counts and caveats itself, and no sums over its latest rows.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

# Notes whose topic began with "!" opened the report.
_KINDS = {"!nan": "nan", "!merge": "merge"}


def account(saved: Mapping[str, Any]) -> dict[str, Any]:
    opening = {topic: text for topic, text in saved["notes"].items() if topic.startswith("!")}
    opening.pop("!order", None)  # the bound now holds in any order
    return {
        "pending": saved["pending"],
        "counts": saved["counts"],
        "overturned_weight": saved["counts"].get("overturned", 0),
        "next_pending": saved["waiting_for"],
        "seeds": saved["seeds"],
        "caveats": [
            [_KINDS.get(topic, "labels"), text, "" if topic in _KINDS else topic[1:]]
            for topic, text in opening.items()
        ],
    }


def _floor(saved: Mapping[str, Any]) -> float | None:
    floors = [b["settings"]["min_probability"] for b in saved["bounds"] if b["name"] == "weighted"]
    return floors[0] if floors else None


def _sums(old: Mapping[str, Any] | None, floor: float | None) -> dict[str, Any] | None:
    if old is None:
        return None
    # What unknown losses take off the sum of squares is exact unless rows are weighted, and then
    # the least that it can be.
    gap = old["tallies"].get("lower_gap", 0.0)
    tallies = {**old["tallies"], "square_gap": gap if floor is None else -gap / floor}
    states = dict(old["states"])
    if old["halvings"] and floor is None:  # the squares were not halved, and are at most the total
        states["squares"] = [min(states["squares"][0], old["total"] + old["partial"])]
    return {**old, "tallies": tallies, "states": states, "stretches": [], "clock": None}


def _stretches(saved: Mapping[str, Any], sums: Mapping[str, Any]) -> list[list[Any]]:
    """The latest rows, from the history's means: one stretch for each half octave of age."""
    n = sums["n"]
    history = saved["history"]
    steps = np.array(history["n"], int)
    ages = 2.0 ** np.arange(2, math.log2(max(n, 1)), 0.5)
    places = np.unique(steps.searchsorted(n - ages, "right") - 1)
    places = places[places >= 0]
    if _floor(saved) is not None or not len(places):  # a weighted mean was clipped to the range
        return []
    low, high = saved["loss_range"]
    steps = steps[places]
    means = (np.array(history["empirical_risk"], float)[places] - low) / (high - low)
    unknown = sums["tallies"].get("lower_gap", 0.0)
    if "unknown" in history:
        unknown -= np.nan_to_num(np.array(history["unknown"], float)[places])
    totals = (sums["total"] + sums["partial"] - steps * means - unknown).clip(0, n - steps)
    share = 1 / (2 * n)  # about what all of a new run's stretches have at that row
    columns = -1, steps, math.nan, share, n - steps, totals, totals
    return [column.tolist() for column in np.broadcast_arrays(*columns)]


def monitor(saved: Mapping[str, Any]) -> dict[str, Any]:
    floor = _floor(saved)
    sums: Any = _sums(saved["sums"], floor)
    sums["stretches"] = _stretches(saved, sums)
    views = saved["views"]
    if views is not None:
        views = {**views, **{k: _sums(views[k], floor) for k in ("first", "outside", "checkpoint")}}
    since = saved.get("since")
    if since is not None and "unknown" in since["amounts"]:
        amounts = since["amounts"] | {"square_gap": since["amounts"]["unknown"]}
        since = since | {"amounts": amounts}
    return {
        **saved,
        # A log that looked sorted had another bound for any order.
        "upper": None if saved["any_order"] else saved["upper"],
        "in_time_order": True,
        "sums": sums,
        "views": views,
        "since": since,
        "account": account(saved),
        "notes": {k: text for k, text in saved["notes"].items() if not k.startswith("!")},
        "calibration": None,
        "new_row_bets": None,
    }


def gate(saved: Mapping[str, Any]) -> dict[str, Any]:
    outcome = "undecided" if saved["reasons"] else "met"
    return {"caveat": "", **saved, "outcome": outcome, "rows_needed": None, "scope": ""}
