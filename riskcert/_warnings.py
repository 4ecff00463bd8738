"""The warnings that users may want to filter, or to turn into errors."""


class ReplayWarning(UserWarning):
    """Rows came round again, so scoring stopped and the certificate went back."""


class LogWarning(UserWarning):
    """A log could not be written as asked. Training goes on."""
