"""Writing records to files, loggers, functions, experiment trackers and Prometheus."""

from riskcert.monitor.logs.destinations import Destinations
from riskcert.monitor.logs.prometheus import PrometheusSink
from riskcert.monitor.logs.sources import Logged, LoggedTable
from riskcert.monitor.logs.trackers import MlflowSink, TensorBoardSink

__all__ = [
    "Destinations",
    "Logged",
    "LoggedTable",
    "MlflowSink",
    "PrometheusSink",
    "TensorBoardSink",
]
