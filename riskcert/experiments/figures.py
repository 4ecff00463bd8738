"""An experiment as a figure: a row for each stream and learner, and a column for each view."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter

from riskcert.experiments.tables import Case, Record, baseline_among, by_case, title
from riskcert.plots.style import bound_styles, frame, label_axes, literal

Styles = dict[str, dict[str, Any]]

# In inches. One panel is about as wide as a column of a paper.
_PANEL_WIDTH = 3.9
_PANEL_HEIGHT = 2.9
_LEGEND_LINE = 0.2
_LONGEST_TITLE = 40


def _curves(margins: list[Record]) -> dict[str, dict[int, float]]:
    """Each certificate's mean margin by n."""
    curves: dict[str, dict[int, float]] = {}
    for row in margins:
        curves.setdefault(row["certificate"], {})[row["n"]] = row["margin"]
    return curves


def _draw_curves(ax: Axes, curves: dict[str, dict[int, float]], styles: Styles) -> None:
    """On logarithmic axes, which have no place for a margin of 0 or less."""
    for name, curve in curves.items():
        values = np.array(list(curve.values()))
        marker = "o" if len(curve) == 1 else None
        ax.plot(list(curve), np.where(values > 0, values, np.nan), marker=marker, **styles[name])
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ticks = (1, 1.5, 2, 3, 5, 7) if high < 30 * low else (1, 3)
    ax.yaxis.set_major_locator(LogLocator(subs=ticks))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())


def _draw_margins(ax: Axes, margins: list[Record], styles: Styles) -> None:
    _draw_curves(ax, _curves(margins), styles)
    label_axes(ax, "mean margin", "log")


def _draw_ratios(ax: Axes, margins: list[Record], styles: Styles, baseline: str) -> None:
    curves = _curves(margins)
    base = curves[baseline]
    ratios = {
        name: {n: margin / base[n] for n, margin in curve.items() if base.get(n, 0) > 0}
        for name, curve in curves.items()
    }
    _draw_curves(ax, ratios, styles)
    label_axes(ax, f"margin / that of {literal(baseline, 20)}", "log")


def _draw_misses(ax: Axes, misses: list[Record], styles: Styles, delta: float) -> None:
    for y, row in enumerate(misses):
        colour = styles[row["certificate"]]["color"]
        ax.plot([row["miss_any_low"], row["miss_any_high"]], [y, y], color=colour)
        ax.plot(row["miss_any"], y, "o", color=colour, clip_on=False)
    ax.axvline(delta, color="black", linewidth=0.8)
    names = [literal(row["certificate"], 24) for row in misses]
    ax.set_yticks(range(len(misses)), names, fontsize="small")
    ax.set(xlim=(0, None), ylim=(len(misses) - 0.5, -0.5))
    ax.set_xlabel("runs that ever miss; the line is δ")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=None))
    frame(ax)
    if math.isnan(misses[0]["miss_any"]):
        ax.set_xlim(0, 1)
        ax.text(0.5, 0.5, "true risk unknown", ha="center", transform=ax.transAxes)


def draw(
    figure: Figure,
    cases: Sequence[Case],
    views: Sequence[Literal["margin", "ratio", "misses"]],
    margins: list[Record],
    misses: list[Record],
    delta: float,
    baseline: str | None = None,
) -> None:
    """Size an empty figure and fill it. Styles go by all cases, so that figures of each agree."""
    styles = bound_styles({row["certificate"]: row["anytime"] for row in misses})
    margins_of = by_case(margins)
    misses_of = by_case(misses)
    figure.set_layout_engine("constrained")
    rows_of_panels = figure.subplots(len(cases), len(views), squeeze=False)
    for case, panels in zip(cases, rows_of_panels, strict=True):
        panels[0].set_title(literal(title(case), _LONGEST_TITLE), loc="left")
        for view, ax in zip(views, panels, strict=True):
            if view == "margin":
                _draw_margins(ax, margins_of[case], styles)
            elif view == "ratio":
                base = baseline_among(misses_of[case], baseline)
                _draw_ratios(ax, margins_of[case], styles, base)
            else:
                _draw_misses(ax, misses_of[case], styles, delta)

    names = dict.fromkeys(row["certificate"] for case in cases for row in misses_of[case])
    figure.legend(
        handles=[Line2D([], [], **styles[name]) for name in names],
        loc="outside lower center",
        ncols=len(views),
        fontsize="small",
        handlelength=4,
        frameon=False,
    )
    legend_height = _LEGEND_LINE * math.ceil(len(names) / len(views))
    figure.set_size_inches(_PANEL_WIDTH * len(views), _PANEL_HEIGHT * len(cases) + legend_height)
