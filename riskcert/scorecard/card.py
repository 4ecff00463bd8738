"""The scorecard itself."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Self

from riskcert.metrics import Measure, resolve
from riskcert.scorecard import merging, plain, saving
from riskcert.scorecard.feed import Feed
from riskcert.scorecard.history import History
from riskcert.scorecard.layout import Layout
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.sheet import Sheet
from riskcert.sinks import Destinations
from riskcert.storage import require, seal


class Scorecard(Feed):
    """Labels and predictions in, intervals out: overall, by class and by segment.

    One δ covers every interval on the card, at every step, so you may watch it, stop on it and
    read off the worst segment. It knows no model.

    Parameters
    ----------
    metrics
        A list of ``"accuracy"``, ``"balanced_accuracy"``, ``"recall"``, ``"precision"``, ``"f1"``,
        ``"macro_f1"``, ``"fpr"``, ``"roc_auc"``, quantiles of the absolute error such as ``"p95"``,
        `riskcert.losses`, river's metrics and your own `riskcert.metrics.Metric`; or a dict
        from your names to those.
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
    min_probability
        If rows are labelled by chance, the least probability that any row has of it.
    max_segments
        Segments past this many are pooled as ``"(other)"``.
    on_failure
        A prediction or score that is None or NaN is an error, or with ``"worst"`` a wrong answer.
    history
        Whether to keep records for `history`.
    log, every
        Where `table` is written, and every how many rows; as for `RiskMonitor`.

    Attributes
    ----------
    pending : int
        Served predictions that the card does not cover yet. Whoever feeds the card sets it.
    notes : dict
        Sentences for the report, by topic.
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
    Met: recall >= 0.8.
    """

    def __init__(
        self,
        metrics: Any,
        delta: float = 0.05,
        *,
        positive: Hashable | None = None,
        classes: Iterable[Hashable] | None = None,
        segments: Iterable[Hashable] | None = None,
        threshold: float = 0.5,
        frozen: bool = False,
        min_probability: float | None = None,
        max_segments: int = 1000,
        on_failure: Literal["raise", "worst"] = "raise",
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
        )
        self._start(Sheet(Layout(settings)), History() if history else None)
        self._attach(Destinations.checked(log), every)

    def _start(self, sheet: Sheet, history: History | None, runs: Iterable[str] = ()) -> None:
        self._sheet, self._history, self._runs = sheet, history, frozenset(runs)
        self._twins, self.notes, self.pending = {}, {}, 0

    @classmethod
    def _of(cls, sheet: Sheet, history: History | None, runs: Iterable[str] = ()) -> Self:
        card = cls.__new__(cls)
        card._start(sheet, history, runs)
        return card

    def twin(self) -> Self:
        """An independent copy of the sums, with no log or history, to feed some of the rows.

        Returns
        -------
        Scorecard
        """
        with self.lock:
            return self._of(self._sheet.copy(), None, self._runs)

    def hold_against(self, twins: Mapping[str, "Scorecard"]) -> None:
        """Widen every interval from now on, so that it takes in the same interval of each twin.

        Parameters
        ----------
        twins
            By the words for their rows, such as "the first visits". An empty dict clears them.
            Update them under this card's `lock`.
        """
        for name, twin in twins.items():
            if (
                list(twin.settings.metrics) != list(self.settings.metrics)
                or twin.delta != self.delta
            ):
                raise ValueError(f"The card for {name} has other metrics or another delta.")
        with self.lock:
            self._twins = {name: twin._sheet for name, twin in twins.items()}

    def halve(self) -> None:
        """Halve the weight of all rows so far, for a twin that now gets half as many of them.

        Quantiles, thresholds and ROC AUC keep their rows' full weight.
        """
        with self.lock:
            self._sheet.halve()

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
        merging.check_alike([card.settings for card in cards])
        merging.check_disjoint(card._runs for card in cards)
        cut = sum(card.pending > card._sheet.counts.cut for card in cards)
        names = dict.fromkeys(name for card in cards for name in card._twins)
        twins = {n: [c._twins.get(n, c._sheet).copy() for c in cards] for n in names}
        sheet = merging.merged([card._sheet for card in cards], cut)
        result = cls._of(sheet, History(), (run for card in cards for run in card._runs))
        result._twins = {name: merging.merged(sheets, cut) for name, sheets in twins.items()}
        result.pending = sum(card.pending for card in cards)
        result.notes = merging.notes([card.notes for card in cards], sheet)
        return result

    def _still(self) -> Self:
        """A copy that no other thread changes."""
        with self.lock:
            card = self.twin()
            card._twins = {name: twin.copy() for name, twin in self._twins.items()}
            card.pending, card.notes = self.pending, dict(self.notes)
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
            data = {
                "method": saving.METHOD,
                "settings": saving.dump_settings(self.settings, others),
                "runs": sorted(self._runs),
                "sums": saving.dump_sheet(self._sheet, others),
                "twins": {name: saving.dump_sheet(t, others) for name, t in self._twins.items()},
                "history": self._history and saving.dump_history(self._history, others),
                "pending": int(self.pending),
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
            sheet, past = saving.load_sheet(data["sums"], layout, others), data["history"]
            runs, pending = data["runs"], data["pending"]
            require(isinstance(runs, list) and (runs or not sheet.n), "its rows have no run id")
            require(type(pending) is int and pending >= 0, "pending is not a count")
            self._start(sheet, past and saving.load_history(past, others, sheet.n), runs)
            self._twins = {
                n: saving.load_sheet(t, layout, others) for n, t in data["twins"].items()
            }
            self.pending, self.notes = pending, {k: str(v) for k, v in data["notes"].items()}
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
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._load(state["saved"], state["others"], state["own"], state["log"])
