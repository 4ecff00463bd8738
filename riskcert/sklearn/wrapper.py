"""scikit-learn estimators that score each batch before they learn it."""

import copy
from collections.abc import Callable
from contextlib import nullcontext, suppress
from threading import Lock
from types import MethodType
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import check_random_state, get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from riskcert._numeric import whole
from riskcert.monitor import RiskMonitor
from riskcert.results.raw import check_labels
from riskcert.scorecard import Scorecard
from riskcert.sklearn import incremental
from riskcert.sklearn.adapter import EstimatorAdapter
from riskcert.sklearn.data import read_labels
from riskcert.stream.classes import distinct, listed, needs_classes
from riskcert.stream.guard import lineage
from riskcert.stream.options import keywords
from riskcert.stream.path import Scorer
from riskcert.stream.rows import is_lazy, partitions, picked
from riskcert.stream.wrapper import Certified

_STARTING = Lock()  # two threads may bring a wrapper's first batch at once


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


class _Wrapper(Certified, MetaEstimatorMixin):  # type: ignore[misc]
    classes: Any
    delayed: Any
    label_budget: float | None
    batch_size: int
    epochs: int
    random_state: Any

    def __init__(self, estimator: Any, **options: Any) -> None:
        self.estimator = estimator
        self._store(options)

    keywords(__init__)

    def _start(self, estimator: Any, saved: Any = None, classes: Any = None) -> None:
        is_classifier = incremental.is_classifier(estimator)
        if is_classifier != isinstance(self, ClassifierMixin):
            name = type(self).__name__
            raise TypeError(f"{name} cannot wrap this kind of model; use riskcert.certify(model).")
        incremental.check_incremental(estimator)
        self.flush()
        # The scorecard lists the estimator's classes, if the user has named none.
        own = self.classes
        if saved is None and is_classifier and needs_classes(vars(self)):
            self.classes = listed(getattr(estimator, "classes_", classes))
        try:
            self.estimator_ = self._begin(
                EstimatorAdapter(estimator, is_classifier), estimator, saved
            ).model
        finally:
            self.classes = own

    def _resume(self, saved: dict[str, Any]) -> None:
        self._start(self.estimator_, saved)

    def _start_once(self, classes: Any = None) -> None:
        if self._scorer is None:
            with _STARTING:
                if self._scorer is None:
                    # A deep copy, as clone would throw away the training of a fitted estimator.
                    self._start(lineage.deep_copy(self.estimator), classes=classes)

    @property
    def scorer(self) -> Scorer:
        """What walks the path of each row. It is made on first use."""
        self._start_once()
        return super().scorer

    def _learn(self, X: Any, y: Any, arguments: dict[str, Any], ids: Any = None) -> None:
        scorer = self.scorer
        with scorer.lock:
            try:
                scorer.learn(scorer.adapter, X, y, arguments, ids)
            except BaseException:
                if scorer.is_cold:
                    # A failed first call leaves an estimator that looks fitted and cannot predict.
                    self.estimator_ = scorer.model = lineage.deep_copy(self.estimator)
                    scorer.adapter.prepare(scorer.model, scorer.adapter.needs)
                    scorer.follow(scorer.adapter.parts(scorer.model))
                raise

    def _partial_fit(self, X: Any, y: Any, ids: Any, **arguments: Any) -> Self:
        labels = read_labels(y, type(self).__name__)
        self._start_once(arguments.get("classes"))
        self._learn(X, labels, {key: v for key, v in arguments.items() if v is not None}, ids)
        return self

    @_WeightedLikeInner
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh: one scored pass in shuffled batches, then any further epochs unscored.

        A Dask frame is read one partition at a time, and shuffled within each.
        """
        size, epochs = whole("batch_size", self.batch_size), whole("epochs", self.epochs)
        random, arguments = check_random_state(self.random_state), {}
        if is_lazy(X):
            if sample_weight is not None:
                raise ValueError("fit takes no sample_weight with a Dask frame.")
            labels = weights = None
        else:
            X, labels = indexable(X, read_labels(y, type(self).__name__))
            weights = _weights(sample_weight, len(labels))
            check_labels(labels, 0)  # names a missing label by its row in y
        if isinstance(self, ClassifierMixin):
            arguments["classes"] = _classes(y if labels is None else labels, weights)
        fresh = incremental.seeded_clone(self.estimator, random)
        self._start(fresh, classes=arguments.get("classes"))
        for epoch in range(epochs):
            with self.unscored() if epoch else nullcontext():
                for part, answers in partitions(X, y) if labels is None else [(X, labels)]:
                    answers = read_labels(answers)
                    order = random.permutation(len(answers))
                    for rows in np.split(order, range(size, len(order), size)):
                        weighted = {} if weights is None else {"sample_weight": weights[rows]}
                        batch = picked(part, rows.tolist())
                        self._fit_batch(batch, answers[rows], arguments | weighted)
        self.flush()
        return self

    def _fit_batch(self, X: Any, y: NDArray[Any], arguments: dict[str, Any]) -> None:
        scorer, ids = self.scorer, None
        if not arguments.get("sample_weight", np.ones(1)).any():
            if scorer.is_cold:
                return
            arguments = {"only_score": True}
        if scorer.options.is_delayed and not scorer.is_cold:
            ids = [("fit", scorer.learned + row) for row in range(len(y))]
            with suppress(Exception):  # the scorer has noted it, as the worst loss
                scorer.serve(scorer.adapter, "predict", copy.deepcopy(X), {}, ids)
        self._learn(X, y, arguments, ids)

    def _serve(self, method: str, X: Any, ids: Any) -> Any:
        is_held = self.delayed or self.label_budget is not None
        if self._scorer is None and not (is_held or incremental.is_fitted(self.estimator)):
            check_is_fitted(self)
        scorer = self.scorer
        return scorer.serve(scorer.adapter, method, X, {}, ids)

    def predict(self, X: Any, *, row_ids: Any = None) -> Any:
        """With ``delayed=``, the predictions are held until ``partial_fit`` brings their labels."""
        return self._serve("predict", X, row_ids)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The estimator's own score. It serves no prediction, so none is held."""
        if not incremental.is_fitted(self.estimator):
            check_is_fitted(self)
        with self.scorer.lock:
            return float(self.estimator_.score(X, y, sample_weight=sample_weight))

    def set_params(self, **params: Any) -> Self:
        """The estimator's parameters apply at once; the wrapper's own at the next `fit`."""
        super().set_params(**params)
        inner = {k.partition("__")[2]: v for k, v in params.items() if k.startswith("estimator__")}
        if hasattr(self, "estimator_") and "estimator" not in params:
            self.estimator_.set_params(**inner)
        return self

    @property
    def monitor_(self) -> RiskMonitor:
        """``monitor``, by scikit-learn's convention."""
        return self.monitor

    @property
    def scorecard_(self) -> Scorecard:
        """``scorecard``, by scikit-learn's convention."""
        return self.scorecard

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)

    @property
    def feature_names_in_(self) -> Any:
        # One-vs-rest and one-vs-one leave the names on their parts.
        return getattr(self.estimator_, "estimators_", [self.estimator_])[0].feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return self._scorer is not None and not self._scorer.is_cold

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = copy.copy(inner.input_tags)
        tags.target_tags.positive_only = inner.target_tags.positive_only
        for own in filter(None, (tags.classifier_tags, tags.regressor_tags)):
            own.poor_score = True  # fit is a single pass
        return tags

    def __sklearn_clone__(self) -> Any:
        options = self._option_values() | {"estimator": self.estimator}
        twin = type(self)(**{name: clone(value, safe=False) for name, value in options.items()})
        # As scikit-learn's own clone does, which a log's destinations could not go through.
        if hasattr(self, "_metadata_request"):
            twin._metadata_request = copy.deepcopy(self._metadata_request)
        return twin


