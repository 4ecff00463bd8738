"""The part of a monitor that takes rows and works out bounds.

Each row goes to the ledger of all rows, and to the twins that the guard's marks call for. A bound
is the least favourable of theirs. `RiskMonitor` adds the calls that users make; wrappers and logs
feed a monitor through those here.

Every public call holds the lock, because a wrapper's lock first hands over the rows that it has
buffered.
"""

import math
import uuid
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from riskcert._numeric import Floats
from riskcert._time import seconds
from riskcert.bounds.base import Bound, State
from riskcert.bounds.planes import planes
from riskcert.bounds.weighted import contradiction
from riskcert.judging import Account, Accounted, Caveat, Kind
from riskcert.monitor import entries
from riskcert.monitor.alarm import AlarmRule
from riskcert.monitor.calibration import Calibration
from riskcert.monitor.columns import (
    EARLY_ALARM,
    LEAST,
    NEW_ROW_ALARM,
    Columns,
    Table,
    excess,
    join,
    one_row,
    pick,
)
from riskcert.monitor.entries import UNKNOWN_LOSS
from riskcert.monitor.history import History, Length
from riskcert.monitor.ledger import GAPS, Checkpoint, Ledger
from riskcert.monitor.report import Certificate
from riskcert.monitor.views import FIRST, Column, Marks, Views
from riskcert.sinks import Logged

ALARMS = ("risk", "risk on new rows", "risk in merged parts")
"""The subjects of a monitor's own alarms, in its account."""
_NEW_ROW_SHARE = 0.01  # of δ, which the first alarm leaves unspent; see docs/proofs.md
_FEW_ROWS = 12  # up to this many, a loop over a list beats NumPy's fixed cost


