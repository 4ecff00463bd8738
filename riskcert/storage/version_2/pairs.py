"""Paired monitors, their reports and comparisons, from version 2.

They then kept no account of their own, and a verdict was read off the interval.
"""

import math
from collections.abc import Mapping
from typing import Any


def paired_monitor(saved: Mapping[str, Any]) -> dict[str, Any]:
    unknown = max(each["sums"]["tallies"].get("unknown", 0) for each in saved["monitors"])
    excess = saved["excess"]
    account: dict[str, Any] = {
        "pending": saved["pending"],
        "counts": {},
        "overturned_weight": 0,
        "next_pending": None,
        "seeds": [],
        "caveats": [],
    }
    return {
        **saved,
        "account": account,
        "held_out": "",
        "gaps": {"unknown": round(unknown)},
        "excess": {name: total for name, total in excess.items() if math.isfinite(total)},
        "endless": {name: 1 for name, total in excess.items() if not math.isfinite(total)},
    }


def difference(saved: Mapping[str, Any]) -> dict[str, Any]:
    """It keeps the verdict that it gave."""
    excess = saved.get("excess", 0.0)
    verdict = "undecided"
    if saved["upper"] < 0 and saved["upper"] + excess < 0:
        verdict = saved["first"]
    elif saved["lower"] > 0 and saved["lower"] + excess > 0:
        verdict = saved["second"]
    return {"fields": {**saved, "verdict": verdict}}


def paired_report(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {"fields": dict(saved)}
