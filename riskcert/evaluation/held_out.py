"""`holdout`: bounds on one finished model's own risk and metrics."""

import math
import warnings
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any, Self

import numpy as np

from riskcert._numeric import Floats, check_delta
from riskcert.bounds.frozen import IID_ROWS, betting_bound, clopper_pearson
from riskcert.hosts import as_learner, host
from riskcert.losses import Loss
from riskcert.monitor import Certificate
from riskcert.monitor.views import ROWS, Views
from riskcert.scorecard import MISSING, Scorecard, held_out
from riskcert.scoring import Adapter, Certified, Options, assembly
from riskcert.scoring.classes import distinct, needs_classes, with_labels
from riskcert.scoring.fingerprints import label_key
from riskcert.scoring.frozen import DEPENDENT, serial_dependence
from riskcert.scoring.guard import ReplayGuard, lineage
from riskcert.scoring.observation import Observation
from riskcert.scoring.path import segments
from riskcert.scoring.raw import bounded, raw_losses
from riskcert.scoring.recorder import card_arguments
from riskcert.scoring.rows import is_lazy

_DEPENDENT = (
    "These rows' losses come in runs, which is serial dependence. If the rows are merely sorted, "
    "that is harmless; if they follow one another in time, they are not independent, and the bound "
    "may be too low."
)


@dataclass(frozen=True, repr=False)
class HeldOut(Certificate):
    """What `holdout` returns: a `Certificate` on the model's own risk.

    With ``metrics=`` it is also read as its scorecard: ``result["recall"]``, ``meets``, ``table``
    and ``choose_threshold``.

    Attributes
    ----------
    upper : float
        The bound; NaN for a regressor with no loss.
    notes : tuple of str
        What a reader must know about these rows.
    scorecard : Scorecard or None
        With ``metrics=``, their exact intervals, under a δ of their own.

    Examples
    --------
    >>> from riskcert import adapt
    >>> X = np.random.default_rng(0).normal(size=(1000, 1))
    >>> result = holdout(adapt(lambda X: X[:, 0] > 0), X, X[:, 0] > 0, metrics=["recall"])
    >>> round(result.upper, 3), bool(result.meets("recall >= 0.99"))
    (0.003, True)
    """

    notes: tuple[str, ...] = ()
    scorecard: Scorecard | None = field(default=None, compare=False)

    @property
    def _card(self) -> Scorecard:
        if self.scorecard is None:
            raise ValueError("There is no scorecard: use holdout(..., metrics=[...]).")
        return self.scorecard

    def __getitem__(self, line: Any) -> Any:
        return self._card[line]

    def meets(self, *conditions: Any, **options: Any) -> Any:
        """As `riskcert.Scorecard.meets`."""
        return self._card.meets(*conditions, **options)

    def table(self) -> dict[str, Any]:
        """As `riskcert.Scorecard.table`."""
        return self._card.table()

    def choose_threshold(self, **goal: float) -> float:
        """As `riskcert.Scorecard.choose_threshold`."""
        return self._card.choose_threshold(**goal)

    def __repr__(self) -> str:
        parts = [] if math.isnan(self.upper) else [" ".join([super().__repr__(), *self.notes])]
        return "\n\n".join(parts + ([] if self.scorecard is None else [repr(self.scorecard)]))


class _Chosen(list[int]):
    """The positions of some rows."""

    def twin(self) -> Self:
        return type(self)(self)

    def halve(self) -> None:
        """A frozen model's risk is the same on any sample of the rows."""


def _vouched(adapter: Adapter, parts: list[Any], X: Any, y: Any) -> dict[str, list[int]]:
    """The rows that a replay guard vouches for, by view; none if it doubts no row."""
    guard, whole, views = ReplayGuard(), _Chosen(), Views[_Chosen]()
    for memory in lineage.memories(parts):
        guard.absorb(memory)
    keys, labels = adapter.key(X), list(map(label_key, y.tolist()))
    guard.recognise(X, keys, y.tolist())
    guard.sample(keys, X, adapter.rows)
    new = 0
    for position, mark in enumerate(map(guard.see, keys, labels)):
        new += mark.first or mark.verdict.halvings > 0
        for chosen in (*views.route_one(whole, mark), whole):
            chosen.append(position)
    vouched = min(map(len, views.in_play.values()), default=len(keys))
    if (
        2 * vouched < len(keys) and 2 * new < len(set(zip(keys, labels, strict=True)))
    ) or not vouched:
        raise ValueError("These rows are not held out: the model has learned from them.")
    return {ROWS[name]: list(chosen) for name, chosen in views.in_play.items()}


def _bound(loss: Loss, unit: Floats, delta: float, seed: int | None) -> float:
    if loss.binary:
        return clopper_pearson(int(unit.sum()), len(unit), delta)
    # The bets adapt to earlier rows, so a file sorted by class or by loss must be shuffled.
    return betting_bound(np.random.default_rng(seed).permutation(unit), delta)


def _large_errors(batch: Observation) -> Floats:
    """For a regressor with no loss: 1 where the error is above its median, or is unknown."""
    errors = np.abs(np.asarray(batch.prediction, float) - batch.label.astype(float))
    errors = np.nan_to_num(errors, nan=math.inf)
    return np.asarray(errors > np.median(errors), float)


def _card(options: Options, loss: Loss, batch: Observation, seed: int | None) -> Scorecard:
    given = card_arguments(batch)
    del given["probability"]
    shared = {name: getattr(options, name) for name in ("delta", "positive", "classes")}
    chosen = assembly.metrics_for(options, loss)
    return held_out(chosen, batch.label, **given, **shared, on_failure="worst", seed=seed)


