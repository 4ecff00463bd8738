"""Dates and times as POSIX seconds, which is how every part of riskcert holds them."""

from datetime import UTC, date, datetime
from typing import Any

import numpy as np

_EPOCH = np.datetime64(0, "us")
_SECOND = np.timedelta64(1, "s")


def seconds(moment: Any) -> Any:
    """A moment as a float, or a column of moments as an array.

    A date, and a time with no zone, are read as UTC, so that workers agree wherever they run. A
    float is taken to be in seconds already.
    """
    if isinstance(moment, float) and moment == moment:
        return moment
    if isinstance(moment, datetime) and moment == moment:  # pandas' NaT is a datetime
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if type(moment) is date:
        return datetime(moment.year, moment.month, moment.day, tzinfo=UTC).timestamp()
    values = np.asarray(moment)
    if values.dtype.kind == "M" and not np.isnat(values).any():
        return (values - _EPOCH) / _SECOND
    if values.dtype.kind == "f" and not np.isnan(values).any():
        return values.astype(float)
    if values.ndim == 1:
        return np.array([seconds(each) for each in values], float)
    raise ValueError(f"A row's time must be a date or a datetime; got {moment!r}.")
