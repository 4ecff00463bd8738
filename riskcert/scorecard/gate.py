"""Which lines a condition is about."""

import difflib
import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from riskcert.losses import Loss
from riskcert.metrics import Measure
from riskcert.metrics.catalogue import resolve
from riskcert.scorecard import lines
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.plain import dump_metric
from riskcert.scorecard.sheet import Sheet
from riskcert.scorecard.verdict import MET, UNDECIDED, Check, Condition, judge, named, parse


def metric_name(layout: Layout, key: Any) -> str:
    """The name on the card of a metric that is given by name, or as its object."""
    if isinstance(key, str):
        if key in layout.overall or key in layout.by_class:
            return key
        for name, metric in layout.settings.metrics.items():
            if key == getattr(getattr(metric, "loss", None), "name", None):
                return name
    elif isinstance(key, Measure | Loss) or type(key).__module__.startswith("river"):
        wanted = [dump_metric(metric) for metric in resolve(key).values()]
        for name, metric in layout.settings.metrics.items():
            if [dump_metric(metric)] == wanted:
                return name
    names = list(dict.fromkeys((*layout.overall, *layout.by_class)))
    close = difflib.get_close_matches(str(key), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise KeyError(f"This card has no metric {key!r}; it has {', '.join(names)}.{hint}")


def conditions(layout: Layout, given: Iterable[Any]) -> list[Condition]:
    """Parse conditions, and refuse those that this card cannot decide or would meet at once."""
    found: list[Condition] = []
    for item in given:
        if isinstance(item, list | tuple) and not isinstance(item, Condition):
            found += conditions(layout, item)
            continue
        if not isinstance(item, str | Condition):
            raise TypeError(f'A condition is text such as "recall >= 0.8"; got {item!r}.')
        for condition in parse(item) if isinstance(item, str) else (item,):
            try:
                name = metric_name(layout, condition.metric)
            except KeyError as error:
                raise ValueError(error.args[0]) from None
            low, high = (layout.overall.get(name) or layout.by_class[name]).metric.range
            if not low <= condition.target <= high:
                raise ValueError(
                    f"The target of {condition.text!r} is outside the range of {name}, which is "
                    f"from {low:g} to {high:g}."
                )
            found.append(condition if name == condition.metric else condition._replace(metric=name))
    if not found:
        raise ValueError('Give at least one condition, such as "recall >= 0.8".')
    return found


def _within(sheet: Sheet, name: str, text: str) -> list[tuple[Hashable, Hashable]]:
    """Every class and segment that ``text`` can mean: a segment, a class, or "class, segment"."""
    segments, classes = sheet.names.segments, sheet.names.classes
    found: list[tuple[Hashable, Hashable]] = [(None, s) for s in named(text, segments)]
    if name in sheet.layout.by_class:
        found += [(label, None) for label in named(text, classes)]
        label, _, segment = (part.strip() for part in text.partition(","))
        if segment and not found:
            found = [
                (c, s)
                for c in named(label, classes)
                for s in [*named(segment, segments)] or [segment]
            ]
    return found or [(None, text)]


def checks(
    sheet: Sheet,
    twins: Sequence[Sheet],
    condition: Condition,
    every_segment: bool,
    pending: int,
    doubt: str,
) -> Iterator[Check]:
    layout, name = sheet.layout, condition.metric
    asked = [(None, None)] if condition.within is None else _within(sheet, name, condition.within)
    for label, segment in asked:
        labels = [label]
        if label is None and name not in layout.overall:
            labels = list(sheet.names.classes) or ["any class"]
        spread = every_segment and segment is None
        for label in labels:
            entry = layout.overall[name] if label is None else layout.by_class[name]
            for place in (None, *sheet.segments()) if spread else (segment,):
                read = functools.partial(lines.read, sheet, twins, entry, label, place)
                check = judge(condition, read(), pending, functools.partial(read, pending))
                caveat = doubt or (_unseen(sheet) if spread and place is None else "")
                if caveat and check.status == MET:
                    check = check._replace(status=UNDECIDED, caveat=caveat)
                yield check


def _unseen(sheet: Sheet) -> str:
    """Why the card's segments are not all of its rows, if they are not."""
    if sheet.state["left_out"]:
        return "some segments were left out of a merge"
    return f"{sheet.counts.no_segment:,} rows have no segment" if sheet.counts.no_segment else ""
