"""Sending records to an MLflow run."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import orjson

from riskcert._extras import require_extra
from riskcert.sinks.outbox import REQUEST
from riskcert.sinks.series import Point, SeriesWriter
from riskcert.sinks.sink import Start

_Metric = dict[str, Any]
_LONGEST_PARAMETER = 500


class _Store:
    """A run in any store, through MLflow's client."""

    def __init__(self, uri: str, run_id: str) -> None:
        self._mlflow = require_extra("mlflow", "mlflow")
        self._client = self._mlflow.MlflowClient(uri)
        self._run_id = run_id

    def read(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The latest metrics, and the parameters."""
        data = self._client.get_run(self._run_id).data
        return data.metrics, data.params

    def log(self, metrics: Iterable[_Metric], parameters: Mapping[str, str]) -> None:
        entities = self._mlflow.entities
        self._client.log_batch(
            self._run_id,
            [entities.Metric(**metric) for metric in metrics],
            [entities.Param(*item) for item in parameters.items()],
            synchronous=True,
        )


class _Server:
    """A run on a tracking server, one try a request.

    The client sleeps up to two minutes between its own tries, and only the whole process's
    environment can change that. It would miss a server that has come back.
    """

    def __init__(self, uri: str, run_id: str) -> None:
        self._rest = require_extra("mlflow.utils.rest_utils", "mlflow")
        self._credentials = require_extra("mlflow.utils.credentials", "mlflow")
        self._uri = uri
        self._run_id = run_id

    def _call(self, method: str, name: str, **request: Any) -> Any:
        host = self._credentials.get_default_host_creds(self._uri)
        path = f"/api/2.0/mlflow/runs/{name}"
        return self._rest.http_request_safe(host, path, method, max_retries=0, **request).json()

    def read(self) -> tuple[dict[str, Any], dict[str, str]]:
        data = self._call("GET", "get", params={"run_id": self._run_id})["run"]["data"]
        metrics, parameters = (
            {item["key"]: item.get("value") for item in data.get(part, ())}
            for part in ("metrics", "params")
        )
        return metrics, parameters

    def log(self, metrics: Iterable[_Metric], parameters: Mapping[str, str]) -> None:
        # One at a time: many live dicts set off the garbage collector, which pauses training.
        texts = (orjson.dumps(metric | {"value": _in_json(metric["value"])}) for metric in metrics)
        body = {
            "run_id": self._run_id,
            "metrics": orjson.Fragment(b"[%b]" % b",".join(texts)),
            "params": [{"key": key, "value": value} for key, value in parameters.items()],
        }
        kind = {"Content-Type": "application/json"}
        self._call("POST", "log-batch", data=orjson.dumps(body), extra_headers=kind)


def _in_json(value: float) -> float | str:
    if math.isfinite(value):
        return value
    return "Infinity" if value > 0 else "-Infinity" if value < 0 else "NaN"


class MlflowWriter(SeriesWriter):
    """MLflow refuses to change a parameter, so setting one claims a series across processes."""

    illegal = re.compile(r"[^\w. -]")

    def __init__(self, uri: str, run_id: str, prefix: str, timeout: float, start: Start) -> None:
        self._uri = uri
        self._run_id = run_id
        super().__init__(run_id, prefix, timeout, start)

    @cached_property
    def _store(self) -> _Store | _Server:
        kind = _Server if self._uri.startswith(("http://", "https://")) else _Store
        return kind(self._uri, self._run_id)

    def _claim(self, prefix: str) -> bool:
        ids = {f"{prefix}riskcert.log": self._run}
        if self._start.n:  # two runs resumed from one save have one id
            ids[f"{prefix}riskcert.log_from_{self._first_step}"] = self._id

        def is_ours(parameters: Mapping[str, str]) -> bool:
            return all(parameters.get(key, value) == value for key, value in ids.items())

        metrics, parameters = self._store.read()
        if not is_ours(parameters) or metrics.get(f"{prefix}n", 0) > self._start.n:
            return False
        ours = {prefix + key: text[:_LONGEST_PARAMETER] for key, text in self._parameters.items()}
        try:
            self._store.log([], {k: v for k, v in (ids | ours).items() if k not in parameters})
        except Exception:
            if is_ours(self._store.read()[1]):
                raise
            return False
        return True

    def _send(self, prefix: str, points: Iterator[Point]) -> None:
        metrics = (
            {"key": prefix + name, "value": value, "timestamp": int(1000 * time), "step": step}
            for name, value, step, time in points
        )
        for first in metrics:
            self._store.log(itertools.chain([first], itertools.islice(metrics, REQUEST - 1)), {})

    def __repr__(self) -> str:
        return f"MLflow run {self._run_id}"
