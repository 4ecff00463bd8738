"""Destinations other than files. None of them can erase a row, so each retracts by adding one."""

import logging
import re
import time
from collections.abc import Callable
from typing import Any

from riskcert.monitor.columns import Table
from riskcert.monitor.logs.sink import Sink, each_row


class CallableSink(Sink):
    """Calls a function with each row, as a dict."""

    prompt = True

    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self._function = function

    def write(self, table: Table) -> None:
        for row in each_row(table):
            self.write_row(row)

    def write_row(self, row: dict[str, Any]) -> None:
        self._function(row)

    def retract(self, row: dict[str, Any], written: int) -> None:
        self.write_row(row)

    def __repr__(self) -> str:
        return repr(self._function)


class LoggerSink(CallableSink):
    """One INFO record a row; the record's ``riskcert`` attribute is the row itself."""

    thinned = True

    def __init__(self, logger: logging.Logger | logging.LoggerAdapter[Any]) -> None:
        self._logger = logger

    def write_row(self, row: dict[str, Any]) -> None:
        text = " ".join(f"{name}={v:{'d' if name == 'n' else '.6g'}}" for name, v in row.items())
        self._logger.info("%s", text, extra={"riskcert": row})

    def retract(self, row: dict[str, Any], written: int) -> None:
        self._logger.warning("The rows after n=%d are withdrawn.", row["n"])
        self.write_row(row)

    def __repr__(self) -> str:
        return repr(self._logger)


class _Tracker(Sink):
    thinned = True

    def write(self, table: Table) -> None:
        self._send([(row["n"], row) for row in each_row(table)])

    def retract(self, row: dict[str, Any], written: int) -> None:
        # Trackers show the value at the highest step as the latest, so that is where it must go.
        self._send([(written + 1, row)])

    def _send(self, rows: list[tuple[int, dict[str, Any]]]) -> None:
        raise NotImplementedError


class MlflowSink(_Tracker):
    """Logs to an MLflow run. Pass it in place of the run if the store is not the active one."""

    def __init__(self, run: Any, *, tracking_uri: str | None = None) -> None:
        import mlflow

        self._run_id = run if isinstance(run, str) else run.info.run_id
        self._uri = tracking_uri or mlflow.get_tracking_uri()

    def _send(self, rows: list[tuple[int, dict[str, Any]]]) -> None:
        import mlflow

        now = int(time.time() * 1000)
        metrics = [
            mlflow.entities.Metric(re.sub(r"[^\w. -]", "_", name), float(value), now, step)
            for step, row in rows
            for name, value in row.items()
        ]
        mlflow.MlflowClient(self._uri).log_batch(self._run_id, metrics, synchronous=True)

    def __repr__(self) -> str:
        return f"MLflow run {self._run_id}"


class TensorBoardSink(_Tracker):
    """Logs to a writer with ``add_scalar``: tensorboardX's, PyTorch's or TensorBoard's own."""

    def __init__(self, writer: Any) -> None:
        self._writer, self._is_ours = writer, False
        folder = getattr(writer, "logdir", None) or getattr(writer, "log_dir", None)
        self._recipe = type(writer), folder

    def _send(self, rows: list[tuple[int, dict[str, Any]]]) -> None:
        if self._writer is None or getattr(self._writer, "all_writers", True) is None:
            # Closed, or left behind by a pickle. Files are named by the second, so without a
            # suffix the new one could replace the old.
            kind, folder = self._recipe
            self._writer, self._is_ours = kind(folder, filename_suffix=f".{time.time_ns()}"), True
        for step, row in rows:
            for name, value in row.items():
                self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def finish(self) -> None:
        if self._is_ours and self._writer is not None:
            self._writer.close()
            self._writer = None

    def __getstate__(self) -> dict[str, Any]:
        if self._recipe[1] is None:
            raise TypeError("this writer does not tell its folder")
        return self.__dict__ | {"_writer": None}

    def __repr__(self) -> str:
        return f"TensorBoard writer on {self._recipe[1]}"
