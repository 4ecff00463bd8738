"""The features that say which segment and which group a row is in."""

from collections.abc import Callable
from typing import Any

from riskcert.results.raw import is_missing
from riskcert.scorecard import MISSING
from riskcert.stream.fingerprints import label_key


def segments(feature: Callable[[Any], list[Any]], by: Any) -> list[Any]:
    """Each row's segment: a feature or, with a list for ``by``, a tuple of several."""
    if not isinstance(by, list):
        found = feature(by)
        return [MISSING if segment is None else segment for segment in found]
    if len(by) == 1:
        return segments(feature, by[0])
    columns = [[MISSING if is_missing(value) else value for value in feature(each)] for each in by]
    return list(zip(*columns, strict=True))


def group_keys(groups: list[Any]) -> list[int]:
    if any(map(is_missing, groups)):
        raise ValueError("A row's group is missing; every row needs one.")
    return list(map(label_key, groups))
