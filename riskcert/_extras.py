"""Importing what only an extra installs."""

from importlib import import_module
from typing import Any


def require_extra(module: str, extra: str) -> Any:
    """The module, or an ``ImportError`` with the command that installs it.

    Parameters
    ----------
    module
        What to import, such as ``"prometheus_client.core"``.
    extra
        The extra of riskcert that brings it.

    Returns
    -------
    module

    Examples
    --------
    >>> require_extra("no_such_module", "example")
    Traceback (most recent call last):
    ImportError: This needs no_such_module (No module named 'no_such_module'). Install it with: \
pip install ".[example]"
    """
    try:
        return import_module(module)
    except ImportError as error:
        message = f'This needs {module} ({error}). Install it with: pip install ".[{extra}]"'
        raise ImportError(message, name=module) from error
