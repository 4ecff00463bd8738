"""The ``log=`` option, in a form that can be copied and pickled."""

import logging
import os
import pickle
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from riskcert._warnings import LogWarning
from riskcert.monitor.logs.files import SUFFIXES, FileSink, is_taken
from riskcert.monitor.logs.sink import Sink
from riskcert.monitor.logs.trackers import CallableSink, LoggerSink, MlflowSink, TensorBoardSink


def _recognise(target: Any) -> Path | Sink:
    if isinstance(target, Sink):
        return target
    if isinstance(target, str | os.PathLike):
        # Absolute, so that a later change of folder does not move the log.
        path = Path(target).expanduser().absolute()
        if path.suffix.lower() not in SUFFIXES:
            raise ValueError(f"A log file's name must end in .csv or .jsonl; got {str(target)!r}.")
        return path
    if isinstance(target, logging.Logger | logging.LoggerAdapter):
        return LoggerSink(target)
    if hasattr(target, "add_scalar"):
        return TensorBoardSink(target)
    if hasattr(getattr(target, "info", None), "run_id"):
        return MlflowSink(target)
    if callable(target):
        return CallableSink(target)
    raise TypeError(
        "log= takes a .csv or .jsonl path, a logging.Logger, a callable, an MLflow run, a "
        f"TensorBoard writer, or a list of them; got {target!r}."
    )


class Destinations:
    """Where rows go. Copies share the destinations; a pickle keeps those that can be pickled."""

    def __init__(self, targets: Sequence[Path | Sink], is_copy: bool = False) -> None:
        self.targets, self._is_copy = list(targets), is_copy

    @classmethod
    def of(cls, log: Any) -> "Destinations":
        if isinstance(log, cls):
            return log
        targets = [] if log is None else log if isinstance(log, list | tuple) else [log]
        return cls(list(dict.fromkeys(map(_recognise, targets))))

    @classmethod
    def checked(cls, log: Any) -> "Destinations":
        """`of`, refusing a file that the user has just named and that already holds something."""
        destinations = cls.of(log)
        for target in () if log is destinations else destinations.targets:
            if isinstance(target, Path) and is_taken(target):
                raise FileExistsError(
                    f"{target} already exists, and a log never overwrites a file. Choose another "
                    "name, remove the file, or resume the saved run that wrote it."
                )
        return destinations

    def sinks(self, n: int, marks: Sequence[Mapping[str, Any]]) -> list[Sink]:
        # A deep copy lives beside its original, so it must not take over the same files.
        marks = () if self._is_copy else marks
        return [FileSink(t, n, marks) if isinstance(t, Path) else t for t in self.targets]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Destinations":
        return Destinations(self.targets, is_copy=True)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = []
        for target in self.targets:
            try:
                pickle.dumps(target)
                kept.append(target)
            except Exception as error:
                message = f"The log {target!r} is left out of the pickle: {error}"
                warnings.warn(message, LogWarning, stacklevel=2)
        return Destinations, (kept,)

    def __repr__(self) -> str:
        return repr([str(target) for target in self.targets])
