"""A version 2 guard, which knew a row by its features and its label together.

Its fingerprints become the guard's *earlier* rows. Its tests go on where they stood.
"""

import zlib
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

_BUCKET_BITS = 14
_NO_KEYS = {"halvings": 0, "bucket_sizes": zlib.compress(b""), "tags": b""}
_NO_LABEL = 0
_MOST_COARSE_ROWS = 1024
_MOST_CLASSES = 16  # each costs a look-up for every later row
_CHANGES = 12  # of label, in a whole opening


def _keys(old: Mapping[str, Any]) -> dict[str, Any]:
    """Sizes were in bytes, and each halving dropped half of the buckets."""
    sizes = np.frombuffer(zlib.decompress(old["sizes"]), "<u4") // 4
    return {
        "halvings": _BUCKET_BITS + 1 - len(sizes).bit_length(),
        "bucket_sizes": zlib.compress(sizes.astype("<u4").tobytes(), 1),
        "tags": old["tags"],
    }


def _ids(old: Mapping[str, Any] | None) -> dict[str, Any]:
    if old is None:
        return {"keys": _NO_KEYS}
    reuses, share_of_copies = old["found"]
    return {
        "keys": _keys(old["seen"]),
        "tracked": len(old["seen"]["tags"]) // 8,
        "reuses": reuses,
        "wake": 64 if share_of_copies > 0.02 else 0,
    }


def _coarseness(old: Mapping[str, Any], is_sampled: bool) -> dict[str, Any]:
    """An entry was a row's first label; once it had come again, with whether its label varied."""
    coarseness = old["coarseness"]
    entries = coarseness["first_labels"]["entries"]
    labels = {key: entry if type(entry) is int else entry[0] for key, entry in entries.items()}
    again = {key: entry[1] for key, entry in entries.items() if type(entry) is not int}
    if set(coarseness["labels"]) == {_NO_LABEL}:  # a label budget, whose visits had no labels
        labels = dict.fromkeys(old["passes"]["visits"]["entries"], _NO_LABEL) | labels
    if is_sampled or len(labels) > _MOST_COARSE_ROWS:
        return {"is_past": True, "labels": {}, "repeated": [], "varied": [], "cells": {}}
    labels_vary, _, twins = coarseness["findings"]
    return {
        "rows": max(old["counts"][0], len(labels)),
        "labels": labels,
        "repeated": [key ^ labels[key] for key in again],
        "varied": [key for key, has_varied in again.items() if has_varied],
        "cells": coarseness["rows"],
        "are_simple": coarseness["columns"] is not None,
        "twins": twins,
        "compared": len(labels),
        "labels_vary": labels_vary,
        "is_coarse": not old["verdict"].get("detailed", True),
    }


def _passes(old: Mapping[str, Any]) -> dict[str, Any]:
    """Counts were of all rows, and are now of those in the sample."""
    limit = old["visits"]["limit"]
    visits = old["visits"]["entries"]
    share = limit / 2**64
    counts = ("rows", "last_pass", "last_checkpoint", "start", "stretch")
    kept = ("parity", "relabelled", "is_open", "checkpoints", "confirmed")
    passes = {name: old[name] for name in kept}
    passes |= {name: int(np.ceil(share * old[name])) if visits else 0 for name in counts}
    return passes | {
        "largest": limit - 1,
        "once": [pair for pair, is_single in visits.items() if is_single],
        "often": [pair for pair, is_single in visits.items() if not is_single],
        "surprise": old["evidence"] / max(passes["stretch"], 1),
    }


def _order(old: list[Any] | None) -> dict[str, Any]:
    if old is None:
        return {"tape": zlib.compress(b"")}
    packed, opening, _, period, place, altered = old
    tape = zlib.decompress(packed)
    return {
        "tape": packed,
        "changes": _CHANGES if opening else sum(a != b for a, b in pairwise(tape)),
        "opening": tape[:opening],
        "period": period,
        "followed": place,
        "altered": altered,
    }


def guard(
    saved: Mapping[str, Any] | None, earlier: Mapping[str, Any] | None
) -> dict[str, Any] | None:
    """What a guard restores, from a scorer's ``"guard"`` and ``"earlier"``."""
    if saved is None:
        return None
    pairs = _keys(saved["seen"])
    labels = saved["coarseness"]["labels"]
    classes = [label for label, count in Counter(labels).most_common(_MOST_CLASSES) if count > 1]
    # With real-valued labels, or in a sample of the pairs, only a row's own label can find it.
    is_discrete = 2 * len(set(labels)) < len(labels)
    if pairs["halvings"] or not is_discrete:
        classes = []
    sample = None
    if earlier and earlier["learned"]:
        sample = {name: value for name, value in earlier.items() if name != "last_answer"}
    is_sampled = bool(pairs["halvings"] or (sample and sample["mask"]))
    rows, doubted, _ = saved["counts"]
    last, run, period, runs, batches = saved["steps"]
    memory = {
        "features": _NO_KEYS,
        "pairs": _NO_KEYS,
        "groups": _NO_KEYS,
        "tracked": 0,
        "ids": _ids(saved["ids"]),
        "earlier": {"pairs": pairs, "classes": classes, "sample": sample, "sample_keys": {}},
        "rows": rows,
        "next_review": rows,
        "label_kind": {"sample": labels},
        "coarseness": _coarseness(saved, is_sampled),
        "passes": _passes(saved["passes"]),
        "steps": {
            "last": last,
            "run": run,
            "period": period,
            "runs": runs,
            "batches": [whole % 2**64 for whole in batches],
        },
        "order": _order(saved["echo"]),
        "doubted": doubted,
        "turns": saved["verdict"].get("turns", 0),
    }
    return {"memory": memory, "owed": saved["owed"], "is_own_pass": saved["is_own_pass"]}
