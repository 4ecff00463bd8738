"""Certifying predictions that any framework has logged: files, data frames and Dask."""

from riskcert.logged.job import certify_log

__all__ = ["certify_log"]