def holdout(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    loss: Any = None,
    delta: float | None = None,
    loss_range: tuple[float, float] | None = None,
    seed: int | None = None,
    metrics: Any = None,
    by: Any = None,
    positive: Any = None,
    classes: Any = None,
) -> HeldOut:
    """A bound on a finished model's own risk, from rows that played no part in making it.

    The bound is Clopper and Pearson's for a loss that is 0 or 1, and otherwise one from betting.

    Parameters
    ----------
    model
        A trained river or scikit-learn model, an adapted one, or a wrapper.
    X, y
        The rows and their labels, or ``X`` alone yields ``(x, y)`` pairs.
    loss, delta, loss_range, metrics, by, positive, classes
        As for `certify`. They default to a wrapper's own.
    seed
        Betting takes the rows in a random order. This fixes it; choose it beforehand.

    Returns
    -------
    HeldOut

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(3000, random_state=0)
    >>> model = LogisticRegression().fit(X[:1000], y[:1000])
    >>> result = holdout(model, X[1000:], y[1000:], metrics=["recall"])
    >>> result.upper < 0.2, result["recall"].lower > 0.8
    (True, True)
    """
    given: dict[str, Any] = {"loss": loss, "delta": delta, "loss_range": loss_range}
    given |= {"metrics": metrics, "by": by, "positive": positive, "classes": classes}
    given = {name: value for name, value in given.items() if value is not None}
    if not isinstance(model, Certified):
        return _holdout(as_learner(model), X, y, given, {}, seed)
    scorer = model.scorer
    kept = ["delta", "positive", "classes"]
    kept += ["loss", "loss_range"] if loss is None else []
    kept += ["metrics", "by"] if metrics is None else []
    own = {name: getattr(scorer.options, name) for name in kept}
    given = own | given | {"guard": scorer.guard is not None}
    with scorer.lock:  # no other thread may train it meanwhile
        return _holdout(scorer.model, X, y, given, scorer.adapter.to_state(), seed)


def _holdout(
    model: Any, X: Any, y: Any, given: dict[str, Any], found: dict[str, Any], seed: int | None
) -> HeldOut:
    if is_lazy(X):
        X, y = X.compute(), y.compute()
    data: Any = list(X) if y is None else (X, y)
    if not len(data if y is None else y):
        raise ValueError("There are no held-out rows.")
    single = host(model).adapter_for(model, given)
    if single.is_classifier and needs_classes(given):
        present = distinct([row[1] for row in data] if y is None else y)
        given["classes"] = with_labels(
            getattr(model, "classes_", None), present, given.get("positive")
        )
    options = Options(**given)
    check_delta(options.delta)
    if found:
        single.restore(found)
    loss = assembly.loss_for(options, single.is_classifier)
    draft = None
    if options.metrics is not None:
        chosen = assembly.metrics_for(options, loss)
        draft = Scorecard(chosen, positive=options.positive, classes=options.classes, frozen=True)
    needs = assembly.needs_of(options, loss, draft, single.is_classifier)
    # Scores are kept if there are any, for choose_threshold.
    single.prepare(model, needs._replace(confidence=draft is not None and single.is_classifier))

    adapter, X, labels = single.table(data)
    batch = Observation([0] * len(labels))
    if options.by is not None and y is None and isinstance(data[0][0], dict):
        # From the rows as they came, since the model may not get this feature.
        read = options.by if callable(options.by) else methodcaller("get", options.by)
        batch.segment = [MISSING if (s := read(row[0])) is None else s for row in data]
    elif options.by is not None:
        batch.segment = segments(adapter, X, options.by)
    batch.label, (batch.prediction, batch.scores) = labels, adapter.predict(model, X, {}, True)
    scored = batch.scores if loss.needs_probabilities else batch.prediction
    if scored is None:
        adapter.answer(model, "predict", X, {})  # lets the model say what is wrong
    raw = raw_losses(loss, scored, labels, 0)
    views = _vouched(adapter, single.parts(model), X, labels) if options.guard else {}

    (low, high), notes, has_no_loss = loss.range, [], isinstance(loss, assembly.NoLoss)
    unit = (bounded(loss, raw) - low) / (high - low)
    bounds = {name: _bound(loss, unit[rows], options.delta, seed) for name, rows in views.items()}
    upper, n = _bound(loss, unit, options.delta, seed), len(unit)
    if bounds and bounds[name := max(bounds, key=bounds.__getitem__)] > upper:
        upper, n = bounds[name], len(views[name])
        notes.append(f"Some of the {len(unit):,} rows are repeats, so it rests on {name}.")
    if failed := int(np.isnan(raw).sum()):
        notes.append(f"Rows with no usable prediction, counted as the worst loss: {failed:,}.")
    if adapter.saw_nan:
        notes.append("The model gave probabilities that are NaN.")
    if serial_dependence(_large_errors(batch) if has_no_loss else unit) > DEPENDENT:
        notes.append(_DEPENDENT)
        warnings.warn(_DEPENDENT, stacklevel=2)
    covers = f"this model's own risk under the {loss.name}"
    if capped := int((raw > high).sum()):
        covers += f" ({capped:,} rows were capped; the uncapped mean is {np.nanmean(raw):.4g})"
    card = None if draft is None else _card(options, loss, batch, seed)
    if card is not None:
        twins = {name: _card(options, loss, batch.take(rows), seed) for name, rows in views.items()}
        card.hold_against(twins)
        card.notes |= {"dependence": _DEPENDENT} if _DEPENDENT in notes else {}
    upper = math.nan if has_no_loss else low + (high - low) * upper
    name = "clopper_pearson" if loss.binary else "betting"
    return HeldOut(name, upper, n, options.delta, False, covers, IID_ROWS, tuple(notes), card)
