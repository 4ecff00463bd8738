"""Which rows count, and what happens to their losses.

A host first asks the judge for a row's losses, which may raise and changes nothing; then trains
the model; then records the row. Whether a row counts never depends on that row's own content.
"""

import math
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats
from riskcert._warnings import ReplayWarning
from riskcert.monitor import RiskMonitor
from riskcert.scoring import lineage
from riskcert.scoring.fingerprints import Keys, content_keys, label_key, label_keys, labelled_key
from riskcert.scoring.judge import Judge
from riskcert.scoring.oracle import Oracle
from riskcert.scoring.replay import ReplayGuard
from riskcert.scoring.snapshots import Snapshots

NOT_COUNTED = math.nan
FORMAT_VERSION = 1
_MOST_WAITING = 384


class Extras(NamedTuple):
    """What snapshots and an oracle add to a row or a batch."""

    frozen: dict[int, list[float]]
    """Each trial's raw losses."""
    moments: tuple[float, float] | None = None


class Scorer:
    """Stands between a host and its monitor."""

    pending = 0

    def __init__(
        self,
        judge: Judge,
        monitor: RiskMonitor,
        guard: ReplayGuard | None,
        snapshots: Snapshots | None,
        oracle: Oracle | None,
    ) -> None:
        self.format_version = FORMAT_VERSION
        self.judge, self.monitor, self._guard = judge, monitor, guard
        self.snapshots, self._oracle, self._high = snapshots, oracle, judge.high
        self.has_extras = snapshots is not None or oracle is not None
        self.rows = 0
        """Rows that the model has learned through the wrapper."""
        self.trained_before = self.paused = self.stopped = False
        self.withdrawn = 0
        """Rows taken back from the monitor because of replays."""
        self.tap: list[float | None] | None = None
        """If a list, it gets each row's loss: ``None`` if unknown, `NOT_COUNTED` if left out."""
        # Single rows are cheaper to count in bulk, so they wait here until the monitor is read.
        self._waiting: list[tuple[Any, Any, float]] = []
        self._room = 0
        self._connect()

    def _connect(self) -> None:
        monitor = self.monitor
        if self._guard is not None:
            monitor.annotate = partial(self._guard.note_repeats, monitor.notes)
        # A log needs each row promptly, and is flushed sooner if nothing refers back to it.
        self._may_wait = not (monitor.has_log or self.has_extras)
        if self._may_wait:
            monitor.wait_for(self._waiting, self._catch_up)

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format_version"] != FORMAT_VERSION:
            raise ValueError("This model was saved by a later riskcert. Upgrade riskcert.")
        # One at a time, as filling __dict__ at once would slow every later attribute read.
        for name, value in state.items():
            setattr(self, name, value)
        self._connect()

    def follow(self, model: Any, origin: Any) -> None:
        """Before the first row: ``model`` is the one trained, and is ``origin`` or a copy of it."""
        if self._guard is not None:
            self._guard = lineage.guard_for(origin)
            self._connect()
            self.introduce(model)

    def introduce(self, model: Any) -> None:
        """Let later wrappers of ``model`` know which rows it has learned here."""
        if self._guard is not None:
            lineage.register(model, self._guard, self._waiting)

    @property
    def cold(self) -> bool:
        """Whether the model has never learned."""
        return not (self.rows or self.trained_before)

    def resume(self) -> None:
        self._catch_up()
        if self.stopped:
            self.stopped = False
            if self._guard is not None:
                self._guard.restart(self.monitor.n)
            self.monitor.notes["replay"] += f" It was resumed on request at n = {self.monitor.n:,}."

    def frozen_predictions(self, predict: Callable[[Any], Any]) -> dict[int, Any]:
        trials = self.snapshots.trials if self.snapshots and not self.stopped else ()
        return {trial.number: predict(trial.model) for trial in trials}

    def extras(
        self, model: Any, predict: Callable[[Any], Any], y: Any, keys: Iterable[Any], raw: Any
    ) -> Extras | None:
        """Score the snapshots and ask the oracle, for a row or a batch with these raw losses."""
        if self.paused or self.stopped or (self.cold and np.isnan(raw).all()):
            return None
        judge, done, is_batch = self.judge, self.rows, isinstance(raw, np.ndarray)
        frozen = {
            number: judge.many(p, y, done).tolist() if is_batch else [judge.one(p, y, done)]
            for number, p in self.frozen_predictions(predict).items()
        }
        return Extras(frozen, self._oracle(model, map(int, keys)) if self._oracle else None)

    def record(self, model: Any, content: Any, y: Any, raw: float, extras: Extras | None) -> None:
        """Count a row that ``model`` has just learned. ``content`` is as for `content_key`."""
        if self._room and not self.paused:
            self._waiting.append((content, y, raw))
            self._room -= 1
            self.rows += 1
            return
        unscored = self.paused or (raw != raw and self.cold)
        self.rows += 1
        self._catch_up()
        key = labelled_key(content, y)
        if unscored or self.stopped:
            self._skip([key])
        else:
            self._score(key, raw, extras)
        if self.has_extras:
            self._consider_freezing(model)
        elif self._may_wait and self.tap is None:
            # Never so many that a whole second pass could go by before the warning.
            self._room = min(self.monitor.n // 3, _MOST_WAITING)

    def _catch_up(self) -> None:
        if not self._waiting:
            return
        rows = self._waiting.copy()
        self._waiting.clear()
        if len(rows) > 32:
            contents, labels, raws = zip(*rows, strict=True)
            keys = content_keys(contents)
            of_label = {y: label_key(y) for y in set(labels)}
            keys ^= np.fromiter(map(of_label.__getitem__, labels), np.uint64, len(rows))
            return self._score_many(keys, np.array(raws), None)
        for content, y, raw in rows:
            key = labelled_key(content, y)
            self._skip([key]) if self.stopped else self._score(key, raw, None)

    def _score_many(self, keys: Keys, raw: Floats, extras: Extras | None) -> None:
        if self.stopped:
            return self._skip(keys.tolist())
        n = self.monitor.n
        start = None if self._guard is None else self._guard.see_many(keys, n)
        scored = len(raw) if start is None else max(start - n, 0)
        if scored:
            self._commit(raw[:scored], extras)
        if start is not None:
            self._withdraw(start, len(raw) - scored)

    def learn_many(
        self,
        model: Any,
        contents: Keys,
        y: NDArray[Any],
        predictions: Any,
        predict: Callable[[Any], Any],
        train: Callable[[], Any],
    ) -> None:
        """Score a batch, call ``train`` and count the rows. ``predict`` serves the snapshots."""
        raw = self.judge.many(predictions, y, self.rows)
        keys = contents ^ label_keys(y)
        extras = self.extras(model, predict, y, keys, raw) if self.has_extras else None
        try:
            train()
        except Exception:
            self.reject(len(raw))
            raise
        unscored = self.paused or (self.cold and np.isnan(raw).all())
        self.rows += len(raw)
        self._catch_up()
        if unscored:
            self._skip(keys.tolist())
        else:
            self._score_many(keys, raw, extras)
        self._consider_freezing(model)

    def reject(self, rows: int) -> None:
        """The learner's update raised."""
        self.monitor.count("rejected", rows)
        self._leave_out(rows)

    def _leave_out(self, rows: int) -> None:
        if self.tap is not None and not self.paused:
            self.tap += [NOT_COUNTED] * rows

    def _consider_freezing(self, model: Any) -> None:
        if self.snapshots is not None and not self.stopped:
            self.snapshots.consider(model, self.pending)

    def _remember(self, keys: list[int]) -> None:
        if self._guard is not None:
            self._guard.remember(keys, self.monitor.n)
        self.monitor.count("unscored", len(keys))

    def _skip(self, keys: list[int]) -> None:
        self._remember(keys)
        self._leave_out(len(keys))

    def _score(self, key: int, raw: float, extras: Extras | None) -> None:
        monitor = self.monitor
        if self._guard is not None and (start := self._guard.see(key, monitor.n)) is not None:
            return self._withdraw(start, 1)
        if extras is not None:
            if extras.moments is not None:
                return self._commit(np.array([raw]), extras)
            if self.snapshots is not None:
                self.snapshots.add(extras.frozen, [raw], monitor.n + 1)
        if not raw <= self._high:
            for name, amount in self.judge.tallies(raw).items():
                if amount:
                    monitor.tally(name, amount)
            raw = self._high
        monitor.update(raw)
        if self.tap is not None:
            self.tap.append(raw)

    def _commit(self, raw: Floats, extras: Extras | None) -> None:
        moments = extras.moments if extras else None
        if extras is None or self.snapshots is None:
            return self._update(raw, moments)
        # A snapshot's new bound rests on the whole batch, so only the last row may show it.
        self._update(raw[:-1], moments)
        frozen = {number: losses[: len(raw)] for number, losses in extras.frozen.items()}
        self.snapshots.add(frozen, raw.tolist(), self.monitor.n + 1)
        self._update(raw[-1:], moments)

    def _update(self, raw: Floats, moments: tuple[float, float] | None) -> None:
        losses, tallies = raw, None
        if not raw.max(initial=self._high) <= self._high:
            losses, tallies = self.judge.bounded(raw), self.judge.tallies(raw)
        risk, second_moment = moments or (None, None)
        self.monitor.update_many(losses, risks=risk, second_moments=second_moment, tallies=tallies)
        if self.tap is not None:
            self.tap += losses.tolist()

    def _withdraw(self, start: int, unscored: int) -> None:
        monitor, before = self.monitor, self.monitor.n
        self.stopped = True
        monitor.rewind(start)
        self.withdrawn += before - monitor.n
        monitor.count("unscored", before - monitor.n + unscored)
        self._leave_out(unscored)
        if self.snapshots is not None:
            self.snapshots.rewind()
        monitor.notes["replay"] = note = (
            "A replay (a second pass over the same rows) was detected. The certificates went back "
            f"to n = {monitor.n:,}, from before it, and scoring stopped while training went on."
        )
        advice = " Put further epochs inside `with model.unscored():`; see also resume_scoring()."
        warnings.warn(note + advice, ReplayWarning, stacklevel=5)
