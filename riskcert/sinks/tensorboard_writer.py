"""Sending records to a TensorBoard writer."""

import math
import os
import re
import uuid
from collections.abc import Iterator
from typing import Any

from riskcert._extras import require_extra
from riskcert.sinks.process import flush_at_exit
from riskcert.sinks.series import Point, SeriesWriter
from riskcert.sinks.sink import Start

_LARGEST = 3.4e38  # of the 32-bit floats that TensorBoard keeps


class TensorBoardWriter(SeriesWriter):
    """Uses the user's writer while it is open, and otherwise one of its own on the same folder."""

    illegal = re.compile(r"[^\w.-]")

    def __init__(
        self, writer: Any, kind: type, folder: str | None, prefix: str, timeout: float, start: Start
    ) -> None:
        # A writer's own thread does not survive a fork.
        self._writer: Any = None if start.is_fork and folder else writer
        self._kind = kind
        self._folder = folder
        self._is_ours = False
        self._is_settled = True
        super().__init__(os.path.abspath(folder) if folder else writer, prefix, timeout, start)

    @property
    def _is_open(self) -> bool:
        return self._writer is not None and getattr(self._writer, "all_writers", True) is not None

    def _open(self) -> Any:
        if not self._is_open:
            # Files are named by the second, so without a suffix the new one could replace the old.
            self._writer = self._kind(self._folder, filename_suffix=f".{uuid.uuid4().hex}")
            self._is_ours = True
            flush_at_exit()
        self._is_settled = False
        return self._writer

    def _claim(self, prefix: str) -> bool:
        if hasattr(self._kind, "add_text"):
            for name, text in self._parameters.items():
                # Text is shown as Markdown, where an indented block stays as written.
                self._open().add_text(prefix + name, f"    {text}", self._start.n)
        return True

    def _send(self, prefix: str, points: Iterator[Point]) -> None:
        for name, value, step, _ in points:
            if not math.isnan(value):  # tensorboardX warns of each NaN and infinity
                self._open().add_scalar(prefix + name, max(-_LARGEST, min(value, _LARGEST)), step)
        if hasattr(self._kind, "flush"):
            self._open().flush()

    def _settle(self) -> None:
        if self._is_settled or not self._is_open:
            return
        if self._is_ours:
            self._writer.close()
        elif any(kind.__module__ == "tensorboardX.writer" for kind in self._kind.__mro__):
            # Its flush skips what is still queued, so push that out with empty events.
            event = require_extra("tensorboardX.proto.event_pb2", "tensorboard").Event
            for _ in range(self._writer._max_queue + 1):
                self._writer.file_writer.add_event(event())
            self._writer.flush()
        self._is_settled = True

    def __repr__(self) -> str:
        return f"TensorBoard writer on {self._folder}"
