"""Snapshots: frozen copies of the learner, each scored on the rows that come after it."""

from riskcert.scoring.frozen.dependence import DEPENDENT, serial_dependence
from riskcert.scoring.frozen.snapshots import Snapshot, Snapshots

__all__ = ["DEPENDENT", "Snapshot", "Snapshots", "serial_dependence"]
