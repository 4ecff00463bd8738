"""The saved form of a card's parts, which JSON and pickle share. docs/scorecard.md describes it."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from riskcert.metrics import Measure
from riskcert.scorecard import plain
from riskcert.scorecard.gauge import Estimate
from riskcert.scorecard.history import FIGURES, History, Record
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.means import Mean
from riskcert.scorecard.names import Names
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.sheet import Counts, Sheet
from riskcert.storage import require

METHOD = 1
"""Names the guesses, bets, grids and shares. A saved card is only valid with the same ones."""

Others = list[Any] | None


def dump_settings(settings: Settings, others: Others) -> dict[str, Any]:
    fields = {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}
    fields["metrics"] = [[name, plain.dump_metric(m)] for name, m in settings.metrics.items()]
    for name in "positive", "classes", "segments":
        fields[name] = plain.dump_label(fields[name], others)
    return fields


def load_settings(
    saved: Mapping[str, Any], others: list[Any], own: Mapping[str, Measure]
) -> Settings:
    """``own`` holds the user's metrics, whose code a save does not."""
    fields, metrics = dict(saved), {}
    for name, metric in fields.pop("metrics"):
        given = own.get(name) or next(
            (m for m in own.values() if plain.dump_metric(m) == metric), None
        )
        if given is not None and plain.dump_metric(given) != metric:
            raise ValueError(f"The metric {name!r} is not the one that this card was saved with.")
        metrics[name] = given or plain.load_metric(metric)
    for name in "positive", "classes", "segments":
        fields[name] = plain.load_label(fields[name], others)
    try:
        return Settings.of(metrics, **fields)
    except ValueError as error:
        require(False, f"its settings are not valid ({error})")
        raise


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
        label, new = plain.load_label(label, others), {}  # type: ignore[var-annotated]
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
    require(max(counts[:-1]) == counts.rows and saved["halvings"] < 22, "the counts disagree")
    state = {
        "counts": counts,
        "halvings": saved["halvings"],
        "left_out": frozenset(saved["left_out"]),
    }
    for slot, part, label, segment, fields in saved["cells"]:
        require(_whole([slot, part, label - ALL, segment - ALL]), "a cell's key is not valid")
        known = label <= max(len(names.classes), 1) and segment < len(names.segments)
        require(known, "a cell is of an unknown class or segment")
        gauge = layout.gauges[slot]
        try:
            if layout.settings.held_out and isinstance(gauge, Mean):
                cell = Estimate(*map(float, fields))
                require(0 <= cell.lower <= cell.value <= cell.upper <= 1, "a bound is out of range")
            else:
                cell = gauge.restored(fields)
        except ValueError as error:
            require(False, f"a cell is not made of numbers ({error})")
        if isinstance(gauge, Mean):
            rows = cell[3 if layout.settings.held_out else 0]
            require(rows <= counts.rows, "a cell has more rows than the card")
        state[slot, part, label, segment] = cell  # type: ignore[index]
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
