"""The warnings that users may want to filter, or to turn into errors."""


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