class MonitorCore(Logged, Accounted):
    """What `RiskMonitor` is built on. It is made with `build`, and has no constructor."""

    def build(
        self,
        columns: Columns,
        history: Length,
        start: Checkpoint | None = None,
        account: Account | None = None,
    ) -> None:
        """Begin with no rows, or from the sums of a save or a merge."""
        self.columns = columns
        self.past = History(columns, history)
        self.ledger = columns.ledger(start, None if history is False else self.past.add)
        self.views: Views[Ledger] = Views()
        self.calibration: Calibration | None = None
        self.published: dict[str, Certificate] = {}
        self.notes: dict[str, str] = {}
        self.advice: dict[str, str] = {}
        self._baselines: Mapping[str, float] = {}
        self.runs: set[str] = set()
        self.loss_name = "loss"

        self._new_row_alarm = None
        self.new_row_bets: State = ()
        if columns.tolerance is not None:
            share = _NEW_ROW_SHARE * columns.delta
            self._new_row_alarm = AlarmRule(columns.tolerance, share, columns.loss_range)
            self.new_row_bets = self._new_row_alarm.start()

        self._account = account or Account()
        self._noted_pending: int | None = None
        self._noted_counts = dict[str, int]().items()
        self._is_shared = False

        # For the quickest update and read.
        self._low = columns.low
        self._high = columns.high
        self._width = columns.width
        self._deviation = planes(columns.delta, 0).deviation
        self._needs_only_losses = not (columns.truth or columns.weighted or columns.hop)
        self._has_usual_bound = not (columns.weighted or columns.any_order)
        self._is_bare = False
        """Whether a loss in the range needs only appending, and `upper` only the ledger."""

    def share(self, lock: Any, account: Account) -> None:
        """From now on use this lock and this account, which a wrapper's scorecard has too."""
        super().share(lock, account)
        self._is_shared = True
        self._is_bare = False

    # Taking rows

    def record(
        self,
        raw: float | None,
        marks: Marks | None = None,
        probability: float | None = None,
        guess: float = 0.0,
        time: Any = None,
    ) -> None:
        """`record_many` for one row. Its ``raw`` loss is ``None`` if it drew no label."""
        with self.lock:
            stamps = self._stamps(time)
            value, amounts = self._entry(raw, probability, guess, 0)
            self._append(value, amounts, stamps, marks, probability, guess)

    def record_in_range(self, loss: float, marks: Marks | None) -> None:
        """`record` with no check, for a caller that holds the lock and needs to give no more."""
        self._append((loss - self._low) / self._width, None, None, marks, None, 0.0)

    def record_many(
        self,
        raw: Column,
        marks: Marks | None = None,
        *,
        probabilities: Any = None,
        labelled: Any = None,
        guesses: Any = None,
        judged: Any = None,
        times: Any = None,
        moments: tuple[Any, Any] | None = None,
    ) -> None:
        """Record raw losses, as `entries` describes them: all or, if one is refused, none.

        ``marks`` are a replay guard's. Rows that are not ``labelled`` drew no label. ``guesses``
        are a label budget's, on [0, 1]; ``judged`` are a judge's values in the loss's units, or
        NaN, from which guesses are learned. ``moments`` are an oracle's.
        """
        with self.lock:
            if type(raw) is not list or len(raw) > _FEW_ROWS or moments or judged is not None:
                self._record_columns(
                    raw, marks, probabilities, labelled, guesses, judged, times, moments
                )
            elif probabilities is times is None and len(raw) == 1 and self._needs_only_losses:
                value, amounts = self._entry(raw[0], None, 0.0, 0)
                self._append(value, amounts, None, marks, None, 0.0)
            else:
                self._record_rows(raw, marks, probabilities, labelled, guesses, times)

    def _entry(
        self, raw: Any, probability: Any, guess: float, ahead: int
    ) -> tuple[float, dict[str, Any] | None]:
        if self._needs_only_losses and probability is None and self._low <= raw <= self._high:
            return (raw - self._low) / self._width, None
        return entries.one(self.columns, raw, probability, guess, self.ledger.n + ahead)

    def _stamps(self, time: Any) -> dict[str, Any] | None:
        if time is not None:
            return {"time": seconds(time)}
        if self.columns.hop:
            raise ValueError(
                "This monitor's window is a time, so it takes every row with its time=. Nothing "
                "was recorded."
            )
        return None

    def _record_rows(
        self,
        raw: list[Any],
        marks: Marks | None,
        probabilities: Any,
        labelled: Any,
        guesses: Any,
        times: Any,
    ) -> None:
        checked = []
        for row, loss in enumerate(raw):
            probability = None if probabilities is None else probabilities[row]
            guess = 0.0 if guesses is None else guesses[row]
            has_loss = labelled is None or labelled[row]
            entry = self._entry(loss if has_loss else None, probability, guess, row)
            stamps = self._stamps(None if times is None else times[row])
            own_marks = marks and marks.take(slice(row, row + 1))
            checked.append((*entry, stamps, own_marks, probability, guess))
        for arguments in checked:
            self._append(*arguments)

    def _append(
        self,
        value: float,
        amounts: dict[str, Any] | None,
        stamps: dict[str, Any] | None,
        marks: Marks | None,
        probability: float | None,
        guess: float,
    ) -> None:
        """`_extend` for one row."""
        ledger = self.ledger
        views = self.views
        account = self._account
        if account.pending != self._noted_pending or account.counts.items() != self._noted_counts:
            self._note_account()
        if probability is not None:
            if guess:
                self.columns.allow_guesses()
            if probability < ledger.block.levels.get(LEAST, math.inf):
                ledger.set_level(LEAST, float(probability))
        if marks is not None:
            self._is_bare = False
        for twin, _ in views.route(ledger, marks):
            twin.append(value, amounts, {"step": ledger.n, **(stamps or {})})
            if twin is views.first and self._watches_new_rows():
                self._watch_new_row(value - (amounts or {}).get(GAPS["alarm"], 0.0))
        ledger.append(value, amounts, stamps)
        for view in views.in_play.items():
            ledger.note_view(view, view[1].n)
        if self._schedule is not None:
            self._schedule.tick(self, ledger.n)

    def _record_columns(
        self,
        raw: Any,
        marks: Marks | None,
        probabilities: Any,
        labelled: Any,
        guesses: Any,
        judged: Any,
        times: Any,
        moments: tuple[Any, Any] | None,
    ) -> None:
        columns = self.columns
        raw = np.fromiter(raw, float, len(raw)) if type(raw) is list else np.asarray(raw, float)
        size = len(raw)
        if not size:
            return
        stamps = self._stamps(times) or {}
        stamps = {name: entries.per_row("times", time, size) for name, time in stamps.items()}
        drawn = np.ones(size, bool) if labelled is None else np.asarray(labelled, bool)
        chances = entries.chances(columns, probabilities, drawn, self.ledger.n)
        if judged is not None:
            guesses = self._judges_guesses(judged, raw, drawn)
        guesses = 0.0 if guesses is None else np.asarray(guesses, float)
        values, amounts = entries.many(columns, raw, chances, drawn, guesses, moments)
        if chances is not None and np.any(guesses):
            columns.allow_guesses()

        self._note_account()
        self._is_bare &= marks is None
        done = 0
        while done < size:
            rows = slice(done, min(done + self.ledger.make_room(), size))
            if marks is not None:
                # So that a twin comes into play at the same row as if they had come one by one.
                rows = slice(done, done + self.views.rows_before_a_twin(marks.take(rows)))
            if chances is not None:
                self._note_least(chances[rows])
            piece = values[rows], pick(amounts, rows), pick(stamps, rows)
            self._extend(*piece, marks and marks.take(rows))
            done = rows.stop

    def _extend(self, values: Floats, amounts: Table, stamps: Table, marks: Marks | None) -> None:
        """Give rows, for which the ledger's block has room, to the twins and then to it."""
        ledger = self.ledger
        views = self.views
        counts = {}
        for twin, mask in views.route(ledger, marks):
            chosen = np.ones(len(values), bool) if mask is None else np.asarray(mask, bool)
            rows = np.flatnonzero(chosen)
            counts[twin] = twin.n + chosen.cumsum()
            own_stamps = pick(stamps, rows) | {"step": ledger.n + rows}
            twin.extend(values[rows], pick(amounts, rows), own_stamps)
            if twin is views.first and self._watches_new_rows():
                self._watch_new_rows(values - amounts.get(GAPS["alarm"], 0.0), rows)
        ledger.extend(values, amounts, stamps)
        for name, twin in views.in_play.items():
            at_each_row = counts.get(twin, twin.n) if len(values) > 1 else twin.n
            ledger.note_view((name, twin), at_each_row, len(values))
        if self._schedule is not None:
            self._schedule.tick(self, ledger.n)

    def _judges_guesses(self, judged: Any, raw: Floats, drawn: Any) -> Floats:
        """The guess for each row, from the judge's value and the labels before it."""
        values = self.columns.judged(entries.per_row("guesses", judged, len(raw)), self.ledger.n)
        is_judged = ~np.isnan(values)
        guesses = np.where(is_judged, values, 0.0)
        # What is learned depends on the order, and a log may be sorted by which rows have labels.
        if not self.columns.any_order:
            self.calibration = self.calibration or Calibration()
            teaches = drawn & is_judged & (raw != UNKNOWN_LOSS)
            losses = entries.unit_loss(self.columns, raw)
            guesses = is_judged * self.calibration.guesses(guesses, losses, teaches)
        return guesses

    def _record_judged(self, raw: float | None, probability: Any, judged: Any, time: Any) -> None:
        """`record` with `_judges_guesses` for one row."""
        if type(judged) is float and self.columns.weighted and self._low <= judged <= self._high:
            value = (judged - self._low) / self._width
        else:
            value = float(self.columns.judged(entries.per_row("guesses", judged, 1), self.n)[0])
        if math.isnan(value):
            return self.record(raw, None, probability, 0.0, time)
        if self.columns.any_order:
            return self.record(raw, None, probability, value, time)
        self.calibration = self.calibration or Calibration()
        self.record(raw, None, probability, self.calibration.guess(value), time)
        if raw is not None and raw != UNKNOWN_LOSS:
            self.calibration.learn(np.array([value]), np.array([self.columns.rescaled(raw)]))

    def _note_account(self) -> None:
        """Before a row: let the records show the account's counts from that row on."""
        if not self.runs:
            self.runs.add(uuid.uuid4().hex)
        counts = dict(self._account.counts)
        self._noted_counts = counts.items()
        self._noted_pending = self._account.pending
        for name, count in (counts | {"pending": self._noted_pending}).items():
            if name in self.columns.extras and count != self.ledger.block.levels.get(name, 0):
                self.ledger.set_level(name, count)

    def _note_least(self, chances: Floats) -> None:
        so_far = self.ledger.block.levels.get(LEAST, math.inf)
        least = np.minimum.accumulate(np.r_[so_far, chances])
        for row in np.flatnonzero(least[1:] < least[:-1]).tolist():
            self.ledger.set_level(LEAST, float(chances[row]), row)

    def count(self, name: str, amount: int = 1) -> None:
        """Add to a named count in the report, such as ``"unscored"`` or ``"rejected"``."""
        with self.lock:
            self._account.counts[name] += amount

    def publish(self, certificate: Certificate) -> None:
        """Show a certificate that is worked out elsewhere, from the next row on."""
        if self.ledger.n and certificate.name not in self.published:
            raise ValueError(f"The column {certificate.name!r} must exist before the first loss.")
        self.ledger.set_level(certificate.name, certificate.upper)
        self.published[certificate.name] = certificate

    def wait(self) -> None:
        """Keep the logs moving while n stays put."""
        if self._schedule is not None:
            with self.lock:
                self._schedule.waiting(self)

    # Corrections

    def can_correct(self, marks: Marks | None = None) -> bool:
        """Whether `correct_many` takes rows that were recorded with these marks."""
        with self.lock:
            return self.columns.takes_corrections and self.views.holders(marks) is not None

    def correct_many(
        self,
        old_raw: Column,
        new_raw: Column,
        marks: Marks | None = None,
        *,
        rows: Column | None = None,
        probabilities: Any = None,
    ) -> bool:
        """Replace recorded raw losses, in a time that does not depend on the number of rows.

        ``marks`` and ``probabilities`` are those that the rows were recorded with, and ``rows``
        their positions, from 0. The alarms keep the first losses. The result is false, and nothing
        has changed, unless `can_correct`.
        """
        with self.lock:
            holders = self.views.holders(marks)
            if holders is None or not self.columns.takes_corrections:
                return False
            old = np.asarray(old_raw, float)
            new = entries.per_row("new losses", new_raw, len(old)).astype(float)
            steps = None if rows is None else entries.per_row("rows", rows, len(old)).astype(float)
            if steps is not None and not np.all((steps >= 0) & (steps < self.ledger.n)):
                raise ValueError(f"Only the {self.ledger.n:,} rows so far can be corrected.")
            chances = entries.chances(self.columns, probabilities, np.ones(len(old), bool), 0)
            correction = entries.correction(self.columns, old, new, chances, steps)
            for twin, mask in holders:
                own = correction if mask is None else correction.take(np.asarray(mask, bool))
                twin.correct(own, is_whole=False)
            self.ledger.correct(correction, is_whole=True)
            return True

    # Alarms

    def _watches_new_rows(self) -> bool:
        """Whether first visits need an alarm of their own, as memorised repeats would drown it."""
        if self._new_row_alarm is None or self.views.findings.frozen:
            return False
        return FIRST in self.views.in_play and not self.new_row_bets[0]

    def _watch_new_row(self, loss: float) -> None:
        if self._new_row_alarm is not None and self.ledger.n >= self.columns.warm_up:
            self.new_row_bets = self._new_row_alarm.step(self.new_row_bets, loss)
            if self.new_row_bets[0]:
                self.ledger.set_level(NEW_ROW_ALARM, self.ledger.n + 1)

    def _watch_new_rows(self, losses: Floats, rows: Any) -> None:
        """Take the first visits, at ``rows``, among the losses that the ledger is about to take."""
        rows = rows[self.ledger.n + rows >= self.columns.warm_up]
        if self._new_row_alarm is not None and len(rows):
            before = self.new_row_bets[1]
            self.new_row_bets = self._new_row_alarm.scan(self.new_row_bets, losses[rows])[0]
            if self.new_row_bets[0]:
                row = int(rows[int(self.new_row_bets[0] - before) - 1])
                self.ledger.set_level(NEW_ROW_ALARM, self.ledger.n + row + 1, row)

    def look_ahead(
        self,
        bets: tuple[State, int] | None,
        raw: Column,
        *,
        probabilities: Any = None,
        labelled: Any = None,
    ) -> tuple[State, int] | None:
        """Run the alarm on past step n, over waiting rows; `UNKNOWN_LOSS` is a label still out.

        ``bets`` is ``None`` at step n, and else what an earlier call returned. If it fires, so has
        the monitor's alarm.
        """
        alarm = self.columns.alarm
        if alarm is None or not len(raw):
            return bets
        with self.lock:
            if bets is None:
                state = self.ledger.block.read("alarm")[1]
                bets = state, max(-state[1], 0)
            raw = np.asarray(raw, float)
            losses = np.where(raw == UNKNOWN_LOSS, np.nan, entries.unit_loss(self.columns, raw))
            if probabilities is not None:
                losses /= probabilities
            if labelled is not None:
                losses = np.where(labelled, losses, 0.0)
            bets = alarm.look_ahead(*bets, losses)
            if bets[0][0] and self.alarm_at is None:
                self.ledger.set_level(EARLY_ALARM, bets[0][0] + alarm.warm_up)
                if self._schedule is not None:
                    self._schedule.waiting(self, urgent=True)
            return bets

    def _fired(self) -> tuple[int, int]:
        """The rows at which the alarms on all rows and on new ones fired; 0 if they have not."""
        if self.columns.alarm is None:
            return 0, 0
        block = self.ledger.block
        step = block.read("alarm")[1][0]
        on_all = block.levels.get(EARLY_ALARM) or (step and step + self.columns.warm_up)
        return int(on_all), int(block.levels.get(NEW_ROW_ALARM, 0))

    @property
    def alarm_at(self) -> int | None:
        """The row at which the risk was shown to be above ``tolerance``, if it has been."""
        with self.lock:
            return min(filter(None, self._fired()), default=None)

    def note_alarms(self) -> None:
        """Write into the account each alarm that has fired, and labels that belie their chances."""
        with self.lock:
            account = self._account
            on_all, on_new = self._fired()
            if on_all or on_new:
                rose = f"rose above {self.columns.tolerance:g}."
                rows = "groups' first rows" if self.views.findings.grouped else "new rows"
                if on_all:
                    text = f"The alarm fired at row {on_all:,}: the risk {rose}"
                    account.note(Caveat(Kind.ALARM, text, ALARMS[0]))
                # Once the first alarm has fired, the second adds nothing.
                if 0 < on_new < (on_all or math.inf):
                    text = f"The alarm fired at row {on_new:,}: the risk on {rows} {rose}"
                    account.note(Caveat(Kind.ALARM, text, ALARMS[1]))
            if parts := account.counts["alarms"]:
                text = f"The alarm had fired in {parts:,} of the merged parts."
                account.note(Caveat(Kind.ALARM, text, ALARMS[2]))
            if self.columns.weighted:
                tallies = self.ledger.block.tallies
                sums = tallies.get("surplus", 0.0), tallies.get("surplus_variance", 0.0)
                account.withdraw(Kind.PROBABILITIES)
                if finding := contradiction(*sums, self.delta):
                    account.note(Caveat(Kind.PROBABILITIES, finding))

    # Reading

    @property
    def n(self) -> int:
        """The number of rows scored."""
        with self.lock:
            return self.ledger.n

    @property
    def delta(self) -> float:
        return self.columns.delta

    @property
    def loss_range(self) -> tuple[float, float]:
        return self.columns.loss_range

    @property
    def tolerance(self) -> float | None:
        return self.columns.tolerance

    @property
    def bounds(self) -> dict[str, Bound]:
        """The certificates, by column."""
        return dict(self.columns.bounds)

    @property
    def baselines(self) -> Mapping[str, float]:
        """What trivial models score on the same rows, by their description."""
        with self.lock:
            return self._baselines

    @baselines.setter
    def baselines(self, scores: Mapping[str, float]) -> None:
        self._baselines = scores

    @property
    def counts(self) -> dict[str, int]:
        """Named counts of rows: ``unscored``, ``rejected``, ``capped``, ``unknown`` and so on."""
        with self.lock:
            named = dict(self._account.counts)
            found = named | self.ledger.block.tallies | {"pending": self._account.pending}
        shown = (*named, *entries.COUNTS, "pending")
        return {name: round(found[name]) for name in shown if found.get(name) or name in named}

    @property
    def states(self) -> dict[str, int]:
        """The number of rows in each state. They add up to all that were served or handed over."""
        with self.lock:
            counts = self.counts
            unknown = counts.get("unknown", 0)
            unlabelled = 0
            if self.columns.weighted:
                unlabelled = self.n - unknown - counts.get("labelled", 0)
            return self._account.states(self.n, counts.get("no_prediction", 0), unknown, unlabelled)

    def ledgers(self) -> list[Ledger]:
        """Those that the bounds must hold for: over all rows, then over each view in play."""
        with self.lock:
            return [self.ledger, *self.views.in_play.values()]

    def upper_of(self, ledger: Ledger, delta: float) -> float:
        """The anytime upper bound on one ledger's rows."""
        if not ledger.n:
            return self._high
        return float(self.columns.upper(ledger.now(), delta, self.ledger.block.levels.get(LEAST)))

    def lower_of(self, ledger: Ledger, delta: float) -> float:
        if not ledger.n:
            return self._low
        return float(self.columns.lower(ledger.now(), delta, self.ledger.block.levels.get(LEAST)))

    def mean_of(self, ledger: Ledger) -> float:
        return float(self.columns.in_units(ledger.now().mean)) if ledger.n else math.nan

    @property
    def empirical_risk(self) -> float:
        """R̂_n, the mean loss over all scored rows; NaN before any."""
        with self.lock:
            block = self.ledger.block
            done, _, partial = block.read("anytime")
        n = block.start.n + done
        return float(self.columns.in_units((block.start.total + partial) / n)) if n else math.nan

    @property
    def upper(self) -> float:
        """The anytime bound on R_n: safe to read at every step, and to stop on."""
        if not self._is_bare:
            with self.lock:
                if self.views.in_play or not self._has_usual_bound:
                    return max(self.upper_of(each, self.delta) for each in self.ledgers())
        # The same for the usual case. It needs no lock, as the block gives all of one step at once.
        block = self.ledger.block
        known = block.known
        done, state, partial = known["anytime"]
        if len(block.losses) == done + 1:  # `read` for one row, as when it is read at every step
            loss = block.losses[done]
            done += 1
            state = block.step(state, loss)
            partial += loss
            known["anytime"] = done, state, partial
        else:
            done, state, partial = block.read("anytime")
        n = block.n_before + done
        if not n:
            return self._high
        deviation = self._deviation(state[0], state[1], state[2])
        value = self._low + self._width * ((block.total_before + partial) / n + deviation / n)
        return value if value < self._high else self._high

    @property
    def unguarded_upper(self) -> float:
        """`upper` over all rows, as if none were a repeat."""
        with self.lock:
            return self.upper_of(self.ledger, self.delta)

    @property
    def lower(self) -> float:
        """The anytime lower bound on R_n, with its own ``delta``."""
        with self.lock:
            return min(self.lower_of(each, self.delta) for each in self.ledgers())

    def interval(self) -> tuple[float, float]:
        """An anytime interval for R_n, with ``delta`` in all."""
        with self.lock:
            lower = min(self.lower_of(each, self.delta / 2) for each in self.ledgers())
            return lower, max(self.upper_of(each, self.delta / 2) for each in self.ledgers())

    @property
    def doubts_repeats(self) -> bool:
        """Whether the bound on first visits is in play."""
        with self.lock:
            return FIRST in self.views.in_play

    def excess(self, window: int | timedelta | None = None) -> float:
        """What a cap has taken off the mean loss: over all rows, or over the monitor's window."""
        with self.lock:
            found = [0.0]
            for ledger in (each for each in self.ledgers() if "capped" in each.block.tallies):
                block = ledger.block
                rows = block.start.weight + len(block.losses)
                start = 0
                if window is not None and self.columns.hop:
                    start = int(block.clock.first.n)
                    rows -= block.clock.first.weight
                elif isinstance(window, int | np.integer):
                    start = max(ledger.n - window, 0)
                    rows = min(window, rows)
                sums = block.tallies
                if start:
                    sums = {
                        name: ledger.tally_since(name, start) for name in ("excess", "infinite")
                    }
                found.append(excess(sums, rows))
        return max(found)

    def row(self) -> dict[str, Any]:
        """The last step's record, by column."""
        with self.lock:
            if self.ledger.n:
                frame = self.ledger.now()
                frame.vouched.update((view, view[1].n) for view in self.views.in_play.items())
                record = self.columns.row(frame)
            else:
                record = self.columns.empty_row(self.ledger.block.levels)
            if self.columns.extras:
                counts = {**self._account.counts, "pending": self._account.pending}
                record |= {name: counts[name] for name in self.columns.extras if name in counts}
                record |= {name: round(record[name]) for name in entries.COUNTS if name in record}
        return record

    def rows(self, after: int) -> Table:
        """The records of every step past ``after``, which is at most 8,192 steps back."""
        with self.lock:
            return join(map(self.columns.row, self.ledger.frames(after)), self.row())

    def kept_rows(self) -> Table:
        """The records that the history keeps, each as it was at its step."""
        with self.lock:
            frames = self.ledger.frames(self.ledger.block.start.n)
            return self.past.read(self.ledger.n, frames, list(self.row()))

    def history(self) -> Table:
        """Past records, as arrays by column. A long run is thinned; the last is always there."""
        with self.lock:
            self._write_due()
            table = self.kept_rows()
            last = self.row()
        if not last["n"]:
            return table
        if last["n"] in table["n"][-1:]:
            # The table's rounding stands, unless a correction has moved a bound since that step.
            for name in self.columns.bounds:
                if math.isclose(last[name], table[name][-1]):
                    last[name] = table[name][-1]
        return join([pick(table, table["n"] < last["n"]), one_row(last)], last)

    def log_parameters(self) -> Mapping[str, Any]:
        return {"delta": self.delta, "loss": self.loss_name}
