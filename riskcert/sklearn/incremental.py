"""``partial_fit`` for an estimator or a pipeline, and the refusal of what has none."""

import functools
import inspect
from typing import Any

from sklearn.base import MetaEstimatorMixin, clone, is_regressor
from sklearn.base import is_classifier as has_classifier_tag
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from riskcert.stream.wrapper import Certified


def steps(estimator: Any) -> list[Any]:
    if not isinstance(estimator, Pipeline):
        return [estimator]
    real = (step for _, step in estimator.steps if step is not None and step != "passthrough")
    return [inner for step in real for inner in steps(step)]


def is_fitted(estimator: Any) -> bool:
    try:
        check_is_fitted(steps(estimator)[-1])
    except NotFittedError:
        return False
    return True


def seeded_clone(estimator: Any, random: Any) -> Any:
    """An unfitted copy, with every ``random_state`` left at ``None`` drawn from ``random``."""
    fresh = clone(estimator)
    for name, value in fresh.get_params().items():
        if name.rpartition("__")[2] == "random_state" and value is None:
            fresh.set_params(**{name: random.randint(2**31)})
    return fresh


def learns(step: Any) -> bool:
    # A FrozenEstimator passes partial_fit on, which would change the model that it should freeze.
    return hasattr(step, "partial_fit") and not isinstance(step, FrozenEstimator)


def is_classifier(estimator: Any) -> bool:
    """Whether ``estimator`` is a classifier rather than a regressor. Any other kind is refused."""
    last = steps(estimator)[-1]
    name, tags = type(last).__name__, get_tags(last)
    if not (has_classifier_tag(last) or is_regressor(last)):
        raise TypeError(
            f"{name} is not a classifier or a regressor (its kind is {tags.estimator_type}, as for "
            "a transformer, a clusterer or an anomaly detector). Certify one of those, or compute "
            "its losses yourself and pass them to riskcert.RiskMonitor."
        )
    if not tags.target_tags.single_output:
        raise TypeError(f"{name} is multi-output; certify one estimator for each output.")
    return bool(has_classifier_tag(last))


def check_incremental(estimator: Any) -> None:
    *transformers, last = steps(estimator)
    if isinstance(last, Certified):
        raise TypeError(f"{type(last).__name__} is already certified; read its .monitor_.")
    if not learns(last):
        raise TypeError(
            f"{type(last).__name__} cannot learn incrementally: it has no partial_fit, or is "
            "frozen. Use one that can, such as SGDClassifier or MLPRegressor. A fitted model goes "
            "to riskcert.evaluate or riskcert.holdout as it is, or to certify as "
            "riskcert.adapt(model)."
        )
    for step in transformers:
        if not learns(step) and not is_fitted(step):
            raise TypeError(
                f"The step {type(step).__name__} cannot learn incrementally: it has no partial_fit "
                "and is not stateless. Use one that can, such as StandardScaler or "
                "HashingVectorizer, or fit it on other rows and wrap it in FrozenEstimator."
            )


def is_frozen(estimator: Any) -> bool:
    """Whether it is fitted, and cannot go on learning."""
    return not learns(steps(estimator)[-1]) and is_fitted(estimator)


def awaits_classes(estimator: Any) -> bool:
    """Whether it is a classifier, bare or wrapped, that has not had its first ``partial_fit``."""
    if isinstance(estimator, Certified):
        wrapper: Any = estimator
        estimator = getattr(wrapper, "estimator_", wrapper.estimator)
    last = steps(estimator)[-1]
    return bool(learns(last) and has_classifier_tag(last) and not is_fitted(last))


def may_edit_input(estimator: Any) -> bool:
    """False only for scikit-learn's own predictors, none of which does."""
    is_own = type(estimator).__module__.startswith("sklearn.")
    return not is_own or isinstance(estimator, Pipeline | MetaEstimatorMixin)


def takes_dicts(estimator: Any) -> bool:
    first = steps(getattr(estimator, "best_estimator_", estimator))[0]
    return hasattr(first, "__sklearn_tags__") and bool(get_tags(first).input_tags.dict)


def _inner(step: Any) -> Any:
    """The estimator by which a step, such as SelectFromModel, learns from the labels."""
    return getattr(step, "estimator", None)


def _needs_labels(step: Any) -> bool:
    has_tags = hasattr(step, "__sklearn_tags__")
    return _inner(step) is not None or not has_tags or get_tags(step).target_tags.required


def fitted_parts(estimator: Any) -> list[Any]:
    """The estimators that it has fitted, such as its ``best_estimator_`` or ``estimators_``."""
    attributes = vars(estimator)
    # One that is also a parameter is only the pattern from which those were cloned.
    patterns = {id(value) for name, value in attributes.items() if not name.endswith("_")}
    fitted = [value for name, value in attributes.items() if name.endswith("_")]
    members = [member for value in fitted if isinstance(value, list) for member in value]
    found = (part for part in fitted + members if id(part) not in patterns)
    return [part for part in found if hasattr(part, "predict") or hasattr(part, "predict_proba")]


def supervised_steps(estimator: Any) -> list[Any]:
    *transformers, last = steps(estimator)
    # A step that cannot learn may be shared by many pipelines, and teaches none of them a row.
    needing = (s for s in transformers if learns(s) and _needs_labels(s))
    return [estimator, last, *needing]


@functools.cache
def _parameters(function: Any) -> list[str]:
    return list(inspect.signature(function).parameters)


def partial_fit(estimator: Any, X: Any, y: Any, arguments: dict[str, Any]) -> None:
    *transformers, last = steps(estimator)
    classes = {name: value for name, value in arguments.items() if name == "classes"}
    for step in transformers:
        if learns(step):
            labels = [y] if len(_parameters(type(step).partial_fit)) > 2 else []
            classifies = _inner(step) is not None and has_classifier_tag(_inner(step))
            step.partial_fit(X, *labels, **classes if classifies else {})
        X = step.transform(X)
    last.partial_fit(X, y, **arguments)