def _classes(labels: Any, weights: NDArray[Any] | None) -> NDArray[Any]:
    if is_lazy(labels):
        return distinct(labels.drop_duplicates().compute())
    check_classification_targets(labels)
    if len(np.unique(labels if weights is None else labels[weights > 0])) == 1:
        raise ValueError("y has 1 class (with sample_weight above 0); at least 2 are needed.")
    return np.unique(labels)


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

    Parameters
    ----------
    estimator
        A copy of it is trained.
    **options
        The `Options` of `riskcert.certify`.

    Attributes
    ----------
    estimator_
        The copy.
    monitor_ : RiskMonitor
    scorecard_ : Scorecard
        With ``metrics=``.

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

    Parameters
    ----------
    estimator
        A copy of it is trained.
    **options
        The `Options` of `riskcert.certify`. It needs a bounded ``loss``, or else ``metrics``.

    Attributes
    ----------
    estimator_
        The copy.
    monitor_ : RiskMonitor
    scorecard_ : Scorecard
        With ``metrics=``.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.linear_model import SGDRegressor
    >>> X, y = make_regression(5000, 3, noise=1, random_state=0)
    >>> model = CertifiedRegressor(SGDRegressor(), metrics=["p50"]).fit(X, y)
    >>> model.scorecard_["p50"].upper < 2
    True
    """

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, row_ids: Any = None
    ) -> Self:
        """Score every row with the model as it stands, then learn the batch."""
        return self._partial_fit(X, y, row_ids, sample_weight=sample_weight)
