"""State over time: sums, history, reports, alarms and logs. Nothing here knows a learner."""

from riskcert.monitor.alarm import RiskAlarm
from riskcert.monitor.entries import UNKNOWN_LOSS
from riskcert.monitor.gate import Gate
from riskcert.monitor.paired import PairedMonitor
from riskcert.monitor.report import Certificate, Report
from riskcert.monitor.risk_monitor import RiskMonitor
from riskcert.monitor.trajectory import trajectory
from riskcert.sinks import MlflowSink, PrometheusSink, TensorBoardSink

__all__ = [
    "UNKNOWN_LOSS",
    "Certificate",
    "Gate",
    "MlflowSink",
    "PairedMonitor",
    "PrometheusSink",
    "Report",
    "RiskAlarm",
    "RiskMonitor",
    "TensorBoardSink",
    "trajectory",
]
