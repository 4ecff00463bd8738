"""``with model.unscored():``, which applies to the thread or task that is inside it.

A task inherits its creator's context, and may outlive the block. So a block is an object that is
closed on leaving, for all who have inherited it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class _Block:
    owner: int | None
    """The id of the wrapper, while the block is open."""


OPEN_BLOCKS: ContextVar[tuple[_Block, ...]] = ContextVar("unscored", default=())


def is_unscored(owner: int) -> bool:
    return any(block.owner == owner for block in OPEN_BLOCKS.get())


@contextmanager
def unscored(owner: int) -> Iterator[None]:
    block = _Block(owner)
    before = OPEN_BLOCKS.get()
    try:
        OPEN_BLOCKS.set((*before, block))
        yield
    finally:
        block.owner = None
        OPEN_BLOCKS.set(before)
