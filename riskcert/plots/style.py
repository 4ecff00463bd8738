"""The look that all plots share: colours, dashes, axes, and a legend that hides nothing."""

import colorsys
import textwrap
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import EngFormatter, MaxNLocator

from riskcert.bounds.catalogue import BUILT_IN

COLOURS = (
    # Okabe and Ito's palette, which readers with colour blindness can tell apart, and a few more.
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#8C6D31", "#D55E00", "#6A3D9A"),
    *("#999933", "#E7298A", "#4D4D4D", "#00BFB2"),
)
RED = "#B2182B"

# Lengths of ink and of gap, in line widths.
_DASHES = (
    *((6, 2), (2, 1.5), (6, 1.5, 1, 1.5), (12, 2), (1, 1.5), (3, 4)),
    *((12, 1.5, 3, 1.5), (4, 1), (3, 1.2, 1, 1.2, 1, 1.2), (1, 3), (8, 4)),
)
# Hues that are this share of the circle apart never repeat, and stay far from their neighbours.
_GOLDEN_ANGLE = 0.382
# The columns and the font size of a legend, in order of preference.
_LEGEND_SHAPES = ((3, 8.5), (2, 8.5), (2, 7), (1, 7))
# Points between the axes and the legend: room for the ticks and their label.
_LEGEND_DROP = 38


def literal(text: str, longest: int = 60) -> str:
    """``text`` in a form that matplotlib neither reads as maths nor leaves out of a legend."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    if len(text) > longest:  # from the middle, as ids and paths tend to differ at their ends
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    if text.startswith("_"):
        text = f" {text}"
    return text.replace("$", r"\$")


def colour(index: int) -> Any:
    """A colour that no other index has."""
    if index < len(COLOURS):
        return COLOURS[index]
    return colorsys.hsv_to_rgb(index * _GOLDEN_ANGLE % 1, 0.8, 0.65)


def _dashes(index: int) -> Any:
    """Solid for the first. Past the listed patterns, a dash and ever more dots."""
    if index == 0:
        return "-"
    if index <= len(_DASHES):
        return 0, _DASHES[index - 1]
    dots = index - len(_DASHES) + 1
    return 0, (8, 1.5, *(1, 1.5) * dots)


def bound_styles(anytime: Mapping[str, bool]) -> dict[str, dict[str, Any]]:
    """A colour and dashes for each bound. A built-in one has the same in every picture.

    ``anytime`` says of each bound whether it holds at all steps, which makes its line thicker.
    """
    order = list(dict.fromkeys([*BUILT_IN, *anytime]))
    styles = {}
    for name, is_anytime in anytime.items():
        index = order.index(name)
        styles[name] = {
            "label": f"{literal(name)} ({'all steps' if is_anytime else 'one fixed n'})",
            "color": colour(index),
            "linestyle": _dashes(index),
            "linewidth": 2.4 if name == "anytime" else 1.7 if is_anytime else 1.1,
        }
    return styles


def frame(ax: Axes) -> None:
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def label_axes(ax: Axes, ylabel: str, xscale: str = "linear") -> None:
    """Name and frame the axes of a plot over the steps of a run."""
    ax.set(xscale=xscale, xlabel="rows scored, n", ylabel=textwrap.fill(ylabel, 50))
    if xscale == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    frame(ax)


def label_dates(ax: Axes, ylabel: str) -> None:
    """As `label_axes`, for a run that is drawn by date."""
    ax.set(xlabel="date (UTC)", ylabel=textwrap.fill(ylabel, 50))
    locator = AutoDateLocator(minticks=4, maxticks=9)  # type: ignore[no-untyped-call]
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    ax.margins(x=0.02)
    frame(ax)


def mark_alarm(ax: Axes, x: Any, label: str) -> None:
    ax.axvline(x, color=RED, linewidth=1, linestyle="-.", label=label, zorder=1)


def add_legend(ax: Axes) -> None:
    """Put the legend under the axes, where no line can run, in as many columns as fit."""
    if not ax.get_legend_handles_labels()[0]:
        return
    earlier_height = _legend_height(ax)
    for columns, size in _LEGEND_SHAPES:
        legend = ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=_LEGEND_DROP / size,
            ncols=columns,
            fontsize=size,
            handlelength=2.5,
            columnspacing=1,
            frameon=False,
        )
        if legend.get_window_extent().width <= ax.bbox.width:
            break
    figure: Any = ax.figure
    if figure.get_layout_engine() is None:
        _raise_floor(ax, (_legend_height(ax) - earlier_height) / figure.bbox.height)


def _legend_height(ax: Axes) -> float:
    """In pixels, with a line to spare."""
    legend = ax.get_legend()
    if legend is None:
        return 0.0
    return float(legend.get_window_extent().height + legend.texts[0].get_window_extent().height)


def _raise_floor(ax: Axes, room: float) -> None:
    """With no layout engine to find the legend room, the axes give up to half of their height."""
    left, bottom, width, height = ax.get_position().bounds
    room = min(room, height / 2)
    ax.set_position((left, bottom + room, width, height - room))
    ax.set_in_layout(True)  # so that a later tight_layout still places them


def settled(n: Any) -> Any:
    """The records to frame: the first steps claim nothing, and would flatten the rest."""
    return n >= n[-1] / 20


def span_the_run(ax: Axes, n: Any) -> None:
    """Start at 0, unless the records begin late. Room on the right keeps them off the border."""
    begins_late = n[-1] / 5 < n[0] < n[-1]
    start = n[0] if begins_late else 0
    ax.set_xlim(start, n[-1] + 0.03 * (n[-1] - start))
