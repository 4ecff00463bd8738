"""Finding a column by the name that the user typed."""

import difflib
import re
from collections.abc import Sequence

MAX_COLUMNS = 20_000
MAX_LINE = 1_000_000
HEAD = 50  # lines searched for the header
UNNAMED = ""
"""Asks for the label of a format that has one but gives it no name."""


def plain_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def find_column(wanted: str, names: Sequence[str]) -> int:
    """The position of ``wanted``. Letter case and spacing count only if they must."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"The table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    exact = [at for at, name in enumerate(names) if name == wanted]
    found = exact or [at for at, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    shown = ", ".join(repr(name[:40]) for name in names[:12]) + ", ..." * (len(names) > 12)
    if wanted == UNNAMED:
        raise ValueError(f"Name the column to predict, with --target COLUMN: one of {shown}.")
    if len(found) > 1:
        places = " and ".join(str(at + 1) for at in found)
        raise ValueError(f"Columns {places} are both named {wanted!r}; rename one.")
    if not found:
        close = difflib.get_close_matches(wanted, names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        if all(name.strip("+-.,0123456789eE") == "" for name in names):
            hint = " The file needs a header line."
        raise ValueError(f"There is no column {wanted!r}. The columns are {shown}.{hint}")
    return found[0]


def choose_columns(wanted: Sequence[str], names: Sequence[str], others: bool) -> dict[str, int]:
    """The position of each wanted column and, with ``others``, of the rest under unique names."""
    keep = {name: find_column(name, names) for name in wanted}
    for place in sorted(set(range(len(names) if others else 0)) - set(keep.values())):
        name = names[place]
        keep[name if name and name not in keep else f"column {place + 1}"] = place
    return keep


def header_merit(cells: Sequence[str], wanted: Sequence[str]) -> tuple[int, int]:
    """How much a line looks like the header: the wanted columns that it names, and its width."""
    cells = [cell for cell in cells if cell]
    words = [cell for cell in cells if not re.fullmatch(r"[\d.,eE+-]*\d", cell)]
    matches = len(set(map(plain_name, wanted)).intersection(map(plain_name, cells)))
    return matches, len(cells if matches else words)


def too_long(line: int) -> ValueError:
    return ValueError(f"Line {line:,} is longer than the limit of {MAX_LINE:,} characters.")


def is_summary(first_cell: str) -> bool:
    """Whether a row is headed as spreadsheets head their totals."""
    return bool(re.fullmatch(r"(?i)(grand )?(totals?|sum|mean|average):?", first_cell))


def summary_row(line: int, first_cell: str) -> ValueError:
    return ValueError(
        f"Line {line:,} starts with {first_cell!r} and looks like a summary of the rows above. "
        "Remove it or, if it is data, put another column first."
    )
