"""The first half of a row's path: it is predicted, gets its label, is checked, and is learned.

Checking may raise, and comes before training; recording comes after it. So a row that is refused
changes nothing, and one whose update fails is rejected and not scored. `Recorder` has the rest.
"""

import time
import weakref
from collections.abc import Iterable
from copy import copy
from functools import partial
from threading import get_ident
from typing import Any

import numpy as np

from riskcert.monitor.views import Views
from riskcert.results import Observations, State
from riskcert.results.observations import LABELLED, PENDING, UNLABELLED
from riskcert.results.raw import NO_PREDICTION, check_labels, unknown_losses
from riskcert.results.results import answers_for
from riskcert.storage import require
from riskcert.storage.waiting_rows import WaitingRows
from riskcert.stream import assembly
from riskcert.stream.adapter import Adapter
from riskcert.stream.features import group_keys, listed_ids, segments, times
from riskcert.stream.guard import ReplayGuard
from riskcert.stream.labels import Match
from riskcert.stream.options import DEFAULTS, Options
from riskcert.stream.oracles import Oracle
from riskcert.stream.outlook import Outlook
from riskcert.stream.recorder import Recorder
from riskcert.stream.served import LastServed, Served, have_failed
from riskcert.stream.snapshots import Snapshots
from riskcert.stream.unscored import OPEN_BLOCKS, announce, is_unscored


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
        self.options = options
        self.adapter = adapter
        self.model = model
        self._owner = owner
        self._is_delayed = options.is_delayed

        loss = assembly.loss_for(options, adapter.is_classifier)
        self._oracle = None
        if options.oracle is not None and loss is not None:
            self._oracle = Oracle(options.oracle, loss, adapter)
        self._budget = assembly.budget_for(options, saved)
        truth = None if self._oracle is None else self._oracle.truth
        self.results = results = assembly.results_for(options, adapter, self._budget, truth, saved)
        self._account = results.account
        adapter.prepare(
            model, assembly.needs_of(options, loss, results.card, adapter.is_classifier)
        )

        # An exact reference sample is the user's word that its rows come again by chance.
        self.guard = None
        if options.guard and not (self._oracle and self._oracle.members):
            self.guard = ReplayGuard(
                frozen=adapter.is_frozen,
                grouped=options.group is not None,
                budgeted=self._budget is not None,
            )
        self.recorder = Recorder(options, results, self.guard, self._budget)
        self._served = LastServed()
        queue = self.recorder.queue
        self._outlook = Outlook(options, adapter, self._budget, results, queue, self._served)
        # Weakly, as a cycle would keep a dropped wrapper's log from being closed.
        self._account.outlook = weakref.ref(self._outlook)
        self.readers_lock = self.recorder.lock
        self.lock = self.readers_lock.plain
        self._checker = self.recorder.checker
        self.snapshots = None
        if options.snapshots and results.monitor is not None and loss is not None:
            self.snapshots = Snapshots(results.monitor, loss, saved and saved["snapshots"])
            self.recorder.observers.append(self.snapshots)

        described = options.by, options.group, options.moment
        self._describes = options.snapshots or options.is_timed or described != (None, None, None)
        self._inspects = True
        self.is_cold = not adapter.is_trained(model)
        """Whether the model may be excused for having no prediction."""
        self.serial: int | None = None
        """While a comparison feeds it, the number of the next row."""
        self.earlier: WaitingRows | None = None
        if saved is not None:
            self._restore(saved)

    @property
    def learned(self) -> int:
        """The rows that the model has learned through the wrapper."""
        return self._checker.done

    @property
    def held(self) -> int:
        """The predictions that have been held for a late label."""
        return self.recorder.queue.end

    def follow(self, parts: Iterable[Any], trains: bool = True) -> None:
        """Know what these parts of a model have learned; and if it ``trains`` them, tell others."""
        if self.guard is not None:
            self.guard.follow(list(parts), trains)
            self._inspects = True

    # Predicting

    def serve(
        self, adapter: Adapter, method: str, X: Any, kwargs: dict[str, Any], ids: Any = None
    ) -> Any:
        """Answer the user's call, and keep the prediction for its label."""
        with self.lock:
            if OPEN_BLOCKS.get() and is_unscored(self._owner):
                announce(self, adapter, X)
                return adapter.answer(self.model, method, X, kwargs)[0]
            rows = Observations(adapter.keys(X))
            if ids is not None:
                rows.row_id = _listed(ids, len(rows.key))
            thread = get_ident()
            last = self._served.get(thread)
            if last is not None and last.is_asked_again(rows, method):
                return adapter.answer(self.model, method, X, kwargs)[0]
            if self._describes:
                self._describe(rows, adapter, X, kwargs)
            if self._inspects:
                self._inspect(rows, adapter, X)

            served = Served(rows, method)
            if kwargs:
                served.context = adapter.context(self.model, kwargs)
            try:
                answer, rows.prediction, scores = adapter.answer(self.model, method, X, kwargs)
            except Exception as error:
                adapter.note_failure(error)
                served.has_raised = True
                self._keep(served, thread, last, adapter)
                raise
            if scores is not None:
                rows.scores = scores
            if not self._is_delayed:
                served.trace = adapter.trace(X, rows.key)
            self._keep(served, thread, last, adapter)
            return answer

    def _inspect(self, rows: Observations, adapter: Adapter, X: Any) -> None:
        """Show the guard the rows' cells, before the model can edit them, while it wants them."""
        self._inspects = self.guard is not None and self.guard.wants_rows
        if self.guard is not None and self._inspects:
            self.guard.inspect(rows.key, X, adapter)

    def _describe(self, rows: Observations, adapter: Adapter, X: Any, kwargs: Any) -> None:
        """Note what must be read before the model can edit the rows."""
        try:
            self._read_features(rows, adapter, X)
        except Exception as error:
            self._refuse(rows, adapter, error)
            raise
        if self.snapshots is not None:
            rows.snapshot_predictions = self.snapshots.predict(adapter, X, kwargs, len(rows))

    def _read_features(self, rows: Observations, adapter: Adapter, X: Any) -> None:
        options = self.options
        if options.by is not None:
            rows.segment = segments(partial(adapter.feature, X), options.by)
        if options.group is not None:
            rows.group = group_keys(adapter.feature(X, options.group))
        if options.moment is not None:
            rows.time = times(adapter.feature(X, options.moment))
        elif options.is_timed:
            rows.time = [time.time()] * len(rows)

    def _refuse(self, rows: Observations, adapter: Adapter, error: Exception) -> None:
        """Count rows whose features or predictions are unusable, as those are seldom typical."""
        if not self.is_cold:
            adapter.note_failure(error)
            self._report_faults(adapter)
            self.recorder.leave_out(rows, State.REJECTED)
            self._outlook.note_failures(len(rows))

    def _keep(self, served: Served, thread: int, last: Served | None, adapter: Adapter) -> None:
        """The prediction is pending from now on, in place of the thread's ``last``."""
        rows = served.rows
        if rows.prediction is None:
            rows.prediction = [None] * len(rows)
        if self._is_delayed:
            try:
                self._hold(rows)
            except Exception as error:
                self._refuse(rows, adapter, error)
                raise
            self._served[thread] = served
            if self._budget is not None:
                wanted = self.recorder.queue.wants_last(rows)
                served.wanted = np.array(wanted) if adapter.batched else wanted[0]
        else:
            self._account.pending += len(rows.key)
            self._served[thread] = served
            if last is not None:
                self._pass_over(last)
            if self.is_cold:  # until it has once predicted
                self.is_cold = all(self._have_failed(rows))
            if served.has_raised:
                adapter.report_faults(self._account, self.learned)
        if adapter.failure or adapter.saw_nan:
            self._report_faults(adapter)

    def _pass_over(self, served: Served) -> None:
        """No label has followed this prediction. It stays pending, unless it failed."""
        rows = served.rows
        self.recorder.catch_up()  # so that the records of earlier rows do not count this one
        if self.is_cold or not all(self._have_failed(rows)):
            return
        self._account.pending -= len(rows)
        # Its loss is the worst whatever its label, so it need not wait for one.
        rows.row_id = None
        rows.state = [State.UNKNOWN] * len(rows)
        self._expect(rows)
        self.recorder.add(rows)

    def _expect(self, rows: Observations) -> None:
        """Give rows their losses while they have no label."""
        loss = self.results.loss
        if loss is not None:
            answers = answers_for(loss, rows)
            rows.loss = [NO_PREDICTION] * len(rows) if answers is None else unknown_losses(answers)

    def _have_failed(self, rows: Observations) -> list[bool]:
        return have_failed(self.results.loss, rows)

    def _hold(self, served: Observations) -> None:
        """Queue predictions for their late labels. Under a budget, toss the coins for those."""
        if self._checker.has_classes:
            self._checker.prepare(served)
        rows = self.recorder.queue.not_yet_held(served)
        if self.is_cold:
            # A model that has once predicted is not cold, even if no label has reached it yet.
            has_failed = self._have_failed(rows)
            self.is_cold = all(has_failed)
            cold = len(rows) if self.is_cold else has_failed.index(False)
            self._queue(rows.take(slice(cold)), [State.COLD] * cold)
            rows = rows.take(slice(cold, None))
        if not rows.key:
            return
        if self.results.card is not None:
            self._checker.check_card(self.results.card, rows)
        states = [PENDING] * len(rows.key)
        if self._budget is not None:
            wanted = self._budget.draw(rows)
            states = [PENDING if each else UNLABELLED for each in wanted]
            if not (self.adapter.needs.probabilities or self.adapter.needs.scores):
                rows.scores = None  # they were only for the budget
        self._queue(rows, states)

    def _queue(self, rows: Observations, states: list[State]) -> None:
        if states:
            rows.state = states
            self._expect(rows)
            if self.serial is not None:
                self._number(rows, self.serial)
            self.recorder.hold(rows)

    def _number(self, rows: Observations, first: int) -> None:
        self.serial = first + len(rows)
        rows.serial = list(range(first, self.serial))

    # Learning

    def learn(
        self, adapter: Adapter, X: Any, y: Any, kwargs: dict[str, Any], ids: Any = None
    ) -> None:
        """Score the rows with the model as it stood when they were predicted, and learn them."""
        with self.lock:
            if OPEN_BLOCKS.get() and is_unscored(self._owner):
                self._learn_unscored(adapter, X, y, kwargs, ids)
            elif self._is_delayed:
                self._learn_late(adapter, X, y, kwargs, ids)
            else:
                self._learn_at_once(adapter, X, y, kwargs, ids)
            if self.snapshots is not None:
                freeze = partial(self.adapter.copy, self.model)
                self.snapshots.consider(freeze, self._is_delayed)

    def _learn_at_once(self, adapter: Adapter, X: Any, y: Any, kwargs: Any, ids: Any) -> None:
        served = self._served.pop(get_ident(), None)
        context = adapter.context(self.model, kwargs) if kwargs else None
        if served is None or served.context != context or not adapter.is_same(served.trace, X):
            served = self._recall(served, adapter, X, context)
        if served is None:
            rows = self._predict(adapter, X, kwargs, ids)
        else:
            rows = served.rows
            if ids is not None or rows.row_id is not None:
                rows.row_id = None if ids is None else _listed(ids, len(rows))
        size = len(rows.key)
        try:
            rows.label = adapter.labels(y, size)
            if self._checker.has_classes:
                self._checker.prepare(rows)
            self._checker.check(rows)
        except Exception as error:
            if served is not None:  # it stays pending, and may yet get a proper label
                rows.label = None
                self._served[get_ident()] = served
            elif self._checker.takes_labels(rows):
                self._refuse(rows, adapter, error)
            raise
        is_scored = not (self.is_cold and all(self._have_failed(rows)))
        if self._oracle is not None and is_scored:
            rows.moments = [self._oracle(self.model, rows)] * size
        fresh = rows if rows.row_id is None else self._less_corrections(rows)
        if self.serial is not None:
            self._number(fresh, self.serial)
        if served is not None:
            self._account.pending -= size
        elif self._inspects:
            self._inspect(rows, adapter, X)
        if adapter.failure:
            self._report_faults(adapter)

        try:
            self._train(adapter, X, y, kwargs, rows)
        except Exception:
            self.recorder.leave_out(fresh, State.REJECTED)
            if is_scored:
                self._outlook.note_failures(sum(self._have_failed(fresh)))
            raise
        if not is_scored:
            self.recorder.leave_out(fresh, State.UNSCORED)
        elif fresh.key:
            self.recorder.add(fresh)

    def _recall(self, last: Served | None, adapter: Adapter, X: Any, context: Any) -> Served | None:
        """The prediction that was served for these rows, by their keys, if there is one."""
        if last is not None and last.is_for(adapter, X, context):
            return last
        served = self._served.claim(adapter, X, context) if self._served else None
        if last is not None:
            self._pass_over(last)
            if served is None and not last.has_raised:
                self._account.counts["unmatched"] += min(len(last.rows), len(adapter.keys(X)))
        return served

    def _predict(self, adapter: Adapter, X: Any, kwargs: Any, ids: Any) -> Observations:
        rows = _observe(adapter, X, ids)
        if self._describes:
            self._describe(rows, adapter, X, kwargs)
        prediction, scores = adapter.predict(self.model, X, kwargs, False)
        if scores is not None:
            rows.scores = scores
        rows.prediction = [None] * len(rows) if prediction is None else prediction
        return rows

    def _less_corrections(self, rows: Observations) -> Observations:
        """Take the labels that replace an earlier one under their id, and give the other rows."""
        queue = self.recorder.queue
        match = queue.match(rows)
        if match.changed is None:
            return rows
        queue.settle(rows, match, LABELLED)
        self.recorder.touch()
        return rows.take(match.others)

    def _learn_late(self, adapter: Adapter, X: Any, y: Any, kwargs: Any, ids: Any) -> None:
        rows = self._labelled(adapter, X, y, ids)
        if self._checker.has_classes:
            self._checker.prepare(rows)
        match = self.recorder.queue.match(rows)
        try:
            self._train(adapter, X, y, kwargs, rows)
        except Exception:
            self._settle(rows, match, was_learned=False)
            raise
        self._settle(rows, match, was_learned=True)

    def _settle(self, rows: Observations, match: Match, was_learned: bool) -> None:
        queue = self.recorder.queue
        # Under a budget only labelled rows can be rejected, so to drop them would bias the rest.
        is_scored = was_learned or self._budget is not None
        queue.settle(rows, match, LABELLED if is_scored else State.REJECTED)
        self.recorder.touch()
        if not is_scored and match.awaited is not None:
            self.recorder.catch_up()
            self._outlook.note_failures(sum(self._have_failed(match.awaited[1])))
        strays = match.others and [at for at in match.others if match.found[at] is None]
        if strays:
            state = State.UNSCORED if was_learned else State.REJECTED
            self.recorder.leave_out(rows.take(strays), state)

    def _learn_unscored(self, adapter: Adapter, X: Any, y: Any, kwargs: Any, ids: Any) -> None:
        rows = self._labelled(adapter, X, y, ids)
        try:
            self._train(adapter, X, y, kwargs, rows)
        except Exception:
            self.recorder.leave_out(rows, State.REJECTED)
            raise
        self.recorder.leave_out(rows, State.UNSCORED)

    def _labelled(self, adapter: Adapter, X: Any, y: Any, ids: Any) -> Observations:
        """Rows that come with labels, and are not scored by a prediction made now."""
        self.forget_served()
        rows = _observe(adapter, X, ids)
        if self.options.group is not None:
            rows.group = group_keys(adapter.feature(X, self.options.group))
        rows.label = adapter.labels(y, len(rows.key))
        check_labels(rows.label, self.learned)
        if self._inspects:
            self._inspect(rows, adapter, X)
        if self.earlier is not None:
            renamed = self.earlier.rekey(self.recorder.queue, rows.key, X, adapter.batched)
            if renamed and self.guard is not None:
                self.guard.meet(renamed)
        return rows

    def _train(self, adapter: Adapter, X: Any, y: Any, kwargs: Any, rows: Observations) -> None:
        try:
            adapter.learn(self.model, X, y, kwargs)
        except (KeyboardInterrupt, SystemExit):
            # Interrupted: the model may have learned some of it.
            self.recorder.leave_out(rows, State.UNSCORED)
            raise
        self._checker.done += len(rows.key)
        if self.is_cold:
            self.is_cold = adapter.stays_cold(rows.prediction)
        if adapter.saw_nan:
            self._report_faults(adapter)

    # Other calls

    def forget_served(self) -> None:
        """This thread's last prediction will get no label, unless the queue holds it."""
        served = self._served.pop(get_ident(), None)
        if served is not None and not self._is_delayed:
            self._pass_over(served)

    def _report_faults(self, adapter: Adapter) -> None:
        if self.is_cold:
            adapter.failure = ""
        adapter.report_faults(self._account, self.learned)

    def stop_waiting(self) -> None:
        with self.readers_lock:
            if self._is_delayed:
                self.recorder.queue.stop_waiting()
                self.recorder.catch_up()

    def wants_label(self, ids: list[Any]) -> list[bool]:
        """Whether each of the rows with these ids waits for a label."""
        with self.lock:
            return self.recorder.queue.wants(ids)

    def wants_last(self) -> Any:
        """The same for the row or the batch that this thread was just served."""
        served = self._served.get(get_ident())
        if served is None:
            raise ValueError("Ask wants_label right after predicting, or give it the row's id.")
        return copy(served.wanted)

    def to_state(self) -> dict[str, Any]:
        """Plain data, around the monitor and the scorecard. docs/saving.md describes it."""
        results = self.results
        parts: dict[str, Any] = {
            "host": self.adapter,
            "guard": self.guard,
            "budget": self._budget,
            "snapshots": self.snapshots,
            "baselines": results.baselines,
            "recorder": self.recorder,
            "served": self._served,
            "earlier": self.earlier,
        }
        with self.readers_lock:
            states = {name: None if it is None else it.to_state() for name, it in parts.items()}
            return states | {
                "options": {name: getattr(self.options, name) for name in DEFAULTS},
                "monitor": results.monitor,
                "card": results.card,
                "card_views": results.card_views.to_state(lambda card: card),
                "learned": self.learned,
                "failures": list(self._outlook.failures),
                "is_cold": self.is_cold,
            }

    def _restore(self, saved: dict[str, Any]) -> None:
        results = self.results
        if results.monitor is not None and results.loss is not None:
            is_own = results.monitor.loss_range == results.loss.range
            require(is_own, "its monitor is for another loss")
        results.card_views = Views.from_state(saved["card_views"], lambda card: card)
        results.hold_card()
        if results.baselines is not None and saved["baselines"] is not None:
            results.baselines.restore(saved["baselines"])
        self.adapter.restore(saved["host"])
        if self.guard is not None:
            self.guard.restore(saved["guard"])
        self.recorder.restore(saved["recorder"])
        self._served.restore(saved["served"])
        self._checker.done = saved["learned"]
        self._outlook.failures.extend(saved["failures"])
        self.is_cold = saved["is_cold"]
        if saved["earlier"] is not None:
            self.earlier = WaitingRows(**saved["earlier"])


def _observe(adapter: Adapter, X: Any, ids: Any) -> Observations:
    rows = Observations(adapter.keys(X))
    if ids is not None:
        rows.row_id = _listed(ids, len(rows.key))
    return rows


def _listed(ids: Any, rows: int) -> list[Any]:
    listed = list(ids) if type(ids) is list else listed_ids(ids)
    if len(listed) != rows:
        raise ValueError(f"There are {rows} rows but {len(listed)} row_ids.")
    return listed
