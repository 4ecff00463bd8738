"""The replay guard: marks each row as a first visit or a repeat. docs/replay.md has the rule."""

from riskcert.scoring.guard.guard import ReplayGuard

__all__ = ["ReplayGuard"]
