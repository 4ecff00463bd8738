"""Streaming tables from files and data frames, as people really save them."""

from riskcert.tables.cells import Chunk
from riskcert.tables.classes import Classes
from riskcert.tables.files import File, find_files
from riskcert.tables.reader import read_files, read_table

__all__ = ["Chunk", "Classes", "File", "find_files", "read_files", "read_table"]
