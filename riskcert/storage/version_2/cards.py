"""Scorecards, from version 2.

Version 2 kept a cell of seven sums for every line, under the number of its metric's slot. Now the
sums are named blocks, and the lines of a rate are read from a confusion matrix.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats
from riskcert.storage.damage import require

Saved = Mapping[str, Any]
Key = tuple[str, int, int]
"""The name of a block, its class and its segment."""
Blocks = dict[Key, Floats]

_ALL = -1
_MISSING = "(missing)"
_NONE = np.zeros(2)
_MACROS = {"balanced_accuracy": "recall", "macro_f1": "f1"}
_RATES = "recall", "precision", "f1", "fpr"
_CAPPED = "LogLoss", "Absolute", "Squared", "RMSE"
_BITS = 8  # of the grid that scores and errors were kept on
_EXACT = 56
_VAST = 1e250  # a greater excess counts as infinite
_EDGES_AN_OCTAVE = 128


class _Slot(NamedTuple):
    kind: str
    name: str = ""
    is_binary: bool = False
    chosen_by_label: bool = False


def rmse(saved: Saved) -> dict[str, Any]:
    """Its cap was in squared units."""
    return {"cap": math.sqrt(saved["cap"])}


def scorecard(saved: Saved) -> dict[str, Any]:
    require(saved["method"] == 1, "its bounds are of another method")
    notes = dict(saved["notes"])
    settings = _settings(saved["settings"], is_sorted="!order" in notes)
    notes.pop("!order", None)
    merge = notes.pop("merge", None)
    seeds = [topic for topic in notes if topic.startswith("seed ")]
    account: dict[str, Any] = {
        "pending": saved["pending"],
        "counts": {},
        "overturned_weight": 0.0,
        "next_pending": None,
        "seeds": [int(topic.removeprefix("seed ")) for topic in seeds],
        "caveats": [["merge", merge, "scorecard"]] if merge else [],
    }
    slots = _slots(saved["settings"])
    history = saved["history"]
    return {
        **saved,
        "method": 2,
        "settings": settings,
        "sums": _tally(saved["sums"], slots, settings),
        "twins": {n: _tally(t, slots, settings) for n, t in saved["twins"].items()},
        "twins_alarm": True,
        "history": history and {**history, "records": [[*r, "nan"] for r in history["records"]]},
        "account": account,
        "notes": notes,
    }


def _settings(old: Saved, is_sorted: bool) -> dict[str, Any]:
    metrics = [[n, m | rmse(m) if m["kind"] == "RMSE" else m] for n, m in old["metrics"]]
    # A wrapper set it for a frozen classifier, without the user's word that the rows are i.i.d.
    is_doubtful = (
        old["frozen"] and not old["held_out"] and "scores" in {s.kind for s in _slots(old)}
    )
    is_unordered = is_sorted or old["held_out"]
    return {
        **old,
        "metrics": metrics,
        "frozen": "model" if is_doubtful else old["frozen"],
        "window": None,
        "any_order": is_unordered,
        "in_time_order": not is_unordered,
    }


def _slots(settings: Saved) -> list[_Slot]:
    """What version 2 kept under each number."""
    classes = settings["classes"] and settings["classes"]["tuple"]
    is_usual = (classes and all(c in (0, 1) for c in classes)) or classes in ([-1, 1], [1, -1])
    by_class = classes and settings["positive"] is None and not is_usual
    slots: dict[Any, _Slot] = {"gaps": _Slot("gaps")}
    for_classes = False
    for title, metric in settings["metrics"]:
        kind, name = metric["kind"], metric.get("name")
        for_classes |= kind in ("named", "LogLoss") or bool(metric.get("for_classes"))
        if kind == "named" and name == "accuracy":
            slots[name] = _Slot("mean", name, is_binary=True)
        elif kind == "named" and (name in _RATES or name in _MACROS):
            rate = _MACROS.get(name, name)
            name = f"{rate}/{'each' if by_class or name in _MACROS else 0}"
            slots[name] = _Slot("rate", name, True, rate != "precision")
        elif kind == "named" and name == "roc_auc":
            slots[name] = _Slot("pairs")
        elif kind == "Quantile":
            slots["errors"] = _Slot("errors")
        else:
            key = ("squared", metric["cap"]) if kind in ("Squared", "RMSE") else ("value", title)
            is_binary = kind == "Tolerance" or (kind, name) == ("named", "zero_one")
            is_binary |= bool(metric.get("binary")) and metric["range"] == [0, 1]
            slot = slots.setdefault(
                key, _Slot("mean", f"value/{title}", is_binary, kind == "metric")
            )
            if kind in _CAPPED or metric.get("capped"):
                slots["cap", key] = _Slot("excess", slot.name)
    has_scores = settings["frozen"] and for_classes and settings["min_probability"] is None
    return [*slots.values(), *[_Slot("scores")] * bool(has_scores)]


def _floors(least: float | None) -> list[float]:
    if least is None:
        return [1.0]
    return [*(0.25**k for k in range(4) if 0.25**k >= 2 * least), least * (1 - 2.0**-24)]


def _tally(old: Saved, slots: list[_Slot], settings: Saved) -> dict[str, Any]:
    """The sums of a card or of a twin."""
    require(len(old["cells"]) == old["cell_count"], "some of its sums are missing")
    floors = _floors(settings["min_probability"])
    segments = list(old["segments"])
    # The overall lines are now the sums of the segments', so the rows in none need a place.
    rest = min(old["left_out"], default=0)
    if segments and old["counts"]["no_segment"] and not old["left_out"]:
        segments += [_MISSING] * (_MISSING not in segments)
        rest = segments.index(_MISSING)

    sums = _Sums(floors, settings["min_probability"] is not None, settings["held_out"])
    for slot, part, label, segment, fields in old["cells"]:
        require(min(slot, part, label - _ALL, segment - _ALL) >= 0, "a cell's key is not valid")
        sums.add(slots[slot], part, max(label, 0), segment, fields, label != _ALL)
    blocks = sums.blocks(slots, old, rest)
    for name, label, _ in [] if segments else list(blocks):
        if name.endswith("/overall") and name != "pairs/overall":
            blocks[name.removesuffix("overall") + "by segment", label, 0] = blocks[name, label, 0]
    return {
        "classes": old["classes"],
        "labels": [code for _, code in old["classes"]],
        "predictions": [],
        "segments": segments,
        "left_out": old["left_out"],
        "unordered": [0, 0],
        "rows": old["counts"]["rows"],
        "blocks": [[*key, values.tolist()] for key, values in blocks.items()],
        "block_count": len(blocks),
        "any_order": settings["any_order"],
        "halvings": old["halvings"],
        "corrections": 0,
        "least_probability": floors[-1],
        "times": [],
        "latest": [[]],
        **sums.other,
    }


class _Sums:
    """Takes the old cells, and gives the new blocks."""

    def __init__(self, floors: list[float], weighted: bool, held_out: bool) -> None:
        self._floors = floors
        self._weighted = weighted
        self._held_out = held_out
        self._own: Blocks = {}
        """Those that the overall line keeps apart from the segments'."""
        self._additive: Blocks = {}
        """Those whose overall sums must now be split among the segments."""
        self.other: dict[str, Any] = {
            "scores": [],
            "open_blocks": [],
            "errors": [],
            "intervals": {},
        }

    def _put(self, name: str, label: int, segment: int, values: Any) -> None:
        key = name, label, segment
        self._additive[key] = self._additive.get(key, 0.0) + np.array(values, float)

    def _put_own(self, name: str, label: int, segment: int, values: Any) -> None:
        name += "/overall" if segment == _ALL else "/by segment"
        self._own[name, label, max(segment, 0)] = np.array(values, float)

    def add(
        self, slot: _Slot, part: int, label: int, segment: int, fields: Any, by_class: bool
    ) -> None:
        if slot.kind == "gaps":
            self._add_gaps(part, label, segment, np.array(fields, float), by_class)
        elif slot.kind == "excess":
            count, excess = map(float, fields)
            finite = excess if excess < _VAST else 0.0
            self._put(f"{slot.name}/excess", 0, segment, [count, finite, finite != excess])
        elif slot.kind == "pairs":
            rows, pairs, right, wealth, *waiting = fields
            self._put("rows ranked", 0, segment, [rows])
            self._put_own("pairs", 0, segment, [pairs, right, *wealth[0], *wealth[1]])
            self.other["open_blocks"].append([segment, waiting])
        elif slot.kind == "scores":
            if not self.other["scores"]:
                self.other["scores"].append(
                    [_ALL, _EXACT if self._held_out else _BITS, [[[], []]] * 4]
                )
            self.other["scores"][0][2][(0, 2, 1, 3)[part]] = fields
        elif slot.kind == "errors":
            self._add_errors(part, segment, fields)
        elif self._held_out:
            self.other["intervals"].setdefault(slot.name, []).append([label, segment, fields])
        else:
            self._add_mean(slot, part, label, segment, np.array(fields, float))

    def _add_gaps(self, part: int, label: int, segment: int, cell: Floats, by_class: bool) -> None:
        rung, is_blank = divmod(part, 2)
        powers = cell[[0, 1, 4, 5, 6]]
        if by_class:
            self._put(f"gaps/{rung}/by_prediction", label, segment, powers)
        elif is_blank:
            self._put(f"gaps/{rung}/blank", 0, segment, powers)
            self._put(f"gaps/{rung}/answered", 0, segment, -powers)
        else:
            self._put(f"gaps/{rung}/answered", 0, segment, powers)

    def _add_errors(self, is_unknown: int, segment: int, fields: Any) -> None:
        if is_unknown:
            self._put("rows unknown", 0, segment, [sum(fields[1])])
        elif self._held_out:
            self.other["errors"].append([segment, fields])
        else:
            for error, count in zip(*fields, strict=True):
                stretch, offset = divmod(_edge(float(error)), _EDGES_AN_OCTAVE)
                self._put(
                    "errors", stretch, segment, count * (np.arange(_EDGES_AN_OCTAVE) == offset)
                )

    def _add_mean(self, slot: _Slot, part: int, label: int, segment: int, cell: Floats) -> None:
        n, weight, total = cell[:3]
        rung, is_misses = divmod(part, 2)
        name = f"{slot.name}/{rung}"
        if self._weighted and slot.chosen_by_label:
            self._put(f"{name}/{'misses' if is_misses else 'hits'}", label, segment, cell)
        elif self._weighted:
            self._put_own(name, label, segment, cell)
            # Sums for any order were not kept. The worst values are the ends of their range.
            top = 1 / self._floors[rung]
            for side, amount in ("hits", total), ("misses", max(weight - total, 0.0)):
                powers = amount * top ** np.arange(4)
                self._put(f"{name}/{side}", label, segment, [n, weight, amount, *powers])
        elif slot.is_binary:
            self._put(f"{slot.name}/outcomes", label, segment, [n - total, total])
        else:
            self._put_own(name, label, segment, cell)
            self._put(f"{name}/squares", label, segment, [n, total, total])

    def blocks(self, slots: list[_Slot], old: Saved, rest: int) -> Blocks:
        blocks = _split(self._additive, rest)
        if not (self._weighted or self._held_out):
            # A class that only a score has predicted has a code, and no name yet.
            unnamed = {label for name, label, _ in blocks if name.endswith("each/outcomes")}
            _to_confusion(blocks, slots, sorted({code for _, code in old["classes"]} | unnamed))
        _to_states(blocks, old["counts"], rest)
        for rung, floor in enumerate(self._floors if old["counts"]["cut"] else ()):
            blocks[f"gaps/{rung}/cut", 0, 0] = old["counts"]["cut"] / floor ** np.arange(5)
        return blocks | self._own


