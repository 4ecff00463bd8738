"""A card as a sentence, a table and remarks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from riskcert.bounds.frozen import IID_ROWS
from riskcert.metrics import Quantile
from riskcert.metrics.standard import RocAuc
from riskcert.monitor.report import Printable, rounded_down, rounded_up
from riskcert.scorecard.lines import Line
from riskcert.scorecard.names import OTHER
from riskcert.scorecard.sheet import Sheet

_SHOWN = 200


def _cells(line: Line) -> list[str]:
    names = (
        "" if name is None else " ".join(str(name).split()) for name in (line.label, line.segment)
    )
    value = f"{line.value:.4g}" if line.value == line.value else "-"
    return [
        line.metric,
        *names,
        value,
        rounded_down(line.lower),
        rounded_up(line.upper),
        f"{line.n:,}",
    ]


@dataclass(frozen=True, repr=False)
class ScorecardReport(Printable):
    """A card at one step, for a terminal or a notebook, and as data for a page of your own.

    Attributes
    ----------
    sentence
        The claim in plain words, and how many served predictions it does not cover.
    lines
        Every `Line`.
    caveats
        What was left out, or counted at its worst.
    meanings
        What each metric is the average of.
    assumptions
        What the intervals are about, and when they hold.
    n, delta, pending, counts
        As on the card.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> Scorecard(["accuracy"]).report().sentence
    'No rows have been scored yet.'
    """

    sentence: str
    lines: list[Line]
    caveats: list[str]
    meanings: list[str]
    assumptions: list[str]
    n: int
    delta: float
    pending: int
    counts: dict[str, int]
    source: Any = field(default=None, compare=False)
    """The card, whose history `to_html` draws."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"source": None}

    def to_html(self, path: str | os.PathLike[str] | None = None, *, verdicts: Any = ()) -> str:
        """One self-contained page for sign-off.

        Parameters
        ----------
        path
            Where to write it, if anywhere.
        verdicts
            Results of ``meets``, for the page's verdict.

        Returns
        -------
        str
        """
        from riskcert.pages import sign_off

        return sign_off(self, path=path, verdicts=verdicts)

    def rows(self, limit: int | None = None) -> list[list[str]]:
        """The table as text, with its header first and no empty columns.

        Parameters
        ----------
        limit
            The most lines to give.

        Returns
        -------
        list of list of str
        """
        rows = [_cells(line) for line in self.lines[:limit]]
        header = ["metric", "class", "segment", "value", "at least", "at most", "rows"]
        used = [i for i in range(len(header)) if i not in (1, 2) or any(row[i] for row in rows)]
        return [[row[i] for i in used] for row in (header, *rows)]

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        hidden = len(self.lines) - _SHOWN
        more = [f"{hidden:,} more lines are in table()."] if hidden > 0 else []
        remarks = [*more, *self.caveats, *self.meanings, *self.assumptions]
        return self.sentence, self.rows(_SHOWN), remarks


def _sentence(sheet: Sheet, lines: Sequence[Line], pending: int) -> str:
    n, waiting = sheet.n, ""
    if pending:
        share = f"{int(1000 * n / (n + pending)) / 10:g}%"
        waiting = f"\nThis covers {share} of the served predictions; {pending:,} are not covered."
    if not n or not lines:
        return f"No rows have been scored yet.{waiting}"
    rows = f"{n:,} held-out rows" if sheet.settings.held_out else f"{n:,} rows"
    confidence = f"{100 * (1 - sheet.settings.delta):.12g}%"
    return (
        f"After {rows}, {lines[0].title} is {lines[0].interval}, with {confidence} confidence "
        f"in the whole card.{waiting}"
    )


def _caveats(sheet: Sheet, twins: Mapping[str, Sheet]) -> Iterator[str]:
    counts, settings, entries = sheet.counts, sheet.settings, sheet.layout.overall.values()
    for name, twin in twins.items():
        yield (
            f"Each interval is widened to hold for {name} ({twin.n:,} rows) as well as for all "
            "rows. The values are over all rows."
        )
    if counts.unknown:
        yield f"Labels that never came, each taken at its worst for each bound: {counts.unknown:,}."
        if any(isinstance(entry.metric, RocAuc) for entry in entries):
            yield "ROC AUC needs every label, so it has no bounds where one is unknown."
    if any(isinstance(e.metric, RocAuc) and sheet.scores_drift(e.gauge) for e in entries):
        yield (
            "The scores drift, so ROC AUC has no bounds. Its value is that among rows close in "
            "time. Start a new card."
        )
    if counts.no_prediction:
        yield f"Rows with no usable prediction, counted as wrong: {counts.no_prediction:,}."
    if settings.weighted:
        yield (
            f"Rows that drew no label: {counts.unlabelled:,}. Each label is weighted by its "
            "probability, and the intervals cover all rows."
        )
    for entry in entries:
        if (capped := sheet.excess(entry, None))[0]:
            yield (
                f"{entry.name}: {capped[0]:,.0f} losses were capped, which took {capped[1]:.4g} "
                "off the mean loss. The interval is of the capped loss; meets() adds that back."
            )
    if OTHER in sheet.segments():
        limit = f"past the first {settings.max_segments:,}"
        which = (
            "that are not listed in segments="
            if settings.segments and not settings.held_out
            else limit
        )
        yield f"Segments {which} are pooled as {OTHER}. Check that the segment is not an id."
    if sheet.names.segments and counts.no_segment:
        yield f"Rows that are in no segment's lines: {counts.no_segment:,}."
    if counts.cut:
        yield f"Merged parts that ended at a pending row, counted as unknown: {counts.cut:,}."
    positive = settings.positive_label
    if settings.needs_positive and sheet.n and positive not in sheet.names.classes:
        yield f"The positive class, {positive!r}, has not occurred yet."


def _assumptions(sheet: Sheet) -> Iterator[str]:
    settings = sheet.settings
    when = "for this one set of rows" if settings.held_out else "at any step, so you may watch them"
    yield (
        f"The chance that any interval on the card is wrong is at most {settings.delta:g}, {when}."
    )
    if settings.frozen:
        yield f"The intervals are about this one model. They assume that {IID_ROWS}."
    else:
        yield (
            "The intervals are about the models that made the predictions, on average, not about "
            "the last one. They assume that each row was new to the model; the rows may drift."
        )
    if not settings.held_out and any(isinstance(m, Quantile) for m in settings.metrics.values()):
        yield "A quantile's value is rounded up, by at most 0.8%."


def report(
    sheet: Sheet,
    twins: Mapping[str, Sheet],
    lines: list[Line],
    pending: int,
    notes: Mapping[str, str],
    source: Any,
) -> ScorecardReport:
    meanings = {x.metric: x.covers for x in lines if x.label is None and x.segment is None}
    for name, entry in sheet.layout.by_class.items():
        meanings[f"{name} of a class"] = (
            f"{entry.metric.covers}, with that class as the positive one"
        )
    return ScorecardReport(
        _sentence(sheet, lines, pending),
        lines,
        [*notes.values(), *_caveats(sheet, twins)],
        [f"{name}: {covers}." for name, covers in meanings.items()],
        list(_assumptions(sheet)),
        sheet.n,
        sheet.settings.delta,
        pending,
        sheet.counts._asdict(),
        source,
    )
