"""The path of a row, for every host: the guard, late labels, snapshots, budgets and oracles."""

from riskcert.scoring.adapter import Adapter
from riskcert.scoring.frozen import Snapshot
from riskcert.scoring.options import Options
from riskcert.scoring.oracles import ReferenceSample
from riskcert.scoring.shell import Certified

__all__ = ["Adapter", "Certified", "Options", "ReferenceSample", "Snapshot"]
