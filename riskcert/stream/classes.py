"""The classes that a wrapper's scorecard lists, if the user has named none."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert.results.raw import is_missing
from riskcert.scorecard import Scorecard
from riskcert.stream import assembly
from riskcert.stream.options import Options


def needs_classes(given: Mapping[str, Any]) -> bool:
    """Whether a classifier with these options has a metric by class, and no list of them."""
    if given.get("metrics") is None or given.get("classes") is not None:
        return False
    options = Options(
        given.get("loss"), loss_range=given.get("loss_range"), metrics=given["metrics"]
    )
    chosen = assembly.metrics_for(options, assembly.loss_for(options, is_classifier=True))
    return Scorecard(chosen, frozen=True).settings.names_classes


def distinct(labels: Any) -> NDArray[Any]:
    """Those that occur, sorted. A missing one is left for scoring to refuse by its row."""
    return np.unique([y for y in set(np.ravel(labels).tolist()) if not is_missing(y)])


def listed(*groups: Any) -> list[Any] | None:
    """All of these labels; of 0 and 1, both, even if only one has come."""
    found = [np.ravel(group).tolist() for group in groups if group is not None]
    labels = dict.fromkeys(label for group in found for label in group)
    if len(labels) == 1 and labels.keys() <= {0, 1}:
        return [kind(value) for kind in map(type, labels) for value in (0, 1)]
    return list(labels) if len(labels) > 1 else None


def with_labels(known: Any, labels: Any, positive: Any) -> list[Any] | None:
    """A model's ``known`` classes and the data's. Without those, ``positive`` needs no list."""
    return None if known is None and positive is not None else listed(known, labels)
