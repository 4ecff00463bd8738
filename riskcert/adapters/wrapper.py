"""The wrapper of an adapted model."""

from typing import Any, Self

import numpy as np

from riskcert.adapters.adapted import Adapted
from riskcert.adapters.adapter import adapter_for
from riskcert.adapters.parts import models_in
from riskcert.sklearn.data import read_labels
from riskcert.stream.classes import listed, needs_classes
from riskcert.stream.options import FOR_FIT, keywords
from riskcert.stream.wrapper import Certified


def _alone(value: Any) -> list[Any] | None:
    return None if value is None else [value]


class CertifiedModel(Certified):
    """An adapted model, with river's and scikit-learn's methods. It is trained in place.

    Parameters
    ----------
    model
        What `riskcert.adapt` returned.
    **options
        The `Options` of `riskcert.certify`.

    Attributes
    ----------
    monitor : RiskMonitor
    scorecard : Scorecard
        With ``metrics=``.

    Examples
    --------
    >>> from riskcert import adapt
    >>> model = CertifiedModel(adapt(lambda X: [x[0] > 0 for x in X]))
    >>> model.partial_fit([[1], [-2], [3], [-4]], [True, False, True, True]).monitor.empirical_risk
    0.25
    """

    _working = ("_scorer", "_functions")

    def __init__(self, model: Adapted, **options: Any) -> None:
        for name in options.keys() & FOR_FIT:
            raise TypeError(f"certify has no option {name}= for an adapted model.")
        if options.get("snapshots") and not model.can_be_frozen:
            raise TypeError(
                "Snapshots need a way to copy the model, and a function cannot be copied: give "
                "adapt a copy= that returns a frozen copy, or an object with predict."
            )
        self._store(options)
        self.model = model
        self.log = self._option_values()["log"]
        self._resume(None)

    keywords(__init__, without=FOR_FIT)

    def _resume(self, saved: dict[str, Any] | None) -> None:
        options = self._option_values()
        self._functions = adapter_for(self.model, options)
        if saved is None and self._functions.is_classifier and needs_classes(options):
            self.classes = listed(getattr(self.model, "classes_", None))
        scorer = self._begin(self._functions, self.model, saved)
        scorer.follow(models_in(self.model.owner).values(), trains=False)

    def _serve(self, method: str, X: Any, ids: Any) -> Any:
        return self.scorer.serve(self.scorer.adapter, method, X, {}, ids)

    def predict(self, X: Any, *, row_ids: Any = None) -> Any:
        """The model's predictions for a batch, which are the ones scored."""
        return self._serve("predict", X, row_ids)

    def predict_proba(self, X: Any, *, row_ids: Any = None) -> Any:
        """Its probabilities, with a column for each class."""
        return self._serve("predict_proba", X, row_ids)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, row_ids: Any = None
    ) -> Self:
        """Score the batch, then learn it if the model can."""
        given = {"classes": self.model.classes if classes is None else classes}
        given["sample_weight"] = sample_weight
        arguments = {name: value for name, value in given.items() if value is not None}
        self.scorer.learn(self._functions, X, y, arguments, row_ids)
        return self

    def predict_one(self, x: Any, *, row_id: Any = None) -> Any:
        """`predict` for one row. A dict of numbers is passed on as a matrix."""
        with self.scorer.lock, self._functions.batch_of([x]) as X:
            return np.asarray(self.predict(X, row_ids=_alone(row_id))).ravel().tolist()[0]

    def learn_one(self, x: Any, y: Any, w: float | None = None, *, row_id: Any = None) -> None:
        """`partial_fit` for one row."""
        with self.scorer.lock, self._functions.batch_of([x]) as X:
            self.partial_fit(X, read_labels([y]), None, _alone(w), row_ids=_alone(row_id))

    def learn_many(self, X: Any, y: Any, w: Any = None, *, row_ids: Any = None) -> None:
        """`partial_fit`, by river's name."""
        self.partial_fit(X, y, None, w, row_ids=row_ids)

    def __repr__(self) -> str:
        return f"CertifiedModel({self.model!r})"

    predict_many = predict
    monitor_ = Certified.monitor
    scorecard_ = Certified.scorecard


def wrap(model: Adapted, options: dict[str, Any]) -> CertifiedModel:
    return CertifiedModel(model, **options)
