"""Fresh copies of river models that behave the same on every run."""

import copy
import inspect
import itertools
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from river import base, compose


def seeded_clone(model: Any, seed: int) -> Any:
    """An untrained copy of a river model, with every seed that was left at ``None`` set.

    Parameters
    ----------
    model
        Its steps, members, initialisers, drift detectors and other parts are seeded too.
    seed
        The first unset seed. The rest are drawn from it, so that two like parts still differ.

    Returns
    -------
    model

    Examples
    --------
    >>> from river import forest
    >>> seeded_clone(forest.ARFClassifier(), 7).seed
    7
    """
    source = random.Random(int(seed))
    drawn = (source.getrandbits(31) for _ in itertools.count())
    return _rebuilt(model, itertools.chain([int(seed)], drawn))


def _rebuilt(part: Any, seeds: Iterator[int]) -> Any:
    if isinstance(part, compose.Pipeline):
        return type(part)(*_rebuilt(list(part.steps.items()), seeds))
    if isinstance(part, compose.TransformerUnion):
        return type(part)(*_rebuilt(list(part.transformers.items()), seeds))
    if isinstance(part, base.Base):
        return _constructed(part, seeds)
    if type(part) in (list, tuple):
        return type(part)(_rebuilt(item, seeds) for item in part)
    if type(part) is dict:
        return {key: _rebuilt(item, seeds) for key, item in part.items()}
    if hasattr(part, "get_params") and not isinstance(part, type):  # within river.compat
        from riskcert.sklearn import incremental

        return incremental.seeded_clone(part, np.random.RandomState(next(seeds)))
    return copy.deepcopy(part)


def _constructed(part: Any, seeds: Iterator[int]) -> Any:
    """Made anew from its parameters. Some parts' ``clone`` draws a seed of its own instead."""
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for name, parameter in inspect.signature(type(part)).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional = list(getattr(part, name, ()))
        elif parameter.kind is parameter.VAR_KEYWORD:
            named |= getattr(part, name, {})
        else:
            named[name] = getattr(part, name)
    if named.get("seed", 0) is None:
        named["seed"] = next(seeds)
    return type(part)(*_rebuilt(positional, seeds), **_rebuilt(named, seeds))
