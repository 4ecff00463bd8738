"""The features that say which row this is: its id, segment, group and time."""

from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np

from riskcert._time import seconds
from riskcert.results.raw import is_missing
from riskcert.scorecard import MISSING
from riskcert.stream.fingerprints import label_key

_EARLIEST = seconds(date(2, 1, 1))
_LATEST = seconds(date(9999, 1, 1))


def segments(feature: Callable[[Any], list[Any]], by: Any) -> list[Any]:
    """Each row's segment: a feature or, with a list for ``by``, a tuple of several."""
    if not isinstance(by, list):
        return _usable([MISSING if segment is None else segment for segment in feature(by)])
    if len(by) == 1:
        return segments(feature, by[0])
    columns = [[MISSING if is_missing(value) else value for value in feature(each)] for each in by]
    return _usable(list(zip(*columns, strict=True)))


def _usable(found: list[Any]) -> list[Any]:
    try:
        hash(tuple(found))
    except TypeError as error:
        raise ValueError(
            f"by= must give each row one plain value as its segment ({error})."
        ) from None
    return found


def times(moments: list[Any]) -> list[float]:
    """Each row's time in seconds. A placeholder such as 9999-12-31 is not one."""
    found = list(map(seconds, moments))
    if not _EARLIEST <= min(found, default=0) <= max(found, default=0) < _LATEST:
        raise ValueError("A row's time must lie in the years 2 to 9998.")
    return found


def listed_ids(ids: Any) -> list[Any]:
    """A column of ids as Python's own values, which are the same however they were passed."""
    if isinstance(ids, str) or not np.iterable(ids) or len(getattr(ids, "shape", ())) > 1:
        raise ValueError("row_ids= takes a column, with one id for each row.")
    return ids.tolist() if hasattr(ids, "tolist") else list(ids)


def group_keys(groups: list[Any]) -> list[int]:
    if any(map(is_missing, groups)):
        raise ValueError("A row's group is missing; every row needs one.")
    return list(map(label_key, groups))