def _edge(error: float) -> int:
    """The number of an error's edge on the grid."""
    if error in (0, math.inf):
        return (error > 0) * (128 * _EDGES_AN_OCTAVE + 2)
    fraction, exponent = math.frexp(error)
    return 1 + round((exponent + 62 + 2 * fraction) * _EDGES_AN_OCTAVE)


def _split(cells: Blocks, rest: int) -> Blocks:
    """What the overall sums have beyond the segments' goes to the segment ``rest``."""
    blocks = {key: values for key, values in cells.items() if key[2] != _ALL}
    beyond = {key[:2]: values for key, values in cells.items() if key[2] == _ALL}
    for (name, label, _), values in blocks.items():
        beyond[name, label] = beyond[name, label] - values
    for (name, label), values in beyond.items():
        if name.endswith("/excess"):  # an infinite one hides the rest
            values = np.maximum(values, 0.0)
        if abs(values[0]) > 1e-9 or (abs(values) > 1e-6).any():
            blocks[name, label, rest] = blocks.get((name, label, rest), 0.0) + values
    return blocks


def _to_confusion(blocks: Blocks, slots: list[_Slot], classes: list[int]) -> None:
    """Replace each rate's misses and hits by a matrix that gives the same for all those rates."""
    segments = sorted({segment for _, _, segment in blocks})
    for kind in "0", "each":
        rates = [s.name.split("/")[0] for s in slots if s.kind == "rate" and s.name.endswith(kind)]
        for segment in segments if rates else ():
            lines = {
                label: {
                    r: blocks.pop((f"{r}/{kind}/outcomes", label, segment), _NONE) for r in rates
                }
                for label in (classes if kind == "each" else [0])
            }
            if kind == "0":
                blocks["confusion/0", 0, segment] = np.array(_matrix(lines[0], None))
            else:
                blocks |= dict(_matrices(lines, segment))


