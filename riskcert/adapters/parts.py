"""The models that an adapted object or function is made of, whose training the guard follows."""

import functools
import inspect
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from riskcert.sklearn import incremental
from riskcert.stream.wrapper import Certified

_METHODS = ("predict", "predict_one", "forecast", "forward", "transform")
_DEEPEST = 8


def _is_model(thing: Any) -> bool:
    has_method = any(hasattr(type(thing), name) for name in _METHODS)
    return isinstance(thing, BaseEstimator) or (has_method and not hasattr(thing, "shape"))


def can_be_followed(thing: Any) -> bool:
    """Whether it takes a weak reference, which builtins and classes with slots may not."""
    return bool(type(thing).__weakrefoffset__)


def _parameters(estimator: Any) -> list[Any]:
    try:
        return list(estimator.get_params().values())
    except AttributeError:  # it was pickled before scikit-learn added one of them
        return list(vars(estimator).values())


def _held_by(thing: Any) -> list[Any]:
    if isinstance(thing, Certified):
        return [getattr(thing, "estimator_", getattr(thing, "model", None))]
    if isinstance(thing, FrozenEstimator):
        return [thing.estimator]
    if isinstance(thing, BaseEstimator):
        # Any other estimator among its parameters is only a pattern, which fit clones.
        frozen = [p for p in _parameters(thing) if isinstance(p, FrozenEstimator)]
        return [*incremental.steps(thing), *incremental.fitted_parts(thing), *frozen]
    if hasattr(thing, "_supervised"):
        from riskcert.river import kinds

        return kinds.supervised_parts(thing)
    if inspect.ismethod(thing):
        return [thing.__self__]
    if isinstance(thing, functools.partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if inspect.isfunction(thing):
        used = inspect.getclosurevars(thing)
        return [*used.nonlocals.values(), *used.globals.values(), *(thing.__defaults__ or ())]
    return list(getattr(thing, "__dict__", {}).values())


def models_in(root: Any) -> dict[int, Any]:
    """By id: ``root``, and the models among its steps, its attributes or what it closes over."""
    found, layer = {id(root): root}, [root]
    for _ in range(_DEEPEST):
        held = {id(inner): inner for thing in layer for inner in _held_by(thing)}
        layer = [
            thing
            for key, thing in held.items()
            if key not in found and (_is_model(thing) or inspect.isfunction(thing))
        ]
        found |= {id(thing): thing for thing in layer}
    kept = (thing for thing in found.values() if thing is root or _is_model(thing))
    return {id(thing): thing for thing in kept if can_be_followed(thing)}


def may_learn(model: Any) -> bool:
    """Whether a training step that uses this model could be teaching it the labels."""
    if isinstance(model, BaseEstimator):
        return hasattr(model, "predict") and incremental.learns(model)
    return bool(getattr(model, "_supervised", not hasattr(model, "transform")))
