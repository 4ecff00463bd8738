"""Snapshots: frozen copies of the learner, each scored on the rows that come after it."""

from riskcert.stream.snapshots.dependence import DEPENDENT, serial_dependence
from riskcert.stream.snapshots.schedule import Snapshot, Snapshots

__all__ = ["DEPENDENT", "Snapshot", "Snapshots", "serial_dependence"]
