"""How a reader or a migration refuses saved data. The loader turns that into a clear error."""

from typing import Any


class Inconsistent(Exception):
    """Saved data contradicts itself."""


def require(condition: Any, what: str) -> None:
    """Within `opened`: refuse the data unless ``condition`` holds; ``what`` names the fault."""
    if not condition:
        raise Inconsistent(what)
