"""Messages that name an option as their reader would type it.

A message is a template in which ``{time_format}`` or ``{classes_as:text}`` stands for an option.
It reads ``classes_as="text"`` in Python, and ``--classes-as text`` under `in_shell`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_IN_SHELL = ContextVar("in_shell", default=False)

# The options that differ by more than their punctuation.
_SHELL = {
    "loss_range": "--range LOW HIGH",
    "tolerance": "--alarm",
    "cap": "--cap 10",
}
_PYTHON = {
    "frozen": "frozen=True",
    "not_in_time_order": "in_time_order=False",
    "cap": "loss=riskcert.losses.Absolute(cap=10)",
    "lower_is_better": "lower_is_better=True",
}


@contextmanager
def in_shell() -> Iterator[None]:
    """While this lasts, messages are for a user of the command line."""
    token = _IN_SHELL.set(True)
    try:
        yield
    finally:
        _IN_SHELL.reset(token)


@dataclass
class _Option:
    name: str

    def __format__(self, value: str) -> str:
        if _IN_SHELL.get():
            flag = _SHELL.get(self.name, "--" + self.name.replace("_", "-"))
            return f"{flag} {value}".strip()
        if value:
            return f'{self.name}="{value}"'
        return _PYTHON.get(self.name, f"{self.name}=")


class _Fields(dict[str, Any]):
    def __missing__(self, name: str) -> _Option:
        return _Option(name)


def worded(template: str, **values: Any) -> str:
    """The message, with ``values`` filled in and an option for each other field.

    A user's own text goes in ``values``, never in the template, so that it stays as it is.

    Examples
    --------
    >>> worded("{found!r} is unclear; pass {classes_as:text}.", found="1.0")
    '\\'1.0\\' is unclear; pass classes_as="text".'
    >>> with in_shell():
    ...     worded("Pass {classes_as:text}.")
    'Pass --classes-as text.'
    """
    return template.format_map(_Fields(values))
