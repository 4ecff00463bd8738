"""river estimators that score each row before they learn it."""

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from riskcert.monitor import RiskMonitor
from riskcert.river import conventions
from riskcert.river.conventions import (
    accepted,
    as_batch,
    frame_keys,
    most_likely,
    predict_aside,
    try_predict,
)
from riskcert.scoring.certified import Certified
from riskcert.scoring.fingerprints import content_key, digest, encode, labelled_key
from riskcert.scoring.late_scorer import LateScorer


@dataclass(repr=False, eq=False)
class _Wrapper(Certified, base.Wrapper[Any]):
    model: Any

    _is_classifier: ClassVar[bool]

    def __post_init__(self) -> None:
        self._check_kind(conventions.is_classifier(self.model), self._is_classifier)
        self.log = self._options()["log"]
        self._scorer = scorer = self._new_scorer(self._is_classifier, conventions)
        scorer.follow(self.model, self.model)
        self._probabilistic = scorer.judge.loss.needs_probabilities
        if self._probabilistic and conventions.inherits(self.model, "predict_proba_one"):
            raise conventions.no_probabilities(self.model)
        self._late = scorer if isinstance(scorer, LateScorer) else None
        self._direct = not self._probabilistic and self._late is None
        self._method = "predict_proba_one" if self._probabilistic else "predict_one"
        self._label_is_most_likely = conventions.inherits(self.model, "predict_one")
        self._predicts_bools, self._text_labels = conventions.predicts_bools(self.model), False
        # The last row or batch served: its key or, which is cheaper, a copy of a small flat row.
        self._served: Any = None
        self._copy_limit = -1
        self._prediction: Any = None

    @property
    def monitor(self) -> RiskMonitor:
        return self._scorer.monitor

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        if kwargs or not self._direct:
            return self._serve_one("predict_one", x, kwargs)
        self._prediction = prediction = self.model.predict_one(x)
        small = type(x) is dict and len(x) <= self._copy_limit
        self._served = x.copy() if small else digest(encode(x))
        return prediction

    def _signature(self, content: int, kwargs: dict[str, Any]) -> int:
        passed = kwargs and accepted(self.model, self._method, kwargs)
        return content ^ digest(encode(passed)) if passed else content

    def _serve_one(self, method: str, x: Any, kwargs: dict[str, Any]) -> Any:
        model, scored = self.model, None
        row_id = self._ids(kwargs.pop("row_id", None)) if kwargs else None
        # Where one call gives both the answer and what the loss needs, make only that one.
        called = self._method if self._probabilistic and self._label_is_most_likely else method
        try:
            predict = getattr(model, called)
            answer = predict(x, **accepted(model, called, kwargs)) if kwargs else predict(x)
            if called == self._method:
                scored = dict(answer or ()) if self._probabilistic else answer
            elif self._label_is_most_likely:
                scored = most_likely(answer)
            return answer if called == method else most_likely(answer)
        finally:
            # A prediction that failed is one too: its label must count as the worst loss.
            if scored is None and called != self._method:
                scored = predict_aside(self._method, x, kwargs, model)
            self._prediction = scored
            if self._late is not None:
                if self._late.is_new_request(content := digest(encode(x)), method, row_id):
                    frozen = self._late.frozen_predictions(self._aside(x, kwargs))
                    self._late.hold(content, row_id, scored, frozen)
            elif not kwargs and type(x) is dict and len(x) <= self._copy_limit:
                self._served = x.copy()
            else:
                self._served = self._signature(digest(encode(x)), kwargs)

    def _aside(self, x: Any, kwargs: dict[str, Any]) -> Callable[[Any], Any]:
        return partial(predict_aside, self._method, x, kwargs)

    def _must_predict(self, served: Any) -> bool:
        """Called for rows that were not the last ones served."""
        if served is not None and not self._paused:
            self.monitor.count("unmatched")
        return not self._paused

    def learn_one(self, x: Any, y: Any, **kwargs: Any) -> None:
        """Score the row with the prediction that was just served for it, or a new one; learn it."""
        scorer, model, extras = self._scorer, self.model, None
        content, self._served = self._served, None
        try:
            is_served = type(content) is dict and not kwargs and content == x
        except ValueError:  # the row has an array in it
            is_served = False
        if is_served:
            raw = scorer.judge.one(self._prediction, y, scorer.rows)
        else:
            served, row_id = content, self._ids(kwargs.pop("row_id", None)) if kwargs else None
            content = digest(encoded := encode(x))
            if self._late is not None and not self._paused:
                train = partial(model.learn_one, x, y, **accepted(model, "learn_one", kwargs))
                return self._late.learn(model, [content], [row_id], [y], train)
            raw = scorer.judge.one(
                self._recall(served, content, encoded, x, kwargs), y, scorer.rows
            )
            if scorer.has_extras:
                extras = scorer.extras(
                    model, self._aside(x, kwargs), y, [labelled_key(content, y)], raw
                )
        try:
            if kwargs:
                model.learn_one(x, y, **accepted(model, "learn_one", kwargs))
            else:
                model.learn_one(x, y)
        except Exception:
            scorer.reject(1)
            raise
        scorer.record(model, content, y, raw, extras)
        if raw and self._predicts_bools and y not in (0, 1):
            self._predicts_bools = False
            message = f"This model predicts False or True, so the label {y!r} is always an error."
            self.monitor.notes["labels"] = message
            warnings.warn(f"{message} Give the labels as bools, or as 0 and 1.", stacklevel=2)

    def _recall(
        self, served: Any, content: int, encoded: bytes, x: Any, kwargs: dict[str, Any]
    ) -> Any:
        if served is not None:
            # A shallow copy would miss an edit inside a list, an array or another dict.
            flat = len(encoded) < 2000 and b"[" not in encoded and encoded.count(b"{") == 1
            self._copy_limit = 32 if flat and not self._scorer.has_extras else -1
            if content_key(served) == self._signature(content, kwargs):
                return self._prediction
        return (
            try_predict(self._method, x, kwargs, self.model) if self._must_predict(served) else None
        )

    def _batch_method(self, method: str) -> Any:
        last = base.unwrap_estimator(self.model)
        if not hasattr(last, method):
            raise AttributeError(f"{type(last).__name__} has no {method}; pass one row at a time.")
        return getattr(self.model, method)

    def _predict_batch(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool = True) -> Any:
        method = self._method.replace("one", "many")
        answer = (predict_aside if aside else try_predict)(method, X, kwargs, model)
        return as_batch(answer, self._probabilistic, self._text_labels)

    def _serve_many(self, method: str, X: Any, kwargs: dict[str, Any]) -> Any:
        predict, scored = self._batch_method(method), None
        ids = self._ids(kwargs.pop("row_ids", None))
        keys = frame_keys(X)
        try:
            answer = predict(X, **accepted(self.model, method, kwargs))
            if ("proba" in method) == self._probabilistic:
                scored = as_batch(answer, self._probabilistic, self._text_labels)
            else:
                scored = self._predict_batch(self.model, X, kwargs)
            return answer
        finally:
            if self._late is None:
                self._served, self._prediction = self._signature(digest(keys.data), kwargs), scored
            elif self._late.is_new_request(digest(keys.data), method, ids):
                aside = partial(self._predict_batch, X=X, kwargs=kwargs)
                self._late.hold_many(keys.tolist(), ids, scored, aside)

    def predict_many(self, X: Any, **kwargs: Any) -> Any:
        return self._serve_many("predict_many", X, kwargs)

    def learn_many(self, X: Any, y: Any, **kwargs: Any) -> None:
        """Score every row with the model as it stands, then learn the batch."""
        scorer, model, ids = self._scorer, self.model, self._ids(kwargs.pop("row_ids", None))
        learn = self._batch_method("learn_many")
        train = partial(learn, X, y, **accepted(model, "learn_many", kwargs))
        contents, labels = frame_keys(X), np.asarray(y)
        if labels.shape != contents.shape:
            raise ValueError(f"There are {len(contents)} rows but labels of shape {labels.shape}.")
        if not len(labels):
            return None
        served, self._served = self._served, None
        if self._text_labels != isinstance(labels[0], str):
            served, self._text_labels = None, not self._text_labels
        if self._late is not None and not self._paused:
            return self._late.learn(model, contents.tolist(), ids, labels.tolist(), train)

        predict = partial(self._predict_batch, X=X, kwargs=kwargs)
        if served == self._signature(digest(contents.data), kwargs):
            predictions = self._prediction
        else:
            predictions = predict(model, aside=False) if self._must_predict(served) else None
        scorer.learn_many(model, contents, labels, predictions, predict, train)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A fresh wrapper or, with ``include_attributes``, one with this training and monitor."""
        params = dict(new_params or {})
        change = params.pop("model", {})
        change = change[1] if isinstance(change, tuple) else change
        if not include_attributes:
            model = self.model.clone(change) if isinstance(change, dict) else change
            return type(self)(**self._options() | params | {"model": model})
        if params or not isinstance(change, dict):
            raise ValueError(
                "A monitor in use cannot change its options or its model; clone afresh."
            )
        twin = copy.deepcopy(self)
        if change:
            twin.model = twin.model.clone(change, include_attributes=True)
        return twin

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change the model's parameters, as ``mutate({"model": {...}})``."""
        if fixed := set(new_attrs) - {"model"}:
            raise ValueError(f"{', '.join(sorted(fixed))} cannot change once a monitor is in use.")
        if new_attrs:
            self.model.mutate(new_attrs["model"])


