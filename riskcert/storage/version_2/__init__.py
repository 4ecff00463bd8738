"""From what version 2 stored to version 3. A kind that is not listed has not changed."""

from collections.abc import Callable, Mapping
from typing import Any

from riskcert.storage.version_2 import monitors

MIGRATIONS: dict[str, Callable[[Mapping[str, Any]], dict[str, Any]]] = {
    "monitor": monitors.monitor,
    "gate": monitors.gate,
}
