"""From cells to times that sort exactly.

A float cannot tell apart the nanoseconds of today's dates, so a time is a decimal: the column's own
number, or for a date the seconds since 1970.
"""

import re
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from riskcert._wording import worded
from riskcert.tables.arrays import as_text, is_text, present, unpacked
from riskcert.tables.cells import Chunk

TIME = pa.decimal128(38, 12)
NUMBERS = "numbers"
LOCAL = "dates without a time zone"
ZONED = "dates with a time zone"

_LARGEST = 1e25
_FITS = r"^-?\d{1,25}(\.\d{1,12})?$"  # in a TIME, with no rounding
_DATES = -6.2e10, 2.53e11  # in seconds: the years that can be shown, where logs have 9999 too
_TICKS = {"s": "1", "ms": "1e-3", "us": "1e-6", "ns": "1e-9"}  # in seconds
_UNIVERSAL = {"UTC", "GMT", "UT", "Z"}
# What each directive of strptime takes up, as far as is needed to find the next.
_SPANS = {
    "%f": r"\d{1,9}",
    "%Z": r"[A-Za-z][A-Za-z_/]*",
    "%Y": r"\d{4}",
    **dict.fromkeys(("%y", "%m", "%d", "%H", "%I", "%M", "%S"), r"\d{1,2}"),
}


class Times(NamedTuple):
    values: Any
    """An array of `TIME`."""
    kinds: set[str]
    """In words. Times of different kinds have no order."""


def _seconds(ticks: Any, unit: str) -> Any:
    whole = pc.cast(pc.cast(ticks, pa.int64()), pa.decimal128(19, 0))
    return pc.cast(pc.multiply(whole, Decimal(_TICKS[unit])), TIME)


def _of_moments(moments: Any) -> Times:
    kind = LOCAL if moments.type.tz is None else ZONED
    return Times(_seconds(moments, moments.type.unit), {kind})


def _of_numbers(chunk: Chunk, name: str, column: Any) -> Times:
    numbers = chunk.numbers(name)
    chunk.require(name, np.abs(numbers) < _LARGEST, "is too large to be a time")
    if pa.types.is_integer(column.type):
        return Times(pc.cast(column, TIME), {NUMBERS})
    rounded = pc.cast(pa.array(numbers), TIME)
    if pa.types.is_floating(column.type):
        return Times(rounded, {NUMBERS})
    texts = pc.utf8_trim_whitespace(as_text(column))
    exact = pc.cast(pc.if_else(pc.match_substring_regex(texts, _FITS), texts, None), TIME)
    # Beside decimal commas, 1.234 is a thousand and more.
    agrees = np.isclose(pc.cast(exact, pa.float64()).to_numpy(zero_copy_only=False), numbers)
    return Times(pc.if_else(agrees, exact, rounded), {NUMBERS})


def _pattern(piece: str) -> str:
    """What a piece of a format matches."""
    pattern = ""
    for part in re.findall(r"%.|.", piece):
        if part.startswith("%"):
            pattern += _SPANS.get(part, ".+?")
        else:
            pattern += r"\s*" if part.isspace() else re.escape(part)
    return pattern


def _cut_out(texts: Any, form: str, directive: str) -> tuple[Any, str, Any]:
    """The texts and the format without ``directive``, and what it stood for in each text."""
    before, _, after = form.partition(directive)
    pattern = f"^(?P<a>{_pattern(before)})(?P<b>{_SPANS[directive]})(?P<c>{_pattern(after)})$"
    start, found, end = pc.extract_regex(texts, pattern).flatten()
    return pc.binary_join_element_wise(start, end, "|"), f"{before}|{after}", found


def _by_format(chunk: Chunk, name: str, texts: Any, form: str) -> Times:
    """Arrow's strptime refuses %f and ignores %Z, so those two are read apart."""
    problem = worded("does not fit {time_format} {form!r}", form=form)
    zones = digits = None
    if "%Z" in form:
        texts, form, zones = _cut_out(texts, form, "%Z")
    if "%f" in form:
        texts, form, digits = _cut_out(texts, form, "%f")
    moments = pc.strptime(texts, form, "s", error_is_null=True)
    chunk.require(name, present(moments), problem)
    values, kinds = _of_moments(moments)
    if digits is not None:
        fraction = _seconds(pc.utf8_rpad(digits, 9, "0"), "ns")
        narrow = pa.decimal128(TIME.precision - 1, TIME.scale)  # a sum needs a digit to spare
        values = pc.add(pc.cast(values, narrow), pc.cast(fraction, narrow))
    if zones is not None and kinds == {LOCAL}:
        # A name does not fix an offset (CST and IST have three each), so each is a kind of its own.
        names = pc.unique(pc.utf8_upper(zones)).to_pylist()
        kinds = {ZONED if zone in _UNIVERSAL else f"dates in {zone}" for zone in names}
    return Times(values, kinds)


def _casts(texts: Any, kind: Any) -> bool:
    try:
        pc.cast(texts, kind)
    except pa.ArrowInvalid:
        return False
    return True


def _by_iso(chunk: Chunk, name: str, texts: Any) -> Times:
    kind = pa.timestamp("ns")
    if not _casts(texts[:1], kind):
        kind = pa.timestamp("ns", "UTC")
    if _casts(texts, kind):
        return _of_moments(pc.cast(texts, kind))
    row = next(at for at in range(len(texts)) if not _casts(texts[at : at + 1], kind))
    problem = (
        "is not a time. Give numbers, or dates such as 2025-01-31 14:05:00, all with a time zone "
        'or all without; or pass a {time_format} such as "%d/%m/%Y %H:%M"'
    )
    raise chunk.error(name, row, worded(problem))


def are_dates(kinds: set[str], form: str | None) -> bool:
    """A mere number could be in any unit, so it only sorts."""
    return NUMBERS not in kinds or form == "%s"


def require_dates(chunk: Chunk, name: str, kinds: set[str], form: str | None) -> None:
    if not are_dates(kinds, form):
        problem = "is a number, and a date is needed. For seconds since 1970, pass {time_format:%s}"
        raise chunk.error(name, 0, worded(problem))


def as_seconds(dates: Any) -> Any:
    """An array of `TIME` as floats."""
    return pc.cast(dates, pa.float64()).to_numpy(zero_copy_only=False).clip(*_DATES)


def read_times(chunk: Chunk, name: str, form: str | None) -> Times:
    """The column's times. ``form`` is for text that is neither numbers nor ISO 8601."""
    column = unpacked(chunk.columns[name])
    chunk.require(name, present(column), "is not a time")
    if pa.types.is_date(column.type):
        column = pc.cast(column, pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        return _of_moments(column)
    if is_text(column):
        texts = pc.utf8_trim_whitespace(column)
        if form:
            return _by_format(chunk, name, texts, form)
        first, _ = replace(chunk, columns={name: column[:1]}).parse(name)
        if not np.isfinite(first[0]):
            return _by_iso(chunk, name, texts)
    elif form and not form.startswith(("%Y", "%s")):  # those sort as their numbers do
        raise chunk.error(name, 0, worded("is a number, but {time_format} needs text"))
    return _of_numbers(chunk, name, column)
