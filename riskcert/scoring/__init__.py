"""What both hosts share: which rows count, the replay guard, snapshots, oracles, late labels."""

from riskcert.scoring.oracle import ReferenceSample
from riskcert.scoring.snapshots import Snapshot

__all__ = ["ReferenceSample", "Snapshot"]
