"""From a batch of decoded rows to `Observations`: one block for each column of predictions."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from riskcert._numeric import Floats
from riskcert._wording import worded
from riskcert.logged.plan import Plan
from riskcert.losses import Loss, Probabilities, ZeroOne
from riskcert.results import Observations, State
from riskcert.results.coded import Coded
from riskcert.results.raw import raw_losses, unknown_losses
from riskcert.results.results import answers_for, answers_of
from riskcert.scorecard import MISSING
from riskcert.tables.arrays import codes
from riskcert.tables.times import as_seconds

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def value_of(name: str) -> Hashable:
    """A class or a segment as the scorecard knows it: a plain whole number, or else its text."""
    return int(name) if _WHOLE.fullmatch(name) else name


def coded(column: Any) -> Coded:
    column = column.dictionary_encode()
    return Coded(codes(column), list(map(value_of, column.dictionary.to_pylist())))


def array(column: Any) -> Any:
    return column.to_numpy(zero_copy_only=False)


def _segment(column: Any) -> Coded:
    found = coded(column)
    if column.null_count:
        found.codes = np.where(found.codes < 0, len(found.values), found.codes)
        found.values.append(MISSING)
    return found


def segments_of(columns: Sequence[Any]) -> Coded:
    """Each row's segment. For several columns, it is the tuple of their values."""
    if len(columns) == 1:
        return _segment(columns[0])
    places = np.zeros(len(columns[0]), np.int64)
    combinations: list[Any] = [()]
    for column in map(_segment, columns):
        values = column.values
        pairs = pa.array(places * len(values) + column.codes).dictionary_encode()
        met = (divmod(pair, len(values)) for pair in pairs.dictionary.to_pylist())
        combinations = [(*combinations[earlier], values[at]) for earlier, at in met]
        places = codes(pairs).astype(np.int64)
    return Coded(places, combinations)


def has_label(batch: Any) -> Any:
    return ~array(batch["label"].is_null(nan_is_null=True))


def is_disputed(batch: Any) -> Any:
    """Only a join finds labels that disagree."""
    return array(batch["disputed"]) if "disputed" in batch.schema.names else False


def _states(plan: Plan, batch: Any) -> Any:
    """``None`` if every row is labelled."""
    is_labelled = has_label(batch)
    if plan.drawn:
        is_drawn = array(batch["drawn"])
    elif plan.probability:  # a row that was certain to be labelled did not merely miss the draw
        is_drawn = is_labelled | is_disputed(batch) | (array(batch["probability"]) == 1)
    else:
        is_drawn = np.True_
    if is_labelled.all() and is_drawn.all():
        return None
    states = np.where(is_labelled, State.LABELLED, State.UNKNOWN)
    return np.where(is_drawn, states, State.UNLABELLED)


def _labels(plan: Plan, batch: Any) -> Any:
    """Only the coin may choose the rows, so a label that it did not ask for is dropped."""
    column = batch["label"]
    if plan.drawn:
        column = column.take(pa.array(np.arange(len(batch)), mask=~array(batch["drawn"])))
    return coded(column) if plan.classify else array(column)


def _scores(plan: Plan, batch: Any) -> Any:
    columns = [array(batch[f"score_{at}"]) for at in range(len(plan.score))]
    if len(columns) < 2:
        return next(iter(columns), None)
    return Probabilities(list(map(value_of, plan.known_classes)), np.column_stack(columns))


def _predictions(plan: Plan, batch: Any, scores: Any) -> list[Any]:
    """Each model's; ``None`` where a single score stands for them."""
    if plan.prediction:
        read = coded if plan.classify else array
        return [read(batch[f"prediction_{at}"]) for at in range(len(plan.prediction))]
    if plan.values:
        return [np.zeros(len(batch))]  # a scorecard takes a row with none for a failure
    if not isinstance(scores, Probabilities):
        return [None]
    places = scores.matrix.argmax(axis=1)
    if plan.threshold is not None:
        flagged = plan.known_classes.index(str(plan.flagged))
        places = np.where(scores.matrix[:, flagged] > plan.cut, flagged, 1 - flagged)
    places = np.where(np.isnan(scores.matrix).any(axis=1), -1, places)
    return [Coded(places, list(scores.classes))]


def _as_losses(plan: Plan, values: Floats) -> Floats:
    return plan.value_range[1] - values if plan.grade else values


def _losses_of_score(plan: Plan, loss: Loss, labels: Coded, score: Floats, done: int) -> Any:
    positive = value_of(str(plan.flagged))
    truth = np.array([label == positive for label in labels.values])[labels.codes]
    if loss.needs_probabilities:
        both = Probabilities([0, 1], np.column_stack([1 - score, score]))
        return raw_losses(loss, both, truth, done)
    if type(loss) is not ZeroOne:
        message = "The {name} needs {prediction}, as it names both classes."
        raise ValueError(worded(message, name=loss.name))
    return raw_losses(loss, np.where(np.isnan(score), np.nan, score > plan.cut), truth, done)


def _losses_of_labelled(plan: Plan, rows: Observations, done: int) -> Any:
    labels: Any = rows.label
    if plan.values or plan.loss is None:
        return _as_losses(plan, labels)
    answers = answers_for(plan.loss, rows)
    if plan.classify and not isinstance(answers, Coded | Probabilities):
        return _losses_of_score(plan, plan.loss, labels, np.asarray(rows.scores), done)
    return raw_losses(plan.loss, answers, labels, done)


def _losses(plan: Plan, rows: Observations, done: int) -> Any:
    if rows.state is None:
        return _losses_of_labelled(plan, rows, done)
    raw = np.asarray(unknown_losses(answers_of(rows)))
    is_labelled = rows.are(State.LABELLED)
    if np.any(is_labelled):
        raw[is_labelled] = _losses_of_labelled(plan, rows.where(is_labelled), done)
    return raw


def observations(plan: Plan, batch: Any, done: int) -> list[Observations]:
    """The batch's rows with their losses. ``done`` rows came before them, for messages."""
    scores = _scores(plan, batch)
    # A log has no features to take a fingerprint of, so its rows go by their numbers.
    shared = {"key": np.arange(done, done + len(batch)), "scores": scores}
    shared["label"] = _labels(plan, batch)
    shared["state"] = _states(plan, batch)
    if plan.by:
        shared["segment"] = segments_of([batch[f"segment_{at}"] for at in range(len(plan.by))])
    if plan.time and batch["dated"][0].as_py():
        shared["time"] = as_seconds(batch["time"])
    if plan.probability:
        shared["probability"] = array(batch["probability"])
    if plan.guess:
        shared["judged"] = _as_losses(plan, array(batch["guess"]))

    blocks = []
    for predictions in _predictions(plan, batch, scores):
        rows = Observations.of(shared | {"prediction": predictions})
        if plan.has_monitor:
            rows.loss = _losses(plan, rows, done)
        blocks.append(rows)
    return blocks
