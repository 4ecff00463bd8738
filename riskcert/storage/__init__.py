"""Stored state: plain versioned data, and the one loader that every saved object goes through."""

from riskcert.storage.damage import require
from riskcert.storage.loader import VERSION, opened, seal

__all__ = ["VERSION", "opened", "require", "seal"]
