"""Which metric, classes and segments a condition is about."""

import difflib
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from riskcert.losses import Loss
from riskcert.metrics import Measure
from riskcert.metrics.standard import Quantile
from riskcert.scorecard.layout import Entry, Layout
from riskcert.scorecard.names import Coded, Names
from riskcert.scorecard.plain import dump_metric
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.verdict import Condition, parse


class Place(NamedTuple):
    """A line of the card. A class or a segment of None means all of them."""

    entry: Entry
    label: Hashable = None
    segment: Hashable = None


def metric_name(layout: Layout, key: Any) -> str:
    """The name on the card of a metric that is given by name, or as its object."""
    metrics = layout.settings.metrics
    if isinstance(key, str):
        if key in layout.overall or key in layout.by_class:
            return key
        for name, metric in metrics.items():
            if key == getattr(getattr(metric, "loss", None), "name", None):
                return name
    elif isinstance(key, Measure | Loss) or type(key).__module__.startswith("river"):
        asked = Settings.of(key, positive=layout.settings.positive, frozen=True).metrics
        for name, metric in metrics.items():
            if [dump_metric(metric)] == list(map(dump_metric, asked.values())):
                return name
    names = list(dict.fromkeys((*layout.overall, *layout.by_class)))
    close = difflib.get_close_matches(str(key), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise KeyError(f"This card has no metric {key!r}; it has {', '.join(names)}.{hint}")


def entry_of(layout: Layout, condition: Condition) -> Entry:
    return layout.overall.get(condition.metric) or layout.by_class[condition.metric]


def tolerance(layout: Layout, condition: Condition) -> float:
    """The mean loss, from 0 to 1, at which the condition just holds."""
    metric = entry_of(layout, condition).metric
    mean = 1 - metric.q if isinstance(metric, Quantile) else metric.to_mean(condition.target)
    return 1 - mean if condition.requirement.is_floor else mean


def conditions(layout: Layout, given: Iterable[Any]) -> list[Condition]:
    """Parse conditions, and refuse those that this card cannot decide or would meet at once."""
    found: list[Condition] = []
    for item in given:
        if isinstance(item, Condition | str):
            parsed = parse(item) if isinstance(item, str) else [item]
            found += (_checked(layout, condition) for condition in parsed)
        elif isinstance(item, list | tuple):
            found += conditions(layout, item)
        else:
            raise TypeError(f'A condition is text such as "recall >= 0.8"; got {item!r}.')
    if not found:
        raise ValueError('Give at least one condition, such as "recall >= 0.8".')
    return found


def _checked(layout: Layout, condition: Condition) -> Condition:
    try:
        condition = condition._replace(metric=metric_name(layout, condition.metric))
    except KeyError as error:
        raise ValueError(error.args[0]) from None
    low, high = entry_of(layout, condition).metric.range
    if not low <= condition.target <= high:
        raise ValueError(
            f"The target of {condition.text!r} is outside the range of {condition.metric}, which "
            f"is from {low:g} to {high:g}."
        )
    return condition


def places(layout: Layout, names: Names, condition: Condition) -> list[Place]:
    """The lines that a condition names. One with only lines by class is about each class."""
    name = condition.metric
    found = []
    for label, segment in _within(names, condition.within, name in layout.by_class):
        if label is None and name in layout.overall:
            found.append(Place(layout.overall[name], None, segment))
        else:
            labels = list(names.classes) if label is None else [label]
            found += (Place(layout.by_class[name], each, segment) for each in labels)
    return found


def _within(names: Names, text: str | None, by_class: bool) -> list[tuple[Hashable, Hashable]]:
    """Every class and segment that ``text`` can mean: a segment, a class, or "class, segment"."""
    if text is None:
        return [(None, None)]
    found: list[tuple[Hashable, Hashable]] = [(None, s) for s in _named(text, names.segments)]
    if by_class:
        found += [(label, None) for label in _named(text, names.classes)]
        first, _, rest = (part.strip() for part in text.partition(","))
        if rest and not found:
            segments = _named(rest, names.segments) or [rest]
            found = [(c, s) for c in _named(first, names.classes) for s in segments]
    return found or [(None, text)]


def _named(text: str, names: Coded) -> list[Hashable]:
    """The classes or segments that are written as ``text``; a tuple also as its parts."""
    if text in names:
        return [text]
    parts = tuple(part.strip() for part in text.split(","))
    return [
        name
        for name in names
        if str(name) == text or (isinstance(name, tuple) and tuple(map(str, name)) == parts)
    ]
