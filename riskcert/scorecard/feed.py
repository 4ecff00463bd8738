"""The side of a scorecard that takes rows."""

import sys
import uuid
from collections.abc import Hashable
from typing import Any

from riskcert.scorecard.batches import Batch
from riskcert.scorecard.rows import Rows
from riskcert.scorecard.view import View

_FEW = 128  # rows, up to which a batch joins the backlog
_BACKLOG = 2048  # single rows that are added to the sums together
_CHUNK = 32768  # rows of a batch that are, so that the arrays stay in the cache
_RECORDS_A_BATCH = 16  # a record costs as much as thousands of a batch's rows


class Feed(View):
    """The ways to give a `Scorecard` rows, and when its history and logs are written."""

    _runs: frozenset[str]
    _due = 0
    """The step at which `_catch_up` next has work."""

    def update(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
    ) -> None:
        """Add one row. If it is refused, nothing is recorded.

        Parameters
        ----------
        y_true
            The label. Under ``min_probability=``, None or NaN for a row that drew none.
        y_pred
            The prediction, made before the label was learned. By default it is read off the score.
        score
            The positive class's score, or a dict from each class to its probability.
        segment
            The group that the row is in, such as its country.
        probability
            Under ``min_probability=``, the chance that this row had of being labelled.
        """
        with self.lock:
            sheet = self._sheet
            step = sheet.n
            self._append(sheet.intake.row(y_true, y_pred, score, segment, probability, step), step)

    def update_unknown(
        self,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
    ) -> None:
        """Add a served prediction whose label never came. Each bound takes the worst label for it.

        Parameters
        ----------
        y_pred, score, segment, probability
            As for `update`. With no prediction, the bounds allow for any.
        """
        with self.lock:
            step, read = self._sheet.n, self._sheet.intake.row
            self._append(read(None, y_pred, score, segment, probability, step, unknown=True), step)

    def update_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        unknown: Any = False,
    ) -> None:
        """Add rows, as `update` would one by one. If any is refused, none is recorded.

        Parameters
        ----------
        y_true, y_pred, segment, probability
            Columns of one length: lists, or NumPy, pandas, polars or Arrow arrays.
        score
            A column; or class probabilities as a dict of columns, a list of dicts, a data frame or
            a matrix whose columns follow ``classes=``.
        unknown
            True if the missing labels are ones that never came, or a mask of those that are.
        """
        with self.lock:
            batch = Batch(self._sheet, y_true, y_pred, score, segment, probability, unknown)
            if len(batch.rows.truth):
                self._begin()
                batch.keep()
                self._extend(batch.rows)

    def check(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
        unknown: bool = False,
    ) -> None:
        """Raise what `update` would raise for a row, and record nothing.

        Parameters
        ----------
        y_true, y_pred, score, segment, probability
            As for `update`.
        unknown
            Check it as for `update_unknown`, without its label.
        """
        with self.lock:
            read = self._sheet.intake.row
            y_true = None if unknown else y_true
            read(y_true, y_pred, score, segment, probability, self._sheet.n, unknown, keep=False)

    def check_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        unknown: Any = False,
    ) -> None:
        """Raise what `update_many` would raise for a batch, and record nothing.

        Parameters
        ----------
        y_true, y_pred, score, segment, probability, unknown
            As for `update_many`.
        """
        with self.lock:
            Batch(self._sheet, y_true, y_pred, score, segment, probability, unknown)

    def _begin(self) -> None:
        if self.settings.held_out:
            raise ValueError(
                "A held-out card is read-only, as its bounds are for one set of rows. To go on "
                "adding rows, use a Scorecard with frozen=True."
            )
        # Not before the first row: copies of an empty card, as in forked workers, share no rows.
        self._runs = self._runs or frozenset([uuid.uuid4().hex])

    def _append(self, row: tuple[float, ...], step: int) -> None:
        is_due = step + 1 >= self._due
        if is_due:
            self._begin()
        self._sheet.state["backlog"].append(row)
        if is_due:
            self._catch_up()

    def _catch_up(self, record: bool = True) -> None:
        sheet, history = self._sheet, self._history
        sheet.settle()
        step = sheet.n
        if record and history is not None and step >= history.due(sheet):
            history.add(sheet, list(self._twins.values()), self.pending)
        if step >= self._log_due:
            self._write_due()
        self._due = min(step + self._piece(_BACKLOG), self._record_due(), self._log_due)

    def _record_due(self) -> int:
        return sys.maxsize if self._history is None else self._history.due(self._sheet)

    def _piece(self, least: int) -> int:
        """Rows to add at once. Each cell that they touch costs as much as dozens of them."""
        names = self._sheet.names
        return least * (1 + min((len(names.segments) + len(names.classes)) // 128, 8))

    def _extend(self, rows: Rows) -> None:
        start, size = self._sheet.n, len(rows.truth)
        if size <= _FEW:
            columns = (column.tolist() for column in (*rows[:5], *rows.values))
            for step, row in enumerate(zip(*columns, strict=True), start):
                self._append(row, step)
            return
        earliest = step = start
        while step < start + size:
            due = max(self._record_due(), earliest)
            end = max(min(due, step + self._piece(_CHUNK), self._log_due, start + size), step + 1)
            self._sheet.extend(rows.part(slice(step - start, end - start)))
            self._catch_up(record=end >= due)
            if end >= due:
                earliest = end + size // _RECORDS_A_BATCH
            step = end

    def _forked(self) -> None:
        super()._forked()
        self._due = 0
