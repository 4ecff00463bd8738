"""The replay guard: marks each row as a first visit or a repeat. docs/replay.md has the rule."""

from riskcert.stream.guard import lineage
from riskcert.stream.guard.guard import ReplayGuard
from riskcert.stream.guard.vouching import Inquiry, vouched_rows

__all__ = ["Inquiry", "ReplayGuard", "lineage", "vouched_rows"]
