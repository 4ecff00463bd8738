"""What kind of model a river object is, and which arguments its methods take."""

import functools
import inspect
from collections import UserList
from typing import Any

from river import base

_OWN_LOSSES = "compute its losses yourself and pass them to riskcert.RiskMonitor"
_SCORES = "pass its scores and the labels to a riskcert.Scorecard"
# By class name, as importing each of these packages would slow every start.
_UNSUPPORTED = {
    "Certified": "is already certified; read its .monitor",
    "AnomalyDetector": f"is an anomaly detector, which predicts no label; {_SCORES}",
    "SupervisedAnomalyDetector": f"is an anomaly detector, which predicts no label; {_SCORES}",
    "AnomalyFilter": f"is an anomaly detector's filter, which predicts no label; {_SCORES}",
    "MultiLabelClassifier": f"is multi-output; certify one model for each output, or {_OWN_LOSSES}",
    "MultiTargetRegressor": f"is multi-output; certify one model for each output, or {_OWN_LOSSES}",
    "ActiveLearningClassifier": (
        "is an active learner, which picks rows by their content and so biases the score; "
        "certify the classifier alone, with label_budget="
    ),
}


def is_forecaster(model: Any) -> bool:
    return any(kind.__name__ == "Forecaster" for kind in type(base.unwrap_estimator(model)).__mro__)


def is_classifier(model: Any) -> bool:
    """Whether ``model`` is a classifier rather than a regressor. Any other kind is refused."""
    last = base.unwrap_estimator(model)
    name = type(last).__name__
    for kind in type(last).__mro__:
        if kind.__name__ in _UNSUPPORTED:
            raise TypeError(f"{name} {_UNSUPPORTED[kind.__name__]}.")
    if not (isinstance(last, base.Classifier | base.Regressor) or is_forecaster(last)):
        raise TypeError(
            f"{name} is neither a river.base.Classifier nor a river.base.Regressor. Certify one "
            "of those, or a pipeline that ends in one."
        )
    return isinstance(last, base.Classifier)


def inherits(model: Any, method: str) -> bool:
    """Whether the last step leaves ``method`` as `river.base.Classifier` defines it."""
    return getattr(type(base.unwrap_estimator(model)), method, None) is getattr(
        base.Classifier, method
    )


def predicts_bools(model: Any) -> bool:
    """Whether it is one of river's binary linear models, which take -1 and +1 without complaint."""
    last = base.unwrap_estimator(model)
    is_linear = type(last).__module__.startswith(("river.linear_model.", "river.facto."))
    return is_linear and isinstance(last, base.Classifier) and not last._multiclass


@functools.cache
def _parameters(kind: type, method: str) -> frozenset[str] | None:
    parameters = inspect.signature(getattr(kind, method)).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return None if takes_any else frozenset(parameters)


def accepted(model: Any, method: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the method takes. river filters them too, but sees only the wrapper."""
    if not kwargs:
        return kwargs
    names = _parameters(type(model), method)  # type: ignore[arg-type]
    return {
        key: value
        for key, value in kwargs.items()
        if (names is None or key in names) and (key != "w" or method.startswith("learn"))
    }


def supervised_parts(model: Any, found: dict[int, Any]) -> dict[int, Any]:
    """Adds, by id, the model and each estimator within it that learns from labels."""
    if isinstance(model, dict):
        members = list(model.values())
    elif isinstance(model, list | tuple):
        members = list(model)
    elif isinstance(model, base.Estimator) and id(model) not in found:
        found[id(model)] = model if getattr(model, "_supervised", False) else None
        for value in getattr(model, "__dict__", {}).values():
            supervised_parts(value, found)
        members = list(model) if isinstance(model, UserList) else []
    else:
        return found
    # Other containers hold data, and can be large.
    if members and isinstance(members[0], base.Estimator):
        for member in members:
            supervised_parts(member, found)
    return found


def spells_labels(model: Any) -> bool:
    """Whether it is a naive Bayes model, whose ``learn_many`` turns labels into text."""
    return type(base.unwrap_estimator(model)).__module__.startswith("river.naive_bayes.")


def takes_frames(model: Any) -> bool:
    return hasattr(base.unwrap_estimator(model), "learn_many")
