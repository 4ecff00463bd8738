"""A paired scorecard as text and as HTML, with what it covers and what it leaves out."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from riskcert._printing import Printable, rounded_down, rounded_up
from riskcert.bounds.base import FRESH_ROWS
from riskcert.monitor import pairs
from riskcert.paired.lines import PairedLine
from riskcert.paired.state import State

# Past this, a printed table is no longer read; `table` has every line.
SEGMENTS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class PairedScorecardReport(Printable, pairs.SavedFields, kind="paired scorecard report"):
    """The differences at one step. It prints as text, and in a notebook as a table.

    Attributes
    ----------
    lines : list of PairedLine
        For each pair and metric: over all rows, and in the largest segments.
    n : int
        The rows that every model scored.
    delta : float
        The chance that any interval is ever wrong.
    warnings, notes : list of str
        What the intervals leave out; and what they cover and assume.

    Examples
    --------
    >>> from riskcert import PairedScorecard
    >>> card = PairedScorecard(["a", "b"], ["recall", "fpr"])
    >>> card.update_many([1, 0] * 100, {"a": [1, 1] * 100, "b": [0, 0] * 100})
    >>> [line.verdict for line in card.report().lines]
    ['a', 'b']
    """

    lines: list[PairedLine]
    n: int
    delta: float
    warnings: list[str]
    notes: list[str]
    held_out: str = ""
    source: Any = field(default=None, compare=False)

    def to_html(self, path: str | os.PathLike[str] | None = None, *, verdicts: Any = ()) -> str:
        """One self-contained page for sign-off, with each ``verdict(...).decision`` given."""
        from riskcert.pages import sign_off

        return sign_off(self, path=path, verdicts=verdicts)

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        rows = [["metric", "segment", "difference", "rates", "at least", "at most", "better"]]
        for line in self.lines:
            segment = "(all)" if line.segment is None else str(line.segment)
            pair = f"{line.first} - {line.second}"
            values = f"{line.first_value:.3g} - {line.second_value:.3g}"
            ends = rounded_down(line.lower), rounded_up(line.upper)
            rows.append([line.metric, segment, pair, values, *ends, line.verdict])
        if all(line.segment is None for line in self.lines):
            rows = [[row[0], *row[2:]] for row in rows]

        blocked = pairs.reasons_against(
            (f"{line.first} - {line.second} in {_subject(line)}", line.verdict)
            for line in self.lines
        )
        heading = [pairs.size_of(self.n, self.held_out), *self.warnings]
        return "\n".join(heading), rows, [*self.notes, *blocked]


def _subject(line: PairedLine) -> str:
    return line.metric if line.segment is None else f"{line.metric} for {line.segment}"


def notes(state: State, own: Mapping[str, str]) -> Iterator[str]:
    """What the intervals cover and assume, then whatever applies to these rows."""
    settings = state.reader.settings
    if state.held_out:
        yield pairs.held_out_meaning("rates", settings.delta, state.held_out)
    else:
        yield (
            "Each interval covers a difference in a rate over these rows, for the models that made "
            f"the predictions. The chance that any is ever wrong is at most {settings.delta:g}. "
            f"Assumes that {FRESH_ROWS}."
        )
    if settings.needs_positive:
        yield f"The positive class is {settings.positive_label!r}."
    views = state.views
    for name, counts in views.in_play.items():
        yield pairs.rests_on(name, counts.n // state.copies(name), views.findings)
    yield from pairs.notes_on(state.gaps)
    if (hidden := len(state.reader.segments) - SEGMENTS_SHOWN) > 0:
        yield f"Smaller segments, which only table() shows: {hidden:,}."
    yield from own.values()
