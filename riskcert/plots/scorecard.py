"""A scorecard's intervals: over time, and side by side for its segments."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskcert.plots.style import (
    COLOURS,
    add_legend,
    frame,
    label_axes,
    literal,
    settled,
    span_the_run,
)
from riskcert.sinks.records import Table, pick

MOST_LINES = 31
"""In one panel of a forest plot."""
_BELOW = COLOURS[0]
_ABOVE = COLOURS[1]
_UNDECIDED = "0.5"
_Key = tuple[str, str | None, str | None]


def _keys(table: Table) -> list[_Key]:
    return list(zip(table["metric"], table["class"], table["segment"], strict=True))


def _name(metric: str, label: str | None, with_metric: bool) -> list[str]:
    names = [literal(metric, 30)] if with_metric else []
    return names if label is None else [*names, f"class {literal(label, 24)}"]


def _axis_label(metrics: list[str]) -> str:
    return f"{literal(metrics[0]) if len(metrics) == 1 else 'value'}, with its interval"


def _limits(table: Table) -> tuple[float, float]:
    """A range for the finite values. An interval with no end runs past it."""
    values = np.concatenate([table[name] for name in ("value", "lower", "upper")])
    finite = values[np.abs(values) < 1e300]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    room = 0.06 * (high - low or abs(high) or 1)
    return low - room, high + room


def _overall(table: Table) -> Any:
    """For each line of one step, the value of its metric and class over all segments."""
    keys = _keys(table)
    values = {key[:2]: v for key, v in zip(keys, table["value"], strict=True) if key[2] is None}
    return np.array([values.get(key[:2], math.nan) for key in keys])


def _outliers(table: Table, count: int) -> list[int]:
    """Each metric's own line, and then those whose intervals lie furthest from the usual value.

    A segment is held against its overall line, and a class against the middle class.
    """
    is_class = np.array([label is not None for label in table["class"]])
    is_segment = np.array([segment is not None for segment in table["segment"]])
    usual = _overall(table)
    stands_alone = is_class & (~is_segment | np.isnan(usual)) & ~np.isnan(table["value"])
    for metric in set(table["metric"][stands_alone]):
        classes = stands_alone & (table["metric"] == metric)
        usual[classes] = np.median(table["value"][classes])
    gaps = np.nan_to_num(np.fmax(table["lower"] - usual, usual - table["upper"]), nan=-math.inf)
    return list(np.lexsort((-gaps, is_segment | is_class))[:count])


def draw_over_time(ax: Axes, table: Table) -> None:
    """The lines of one segment, or the overall ones."""
    places: dict[_Key, list[int]] = {}
    for at, key in enumerate(_keys(table)):
        places.setdefault(key, []).append(at)
    keys = list(places)
    metrics = list(dict.fromkeys(table["metric"]))
    latest = pick(table, [places[key][-1] for key in keys])
    latest["segment"] = np.full(len(keys), None)  # here, the segment is the whole
    shown = [keys[at] for at in sorted(_outliers(latest, max(8, len(metrics))))]
    drawn = pick(table, np.sort(np.concatenate([places[key] for key in shown])))
    low, high = _limits(pick(drawn, settled(drawn["step"])))
    far = 1000 * (high - low)
    for position, key in enumerate(shown):
        line = pick(table, places[key])
        colour = COLOURS[position % len(COLOURS)]
        name = ", ".join(_name(*key[:2], len(metrics) > 1 or key[1] is None))
        steps = line["step"]
        is_lone = len(places[key]) == 1
        lower, upper = (line[end].clip(low - far, high + far) for end in ("lower", "upper"))
        ax.plot(steps, line["value"], color=colour, label=name, marker="o" * is_lone)
        ax.fill_between(steps, lower, upper, color=colour, alpha=0.2, linewidth=2 * is_lone)
    notes = [] if (segment := keys[0][2]) is None else [f"segment {literal(segment, 30)}"]
    if len(shown) < len(keys):
        notes.append(f"the {len(shown)} of {len(keys):,} lines that stand out most")
    ax.set_title("; ".join(notes), loc="left", fontsize="small")
    ax.set_ylim(low, high)
    span_the_run(ax, table["step"])
    label_axes(ax, _axis_label(metrics))
    add_legend(ax)


def draw_forest(ax: Axes, table: Table) -> None:
    """Each line's interval at one step, coloured if it lies to one side of the overall value."""
    keys = _keys(table)
    metrics = list(dict.fromkeys(table["metric"]))
    overall = _overall(table)
    groups = {group: at for at, group in enumerate(dict.fromkeys(key[:2] for key in keys))}
    values = np.nan_to_num(table["value"], nan=math.inf)

    def place(at: int) -> tuple[Any, ...]:
        metric, label, segment = keys[at]
        return metrics.index(metric), groups[metric, label], segment is not None, values[at]

    order = sorted(_outliers(table, MOST_LINES), key=place)
    low, high = _limits(pick(table, order))
    names = []
    colours = set()
    for y, at in enumerate(order):
        metric, label, segment = keys[at]
        ends = np.clip([table["lower"][at], table["upper"][at]], low, high)
        side = _BELOW if table["upper"][at] < overall[at] else _UNDECIDED
        side = _ABOVE if table["lower"][at] > overall[at] else side
        colours.add(colour := "black" if segment is None else side)
        ax.plot(ends, [y, y], color=colour, linewidth=1.8, solid_capstyle="butt")
        ax.plot(table["value"][at], y, "D" if segment is None else "o", color=colour, markersize=5)
        if ends[1] == high:
            ax.plot(high, y, ">", color=colour, markersize=5, clip_on=False)
        ax.vlines(overall[at], y - 0.5, y + 0.5, color="black", linewidth=0.6)
        within = "overall" if segment is None else literal(segment, 30) or '""'
        name = ", ".join([*_name(metric, label, len(metrics) > 1), within])
        names.append(f"{name} (n={table['n'][at]:,.0f})")
    ax.set_yticks(range(len(order)), names, fontsize="small")
    ax.set(xlim=(low, high), ylim=(len(order) - 0.5, -0.5), xlabel=_axis_label(metrics))
    notes = ["blue: below the overall value; orange: above"] * bool(colours & {_BELOW, _ABOVE})
    if len(order) < len(keys):
        notes.append(f"the {len(order)} of {len(keys):,} lines that stand out most")
    ax.set_title("\n".join(notes), loc="left", fontsize="small")
    frame(ax)
