"""scikit-learn estimators that score each batch before they learn it."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from types import MethodType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import _safe_indexing, check_random_state, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from riskcert._numeric import whole
from riskcert.losses import Probabilities
from riskcert.monitor import RiskMonitor
from riskcert.scoring.certified import Certified
from riskcert.scoring.fingerprints import digest
from riskcert.scoring.late_scorer import LateScorer
from riskcert.sklearn import conventions, incremental


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class _WeightedLikeInner:
    """Shows ``sample_weight`` in the signature of ``fit`` only if the estimator's own has it.

    Meta-estimators read that signature to decide whether to pass weights.
    """

    def __init__(self, weighted: Callable[..., Any]) -> None:
        def fit(wrapper: Any, X: Any, y: Any, **params: Any) -> Any:
            return weighted(wrapper, X, y, **params)

        fit.__doc__ = weighted.__doc__
        self._weighted, self._plain = weighted, fit

    def __get__(self, wrapper: Any, owner: Any = None) -> Any:
        if wrapper is None:
            return self._weighted
        shown = has_fit_parameter(wrapper.estimator, "sample_weight")
        return MethodType(self._weighted if shown else self._plain, wrapper)


@dataclass(repr=False, eq=False)
class _Wrapper(Certified, MetaEstimatorMixin):  # type: ignore[misc]
    estimator: Any
    _: KW_ONLY
    batch_size: int = 32
    epochs: int = 1
    random_state: Any = 0

    def _start(self, estimator: Any) -> None:
        is_classifier = incremental.is_classifier(estimator)
        self._check_kind(is_classifier, isinstance(self, ClassifierMixin))
        incremental.check_incremental(estimator)
        if (earlier := self._current_scorer()) is not None:
            earlier.monitor.flush()
        scorer = self._new_scorer(is_classifier, conventions)
        if scorer.judge.loss.needs_probabilities and not hasattr(estimator, "predict_proba"):
            raise TypeError(
                f"{estimator!r} has no predict_proba, which this loss needs. Use another "
                'loss, or a model with probabilities, such as SGDClassifier(loss="log_loss").'
            )
        scorer.trained_before = incremental.is_fitted(estimator)
        self._scorer, self.estimator_, self.monitor_ = scorer, estimator, scorer.monitor

    def _go_on(self) -> None:
        if not hasattr(self, "estimator_"):
            # A deep copy, as clone would throw away the training of a fitted estimator.
            self._start(copy.deepcopy(self.estimator))
            self._scorer.follow(self.estimator_, self.estimator)

    def _learn(
        self, X: Any, y: NDArray[Any], arguments: dict[str, Any] | None, ids: Any = None
    ) -> None:
        """Score and learn one batch. With ``arguments=None`` it is only scored."""
        scorer, estimator, contents = self._scorer, self.estimator_, conventions.keys(X)
        if len(contents) != len(y) or not len(y):
            raise ValueError(
                f"X has {len(contents)} rows and y has {len(y)}; both need one or more."
            )
        cold, probabilities = scorer.cold, scorer.judge.loss.needs_probabilities

        def train(model: Any = estimator) -> None:
            if arguments is not None:
                incremental.partial_fit(model, X, y, arguments)

        def predict(model: Any) -> Any:
            try:
                return conventions.predict(model, X, probabilities)
            except Exception:
                # Search row by row only if the batch can be learned; else the learner refuses it.
                try:
                    train(copy.deepcopy(model))
                except Exception:
                    return None
                return conventions.predict_what_you_can(model, X, probabilities, len(y))

        try:
            if isinstance(scorer, LateScorer) and not self._paused:
                scorer.learn(estimator, contents.tolist(), ids, y.tolist(), train)
            else:
                predictions = None if cold or self._paused else predict(estimator)
                scorer.learn_many(estimator, contents, y, predictions, predict, train)
        except Exception:
            if scorer.cold:
                # A failed first call leaves an estimator that looks fitted and cannot predict.
                self.estimator_ = copy.deepcopy(self.estimator)
            raise

    def _partial_fit(self, X: Any, y: Any, ids: Any, **arguments: Any) -> Self:
        labels, ids = conventions.labels(y, type(self).__name__), self._ids(ids)
        self._go_on()
        self._learn(X, labels, {key: v for key, v in arguments.items() if v is not None}, ids)
        return self

    @_WeightedLikeInner
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh: one scored pass in shuffled batches, then any further epochs unscored."""
        size, epochs = whole("batch_size", self.batch_size), whole("epochs", self.epochs)
        labels = conventions.labels(y, type(self).__name__)
        X, labels = indexable(X, labels)
        weights = _weights(sample_weight, len(labels))
        random = check_random_state(self.random_state)
        self._start(incremental.seeded_clone(self.estimator, random))
        self._scorer.follow(self.estimator_, self.estimator_)
        self._scorer.judge.many(None, labels, 0)  # names a missing label by its row in y
        arguments: dict[str, Any] = {}
        if isinstance(self, ClassifierMixin):
            check_classification_targets(labels)
            arguments["classes"] = np.unique(labels)
            if len(np.unique(labels if weights is None else labels[weights > 0])) == 1:
                raise ValueError(
                    "y has 1 class (with sample_weight above 0); at least 2 are needed."
                )
        for epoch in range(epochs):
            order = random.permutation(len(labels))
            for rows in np.split(order, range(size, len(order), size)):
                if weights is not None:
                    arguments["sample_weight"] = weights[rows]
                weightless = weights is not None and not weights[rows].any()
                if weightless and self._scorer.cold:
                    continue
                with self._pausing(epoch > 0 or self._paused):
                    self._fit_batch(
                        _safe_indexing(X, rows), labels[rows], None if weightless else arguments
                    )
        self.monitor_.flush()
        return self

    def _fit_batch(self, X: Any, y: NDArray[Any], arguments: dict[str, Any] | None) -> None:
        if self.delayed and not self._scorer.cold:
            ids = [object() for _ in y]
            self._serve("predict", X, ids)
            return self._learn(X, y, arguments, ids)
        self._learn(X, y, arguments)

    def _fitted(self) -> Any:
        if not hasattr(self, "estimator_") and incremental.is_fitted(self.estimator):
            self._go_on()
        check_is_fitted(self)
        return self.estimator_

    def _serve(self, method: str, X: Any, ids: Any) -> Any:
        if self._ids(ids) is not None or self.delayed:
            self._go_on()
        scorer = self._current_scorer()
        if not isinstance(scorer, LateScorer) or self._paused:
            return getattr(self._fitted(), method)(X)
        estimator = self.estimator_
        contents, probabilities = conventions.keys(X), scorer.judge.loss.needs_probabilities
        predict = partial(
            conventions.predict_what_you_can, X=X, probabilities=probabilities, rows=len(contents)
        )
        scored = None
        try:
            answer = getattr(self._fitted(), method)(X)
            if method != ("predict_proba" if probabilities else "predict"):
                scored = predict(estimator)
            else:
                scored = (
                    Probabilities(estimator.classes_.tolist(), answer) if probabilities else answer
                )
            return answer
        finally:
            # A prediction that failed is one too: its label must count as the worst loss.
            if scorer.is_new_request(digest(contents.data), method, ids):
                scorer.hold_many(contents.tolist(), ids, scored, predict)

    def predict(self, X: Any, *, row_ids: Any = None) -> Any:
        """With ``delayed=``, the predictions are held until ``partial_fit`` brings their labels."""
        return self._serve("predict", X, row_ids)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The estimator's own score. It serves no prediction, so none is held."""
        return float(self._fitted().score(X, y, sample_weight=sample_weight))

    def set_params(self, **params: Any) -> Self:
        """The estimator's parameters apply at once; the wrapper's own at the next `fit`."""
        super().set_params(**params)
        inner = {k.partition("__")[2]: v for k, v in params.items() if k.startswith("estimator__")}
        if hasattr(self, "estimator_") and "estimator" not in params:
            self.estimator_.set_params(**inner)
        return self

    @property
    def monitor(self) -> RiskMonitor:
        """``monitor_``, by the name that it has for river."""
        return self.monitor_

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        # One-vs-rest and one-vs-one leave the names on their parts.
        return getattr(self.estimator_, "estimators_", [self.estimator_])[0].feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_scorer") and not self._scorer.cold

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = copy.copy(inner.input_tags)
        tags.target_tags.positive_only = inner.target_tags.positive_only
        for own in filter(None, (tags.classifier_tags, tags.regressor_tags)):
            own.poor_score = True  # fit is a single pass
        return tags

    def __sklearn_clone__(self) -> Any:
        options = self._options()
        return type(self)(**{name: clone(value, safe=False) for name, value in options.items()})

    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__()) | {"log": self._options()["log"]}


