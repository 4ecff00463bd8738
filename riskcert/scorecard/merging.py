"""The sums of several cards as one. The result shows only bounds that hold in any order."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from riskcert.judging import Account, Caveat, Kind
from riskcert.scorecard import gaps
from riskcert.scorecard.histograms import Scores
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.names import MISSING, OTHER, Names
from riskcert.scorecard.recent import Latest, Window
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.saving import dump_settings
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.sums import ROWS_CELL, Increment
from riskcert.scorecard.tally import Tally


def common_settings(parts: Sequence[Settings]) -> Settings:
    """The parts' options, which must agree. What they say of their rows need not."""
    least = {
        "frozen": "model" if any(part.frozen == "model" for part in parts) else parts[0].frozen,
        "any_order": any(part.any_order for part in parts),
        # A part that is out of order adds no checkpoints, and takes none from the others.
        "in_time_order": any(part.in_time_order for part in parts),
    }
    described = [
        dump_settings(part, [])
        | {name: getattr(part, name) for name in ("positive", "classes", "segments", "window")}
        | least
        | {"frozen": bool(part.frozen)}
        for part in parts
    ]
    for number, each in enumerate(described, 1):
        if each["held_out"]:
            raise ValueError(
                f"Part {number} is a held-out card, whose bounds are for its own rows alone. Join "
                "the held-out sets and score them together."
            )
        for name, value in each.items():
            if value != described[0][name]:
                raise ValueError(
                    f"Parts 1 and {number} have different settings: {name} is "
                    f"{described[0][name]!r} in one and {value!r} in the other."
                )
    return dataclasses.replace(parts[0], **least)  # type: ignore[arg-type]


def check_disjoint(runs: Iterable[frozenset[str]]) -> None:
    """Refuse parts that hold rows of the same run."""
    owners: dict[str, int] = {}
    for number, own in enumerate(runs, 1):
        for run in own:
            if owners.setdefault(run, number) != number:
                raise ValueError(
                    f"Parts {owners[run]} and {number} have rows in common: one is a copy, an "
                    "earlier save or a merge of the other. Pass each run's latest save only."
                )


def cuts(accounts: Sequence[Account]) -> list[float | None]:
    """For each part that ended just before a pending row: that row's probability, if known."""
    return [
        account.next_pending and account.next_pending[0]
        for account in accounts
        if account.is_waiting and not account.has(Kind.MERGE)
    ]


def notes(parts: Sequence[Mapping[str, str]]) -> dict[str, str]:
    said: dict[str, dict[str, None]] = {}
    for part in parts:
        for topic, sentence in part.items():
            said.setdefault(topic, {})[sentence] = None
    return {topic: " ".join(list(sentences)[:3]) for topic, sentences in said.items()}


def caveat(whole: Tally, parts: int) -> Caveat:
    left_out = ["their histories"]
    if whole.window is not None and not whole.window.is_timed:
        left_out.append("their windows of rows")
    if whole.watch is not None:
        left_out.append("the bets of alarms that have not fired")
    if whole.names.left_out:
        left_out.append("the segments that were pooled in any of them, or are past the limit")
    text = (
        f"Merged from {parts:,} parts, assumed to be chosen without regard to their results. "
        f"Left out: {'; '.join(left_out)}."
    )
    return Caveat(Kind.MERGE, text, "scorecard")


