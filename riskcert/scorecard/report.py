"""A card as a sentence, a table and remarks."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from riskcert._printing import Printable, rounded_down, rounded_up
from riskcert.bounds.frozen import IID_ROWS
from riskcert.judging import Account, Kind
from riskcert.metrics import Quantile
from riskcert.scorecard import conditions, gaps, gate
from riskcert.scorecard.alarms import Alarm
from riskcert.scorecard.lines import Line
from riskcert.scorecard.names import OTHER
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.tally import Tally

_SHOWN = 200
_HEADER = "metric", "class", "segment", "value", "at least", "at most", "rows", "cap cut off"
_OPTIONAL = "class", "segment", "cap cut off"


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
        f"+{rounded_up(line.excess)}" if line.excess else "",
    ]


@dataclass(frozen=True, repr=False)
class ScorecardReport(Printable):
    """A card at one step, for a terminal or a notebook, and as data for a page of your own.

    Attributes
    ----------
    sentence
        The claim in plain words, then how many served predictions it does not cover, and
        whatever else bears on a verdict, such as an alarm.
    lines
        Every `Line`.
    caveats
        What was left out, or counted at its worst.
    meanings
        What each metric is the average of.
    assumptions
        What the intervals are about, and when they hold.
    n, delta, pending, counts, states, alarms
        As on the card.
    recent
        With a window, the report of `Scorecard.recent`.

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
    states: dict[str, int] | None = None
    alarms: Sequence[Alarm] = ()
    recent: "ScorecardReport | None" = None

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
        used = [
            i for i, name in enumerate(_HEADER) if name not in _OPTIONAL or any(r[i] for r in rows)
        ]
        return [[row[i] for i in used] for row in (_HEADER, *rows)]

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        hidden = len(self.lines) - _SHOWN
        more = [f"{hidden:,} more lines are in table()."] if hidden > 0 else []
        remarks = [*more, *self.caveats, *self.meanings, *self.assumptions]
        return self.sentence, self.rows(_SHOWN), remarks

    def __repr__(self) -> str:
        return super().__repr__() + ("" if self.recent is None else f"\n\n{self.recent!r}")

    def _repr_html_(self) -> str:
        return super()._repr_html_() + ("" if self.recent is None else self.recent._repr_html_())


def sentence(tally: Tally, lines: Sequence[Line], account: Account, span: str) -> str:
    """``span`` says which rows a window has."""
    n, settings = tally.n, tally.settings
    rows = f"After {n:,} rows"
    if settings.held_out:
        rows = f"After {n:,} held-out {'groups' if settings.grouped else 'rows'}"
    said = ["No rows have been scored yet."]
    if n and lines:
        confidence = f"{100 * (1 - settings.delta):.12g}% confidence in the whole card"
        claim = f"{lines[0].title} is {lines[0].interval}"
        said = [f"{f'Over {span}' if span else rows}, {claim}, with {confidence}."]
    if span:
        return said[0] if n else "The window has no rows yet."
    if uncovered := account.left_out().uncovered:
        share = f"{int(1000 * n / (n + uncovered)) / 10:g}%"
        said.append(
            f"This covers {share} of the served predictions; {uncovered:,} are not covered."
        )
    caveats = [*(c for c in account.caveats if c.kind is not Kind.MERGE), *gate.doubts(tally)]
    return "\n".join([*said, *dict.fromkeys(map(str, caveats))])


def caveats(tally: Tally, twins: Mapping[str, Tally], account: Account) -> Iterator[str]:
    settings, layout, table = tally.settings, tally.layout, tally.state.table
    counts = gaps.counts(table)
    yield from (caveat.text for caveat in account.caveats if caveat.kind is Kind.MERGE)
    yield from account.set_aside()
    for name, twin in twins.items():
        yield (
            f"Each interval is widened to hold for {name} ({twin.n:,} rows) as well as for all "
            "rows. The values are over all rows."
        )
    if counts.unknown:
        yield f"Labels that never came, each taken at its worst for each bound: {counts.unknown:,}."
        if layout.ranking is not None:
            yield "ROC AUC needs every label, so it has no bounds where one is unknown."
    if failed := counts.failed + counts.failed_unlabelled:
        yield f"Rows with no usable prediction, counted as wrong: {failed:,}."
    if corrected := tally.state.corrections or account.counts["corrected"]:
        yield (
            f"Labels that were corrected: {corrected:,}. The intervals are those of "
            "the present labels, and assume that none changes again."
        )
    if overturned := account.counts["overturned"]:
        yield f"Labels that changed too late to correct, which meets() allows for: {overturned:,}."
    if settings.weighted:
        yield (
            f"Rows that drew no label: {counts.unlabelled:,}. Each label is weighted by its "
            "probability, and the intervals cover all rows."
        )
    for entry in layout.overall.values():
        capped, excess = entry.excess.read(tally.state, ALL) if entry.excess else (0, 0.0)
        if capped:
            yield (
                f"{entry.name}: {capped:,.0f} losses were capped, which took {excess / tally.n:.4g}"
                " off the mean loss. The interval is of the capped loss; meets() adds that back."
            )
    if OTHER in tally.names.whole_segments():
        which = f"past the first {settings.max_segments:,}"
        if settings.segments and not settings.held_out:
            which = "that are not listed in segments="
        yield f"Segments {which} are pooled as {OTHER}. Check that the segment is not an id."
    for condition in tally.watch.conditions if tally.watch else ():
        named = {place.segment for place in conditions.places(layout, tally.names, condition)}
        for segment in named - {None, *tally.names.segments}:
            yield f"The alarm on {condition.text} is idle: no segment is called {segment}."
    if cut := layout.gaps.cut(table):
        yield f"Merged parts that ended at a pending row, counted as unknown: {cut:,.0f}."
    if settings.needs_positive and tally.n and settings.positive_label not in tally.names.classes:
        yield f"The positive class, {settings.positive_label!r}, has not occurred yet."


def meanings(tally: Tally, lines: Sequence[Line]) -> Iterator[str]:
    yield from (f"{x.metric}: {x.covers}." for x in lines if x.label is None and x.segment is None)
    for name, entry in tally.layout.by_class.items():
        yield f"{name} of a class: {entry.metric.covers}, with that class as the positive one."


def assumptions(tally: Tally) -> Iterator[str]:
    settings = tally.settings
    when = "at any step, so you may watch them"
    if settings.held_out:
        when = "for this one set of rows"
    elif settings.any_order:
        when = "for these rows as a whole, in any order"
    yield (
        f"The chance that any interval on the card is wrong is at most {settings.delta:g}, {when}."
    )
    if settings.grouped:
        yield (
            "The intervals are about this one model, on new groups. They assume that the groups "
            "are independent, drawn from one distribution, and new to the model."
        )
    elif settings.frozen is True:
        yield f"The intervals are about this one model. They assume that {IID_ROWS}."
    elif settings.frozen:
        yield (
            "The intervals are about this one model, on average over these rows, which may drift. "
            f"ROC AUC and thresholds assume that {IID_ROWS}."
        )
    else:
        yield (
            "The intervals are about the models that made the predictions, on average, not about "
            "the last one. They assume that each row was new to the model; the rows may drift."
        )
    if not settings.held_out and settings.has(Quantile):
        yield "A quantile's value is rounded up, by at most 0.8%."
