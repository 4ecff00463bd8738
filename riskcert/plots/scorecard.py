"""A scorecard's intervals: over time, and side by side for its segments."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskcert.monitor.columns import Table, pick
from riskcert.plots.style import COLOURS, RED, finish, frame, literal, over_the_run, settled

MOST_LINES = 30
"""In one panel of a forest plot."""
_Key = tuple[str, str | None, str | None]


def _keys(table: Table) -> Iterator[_Key]:
    return zip(table["metric"], table["class"], table["segment"], strict=True)


def _name(metric: str, label: str | None, with_metric: bool) -> list[str]:
    return [literal(metric, 30)] * with_metric + (
        [] if label is None else [f"class {literal(label, 24)}"]
    )


def _limits(*values: Any) -> tuple[float, float]:
    """A range for the finite values. An interval with no end runs to its edge."""
    finite = [v for v in np.concatenate(values) if abs(v) < 1e300] or [0.0, 1.0]
    low, high = min(finite), max(finite)
    room = 0.06 * (high - low or abs(high) or 1)
    return low - room, high + room


def draw_over_time(ax: Axes, table: Table) -> None:
    """The lines of one segment, or the overall ones."""
    places: dict[_Key, list[int]] = {}
    for at, key in enumerate(_keys(table)):
        places.setdefault(key, []).append(at)
    metrics = list(dict.fromkeys(table["metric"]))
    # The lines for all classes come first, and then the commonest classes.
    order = sorted(places, key=lambda key: (key[1] is not None, -table["n"][places[key][-1]]))
    shown = set(order[: max(len(COLOURS), len(metrics))])
    lines = {key: pick(table, at) for key, at in places.items() if key in shown}
    late = pick(table, [key in shown for key in _keys(table)] & settled(table["step"]))
    low, high = _limits(late["value"], late["lower"], late["upper"])
    for position, ((metric, label, _), line) in enumerate(lines.items()):
        colour, steps = COLOURS[position % len(COLOURS)], line["step"]
        name = ", ".join(_name(metric, label, len(metrics) > 1 or label is None))
        ends = line["lower"].clip(low, high), line["upper"].clip(low, high)
        ax.plot(steps, line["value"], color=colour, label=name, marker="o" * (len(steps) == 1))
        ax.fill_between(steps, *ends, color=colour, alpha=0.2, linewidth=2 * (len(steps) == 1))
    notes = [] if (segment := order[0][2]) is None else [f"segment {literal(segment, 30)}"]
    if len(lines) < len(places):
        notes.append(f"{len(lines)} of {len(places):,} lines, those with the most rows")
    ax.set_title("; ".join(notes), loc="left", fontsize="medium")
    ax.set_ylim(low, high)
    over_the_run(ax, table["step"])
    ylabel = literal(metrics[0]) if len(metrics) == 1 else "value"
    finish(ax, f"{ylabel}, with anytime interval", "linear")


def _most_telling(table: Table, gaps: Any) -> list[int]:
    """The lines to show, each metric's and class's together and the overall one first."""
    keys = list(_keys(table))
    # The overall lines of the metrics, and then the segments that stand furthest from theirs.
    ranks = [
        (label, segment) != (None, None) and 1 + (segment is None) for _, label, segment in keys
    ]
    chosen = np.lexsort((-table["n"], -gaps, np.array(ranks)))[: MOST_LINES + 1]
    groups = {group: at for at, group in enumerate(dict.fromkeys(key[:2] for key in keys))}
    values = np.nan_to_num(table["value"], nan=math.inf)
    return sorted(chosen, key=lambda i: (groups[keys[i][:2]], keys[i][2] is not None, values[i]))


def draw_forest(ax: Axes, table: Table) -> None:
    """Each line's interval at one step. Red ones lie wholly to one side of the overall value."""
    keys, metrics = list(_keys(table)), list(dict.fromkeys(table["metric"]))
    overall = {key[:2]: v for key, v in zip(keys, table["value"], strict=True) if key[2] is None}
    centres = np.array([overall.get(key[:2], math.nan) for key in keys])
    gaps = np.fmax(table["lower"] - centres, centres - table["upper"])
    gaps = np.nan_to_num(gaps, nan=-math.inf)
    order = _most_telling(table, gaps)
    low, high = _limits(*(table[name][order] for name in ("value", "lower", "upper")))
    names = []
    for y, at in enumerate(order):
        metric, label, segment = keys[at]
        colour = "black" if segment is None else RED if gaps[at] > 0 else COLOURS[0]
        ends = np.clip([table["lower"][at], table["upper"][at]], low, high)
        ax.plot(ends, [y, y], color=colour, linewidth=1.8, solid_capstyle="butt")
        ax.plot(table["value"][at], y, "D" if segment is None else "o", color=colour, markersize=5)
        if ends[1] == high:
            ax.plot(high, y, ">", color=colour, markersize=5, clip_on=False)
        ax.vlines(centres[at], y - 0.5, y + 0.5, color="0.5", linewidth=0.8)
        place = "overall" if segment is None else literal(segment, 30) or '""'
        name = ", ".join([*_name(metric, label, len(metrics) > 1), place])
        names.append(f"{name} (n={table['n'][at]:,.0f})")
    ax.set_yticks(range(len(order)), names, fontsize="small")
    xlabel = literal(metrics[0]) if len(metrics) == 1 else "value"
    ax.set(xlim=(low, high), ylim=(len(order) - 0.5, -0.5))
    ax.set_xlabel(f"{xlabel}, with anytime interval")
    notes = ["red: excludes the overall value"] * bool((gaps > 0).any())
    if len(order) < len(keys):
        notes.append(f"{len(order)} of {len(keys):,} lines, furthest from overall")
    ax.set_title("\n".join(notes), loc="left", fontsize="small")
    frame(ax)
