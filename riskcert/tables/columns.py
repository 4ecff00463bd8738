"""Finding a column by the name that the user typed."""

import difflib
from collections.abc import Sequence

MAX_COLUMNS = 20_000
MAX_LINE = 1_000_000


def plain_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def find_column(wanted: str, names: Sequence[str]) -> int:
    """The position of ``wanted``. Letter case and spacing count only if they must."""
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"The table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    exact = [at for at, name in enumerate(names) if name == wanted]
    found = exact or [at for at, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if len(found) > 1:
        places = " and ".join(str(at + 1) for at in found)
        raise ValueError(f"Columns {places} are both named {wanted!r}; rename one.")
    if not found:
        shown = ", ".join(repr(name[:40]) for name in names[:12]) + ", ..." * (len(names) > 12)
        close = difflib.get_close_matches(wanted, names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        if all(name.strip("+-.,0123456789eE") == "" for name in names):
            hint = " The file needs a header line."
        raise ValueError(f"There is no column {wanted!r}. The columns are {shown}.{hint}")
    return found[0]


def too_long(line: int) -> ValueError:
    return ValueError(f"Line {line:,} is longer than the limit of {MAX_LINE:,} characters.")
