"""river estimators that score each row before they learn it."""

import copy
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from riskcert.judging import Caveat, Kind
from riskcert.river import kinds
from riskcert.river.adapter import ListAdapter, RowAdapter
from riskcert.river.frames import FrameAdapter
from riskcert.stream.options import FOR_FIT, keywords
from riskcert.stream.path import Scorer
from riskcert.stream.wrapper import Certified


class Wrapper(Certified, base.Wrapper[Any]):
    _scorer: Scorer
    _is_classifier: ClassVar[bool]
    _working = ("_scorer", "_rows", "_frames", "_predicts_bools")

    def __init__(self, model: Any, **options: Any) -> None:
        for name in options.keys() & FOR_FIT:
            raise TypeError(f"certify has no option {name}= for a river model.")
        self._store(options)
        self.model = model
        self.log = self._option_values()["log"]
        self._resume(None)

    keywords(__init__, without=FOR_FIT)

    def _adapter(self) -> RowAdapter:
        return RowAdapter(self.model)

    def _resume(self, saved: dict[str, Any] | None) -> None:
        last = base.unwrap_estimator(self.model)
        if isinstance(last, Certified):
            raise TypeError(f"{type(last).__name__} is already certified; read its .monitor.")
        self._rows = self._adapter()
        if self._rows.is_classifier != self._is_classifier:
            name = type(self).__name__
            raise TypeError(f"{name} cannot wrap this kind of model; use riskcert.certify(model).")
        self._frames = FrameAdapter(self._rows, self.model)
        self._predicts_bools = kinds.predicts_bools(self.model)
        scorer = self._begin(self._rows, self.model, saved)
        scorer.follow(kinds.leaf_models(self.model), trains=False)

    @property
    def _wrapped_model(self) -> Any:
        return self.model

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A fresh wrapper or, with ``include_attributes``, one with this training and monitor."""
        params = dict(new_params or {})
        change = params.pop("model", {})
        change = change[1] if isinstance(change, tuple) else change
        if not include_attributes:
            model = self.model.clone(change) if isinstance(change, dict) else change
            options = {k: v for k, v in self._option_values().items() if k not in FOR_FIT}
            return type(self)(model, **options | params)
        if params or not isinstance(change, dict):
            raise ValueError(
                "A monitor in use cannot change its options or its model; clone afresh."
            )
        twin = copy.deepcopy(self)
        if change:
            twin.model = twin._scorer.model = twin.model.clone(change, include_attributes=True)
            twin._scorer.follow(twin._rows.parts(twin.model))
        return twin

    def mutate(self, new_attrs: dict[str, Any]) -> None:
        """Change the model's parameters, as ``mutate({"model": {...}})``."""
        if fixed := set(new_attrs) - {"model"}:
            raise ValueError(f"{', '.join(sorted(fixed))} cannot change once a monitor is in use.")
        if new_attrs:
            self.model.mutate(new_attrs["model"])


def _take_id(kwargs: dict[str, Any]) -> list[Any] | None:
    """Take ``row_id=`` out of a call's arguments, as a column."""
    row_id = kwargs.pop("row_id", None)
    return None if row_id is None else [row_id]


