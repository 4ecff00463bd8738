"""The wrapper of an adapted model."""

from typing import Any, Self

import numpy as np
from sklearn.base import is_regressor

from riskcert import losses, metrics
from riskcert.adapters.adapted import Adapted
from riskcert.adapters.parts import may_learn, models_in
from riskcert.scoring import Certified
from riskcert.scoring.classes import listed, needs_classes
from riskcert.scoring.options import FOR_FIT, keywords
from riskcert.sklearn.adapter import Batches, read_labels


class Functions(Batches):
    """The calls of an adapted model."""

    _has_learned = False

    def _source(self) -> Any:
        return self._model.owner

    def is_trained(self, model: Any) -> bool:
        return bool(model.is_frozen or self._has_learned)

    def _check(self, model: Any, prediction: Any) -> None:
        """Refuse scores in place of classes, which would all count as errors."""
        if not self.is_classifier or prediction is None or prediction.dtype.kind != "f":
            return
        fractions = prediction[np.isfinite(prediction) & (prediction != prediction.round())]
        if len(fractions) and fractions[0] not in list(getattr(model, "classes_", ())):
            raise ValueError(
                f"{model!r} predicts {fractions[0]:.4g}, which is not a class. For a regressor, "
                "give a loss such as Absolute(cap). If f gives probabilities, use "
                "adapt(lambda X: f(X) > 0.5, predict_proba=f)."
            )

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        given, prediction, scores = super().answer(model, method, X, kwargs)
        self._check(model, prediction)
        return given, prediction, scores

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        prediction, scores = super().predict(model, X, kwargs, aside)
        self._check(model, prediction)
        return prediction, scores

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        model.partial_fit(X, y, **kwargs)
        self._has_learned = True

    def copy(self, model: Any) -> Any:
        return model.frozen()

    def parts(self, model: Any) -> list[Any]:
        used = models_in(model.owner)
        if not model.is_frozen:
            taught = models_in(getattr(model.learn, "__self__", model.learn))
            used = {key: part for key, part in used.items() if key in taught and may_learn(part)}
        # A function stands for whatever else it closes over.
        found = [model, *(used | {id(model.owner): model.owner}).values()]
        return [part for part in found if type(part).__weakrefoffset__]

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"has_learned": self._has_learned}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self._has_learned = saved.get("has_learned", False)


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


def adapter_for(model: Adapted, options: dict[str, Any]) -> Functions:
    return Functions(model, _is_classifier(model, options), model.is_frozen)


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
        self.model, self.log = model, self._option_values()["log"]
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

    def learn_one(self, x: Any, y: Any, *, w: float | None = None, row_id: Any = None) -> None:
        """`partial_fit` for one row."""
        with self.scorer.lock, self._functions.batch_of([x]) as X:
            self.partial_fit(X, read_labels([y]), None, _alone(w), row_ids=_alone(row_id))

    monitor_ = Certified.monitor
    scorecard_ = Certified.scorecard


def wrap(model: Adapted, options: dict[str, Any]) -> CertifiedModel:
    return CertifiedModel(model, **options)
