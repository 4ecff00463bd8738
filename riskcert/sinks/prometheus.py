"""A Prometheus registry as a destination. Nothing is computed until it is scraped."""

import itertools
import warnings
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from riskcert._extras import require_extra
from riskcert._warnings import LogWarning
from riskcert.sinks.names import COUNTS, PLACE, RISKS, as_text, is_bound, lines_of, pairs_in
from riskcert.sinks.sink import Sink, Start

_HELP = {
    "n": "Rows scored.",
    "empirical_risk": "Mean loss over the rows scored.",
    "upper_bound": 'Upper bound on a risk. Only those with anytime="true" may be watched.',
    "lower_bound": "Anytime lower bound on the average risk, with its own delta.",
    "alarm": "1 once the risk has been shown to be above the tolerance.",
    "pending": "Served predictions that the certificate does not cover.",
    "unknown": "Scored rows whose label never came.",
    "unlabelled": "Scored rows that a label budget did not draw.",
    "defaulted": "Scored rows that were given the default label.",
    "unsent": "Records that have not reached this model's other logs.",
    "info": "Always 1. The labels have the monitor's delta and loss.",
    "difference": "Empirical difference in average risk between two learners.",
    "difference_lower": "Lower end of the anytime interval for the difference.",
    "difference_upper": "Upper end of the anytime interval for the difference.",
    "scorecard_value": "Empirical value of a scorecard's line.",
    "scorecard_lower": "Lower end of the line's anytime interval.",
    "scorecard_upper": "Upper end of the line's anytime interval.",
    "scorecard_excess": "What a loss's cap cut off, to be added to the line's bounds.",
    "scorecard_pending": "Served predictions that the scorecard does not cover.",
    "scorecard_n": "Rows behind the line.",
    "scorecard_recent_value": "Empirical value of the line over the window.",
    "scorecard_recent_lower": "Lower end of the line's interval over the window.",
    "scorecard_recent_upper": "Upper end of the line's interval over the window.",
    "scorecard_recent_n": "Rows behind the line in the window.",
    "scorecard_alarm": "1 once a watched condition has been refuted on the line.",
}
_Sample = tuple[str, dict[str, str], Any]
_ROW_COUNTS = ("n", "pending", "unknown", "unlabelled", "defaulted")
"""What the alerting rules need to tell that labels have stopped. Every model has them."""


def _row_samples(source: Any) -> Iterator[_Sample]:
    counts = {"n": source.n, "defaulted": source.account.counts["defaulted"]} | source.states
    for name in _ROW_COUNTS:
        yield name, {}, counts[name]


def _monitor_samples(source: Any) -> Iterator[_Sample]:
    yield "info", {name: str(value) for name, value in source.log_parameters().items()}, 1
    yield "unsent", {}, source.unsent
    row = source.row()
    if "empirical_risk" not in row:
        for pair in pairs_in(row):
            yield "difference", {"pair": pair}, row[pair]
            yield "difference_lower", {"pair": pair}, row[f"{pair} lower"]
            yield "difference_upper", {"pair": pair}, row[f"{pair} upper"]
        return
    yield "lower_bound", {}, source.lower
    bounds = source.bounds
    for name, value in row.items():
        if name in bounds or is_bound(name):
            anytime = bounds[name].anytime if name in bounds else name == "snapshot"
            yield "upper_bound", {"bound": name, "anytime": str(anytime).lower()}, value
        elif name in ("alarm", *RISKS, *COUNTS) and name not in _ROW_COUNTS:
            yield name, {}, value


def _line_labels(place: Iterable[str | None]) -> dict[str, str]:
    # To Prometheus an empty label is no label, which would make this the overall line.
    texts = ("" if text is None else text or '""' for text in place)
    return dict(zip(PLACE, texts, strict=True))


def _scorecard_samples(source: Any) -> Iterator[_Sample]:
    yield "scorecard_pending", {}, source.pending
    lines = dict(lines_of(source.table()))
    for alarm in source.alarms:
        # It may have fired on waiting rows, in a segment that has no line yet.
        place = tuple(as_text([part])[0] for part in (alarm.metric, alarm.label, alarm.segment))
        lines.setdefault(place, {"alarm": 1})
    for place, figures in lines.items():
        labels = _line_labels(place)
        for name, value in figures.items():
            yield f"scorecard_{name}", labels, value


def _encodable(labels: dict[str, str]) -> dict[str, str]:
    return {key: text.encode(errors="backslashreplace").decode() for key, text in labels.items()}


