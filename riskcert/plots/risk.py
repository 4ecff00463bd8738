"""A monitor's risk and certificates, their margins, and a comparison's differences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskcert.bounds.catalogue import BUILT_IN
from riskcert.plots.style import (
    RED,
    add_legend,
    bound_styles,
    colour,
    label_axes,
    literal,
    mark_alarm,
    settled,
    span_the_run,
)
from riskcert.sinks.names import bounds_a_window, is_bound, pairs_in
from riskcert.sinks.records import Table

_RISKS: dict[str, dict[str, Any]] = {
    "empirical_risk": {"label": "empirical risk", "color": "black", "linewidth": 1.2},
    "true_risk": {"label": "true risk", "color": RED, "linewidth": 1.6, "linestyle": ":"},
    "estimated_risk": {"label": "risk, estimated", "color": RED, "linestyle": ":"},
}
# These bound another risk than the average over all rows, so they have no margin over it.
_OTHER_TARGETS = ("recent", "snapshot")
# Bars enough to place an incident, each of rows enough not to be mere noise.
_MOST_STRETCHES = 150
_SHORTEST_STRETCH = 50
_MOST_NAMED_PAIRS = 8
_LONGEST_LOSS_NAME = 90


def _is_known_anytime(column: str) -> bool:
    """Whether the column is named after a built-in bound that holds at all steps."""
    names = [name for name, bound in BUILT_IN.items() if bound.anytime] + ["snapshot"]
    return any(column == name or column.startswith(f"{name}_") for name in names)


def _styles(table: Table, known: Mapping[str, bool]) -> dict[str, dict[str, Any]]:
    """How to draw each bound. A live monitor has ``known`` ones; a log has only their names."""
    anytime = {}
    for column in table:
        if column in known:
            anytime[column] = known[column]
        elif column == "snapshot" or (not known and is_bound(column)):
            anytime[column] = _is_known_anytime(column)
    styles = bound_styles(anytime)
    # A reader follows these lines through the run, and only a solid one may be read so.
    for column in filter(anytime.get, anytime):
        styles[column]["linestyle"] = "-"
    return styles


def _stretches(n: Any, empirical: Any) -> tuple[Any, Any]:
    """The edges of equal stretches of the run, and the mean loss within each.

    Late in a long run an incident hardly moves the mean of all rows, but stands out here.
    """
    totals = n * empirical
    if n[0] <= max(n[-1] / _MOST_STRETCHES, _SHORTEST_STRETCH):
        n = np.append(0, n)
        totals = np.append(0, totals)
    count = int(min((n[-1] - n[0]) // _SHORTEST_STRETCH, _MOST_STRETCHES))
    at = np.unique(np.searchsorted(n, np.linspace(n[0], n[-1], count + 1), "right") - 1)
    return n[at], np.diff(totals[at]) / np.diff(n[at])


def _risk_limits(table: Table, bounds: list[str], means: Any) -> tuple[float, float]:
    """A range for the risks, the bars and the tightest bound. Looser bounds may run past it."""
    curves = [table[name] for name in table if name in _RISKS or bounds_a_window(name)]
    if bounds:
        curves.append(np.fmin.reduce([table[name] for name in bounds]))
    is_settled = settled(table["n"])
    values = np.concatenate([*(curve[is_settled] for curve in curves), means, [0.0]])
    values = values[np.isfinite(values)]
    return values.min(), values.min() + 1.4 * (np.ptp(values) or 1)


def draw_risk(
    ax: Axes, table: Table, anytime: Mapping[str, bool], loss: str, alarm_at: int | None
) -> None:
    n = table["n"]
    styles = _styles(table, anytime)
    marker = "o" if n[0] == n[-1] else None
    for name, style in (styles | _RISKS).items():
        if name in table:
            ax.plot(n, table[name], marker=marker, **style)

    edges, means = _stretches(n, table["empirical_risk"])
    floor, top = _risk_limits(table, list(styles), means)
    if len(means) > 1:
        about = float(f"{np.diff(edges).mean():.2g}")
        label = f"mean of each {about:,.0f} rows"
        ax.stairs(means, edges, baseline=floor, fill=True, color="0.78", label=label, zorder=0.5)

    if not alarm_at and "alarm" in table and np.any(table["alarm"] > 0):
        alarm_at = int(n[np.argmax(table["alarm"] > 0)])
    if alarm_at:
        mark_alarm(ax, alarm_at, f"alarm (row {alarm_at:,})")

    ax.set_ylim(floor, top)
    span_the_run(ax, n)
    label_axes(ax, f"risk: average {literal(loss, _LONGEST_LOSS_NAME)}")
    add_legend(ax)


def draw_margins(ax: Axes, table: Table, anytime: Mapping[str, bool], loss: str) -> None:
    for name, style in _styles(table, anytime).items():
        if not name.startswith(_OTHER_TARGETS):
            margin = table[name] - table["empirical_risk"]
            ax.plot(table["n"], np.where(margin > 0, margin, np.nan), **style)
    ax.set_yscale("log")
    label_axes(ax, f"margin: bound minus average {literal(loss, _LONGEST_LOSS_NAME)}", "log")
    add_legend(ax)


def draw_pairs(ax: Axes, table: Table, loss: str) -> None:
    """The largest differences with their intervals, and the others as thin grey lines."""
    n = table["n"]
    pairs = pairs_in(table)
    largest = sorted(pairs, key=lambda pair: -abs(table[pair][-1]))[:_MOST_NAMED_PAIRS]
    named = [pair for pair in pairs if pair in largest]
    reach = 0.0
    for index, pair in enumerate(named):
        lower = table[f"{pair} lower"]
        upper = table[f"{pair} upper"]
        ax.plot(n, table[pair], color=colour(index), label=f"{literal(pair)} (all steps)")
        ax.fill_between(n, lower, upper, color=colour(index), alpha=0.2, linewidth=0)
        # Wide enough to show the interval closing in, and all of the settled difference.
        reach = max(reach, 2.5 * abs(lower[-1]), 2.5 * abs(upper[-1]))
        reach = max(reach, 1.2 * np.abs(table[pair][settled(n)]).max())
    others = [table[pair] for pair in pairs if pair not in named]
    if others:
        lines = ax.plot(n, np.transpose(others), color="0.7", linewidth=0.6, zorder=1)
        lines[0].set_label(f"{len(others):,} smaller differences")

    ax.axhline(0, color="black", linewidth=0.8)
    ax.set_ylim(-reach, reach)
    span_the_run(ax, n)
    label_axes(ax, f"difference in average {literal(loss, _LONGEST_LOSS_NAME)}")
    add_legend(ax)
