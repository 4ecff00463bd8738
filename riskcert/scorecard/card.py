"""The scorecard itself: how it takes rows, and is copied, merged and saved."""

import sys
import uuid
from collections.abc import Hashable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from riskcert.bounds import Weighted
from riskcert.judging import Account
from riskcert.metrics import Measure, resolve
from riskcert.monitor.views import FIRST_OF_GROUPS
from riskcert.scorecard import merging, plain, saving
from riskcert.scorecard.alarms import TWIN_PRICE, Watch
from riskcert.scorecard.forms import ONE_ROW, Given, OneRow, aligned, single_rows
from riskcert.scorecard.history import History
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.names import Names
from riskcert.scorecard.reader import Reader
from riskcert.scorecard.rows import UNKNOWN, Rows
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.tally import Tally
from riskcert.scorecard.view import View
from riskcert.sinks import Destinations
from riskcert.storage import require, seal

_CHUNK = 32768  # rows of a batch that are added together, so that the arrays stay in the cache
_RECORDS_A_BATCH = 16  # a record costs as much as thousands of a batch's rows


class _Ahead(NamedTuple):
    """The alarms, run on over ``rows`` of which ``labelled`` are sure to count."""

    watch: Watch
    names: Names
    rows: int
    labelled: int


def _either(**spellings: Any) -> Any:
    """The value of an option that has two names."""
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        names = "= and ".join(spellings)
        raise ValueError(f"{names}= mean the same; give one. Nothing was recorded.")
    return next(iter(given), None)


