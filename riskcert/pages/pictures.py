"""The page's pictures, drawn from the history behind each report."""

from collections.abc import Iterator
from html import escape
from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from riskcert.plots import plot
from riskcert.plots.embedding import image
from riskcert.plots.reading import as_table
from riskcert.plots.scorecard import MOST_LINES
from riskcert.sinks.records import Table, pick

_DRAWN = ("anytime", "recent", "snapshot")  # the older bounds would only distract
# Beyond these a page is too long to be read, and too large to be mailed.
_MOST_METRICS = 12
_MOST_SEGMENTS = 6


def _picture(source: Any, caption: str, height: float, **view: Any) -> str:
    figure = Figure(figsize=(8, height), layout="constrained")
    plot(source, figure.subplots(), **view)
    return f"<figure>{image(figure, caption)}<figcaption>{escape(caption)}</figcaption></figure>"


def _history(report: Any, steps: str) -> Table | None:
    """The history up to the report's own step, if it has several records."""
    source: Any = getattr(report, "source", None)
    if not hasattr(source, "history"):
        return None
    table = as_table(source.history())
    table = pick(table, table[steps] <= report.n)
    return table if len(np.unique(table[steps])) > 1 else None


def of_risk(report: Any, measure: str) -> Iterator[str]:
    table = _history(report, "n")
    if table is None:
        return
    if "anytime" in report:
        table = {k: v for k, v in table.items() if k not in report or k.startswith(_DRAWN)}
    caption = (
        f"The {measure} as rows came in. The black line is the measured average, and the line "
        "named anytime is the certified limit."
    )
    if "recent" in table:
        caption += " The line named recent is the limit for the latest rows alone."
    # The history may have skipped the very row at which the alarm fired.
    fired = getattr(report.source, "alarm_at", None)
    if fired is not None and fired > report.n:
        fired = None
    yield _picture(SimpleNamespace(history=lambda: table, alarm_at=fired), caption, 4.2)


def of_differences(report: Any) -> Iterator[str]:
    table = _history(report, "n")
    if table is not None:
        caption = "Each difference in risk as rows came in. Its band is the certified range."
        yield _picture(table, caption, 4.2)


def _lines_now(report: Any) -> Table:
    """The report's lines as a table, with their windows and alarms."""

    def place(line: Any) -> tuple[Any, ...]:
        return line.metric, line.label, line.segment

    lines = report.lines
    table = {"class": [line.label for line in lines]}
    for name in "metric", "segment", "value", "lower", "upper", "n":
        table[name] = [getattr(line, name) for line in lines]
    alarmed = set(map(place, report.alarms))
    table["alarm"] = [place(line) in alarmed for line in lines]
    if report.recent is not None:
        recent = {place(line): line for line in report.recent.lines}
        for name in "value", "lower", "upper", "n":
            figures = [getattr(recent.get(place(line)), name, np.nan) for line in lines]
            table[f"recent_{name}"] = figures
    return as_table(table)


def _over_time(report: Any, history: Table, metric: str, segment: Any) -> Iterator[str]:
    name = None if segment is None else str(segment)
    if not np.any((history["metric"] == metric) & np.equal(history["segment"], np.array(name))):
        return
    subject = metric if name is None else f"{metric} in {name}"
    caption = f"{subject} as rows came in. The band is the certified range."
    if "recent_value" in history:
        caption += " The broken line and its band are for the latest rows alone."
    card = SimpleNamespace(history=lambda: history, alarms=report.alarms)
    yield _picture(card, caption, 3.4, view="scorecard", metric=metric, segment=name)


def of_scorecard(report: Any, troubled: list[Any]) -> Iterator[str]:
    """Each metric over time and by segment; and over time on ``troubled`` or alarmed lines."""
    history = _history(report, "step")
    now = _lines_now(report)
    places = dict.fromkeys((each.metric, each.segment) for each in (*report.alarms, *troubled))
    in_segments = [place for place in places if place[1] is not None][:_MOST_SEGMENTS]
    metrics = list(dict.fromkeys(line.metric for line in report.lines if line.n))
    for metric in metrics[:_MOST_METRICS]:
        if history is not None:
            for segment in (None, *(segment for name, segment in in_segments if name == metric)):
                yield from _over_time(report, history, metric, segment)
        lines = pick(now, now["metric"] == metric)
        if len(lines["n"]) > 1 or history is None:
            caption = f"{metric}: each dot is a measured value, and its bar is the certified range."
            height = 1.2 + 0.26 * min(len(lines["n"]), MOST_LINES)
            yield _picture(lines, caption, height, view="segments")
