"""Writing rows to files, loggers, functions and experiment trackers."""

from riskcert.monitor.logs.book import Logged
from riskcert.monitor.logs.destinations import Destinations
from riskcert.monitor.logs.trackers import MlflowSink

__all__ = ["Destinations", "Logged", "MlflowSink"]
