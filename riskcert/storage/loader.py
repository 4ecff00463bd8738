"""Stamping saved data with its format, and checking and migrating it on the way back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

VERSION = 2


class _Inconsistent(Exception):
    """Saved data contradicts itself."""


def seal(kind: str, data: Mapping[str, Any]) -> dict[str, Any]:
    """``data`` with the name and the version of its format."""
    return {"format": f"riskcert.{kind}", "version": VERSION, **data}


def require(condition: Any, what: str) -> None:
    """Within `opened`: refuse the data unless ``condition`` holds; ``what`` names the fault."""
    if not condition:
        raise _Inconsistent(what)


@contextmanager
def opened(kind: str, saved: Any) -> Iterator[Mapping[str, Any]]:
    """``saved`` in today's format. A fault met while reading it becomes a ``ValueError``."""
    if not isinstance(saved, Mapping) or saved.get("format") != f"riskcert.{kind}":
        raise ValueError(f"This is not a saved {kind}; expected the result of to_dict().")
    if saved.get("version") != VERSION:
        raise ValueError(
            f"This {kind} was saved in format version {saved.get('version')!r}; this riskcert "
            f"reads up to {VERSION}. Upgrade riskcert."
        )
    try:
        yield saved
    except _Inconsistent as error:
        raise ValueError(f"This saved {kind} is damaged: {error}.") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"This saved {kind} is damaged or incomplete: {error!r}.") from error
