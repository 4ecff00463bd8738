"""The path of a row: predict, hold, label, learn, record.

An immediate label is a delay of zero. Scoring may raise, and comes before training; recording
comes after it. So a row that is refused changes nothing, and one that is rejected is not scored.
"""

import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from riskcert.judging import Caveat, Kind
from riskcert.monitor import RiskMonitor
from riskcert.scorecard import MISSING, Scorecard
from riskcert.scoring import assembly
from riskcert.scoring.adapter import Adapter
from riskcert.scoring.baselines import Baselines
from riskcert.scoring.budget import LabelBudget
from riskcert.scoring.fingerprints import label_key, numeric_key
from riskcert.scoring.frozen import Snapshots
from riskcert.scoring.guard import ReplayGuard, lineage
from riskcert.scoring.labels import Desk, name_of
from riskcert.scoring.new_row_alarm import NewRowAlarm
from riskcert.scoring.observation import Observation
from riskcert.scoring.options import Options
from riskcert.scoring.oracles import Oracle
from riskcert.scoring.raw import is_usable, raw_loss, raw_losses
from riskcert.scoring.recorder import Recorder, card_arguments
from riskcert.scoring.served import LastServed, Served
from riskcert.storage import require
from riskcert.storage.earlier_rows import EarlierRows

UNSCORED: ContextVar[tuple[int, ...]] = ContextVar("unscored", default=())
"""The ids of the wrappers whose rows only train, in this thread or task."""


