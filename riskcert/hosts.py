"""`certify`, which finds the wrapper for a model of any host."""

from importlib import import_module
from types import ModuleType
from typing import Any

from riskcert.sinks import Destinations
from riskcert.stream.options import Options, check_names, takes


def host_of(model: Any) -> str:
    """``"river"``, ``"sklearn"`` or ``"adapters"``, found without importing any."""
    if isinstance(model, type):
        raise TypeError(f"Pass a model, not its class: {model.__name__}().")
    modules = [kind.__module__.split(".") for kind in type(model).__mro__]
    packages = {parts[0] for parts in modules}
    if ["riskcert", "adapters"] in (parts[:2] for parts in modules):
        return "adapters"
    # river's wrappers for scikit-learn belong to both, and have the methods of one.
    if "sklearn" in packages and not hasattr(model, "learn_one"):
        return "sklearn"
    is_dataset = any(parts[:2] == ["river", "datasets"] for parts in modules)
    if "river" in packages and not is_dataset:
        return "river"
    if is_dataset or isinstance(model, list | tuple):
        raise TypeError("Expected a model but got data; evaluate takes the stream first.")
    raise TypeError(
        f"{type(model).__name__} is not a river or scikit-learn estimator. Pass it, or a function "
        "that predicts a batch, through riskcert.adapt."
    )


def host(model: Any) -> ModuleType:
    """The package with this model's ``wrap`` and ``adapter_for``."""
    return import_module(f"riskcert.{host_of(model)}")


def as_learner(model: Any) -> Any:
    """The model or, if it is a fitted estimator that cannot go on learning, its frozen form."""
    if host_of(model) == "sklearn":
        from riskcert.adapters import adapt
        from riskcert.sklearn.incremental import is_classifier, is_frozen

        if is_frozen(model):
            return adapt(model, task="classification" if is_classifier(model) else "regression")
    return model


@takes(Options)
def certify(model: Any, *args: Any, **options: Any) -> Any:
    """Wrap a learner so that each row is scored before it is learned.

    Parameters
    ----------
    model
        A river classifier, regressor or forecaster; a scikit-learn estimator with ``partial_fit``;
        a pipeline that ends in one of these; or anything that `adapt` has returned.
    loss, delta, **options
        The `Options`.

    Returns
    -------
    wrapper
        It is used like the model, and has a ``monitor`` and, with ``metrics=``, a ``scorecard``.

    Examples
    --------
    >>> from river import datasets, tree
    >>> model = certify(tree.HoeffdingTreeClassifier(), metrics=["recall"])
    >>> for x, y in datasets.Phishing():
    ...     model.learn_one(x, y)
    >>> round(model.monitor.upper, 2), round(model.scorecard["recall"].lower, 1)
    (0.15, 0.8)
    """
    package = host(model)
    check_names(options, "certify")
    positional = dict(zip(("loss", "delta"), args, strict=False))
    if len(args) > len(positional):
        raise TypeError("certify takes a model, a loss and delta; give other options by name.")
    for name in positional.keys() & options.keys():
        raise TypeError(f"certify was given {name} both by position and by name.")
    options |= positional
    Options(**options)
    if options.get("log") is not None:
        options["log"] = Destinations.checked(options["log"])
    return package.wrap(model, options)
