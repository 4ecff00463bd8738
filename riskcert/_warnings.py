"""The warnings that users may want to filter, or to turn into errors; and how to give one."""

import inspect
import warnings

# Calls pass through these on their way from the user's code.
_INNER = ("riskcert", "joblib", "sklearn", "tqdm")


def warn_at_call(message: str) -> None:
    """Warn at the user's own line, so that Python prints it once however many parts repeat it."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _INNER:
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)


class ReplayWarning(UserWarning):
    """Rows have come again, often enough to matter. The bound then rests on the new ones.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", ReplayWarning)  # a second epoch now raises
    """


class LogWarning(UserWarning):
    """A log could not be written as asked. Training goes on.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", LogWarning)
    """