class _Learner(Wrapper):
    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """The model's prediction, which is the one scored. ``row_id=`` names the row."""
        ids = _take_id(kwargs) if kwargs else None
        return self._scorer.serve(self._rows, "predict_one", x, kwargs, ids)

    def learn_one(self, x: Any, y: Any, *args: Any, **kwargs: Any) -> None:
        """Score the row with the prediction that was served for it, or a new one; learn it."""
        ids = _take_id(kwargs) if kwargs else None
        if args:
            kwargs |= kinds.by_name(self.model, "learn_one", args)
        self._scorer.learn(self._rows, x, y, kwargs, ids)
        if self._predicts_bools and y not in (0, 1):
            self._warn_of_label(y)

    def _warn_of_label(self, y: Any) -> None:
        account = self._scorer.results.account
        if not account.has(Kind.LABELS):
            text = (
                f"This model predicts False or True, so the label {y!r} is always an error. Give "
                "the labels as bools, or as 0 and 1."
            )
            account.note(Caveat(Kind.LABELS, text))
            warnings.warn(text, stacklevel=3)

    def _for_batches(self, method: str) -> FrameAdapter:
        last = base.unwrap_estimator(self.model)
        if not hasattr(last, method):
            raise AttributeError(f"{type(last).__name__} has no {method}; pass one row at a time.")
        return self._frames

    def _serve_many(self, method: str, X: Any, kwargs: dict[str, Any]) -> Any:
        ids = kwargs.pop("row_ids", None)
        return self._scorer.serve(self._for_batches(method), method, X, kwargs, ids)

    def predict_many(self, X: Any, **kwargs: Any) -> Any:
        """The model's predictions for a frame. ``row_ids=`` names its rows."""
        return self._serve_many("predict_many", X, kwargs)

    def learn_many(self, X: Any, y: Any, *args: Any, **kwargs: Any) -> None:
        """Score every row with the model as it stands, then learn the batch."""
        frames = self._for_batches("learn_many")
        rows = self._rows
        ids = kwargs.pop("row_ids", None)
        kwargs |= kinds.by_name(self.model, "learn_many", args)
        if not len(y) and not len(X):
            return
        with self._scorer.lock:
            if len(y) and rows.text_labels != isinstance(np.asarray(y).flat[0], str):
                rows.text_labels = not rows.text_labels
                self._scorer.forget_served()  # its labels were read as the wrong type
            self._scorer.learn(frames, X, y, kwargs, ids)
            if not rows.text_labels and kinds.spells_labels(self.model):
                rows.spells_labels = True
                self._scorer.results.parts[0].notes["text"] = (
                    "river's naive Bayes turns the labels of a batch into text. The wrapper's "
                    "predict_one turns them back; predict_many and the bare model answer in text."
                )

    @property
    def lists(self) -> ListAdapter:
        """The adapter for a batch of rows that no data frame would hold as they are."""
        return ListAdapter(self._rows)


class CertifiedClassifier(_Learner, base.Classifier):
    """A river classifier, or a pipeline that ends in one, with a `monitor` of its risk.

    Parameters
    ----------
    model
        It is trained in place.
    **options
        The `Options` of `riskcert.certify`.

    Attributes
    ----------
    monitor : RiskMonitor
    scorecard : Scorecard
        With ``metrics=``.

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
        return self._scorer.serve(self._rows, "predict_proba_one", x, kwargs, _take_id(kwargs))

    def predict_proba_many(self, X: Any, **kwargs: Any) -> Any:
        return self._serve_many("predict_proba_many", X, kwargs)

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model

        yield {"model": linear_model.LogisticRegression()}


class CertifiedRegressor(_Learner, base.Regressor):
    """A river regressor, or a pipeline that ends in one, with a `monitor` of its risk.

    Parameters
    ----------
    model
        It is trained in place.
    **options
        The `Options` of `riskcert.certify`. It needs a bounded ``loss``, or else ``metrics``.

    Attributes
    ----------
    monitor : RiskMonitor
    scorecard : Scorecard
        With ``metrics=``.

    Examples
    --------
    >>> from river import datasets, dummy, stats
    >>> from riskcert.losses import Absolute
    >>> model = CertifiedRegressor(dummy.StatisticRegressor(stats.Mean()), loss=Absolute(cap=5))
    >>> for x, y in datasets.TrumpApproval():
    ...     model.learn_one(x, y)
    >>> round(model.monitor.upper, 1)
    1.6
    """

    _is_classifier = False

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        from river import linear_model, preprocessing

        from riskcert.losses import Absolute

        model = preprocessing.StandardScaler() | linear_model.LinearRegression()
        yield {"model": model, "loss": Absolute(cap=10)}
