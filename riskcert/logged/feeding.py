"""From decoded rows, in their final order, to a monitor and a scorecard."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from riskcert._numeric import Floats
from riskcert._wording import worded
from riskcert.logged.plan import Plan
from riskcert.logged.values import LoggedLoss
from riskcert.losses import Loss, Probabilities, ZeroOne
from riskcert.monitor import UNKNOWN_LOSS, RiskMonitor
from riskcert.results.baselines import Baselines
from riskcert.results.raw import raw_losses
from riskcert.scorecard import MISSING, Scorecard
from riskcert.sinks import Destinations
from riskcert.tables.arrays import codes

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def value_of(name: str) -> Hashable:
    """A class or a segment as the scorecard knows it: a plain whole number, or else its text."""
    return int(name) if _WHOLE.fullmatch(name) else name


@dataclass
class _Named:
    """A column of classes or segments: ``values[codes]``, where a code of -1 is a missing cell."""

    codes: Any
    values: list[Hashable]

    @classmethod
    def of(cls, column: Any) -> "_Named":
        column = column.dictionary_encode()
        return cls(codes(column), list(map(value_of, column.dictionary.to_pylist())))

    def __getitem__(self, rows: Any) -> "_Named":
        return _Named(self.codes[rows], self.values)

    def objects(self, missing: Any = None) -> Any:
        return np.fromiter([*self.values, missing], object)[self.codes]

    def quick(self, missing: Any = None) -> Any:
        """The values in the form that a scorecard reads fastest."""
        gaps = self.codes < 0
        is_of_one_type = set(map(type, self.values)) in ({int}, {str})
        if not is_of_one_type or (missing is not None and gaps.any()):
            return self.objects(missing)
        return pa.DictionaryArray.from_arrays(self.codes, self.values, mask=gaps, safe=False)


def segments_of(columns: Sequence[Any]) -> _Named:
    """Each row's segment. For several columns, it is the tuple of their values."""
    if len(columns) == 1:
        return _Named.of(columns[0])
    places = np.zeros(len(columns[0]), np.int64)
    combinations: list[Any] = [()]
    for column in map(_Named.of, columns):
        values = [MISSING, *column.values]
        pairs = pa.array(places * len(values) + column.codes + 1).dictionary_encode()
        met = (divmod(pair, len(values)) for pair in pairs.dictionary.to_pylist())
        combinations = [(*combinations[earlier], values[at]) for earlier, at in met]
        places = codes(pairs).astype(np.int64)
    return _Named(places, combinations)


def _floats(column: Any) -> Floats:
    values: Floats = column.to_numpy(zero_copy_only=False)
    return values


def _is_labelled(batch: Any) -> Any:
    return ~batch["label"].is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def _is_disputed(batch: Any) -> Any:
    """Only a join finds labels that disagree."""
    if "disputed" not in batch.schema.names:
        return False
    return batch["disputed"].to_numpy(zero_copy_only=False)


def _for_scorecard(column: Any) -> Any:
    return column.quick() if isinstance(column, _Named) else column


def _monitor(plan: Plan) -> RiskMonitor:
    options = {"min_probability": plan.min_probability, "any_order": True, **plan.monitor_options}
    if not plan.keeps_history:
        options["history"] = False
    if plan.loss is None:
        extras = ("unknown",) * plan.allows_gaps
        monitor = RiskMonitor(loss_range=plan.loss_range, extras=extras, **options)
    else:
        monitor = RiskMonitor.for_loss(plan.loss, **options)
    if plan.column:
        monitor.loss_name = LoggedLoss(plan.column, plan.loss_range, bool(plan.loss)).name
    if plan.grade:
        monitor.loss_name = f"shortfall of {plan.grade!r} from {plan.value_range[1]:g}"
    return monitor


def _scorecard(plan: Plan) -> Scorecard:
    options = plan.monitor_options
    logs: dict[str, Any] = {name: options.get(name) for name in ("log", "every")}
    if plan.has_monitor and logs["log"] is not None:
        logs["log"] = Destinations.of(logs["log"]).for_scorecard()
    positive = plan.positive if plan.classify else None
    return Scorecard(
        plan.metrics,
        options.get("delta", 0.05),
        positive=None if positive is None else value_of(positive),
        classes=list(map(value_of, plan.known_classes)) or None,
        threshold=plan.cut,
        frozen=plan.frozen,
        min_probability=plan.min_probability,
        on_failure="worst",
        any_order=True,
        in_time_order=bool(plan.time),
        history=plan.keeps_history,
        **logs,
    )


@dataclass
class _Rows:
    """A batch, as NumPy reads it. Classes are `_Named`, and numbers are floats."""

    labels: Any
    predicted: Any
    """``None`` if a single score stands for the predictions."""
    score: Any
    labelled: Any
    unknown: Any
    """Where a label is due and never came. Other rows with no label did not draw one."""
    probability: Floats | None


