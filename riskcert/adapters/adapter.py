"""How an adapted model is called, and whether it classifies."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor

from riskcert import losses, metrics
from riskcert.adapters.adapted import Adapted
from riskcert.adapters.parts import can_be_followed, may_learn, models_in
from riskcert.results.raw import is_missing
from riskcert.sklearn.adapter import EstimatorAdapter
from riskcert.stream.rows import size_of


class FunctionAdapter(EstimatorAdapter):
    """The calls of an adapted model."""

    _has_learned = expects_classes = False

    def _source(self) -> Any:
        return self._model.owner

    def is_trained(self, model: Any) -> bool:
        return bool(model.is_frozen or self._has_learned)

    def _check(self, model: Any, X: Any, prediction: Any) -> None:
        """Refuse answers that would all count as errors, such as scores in place of classes."""
        if prediction is None:
            return
        if len(prediction) != size_of(X):
            raise ValueError(
                f"{model!r} gave {len(prediction)} values for {size_of(X)} rows; predict must give "
                "one a row. A column for each class is what predict_proba= is for."
            )
        if self.expects_classes and prediction.dtype.kind == "f":
            fractions = prediction[np.isfinite(prediction) & (prediction != prediction.round())]
            if len(fractions) and fractions[0] not in list(getattr(model, "classes_", ())):
                raise ValueError(
                    f"{model!r} predicts {fractions[0]:.4g}, which is not a class. For a "
                    "regressor, give a loss such as Absolute(cap). If f gives probabilities, "
                    "use adapt(lambda X: f(X) > 0.5, predict_proba=f)."
                )

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        given, prediction, scores = super().answer(model, method, X, kwargs)
        self._check(model, X, prediction)
        return given, prediction, scores

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        prediction, scores = super().predict(model, X, kwargs, aside)
        self._check(model, X, prediction)
        return prediction, scores

    def labels(self, y: Any, rows: int) -> Any:
        labels = super().labels(y, rows)
        if (self.needs.probabilities or self.needs.scores) and not hasattr(self._model, "classes_"):
            for label in set(labels.tolist()):
                if isinstance(label, str) or (not is_missing(label) and label < 0):
                    raise ValueError(
                        f"No column of probabilities is known to be the class {label!r}. Name them "
                        "in order, as adapt(..., classes=[...])."
                    )
        return labels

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
        return list(filter(can_be_followed, found))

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


def adapter_for(model: Adapted, options: dict[str, Any]) -> FunctionAdapter:
    adapter, loss = (
        FunctionAdapter(model, _is_classifier(model, options), model.is_frozen),
        options.get("loss"),
    )
    # The user's own loss may well take a score.
    adapter.expects_classes = adapter.is_classifier and isinstance(
        loss, str | losses.ZeroOne | None
    )
    return adapter
