"""``with model.unscored():``, which applies to the thread or task that is inside it.

A task inherits its creator's context, and may outlive the block. So a block is an object that is
closed on leaving, for all who have inherited it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

EVERY_WRAPPER = 0  # no object has this id


@dataclass
class _Block:
    owner: int | None
    """The id of the wrapper, while the block is open."""
    listener: Callable[..., None] | None = None


OPEN_BLOCKS: ContextVar[tuple[_Block, ...]] = ContextVar("unscored", default=())


def is_unscored(owner: int) -> bool:
    return any(block.owner in (owner, EVERY_WRAPPER) for block in OPEN_BLOCKS.get())


def announce(*prediction: Any) -> None:
    """Tell the open blocks' listeners of a prediction that is not scored."""
    for block in OPEN_BLOCKS.get():
        if block.listener is not None and block.owner is not None:
            block.listener(*prediction)


@contextmanager
def unscored(owner: int, listener: Callable[..., None] | None = None) -> Iterator[None]:
    block = _Block(owner, listener)
    before = OPEN_BLOCKS.get()
    try:
        OPEN_BLOCKS.set((*before, block))
        yield
    finally:
        block.owner = None
        OPEN_BLOCKS.set(before)