class Scorecard(View):
    """Labels and predictions in, intervals out: overall, by class and by segment.

    One δ covers every interval on the card, at every step, so you may watch it, stop on it and
    read off the worst segment. It knows no model.

    Parameters
    ----------
    metrics
        A list of ``"accuracy"``, ``"balanced_accuracy"``, ``"recall"``, ``"precision"``, ``"f1"``,
        ``"macro_f1"``, ``"fpr"``, ``"fnr"``, ``"specificity"``, ``"npv"``, ``"roc_auc"``, quantiles
        of the absolute error such as ``"p95"``, `riskcert.losses`, river's metrics and your own
        `riskcert.metrics.Metric`; or a dict from your names to those.
    delta
        The chance that any interval on the card is ever wrong.
    positive
        The positive class. It is 1 or True if the labels are 0 and 1, or -1 and 1.
    classes
        Every class, in the order of the columns of a matrix of probabilities. With no positive
        class among them, recall and the like have a line for each.
    segments
        The segments, if they are known. They then share δ equally, and any others are pooled.
    threshold
        With no ``y_pred``, a score above this predicts the positive class.
    frozen
        Your word that one fixed model scored i.i.d. rows. ROC AUC and thresholds need it.
        ``"model"`` gives those two, and leaves the other lines free to drift.
    min_probability
        If rows are labelled by chance, the least probability that any row has of it; or a label
        budget's bound.
    max_segments
        Segments past this many are pooled as ``"(other)"``.
    on_failure
        A prediction or score that is None or NaN is an error, or with ``"worst"`` a wrong answer.
    window
        The rows, or the ``timedelta``, that `recent` covers.
    watch
        Conditions as for `meets`, each with an alarm overall and in every segment. While they all
        hold, the chance of any alarm is at most ``delta``.
    warm_up
        Rows at the start that the alarms ignore, while a model learns.
    any_order
        Show only bounds that no order of the rows can change, as for a log.
    in_time_order
        False if the last rows are not the latest. `meets` then does not test them.
    history
        Whether to keep records for `history`.
    log, every
        Where `table` is written, and every how many rows; as for `RiskMonitor`.

    Attributes
    ----------
    notes : dict
        Sentences for the report, by topic. They decide nothing.
    lock : threading.RLock
        Held by every method.

    Examples
    --------
    >>> card = Scorecard(["recall", "precision"])
    >>> for _ in range(100):
    ...     for y_true, y_pred in [(1, 1)] * 9 + [(1, 0), (0, 1), (0, 0)]:
    ...         card.update(y_true, y_pred, segment="FR")
    >>> card["recall"].value, round(card["recall"].lower, 2)
    (0.9, 0.86)
    >>> card.meets("recall >= 0.8", every_segment=True)
    Met: recall >= 0.8, overall and in 1 segment.
    """

    _due = 0
    """The step at which `_catch_up` next has work."""
    _is_checked = False
    """Whether rows are checked before they are handed over, so that none is refused twice."""

    def __init__(
        self,
        metrics: Any,
        delta: float = 0.05,
        *,
        positive: Hashable | None = None,
        classes: Iterable[Hashable] | None = None,
        segments: Iterable[Hashable] | None = None,
        threshold: float = 0.5,
        frozen: bool | Literal["model"] = False,
        min_probability: float | Weighted | None = None,
        max_segments: int = 1000,
        on_failure: Literal["raise", "worst"] = "raise",
        window: int | timedelta | None = None,
        watch: str | Iterable[str] | None = None,
        warm_up: int = 0,
        any_order: bool = False,
        in_time_order: bool = True,
        history: bool = True,
        log: Any = None,
        every: int | None = None,
    ) -> None:
        settings = Settings.of(
            metrics,
            delta=delta,
            positive=positive,
            classes=classes,
            segments=segments,
            threshold=threshold,
            frozen=frozen,
            min_probability=min_probability,
            max_segments=max_segments,
            on_failure=on_failure,
            window=window,
            watch=watch,
            warm_up=warm_up,
            any_order=any_order,
            in_time_order=in_time_order,
        )
        self._start(Tally(Layout(settings)), History() if history else None)
        self._attach(Destinations.checked(log), every)

    def _start(self, tally: Tally, history: History | None, runs: Iterable[str] = ()) -> None:
        View.__init__(self, tally, {}, Account())
        self._history = history
        self._runs = frozenset(runs)

    @classmethod
    def _of(cls, tally: Tally, history: History | None, runs: Iterable[str] = ()) -> Self:
        card = cls.__new__(cls)
        card._start(tally, history, runs)
        return card

    def share(self, lock: Any, account: Account) -> None:
        """From now on use a wrapper's lock and account, which its monitor has too.

        Parameters
        ----------
        lock, account
            They replace the card's own.
        """
        super().share(lock, account)
        self._is_shared = True

    def trust_classes(self) -> None:
        """Take the positive class on trust, as the caller checks it once all rows have come."""
        self._is_checked = True

    def update(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
        guess: float | None = None,
        time: Any = None,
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
        guess
            Under ``min_probability=``, a guess of the row's 0-1 loss, made before its coin.
        time
            When the prediction was made: a date, a datetime or a datetime64.
        """
        with self.lock:
            given = y_true, y_pred, score, segment, probability, guess, time, False
            self._add_row(self._one(given))

    def update_unknown(
        self,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
        guess: float | None = None,
        time: Any = None,
    ) -> None:
        """Add a served prediction whose label never came. Each bound takes the worst label for it.

        Parameters
        ----------
        y_pred, score, segment, probability, guess, time
            As for `update`. With no prediction, the bounds allow for any.
        """
        with self.lock:
            self._add_row(self._one((None, y_pred, score, segment, probability, guess, time, True)))

    def update_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        guess: Any = None,
        time: Any = None,
        probabilities: Any = None,
        guesses: Any = None,
        times: Any = None,
        unknown: Any = False,
    ) -> None:
        """Add rows, as `update` would one by one. If any is refused, none is recorded.

        Parameters
        ----------
        y_true, y_pred, segment, probability, guess, time
            Columns of one length: lists, or NumPy, pandas, polars or Arrow arrays. One time may
            serve for all rows.
        probabilities, guesses, times
            The last three, under the names that a monitor's batches use.
        score
            A column; or class probabilities as a dict of columns, a list of dicts, a data frame or
            a matrix whose columns follow ``classes=``.
        unknown
            True if the missing labels are ones that never came, or a mask of those that are.
        """
        probability = _either(probability=probability, probabilities=probabilities)
        guess = _either(guess=guess, guesses=guesses)
        time = _either(time=time, times=times)
        with self.lock:
            given = Given(y_true, y_pred, score, segment, probability, guess, time, unknown)
            few = single_rows(given)
            if len(few) == 1:
                self._add_row(self._one(few[0]))
                return
            rows = list(filter(None, map(self._intake.routine.row, few))) if self._due else []
            if rows and len(rows) == len(few):
                for row in rows:
                    self._add_row(row)
                return
            batch, given = aligned(given, self.settings)
            if batch.size:
                self._add_batch(self._accept(batch, given))

    def _one(self, given: tuple[Any, ...]) -> Rows:
        """A single row, checked. The first is never routine, as it starts the run."""
        row = self._intake.routine.row(given) if self._due else None
        return row or self._accept(ONE_ROW, Given(*given))

    def _reader(self, form: OneRow, is_checked: bool = False) -> Reader:
        tally = self._intake
        return Reader(tally.layout, tally.names, form, tally.n, is_checked)

    def _accept(self, form: OneRow, given: Given) -> Rows:
        """Check rows that are about to be added, and learn their classes and segments."""
        self._refuse_if_held_out()
        reader = self._reader(form, self._is_checked)
        rows = reader.read(given)
        # Not before the first row: copies of an empty card, as in forked workers, share no rows.
        self._runs = self._runs or frozenset([uuid.uuid4().hex])
        if reader.names is not self._intake.names:
            self._intake.learn(reader.names)
        return rows

    def _refuse_if_held_out(self) -> None:
        if self.settings.held_out:
            raise ValueError(
                "A held-out card is read-only, as its bounds are for one set of rows. To go on "
                "adding rows, use a Scorecard with frozen=True."
            )

    def _add_row(self, row: Rows) -> None:
        if self._intake.add_row(row) >= self._due:
            self._catch_up()
        elif self._intake.watch is not None:
            self._write_due()

    def _add_batch(self, rows: Rows) -> None:
        """In pieces that end wherever the history or a log wants a record."""
        start = step = earliest = self._intake.n
        end = start + rows.size
        while step < end:
            due = max(self._record_due(), earliest)
            stop = max(min(due, step + _CHUNK, self._log_due, end), step + 1)
            piece = (
                rows if stop - step == rows.size else rows.part(slice(step - start, stop - start))
            )
            self._tally.add_batch(piece, end)
            self._catch_up(record=stop >= due)
            if stop >= due:
                earliest = stop + rows.size // _RECORDS_A_BATCH
            step = stop

    def _catch_up(self, record: bool = True) -> None:
        step = self._intake.n
        if record and self._history is not None and step >= self._record_due():
            self._history.add(self._tallies, self._account.pending)
        if step >= self._log_due or self._intake.watch is not None:
            self._write_due()
        self._due = min(self._record_due(), self._log_due)

    def _record_due(self) -> int:
        return sys.maxsize if self._history is None else self._history.due(self._intake)

    def _forked(self) -> None:
        super()._forked()
        self._due = 0

    def check(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Hashable | None = None,
        probability: float | None = None,
        guess: float | None = None,
        time: Any = None,
        unknown: bool = False,
    ) -> None:
        """Raise what `update` would raise for a row, and record nothing.

        Parameters
        ----------
        y_true, y_pred, score, segment, probability, guess, time
            As for `update`.
        unknown
            Check it as for `update_unknown`, without its label.
        """
        # Without the lock, which in a wrapper would empty its buffer. Names are never edited.
        self._is_checked |= self._is_shared
        y_true = None if unknown else y_true
        row = y_true, y_pred, score, segment, probability, guess, time, unknown
        needs_time = not self._is_shared
        if not self._intake.routine.row(row, needs_time):
            self._reader(ONE_ROW).read(Given(*row), needs_time)

    def check_many(
        self,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        guess: Any = None,
        time: Any = None,
        unknown: Any = False,
    ) -> None:
        """Raise what `update_many` would raise for a batch, and record nothing.

        Parameters
        ----------
        y_true, y_pred, score, segment, probability, guess, time, unknown
            As for `update_many`.
        """
        self._is_checked |= self._is_shared
        given = Given(y_true, y_pred, score, segment, probability, guess, time, unknown)
        batch, given = aligned(given, self.settings)
        if batch.size:
            self._reader(batch).read(given, needs_time=not self._is_shared)

    def correct_many(
        self,
        old_true: Any,
        new_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        guess: Any = None,
        time: Any = None,
        rows: Any = None,
    ) -> None:
        """Replace the labels of rows that are on the card. Alarms keep the first label.

        Parameters
        ----------
        old_true, new_true
            The labels that the rows were added with, None for an unknown one; and the right ones.
        y_pred, score, segment, probability, guess, time
            As they were given to `update_many`.
        rows
            Their positions among the card's rows, from 0. Without them, the test of the latest
            rows and a window of rows keep the old labels.
        """
        with self.lock:
            self._refuse_if_held_out()
            given = Given(new_true, y_pred, score, segment, probability, guess, time, True)
            batch, given = aligned(given, self.settings)
            if not batch.size:
                return
            reader = self._reader(batch, self._is_checked)
            new = reader.read(given)
            old = reader.read(aligned(given._replace(y_true=old_true), self.settings)[1])
            self._tally.correct(old, new, rows, reader.names)

    def look_ahead(
        self,
        bets: Any,
        y_true: Any,
        y_pred: Any = None,
        *,
        score: Any = None,
        segment: Any = None,
        probability: Any = None,
        guess: Any = None,
        time: Any = None,
        unknown: Any = True,
    ) -> Any:
        """Run the alarms of ``watch=`` on over waiting rows. One that fires here has fired.

        Parameters
        ----------
        bets
            None to start after the card's rows, or what an earlier call gave. It is not changed.
        y_true, y_pred, score, segment, probability, guess, time, unknown
            As for `update_many`, in the order of the predictions. An unknown label is still out.

        Returns
        -------
        object
            The bets after these rows.
        """
        with self.lock:
            tally = self._tally
            given = Given(y_true, y_pred, score, segment, probability, guess, time, unknown)
            batch, given = aligned(given, self.settings)
            if tally.watch is None or not batch.size:
                return bets
            ahead: _Ahead = bets or _Ahead(tally.watch, tally.names, tally.n, tally.n)
            reader = Reader(tally.layout, ahead.names, batch, ahead.rows, is_checked=True)
            rows = reader.read(given, needs_time=False)
            watch = ahead.watch.copy()
            watch.add(rows, reader.names, ahead.rows, ahead.labelled)
            for alarm in watch.fired.values():
                tally.watch.note(alarm)
            self._write_due()
            labelled = ahead.labelled + np.count_nonzero(rows.spread(rows.truth != UNKNOWN))
            return _Ahead(watch, reader.names, ahead.rows + rows.size, int(labelled))

    def twin(self) -> Self:
        """An independent copy of the sums, with no log or history, to feed some of the rows.

        Returns
        -------
        Scorecard
        """
        with self.lock:
            twin = self._of(self._tally.copy(), None, self._runs)
        twin._is_checked = True
        if twin._tally.watch is not None:
            twin._tally.watch.price = TWIN_PRICE
        return twin

    def hold_against(self, twins: Mapping[str, "Scorecard"], alarms: bool = True) -> None:
        """Widen every interval from now on, so that it takes in the same interval of each twin.

        Parameters
        ----------
        twins
            By the words for their rows, such as "the first visits". An empty dict clears them.
            Update them under this card's `lock`. The window and the latest rows are held likewise.
        alarms
            Whether an alarm that fires in a twin has fired on this card.
        """
        for name, twin in twins.items():
            if list(twin.metrics) != list(self.metrics) or twin.delta != self.delta:
                raise ValueError(f"The card for {name} has other metrics or another delta.")
        with self.lock:
            self._twin_intakes = {name: twin._intake for name, twin in twins.items()}
            self._twins_alarm = alarms

    def halve(self) -> None:
        """Halve the weight of all rows so far, for a twin that now gets half as many of them.

        Quantiles, thresholds and ROC AUC keep their rows' full weight.
        """
        with self.lock:
            self._tally.halve()

    @classmethod
    def merged(cls, parts: Iterable["Scorecard | Mapping[str, Any]"]) -> Self:
        """One card from those of several workers or partitions, which stay as they are.

        Parameters
        ----------
        parts
            Cards or their `to_dict`, with the same options and no row in common. Choose and order
            them by clock, count or name, never by their results.

        Returns
        -------
        Scorecard
        """
        cards = [cls.from_dict(p, log=None) if isinstance(p, Mapping) else p for p in parts]
        if not cards or not all(isinstance(card, Scorecard) for card in cards):
            raise ValueError("Pass one or more scorecards, or their to_dict().")
        cards = [card._still() for card in cards]
        layout = Layout(merging.common_settings([card.settings for card in cards]))
        merging.check_disjoint(card._runs for card in cards)
        accounts = [card.account for card in cards]
        tallies = [card._tally for card in cards]
        cuts = merging.cuts(accounts)

        twins = {}
        for name in dict.fromkeys(name for card in cards for name in card._twins):
            own = [card._twins.get(name, card._tally).copy() for card in cards]
            twins[name] = merging.merged(layout, own, cuts)
            if name == FIRST_OF_GROUPS:
                merging.average(twins[name], len(cards))
        runs = (run for card in cards for run in card._runs)
        result = cls._of(merging.merged(layout, tallies, cuts), History(), runs)
        result._twin_intakes = twins
        result._twins_alarm = False
        result._account = Account.merged(accounts)
        result.account.note(merging.caveat(result._tally, len(cards)))
        result.notes = merging.notes([card.notes for card in cards])
        return result

    def _still(self) -> Self:
        """A copy that no other thread changes."""
        with self.lock:
            self.note_alarms()
            card = self._of(self._tally.copy(), None, self._runs)
            card._twin_intakes = {name: twin.copy() for name, twin in self._twins.items()}
            card._account = Account.from_state(self.account.to_state())
            card.notes = dict(self.notes)
            return card

    def to_dict(self) -> dict[str, Any]:
        """The whole state as plain data, for JSON. `from_dict` reads it.

        Returns
        -------
        dict
        """
        return self._dump(None)

    def _dump(self, others: list[Any] | None) -> dict[str, Any]:
        with self.lock:
            self.note_alarms()
            data = {
                "method": saving.METHOD,
                "settings": saving.dump_settings(self.settings, others),
                "runs": sorted(self._runs),
                "sums": saving.dump_tally(self._tally, others),
                "twins": {name: saving.dump_tally(t, others) for name, t in self._twins.items()},
                "history": self._history and saving.dump_history(self._history, others),
                "twins_alarm": self._twins_alarm,
                "account": self.account.to_state(),
                "notes": dict(self.notes),
                "log": self._log_state(),
            }
        return seal("scorecard", data)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], *, metrics: Any = None, log: Any = ...) -> Self:
        """The card that `to_dict` saved, ready to go on.

        Parameters
        ----------
        saved
            The saved data. If it is damaged, the error says where.
        metrics
            Your own metrics and losses, whose code is not saved. Without them the card can be
            read and merged, but not updated.
        log
            By default its log files go on from where they were. None is no log, as for a card that
            is only to be read; anything else replaces them.

        Returns
        -------
        Scorecard
        """
        card = cls.__new__(cls)
        own = {} if metrics is None else saving.own_metrics(saved, resolve(metrics))
        card._load(saved, [], own, log)
        return card

    def _load(self, saved: Any, others: list[Any], own: Mapping[str, Measure], log: Any) -> None:
        with saving.reading(saved) as data:
            layout = Layout(saving.load_settings(data["settings"], others, own))
            tally = saving.load_tally(data["sums"], layout, others)
            runs, past = data["runs"], data["history"]
            require(isinstance(runs, list) and (runs or not tally.n), "its rows have no run id")
            self._start(tally, past and saving.load_history(past, others, tally), runs)
            self._twin_intakes = {
                n: saving.load_tally(t, layout, others) for n, t in data["twins"].items()
            }
            self._twins_alarm = bool(data["twins_alarm"])
            self._account = Account.from_state(data["account"])
            self.notes = {topic: str(text) for topic, text in data["notes"].items()}
            every, marks = data["log"]["every"], data["log"]["files"]
            require(every is None or (type(every) is int and every > 0), "every is not a count")
            log = [mark["asked"] for mark in marks] if log is ... else log
        self._attach(Destinations.of(log), every, marks)

    def __getstate__(self) -> dict[str, Any]:
        others: list[Any] = []
        own = {n: m for n, m in self.metrics.items() if plain.is_own(plain.dump_metric(m))}
        return {
            "saved": self._dump(others),
            "others": others,
            "own": own,
            "log": self._destinations,
            "is_checked": self._is_checked,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._load(state["saved"], state["others"], state["own"], state["log"])
        self._is_checked = state.get("is_checked", False)
