"""Stamping saved data with its format, and checking and migrating it on the way back."""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from riskcert.storage.damage import Inconsistent

VERSION = 3


def seal(kind: str, data: Mapping[str, Any]) -> dict[str, Any]:
    """``data`` with the name and the version of its format."""
    return {"format": f"riskcert.{kind}", "version": VERSION, **data}


@contextmanager
def opened(kind: str, saved: Any, *, pickled: bool = False) -> Iterator[Mapping[str, Any]]:
    """``saved`` in today's format. A fault met while reading it becomes a ``ValueError``.

    If it was ``pickled``, it may be an object's bare attributes, as version 1 stored them.
    """
    is_sealed = isinstance(saved, Mapping) and "format" in saved
    if not (is_sealed and saved["format"] == f"riskcert.{kind}") and (is_sealed or not pickled):
        raise ValueError(f"This is not a saved {kind}; expected the result of to_dict().")
    version: Any = saved.get("version") if is_sealed else 1
    if version not in range(1, VERSION + 1):
        raise ValueError(
            f"This {kind} was saved in format version {version!r}; this riskcert reads up to "
            f"{VERSION}. Upgrade riskcert."
        )
    try:
        for earlier in range(version, VERSION):
            migrations = import_module(f"riskcert.storage.version_{earlier}").MIGRATIONS
            if kind in migrations:
                saved = migrations[kind](saved)
        yield saved
    except Inconsistent as error:
        raise ValueError(f"This saved {kind} is damaged: {error}.") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, zlib.error) as error:
        raise ValueError(f"This saved {kind} is damaged or incomplete: {error!r}.") from error
