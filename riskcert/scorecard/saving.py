"""The saved form of a card's parts, which JSON and pickle share. docs/scorecard.md describes it."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import numpy as np

from riskcert._numeric import Floats
from riskcert.metrics import Measure
from riskcert.scorecard import gaps, plain
from riskcert.scorecard.alarms import Alarm, Watch, moment
from riskcert.scorecard.columns import Codes
from riskcert.scorecard.histograms import EXACT, Histogram, Scores
from riskcert.scorecard.history import History, Record, recorded
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.margins import MOST_HALVINGS
from riskcert.scorecard.names import Names
from riskcert.scorecard.recent import Bucket, Latest
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import MAX_CLASSES, Settings
from riskcert.scorecard.statistic import Estimate, State
from riskcert.scorecard.sums import ROWS_CELL, Increment
from riskcert.scorecard.tally import Tally
from riskcert.storage import opened, require

METHOD = 2
"""Names the guesses, bets, grids and shares. A saved card is only valid with the same ones."""

Others = list[Any] | None
Saved = Mapping[str, Any]

_LABELS = "positive", "classes", "segments"


def dump_settings(settings: Settings, others: Others) -> dict[str, Any]:
    fields = {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}
    fields["metrics"] = [[name, plain.dump_metric(m)] for name, m in settings.metrics.items()]
    fields["watch"] = list(settings.watch)
    for name in _LABELS:
        fields[name] = plain.dump_label(fields[name], others)
    if isinstance(settings.window, timedelta):
        fields["window"] = {"seconds": settings.window.total_seconds()}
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
    for name in _LABELS:
        fields[name] = plain.load_label(fields[name], others)
    if isinstance(fields["window"], Mapping):
        fields["window"] = timedelta(seconds=fields["window"]["seconds"])
    return Settings.of(metrics, **fields)


def _whole(values: Iterable[Any]) -> bool:
    return all(type(value) is int and value >= 0 for value in values)


def _floats(saved: Any) -> Floats:
    return np.array([float(value) for value in saved])


def dump_tally(tally: Tally, others: Others) -> dict[str, Any]:
    saved = _dump_names(tally.names, others) | _dump_state(tally.state)
    saved["times"] = list(tally.times)
    # Loading lays the blocks end to end, without any gap that an interrupt has left.
    is_used = np.arange(tally.state.table.width) == ROWS_CELL
    for start, block, _, _ in tally.state.table.blocks():
        is_used[start : start + len(block.powers)] = True
    cells = is_used.cumsum() - 1
    if tally.latest is not None:
        tally.latest.thin(tally.n)
        chains = tally.latest.own, *tally.latest.merged
        saved["latest"] = [[_dump_bucket(bucket, cells) for bucket in chain] for chain in chains]
    if tally.window is not None:
        hops = [[hop, _dump_bucket(bucket, cells)] for hop, bucket in tally.window.buckets.items()]
        saved["window"] = {"origin": tally.window.origin, "hops": hops}
    if tally.watch is not None:
        saved["watch"] = _dump_watch(tally.watch, others)
    return saved


def load_tally(saved: Saved, layout: Layout, others: list[Any]) -> Tally:
    tally = Tally(layout)
    tally.learn(_load_names(saved, layout.settings, others))
    _load_state(saved, tally)
    tally.times = tuple(_floats(saved["times"]).tolist())
    width = tally.state.table.width
    if tally.latest is not None:
        own, *merged = ([_load_bucket(b, width) for b in chain] for chain in saved["latest"])
        tally.latest = Latest(own, merged)
    if tally.window is not None:
        origin, hops = saved["window"]["origin"], saved["window"]["hops"]
        tally.window.origin = None if origin is None else int(origin)
        tally.window.buckets = {int(hop): _load_bucket(bucket, width) for hop, bucket in hops}
    if tally.watch is not None:
        _load_watch(saved["watch"], tally.watch, others)
    return tally


def _dump_names(names: Names, others: Others) -> dict[str, Any]:
    return {
        "classes": [[plain.dump_label(c, others), code] for c, code in names.classes.items()],
        "labels": list(names.labels.values()),
        "predictions": list(names.predictions.values()),
        "segments": [plain.dump_label(segment, others) for segment in names.segments],
        "left_out": sorted(names.left_out),
        "unordered": [names.unordered_classes, names.unordered_segments],
    }


def _load_names(saved: Saved, settings: Settings, others: list[Any]) -> Names:
    names = Names(settings)
    for label, code in saved["classes"]:
        require(names.add_class(plain.load_label(label, others)) == code, "a class is out of order")
    by_code = {code: label for label, code in names.classes.items()}
    names.labels = {by_code[code]: code for code in saved["labels"]}
    names.predictions = {by_code[code]: code for code in saved["predictions"]}
    segments = [plain.load_label(segment, others) for segment in saved["segments"]]
    names.segments = {segment: code for code, segment in enumerate(segments)}
    require(len(names.segments) == len(segments), "a segment is there twice")
    require(_whole([*saved["left_out"], *saved["unordered"]]), "a count is not a count")
    names.left_out = frozenset(saved["left_out"])
    names.unordered_classes, names.unordered_segments = saved["unordered"]
    return names


def _dump_state(state: State) -> dict[str, Any]:
    values = state.table.values
    # In the order of their cells, so that loading gives each the cells that the buckets name.
    blocks = [
        [block.name, label, segment, plain.dump_figures(values[start : start + len(block.powers)])]
        for start, block, label, segment in sorted(state.table.blocks())
    ]
    return {
        "rows": int(values[ROWS_CELL]),
        "blocks": blocks,
        "block_count": len(blocks),
        "any_order": state.any_order,
        "halvings": state.halvings,
        "corrections": state.corrections,
        "least_probability": state.least_probability,
        "scores": [
            [at, s.bits, plain.dump_figures(s[:4])] for at, s in state.scores.sorted().items()
        ],
        "open_blocks": [[at, plain.dump_figures(pair)] for at, pair in state.open_blocks.items()],
        "errors": [[at, plain.dump_figures(errors)] for at, errors in state.errors.items()],
        "intervals": {
            name: [[*key, plain.dump_figures(estimate[:4])] for key, estimate in own.items()]
            for name, own in state.intervals.items()
        },
    }


def _load_state(saved: Saved, tally: Tally) -> None:
    state, table = tally.state, tally.state.table
    counts = saved["rows"], saved["halvings"], saved["corrections"]
    require(_whole(counts) and saved["halvings"] <= MOST_HALVINGS, "a count is not a count")
    table.values[ROWS_CELL], state.halvings, state.corrections = counts
    state.any_order = bool(saved["any_order"])
    state.least_probability = float(saved["least_probability"])
    require(tally.settings.floors[-1] <= state.least_probability <= 1, "a probability is wrong")
    _load_blocks(saved["blocks"], tally)
    require(len(saved["blocks"]) == saved["block_count"], "some of its sums are missing")
    require(sum(gaps.counts(table)[:3]) == tally.n, "the counts disagree")

    for segment, bits, histograms in saved["scores"]:
        require(bits in range(1, EXACT + 1) and len(histograms) == 4, "its scores have no grid")
        state.scores.sorted()[int(segment)] = Scores._make(
            [*map(_load_histogram, histograms), bits]
        )
    for segment, (positives, negatives) in saved["open_blocks"]:
        state.open_blocks[int(segment)] = _floats(positives).tolist(), _floats(negatives).tolist()
    state.errors = {int(segment): _load_histogram(errors) for segment, errors in saved["errors"]}
    for name, lines in saved["intervals"].items():
        own = {(label, at): Estimate(*_floats(figures).tolist()) for label, at, figures in lines}
        require(
            all(0 <= e.lower <= e.value <= e.upper <= 1 for e in own.values()), "a bound is wrong"
        )
        state.intervals[name] = own


def _load_blocks(saved: Iterable[Any], tally: Tally) -> None:
    names, table = tally.names, tally.state.table
    blocks = {block.name: block for source in tally.layout.sources for block in source.blocks}
    for name, label, segment, figures in saved:
        block, values = blocks[name], _floats(figures)
        require(_whole([label, segment]) and len(values) == len(block.powers), "a block is ragged")
        known = label <= MAX_CLASSES and segment < max(len(names.segments), 1)
        require(known, "a block is of no class or segment")
        require(block.is_sound(values, tally.n), f"the sums of {name} are out of range")
        cell = table.cell(block, label, segment)
        table.values[cell : cell + len(values)] = values


def _load_histogram(saved: Any) -> Histogram:
    values, counts = map(_floats, saved)
    require(values.shape == counts.shape, "a histogram is ragged")
    require((values[1:] > values[:-1]).all(), "a histogram is out of order")
    require((counts >= 1).all() and np.isfinite(counts).all(), "a histogram has a bad count")
    return Histogram(values, counts)


def _dump_bucket(bucket: Bucket, numbers: Codes) -> list[Any]:
    cells, amounts = bucket.total()
    return [
        bucket.start,
        plain.dump_figures(bucket.time),
        numbers[cells].tolist(),
        plain.dump_figures(amounts),
    ]


def _load_bucket(saved: Any, width: int) -> Bucket:
    start, time, cells, amounts = saved
    require(_whole([start, *cells]) and max(cells, default=0) < width, "a bucket names no cell")
    require(len(cells) == len(amounts), "a bucket is ragged")
    return Bucket(start, float(time), [Increment(np.array(cells, np.intp), _floats(amounts))])


def _dump_watch(watch: Watch, others: Others) -> dict[str, Any]:
    fired = [
        {name: plain.dump_label(value, others) for name, value in alarm._asdict().items()}
        | {"time": alarm.time and alarm.time.timestamp()}
        for alarm in watch.fired.values()
    ]
    bets = [[*key, list(own)] for key, own in watch.bets.items()]
    return {"price": watch.price, "bets": bets, "fired": fired}


def _load_watch(saved: Saved, watch: Watch, others: list[Any]) -> None:
    watch.price = float(saved["price"])
    for number, label, segment, (fired, steps, *wealth) in saved["bets"]:
        require(_whole([number, label - ALL, segment - ALL, fired, steps]), "a bet is of no line")
        watch.bets[number, label, segment] = fired, steps, *_floats(wealth).tolist()
    for fields in saved["fired"]:
        alarm = Alarm(**{name: plain.load_label(value, others) for name, value in fields.items()})
        require(
            _whole([alarm.row]) and isinstance(alarm.metric, str), "an alarm has no line or row"
        )
        watch.note(alarm._replace(time=None if fields["time"] is None else moment(fields["time"])))


def dump_history(history: History, others: Others) -> dict[str, Any]:
    return {
        "places": [[plain.dump_label(name, others) for name in place] for place in history.places],
        "records": [
            [
                *record[:3],
                record.places.tolist(),
                *plain.dump_figures([record.figures, record.time]),
            ]
            for record in history.records
        ],
    }


def load_history(saved: Saved, others: list[Any], tally: Tally) -> History:
    history = History()
    for index, (metric, *names) in enumerate(saved["places"]):
        label, segment = (plain.load_label(name, others) for name in names)
        history.places[metric, label, segment] = index
    width = len(recorded(tally.window is not None))
    last = 0
    for step, pending, is_whole, places, figures, time in saved["records"]:
        require(_whole([step, pending]) and last < step <= tally.n, "the history is out of order")
        places = np.array(places, np.intp)
        figures = np.array(figures, float).reshape(-1, width)
        known = ((places >= 0) & (places < len(history.places))).all()
        require(known and len(places) == len(figures), "a record of the history is ragged")
        require(math.isfinite(figures[:, 3].sum()), "a record of the history has a bad count")
        history.records.append(Record(step, pending, bool(is_whole), places, figures, float(time)))
        last = step
    return history