class _Entry(NamedTuple):
    source: "weakref.ref[Any]"
    model: str
    is_scorecard: bool


class _Collector:
    """All the sources on one registry, since a metric's name may be registered only once."""

    def __init__(self) -> None:
        self.entries: list[_Entry] = []

    def describe(self) -> list[Any]:
        return []

    def collect(self) -> list[Any]:
        gauge = require_extra("prometheus_client.core", "prometheus").GaugeMetricFamily
        families: dict[str, Any] = {}
        labelled = list(self._labelled())
        monitored = {model for model, entry, _ in labelled if not entry.is_scorecard}
        for model, entry, source in labelled:
            read = _scorecard_samples if entry.is_scorecard else _monitor_samples
            is_counted = entry.is_scorecard and model in monitored
            with source.lock:
                samples = [] if is_counted else list(_row_samples(source))
                samples += read(source)
            for name, labels, value in samples:
                if name not in families:
                    meaning = _HELP.get(name, f"The column {name} of the monitor's last record.")
                    families[name] = gauge(f"riskcert_{name}", meaning)
                labels = _encodable({"model": model} | labels)
                families[name].add_sample(f"riskcert_{name}", labels, float(value))
        return list(families.values())

    def _labelled(self) -> Iterator[tuple[str, _Entry, Any]]:
        """The live sources. Of those that share a name, all but the first are numbered."""
        live = [(entry, s) for entry in self.entries if (s := entry.source()) is not None]
        asked = {(e.model, e.is_scorecard) for e, _ in live}
        used = set()
        for entry, source in live:
            key = (entry.model, entry.is_scorecard)
            copies = itertools.count(1)
            while key in used or (key[0] != entry.model and key in asked):
                key = f"{entry.model}.{next(copies)}", entry.is_scorecard
            used.add(key)
            yield key[0], entry, source


_collectors: "weakref.WeakKeyDictionary[Any, _Collector]" = weakref.WeakKeyDictionary()


class PrometheusSink(Sink):
    """A Prometheus registry as a log destination, with a name for the model.

    Parameters
    ----------
    registry
        From ``prometheus_client``; by default its global one.
    model
        The value of the label ``model`` on every gauge.

    Attributes
    ----------
    registry, model

    Examples
    --------
    >>> from prometheus_client import CollectorRegistry
    >>> from riskcert import RiskMonitor
    >>> registry = CollectorRegistry()
    >>> monitor = RiskMonitor(log=PrometheusSink(registry, model="fraud"))
    >>> monitor.update_many([0, 1, 0, 0])
    >>> registry.get_sample_value("riskcert_empirical_risk", {"model": "fraud"})
    0.25
    """

    kind = "prometheus"
    saved = ("model",)
    _registry: Any = None

    def __init__(self, registry: Any = None, *, model: str = "default") -> None:
        client = require_extra("prometheus_client", "prometheus")
        if not isinstance(registry, client.CollectorRegistry | None):
            raise TypeError(f"Give a CollectorRegistry from prometheus_client; got {registry!r}.")
        if not (isinstance(model, str) and model):
            raise ValueError(f"model is the text of a label, and cannot be empty; got {model!r}.")
        self._registry = None if registry is client.REGISTRY else registry
        self.model = model

    @property
    def registry(self) -> Any:
        return self._registry or require_extra("prometheus_client", "prometheus").REGISTRY

    def open(self, source: Any, start: Start) -> None:
        ours = _Collector()
        if (collector := _collectors.setdefault(self.registry, ours)) is ours:
            self.registry.register(collector)
        if any(entry.source() is source for entry in collector.entries):
            return
        entry = _Entry(weakref.ref(source), self.model, start.is_scorecard)
        others = [other for other in collector.entries if other.source() is not None]
        # A model that replaces another must not leave the old one's frozen figures under its name.
        collector.entries = [*others, entry] if start.is_copy else [entry, *others]
        if not start.is_copy and any(other[1:] == entry[1:] for other in others):
            warnings.warn(
                f"This registry already has a model {self.model!r}. The new one takes that label, "
                f"and the old is numbered. To name each, pass PrometheusSink(registry, model=...).",
                LogWarning,
                stacklevel=2,
            )

    def settings(self) -> dict[str, Any]:
        if self._registry is not None:
            raise TypeError("only Prometheus's global registry can be found again")
        return super().settings()

    def __repr__(self) -> str:
        return f"Prometheus model {self.model!r}"
