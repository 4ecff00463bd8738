"""Streaming CSV, TSV, JSON Lines and Parquet files, gzipped or not, as people really save them."""

from riskcert.tables.cells import Chunk
from riskcert.tables.reader import read_table

__all__ = ["Chunk", "read_table"]
