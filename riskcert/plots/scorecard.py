"""A scorecard's intervals: over time, and side by side for its segments.

A table here has one record for each line at each step. With a window it also has the columns
``recent_value`` and so on, with alarms ``alarm``, and with dates ``time``.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from riskcert.plots.style import (
    RED,
    add_legend,
    colour,
    frame,
    label_axes,
    label_dates,
    literal,
    mark_alarm,
    settled,
    span_the_run,
)
from riskcert.sinks.names import as_text
from riskcert.sinks.records import Table, pick

MOST_LINES = 31
"""In one panel of a forest plot."""
_MOST_CURVES = 8
_BELOW = colour(0)
_ABOVE = colour(1)
_UNDECIDED = "0.5"
_FIGURES = ("value", "lower", "upper")
_HUGE = 1e300  # JSON logs hold the largest float in place of infinity


class _Place(NamedTuple):
    metric: str
    label: str | None
    segment: str | None


def _places(table: Table) -> list[_Place]:
    return list(map(_Place, table["metric"], table["class"], table["segment"]))


def _metrics(table: Table) -> list[str]:
    return list(dict.fromkeys(table["metric"]))


def _name(place: _Place, with_metric: bool) -> list[str]:
    names = [literal(place.metric, 30)] if with_metric else []
    return names if place.label is None else [*names, f"class {literal(place.label, 24)}"]


def _axis_label(metrics: list[str]) -> str:
    return f"{literal(metrics[0]) if len(metrics) == 1 else 'value'}, with its interval"


def _has_fired(table: Table) -> Any:
    return table.get("alarm", np.zeros(len(table["n"]))) > 0


def _limits(table: Table) -> tuple[float, float]:
    """A range for the finite values. An interval with no end runs past it."""
    names = [*_FIGURES, *(f"recent_{name}" for name in _FIGURES)]
    values = np.concatenate([table[name] for name in names if name in table])
    finite = values[np.abs(values) < _HUGE]
    if not len(finite):
        finite = np.array([0.0, 1.0])
    room = 0.06 * (np.ptp(finite) or abs(finite.max()) or 1)
    return finite.min() - room, finite.max() + room


def _overall(table: Table) -> Any:
    """For each line of one step, the value of its metric and class over all segments."""
    values = dict(zip(_places(table), table["value"], strict=True))
    overall = (place._replace(segment=None) for place in _places(table))
    return np.array([values.get(place, math.nan) for place in overall])


def _outliers(table: Table, count: int) -> list[int]:
    """Each metric's own line, those with an alarm, and then those furthest from the usual value.

    A segment is held against its overall line, and a class against the middle class.
    """
    is_class = np.not_equal(table["class"], np.array(None))
    is_segment = np.not_equal(table["segment"], np.array(None))
    usual = _overall(table)
    stands_alone = is_class & (~is_segment | np.isnan(usual)) & ~np.isnan(table["value"])
    for metric in set(table["metric"][stands_alone]):
        classes = stands_alone & (table["metric"] == metric)
        usual[classes] = np.median(table["value"][classes])
    gaps = np.fmax(table["lower"] - usual, usual - table["upper"])
    if "recent_value" in table:
        gaps = np.fmax(gaps, np.fmax(table["recent_lower"] - usual, usual - table["recent_upper"]))
    gaps = np.nan_to_num(gaps, nan=-math.inf)
    return list(np.lexsort((-gaps, ~_has_fired(table), is_segment | is_class))[:count])


def _set_notes(ax: Axes, notes: list[str], shown: int, lines: int) -> None:
    if shown < lines:
        notes = [*notes, f"the {shown} of {lines:,} lines that stand out most"]
    ax.set_title("\n".join(notes), loc="left", fontsize="small")


def _draw_band(ax: Axes, x: Any, line: Table, prefix: str, **style: Any) -> None:
    """A line's value and its interval. Ends at infinity are cut far outside the axes."""
    low, high = ax.get_ylim()
    far = 1000 * (high - low)
    lower, upper = (line[prefix + end].clip(low - far, high + far) for end in ("lower", "upper"))
    is_lone = len(x) == 1
    ax.plot(x, line[f"{prefix}value"], marker="o" if is_lone else None, **style)
    ax.fill_between(x, lower, upper, color=style["color"], alpha=0.2, linewidth=2 * is_lone)


def _first_alarm(place: _Place, line: Table, alarms: Sequence[Any]) -> tuple[Any, Any] | None:
    """The row and the time of a line's alarm. A table gives only the first record after it."""
    for alarm in alarms:
        names = as_text([alarm.label]) + as_text([alarm.segment])
        if place == (alarm.metric, *names) and (alarm.time or "time" not in line):
            return alarm.row, alarm.time and np.datetime64(alarm.time.replace(tzinfo=None))
    for at in np.flatnonzero(_has_fired(line)):
        return line["step"][at], line["time"][at] if "time" in line else None
    return None


