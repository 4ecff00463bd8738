"""Certifying predictions that any framework has logged: files, data frames and Dask.

A `plan` says what each column means. `decoding` checks the cells, `joining` brings in labels and
sorts, `rows` makes `Observations`, and `feeding` adds them to results. `job` runs those steps on
one log, and `partitions` on each partition of a Dask frame.
"""

from riskcert.logged.api import certify_log
from riskcert.logged.summary import Summary

__all__ = ["Summary", "certify_log"]
