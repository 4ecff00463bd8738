"""Certifying predictions that any framework has logged: files, data frames and Dask."""

from riskcert.logged.api import certify_log
from riskcert.logged.summary import Summary

__all__ = ["Summary", "certify_log"]