def _matrix(lines: Mapping[str, Floats], positives: float | None) -> list[float]:
    """TN, FP, FN and TP. What no rate tells is never read."""
    hits = next((lines[rate][1] for rate in ("recall", "precision", "f1") if rate in lines), 0.0)
    missed = None if positives is None else positives - hits
    if "recall" in lines:
        missed = lines["recall"][0]
    false = lines["fpr"][1] if "fpr" in lines else 0.0
    if "precision" in lines:
        false = lines["precision"][0]
    elif "f1" in lines and missed is not None:
        false = lines["f1"][0] - missed
    if missed is None:
        missed = lines["f1"][0] - false if "f1" in lines else 0.0
    return [lines["fpr"][0] if "fpr" in lines else 0.0, false, missed, hits]


def _matrices(
    lines: Mapping[int, Mapping[str, Floats]], segment: int
) -> Iterator[tuple[Key, Floats]]:
    """For every class. A failed prediction was a false positive of the others for fpr alone."""
    negatives = {label: own["fpr"].sum() for label, own in lines.items() if "fpr" in own}
    rows = sum(negatives.values()) / max(len(negatives) - 1, 1)
    matrices = {
        label: _matrix(own, rows - negatives[label] if negatives else None)
        for label, own in lines.items()
    }
    others_failed = {label: lines[label]["fpr"][1] - matrices[label][1] for label in negatives}
    failed = max(others_failed.values(), default=0.0)
    yield ("confusion/all", 0, segment), np.array([rows, failed])
    for label, (_, false, missed, hits) in matrices.items():
        own = np.array([missed, hits, false, failed - others_failed.get(label, 0.0)])
        if own.any():
            yield ("confusion/each", label, segment), own


def _to_states(blocks: Blocks, counts: Saved, rest: int) -> None:
    """Only ROC AUC and quantiles need the rows' states by segment, and those kept them."""
    left = np.array([0.0, counts["unlabelled"], counts["unknown"], 0, 0])
    left[0] = counts["rows"] - left.sum()
    states: dict[int, Floats] = defaultdict(lambda: np.zeros(len(left)))
    for name, label, segment in list(blocks):
        if name in ("rows ranked", "rows unknown"):
            states[segment][0 if name == "rows ranked" else 2] = blocks.pop((name, label, segment))[
                0
            ]
    if any(state[0] for state in states.values()):
        for (name, _, segment), values in blocks.items():
            states[segment][2] += values[0] * (name in ("gaps/0/answered", "gaps/0/blank"))
    states[rest] += np.maximum(left - sum(states.values()), 0.0)
    failed = counts["no_prediction"]
    for at in 0, 1:  # the labelled rows first, and then those that drew no label
        for state in states.values():
            state[at + 3] = min(failed, state[at])
            state[at] -= state[at + 3]
            failed -= state[at + 3]
    blocks |= {("states", 0, segment): state for segment, state in states.items()}
