"""Pictures of a run: the risk with its certificates, or their margins."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from riskcert.bounds.catalogue import BUILT_IN
from riskcert.monitor import RiskMonitor
from riskcert.monitor.columns import Table, join

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#8C6D31", "#D55E00", "#6A3D9A")
_RISKS: dict[str, dict[str, Any]] = {
    "empirical_risk": {"label": "empirical risk", "color": "black", "linewidth": 1.2},
    "true_risk": {"label": "true risk", "color": "#B2182B", "linewidth": 1.6, "linestyle": ":"},
    "estimated_risk": {"label": "risk, estimated", "color": "#B2182B", "linestyle": ":"},
}
_NOT_BOUNDS = ("second_moment", "martingale", "_variation")
_OTHER_TARGETS = ("recent", "snapshot")
# Rows to draw: 300 per tenfold is finer than a pixel on linear and on logarithmic axes.
_DRAWN = np.unique(np.geomspace(1, 1e13, 13 * 300).astype(np.int64)) - 1


def _drawn(done: int, rows: int) -> Any:
    return np.union1d(_DRAWN[(done <= _DRAWN) & (done + rows > _DRAWN)] - done, [rows - 1])


def _read_log(path: Any) -> Table:
    from riskcert.tables import read_table

    pieces = []
    for chunk in read_table(path, ["n"], others=True):
        index = _drawn(chunk.done, len(chunk))
        chunk.columns = {name: column.take(index) for name, column in chunk.columns.items()}
        pieces.append({name: chunk.numbers(name) for name in chunk.columns})
    return join(pieces, pieces[0])


def _load(source: Any) -> tuple[Table, dict[str, bool]]:
    """The rows to draw, and which bounds are known to be anytime."""
    source = getattr(source, "monitor", None) or getattr(source, "monitor_", source)
    kinds = (
        {n: b.anytime for n, b in source.bounds.items()} if isinstance(source, RiskMonitor) else {}
    )
    if isinstance(source, str | os.PathLike):
        return _read_log(source), kinds
    history = source.history() if hasattr(source, "history") else source
    names = list(history if isinstance(history, Mapping) else getattr(history, "columns", ()))
    if "n" not in names:
        raise TypeError("plot takes a monitor, a wrapped model, a history or the path of a log.")
    if not len(history["n"]):
        raise ValueError("There is nothing to plot: no row has been scored.")
    index = _drawn(0, len(history["n"]))
    return {name: np.asarray(history[name])[index] for name in names}, kinds


def _known_anytime(name: str) -> bool:
    anytime = [known for known, bound in BUILT_IN.items() if bound.anytime]
    return any(name == known or name.startswith(f"{known}_") for known in [*anytime, "snapshot"])


def literal(text: str) -> str:
    """``text`` in a form that matplotlib neither reads as maths nor leaves out of a legend."""
    return text.replace("$", r"\$").replace("_", " _", text.startswith("_"))


def line_style(name: str, anytime: bool, position: int) -> dict[str, Any]:
    """Solid for a bound that holds at all steps; thin and dashed for one that holds at one n."""
    order = list(BUILT_IN).index(name) if name in BUILT_IN else len(BUILT_IN) + position
    return {
        "label": f"{literal(name)} ({'all steps' if anytime else 'one fixed n'})",
        "color": _COLOURS[order % len(_COLOURS)],
        "linestyle": "-" if anytime else "--",
        "linewidth": 2.4 if name == "anytime" else 1.5 if anytime else 1.1,
    }


def finish(ax: Axes, ylabel: str) -> Axes:
    ax.set(xscale="log", xlabel="rows scored, n", ylabel=ylabel)
    ax.grid(alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    columns = 2 if ax.get_yscale() == "linear" else 1  # flat, to fit under the curves
    ax.legend(fontsize="small", framealpha=0.9, edgecolor="none", loc="best", ncols=columns)
    return ax


def _plot_pairs(table: Table, ax: Axes) -> Axes:
    pairs = [name for name in table if f"{name} upper" in table]
    for name, colour in zip(pairs, _COLOURS * len(pairs), strict=False):
        ends = table[f"{name} lower"], table[f"{name} upper"]
        ax.plot(table["n"], table[name], color=colour, label=f"{literal(name)} (all steps)")
        ax.fill_between(table["n"], *ends, color=colour, alpha=0.2, linewidth=0)
    reach = 4 * max(abs(table[f"{p} {end}"][-1]) for p in pairs for end in ("lower", "upper"))
    ax.set_ylim(-reach, reach)
    ax.axhline(0, color="black", linewidth=0.8)
    return finish(ax, "difference in average risk")


def plot(source: Any, ax: Axes | None = None, *, view: Literal["risk", "margin"] = "risk") -> Axes:
    """Draw a monitor, a wrapped model, a comparison, a history or a log file.

    ``view="margin"`` shows each bound on R_n minus the empirical risk, on logarithmic axes.
    A history or a log does not say whether your own bound is anytime, so it is drawn as fixed-n.
    """
    if view not in ("risk", "margin"):
        raise ValueError(f'view must be "risk" or "margin"; got {view!r}.')
    if not isinstance(ax, Axes | None):
        raise TypeError(
            "ax must be matplotlib axes; to save, use plot(source).figure.savefig(path)."
        )
    table, kinds = _load(source)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(8, 4.5), layout="constrained")[1]
    if "empirical_risk" not in table:
        if not any(f"{name} upper" in table for name in table):
            raise ValueError("This table has no column 'empirical_risk', so it is not a history.")
        return _plot_pairs(table, ax)

    n, empirical = table["n"], table["empirical_risk"]
    bounds = [c for c in table if c not in (*_RISKS, "n", "alarm") and not c.endswith(_NOT_BOUNDS)]
    own = 0
    for name in bounds:
        style = line_style(name, kinds.get(name, _known_anytime(name)), own)
        own += name not in BUILT_IN
        if view == "risk":
            ax.plot(n, table[name], **style)
        elif not name.startswith(_OTHER_TARGETS):
            ax.plot(n, np.where(table[name] > empirical, table[name] - empirical, np.nan), **style)
    if view == "margin":
        ax.set_yscale("log")
        return finish(ax, "margin: bound minus empirical risk")

    for name in filter(table.__contains__, _RISKS):
        ax.plot(n, table[name], **_RISKS[name])
    if "alarm" in table and table["alarm"].any():
        ax.axvline(n[table["alarm"].argmax()], color="#B2182B", linewidth=1, label="alarm")
    # The first steps claim nothing, so frame the part where the tightest bound has come down.
    shown = n >= min(n[-1] ** 0.5, n[-1] / 10)
    tightest = np.min([table[name] for name in bounds] or [empirical], axis=0)
    framed = [tightest, empirical, *(table[name] for name in bounds if name.startswith("recent"))]
    floor = min(0.0, empirical[shown].min())
    ax.set_xlim(n[shown][0] * (1 if len(n) > 1 else 0.5), n[-1])
    ax.set_ylim(floor, floor + 1.25 * (max(curve[shown].max() for curve in framed) - floor))
    return finish(ax, "risk")