def draw_over_time(ax: Axes, table: Table, alarms: Sequence[Any] = ()) -> None:
    """The lines of one segment, or the overall ones; by date if every record has one."""
    records: dict[_Place, list[int]] = {}
    for at, place in enumerate(_places(table)):
        records.setdefault(place, []).append(at)
    places = list(records)
    metrics = _metrics(table)
    latest = pick(table, [records[place][-1] for place in places])
    latest["segment"] = np.full(len(places), None)  # here, the segment is the whole
    shown = [places[at] for at in sorted(_outliers(latest, max(_MOST_CURVES, len(metrics))))]

    drawn = pick(table, np.sort(np.concatenate([records[place] for place in shown])))
    ax.set_ylim(_limits(pick(drawn, settled(drawn["step"]))))
    is_dated = "time" in table and not np.isnat(table["time"]).any() and np.ptp(table["time"]) > 0
    for index, place in enumerate(shown):
        line = pick(table, records[place])
        x = line["time" if is_dated else "step"]
        name = ", ".join(_name(place, with_metric=len(metrics) > 1 or place.label is None))
        _draw_band(ax, x, line, "", color=colour(index), label=name)
        if "recent_value" in line:
            # Beside one line, the window can have a colour of its own.
            shade = colour(index + (len(shown) == 1))
            label = f"{name}, latest rows"
            _draw_band(ax, x, line, "recent_", color=shade, label=label, linestyle="--")
        alarm = _first_alarm(place, line, alarms)
        if alarm is not None:
            row, time = alarm
            mark_alarm(ax, time if is_dated else row, f"alarm on {name} (row {row:,.0f})")

    segment = places[0].segment
    notes = [] if segment is None else [f"segment {literal(segment, 30)}"]
    _set_notes(ax, notes, len(shown), len(places))
    if is_dated:
        label_dates(ax, _axis_label(metrics))
    else:
        span_the_run(ax, table["step"])
        label_axes(ax, _axis_label(metrics))
    add_legend(ax)


def _draw_bar(ax: Axes, line: Table, prefix: str, y: float, overall: float) -> Any:
    """One interval of a forest plot. Its colour says on which side of ``overall`` it lies."""
    value, lower, upper = (line[prefix + name] for name in _FIGURES)
    is_overall = line["segment"] is None
    if is_overall:
        shade = "black"
    elif upper < overall:
        shade = _BELOW
    else:
        shade = _ABOVE if lower > overall else _UNDECIDED
    low, high = ax.get_xlim()
    ends = np.clip([lower, upper], low, high)
    ax.plot(ends, [y, y], color=shade, linewidth=0.9 if prefix else 1.8, solid_capstyle="butt")
    fill = "white" if prefix else shade
    ax.plot(value, y, "D" if is_overall else "o", color=shade, markersize=5, markerfacecolor=fill)
    if ends[1] == high:
        ax.plot(high, y, ">", color=shade, markersize=5, clip_on=False)
    return shade


def draw_forest(ax: Axes, table: Table) -> None:
    """Each line's interval at one step, and under it that of its window."""
    places = _places(table)
    metrics = _metrics(table)
    overall = _overall(table)
    has_fired = _has_fired(table)
    groups = {group: at for at, group in enumerate(dict.fromkeys(place[:2] for place in places))}
    values = np.nan_to_num(table["value"], nan=math.inf)

    def rank(at: int) -> tuple[Any, ...]:
        metric, label, segment = places[at]
        return metrics.index(metric), groups[metric, label], segment is not None, values[at]

    order = sorted(_outliers(table, MOST_LINES), key=rank)
    ax.set(xlim=_limits(pick(table, order)), ylim=(len(order) - 0.5, -0.5))
    names = []
    shades = set()
    for y, at in enumerate(order):
        line = pick(table, at)
        if "recent_value" in table:
            shades.add(_draw_bar(ax, line, "", y - 0.15, overall[at]))
            shades.add(_draw_bar(ax, line, "recent_", y + 0.22, overall[at]))
        else:
            shades.add(_draw_bar(ax, line, "", y, overall[at]))
        ax.vlines(overall[at], y - 0.5, y + 0.5, color="black", linewidth=0.6)
        segment = places[at].segment
        within = "overall" if segment is None else literal(segment, 30) or '""'
        name = ", ".join([*_name(places[at], with_metric=len(metrics) > 1), within])
        names.append(f"{name} (n={line['n']:,.0f}{', alarm' if has_fired[at] else ''})")

    ax.set_yticks(range(len(order)), names, fontsize="small")
    for tick, at in zip(ax.get_yticklabels(), order, strict=True):
        if has_fired[at]:
            tick.set_color(RED)
    notes = []
    if shades & {_BELOW, _ABOVE}:
        notes.append("blue: below the overall value; orange: above")
    if "recent_value" in table:
        notes.append("thin bars and hollow dots: the latest rows")
    _set_notes(ax, notes, len(order), len(places))
    ax.set_xlabel(_axis_label(metrics))
    frame(ax)
