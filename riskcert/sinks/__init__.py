"""Writing records to files, loggers, functions, experiment trackers and Prometheus."""

from riskcert.sinks.destinations import Destinations
from riskcert.sinks.prometheus import PrometheusSink
from riskcert.sinks.sources import Logged, LoggedTable
from riskcert.sinks.trackers import MlflowSink, TensorBoardSink

__all__ = [
    "Destinations",
    "Logged",
    "LoggedTable",
    "MlflowSink",
    "PrometheusSink",
    "TensorBoardSink",
]
