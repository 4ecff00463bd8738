"""Choosing what to draw, and where."""

import math
import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from matplotlib.axes import Axes

from riskcert.plots import reading, risk, scorecard
from riskcert.sinks.names import pairs_in
from riskcert.sinks.records import Table, pick

View = Literal["risk", "margin", "scorecard", "segments"]
_SCORECARD_VIEWS = ("scorecard", "segments")
_SOURCES = "a monitor, a scorecard, a wrapped model, a comparison, a history or the path of a log"


def _part_of(source: Any, view: View | None) -> Any:
    """A wrapper's monitor or scorecard, as the view asks; anything else as it is."""
    names = ["monitor", "monitor_", "scorecard", "scorecard_"]
    if view in _SCORECARD_VIEWS:
        names.reverse()
    for name in names:
        if getattr(source, name, None) is not None:
            return getattr(source, name)
    return source


def _records(source: Any, segment: str | None) -> Table:
    if isinstance(source, str | os.PathLike):
        return reading.thinned(reading.log_chunks(os.path.expanduser(source)), segment)
    history = source.history() if hasattr(source, "history") else source
    names = list(history if isinstance(history, Mapping) else getattr(history, "columns", ()))
    if "n" not in names:
        hint = " An experiment has its own plot()." * hasattr(source, "to_latex")
        raise TypeError(f"plot takes {_SOURCES}; got {type(source).__name__}.{hint}")
    return reading.thinned([reading.as_table({name: history[name] for name in names})], segment)


def _panels(count: int, width: float, height: float) -> list[Axes]:
    from matplotlib import pyplot

    columns = min(count, 3 if count > 4 or count == 3 else 2)
    rows = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def _only(table: Table, column: str, wanted: str | None) -> Table:
    is_wanted = np.equal(table[column], np.array(wanted, object))
    if not is_wanted.any():
        known = [repr(name) for name in dict.fromkeys(table[column]) if name is not None]
        listed = ", ".join(known[:20]) + ", ..." * (len(known) > 20)
        raise ValueError(f"This scorecard has no {column} {wanted!r}; it has {listed or 'none'}.")
    return pick(table, is_wanted)


def _last_step(table: Table) -> Table:
    """Each line once: a log repeats a step if an alarm fires while labels are awaited."""
    table = pick(table, table["step"] == table["step"][-1])
    places = zip(table["metric"], table["class"], table["segment"], strict=True)
    latest = {place: at for at, place in enumerate(places)}
    return pick(table, list(latest.values()))


def _plot_scorecard(
    table: Table,
    source: Any,
    ax: Axes | None,
    is_forest: bool,
    metric: str | None,
    segment: str | None,
) -> Axes:
    table = table if metric is None else _only(table, "metric", metric)
    if is_forest:
        table = _last_step(table)
    elif not table["step"][-1]:
        raise ValueError('A table has no steps. Plot history(), or pass view="segments".')
    else:
        table = _only(table, "segment", segment)
    over_time = partial(scorecard.draw_over_time, alarms=getattr(source, "alarms", ()))
    draw = scorecard.draw_forest if is_forest else over_time
    if ax is not None:
        draw(ax, table)
        return ax
    # Metrics have their own units, so each gets a panel.
    parts = [_only(table, "metric", name) for name in dict.fromkeys(table["metric"])]
    lines = min(max(len(part["n"]) for part in parts), scorecard.MOST_LINES)
    axes = _panels(len(parts), 5.5, 1.3 + 0.24 * lines if is_forest else 3.6)
    for panel, part in zip(axes, parts, strict=True):
        draw(panel, part)
    return axes[0]


def _plot_monitor(table: Table, source: Any, ax: Axes | None, view: View | None) -> Axes:
    is_paired = "empirical_risk" not in table
    if is_paired and not pairs_in(table):
        raise ValueError("This table has no column 'empirical_risk', so it is not a history.")
    ax = ax or _panels(1, 8, 4.5)[0]
    loss = getattr(source, "loss_name", "loss")
    if "capped" not in loss and getattr(source, "loss_range", (0, 1)) != (0, 1):
        loss += " (from {:g} to {:g})".format(*source.loss_range)
    if is_paired:
        risk.draw_pairs(ax, table, loss)
        return ax
    anytime = {name: bound.anytime for name, bound in getattr(source, "bounds", {}).items()}
    if view == "margin":
        risk.draw_margins(ax, table, anytime, loss)
    else:
        risk.draw_risk(ax, table, anytime, loss, getattr(source, "alarm_at", None))
    return ax


def plot(
    source: Any,
    ax: Axes | None = None,
    *,
    view: View | None = None,
    metric: str | None = None,
    segment: Any = None,
) -> Axes:
    """Draw a monitor, a scorecard, a wrapped model, a comparison, a history or a log file.

    Parameters
    ----------
    source
        A history or a log does not say whether your own bound is anytime, so it is drawn as
        fixed-n. Nor does it name the loss.
    ax
        The matplotlib axes to draw on. Without them, a scorecard gets a panel for each metric.
    view
        ``"risk"``, a monitor's default, shows the bounds and the mean loss of each stretch of rows.
        ``"margin"`` shows each bound minus the empirical risk, on logarithmic axes.
        ``"scorecard"``, a scorecard's default, shows its intervals over time, by date if it has
        dates. ``"segments"`` shows each segment's at the last step. Both show windows and alarms.
    metric
        For a scorecard, the one metric to draw.
    segment
        For ``view="scorecard"``, the segment to draw in place of the overall lines.

    Returns
    -------
    Axes
        The first panel, if there are several. Save the picture with ``.figure.savefig(path)``.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from riskcert import RiskMonitor
    >>> monitor = RiskMonitor(loss_range=(0, 10))
    >>> monitor.update_many([0, 4, 1, 0] * 250)
    >>> plot(monitor, Figure().subplots()).get_ylabel()
    'risk: average loss (from 0 to 10)'
    """
    if view not in (None, *get_args(View)):
        raise ValueError(f"view must be one of {', '.join(get_args(View))}; got {view!r}.")
    if not isinstance(ax, Axes | None):
        raise TypeError(
            "ax must be matplotlib axes; to save, use plot(source).figure.savefig(path)."
        )
    if segment is not None and view == "segments":
        raise ValueError('view="segments" draws every segment; segment= goes with "scorecard".')
    if view is None and (metric is not None or segment is not None):
        view = "scorecard"
    source = _part_of(source, view)
    segment = None if segment is None else str(segment)
    table = _records(source, segment)
    if table and "metric" not in table:
        table = pick(table, table["n"] > 0)  # records written before the first label came
    if not len(table.get("n", ())):
        raise ValueError("There is nothing to plot: no row has been scored.")
    if "metric" in table:
        if view not in (None, *_SCORECARD_VIEWS):
            raise ValueError(f'A scorecard has the views "scorecard" and "segments"; got {view!r}.')
        return _plot_scorecard(table, source, ax, view == "segments", metric, segment)
    if view in _SCORECARD_VIEWS or metric is not None or segment is not None:
        raise ValueError(
            "There is no scorecard here. A model has one if it is certified with metrics=, and "
            "the one that goes with run.csv is logged to run.scorecard.csv."
        )
    return _plot_monitor(table, source, ax, view)
