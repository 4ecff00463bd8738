"""From what version 2 stored to version 3. A kind that is not listed has not changed."""

from collections.abc import Callable, Mapping
from typing import Any

MIGRATIONS: dict[str, Callable[[Mapping[str, Any]], dict[str, Any]]] = {}