def merged(layout: Layout, parts: Sequence[Tally], cut: Sequence[float | None]) -> Tally:
    """Add up ``parts``, which this may change, and a row for each probability in ``cut``."""
    whole = Tally(layout)
    whole.learn(_names(layout.settings, parts))
    state = whole.state
    state.any_order = True
    state.halvings = max(part.state.halvings for part in parts)
    chances = [layout.settings.floors[-1] if chance is None else chance for chance in cut]
    state.least_probability = min([part.state.least_probability for part in parts] + chances)
    timed = [part for part in parts if part.times]
    whole.times = max(timed, key=lambda part: part.time).times if timed else ()

    checkpoints = []
    for part in parts:
        while part.state.halvings < state.halvings:
            part.halve()
        moved = _add(whole, part)
        if part.latest is not None:
            part.latest.thin(part.n)
            checkpoints.append((part.latest.changed(moved), part.time))
        if whole.window is not None and part.window is not None and part.window.is_timed:
            _add_window(whole.window, part.window.changed(moved))
        if whole.watch is not None and part.watch is not None:
            whole.watch.fired = part.watch.fired | whole.watch.fired
    if whole.latest is not None:
        whole.latest = Latest.of_parts(checkpoints)

    terms = [term for chance in cut for term in layout.gaps.cut_terms(state.table, chance)]
    state.table.add(Increment.of_row(terms))
    if whole.window is not None and whole.window.buckets:
        present = whole.window.buckets.get(whole.window.hops(0, whole.time))
        if present is not None:
            present.add(Increment.of_row(terms))
    if layout.ranking is not None and not state.deals_pairs:
        layout.ranking.deal(state)
    state.corrections = sum(part.state.corrections for part in parts)
    return whole


def average(whole: Tally, parts: int) -> None:
    """Leave the sums of an average part: a group may have a first row in every one."""
    table = whole.state.table
    table.values /= parts
    # The rows in each state stay whole, and no other count is above their sum.
    for start, block, _, _ in table.blocks():
        if block == gaps.STATES:
            cells = slice(start, start + block.counts)
            table.values[cells] = np.ceil(table.values[cells])
    table.values[ROWS_CELL] = table.read(gaps.STATES, 0, ALL).sum()


def _names(settings: Settings, parts: Sequence[Tally]) -> Names:
    names = Names(settings)
    has_segments = any(part.names.segments for part in parts)
    for part in parts:
        for label in part.names.classes:
            names.add_class(label)
        names.labels |= {label: names.classes[label] for label in part.names.labels}
        names.predictions |= {label: names.classes[label] for label in part.names.predictions}
        for segment in _segments(part) if has_segments else ():
            names.add_segment(segment)
    names.unordered_classes = len(names.classes)
    names.unordered_segments = len(names.segments)
    if settings.segments is None and OTHER in names.segments:
        # A part's pool may hold rows of any segment that it does not name, and pools do not add up.
        whole = set(names.segments) - {OTHER}
        for part in parts:
            if OTHER in part.names.segments:
                whole &= set(part.names.whole_segments())
        names.left_out = frozenset(c for name, c in names.segments.items() if name not in whole)
    return names


def _segments(part: Tally) -> list[object]:
    """By code. If it has none, its rows are in the missing segment of any merge that has some."""
    return list(part.names.segments) or [MISSING] * bool(part.n)


def _add(whole: Tally, part: Tally) -> Callable[[Increment], Increment]:
    """Add the part's sums, and give the function that moves an increment to the whole's cells."""
    names, table = whole.names, whole.state.table
    labels = {code: names.classes[label] for label, code in part.names.classes.items()}
    segments = [names.segments.get(names.segment_name(name), 0) for name in _segments(part)] or [0]
    cells = np.zeros(part.state.table.width, np.intp)
    for start, block, label, segment in part.state.table.blocks():
        size = len(block.powers)
        label = labels.get(label, label) if block.by_class else label
        segment = segments[segment] if block.by_segment else 0
        cells[start : start + size] = table.cell(block, label, segment) + np.arange(size)
    table.add(Increment(cells, part.state.table.values[: len(cells)]))

    scores = whole.state.scores.sorted()
    for segment, own in part.state.scores.sorted().items():
        targets = [ALL if segment == ALL else segments[segment]]
        if names.segments and not part.names.segments and whole.layout.ranking is not None:
            targets.append(segments[0])
        for target in targets:
            scores[target] = scores.get(target, Scores()).plus(own)
    return lambda increment: increment._replace(cells=cells[increment.cells])


def _add_window(whole: Window, part: Window) -> None:
    origins = [origin for origin in (whole.origin, part.origin) if origin is not None]
    whole.origin = min(origins, default=None)
    for hop, bucket in part.buckets.items():
        if whole.buckets.setdefault(hop, bucket) is not bucket:
            whole.buckets[hop].absorb(bucket)
    whole.buckets = dict(sorted(whole.buckets.items()))
