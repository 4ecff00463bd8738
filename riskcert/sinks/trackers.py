"""The destinations that are sent records: functions, loggers and experiment trackers."""

import logging
import math
import os
import re
from collections.abc import Callable
from typing import Any

from riskcert._extras import require_extra
from riskcert.sinks.calls import CallWriter, LoggerWriter
from riskcert.sinks.mlflow_writer import MlflowWriter
from riskcert.sinks.sink import Sink, Start, Writer
from riskcert.sinks.tensorboard_writer import TensorBoardWriter

_PREFIX = re.compile(r"(\w[\w.-]*/)*(\w[\w.-]*)?")
_LONGEST_PREFIX = 60


def _checked_prefix(prefix: str) -> str:
    if not (
        isinstance(prefix, str) and len(prefix) <= _LONGEST_PREFIX and _PREFIX.fullmatch(prefix)
    ):
        raise ValueError(
            f'A prefix is a name such as "tree" or "eu/tree", of up to {_LONGEST_PREFIX} letters, '
            f'digits, "_", "-" and "."; got {prefix!r}.'
        )
    return f"{prefix}/" if prefix[-1:].isalnum() else prefix


def _checked_timeout(timeout: float) -> float:
    if not (isinstance(timeout, int | float) and 0 <= timeout < math.inf):
        raise ValueError(f"timeout is a finite number of seconds, 0 or more; got {timeout!r}.")
    return float(timeout)


class CallableSink(Sink):
    kind = "callable"
    saved = ("function",)

    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self.function = function

    def open(self, source: Any, start: Start) -> Writer:
        return CallWriter(self.function, repr(self))

    def __repr__(self) -> str:
        # Not its repr: that of a list's append holds the whole list.
        return getattr(self.function, "__qualname__", type(self.function).__name__)


class LoggerSink(Sink):
    kind = "logger"
    saved = ("logger",)

    def __init__(self, logger: logging.Logger | logging.LoggerAdapter[Any]) -> None:
        self.logger = logger

    def open(self, source: Any, start: Start) -> Writer:
        return LoggerWriter(self.logger)

    def __repr__(self) -> str:
        return repr(self.logger)


class MlflowSink(Sink):
    """An MLflow run as a log destination, for when the run alone does not say enough.

    Parameters
    ----------
    run
        The run, or its id.
    tracking_uri
        Its store; by default the active one.
    prefix
        Goes before every name, so that several monitors can share the run.
    timeout
        The most seconds that ``flush`` and the end of the program wait for queued records.

    Attributes
    ----------
    run_id, tracking_uri, prefix, timeout

    Examples
    --------
    >>> MlflowSink("3f2a", tracking_uri="sqlite:///runs.db", prefix="tree").prefix
    'tree/'
    """

    kind = "mlflow"
    saved = ("run_id", "tracking_uri", "prefix", "timeout")

    def __init__(
        self, run: Any, *, tracking_uri: str | None = None, prefix: str = "", timeout: float = 10
    ) -> None:
        self.prefix = _checked_prefix(prefix)
        self.timeout = _checked_timeout(timeout)
        self.run_id = run if isinstance(run, str) else run.info.run_id
        mlflow = require_extra("mlflow", "mlflow")
        self.tracking_uri = str(tracking_uri or mlflow.get_tracking_uri())

    def open(self, source: Any, start: Start) -> Writer:
        return MlflowWriter(self.tracking_uri, self.run_id, self.prefix, self.timeout, start)

    def __repr__(self) -> str:
        return f"MLflow run {self.run_id}"


class TensorBoardSink(Sink):
    """A TensorBoard writer as a log destination, for when the writer alone does not say enough.

    Parameters
    ----------
    writer
        Anything with ``add_scalar``, such as tensorboardX's or PyTorch's writer.
    prefix, timeout
        As for `MlflowSink`.

    Attributes
    ----------
    writer, folder, prefix, timeout

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from tensorboardX import SummaryWriter
    >>> with TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
    ...     TensorBoardSink(writer, prefix="tree").prefix
    'tree/'
    """

    kind = "tensorboard"
    saved = ("writer_class", "folder", "prefix", "timeout")
    writer: Any = None  # a pickle leaves it behind

    def __init__(self, writer: Any, *, prefix: str = "", timeout: float = 10) -> None:
        self.prefix = _checked_prefix(prefix)
        self.timeout = _checked_timeout(timeout)
        folder = getattr(writer, "logdir", None) or getattr(writer, "log_dir", None)
        self.writer = writer
        self.writer_class = type(writer)
        self.folder = os.fspath(folder) if folder else None

    def open(self, source: Any, start: Start) -> Writer:
        return TensorBoardWriter(
            self.writer, self.writer_class, self.folder, self.prefix, self.timeout, start
        )

    def settings(self) -> dict[str, Any]:
        if self.folder is None:
            raise TypeError("this writer does not tell its folder")
        return super().settings()

    def __repr__(self) -> str:
        return f"TensorBoard writer on {self.folder}"
