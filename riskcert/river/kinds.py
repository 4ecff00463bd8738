"""What kind of model a river object is, and which arguments its methods take."""

import functools
import inspect
from collections.abc import Hashable, Iterator
from typing import Any

from river import base, compose

_OWN_LOSSES = "compute its losses yourself and pass them to riskcert.RiskMonitor"
_SCORES = "pass its scores and the labels to a riskcert.Scorecard"
# By class name, as importing each of these packages would slow every start.
_UNSUPPORTED = {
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


def predicts_the_likeliest(model: Any) -> bool:
    """Whether ``predict_one`` is river's own, which picks from ``predict_proba_one``."""
    step = model
    while type(step) is compose.Pipeline and "predict_one" not in vars(step):
        step = step._last_step
    is_last = step is base.unwrap_estimator(model)
    return (
        is_last
        and "predict_one" not in getattr(step, "__dict__", ())
        and inherits(step, "predict_one")
    )


def predicts_bools(model: Any) -> bool:
    """Whether it is one of river's binary linear models, which take -1 and +1 without complaint."""
    last = base.unwrap_estimator(model)
    is_linear = type(last).__module__.startswith(("river.linear_model.", "river.facto."))
    return is_linear and isinstance(last, base.Classifier) and not last._multiclass


@functools.cache
def _parameters(kind: Hashable, method: str) -> frozenset[str] | None:
    parameters = inspect.signature(getattr(kind, method)).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return None if takes_any else frozenset(parameters)


def accepted(model: Any, method: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the method takes. river filters them too, but sees only the wrapper."""
    if not kwargs:
        return kwargs
    kind: Any = type(model)
    names = _parameters(kind, method)
    return {
        key: value
        for key, value in kwargs.items()
        if (names is None or key in names) and (key != "w" or method.startswith("learn"))
    }


def by_name(model: Any, method: str, args: tuple[Any, ...]) -> dict[str, Any]:
    """Arguments that follow the rows and their labels, such as a weight, as keywords."""
    if not args:
        return {}
    signature = inspect.signature(getattr(model, method))
    bound = signature.bind(None, None, *args)
    return dict(list(bound.arguments.items())[2:])


def _is_pattern(owner: Any, name: str) -> bool:
    """Whether ``owner`` never trains this attribute, and only makes copies of it."""
    if name == "model":
        return isinstance(owner, base.Ensemble)
    is_river = type(owner).__module__.startswith("river.")
    if name == "classifier":
        return type(owner).__module__.startswith("river.multiclass.")
    return is_river and name in ("leaf_model", "pred_model")


def _estimators(value: Any, seen: set[int]) -> Iterator[Any]:
    """``value``, if it is an estimator, and each one within it that is trained along with it."""
    if isinstance(value, base.Estimator):
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            for name, inner in getattr(value, "__dict__", {}).items():
                if not _is_pattern(value, name):
                    yield from _estimators(inner, seen)
    elif isinstance(value, dict | list | tuple):
        members = value.values() if isinstance(value, dict) else value
        # Other containers hold data, and can be large.
        if isinstance(next(iter(members), None), base.Estimator):
            for member in members:
                yield from _estimators(member, seen)


def supervised_parts(model: Any) -> list[Any]:
    """The model, and each estimator within it that learns from labels."""
    return [part for part in _estimators(model, set()) if part is model or part._supervised]


def leaf_models(model: Any) -> list[Any]:
    """The parts that trees copy into their leaves, with whatever those have learned."""
    leaves = [getattr(part, "leaf_model", None) for part in _estimators(model, set())]
    return [part for leaf in leaves for part in supervised_parts(leaf)]


def spells_labels(model: Any) -> bool:
    """Whether it is a naive Bayes model, whose ``learn_many`` turns labels into text."""
    return type(base.unwrap_estimator(model)).__module__.startswith("river.naive_bayes.")


def _has_batch_methods(part: Any) -> bool:
    if hasattr(part, "classifier") and not takes_frames(part.classifier):  # as for one-vs-rest
        return False
    if hasattr(part, "learn_one") and not hasattr(part, "learn_many"):
        return False
    return hasattr(part, "predict_many") or hasattr(part, "transform_many")


def has_own_code(model: Any) -> bool:
    """Whether any step is the user's, which may edit its input or be written for rows alone."""
    return any(
        isinstance(part, compose.FuncTransformer) or not type(part).__module__.startswith("river.")
        for part in _estimators(model, set())
    )


def takes_frames(model: Any) -> bool:
    """Whether every step has the methods for batches."""
    return all(map(_has_batch_methods, _estimators(model, set())))
