"""From decoded rows, in their final order, to a monitor and a scorecard."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import pyarrow as pa

from riskcert._numeric import Floats
from riskcert.logged.order import Order
from riskcert.logged.plan import Plan
from riskcert.losses import Probabilities, ZeroOne
from riskcert.monitor import UNKNOWN_LOSS, RiskMonitor
from riskcert.scorecard import MISSING, Scorecard
from riskcert.scoring.baselines import Baselines
from riskcert.scoring.raw import raw_losses
from riskcert.sinks import Destinations
from riskcert.tables.classes import codes

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def value_of(name: str) -> Hashable:
    """A class or a segment as the scorecard knows it: a plain whole number, or else its text."""
    return int(name) if _WHOLE.fullmatch(name) else name


class _Named:
    """A column of classes or segments: ``values[codes]``, where a code of -1 is a missing cell."""

    def __init__(self, places: Any, values: list[Hashable]) -> None:
        self.codes, self.values = places, values

    @classmethod
    def of(cls, column: Any) -> "_Named":
        column = column.dictionary_encode()
        return cls(codes(column), list(map(value_of, column.dictionary.to_pylist())))

    def __getitem__(self, rows: Any) -> "_Named":
        return _Named(self.codes[rows], self.values)

    def objects(self, missing: Any = None) -> Any:
        return np.array([*self.values, missing], object)[self.codes]

    def quick(self, missing: Any = None) -> Any:
        """The values in the form that a scorecard reads fastest."""
        gaps = self.codes < 0
        if len(set(map(type, self.values))) != 1 or (missing is not None and gaps.any()):
            return self.objects(missing)
        return pa.DictionaryArray.from_arrays(self.codes, self.values, mask=gaps, safe=False)


def _floats(column: Any) -> Floats:
    values: Floats = column.to_numpy(zero_copy_only=False)
    return values


def _monitor(plan: Plan) -> RiskMonitor:
    options = {"min_probability": plan.min_probability, **plan.monitor_options}
    if not plan.keeps_history:
        options["history"] = 200  # the least; a merge keeps none
    if plan.loss is None:
        extras = ("unknown",) * plan.allows_gaps
        monitor = RiskMonitor(loss_range=plan.loss_range, extras=extras, **options)
    else:
        monitor = RiskMonitor.for_loss(plan.loss, **options)
    if plan.column:
        where = "" if plan.column.lower() == "loss" else f" in column {plan.column!r}"
        cap = f" capped at {plan.loss_range[1]:g}" if plan.loss else ""
        monitor.loss_name = f"loss{where}{cap}"
    return monitor


def _scorecard(plan: Plan) -> Scorecard:
    options = plan.monitor_options
    logs: dict[str, Any] = {name: options.get(name) for name in ("log", "every")}
    if plan.has_monitor and logs["log"] is not None:
        logs["log"] = Destinations.of(logs["log"]).for_scorecard()
    return Scorecard(
        plan.metrics,
        options.get("delta", 0.05),
        positive=None if plan.positive is None else value_of(plan.positive),
        classes=list(map(value_of, plan.known_classes)) or None,
        threshold=0.5 if plan.threshold is None else plan.threshold,
        frozen=plan.frozen,
        min_probability=plan.min_probability,
        on_failure="worst",
        history=plan.keeps_history,
        **logs,
    )


class Feeder:
    """Takes the batches of one log, or of one partition of it."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.counts = plan, Counter[str]()
        self.scorecard = _scorecard(plan) if plan.metrics else None
        self.monitor = _monitor(plan) if plan.has_monitor else None
        self.order, self._baselines = Order(), None
        # Rows chosen for labelling are no fair sample for a trivial model's score.
        if self.monitor and plan.loss and not plan.column and not plan.probability:
            self.monitor.baselines = self._baselines = Baselines(plan.loss, plan.classify)

    def feed(self, batch: Any) -> None:
        plan, names = self._plan, batch.schema.names
        absent = _floats(batch["label"].is_null(nan_is_null=True)).astype(bool)
        self.counts["labelled"] += len(absent) - int(absent.sum())
        disputed: Any = _floats(batch["disputed"]) if "disputed" in names else np.False_
        if plan.unlabelled == "random" and (spare := absent & ~disputed).any():
            self.counts["unlabelled"] += int(spare.sum())
            batch, absent = batch.filter(~spare), absent[~spare]
        if not len(batch):
            return
        chances, unknown = None, absent
        if plan.probability:  # a row that was certain to be labelled did not merely miss the draw
            chances = _floats(batch["probability"])
            unknown = absent & ((chances == 1) | disputed)
        read: Any = _Named.of if plan.classify else _floats
        labels, score = read(batch["label"]), self._score(batch)
        predicted = read(batch["prediction"]) if plan.prediction else self._likeliest(score)
        if plan.classify:
            self.order.watch_labels(labels.codes[~absent], labels.values)
        if self.scorecard is not None:
            y_true, y_pred = (
                c.quick() if isinstance(c, _Named) else c for c in (labels, predicted)
            )
            segment = _Named.of(batch["segment"]).quick(MISSING) if plan.by else None
            self.scorecard.update_many(
                y_true, y_pred, score=score, segment=segment, probability=chances, unknown=unknown
            )
        if self.monitor is not None:
            raw, at = np.full(len(batch), UNKNOWN_LOSS), ~absent if absent.any() else slice(None)
            if plan.column:
                raw[at] = labels[at]
            elif not absent.all():
                raw[at] = self._losses(labels[at], predicted, score, at, self.monitor.n)
            if not absent.all():
                self.order.losses.watch(np.fmin(raw[at], plan.loss_range[1]))
            drawn = None if chances is None else ~absent | unknown
            self.monitor.record_many(raw, probabilities=chances, labelled=drawn)

    def _score(self, batch: Any) -> Any:
        plan = self._plan
        columns = [_floats(batch[f"score_{at}"]) for at in range(len(plan.score))]
        if len(columns) < 2:
            return next(iter(columns), None)
        return Probabilities(list(map(value_of, plan.known_classes)), np.column_stack(columns))

    def _is_above(self, scores: Floats) -> Any:
        return scores > (0.5 if self._plan.threshold is None else self._plan.threshold)

    def _likeliest(self, score: Any) -> _Named | None:
        """The prediction that a column for each class makes."""
        if not isinstance(score, Probabilities):
            return None
        places = score.matrix.argmax(axis=1)
        if self._plan.threshold is not None:
            flagged = self._plan.known_classes.index(str(self._plan.flagged))
            places = np.where(self._is_above(score.matrix[:, flagged]), flagged, 1 - flagged)
        return _Named(np.where(np.isnan(score.matrix).any(axis=1), -1, places), [*score.classes])

    def _losses(self, labels: Any, predicted: Any, score: Any, at: Any, done: int) -> Floats:
        loss, baselines = self._plan.loss, self._baselines
        assert loss is not None
        if not self._plan.classify:
            if baselines is not None:
                baselines.add_many(labels)
            return raw_losses(loss, predicted[at], labels, done)
        if baselines is not None:
            baselines.add_coded(labels.codes, labels.values)
        positive = value_of(str(self._plan.flagged))
        if loss.needs_probabilities and isinstance(score, Probabilities):
            places = {label: place for place, label in enumerate(score.classes)}
            truth = np.array([places[label] for label in labels.values])[labels.codes]
            return raw_losses(
                loss, Probabilities(range(len(places)), score.matrix[at]), truth, done
            )
        if loss.needs_probabilities or predicted is None:
            truth = np.array([label == positive for label in labels.values])[labels.codes]
            p = score[at]
            if loss.needs_probabilities:
                return raw_losses(
                    loss, Probabilities([0, 1], np.column_stack([1 - p, p])), truth, done
                )
            if type(loss) is not ZeroOne:
                raise ValueError(f"The {loss.name} needs --prediction, as it names both classes.")
            errors: Floats = np.where(np.isnan(p), np.nan, truth != self._is_above(p))
            return errors
        if type(loss) is not ZeroOne:
            return raw_losses(loss, predicted[at].objects(), labels.objects(), done)
        places = {label: place for place, label in enumerate(labels.values)}
        recoded = np.array([*(places.get(value, -1) for value in predicted.values), np.nan])
        return raw_losses(loss, recoded[predicted.codes[at]], labels.codes, done)
