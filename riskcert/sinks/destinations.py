"""The ``log=`` option, in a form that can be copied and pickled."""

import logging
import os
import pickle
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from riskcert._warnings import LogWarning
from riskcert.sinks.files import SUFFIXES, FileWriter, is_taken
from riskcert.sinks.prometheus import PrometheusSink
from riskcert.sinks.sink import Sink, Start, Writer
from riskcert.sinks.trackers import CallableSink, LoggerSink, MlflowSink, TensorBoardSink
from riskcert.storage import opened, seal

_SINKS: tuple[type[Sink], ...] = (
    CallableSink,
    LoggerSink,
    MlflowSink,
    PrometheusSink,
    TensorBoardSink,
)
_KINDS = {sink.kind: sink for sink in _SINKS}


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
    if hasattr(target, "register") and hasattr(target, "collect"):
        return PrometheusSink(target)
    if callable(target):
        return CallableSink(target)
    raise TypeError(
        "log= takes a .csv or .jsonl path, a logging.Logger, a callable, an MLflow run, a "
        f"TensorBoard writer, a Prometheus registry, or a list of them; got {target!r}."
    )


def restore(saved: Mapping[str, Any]) -> "Destinations":
    """The destinations that a pickle holds. Pickles name this function, so it stays here."""
    targets: list[Path | Sink] = []
    with opened("logs", saved) as data:
        for target in data["targets"]:
            if isinstance(target, str):
                targets.append(Path(target))
            else:
                sink = object.__new__(_KINDS[target["kind"]])
                sink.__setstate__(target)
                targets.append(sink)
    return Destinations(targets)


class Destinations:
    """Where records go. Copies share the destinations; a pickle keeps those that can be pickled.

    Parameters
    ----------
    targets
        Absolute paths and sinks. `of` makes them from what a user passes as ``log=``.
    is_copy
        Whether the run lives beside its original, and so must leave the original's logs alone.

    Attributes
    ----------
    targets

    Examples
    --------
    >>> [path.name for path in Destinations.of("run.csv").for_scorecard().targets]
    ['run.scorecard.csv']
    """

    def __init__(self, targets: Sequence[Path | Sink], is_copy: bool = False) -> None:
        self.targets = list(targets)
        self._is_copy = is_copy

    @classmethod
    def of(cls, log: Any) -> "Destinations":
        """From one destination or a list of them, in which ``None`` is none."""
        if isinstance(log, cls):
            return log
        targets = log if isinstance(log, list | tuple) else [log]
        return cls(list(dict.fromkeys(_recognise(t) for t in targets if t is not None)))

    @classmethod
    def checked(cls, log: Any) -> "Destinations":
        """`of`, refusing a file that the user has just named and that already holds something."""
        if isinstance(log, Destinations):
            return log
        destinations = cls.of(log)
        for target in destinations.targets:
            if isinstance(target, Path) and is_taken(target):
                raise FileExistsError(
                    f"{target} already exists, and a log never overwrites a file. Choose another "
                    "name, remove the file, or resume the saved run that wrote it."
                )
        return destinations

    def for_scorecard(self) -> "Destinations":
        """Those of a scorecard beside this monitor: a file of its own, and the rest shared."""
        targets = [
            target.with_stem(f"{target.stem}.scorecard") if isinstance(target, Path) else target
            for target in self.targets
        ]
        return Destinations(targets, self._is_copy)

    def open(self, source: Any, start: Start) -> list[Writer]:
        """A writer for each destination that is sent this source's records."""
        if self._is_copy:
            start = replace(start, marks=(), is_copy=True)
        writers = (
            FileWriter(target, start) if isinstance(target, Path) else target.open(source, start)
            for target in self.targets
        )
        return [writer for writer in writers if writer is not None]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Destinations":
        return Destinations(self.targets, is_copy=True)

    def __reduce__(self) -> tuple[Any, ...]:
        kept = []
        for target in self.targets:
            try:
                plain = str(target) if isinstance(target, Path) else target.__getstate__()
                pickle.dumps(plain)
                kept.append(plain)
            except Exception as error:
                message = f"The log {target!r} is left out of the pickle: {error}"
                warnings.warn(message, LogWarning, stacklevel=2)
        return restore, (seal("logs", {"targets": kept}),)

    def __repr__(self) -> str:
        return repr([str(target) for target in self.targets])
