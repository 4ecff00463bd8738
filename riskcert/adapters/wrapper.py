"""The wrapper of an adapted model."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor

from riskcert import losses, metrics
from riskcert.adapters.adapted import Adapted
from riskcert.scoring import Certified
from riskcert.scoring.options import FOR_FIT, keywords
from riskcert.scoring.rows import as_batch
from riskcert.sklearn.adapter import Batches


class _Functions(Batches):
    def is_trained(self, model: Any) -> bool:
        return bool(model.is_frozen or self._has_learned)

    _has_learned = False

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        model.partial_fit(X, y)
        self._has_learned = True

    def copy(self, model: Any) -> Any:
        return model.frozen()

    def parts(self, model: Any) -> list[Any]:
        if model.is_frozen and hasattr(model.source, "fit"):
            return [model.source]
        # A function stands for whatever it closes over.
        owner = getattr(model.source, "__self__", model.source)
        return [owner if hasattr(owner, "__weakref__") or hasattr(owner, "__code__") else model]


def _is_classifier(model: Adapted, options: dict[str, Any]) -> bool:
    if model.task is not None:
        return model.task == "classification"
    if hasattr(model, "predict_proba") or hasattr(model, "classes_"):
        return True
    if hasattr(model.source, "__sklearn_tags__") and is_regressor(model.source):
        return False
    if (loss := options.get("loss")) is not None:
        return isinstance(loss, str) or (isinstance(loss, losses.Loss) and loss.for_classes)
    chosen = {} if options.get("metrics") is None else metrics.resolve(options["metrics"])
    return all(measure.for_classes is not False for measure in chosen.values())


def adapter_for(model: Adapted, options: dict[str, Any]) -> Batches:
    return _Functions(model, _is_classifier(model, options), model.is_frozen)


class CertifiedModel(Certified):
    """An adapted model, with the methods of both hosts. It is trained in place.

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

    def __init__(self, model: Adapted, **options: Any) -> None:
        for name in options.keys() & FOR_FIT:
            raise TypeError(f"certify has no option {name}= for an adapted model.")
        if options.get("snapshots") and not model.can_be_frozen:
            raise TypeError(
                "Snapshots need a way to copy the model, and a function cannot be copied: give "
                "adapt a copy= that returns a frozen copy, or an object with predict."
            )
        self._store(options)
        self.model, self.log = model, self._option_values()["log"]
        self._resume(None)

    keywords(__init__, without=FOR_FIT)

    def _resume(self, saved: dict[str, Any] | None) -> None:
        options = self._option_values()
        if options["metrics"] is not None and options["classes"] is None and saved is None:
            known = getattr(self.model, "classes_", None)
            self.classes = known if known is None else np.asarray(known).tolist()
        self._begin(adapter_for(self.model, options), self.model, saved)

    def _serve(self, method: str, X: Any, ids: Any) -> Any:
        return self.scorer.serve(self.scorer.adapter, method, X, {}, ids)

    def predict(self, X: Any, *, row_ids: Any = None) -> Any:
        """The model's predictions for a batch, which are the ones scored."""
        return self._serve("predict", X, row_ids)

    def predict_proba(self, X: Any, *, row_ids: Any = None) -> Any:
        """Its probabilities, with a column for each class."""
        return self._serve("predict_proba", X, row_ids)

    def partial_fit(self, X: Any, y: Any, *, row_ids: Any = None, classes: Any = None) -> Self:
        """Score the batch, then learn it if the model can. ``classes`` is not needed."""
        self.scorer.learn(self.scorer.adapter, X, y, {}, row_ids)
        return self

    def _batch(self, x: Any) -> Any:
        adapter: Any = self.scorer.adapter
        return [x] if adapter.takes_dicts else as_batch([x], adapter.names)

    def predict_one(self, x: Any, *, row_id: Any = None) -> Any:
        """`predict` for one row. A dict of numbers is passed on as a matrix."""
        ids = None if row_id is None else [row_id]
        return self.predict(self._batch(x), row_ids=ids)[0]

    def learn_one(self, x: Any, y: Any, *, row_id: Any = None) -> None:
        """`partial_fit` for one row."""
        ids = None if row_id is None else [row_id]
        self.partial_fit(self._batch(x), [y], row_ids=ids)

    monitor_ = Certified.monitor
    scorecard_ = Certified.scorecard


def wrap(model: Adapted, options: dict[str, Any]) -> CertifiedModel:
    return CertifiedModel(model, **options)
