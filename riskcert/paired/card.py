"""`PairedScorecard`: the public calls. A row goes through `reading` into `state`, and `lines` turns
the counts there into intervals and verdicts."""

import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from riskcert.judging import Account, Accounted
from riskcert.judging.winner import Winner, best_of
from riskcert.monitor.pairs import check_names, check_pair, counts_of, warnings_of
from riskcert.monitor.views import Marks
from riskcert.paired.lines import PairedLine, Question
from riskcert.paired.report import SEGMENTS_SHOWN, PairedScorecardReport, notes
from riskcert.paired.state import State, reader_for
from riskcert.paired.tally import Key
from riskcert.scorecard import MISSING
from riskcert.scorecard.rows import ALL
from riskcert.storage import opened, seal


class PairedScorecard(Accounted):
    """Labels and several models' predictions in; intervals on the differences in their rates out.

    One δ covers every pair, metric and segment, at every step, so you may watch it and stop on it.
    The intervals come from counts alone, and do not depend on the order of the rows.

    Parameters
    ----------
    names
        One for each model.
    metrics
        Any of ``"accuracy"``, ``"recall"``, ``"precision"``, ``"f1"``, ``"fpr"``, ``"fnr"``,
        ``"specificity"`` and ``"npv"``, in a list, or in a dict from your own names.
    delta
        The chance that any interval on the card is ever wrong.
    positive, classes, segments, max_segments, on_failure
        As for `Scorecard`.
    in_time_order
        With False, the last rows are not the latest, and so cannot take a verdict away.

    Attributes
    ----------
    account : Account
        The rows that were not scored, and the caveats. Every verdict allows for them.
    notes : dict
        Sentences for the report, by topic.

    Examples
    --------
    >>> card = PairedScorecard(["old", "new"], ["recall", "f1"])
    >>> for y_true, old, new in [(1, 1, 1), (1, 0, 1), (0, 0, 0), (0, 1, 1)] * 50:
    ...     card.update(y_true, {"old": old, "new": new}, segment="FR")
    >>> card.verdict("old", "new", "recall"), card.best("f1", segment="FR")
    ('new', 'new')
    """

    def __init__(
        self,
        names: Sequence[str],
        metrics: Any,
        delta: float = 0.05,
        *,
        positive: Hashable | None = None,
        classes: Iterable[Hashable] | None = None,
        segments: Iterable[Hashable] | None = None,
        max_segments: int = 1000,
        on_failure: Literal["raise", "worst"] = "raise",
        in_time_order: bool = True,
    ) -> None:
        reader = reader_for(
            check_names(names),
            metrics,
            delta=delta,
            positive=positive,
            classes=classes,
            segments=segments,
            max_segments=max_segments,
            on_failure=on_failure,
        )
        self._start(State(reader, in_time_order), Account(), {})

    def _start(self, state: State, account: Account, notes: Mapping[str, str]) -> None:
        self.state = state
        self.lock: Any = threading.RLock()
        self._account = account
        self.notes = dict(notes)

    @classmethod
    def _of(cls, state: State, account: Account, notes: Mapping[str, str]) -> Self:
        card = cls.__new__(cls)
        card._start(state, account, notes)
        return card

    def update(self, y_true: Any, y_pred: Any, *, segment: Hashable | None = None) -> None:
        """Add one row. ``y_pred`` is a dict from each model's name to its prediction."""
        self.update_many([y_true], self._as_columns(y_pred), segment=[segment])

    def update_unknown(self, y_pred: Any, *, segment: Hashable | None = None) -> None:
        """Add a row whose label never came. Each end of an interval takes its worst label."""
        self.update_many([None], self._as_columns(y_pred), segment=[segment], unknown=True)

    def _as_columns(self, y_pred: Any) -> dict[str, list[Any]]:
        predictions = self.state.reader.predictions(y_pred)
        return {name: [each] for name, each in zip(self.names, predictions, strict=True)}

    def update_many(
        self,
        y_true: Any,
        y_pred: Any,
        *,
        segment: Any = None,
        unknown: Any = False,
        marks: Marks | None = None,
    ) -> None:
        """Add rows, as `update` would one by one. If any is refused, none is recorded.

        Parameters
        ----------
        y_true, segment
            Columns of one length: lists, or NumPy, pandas, polars or Arrow arrays.
        y_pred
            A dict or a frame, with a column under each model's name.
        unknown
            True if the missing labels are ones that never came, or a mask of those that are.
        marks
            A replay guard's word on the rows.
        """
        with self.lock:
            state = self.state
            state.add(state.reader.read(y_true, y_pred, segment, unknown, state.whole.n), marks)

    def correct_many(
        self,
        old_true: Any,
        new_true: Any,
        y_pred: Any,
        *,
        segment: Any = None,
        marks: Marks | None = None,
        rows: Any = None,
    ) -> bool:
        """Replace the labels of rows that were added.

        Parameters
        ----------
        old_true, new_true
            The labels before and after. An old one of None was unknown.
        y_pred, segment, marks
            As they were given to `update_many`.
        rows
            Their positions on the card, from 0. Without them, the test of the latest rows must
            allow for any row to be one of them.

        Returns
        -------
        bool
            False, with nothing changed, if the marks no longer tell which views hold the rows.
        """
        with self.lock:
            state = self.state
            old = state.reader.read(old_true, y_pred, segment, True, None)
            new = state.reader.read(new_true, y_pred, segment, False, None)
            return state.correct(old, new, marks, rows)

    @property
    def names(self) -> list[str]:
        return list(self.state.reader.names)

    @property
    def metrics(self) -> list[str]:
        return list(self.state.reader.rates)

    @property
    def delta(self) -> float:
        return self.state.reader.settings.delta

    @property
    def n(self) -> int:
        """The number of rows scored."""
        with self.lock:
            return self.state.whole.n

    @property
    def segments(self) -> list[Hashable]:
        """The segments that are listed or have come; none, if no row has had one."""
        with self.lock:
            segments = list(self.state.reader.segments)
        return [] if segments == [MISSING] else segments

    @property
    def counts(self) -> dict[str, int]:
        """Named counts of rows: ``pending``, ``rejected``, ``unknown``, ``corrected`` and so on."""
        with self.lock:
            return counts_of(self.account, self.state.gaps)

    @property
    def states(self) -> dict[str, int]:
        """The rows in each state. They add up to all that were served or handed over."""
        with self.lock:
            gaps = self.state.gaps
            return self.account.states(self.n, gaps["failed"], gaps["unknown"], 0)

    def _question(self, first: str, second: str, metric: str, segment: Hashable | None) -> Question:
        reader = self.state.reader
        pair = check_pair(reader.names, first, second)
        if metric not in reader.rates:
            raise ValueError(f"This card has no {metric!r}; it has {self.metrics}.")
        if segment is not None and segment not in reader.segments:
            raise ValueError(f"This card has no segment {segment!r}; it has {self.segments[:10]}.")
        code = ALL if segment is None else reader.segments[segment]
        subject = metric if segment is None else f"{metric} in {segment}"
        return Question(self.state, pair, metric, code, subject)

    def interval(
        self, first: str, second: str, metric: str, *, segment: Hashable | None = None
    ) -> tuple[float, float]:
        """An anytime interval for the rate of ``first`` minus that of ``second``."""
        with self.lock:
            return self._question(first, second, metric, segment).interval

    def verdict(
        self,
        first: str,
        second: str,
        metric: str,
        *,
        segment: Hashable | None = None,
        margin: float = 0.0,
        pending: bool = True,
    ) -> Winner:
        """The name of the model with the better rate so far, or ``"undecided"``.

        With ``margin=0.01`` it must be better by 0.01. With ``margin=-0.01`` the verdict is
        ``first`` if that is not worse than ``second`` by more than 0.01, and ``second`` if it is.
        With ``pending=False``, rows that wait for their labels are not allowed for.
        """
        with self.lock:
            question = self._question(first, second, metric, segment)
            return question.verdict(self.account, margin, pending)

    def best(
        self, metric: str, *, segment: Hashable | None = None, pending: bool = True
    ) -> str | None:
        """The model that has been shown to beat all others on a metric, if there is one."""

        def verdict(first: str, second: str) -> str:
            return self.verdict(first, second, metric, segment=segment, pending=pending)

        with self.lock:
            return best_of(self.names, verdict)

    def difference(
        self, first: str, second: str, metric: str, *, segment: Hashable | None = None
    ) -> PairedLine:
        """The two rates and their difference, with its interval and verdict."""
        with self.lock:
            return self._question(first, second, metric, segment).line(self.account, segment)

    def _lines(self, segments: Iterable[Hashable]) -> list[PairedLine]:
        names = self.names
        return [
            self.difference(names[first], names[second], metric, segment=segment)
            for segment in (None, *segments)
            for metric in self.metrics
            for first, second in self.state.reader.pairs
        ]

    def table(self) -> dict[str, list[Any]]:
        """Every line in long form, for a data frame. The columns are the fields of `PairedLine`."""
        with self.lock:
            lines = self._lines(self.segments)
        table = {name: [getattr(line, name) for line in lines] for name in PairedLine._fields}
        return table | {"verdict": list(map(str, table["verdict"]))}

    def report(self) -> PairedScorecardReport:
        """The differences and verdicts, with what they cover and what they leave out."""
        with self.lock:
            state = self.state

            def size(segment: Hashable) -> int:
                key = Key(state.reader.segments[segment], self.metrics[0], 0, 1)
                return sum(state.whole.cells.get(key, {}).values())

            lines = self._lines(sorted(self.segments, key=size, reverse=True)[:SEGMENTS_SHOWN])
            remarks = list(warnings_of(self.account)), list(notes(state, self.notes))
            return PairedScorecardReport(lines, self.n, self.delta, *remarks, state.held_out, self)

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    @classmethod
    def merged(cls, parts: Sequence["PairedScorecard"]) -> Self:
        """One card from those of several workers or partitions, as `riskcert.merge` makes it."""
        # Copies, so that each part's counts and account are from one moment.
        cards = [cls.__new__(cls) for _ in parts]
        for card, part in zip(cards, parts, strict=True):
            card.__setstate__(part.__getstate__())
        accounts = [card.account for card in cards]
        state = State.merged([card.state for card in cards], accounts)
        remarks = {topic: text for card in cards for topic, text in card.notes.items()}
        remarks["merge"] = (
            "Merged from parts, assumed to be chosen without regard to their results."
        )
        return cls._of(state, Account.merged(accounts), remarks)

    def to_dict(self) -> dict[str, Any]:
        """The whole state in a versioned form that ``json.dumps`` accepts."""
        return self._dump(None)

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """Go on exactly where `to_dict` left off."""
        card = cls.__new__(cls)
        card._load(saved, [])
        return card

    def _dump(self, others: list[Any] | None) -> dict[str, Any]:
        with self.lock:
            words = {"account": self.account.to_state(), "notes": dict(self.notes)}
            return seal("paired scorecard", self.state.to_state(others) | words)

    def _load(self, sealed: Mapping[str, Any], others: list[Any]) -> None:
        with opened("paired scorecard", sealed) as saved:
            state = State.from_state(saved, others)
            self._start(state, Account.from_state(saved["account"]), saved["notes"])

    def __getstate__(self) -> dict[str, Any]:
        others: list[Any] = []
        return {"saved": self._dump(others), "others": others}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._load(state["saved"], state["others"])
