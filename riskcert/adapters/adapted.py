"""`adapt`, and the model that it returns."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import Any, Literal

import numpy as np

from riskcert.stream.guard import lineage

Task = Literal["classification", "regression"] | None


@dataclass(eq=False, repr=False)
class Adapted:
    """What `adapt` returns: a model with scikit-learn's methods.

    Attributes
    ----------
    source
        The object or the function that predicts.
    is_frozen : bool
        Whether it has no training step.

    Examples
    --------
    >>> model = adapt(lambda X: [x[0] > 0 for x in X])
    >>> model.predict([[2], [-1]]), model.is_frozen
    ([True, False], True)
    """

    source: Any
    learn: Callable[[Any, Any], Any] | None = None
    probabilities: Callable[[Any], Any] | None = None
    classes: Any = None
    task: Task = None
    copier: Callable[[], Any] | None = None

    @property
    def is_frozen(self) -> bool:
        return self.learn is None

    def predict(self, X: Any) -> Any:
        return getattr(self.source, "predict", self.source)(X)

    @property
    def predict_proba(self) -> Callable[[Any], Any]:
        function = self.probabilities or self.source.predict_proba

        def by_class(X: Any) -> Any:
            p = np.asarray(function(X), float)
            return p if p.ndim == 2 and p.shape[1] > 1 else np.c_[1 - p, p]

        return by_class

    @property
    def decision_function(self) -> Any:
        return self.source.decision_function

    @property
    def classes_(self) -> Any:
        return self.source.classes_ if self.classes is None else self.classes

    def partial_fit(self, X: Any, y: Any, **arguments: Any) -> None:
        """The training step, with those of the arguments that it names."""
        if self.learn is not None:
            names = inspect.signature(self.learn).parameters if arguments else ()
            self.learn(X, y, **{name: arguments[name] for name in arguments if name in names})

    @property
    def owner(self) -> Any:
        """The object whose method predicts, or else the function."""
        if hasattr(self.source, "predict"):
            return self.source
        return getattr(self.source, "__self__", self.source)

    def _is_held_by(self, *functions: Any) -> bool:
        """Whether these are all methods of one object, which a deep copy then takes along."""
        # A deep copy shares any function, even one that is an object's attribute.
        is_object = not isinstance(
            getattr(self.source, "predict", self.source), FunctionType | partial
        )
        return is_object and all(getattr(f, "__self__", None) is self.owner for f in functions if f)

    @property
    def can_be_copied(self) -> bool:
        """Whether a deep copy would learn apart from this one."""
        return self.is_frozen or self._is_held_by(self.learn, self.probabilities)

    @property
    def can_be_frozen(self) -> bool:
        return self.is_frozen or self.copier is not None or self._is_held_by(self.probabilities)

    def frozen(self) -> "Adapted":
        """A copy that predicts as this one does now, whatever this one learns."""
        if self.is_frozen:
            return self
        if self.copier is None:
            return lineage.deep_copy(replace(self, learn=None))
        twin = self.copier()
        if twin is self.source or twin is self.owner or twin is self:
            raise ValueError("copy= returned the model itself, which would go on learning.")
        if isinstance(twin, Adapted):
            return twin
        return Adapted(twin, classes=self.classes, task=self.task)

    def __repr__(self) -> str:
        return f"adapt({getattr(self.source, '__name__', None) or type(self.source).__name__})"


def adapt(
    predict: Any,
    learn: Callable[[Any, Any], Any] | None = None,
    *,
    predict_proba: Callable[[Any], Any] | None = None,
    classes: Any = None,
    task: Task = None,
    copy: Callable[[], Any] | None = None,
) -> Adapted:
    """Make any model usable in `certify`, `evaluate`, `holdout`, `Comparison` and experiments.

    Parameters
    ----------
    predict
        An object with ``predict(X)``, or a function from a batch to its predictions.
    learn
        The training step, called as ``learn(X, y)``. Without one the model is frozen. If it has a
        parameter ``classes`` or ``sample_weight``, it gets those too.
    predict_proba
        A function from a batch to a column for each class, or to the probability of the second of
        two. By default it is the object's own, if it has one.
    classes
        The classes of those columns; by default the object's ``classes_``, or 0, 1 and so on.
    task
        ``"classification"`` or ``"regression"``. By default the model or the loss tells.
    copy
        For snapshots: a function that returns a frozen copy, as anything that ``predict`` may be.
        By default an object is deep-copied; a function cannot be.

    Returns
    -------
    Adapted

    Examples
    --------
    >>> from riskcert import holdout
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> rule = adapt(lambda X: X[:, 0] > 0)
    >>> round(holdout(rule, X, X[:, 0] + 0.1 * X[:, 1] > 0).upper, 2)
    0.04
    """
    if isinstance(predict, type) or not callable(getattr(predict, "predict", predict)):
        raise TypeError(
            f"adapt takes an object with predict(X), or a function of a batch; got {predict!r}."
        )
    for name, given in {"learn": learn, "predict_proba": predict_proba, "copy": copy}.items():
        if given is not None and not callable(given):
            raise TypeError(f"{name} must be a function; got {given!r}.")
    if task not in (None, "classification", "regression"):
        raise ValueError(f'task must be "classification" or "regression"; got {task!r}.')
    return Adapted(predict, learn, predict_proba, classes, task, copy)