class Scorer:
    """Walks the path for one model, under one lock. ``owner`` is the id of its wrapper."""

    def __init__(
        self,
        options: Options,
        adapter: Adapter,
        model: Any,
        owner: int,
        saved: dict[str, Any] | None = None,
    ) -> None:
        self.options, self.adapter, self.model, self.owner = options, adapter, model, owner
        self.loss = loss = assembly.loss_for(options, adapter.is_classifier)
        self._oracle = None if options.oracle is None else Oracle(options.oracle, loss, adapter)
        if saved is not None:
            budget = saved["budget"] and LabelBudget.from_state(saved["budget"])
            monitor, card = saved["monitor"], saved["card"]
            require(monitor.loss_range == loss.range, "its monitor is for another loss")
        else:
            share = options.label_budget
            budget = None if share is None else LabelBudget(share, options.seed)
            card = assembly.new_card(options, loss, adapter, budget)
            monitor = assembly.new_monitor(options, loss, self._oracle, budget)
        adapter.prepare(model, assembly.needs_of(options, loss, card, adapter.is_classifier))
        self.monitor: RiskMonitor = monitor
        self.card: Scorecard | None = card
        self.lock = monitor.lock
        if card is not None:
            card.lock = self.lock
        # An exact reference sample is the user's word that its rows come again by chance.
        is_guarded = options.guard and not (self._oracle and self._oracle.members)
        self.guard = ReplayGuard() if is_guarded else None
        self.snapshots = (
            Snapshots(monitor, saved and saved["snapshots"]) if options.snapshots else None
        )
        has_baselines = budget is None and not isinstance(loss, assembly.NoLoss)
        baselines = Baselines(loss, adapter.is_classifier) if has_baselines else None
        alarm = None
        if options.tolerance is not None:
            alarm = NewRowAlarm(monitor, options.tolerance, options.warm_up)
        self.recorder = Recorder(monitor, self.guard, card, self.snapshots, baselines, alarm)
        self.desk = (
            Desk(options, loss, self.recorder, budget, self._judge) if options.is_delayed else None
        )
        self._has_extras = options.snapshots or options.by is not None or options.moment is not None
        self.last = LastServed()
        self.earlier: EarlierRows | None = None
        self.rows = self.served = 0
        """Rows that the model has learned through the wrapper, and predictions that were held."""
        self.is_cold = not adapter.is_trained(model)
        """Whether the model may be excused for having no prediction."""
        parts = self.desk, card, self._oracle
        self.is_plain = not (self._has_extras or loss.needs_probabilities) and parts == (None,) * 3
        """Whether rows of numbers may take the short cut."""

    def follow(self, parts: Iterable[Any], trains: bool = True) -> None:
        """Know what these parts of a model learn; and if it ``trains`` them, tell others."""
        if self.guard is not None:
            parts = list(parts)
            for memory in lineage.memories(parts):
                if memory is not self.guard:
                    self.guard.absorb(memory)
            if self.earlier is None and self.guard.earlier is not None:
                self.inherit(self.guard.earlier)
            lineage.attach(self.guard, parts, trains)

    def inherit(self, earlier: EarlierRows) -> None:
        """The model met these rows under a release with other fingerprints."""
        self.earlier, self.is_plain = earlier, False
        if self.guard is not None:
            self.guard.earlier = earlier

    def serve(
        self, adapter: Adapter, method: str, X: Any, kwargs: dict[str, Any], ids: Any = None
    ) -> Any:
        """Answer the user's call, and keep the prediction for its label."""
        with self.lock:
            if self.owner in UNSCORED.get():
                return adapter.answer(self.model, method, X, kwargs)[0]
            row, last = self._observe(adapter, X, ids), self.last.get()
            if last is not None and last.is_asked_again(row, method):
                self.last.served = last._replace(methods=(*last.methods[-4:], method))
                return adapter.answer(self.model, method, X, kwargs)[0]
            if self._has_extras and (self.desk is not None or not adapter.batched):
                self._describe(row, adapter, X, kwargs)
            if self.guard is not None and self.options.label_budget is not None:
                self._sample(self.guard, adapter, X, row.key)
            try:
                answer, row.prediction, row.scores = adapter.answer(self.model, method, X, kwargs)
            except Exception:
                # A prediction that failed is one too: its label must count as the worst loss.
                if self.desk is not None:
                    self._hold(self.desk, row, adapter)
                raise
            context = adapter.context(self.model, kwargs) if kwargs else None
            self.last.served = Served(row, adapter.trace(X, row.key), context, (method,))
            if self.desk is not None:
                self._hold(self.desk, row, adapter)
            else:
                self.recorder.set_pending(self.monitor.pending + row.size)
            return answer

    def serve_numbers(self, x: Any) -> Any:
        """`serve`, cut short for the usual row. It must give the same results in half the time."""
        with self.lock:
            thread, key = self.last, numeric_key(x)
            if key is None or thread.served is not None or UNSCORED.get():
                return self.serve(self.adapter, "predict_one", x, {})
            prediction = self.adapter.label(self.model, x)
            self.monitor.pending += 1
            thread.quick = key, x.copy(), prediction
            if self.monitor.pending > 1:
                self.monitor.wait()
            return prediction

    def learn_numbers(self, x: Any, y: Any) -> None:
        """`learn`, cut short in the same way."""
        with self.lock:
            adapter, guard, quick = self.adapter, self.guard, self.last.quick
            if guard is None or guard.is_shared or self.is_cold or UNSCORED.get():
                return self.learn(adapter, x, y, {})
            if quick is not None and adapter.is_same(quick[1], x):
                key, prediction, self.last.quick = quick[0], quick[2], None
            elif quick is None and self.last.served is None and (key := numeric_key(x) or 0):
                prediction = adapter.predict(self.model, x, {}, False)[0]
            else:
                return self.learn(adapter, x, y, {})
            raw = raw_loss(self.loss, prediction, y, self.rows)
            if guard.until_sample:
                guard.until_sample -= 1
            else:
                self._sample(guard, adapter, x, key)
            if quick is not None:
                self.monitor.pending -= 1
            try:
                adapter.learn(self.model, x, y, {})
            except Exception:
                self._reject(1, None, True)
                raise
            self.rows += 1
            self.recorder.plain_row(guard.see(key, label_key(y)), raw, y)
            if adapter.saw_nan:
                self._report_nan(adapter)

    def _observe(self, adapter: Adapter, X: Any, ids: Any, key: Any = None) -> Observation:
        row = Observation(adapter.key(X) if key is None else key)
        if ids is not None:
            row.row_id = ids
            if adapter.batched:
                row.row_id = ids.tolist() if hasattr(ids, "tolist") else list(ids)
                if len(row.row_id) != len(row.key):
                    raise ValueError(
                        f"There are {len(row.key)} rows but {len(row.row_id)} row_ids."
                    )
        return row

    def _sample(self, guard: ReplayGuard, adapter: Adapter, X: Any, key: Any) -> None:
        guard.sample(key if adapter.batched else (key,), X, adapter.rows)

    def _describe(self, row: Observation, adapter: Adapter, X: Any, kwargs: dict[str, Any]) -> None:
        """Note what must be read before the model can edit the row."""
        if (by := self.options.by) is not None:
            row.segment = segments(adapter, X, by)
        if self.options.moment is not None:
            row.time = adapter.feature(X, self.options.moment)
        which = self.loss.needs_probabilities
        trials = self.snapshots.trials if self.snapshots else ()
        row.frozen = {t.number: adapter.predict(t.model, X, kwargs, True)[which] for t in trials}

    def _hold(self, desk: Desk, served: Observation, adapter: Adapter) -> None:
        if self.card is not None and not self.is_cold:
            self._check_card(served)
        if adapter.batched:
            served.parts = list(served.rows())
        for row in served.parts or (served,):
            # A model that has once predicted is not cold, even if no label has reached it yet.
            self.is_cold = self.is_cold and not is_usable(self._scored(row))
            row.is_cold = self.is_cold
            desk.hold(row)
            self.served += 1
        desk.release()
        self._report_nan(adapter)

    def _check_card(self, row: Observation) -> None:
        assert self.card is not None
        arguments, is_batch = card_arguments(row), row.is_batch
        if self.options.label_budget is not None:
            arguments["probability"] = [1.0] * len(row.key) if is_batch else 1.0
        label = [None] * len(row.key) if is_batch and row.label is None else row.label
        check = self.card.check_many if is_batch else self.card.check
        check(label, unknown=row.label is None, **arguments)

    def _scored(self, row: Observation) -> Any:
        return row.scores if self.loss.needs_probabilities else row.prediction

    def _judge(self, row: Observation, label: Any) -> None:
        """Give a row or a batch its label and its losses, or refuse it."""
        is_batch, loss = row.is_batch, self.loss
        judge: Any = raw_losses if is_batch else raw_loss
        row.loss, row.label = judge(loss, self._scored(row), label, self.rows), label
        if row.frozen:
            row.frozen_losses = {n: judge(loss, p, label, self.rows) for n, p in row.frozen.items()}
        if self.card is not None:
            self._check_card(row)

    def _recall(self, adapter: Adapter, X: Any, kwargs: dict[str, Any], ids: Any) -> Observation:
        """The prediction that this thread was just served for these rows, or else a new one."""
        served = self.last.take()
        context = adapter.context(self.model, kwargs) if kwargs else None
        if served is not None and served.context == context and adapter.is_same(served.trace, X):
            row = served.row
            row.row_id, row.was_served = ids, True
            return row
        key = adapter.key(X)
        if (
            served is not None
            and served.context == context
            and key in (served.row.key, served.trace)
        ):
            row = served.row
            row.row_id, row.was_served = self._observe(adapter, X, ids, key).row_id, True
        else:
            if served is not None:
                self.monitor.count("unmatched", min(served.row.size, Observation(key).size))
            row = self._observe(adapter, X, ids, key)
            row.prediction, row.scores = adapter.predict(self.model, X, kwargs, False)
        if self._has_extras and row.frozen is None:
            self._describe(row, adapter, X, kwargs)
        return row

    def learn(
        self, adapter: Adapter, X: Any, y: Any, kwargs: dict[str, Any], ids: Any = None
    ) -> None:
        """Score the rows with the model as it stood when they were predicted, and learn them."""
        with self.lock:
            is_scored, desk, batched = self.owner not in UNSCORED.get(), self.desk, adapter.batched
            is_immediate = is_scored and desk is None
            if is_immediate:
                row = self._recall(adapter, X, kwargs, ids)
            else:
                row = self._observe(adapter, X, ids)
                self.forget_served()
            size = row.size
            self._judge(row, adapter.labels(y, size) if batched else y)
            if self.is_cold and is_immediate and np.isnan(row.loss).all():
                is_immediate = False
            elif self._oracle is not None and is_immediate:
                row.moments = self._oracle(self.model, *row.columns())
            if self.guard is not None and self.options.label_budget is None:
                self._sample(self.guard, adapter, X, row.key)
            if self.earlier is not None:
                self._recognise(self.earlier, adapter, X, row)
            matches = self._match(desk, row) if is_scored and desk is not None else None

            if row.was_served:
                self.recorder.set_pending(max(self.monitor.pending - size, 0))
            try:
                adapter.learn(self.model, X, y, kwargs)
            except Exception:
                self._reject(size, matches, is_scored)
                raise
            except BaseException:
                self.recorder.skip(row)  # interrupted: the model may have learned some of it
                raise

            self.rows, self.is_cold = self.rows + size, self.is_cold and adapter.stays_cold(row)
            if self.guard is not None and self.guard.is_shared:
                self._exchange(self.guard, row, matches)
            if matches is not None:
                self._settle(matches, was_learned=True)
            else:
                if not is_immediate:
                    self.recorder.skip(row, self.options.label_budget is not None)
                    self.recorder.leave_out(size * is_scored)
                elif batched:
                    self.recorder.batch(row)
                else:
                    self.recorder.row(row)
            if self.snapshots is not None:
                waiting = 0 if desk is None else self.monitor.pending
                self.snapshots.consider(lambda: self.adapter.copy(self.model), waiting)
            if adapter.saw_nan:
                self._report_nan(adapter)

    def _match(self, desk: Desk, labelled: Observation) -> list[tuple[Any, Observation]]:
        """Each row with the prediction that waits for it, which is judged; else with ``None``."""
        rows = list(labelled.rows()) if labelled.is_batch else [labelled]
        found = desk.late.find([name_of(row.key, row.row_id) for row in rows])
        for held, row in zip(found, rows, strict=True):
            if held is not None and held.position >= 0:
                self._judge(held, row.label)
        return list(zip(found, rows, strict=True))

    def _settle(self, matches: list[tuple[Any, Observation]], was_learned: bool) -> None:
        assert self.desk is not None
        for held, row in matches:
            self.desk.settle(held, row, was_learned)
        self.desk.release()

    def _reject(self, size: int, matches: Any, is_scored: bool) -> None:
        if matches is not None:
            return self._settle(matches, was_learned=False)
        self.monitor.count("rejected", size)
        self.recorder.set_pending(self.monitor.pending)
        self.recorder.leave_out(size * is_scored)

    def _exchange(self, guard: ReplayGuard, row: Observation, matches: Any) -> None:
        keys, labels = row.columns()
        copies = [guard.exchange(key ^ label_key(y)) for key, y in zip(keys, labels, strict=True)]
        row.copy = copies if row.is_batch else copies[0]
        for (_, matched), copy in zip(matches or (), copies, strict=False):
            matched.copy = copy

    def _recognise(self, earlier: EarlierRows, adapter: Adapter, X: Any, row: Observation) -> None:
        """Carry over what a wrapper that was saved with other fingerprints knew of these rows."""
        keys, labels = row.columns()
        if self.guard is not None:
            self.guard.recognise(X, keys, labels, adapter.batched)
        if self.desk is not None and earlier.waiting:
            for old, new in zip(earlier.keys(X, adapter.batched), keys, strict=False):
                if old in earlier.waiting:
                    self.desk.late.rekey(old, new)

    def _report_nan(self, adapter: Adapter) -> None:
        if adapter.saw_nan:
            adapter.saw_nan = False
            text = (
                f"The model gave probabilities that are NaN, last seen near row {self.rows:,}. It "
                "may be broken, as by a missing feature or too high a learning rate."
            )
            self.monitor.account.note(Caveat(Kind.NAN, text))

    def forget_served(self) -> None:
        self.last.take()

    def warn_once(self, topic: str, message: str) -> None:
        """Warn, and say it in the report too."""
        caveat = Caveat(Kind.LABELS, message, topic.lstrip("!"))
        if caveat[::2] not in [each[::2] for each in self.monitor.account.caveats]:
            self.monitor.account.note(caveat)
            warnings.warn(message, stacklevel=3)

    def wants_label(self, ids: list[Any]) -> list[bool]:
        """Whether each of the rows with these ids waits for a label."""
        assert self.desk is not None
        with self.lock:
            return [self.desk.late.waits_for(name_of(0, row_id)) for row_id in ids]

    def wants_last(self) -> Any:
        """The same for the row or the batch that this thread was just served."""
        if (served := self.last.served) is None:
            raise ValueError("Ask wants_label right after predicting, or give it the row's id.")
        if served.row.parts is None:
            return not served.row.is_settled
        return np.array([not row.is_settled for row in served.row.parts])


def segments(adapter: Adapter, X: Any, by: Any) -> Any:
    found = adapter.feature(X, by)
    if adapter.batched:
        return [MISSING if segment is None else segment for segment in found]
    return MISSING if found is None else found
