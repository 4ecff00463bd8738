"""A finished model's answers on a fixed set of rows, and which of those rows are new to it.

These are the steps that a wrapper takes, with no learning and no waiting.
"""

from contextlib import AbstractContextManager, nullcontext
from itertools import compress
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from riskcert._numeric import Floats, chosen_delta
from riskcert.hosts import as_learner, host
from riskcert.judging import Account
from riskcert.losses import Loss
from riskcert.results import Observations
from riskcert.results.observations import as_list
from riskcert.results.results import answers_for, score
from riskcert.scorecard import Scorecard
from riskcert.stream import assembly
from riskcert.stream.adapter import Adapter, read_feature
from riskcert.stream.classes import distinct, needs_classes, with_labels
from riskcert.stream.features import group_keys, segments
from riskcert.stream.guard import Inquiry, ReplayGuard, vouched_rows
from riskcert.stream.options import Options
from riskcert.stream.path import Scorer
from riskcert.stream.rows import is_lazy, partitions
from riskcert.stream.unscored import EVERY_WRAPPER, unscored
from riskcert.stream.wrapper import Certified

_GROUP = "riskcert group"  # a column that carries the groups through a Dask graph


class HeldOutRows(NamedTuple):
    options: Options
    loss: Loss | None
    rows: Observations
    views: dict[str, list[int]]
    """Other sets of the rows that a bound must also hold for, by the words for them."""
    account: Account


class _HeldWrappers:
    """The wrappers inside a model, and the rows that reach them while it predicts."""

    def __init__(self) -> None:
        self._inquiries: dict[Scorer, Inquiry] = {}

    def hear(self, scorer: Scorer, adapter: Adapter, X: Any) -> None:
        if scorer not in self._inquiries:
            with scorer.readers_lock:
                unlearned = scorer.recorder.unlearned()
            self._inquiries[scorer] = Inquiry(scorer.adapter.parts(scorer.model), unlearned)
        self._inquiries[scorer].add(adapter.keys(X), X, adapter)

    def split(self, parts: list[Any], labels: list[Any]) -> tuple[list[Inquiry], list[Any]]:
        """The inquiries of the wrappers that got every row, and the parts outside those."""
        whole = [each for each in self._inquiries.values() if not len(each.keys) % len(labels)]
        # Both hosts give these attributes to a model that transforms its target.
        transforms = any(hasattr(it, "inverse_func") and hasattr(it, "regressor") for it in parts)
        for inquiry in whole:
            inquiry.doubt_labels(labels, transforms)
        asked = {id(part) for inquiry in whole for part in inquiry.parts}
        return whole, [part for part in parts if id(part) not in asked]


def score_held_out(model: Any, X: Any, y: Any, groups: Any, given: dict[str, Any]) -> HeldOutRows:
    """Predict and score the rows. ``given`` has options of `certify`, with ``None`` for unset."""
    given = {name: value for name, value in given.items() if value is not None}
    X, y, groups = in_memory(X, y, groups)
    data = X if y is None else (X, y)
    if not len(data if y is None else y):
        raise ValueError("There are no held-out rows.")

    lock: AbstractContextManager[Any] = nullcontext()
    scorer = None
    if isinstance(model, Certified):
        scorer = model.scorer
        given = _wrappers_own(scorer.options, given) | given
        model = scorer.model
        lock = scorer.readers_lock  # no other thread may train it meanwhile
    else:
        model = as_learner(model)
    with lock:
        return _score(model, data, groups, given, scorer)


def in_memory(X: Any, y: Any, groups: Any) -> tuple[Any, Any, Any]:
    """The rows in a form that can be read again, in the same order."""
    if is_lazy(X):
        return _computed(X, y, groups)
    return (list(X) if y is None else X), y, groups


def by_group(values: Floats, rows: Observations) -> Floats:
    """Each group's mean, in the order of their first rows; with no groups, the values."""
    if rows.group is None:
        return values
    keys = np.array(rows.group, np.uint64)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    means: Floats = np.bincount(groups, values) / np.bincount(groups)
    return means[np.argsort(firsts)]


def _computed(X: Any, y: Any, groups: Any) -> tuple[Any, Any, Any]:
    """A Dask frame in memory. Computed apart, its labels might come in another order."""
    if not is_lazy(groups):
        pieces = list(partitions(X, y))
        return _stacked([rows for rows, _ in pieces]), _stacked([y for _, y in pieces]), groups
    both, labels, _ = _computed(X.assign(**{_GROUP: groups}), y, None)
    return both.drop(columns=_GROUP), labels, both[_GROUP]


