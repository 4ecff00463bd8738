"""A monitor's risk and certificates, their margins, and a comparison's differences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from riskcert.bounds.catalogue import BUILT_IN
from riskcert.monitor.columns import Table
from riskcert.plots.style import COLOURS, RED, finish, line_style, literal, over_the_run, settled
from riskcert.sinks.names import is_bound, pairs_in

_RISKS: dict[str, dict[str, Any]] = {
    "empirical_risk": {"label": "empirical risk", "color": "black", "linewidth": 1.2},
    "true_risk": {"label": "true risk", "color": RED, "linewidth": 1.6, "linestyle": ":"},
    "estimated_risk": {"label": "risk, estimated", "color": RED, "linestyle": ":"},
}
_OTHER_TARGETS = ("recent", "snapshot")
_STRETCHES, _SHORTEST_STRETCH = 150, 50


def _known_anytime(name: str) -> bool:
    anytime = [known for known, bound in BUILT_IN.items() if bound.anytime]
    return any(name == known or name.startswith(f"{known}_") for known in [*anytime, "snapshot"])


def _styles(table: Table, anytime: Mapping[str, bool]) -> dict[str, dict[str, Any]]:
    """How to draw each bound. ``anytime`` has those that a live monitor knows."""
    names = [
        name
        for name in table
        if name in anytime or (name == "snapshot" if anytime else is_bound(name))
    ]
    own = [name for name in names if name not in BUILT_IN]
    return {
        name: line_style(
            name, anytime.get(name, _known_anytime(name)), own.index(name) if name in own else 0
        )
        for name in names
    }


def _stretches(n: Any, empirical: Any) -> tuple[Any, Any]:
    """The edges of equal stretches of the run, and the mean loss within each.

    Late in a long run an incident hardly moves the mean of all rows, but stands out here.
    """
    totals = n * empirical
    if n[0] <= n[-1] / _STRETCHES or n[0] <= _SHORTEST_STRETCH:
        n, totals = np.append(0, n), np.append(0, totals)
    count = int(min((n[-1] - n[0]) // _SHORTEST_STRETCH, _STRETCHES))
    at = np.unique(np.searchsorted(n, np.linspace(n[0], n[-1], count + 1), "right") - 1)
    return n[at], np.diff(totals[at]) / np.diff(n[at])


def draw_risk(
    ax: Axes, table: Table, anytime: Mapping[str, bool], loss: str, alarm_at: int | None
) -> Axes:
    n, empirical, styles = table["n"], table["empirical_risk"], _styles(table, anytime)
    marker = "o" if n[0] == n[-1] else None
    for name, style in (styles | _RISKS).items():
        if name in table:
            ax.plot(n, table[name], marker=marker, **style)
    tightest = np.fmin.reduce([table[name] for name in styles] or [empirical])
    curves = [tightest, *(table[c] for c in table if c in _RISKS or c.startswith("recent"))]
    edges, means = _stretches(n, empirical)
    framed = np.concatenate([*(curve[settled(n)] for curve in curves), means, [0.0]])
    floor, top = framed[np.isfinite(framed)].min(), framed[np.isfinite(framed)].max()
    if len(means) > 1:
        label = f"mean of each {float(f'{np.diff(edges).mean():.2g}'):,.0f} rows"
        ax.stairs(means, edges, baseline=floor, fill=True, color="0.78", label=label, zorder=0.5)
    if "alarm" in table and (fired := table["alarm"] > 0).any():
        alarm_at = alarm_at or int(n[fired.argmax()])
    if alarm_at:
        label = f"alarm (row {alarm_at:,})"
        ax.axvline(alarm_at, color=RED, linewidth=1, linestyle="-.", label=label, zorder=1)
    ax.set_ylim(floor, floor + 1.4 * (top - floor or 1))  # with room for the legend
    over_the_run(ax, n)
    return finish(ax, f"risk: average {literal(loss, 90)}", "linear", columns=2, at="upper center")


def draw_margins(ax: Axes, table: Table, anytime: Mapping[str, bool], loss: str) -> Axes:
    for name, style in _styles(table, anytime).items():
        if not name.startswith(_OTHER_TARGETS):
            margin = table[name] - table["empirical_risk"]
            ax.plot(table["n"], np.where(margin > 0, margin, np.nan), **style)
    ax.set_yscale("log")
    return finish(ax, f"margin: bound minus average {literal(loss, 90)}")


def draw_pairs(ax: Axes, table: Table, loss: str) -> Axes:
    n, pairs = table["n"], pairs_in(table)
    named = sorted(pairs, key=lambda pair: -abs(table[pair][-1]))[: len(COLOURS)]
    for pair, colour in zip(sorted(named, key=pairs.index), COLOURS, strict=False):
        ends = table[f"{pair} lower"], table[f"{pair} upper"]
        ax.plot(n, table[pair], color=colour, label=f"{literal(pair)} (all steps)")
        ax.fill_between(n, *ends, color=colour, alpha=0.2, linewidth=0)
    if others := [table[pair] for pair in pairs if pair not in named]:
        lines = ax.plot(n, np.transpose(others), color="0.7", linewidth=0.6, zorder=1)
        lines[0].set_label(f"{len(others):,} smaller differences")
    ends_now = [table[f"{pair} {end}"][-1] for pair in named for end in ("lower", "upper")]
    widest = max(np.abs(table[pair][settled(n)]).max() for pair in named)
    reach = max(2.5 * np.abs(ends_now).max(), 1.2 * widest)
    ax.set_ylim(-reach, reach)
    ax.axhline(0, color="black", linewidth=0.8)
    over_the_run(ax, n)
    ylabel = f"difference in average {literal(loss, 90)}"
    return finish(ax, ylabel, "linear", columns=1 + (len(pairs) > 4))
