"""The end of the path: the guard marks a scored row, and all that keeps sums takes it."""

import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from riskcert._warnings import ReplayWarning
from riskcert.monitor import UNKNOWN_LOSS, RiskMonitor
from riskcert.monitor.views import ROWS, Mark, Views
from riskcert.scorecard import Scorecard
from riskcert.scoring.baselines import Baselines
from riskcert.scoring.fingerprints import label_key
from riskcert.scoring.frozen import Snapshots
from riskcert.scoring.guard import ReplayGuard
from riskcert.scoring.new_row_alarm import NewRowAlarm
from riskcert.scoring.observation import Observation

Observer = Callable[[list[float], Mark | None], None]
"""Takes rows' raw losses and their mark; with no losses, one row that was left out."""

_FIRST_CHECK = 32  # repeats before a warning, as the first verdicts on a stream are unsure
_SHORTEST_RUN = 16  # rows, on average, below which a batch is recorded one row at a time


def card_arguments(row: Observation) -> dict[str, Any]:
    """A row or a batch, as a scorecard takes it after the label."""
    prediction = row.prediction
    if prediction is None:  # which a scorecard would read off the score
        prediction = np.full(len(row.key), math.nan) if row.is_batch else math.nan
    given = {"score": row.scores, "segment": row.segment, "probability": row.probability}
    return {"y_pred": prediction} | given


class Recorder:
    """Marks rows, and hands them to the monitor, the scorecard, the snapshots and observers."""

    def __init__(
        self,
        monitor: RiskMonitor,
        guard: ReplayGuard | None,
        card: Scorecard | None,
        snapshots: Snapshots | None,
        baselines: Baselines | None,
        alarm: NewRowAlarm | None,
    ) -> None:
        self.monitor, self.guard, self.card = monitor, guard, card
        self.snapshots, self.baselines, self.alarm = snapshots, baselines, alarm
        self.card_views: Views[Scorecard] = Views()
        self.observers: list[Observer] = []
        self.has_warned = False
        self.repeats, self.next_check = 0, _FIRST_CHECK
        if baselines is not None:
            monitor.baselines = baselines

    def row(self, row: Observation) -> None:
        """Record one row. Its loss is ``None`` if it drew no label."""
        mark, label = row.mark, row.label
        if mark is None and self.guard is not None and label is not None:
            row_id = None if row.row_id is None else label_key(row.row_id)
            mark = self.guard.see(row.key, label_key(label), row_id, row.copy, row.arrival)
        self._take(row, mark)
        if mark is not None and not mark.first:
            self._note_repeats(1, mark)

    def plain_row(self, mark: Mark, raw: float, label: Any) -> None:
        """`row`, with no scorecard, snapshots, weights or oracle."""
        self.monitor.record(raw, mark)
        if self.baselines is not None:
            self.baselines.add(label)
        if self.observers or self.alarm:
            self._tell([raw], mark)
        if not mark.first:
            self._note_repeats(1, mark)

    def _take(self, row: Observation, mark: Mark | None) -> None:
        if row.moments is None:
            self.monitor.record(row.loss, mark, row.probability, row.guess)
        else:
            self.monitor.record_many(np.array([row.loss]), mark, moments=row.moments)
        if self.baselines is not None and row.label is not None:
            self.baselines.add(row.label)
        if self.card is not None:
            for card in self._cards(self.card, mark):
                if row.loss == UNKNOWN_LOSS:
                    card.update_unknown(**card_arguments(row))
                else:
                    card.update(row.label, **card_arguments(row))
        if row.frozen_losses and self.snapshots is not None:
            losses = {number: [raw] for number, raw in row.frozen_losses.items()}
            self.snapshots.add(losses, [row.loss], [row.label], mark)
        self._tell([row.loss], mark, row.probability)

    def _tell(self, raws: list[Any], mark: Mark | None, probability: float | None = None) -> None:
        if self.alarm is not None and mark and mark.first and self.monitor.doubts_repeats:
            self.alarm.update(raws, probability)
        for observer in self.observers:
            observer(raws, mark)

    def _cards(self, card: Scorecard, mark: Mark | None) -> list[Scorecard]:
        views = self.card_views
        before, twins = views.in_play, views.route_one(card, mark)
        if views.in_play is not before:
            self.hold_card()
        return [*twins, card]

    def hold_card(self) -> None:
        if self.card is not None:
            self.card.hold_against({ROWS[name]: t for name, t in self.card_views.in_play.items()})

    def batch(self, batch: Observation) -> None:
        """Record a batch, in runs of rows that share a mark."""
        marks: list[Mark | None] = [None] * len(batch.key)
        if self.guard is not None:
            labels = list(map(label_key, batch.label.tolist()))
            marks = list(self.guard.see_many(batch.key, labels, batch.row_id, batch.copy))
        runs = [(mark, len(list(run))) for mark, run in itertools.groupby(marks)]
        if len(runs) > 1 and len(runs) * _SHORTEST_RUN > len(marks):
            for row, mark in zip(batch.rows(), marks, strict=True):
                self._take(row, mark)
        else:
            start = 0
            for mark, size in runs:
                self._take_many(batch.take(range(start, start := start + size)), mark)
        if repeats := sum(size for mark, size in runs if mark is not None and not mark.first):
            self._note_repeats(repeats, runs[-1][0])

    def _take_many(self, batch: Observation, mark: Mark | None) -> None:
        self.monitor.record_many(batch.loss, mark, moments=batch.moments)
        if self.baselines is not None:
            self.baselines.add_many(batch.label)
        if self.card is not None:
            for card in self._cards(self.card, mark):
                card.update_many(batch.label, **card_arguments(batch))
        if batch.frozen_losses and self.snapshots is not None:
            losses = {number: raw.tolist() for number, raw in batch.frozen_losses.items()}
            self.snapshots.add(losses, batch.loss.tolist(), batch.label.tolist(), mark)
        self._tell(batch.loss.tolist(), mark)

    def skip(self, row: Observation, in_budget: bool = False) -> None:
        """A row or a batch has trained the model without being scored."""
        if self.guard is not None:
            ids = row.row_id if row.is_batch else [row.row_id]
            for key, y, row_id in zip(*row.columns(), ids or itertools.repeat(None), strict=False):
                if in_budget:
                    self.guard.note_label(key, label_key(y))
                else:
                    self.guard.remember(
                        key, label_key(y), None if row_id is None else label_key(row_id)
                    )
        self.monitor.count("unscored", row.size)

    def set_pending(self, pending: int) -> None:
        """Set the monitor's. The scorecard's takes in all else that the gate allows for."""
        monitor = self.monitor
        monitor.pending = pending
        if self.card is not None:
            uncovered, overturned = monitor.account.left_out()[:2]
            # A label that overturns the default turns a row from right to wrong, hence twice.
            self.card.pending = uncovered + 2 * int(overturned)
        if pending > 1:
            monitor.wait()

    def leave_out(self, rows: int) -> None:
        """Rows that another learner in a comparison may have scored do not count here."""
        for observer in self.observers:
            for _ in range(rows):
                observer([], None)

    def _note_repeats(self, repeats: int, mark: Mark | None) -> None:
        if self.has_warned or mark is None:
            return
        verdict = mark.verdict
        if not (verdict.detailed or verdict.in_pass or mark.copy):
            self.repeats, self.next_check = 0, _FIRST_CHECK
            return
        self.repeats += repeats
        if self.repeats >= self.next_check:
            self.next_check = self.repeats + self.repeats // 8
            if note := self.monitor.unreported_replay():
                self.has_warned = True
                warnings.warn(note, ReplayWarning, stacklevel=5)
