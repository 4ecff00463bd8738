"""Finding a column by the name that the user typed."""

import difflib
import functools
import re
import unicodedata
from collections.abc import Sequence

from riskcert._wording import worded
from riskcert.tables.request import MAX_COLUMNS

UNNAMED = ""
"""Asks for the label of a format that has one but gives it no name."""

_SHOWN = 12  # names in a message


def composed(text: str) -> str:
    """One form for what looks the same: macOS writes accents apart, and pages no-break spaces."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")


@functools.lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """The name without its letter case and spacing."""
    return " ".join(composed(name).casefold().replace("_", " ").split())


def _listed(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names[:_SHOWN]]
    if len(names) > _SHOWN:
        shown.append("...")
    return ", ".join(shown) or "none"


def _absent(wanted: str, names: Sequence[str]) -> ValueError:
    hint = ""
    if names and all(name.strip("+-.,0123456789eE") == "" for name in names):
        hint = " The file needs a header line."
    elif close := difflib.get_close_matches(wanted, names, n=1):
        hint = f" Did you mean {close[0]!r}?"
    return ValueError(f"There is no column {wanted!r}. The columns are {_listed(names)}.{hint}")


def find_column(wanted: str, names: Sequence[str]) -> int:
    """The position of ``wanted``. Letter case and spacing count only if they must."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"The table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    if wanted == UNNAMED:
        message = "Name the column to predict, with {target:COLUMN}: one of {names}."
        raise ValueError(worded(message, names=_listed(names)))
    found = [at for at, name in enumerate(names) if name == wanted]
    if not found:
        found = [at for at, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if not found:
        raise _absent(wanted, names)
    if len(found) > 1:
        places = " and ".join(str(at + 1) for at in found)
        raise ValueError(f"Columns {places} are both named {wanted!r}; rename one.")
    return found[0]


def choose_columns(wanted: Sequence[str], names: Sequence[str], others: bool) -> dict[str, int]:
    """The position of each wanted column and, with ``others``, of the rest under unique names."""
    keep = {name: find_column(name, names) for name in wanted}
    if not others:
        return keep
    taken = set(keep.values())
    for place, name in enumerate(names):
        if place not in taken:
            is_usable = name and name not in keep
            keep[name if is_usable else f"column {place + 1}"] = place
    return keep


def header_merit(cells: Sequence[str], wanted: Sequence[str]) -> tuple[int, int]:
    """How much a line looks like the header: the wanted columns that it names, and its width."""
    cells = [cell for cell in cells if cell]
    matches = set(map(plain_name, wanted)).intersection(map(plain_name, cells))
    if matches:
        return len(matches), len(cells)
    words = [cell for cell in cells if not re.fullmatch(r"[\d.,eE+-]*\d", cell)]
    return 0, len(words)
