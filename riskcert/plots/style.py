"""The look that all plots share."""

import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from riskcert.bounds.catalogue import BUILT_IN

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#8C6D31", "#D55E00", "#6A3D9A")
RED = "#B2182B"


def literal(text: str, longest: int = 60) -> str:
    """``text`` in a form that matplotlib neither reads as maths nor leaves out of a legend."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    if len(text) > longest:  # from the middle, as ids and paths tend to differ at their ends
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$").replace("_", " _", text.startswith("_"))


def line_style(name: str, anytime: bool, position: int) -> dict[str, Any]:
    """Solid for a bound that holds at all steps; thin and dashed for one that holds at one n."""
    order = list(BUILT_IN).index(name) if name in BUILT_IN else len(BUILT_IN) + position
    return {
        "label": f"{literal(name)} ({'all steps' if anytime else 'one fixed n'})",
        "color": COLOURS[order % len(COLOURS)],
        "linestyle": "-" if anytime else "--",
        "linewidth": 2.4 if name == "anytime" else 1.5 if anytime else 1.1,
    }


def frame(ax: Axes) -> None:
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)


def finish(ax: Axes, ylabel: str, xscale: str = "log", columns: int = 1, at: Any = "best") -> Axes:
    """Name the axes of a plot over the steps of a run, and add its legend."""
    ax.set(xscale=xscale, xlabel="rows scored, n", ylabel=textwrap.fill(ylabel, 50))
    if xscale == "linear":
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    frame(ax)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.9, edgecolor="none", loc=at, ncols=columns)
    return ax


def settled(n: Any) -> Any:
    """The records to frame: the first steps claim nothing, and would flatten the rest."""
    return n >= n[-1] / 20


def over_the_run(ax: Axes, n: Any) -> None:
    # Room on the right keeps the last rows off the border.
    start = 0 if n[0] <= n[-1] / 5 or n[0] == n[-1] else n[0]
    ax.set_xlim(start, n[-1] + 0.03 * (n[-1] - start))
