"""Writing records to files, loggers, functions, experiment trackers and Prometheus.

A monitor or a scorecard is a *source* (`sources`). Its ``log=`` option becomes `Destinations`:
paths, and `Sink`s, which say where records go and can be copied and saved. Each opens a `Writer`
for one run, and the source's `schedule` decides when to hand it which records. A writer's failure
is a warning, and never stops the scoring.
"""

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
