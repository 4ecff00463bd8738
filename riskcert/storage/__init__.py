"""Stored state: plain versioned data, and the one loader that every saved object goes through."""

from riskcert.storage.loader import VERSION, opened, require, seal

__all__ = ["VERSION", "opened", "require", "seal"]
