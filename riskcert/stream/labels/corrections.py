"""Replacing the label of a row that has been recorded.

The new label must reach just those sums that took the old one, so a receipt is kept for each run
of rows with ids: where it went, and with which of the guard's marks. A row that can no longer be
traced is counted as overturned, and every verdict then allows for it at its worst.
"""

from bisect import bisect
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from riskcert.monitor.views import Column, Findings, Marks
from riskcert.results import Observations, Results
from riskcert.stream.labels.queue import Correction, LabelQueue


class _Receipt(NamedTuple):
    position: int
    """That of the run's first row in the queue."""
    number: int
    """Its place among the scored rows."""
    marks: Marks | None


def _flags(column: Column | None, places: Any) -> list[bool] | None:
    return None if column is None else [bool(column[place]) for place in places]


def _marks_at(marks: Marks, places: Any) -> Marks:
    first = _flags(marks.first, places)
    return Marks(len(places), first, _flags(marks.copy, places), marks.findings)


class Corrections:
    def __init__(self, results: Results, queue: LabelQueue) -> None:
        self._results = results
        self._queue = queue
        self._receipts: list[_Receipt] = []

    def note(self, position: int, marks: Marks | None) -> None:
        """The rows from this position on are about to be recorded."""
        self._receipts.append(_Receipt(position, self._results.n, marks))

    def _receipt_at(self, position: int) -> int:
        """-1 for a row that was recorded with no receipt, as by an earlier release."""
        return bisect(self._receipts, position, key=attrgetter("position")) - 1

    def trim(self) -> None:
        """Drop the receipts for rows that the queue has forgotten."""
        del self._receipts[: max(self._receipt_at(self._queue.start), 0)]

    def apply(self) -> list[tuple[Observations, Observations, Marks | None]]:
        """Make the corrections that are due. Give the rows before and after, with their marks."""
        made = []
        due = self._queue.take_corrections()
        for index, run in groupby(due, lambda correction: self._receipt_at(correction.position)):
            change = self._replace(list(run), self._receipts[index] if index >= 0 else None)
            if change is not None:
                made.append(change)
        return made

    def _replace(
        self, corrections: list[Correction], receipt: _Receipt | None
    ) -> tuple[Observations, Observations, Marks | None] | None:
        account = self._results.account
        positions = [each.position for each in corrections]
        old = self._queue.take(positions)
        new = self._queue.take(positions)
        new.label = [each.label for each in corrections]
        if old.loss is not None:
            new.loss = [each.loss for each in corrections]

        if receipt is not None:
            places = [position - receipt.position for position in positions]
            marks = None if receipt.marks is None else _marks_at(receipt.marks, places)
            if self._results.correct(old, new, marks, [receipt.number + at for at in places]):
                account.counts["corrected"] += len(positions)
                self._queue.put(positions, "label", new.label)
                self._queue.put(positions, "loss", new.loss)
                return old, new, marks
        chances = [1.0] * len(old) if old.probability is None else old.probability
        account.overturn(len(old), sum(1 / chance for chance in chances))
        return None

    def to_state(self) -> list[dict[str, Any]]:
        saved = []
        for position, number, marks in self._receipts:
            plain = None
            if marks is not None:
                plain = _marks_at(marks, range(marks.size))._asdict()
                plain["findings"] = marks.findings._asdict()
            saved.append({"position": position, "number": number, "marks": plain})
        return saved

    def restore(self, saved: list[dict[str, Any]]) -> None:
        for receipt in saved:
            marks = receipt["marks"]
            if marks is not None:
                marks = Marks(**marks | {"findings": Findings(**marks["findings"])})
            self._receipts.append(_Receipt(receipt["position"], receipt["number"], marks))
