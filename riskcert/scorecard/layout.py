"""Which gauges a card's metrics need, and how δ is divided among their intervals."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

from riskcert import losses
from riskcert._numeric import check_range
from riskcert.metrics import RMSE, MeanLoss, Measure, Metric, Quantile
from riskcert.metrics.standard import Accuracy, Macro, Rate, RocAuc
from riskcert.scorecard import means
from riskcert.scorecard.gaps import Gaps
from riskcert.scorecard.gauge import Gauge
from riskcert.scorecard.histograms import Errors, Scores
from riskcert.scorecard.intake import AbsoluteError
from riskcert.scorecard.ranking import Ranking
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import Settings

_G = TypeVar("_G", bound=Gauge)

OVERALL_SHARE = 0.9
"""Of a metric's δ. A segment's interval is wide anyway, and a smaller share costs it little."""
_SEGMENT_SPREAD, _CLASS_SPREAD = 10, 4


def _price(rank: float, spread: int) -> float:
    """-log of the share of the ``rank``-th to appear. The shares of ranks 1, 2, ... sum to 1."""
    return math.log((rank + spread - 1) * (rank + spread) / spread)


class Entry(NamedTuple):
    """A metric on the card, and where its lines are read from."""

    name: str
    metric: Measure
    gauge: Any
    excess: means.Excess | None = None


class Layout:
    """Metrics that rest on the same intervals share a gauge, and one share of δ.

    Attributes
    ----------
    overall, by_class
        The entries with one line for all classes together, and with a line for each.
    gauges
        Each at the index of its slot.
    computed
        The metrics whose values `Intake` computes from raw labels and predictions.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.gaps = Gaps(0, settings)
        self.gauges: list[Gauge] = [self.gaps]
        self.computed: list[Metric] = []
        self.overall: dict[str, Entry] = {}
        self.by_class: dict[str, Entry] = {}
        self._made: dict[Hashable, Any] = {}
        for name, metric in settings.metrics.items():
            entry = self._entry(name, metric)
            is_by_class = isinstance(metric, Rate) and settings.by_class
            (self.by_class if is_by_class else self.overall)[name] = entry
            if isinstance(metric, Macro):
                rate = metric.rate
                self.by_class.setdefault(rate.name, Entry(rate.name, rate, entry.gauge))
        entries = *self.overall.values(), *self.by_class.values()
        units = {(entry.gauge.slot, getattr(entry.metric, "q", None)) for entry in entries}
        self._level = math.log(2 * len(units) / settings.delta)
        self.scores = None
        if settings.frozen and settings.for_classes and not settings.weighted:
            self.scores = self._gauge("scores", Scores, settings.held_out)

    def _gauge(self, key: Hashable, kind: Callable[..., _G], *arguments: Any) -> _G:
        if key not in self._made:
            self._made[key] = kind(len(self.gauges), *arguments)
            self.gauges.append(self._made[key])
        gauge: _G = self._made[key]
        return gauge

    def _column(self, key: Hashable, metric: Metric) -> int:
        if ("column", key) not in self._made:
            self._made["column", key] = len(self.computed)
            self.computed.append(metric)
        return int(self._made["column", key])

    def _entry(self, name: str, metric: Measure) -> Entry:
        settings = self.settings
        shared = settings, self.gaps
        gauge: Gauge
        if isinstance(metric, Accuracy):
            gauge = self._gauge("accuracy", means.Correct, *shared)
        elif isinstance(metric, Rate | Macro):
            rate = metric if isinstance(metric, Rate) else metric.rate
            kind = means.EachClass if settings.by_class or rate is not metric else means.OneClass
            gauge = self._gauge((kind, rate), kind, *shared, rate)
        elif isinstance(metric, RocAuc):
            gauge = self._gauge("ranking", Ranking, settings.held_out)
        elif isinstance(metric, Quantile):
            at = self._column("errors", AbsoluteError())
            gauge = self._gauge("errors", Errors, settings.held_out, settings.frozen, at)
        else:
            return self._valued(name, metric)
        return Entry(name, metric, gauge)

    def _valued(self, name: str, metric: Measure) -> Entry:
        source = MeanLoss(losses.Squared(metric.cap)) if isinstance(metric, RMSE) else metric
        if not isinstance(source, Metric):
            raise TypeError(f"{name} has no value(); subclass riskcert.metrics.Metric.")
        check_range(source.range)
        loss = source.loss if isinstance(source, MeanLoss) else None
        key = loss if type(loss) is losses.Squared else name
        at = self._column(("value", key), source)
        gauge = self._gauge(("mean", key), means.Valued, self.settings, self.gaps, source, at)
        if loss is None or not loss.capped:
            return Entry(name, metric, gauge)
        return Entry(
            name, metric, gauge, self._gauge(("cap", key), means.Excess, loss.range[1], at)
        )

    def level(self, segment: int, rank: float | None = None) -> float:
        """-log of the δ of one side of a line, in ``segment`` and of the class of this ``rank``."""
        listed, level = self.settings.segments, self._level
        if segment == ALL:
            level -= 0.0 if listed == () else math.log(OVERALL_SHARE)
        else:
            level -= math.log(1 - OVERALL_SHARE)
            level += math.log(len(listed) + 1) if listed else _price(segment + 1, _SEGMENT_SPREAD)
        if rank is not None:
            classes = self.settings.classes
            # One rank is skipped, as a row can bring two new classes at once.
            level += math.log(len(classes)) if classes else _price(rank + 1, _CLASS_SPREAD)
        return level
