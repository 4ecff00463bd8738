"""Which statistics a card's metrics need, and how δ is divided among their intervals."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from riskcert import losses
from riskcert._numeric import check_range
from riskcert.metrics import RMSE, MeanLoss, Measure, Metric, Quantile
from riskcert.metrics.standard import Accuracy, Macro, Rate, RocAuc
from riskcert.scorecard import rates
from riskcert.scorecard.gaps import Gaps
from riskcert.scorecard.means import Excess, Mean
from riskcert.scorecard.quantiles import AbsoluteError, ErrorBins, ErrorQuantile
from riskcert.scorecard.ranking import Ranking
from riskcert.scorecard.selections import Correct, OfClass, Selection, Valued
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.statistic import Source, Statistic

OVERALL_SHARE = 0.9
"""Of a metric's δ. A segment's interval is wide anyway, and a smaller share costs it little."""
_SEGMENT_SPREAD = 10
_CLASS_SPREAD = 4


def _rank_price(rank: float, spread: int) -> float:
    """-log of the share of the ``rank``-th to appear. The shares of ranks 1, 2, ... sum to 1."""
    return math.log((rank + spread - 1) * (rank + spread) / spread)


class Entry(NamedTuple):
    """A metric on the card, and where its lines are read from."""

    name: str
    metric: Measure
    statistic: Statistic
    selection: Selection | None = None
    """If it is a mean over chosen rows."""
    excess: Excess | None = None


class Computed(NamedTuple):
    """A metric whose values come from raw labels and predictions, and their limits with no cap."""

    metric: Metric
    low: float
    top: float
    needs_probabilities: bool


class Layout:
    """Metrics that rest on the same intervals share a statistic, and one share of δ.

    Attributes
    ----------
    overall, by_class
        The entries with one line for all classes together, and with a line for each.
    sources
        All that fills the table.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.gaps = Gaps(settings)
        self.ranking: Ranking | None = None
        self.computed: list[Computed] = []
        self.overall: dict[str, Entry] = {}
        self.by_class: dict[str, Entry] = {}
        self._made: dict[Hashable, Entry] = {}
        self._bins: ErrorBins | None = None
        for name, metric in settings.metrics.items():
            self._add(name, metric)

        self.entries = [*self.overall.values(), *self.by_class.values()]
        sources = [self.gaps, *(s for entry in self.entries for s in entry.statistic.sources)]
        sources += [entry.excess for entry in self.entries if entry.excess]
        self.sources: list[Source] = list({s.blocks[0]: s for s in sources}.values())
        self.level = math.log(2 * len(self._made) / settings.delta)
        """-log of the δ of one side of one metric, before segments and classes share it."""

        metrics = settings.metrics.values()
        self.needs_prediction = not all(metric.needs_scores for metric in metrics)
        self.needs_probabilities = any(each.needs_probabilities for each in self.computed)
        self.is_one_against_rest = all(isinstance(metric, Rate | RocAuc) for metric in metrics)
        self.reads_only_classes = not (self.computed or settings.needs_scores)

    def _add(self, name: str, metric: Measure) -> None:
        key = self._key(name, metric)
        if key not in self._made:
            self._made[key] = self._entry(name, metric)
        entry = self._made[key]._replace(name=name, metric=metric)
        is_by_class = isinstance(metric, Rate) and self.settings.by_class
        (self.by_class if is_by_class else self.overall)[name] = entry
        if isinstance(metric, Macro):
            rate = metric.rate
            self.by_class.setdefault(rate.name, entry._replace(name=rate.name, metric=rate))

    def _key(self, name: str, metric: Measure) -> Hashable:
        """Equal for metrics that are read from the same intervals."""
        if isinstance(metric, Rate | Macro):
            return self._of_class(metric).name
        if isinstance(metric, RMSE):
            return RMSE, f"{metric.cap**2:.12g}"
        if isinstance(metric, MeanLoss) and type(metric.loss) is losses.Squared:
            return RMSE, f"{metric.loss.cap:.12g}"
        if isinstance(metric, Quantile):
            return metric
        return (Metric, name) if isinstance(metric, Metric) else metric.name

    def _of_class(self, metric: Rate | Macro) -> OfClass:
        if isinstance(metric, Macro):
            return OfClass(metric.rate, None)
        if metric.positive is not None:
            return OfClass(metric, self.settings.named_positives.index(metric.positive))
        return OfClass(metric, None if self.settings.by_class else 0)

    def _entry(self, name: str, metric: Measure) -> Entry:
        settings = self.settings
        if isinstance(metric, Accuracy):
            return self._mean(name, metric, Correct())
        if isinstance(metric, Rate | Macro):
            return self._mean(name, metric, self._of_class(metric))
        if isinstance(metric, RocAuc):
            self.ranking = Ranking(self.gaps, settings.in_time_order or not settings.any_order)
            return Entry(name, metric, self.ranking)
        if isinstance(metric, Quantile):
            self._bins = self._bins or ErrorBins(self._column(AbsoluteError()))
            return Entry(name, metric, ErrorQuantile(settings, metric.q, self._bins, self.gaps))

        source = MeanLoss(losses.Squared(metric.cap**2)) if isinstance(metric, RMSE) else metric
        if not isinstance(source, Metric):
            raise TypeError(f"{name} has no value(); subclass riskcert.metrics.Metric.")
        check_range(source.range)
        selection = Valued(name, source, self._column(source))
        entry = self._mean(name, metric, selection)
        if isinstance(source, MeanLoss) and source.loss.capped:
            return entry._replace(excess=Excess(selection.name, source.range[1], selection.column))
        return entry

    def _column(self, metric: Metric) -> int:
        low, high = metric.range
        is_loss = isinstance(metric, MeanLoss)
        top = math.inf if isinstance(metric, MeanLoss) and metric.loss.capped else high
        self.computed.append(Computed(metric, low, top, is_loss and metric.needs_scores))
        return len(self.computed) - 1

    def _mean(self, name: str, metric: Measure, selection: Selection) -> Entry:
        if self.settings.weighted or not selection.is_binary:
            return Entry(name, metric, Mean(self.settings, selection, self.gaps), selection)
        outcomes: rates.Outcomes
        if not isinstance(selection, OfClass):
            outcomes = rates.HitsAndMisses(selection)
        elif selection.positive is None:
            outcomes = rates.EachConfusion()
        else:
            outcomes = rates.Confusion(selection.positive)
        counted = rates.CountedRate(selection, outcomes, self.gaps, self.settings.held_out)
        return Entry(name, metric, counted, selection)

    def segment_price(self, code: int, unordered: int = 0) -> float:
        """-log of a segment's part of the segments' share of δ.

        The first ``unordered`` have equal parts. One more such part goes to later ones, by rank.
        """
        if self.settings.segments is not None:
            return math.log(len(self.settings.segments) + 1)
        later = code + 1 - unordered
        return math.log(unordered + 1) + (_rank_price(later, _SEGMENT_SPREAD) if later > 0 else 0.0)

    def class_price(self, rank: float) -> float:
        """The same for a class. One rank is skipped, as a row can bring two new ones at once."""
        listed = self.settings.classes
        return math.log(len(listed)) if listed else _rank_price(rank + 1, _CLASS_SPREAD)
