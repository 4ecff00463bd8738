"""The document for sign-off: one self-contained page, for readers who are not statisticians."""

import base64
import datetime
import io
import os
import platform
import sys
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from riskcert import __version__
from riskcert._printing import holds, html_table, rounded_up
from riskcert.monitor.paired import PairedReport
from riskcert.monitor.report import Report
from riskcert.plots import plot
from riskcert.scorecard import ScorecardReport
from riskcert.scorecard.lines import as_table

_MOST_LINES, _MOST_PICTURES = 2000, 8
_DRAWN = ("anytime", "recent", "snapshot")  # the older bounds would only distract
_LIBRARIES = ("numpy", "river", "sklearn", "pyarrow", "duckdb", "dask")
_STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.6rem; }
h2 { font-size: 1.15rem; margin-top: 2.2rem; break-after: avoid; }
.claim { font-size: 1.25rem; }
.verdict { border-left: 6px solid #777; background: #f4f4f4; padding: .1rem 1rem; }
.passed { border-color: #00795a; background: #eaf6f1; }
.failed { border-color: #b2182b; background: #fbecec; }
.scroll { overflow-x: auto; }
figure { margin: 1.2rem 0; break-inside: avoid; }
figcaption, footer { color: #555; font-size: .9rem; }
img { max-width: 100%; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #ddd; }
footer { margin: 2.5rem 0; border-top: 1px solid #ddd; }
"""


def _paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if kind else f"<p>{escape(text)}</p>"


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in dict.fromkeys(items))}</ul>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    return f'<div class="scroll">{html_table(rows)}</div>'


def _picture(source: Any, caption: str, height: float, **view: Any) -> str:
    figure, image = Figure(figsize=(8, height), layout="constrained"), io.BytesIO()
    plot(source, figure.subplots(), **view)
    figure.savefig(image, format="png", dpi=130, metadata={"Software": None})
    data = base64.b64encode(image.getvalue()).decode()
    return (
        f'<figure><img alt="{escape(caption)}" src="data:image/png;base64,{data}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )


def _history(report: Any, steps: str) -> Any:
    """The history behind a report, if it has one of several steps; not past the report's own."""
    if (source := getattr(report, "source", None)) is None:
        return None
    table = {
        # Names come as lists, and NumPy would unpack a segment that is a tuple.
        name: np.fromiter(column, object) if isinstance(column, list) else column
        for name, column in source.history().items()
    }
    shown = table[steps] <= report.n
    if len(set(table[steps][shown])) < 2:
        return None
    return {name: column[shown] for name, column in table.items()}


def _measure(report: Report) -> str:
    return "error rate" if report.loss == "0-1 loss" else f"average {report.loss}"


def _risk_picture(report: Report) -> Iterator[str]:
    if (table := _history(report, "n")) is not None:
        others = (
            [name for name in report if not name.startswith(_DRAWN)] if "anytime" in report else []
        )
        yield _picture(
            {name: column for name, column in table.items() if name not in others},
            f"The {_measure(report)} as rows came in. The black line is the measured average, and "
            "the line named anytime is the certified limit.",
            4.2,
        )


def _card_pictures(card: ScorecardReport) -> Iterator[str]:
    history = _history(card, "step")
    for metric in list(dict.fromkeys(line.metric for line in card.lines if line.n))[
        :_MOST_PICTURES
    ]:
        lines = [line for line in card.lines if line.metric == metric]
        if len(lines) > 1 or history is None:
            caption = f"{metric}: each dot is a measured value, and its bar is the certified range."
            table, height = as_table(lines, card.pending), 1.2 + 0.22 * min(len(lines), 40)
            yield _picture(table, caption, height, view="segments")
        else:
            caption = f"{metric} as rows came in. The band is the certified range."
            yield _picture(history, caption, 3, view="scorecard", metric=metric)


def _verdict(verdicts: Sequence[Any], report: Report | None) -> str:
    fired = report is not None and (report.alarm_at is not None or "alarms" in report.counts)
    reasons = [line for verdict in sorted(verdicts, key=bool) for line in str(verdict).splitlines()]
    if not verdicts and not fired:
        kind, title = "", "No requirement was set"
        reasons = ["This page states what is certified, and does not judge whether that is enough."]
    elif all(verdicts) and not fired:
        kind, title = "passed", "Passed: every requirement is certified"
    else:
        kind, title = "failed", "Not passed"
        if fired and not any("alarm" in reason for reason in reasons):
            reasons.append("The alarm fired: the model was shown to be worse than tolerated.")
    return f'<div class="verdict {kind}"><p><b>{title}.</b></p>{_list(reasons)}</div>'


def _how_to_read(delta: float) -> str:
    return _paragraph(
        "A measured figure is partly luck: other rows would have given another. A certified limit "
        f"allows for that. The method gives a wrong limit in at most {100 * delta:.10g}% of the "
        "runs on which it is used, if the assumptions below hold."
    )


def _figures(report: Report) -> str:
    low, high = report.loss_range
    return _table(
        [
            ["What is measured", "Rows", "Measured", "Certified: at most"],
            [
                f"{_measure(report)}, from {low:g} to {high:g}",
                f"{report.n:,}",
                f"{report.empirical_risk:.4g}" if report.n else "-",
                rounded_up(report.upper),
            ],
        ]
    )


def _scorecard(card: ScorecardReport) -> str:
    hidden = len(card.lines) - _MOST_LINES
    more = _paragraph(f"{hidden:,} more lines are not shown.") if hidden > 0 else ""
    header, *rows = card.rows(_MOST_LINES)
    return (
        _table([header, *([cell or "(all)" for cell in row] for row in rows)])
        + more
        + _list(card.meanings)
    )


def _certificates(report: Report) -> str:
    rows = [
        [c.name, rounded_up(c.upper), f"{c.delta:g}", holds(c.anytime)] for c in report.values()
    ]
    return _table([["Certificate", "Risk at most", "Chance of being wrong", "Holds"], *rows])


def _in_plain_words(report: Report) -> Iterator[str]:
    yield (
        "The limit is about the predictions that were made, on average. It is no promise about "
        "future rows, which may differ, nor about the latest version of a model that learns."
    )
    yield (
        "Each prediction was made before the model had seen that row's answer, and no row was kept "
        "or dropped because of how it turned out."
    )
    yield from report.notes


def _versions() -> str:
    loaded = (f"{n} {sys.modules[n].__version__}" for n in _LIBRARIES if n in sys.modules)
    now = datetime.datetime.now(datetime.UTC)
    return (
        f"Written on {now:%Y-%m-%d at %H:%M} UTC by riskcert {__version__}, with Python "
        f"{platform.python_version()}, {', '.join(loaded)}."
    )


def _sections(report: Report | None, card: ScorecardReport | None) -> Iterator[tuple[str, str]]:
    left_out, assumptions, pictures = list[str](), list[str](), list[str]()
    if report is not None:
        left_out += [line for line in report.opening if line != report.claim]
        assumptions += _in_plain_words(report)
        pictures += _risk_picture(report)
    if card is not None:
        left_out += [*card.sentence.splitlines()[1:], *card.caveats]
        assumptions += card.assumptions
        pictures += _card_pictures(card)
    if report is not None and card is not None:
        assumptions.append(
            "The limit on the loss and the scorecard each have their own chance of being wrong. "
            f"The chance that either is wrong is at most {report.delta + card.delta:g}."
        )
    nothing = "Nothing: every row that was handed over is counted in full."
    yield "What was left out, and other cautions", _list(left_out or [nothing])
    if report is not None:
        yield "The figures", _how_to_read(report.delta) + _figures(report)
    if card is not None:
        yield "Scorecard", _how_to_read(card.delta) * (report is None) + _scorecard(card)
    if pictures:
        yield "Pictures", "".join(pictures)
    yield "Assumptions and notes", _list(assumptions)
    if report is not None:
        technical = [remark for remark in report.remarks if remark not in report.notes]
        yield "For statisticians", _certificates(report) + _list(technical)


def _reports(given: Iterable[Any]) -> Iterator[Any]:
    for item in given:
        held = [
            getattr(item, name, None) for name in ("monitor", "monitor_", "scorecard", "scorecard_")
        ]
        if isinstance(item, Report | ScorecardReport):
            yield item
        elif any(part is not None for part in held):
            yield from _reports({id(part): part for part in held}.values())
        elif item is not None:
            yield item.report() if hasattr(item, "report") else item


def sign_off(
    *sources: Any,
    path: str | os.PathLike[str] | None = None,
    verdicts: Any = (),
    title: str = "Model sign-off",
) -> str:
    """One page with the claim, the verdict, the scorecard, plots, what was left out and assumed.

    Parameters
    ----------
    *sources
        A monitor, a scorecard or one of each; their reports; or a wrapped model, a summary or a
        comparison.
    path
        Where to write the page, if anywhere.
    verdicts
        Results of ``monitor.gate`` and ``scorecard.meets``: one, or a list.
    title
        The page's heading.

    Returns
    -------
    str
        The HTML. It has no script and loads nothing.

    Examples
    --------
    >>> from riskcert import RiskMonitor
    >>> monitor = RiskMonitor()
    >>> monitor.update_many([0, 1, 0, 0] * 250)
    >>> "Not passed" in sign_off(monitor, verdicts=[monitor.gate(0.25)])
    True
    """
    found = list(_reports(sources))
    report = next((each for each in found if isinstance(each, Report)), None)
    card = next((each for each in found if isinstance(each, ScorecardReport)), None)
    verdicts = list(verdicts) if isinstance(verdicts, Iterable) else [verdicts]
    if len(found) == 1 and isinstance(found[0], PairedReport):
        body = [f'<div class="scroll">{found[0]._repr_html_()}</div>']
    elif 0 < len(found) == (report is not None) + (card is not None):
        claims = [report.claim] if report is not None else []
        claims += card.sentence.splitlines()[:1] if card is not None else []
        body = [
            *(_paragraph(claim, "claim") for claim in claims),
            _verdict(verdicts, report),
            *(f"<h2>{heading}</h2>{content}" for heading, content in _sections(report, card)),
        ]
    else:
        raise TypeError("A page is of one monitor, one scorecard, one of each, or a comparison.")
    body = [f"<h1>{escape(title)}</h1>", *body, f"<footer>{_paragraph(_versions())}</footer>"]
    page = (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body>"
        + "\n".join(body)
        + "</body></html>\n"
    )
    if path is not None:
        Path(path).write_text(page, "utf-8", "backslashreplace")
    return page
