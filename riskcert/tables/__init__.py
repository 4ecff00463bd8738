"""Streaming tables from files and data frames, as people really save them.

`files` finds the files, and `reader` hands each to the module for its format. Every format gives
`Chunk`s of raw cells, which `cells`, `classes`, `keys` and `times` turn into values. A row is read
or refused with its place; none is skipped.
"""

from riskcert.tables.cells import Chunk
from riskcert.tables.classes import Classes
from riskcert.tables.files import File, find_files
from riskcert.tables.reader import read_files, read_table

__all__ = ["Chunk", "Classes", "File", "find_files", "read_files", "read_table"]