class CertifiedClassifier(_Wrapper, base.Classifier):
    """A river classifier, or a pipeline that ends in one, with a `monitor` of its risk.

    `riskcert.certify` lists the options.

    Examples
    --------
    >>> from river import datasets, tree
    >>> model = CertifiedClassifier(tree.HoeffdingTreeClassifier())
    >>> for x, y in datasets.Phishing():
    ...     model.learn_one(x, y)
    >>> model.monitor
    RiskMonitor(n=1,249, empirical risk 0.1201, anytime upper bound 0.1493 at delta=0.05)
    """

    _is_classifier = True

    def predict_proba_one(self, x: Any, **kwargs: Any) -> Any:
        return self._serve_one("predict_proba_one", x, kwargs)

    def predict_proba_many(self, X: Any, **kwargs: Any) -> Any:
        return self._serve_many("predict_proba_many", X, kwargs)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model

        yield {"model": linear_model.LogisticRegression()}


class CertifiedRegressor(_Wrapper, base.Regressor):
    """A river regressor, or a pipeline that ends in one, with a `monitor` of its risk.

    It needs a bounded ``loss``. `riskcert.certify` lists the options.
    """

    _is_classifier = False

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model, preprocessing

        from riskcert.losses import Absolute

        model = preprocessing.StandardScaler() | linear_model.LinearRegression()
        yield {"model": model, "loss": Absolute(cap=10)}
