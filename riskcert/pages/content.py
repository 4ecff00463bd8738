"""What each kind of report puts on the page.

Reports are told apart, and read, by their public attributes. Their `to_html` calls the page, so the
page cannot import them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from riskcert._printing import holds, rounded_up
from riskcert.judging import Decision
from riskcert.pages import markup, pictures, verdict

ACCEPTED = "A page is of one monitor, one scorecard, one of each, a comparison or a held-out result"

_MOST_LINES = 2000
_MOST_CAUTIONS = 10
_ON_AVERAGE = (
    "The limit is about the predictions that were made, on average. It is no promise about "
    "future rows, which may differ, nor about the latest version of a model that learns."
)
_FAIRLY_SCORED = (
    "Each prediction was made before the model had seen that row's answer, and no row was kept "
    "or dropped because of how it turned out."
)


class Content(NamedTuple):
    """One report's share of the page. ``figures``, ``pictures`` and ``technical`` are HTML."""

    title: str
    claim: str
    cautions: Sequence[str]
    figures: str
    assumptions: Sequence[str]
    deltas: Sequence[float]
    """The chance that it is wrong, for each set of claims that has its own."""
    pictures: Sequence[str] = ()
    technical: str = ""


def _figures(measure: str, n: int, measured: float, upper: float) -> str:
    header = ["What is measured", "Rows", "Measured", "Certified: at most"]
    shown = "-" if math.isnan(measured) else f"{measured:.4g}"
    return markup.table([header, [measure, f"{n:,}", shown, rounded_up(upper)]])


def _certificates(certificates: Any) -> str:
    header = ["Certificate", "Risk at most", "Chance of being wrong", "Holds"]
    rows = [[c.name, rounded_up(c.upper), f"{c.delta:g}", holds(c.anytime)] for c in certificates]
    return markup.table([header, *rows])


def _of_monitor(report: Any) -> Content:
    measure = "error rate" if report.loss == "0-1 loss" else f"average {report.loss}"
    low, high = report.loss_range
    measured = report.empirical_risk if report.n else math.nan
    figures = _figures(f"{measure}, from {low:g} to {high:g}", report.n, measured, report.upper)
    deltas = [report.delta]
    if "recent" in report:
        recent = report["recent"]
        limit = rounded_up(recent.upper)
        figures += markup.paragraph(f"Lately: at most {limit}. That covers {recent.covers}.")
        deltas.append(recent.delta)
    remarks = [remark for remark in report.remarks if remark not in report.notes]
    return Content(
        title="The figures",
        claim=report.claim,
        cautions=[line for line in report.opening if line != report.claim],
        figures=figures,
        assumptions=[_ON_AVERAGE, _FAIRLY_SCORED, *report.notes],
        deltas=deltas,
        pictures=list(pictures.of_risk(report, measure)),
        technical=_certificates(report.values()) + markup.bullets(remarks),
    )


def _of_held_out(result: Any) -> Content:
    return Content(
        title="The figures",
        claim=result.report().claim,
        cautions=result.notes,
        figures=_figures(result.covers, result.n, result.empirical_risk, result.upper),
        assumptions=[f"The limit assumes that {result.assumes}."],
        deltas=[result.delta],
        technical=_certificates([result]),
    )


def _lines(report: Any) -> str:
    header, *rows = report.rows(_MOST_LINES)
    names = [at for at, title in enumerate(header) if title in ("class", "segment")]
    for row in rows:
        for at in names:
            row[at] = row[at] or "(all)"
    hidden = len(report.lines) - _MOST_LINES
    more = markup.paragraph(f"{hidden:,} more lines are not shown.") if hidden > 0 else ""
    return markup.table([header, *rows]) + more


def _of_scorecard(report: Any, verdicts: list[Decision]) -> Content:
    overlooked = verdict.overlooked(report, verdicts)
    cautions = [
        f"Not required of each segment, but {check}" for check in overlooked[:_MOST_CAUTIONS]
    ]
    if len(overlooked) > _MOST_CAUTIONS:
        cautions.append(f"So it is on {len(overlooked) - _MOST_CAUTIONS:,} more lines.")
    claim, *opening = report.sentence.splitlines()
    figures = _lines(report) + markup.bullets(report.meanings)
    deltas = [report.delta]
    if report.recent is not None:
        figures += markup.heading("The latest rows", 3)
        figures += markup.paragraph(report.recent.sentence.splitlines()[0])
        figures += _lines(report.recent)
        deltas.append(report.recent.delta)
    return Content(
        title="Scorecard",
        claim=claim,
        cautions=[*opening, *cautions, *report.caveats],
        figures=figures,
        assumptions=report.assumptions,
        deltas=deltas,
        pictures=list(pictures.of_scorecard(report, [check.line for check in overlooked])),
    )


def _wins(lines: Iterable[Any]) -> Iterator[str]:
    """The verdicts on a comparison's differences in risk, or on its lines."""
    for line in lines:
        figure = getattr(line, "metric", "risk")
        if line.verdict == line.first:
            yield f"{line.first} beats {line.second} on {figure}"
        elif line.verdict == line.second:
            yield f"{line.second} beats {line.first} on {figure}"


def _of_comparison(report: Any, subject: str, lines: Iterable[Any]) -> Content:
    opening, rows, remarks = report.outline()
    wins = "; ".join(_wins(lines))
    over = f"Over {report.n:,} rows"
    claim = f"{over}, no model has been shown to beat another on {subject}."
    if wins:
        claim = f"{over}, with {100 - 100 * report.delta:.10g}% confidence: {wins}."
    return Content(
        title=f"Differences in {subject}",
        claim=claim,
        cautions=opening[1:],
        figures=markup.table(rows),
        assumptions=remarks,
        deltas=[report.delta],
        pictures=list(pictures.of_differences(report)),
    )


def content_of(report: Any, verdicts: list[Decision]) -> Content:
    if hasattr(report, "certificates"):
        return _of_monitor(report)
    if hasattr(report, "assumes") and hasattr(report, "report"):
        return _of_held_out(report)
    if hasattr(report, "sentence"):
        return _of_scorecard(report, verdicts)
    if hasattr(report, "differences"):
        return _of_comparison(report, "risk", report.differences)
    if hasattr(report, "lines"):
        overall = [line for line in report.lines if line.segment is None]
        return _of_comparison(report, "the metrics", overall)
    raise TypeError(f"{ACCEPTED}; got {type(report).__name__}.")
