"""The types that users of a wrapper meet. `riskcert.stream` has the path of a row."""

from riskcert.stream.options import Options
from riskcert.stream.oracles import ReferenceSample
from riskcert.stream.snapshots import Snapshot
from riskcert.stream.wrapper import Certified

__all__ = ["Certified", "Options", "ReferenceSample", "Snapshot"]
