"""Served predictions on their way to the recorder: asked about, held, labelled or given up on."""

import time
import warnings
from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import numpy as np

from riskcert.losses import Loss
from riskcert.monitor import UNKNOWN_LOSS
from riskcert.scoring.budget import LabelBudget
from riskcert.scoring.fingerprints import label_key
from riskcert.scoring.labels.alarm import EarlyAlarm
from riskcert.scoring.labels.queue import LateLabels
from riskcert.scoring.new_row_alarm import unit_loss
from riskcert.scoring.observation import Observation
from riskcert.scoring.options import Options
from riskcert.scoring.recorder import Recorder


def _seconds(moment: Any) -> float:
    if isinstance(moment, np.datetime64):
        return float(moment.astype("datetime64[us]").astype(np.int64)) / 1e6
    if isinstance(moment, datetime):
        return moment.timestamp()
    if isinstance(moment, date):
        return 86_400.0 * moment.toordinal()
    raise ValueError(f"moment= must give each row a date or a datetime; got {moment!r}.")


class Desk:
    """``judge`` gives a row its label and its loss."""

    def __init__(
        self,
        options: Options,
        loss: Loss,
        recorder: Recorder,
        budget: LabelBudget | None,
        judge: Callable[[Observation, Any], None],
    ) -> None:
        self.late = LateLabels(options.delayed == "in_order", options.max_delay)
        self.budget, self._recorder, self._judge = budget, recorder, judge
        self._options, self._monitor, self._range = options, recorder.monitor, loss.range
        self._alarm, self._cold = None, 0
        if options.tolerance is not None:
            self._alarm = EarlyAlarm(self._monitor, options.tolerance, options.warm_up)

    def restore(self, saved: dict[str, Any]) -> None:
        self.late.restore(saved)
        for row in self.late.queue:
            self._enter(row)
            if row.is_settled:
                self._show_alarm(row)

    def hold(self, row: Observation) -> None:
        """Take a served prediction. Under a budget, toss the coin for its label."""
        late, guard = self.late, self._recorder.guard
        if late.is_held(row):
            return
        if late.is_timed:
            row.time = time.time() if self._options.moment is None else _seconds(row.time)
            late.now = max(late.now, row.time)
        if self.budget is not None and not row.is_cold:
            if guard is not None:
                row_id = None if row.row_id is None else label_key(row.row_id)
                row.mark = guard.see(row.key, 0, row_id)
            scores = row.scores
            if isinstance(scores, dict) and scores:
                row.confidence = max(scores.values())
            row.probability, row.guess, wanted = self.budget.ask(row.confidence)
            row.is_settled = not wanted
        self._enter(row)
        late.hold(row)
        if row.is_settled:
            self._show_alarm(row)

    def _enter(self, row: Observation) -> None:
        self._cold += row.is_cold
        if self._alarm is not None and not row.is_cold:
            row.position = self._alarm.hold()

    def _show_alarm(self, row: Observation) -> None:
        if self._alarm is not None and not (row.is_cold or row.is_rejected):
            loss = unit_loss(row.loss, self._range) / (row.probability or 1.0)
            self._alarm.settle(row.position, loss)

    def settle(self, held: Observation | None, row: Observation, was_learned: bool) -> None:
        """``row`` has come with its label, and ``held`` is its prediction, if it has one."""
        recorder, in_budget = self._recorder, self.budget is not None
        default = self._options.default_label
        if held is None:
            # Its row may have been scored by the default so long ago that it is forgotten.
            if self.late.has_forgotten and default is not None and row.label != default:
                self._monitor.account.overturn(1, 1.0)
            if warning := self.late.miss(row.row_id, is_expected=in_budget):
                warnings.warn(warning, stacklevel=5)
        elif held.position < 0:
            if held.is_defaulted and row.label != default:
                self._monitor.account.overturn(1, 1.0)
            self.late.settle(held)
        else:
            return self._accept(held, row, was_learned)
        if was_learned:
            recorder.skip(row, in_budget)
        else:
            self._monitor.count("rejected")

    def _accept(self, held: Observation, row: Observation, was_learned: bool) -> None:
        held.key, held.copy, guard = row.key, row.copy, self._recorder.guard
        if self.budget is None or held.is_cold:
            held.is_rejected = not was_learned
            if held.is_rejected:
                self._monitor.count("rejected")
            elif guard is not None and not held.is_cold:
                row_id = None if row.row_id is None else label_key(row.row_id)
                held.arrival = guard.check_in(row.key, label_key(row.label), row_id)
        else:
            # Only labelled rows can be rejected or found out, so neither may drop a row here.
            self.budget.observe(held.confidence, unit_loss(held.loss, self._range))
            was_known = guard is not None and guard.note_label(row.key, label_key(row.label))
            if row.copy or (was_known and held.mark.first and held.mark.verdict.detailed):
                held.loss = UNKNOWN_LOSS
        self._show_alarm(held)
        self.late.settle(held)

    def release(self, everything: bool = False) -> None:
        """Record the predictions that no earlier one holds back."""
        late, monitor, recorder = self.late, self._monitor, self._recorder
        if late.is_timed and self._options.moment is None:
            late.now = max(late.now, time.time())
        for row, is_late in late.release(everything):
            monitor.pending, self._cold = len(late.queue), self._cold - row.is_cold
            if not row.is_settled:
                self._give_up(row, is_late)
            if row.is_cold or row.is_rejected:
                recorder.leave_out(1)
                if row.label is not None and not row.is_rejected:
                    recorder.skip(row, self.budget is not None)
            else:
                recorder.row(row)
        recorder.set_pending(len(late.queue))
        if self.budget is not None and late.queue:
            monitor.account.next_pending = late.queue[0].probability or 1.0, late.queue[0].guess
        if self._alarm is not None and (at := self._alarm.look(len(late.queue) - self._cold)):
            monitor.wait(alarm_at=at)

    def _give_up(self, row: Observation, is_late: bool) -> None:
        if is_late and self._options.default_label is not None and not row.is_cold:
            self._judge(row, self._options.default_label)
            row.is_defaulted = True
            self._monitor.count("defaulted")
            if self.budget is not None:
                self.budget.observe(row.confidence, unit_loss(row.loss, self._range))
        else:
            row.label, row.loss = None, UNKNOWN_LOSS
            row.frozen_losses = dict.fromkeys(row.frozen or (), UNKNOWN_LOSS)