def _weights(sample_weight: Any, rows: int) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {rows} rows.")
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return np.broadcast_to(weights, rows)


class CertifiedClassifier(_Wrapper, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier with ``partial_fit``, or a pipeline that ends in one, with a ``monitor_``.

    `riskcert.certify` lists the options. ``batch_size``, ``epochs`` and ``random_state`` are for
    `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> CertifiedClassifier(MultinomialNB()).fit(*load_digits(return_X_y=True)).monitor_
    RiskMonitor(n=1,765, empirical risk 0.1127, anytime upper bound 0.1367 at delta=0.05)
    """

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, row_ids: Any = None
    ) -> Self:
        """Score every row with the model as it stands, then learn the batch."""
        return self._partial_fit(X, y, row_ids, classes=classes, sample_weight=sample_weight)

    @available_if(_inner_has("predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, row_ids: Any = None) -> Any:
        return self._serve("predict_proba", X, row_ids)

    @available_if(_inner_has("predict_log_proba"))  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any, *, row_ids: Any = None) -> Any:
        return self._serve("predict_log_proba", X, row_ids)

    @available_if(_inner_has("decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any, *, row_ids: Any = None) -> Any:
        return self._serve("decision_function", X, row_ids)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_


class CertifiedRegressor(_Wrapper, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A regressor with ``partial_fit``, or a pipeline that ends in one, with a ``monitor_``.

    It needs a bounded ``loss``. `riskcert.certify` lists the options.
    """

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, row_ids: Any = None
    ) -> Self:
        """Score every row with the model as it stands, then learn the batch."""
        return self._partial_fit(X, y, row_ids, sample_weight=sample_weight)
