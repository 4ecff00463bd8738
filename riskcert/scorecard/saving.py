"""The saved form of a card's parts, which JSON and pickle share. docs/scorecard.md describes it."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from riskcert.metrics import Measure
from riskcert.scorecard import plain
from riskcert.scorecard.gauge import Estimate
from riskcert.scorecard.history import FIGURES, History, Record
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.margins import MOST_HALVINGS
from riskcert.scorecard.means import Mean
from riskcert.scorecard.names import Coded, Names
from riskcert.scorecard.rows import ALL, State
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.sheet import Counts, Sheet
from riskcert.storage import opened, require

METHOD = 1
"""Names the guesses, bets, grids and shares. A saved card is only valid with the same ones."""

Others = list[Any] | None


def dump_settings(settings: Settings, others: Others) -> dict[str, Any]:
    fields = {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}
    fields["metrics"] = [[name, plain.dump_metric(m)] for name, m in settings.metrics.items()]
    for name in "positive", "classes", "segments":
        fields[name] = plain.dump_label(fields[name], others)
    return fields


@contextmanager
def reading(saved: Any) -> Iterator[Mapping[str, Any]]:
    """`opened`, where a value that its own check refuses is damage too."""
    with opened("scorecard", saved) as data:
        try:
            require(data["method"] == METHOD, "its bounds are of another method")
            yield data
        except ValueError as error:
            require(False, str(error).rstrip("."))


def own_metrics(saved: Any, given: Mapping[str, Measure]) -> dict[str, Measure]:
    """The metrics in ``given``, whose code a save does not hold, under their saved names."""
    with reading(saved) as data:
        described = dict(data["settings"]["metrics"])
    found: dict[str, Measure] = {}
    for name, metric in given.items():
        names = [key for key, value in described.items() if value == plain.dump_metric(metric)]
        if not names:
            raise ValueError(f"The metric {name!r} is not one that this scorecard was saved with.")
        found |= dict.fromkeys([name] if name in names else names, metric)
    return found


def load_settings(
    saved: Mapping[str, Any], others: list[Any], own: Mapping[str, Measure]
) -> Settings:
    fields = dict(saved)
    metrics = {name: own.get(name) or plain.load_metric(m) for name, m in fields.pop("metrics")}
    for name in "positive", "classes", "segments":
        fields[name] = plain.load_label(fields[name], others)
    return Settings.of(metrics, **fields)


def dump_sheet(sheet: Sheet, others: Others) -> dict[str, Any]:
    cells = [[*key, plain.dump_figures(cell)] for key, cell in sheet.cells()]
    return {
        "cells": cells,
        "cell_count": len(cells),
        "counts": sheet.counts._asdict(),
        "halvings": sheet.state["halvings"],
        "left_out": sorted(sheet.state["left_out"]),
        "classes": [[plain.dump_label(c, others), code] for c, code in sheet.names.classes.items()],
        "segments": [plain.dump_label(segment, others) for segment in sheet.names.segments],
    }


def _whole(values: Iterable[Any]) -> bool:
    return all(type(value) is int and value >= 0 for value in values)


def _load_names(saved: Mapping[str, Any], settings: Settings, others: list[Any]) -> Names:
    names = Names(settings)
    for label, code in saved["classes"]:
        label = plain.load_label(label, others)
        new: Coded = {}
        require(settings.classes is None or label in names.classes, "a class is not listed")
        require(names.class_code(label, new) == code, "the classes are out of order")
        names.classes.update(new)
    segments = [plain.load_label(segment, others) for segment in saved["segments"]]
    names.segments = {segment: code for code, segment in enumerate(segments)}
    require(len(names.segments) == len(segments), "a segment is there twice")
    return names


def load_sheet(saved: Mapping[str, Any], layout: Layout, others: list[Any]) -> Sheet:
    names = _load_names(saved, layout.settings, others)
    counts = Counts._make(saved["counts"][name] for name in Counts._fields)
    require(_whole([*counts, saved["halvings"], *saved["left_out"]]), "a count is not a count")
    require(
        max(counts[:-1]) == counts.rows and saved["halvings"] <= MOST_HALVINGS,
        "the counts disagree",
    )
    state: State = {
        "counts": counts,
        "halvings": saved["halvings"],
        "left_out": frozenset(saved["left_out"]),
    }
    for slot, part, label, segment, fields in saved["cells"]:
        require(_whole([slot, part, label - ALL, segment - ALL]), "a cell's key is not valid")
        known = label <= max(len(names.classes), 1) and segment < len(names.segments)
        require(known, "a cell is of an unknown class or segment")
        gauge = layout.gauges[slot]
        if layout.settings.held_out and isinstance(gauge, Mean):
            cell = Estimate(*map(float, fields))
            require(0 <= cell.lower <= cell.value <= cell.upper <= 1, "a bound is out of range")
        else:
            cell = gauge.restored(fields)
        if isinstance(gauge, Mean):
            rows = cell[3 if layout.settings.held_out else 0]
            require(rows <= counts.rows, "a cell has more rows than the card")
        state[slot, part, label, segment] = cell
    require(len(saved["cells"]) == saved["cell_count"], "some of its sums are missing")
    return Sheet(layout, names, state)


def dump_history(history: History, others: Others) -> dict[str, Any]:
    return {
        "places": [[plain.dump_label(name, others) for name in place] for place in history.places],
        "records": [
            [
                record.step,
                record.pending,
                record.is_whole,
                record.places.tolist(),
                plain.dump_figures(record.figures),
            ]
            for record in history.records
        ],
    }


def load_history(saved: Mapping[str, Any], others: list[Any], rows: int) -> History:
    history, last = History(), 0
    for index, (metric, *names) in enumerate(saved["places"]):
        label, segment = (plain.load_label(name, others) for name in names)
        history.places[metric, label, segment] = index
    for step, pending, is_whole, places, figures in saved["records"]:
        require(_whole([step, pending]) and last < step <= rows, "the history is out of order")
        places = np.array(places, np.intp)
        figures = np.array(figures, float).reshape(-1, len(FIGURES))
        known = ((places >= 0) & (places < len(history.places))).all()
        require(known and len(places) == len(figures), "a record of the history is ragged")
        require(math.isfinite(figures[:, 3].sum()), "a record of the history has a bad count")
        history.records.append(Record(last := step, pending, bool(is_whole), places, figures))
    return history