class Feeder:
    """Takes the batches of one log, or of one partition of it."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.counts = Counter[str]()
        self.scorecard = _scorecard(plan) if plan.metrics else None
        self.monitor = _monitor(plan) if plan.has_monitor else None
        self._baselines = None
        # Rows chosen for labelling are no fair sample for a trivial model's score.
        if self.monitor and plan.loss and not plan.values and not plan.probability:
            self.monitor.baselines = self._baselines = Baselines(plan.loss, plan.classify)

    def feed(self, batch: Any) -> None:
        if self._plan.unlabelled == "random":
            kept = _is_labelled(batch) | _is_disputed(batch)
            self.counts["unlabelled"] += int((~kept).sum())
            batch = batch.filter(kept)
        if not len(batch):
            return
        rows = self._rows(batch)
        self.counts["labelled"] += int(rows.labelled.sum())
        if self.scorecard is not None:
            self._feed_scorecard(self.scorecard, rows, batch)
        if self.monitor is not None:
            self._feed_monitor(self.monitor, rows)

    def _rows(self, batch: Any) -> _Rows:
        plan = self._plan
        read: Any = _Named.of if plan.classify else _floats
        score = self._score(batch)
        if plan.prediction:
            predicted = read(batch["prediction"])
        elif plan.values:
            predicted = np.zeros(len(batch))  # a scorecard takes a row with none for a failure
        else:
            predicted = self._likeliest(score)
        labelled = _is_labelled(batch)
        unknown = ~labelled
        probability = None
        if plan.probability:  # a row that was certain to be labelled did not merely miss the draw
            probability = _floats(batch["probability"])
            unknown &= (probability == 1) | _is_disputed(batch)
        return _Rows(read(batch["label"]), predicted, score, labelled, unknown, probability)

    def _score(self, batch: Any) -> Any:
        plan = self._plan
        columns = [_floats(batch[f"score_{at}"]) for at in range(len(plan.score))]
        if len(columns) < 2:
            return next(iter(columns), None)
        return Probabilities(list(map(value_of, plan.known_classes)), np.column_stack(columns))

    def _likeliest(self, score: Any) -> _Named | None:
        """The prediction that a column for each class makes."""
        if not isinstance(score, Probabilities):
            return None
        places = score.matrix.argmax(axis=1)
        if self._plan.threshold is not None:
            flagged = self._plan.known_classes.index(str(self._plan.flagged))
            places = np.where(score.matrix[:, flagged] > self._plan.cut, flagged, 1 - flagged)
        return _Named(np.where(np.isnan(score.matrix).any(axis=1), -1, places), [*score.classes])

    def _feed_scorecard(self, card: Scorecard, rows: _Rows, batch: Any) -> None:
        by = [batch[f"segment_{at}"] for at in range(len(self._plan.by))]
        card.update_many(
            _for_scorecard(rows.labels),
            _for_scorecard(rows.predicted),
            score=rows.score,
            segment=segments_of(by).quick(MISSING) if by else None,
            probability=rows.probability,
            unknown=rows.unknown,
        )

    def _feed_monitor(self, monitor: RiskMonitor, rows: _Rows) -> None:
        raw = np.full(len(rows.labelled), UNKNOWN_LOSS)
        if rows.labelled.any():
            at = slice(None) if rows.labelled.all() else rows.labelled  # a slice copies nothing
            raw[at] = self._losses(rows, at, monitor.n)
        drawn = None if rows.probability is None else rows.labelled | rows.unknown
        monitor.record_many(raw, probabilities=rows.probability, labelled=drawn)

    def _losses(self, rows: _Rows, at: Any, done: int) -> Any:
        """Those of the rows ``at``, before any cap. ``done`` rows came before, for messages."""
        plan = self._plan
        labels = rows.labels[at]
        if plan.grade:
            return plan.value_range[1] - labels
        if plan.column:
            return labels
        assert plan.loss is not None
        if not plan.classify:
            if self._baselines is not None:
                self._baselines.add_many(labels)
            return raw_losses(plan.loss, rows.predicted[at], labels, done)
        if self._baselines is not None:
            self._baselines.add_coded(labels.codes, labels.values)
        if rows.predicted is not None and not plan.loss.needs_probabilities:
            return _losses_of_classes(plan.loss, labels, rows.predicted[at], done)
        if isinstance(rows.score, Probabilities):
            places = {label: place for place, label in enumerate(rows.score.classes)}
            truth = np.array([places[label] for label in labels.values])[labels.codes]
            by_place = Probabilities(range(len(places)), rows.score.matrix[at])
            return raw_losses(plan.loss, by_place, truth, done)
        return self._losses_of_score(plan.loss, labels, rows.score[at], done)

    def _losses_of_score(self, loss: Loss, labels: _Named, score: Floats, done: int) -> Any:
        positive = value_of(str(self._plan.flagged))
        truth = np.array([label == positive for label in labels.values])[labels.codes]
        if loss.needs_probabilities:
            both = Probabilities([0, 1], np.column_stack([1 - score, score]))
            return raw_losses(loss, both, truth, done)
        if type(loss) is not ZeroOne:
            message = "The {name} needs {prediction}, as it names both classes."
            raise ValueError(worded(message, name=loss.name))
        return np.where(np.isnan(score), np.nan, truth != (score > self._plan.cut))


def _losses_of_classes(loss: Loss, labels: _Named, predicted: _Named, done: int) -> Floats:
    if type(loss) is not ZeroOne:
        return np.asarray(raw_losses(loss, predicted.objects(), labels.objects(), done))
    # Only equality matters, so codes can stand for the classes.
    places = {label: place for place, label in enumerate(labels.values)}
    recoded = np.array([*(places.get(value, -1) for value in predicted.values), np.nan])
    return np.asarray(raw_losses(loss, recoded[predicted.codes], labels.codes, done))