def _stacked(pieces: list[Any]) -> Any:
    if not pieces:
        raise ValueError("There are no held-out rows.")
    return nw.get_native_namespace(pieces[0]).concat(pieces)


def _wrappers_own(options: Options, given: dict[str, Any]) -> dict[str, Any]:
    names = ["delta", "positive", "classes", "guard", "group"]
    if "loss" not in given:
        names += ["loss", "loss_range"]
    if "metrics" not in given:
        names += ["metrics", "by"]
    own = {name: getattr(options, name) for name in names}
    # An exact reference sample is the user's word that repeats are natural.
    own["guard"] = options.guard and not getattr(options.oracle, "exact", False)
    return own


def _score(model: Any, data: Any, groups: Any, given: Any, scorer: Scorer | None) -> HeldOutRows:
    single = host(model).adapter_for(model, given)
    if scorer is not None and (host_state := scorer.adapter.to_state()):
        single.restore(host_state)
    if single.is_classifier and needs_classes(given):
        present = distinct(data[1] if isinstance(data, tuple) else [row[1] for row in data])
        known = getattr(model, "classes_", None)
        given["classes"] = with_labels(known, present, given.get("positive"))
    group = given.pop("group", None)
    options = Options(**given)
    chosen_delta(options.delta)
    loss = assembly.loss_for(options, single.is_classifier)
    _prepare(single, model, options, loss)

    adapter, X, labels = single.table(data)
    rows = Observations(adapter.keys(X))
    rows.label = labels
    # From the rows as they came, since the model may not get these features.
    is_dicts = isinstance(data, list) and isinstance(data[0][0], dict)

    def feature(by: Any) -> list[Any]:
        return [read_feature(row[0], by) for row in data] if is_dicts else adapter.feature(X, by)

    if options.by is not None:
        rows.segment = segments(feature, options.by)
    if groups is not None:
        rows.group = group_keys(_one_a_row(groups, len(rows)))
    elif group is not None:
        rows.group = group_keys(feature(group))

    held = _HeldWrappers()
    with unscored(EVERY_WRAPPER, held.hear if options.guard else None):
        prediction, rows.scores = adapter.predict(model, X, {}, True)
    rows.prediction = prediction
    if answers_for(loss, rows) is None:
        adapter.answer(model, "predict", X, {})  # lets the model say what is wrong
    if prediction is None:
        rows.prediction = [None] * len(rows)
    score(loss, rows, 0)

    account = Account()
    adapter.report_faults(account, len(rows))
    views = {}
    if options.guard:
        inner, parts = held.split(single.parts(model), as_list(labels))
        outer = Inquiry(parts, () if scorer is None else scorer.recorder.unlearned())
        outer.add(rows.key, X, adapter)
        views = vouched_rows([outer, *inner], as_list(labels))
        views |= _unmet_groups(single.parts(model), rows.group or [])
    return HeldOutRows(options, loss, rows, views, account)


def _unmet_groups(parts: list[Any], groups: list[int]) -> dict[str, list[int]]:
    """If the model has learned some of these groups under ``group=``, the rows of the others."""
    guard = ReplayGuard(frozen=True, grouped=True)
    guard.follow(parts, trains=False)
    unmet = set(compress(groups, guard.meet_groups(groups)))
    if len(unmet) == len(set(groups)):
        return {}
    if not unmet:
        raise ValueError("These rows are not held out: the model has learned from their groups.")
    return {"the groups that are new": [at for at, group in enumerate(groups) if group in unmet]}


def _prepare(adapter: Adapter, model: Any, options: Options, loss: Loss | None) -> None:
    card = None
    if options.metrics is not None:
        chosen = assembly.metrics_for(options, loss)
        card = Scorecard(chosen, positive=options.positive, classes=options.classes, frozen=True)
    needs = assembly.needs_of(options, loss, card, adapter.is_classifier)
    # Scores are kept if there are any, for choose_threshold.
    adapter.prepare(model, needs._replace(confidence=card is not None and adapter.is_classifier))


def _one_a_row(groups: Any, rows: int) -> list[Any]:
    values = groups if isinstance(groups, list) else np.asarray(groups).tolist()
    if not isinstance(values, list) or len(values) != rows:
        raise ValueError(f"groups= must have one value for each of the {rows:,} rows.")
    return values
