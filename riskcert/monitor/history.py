"""Past rows: all of a short run, and a bounded selection of a long one."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import checked
from riskcert.monitor.columns import Columns, Table, join, pick
from riskcert.monitor.ledger import Frame

Length: TypeAlias = int | bool | Literal["all"]
DEFAULT_LENGTH = 10_000


class History:
    """Keeps every step up to ``length``; past that, at most ``length`` steps.

    The steps kept are evenly spaced, with a denser start for logarithmic axes. They depend only on
    the run's length, not on how its losses arrived. A length of ``False`` keeps none.
    """

    def __init__(self, columns: Columns, length: Length) -> None:
        if length is True:
            length = DEFAULT_LENGTH
        elif length is not False and length != "all":
            condition = 'at least 200, or "all", or False'
            length = int(checked("history", length, lambda v: v >= 200, condition))
        self.length: Length = length
        self.tables: list[Table] = []
        self._columns = columns

    def kept(self, steps: NDArray[Any], n: int) -> Any:
        """Which of ``steps`` stay in a run of ``n``."""
        if self.length is False:
            return np.zeros(len(steps), bool)
        if self.length == "all" or n <= self.length:
            return np.ones(len(steps), bool)
        stride = 1 << (2 * n // self.length).bit_length()
        per_octave = max(self.length // 100, 1).bit_length()
        if len(steps) and steps[0] >> per_octave >= stride:
            return np.equal(steps & (stride - 1), 0)
        early = np.left_shift(1, np.maximum(np.frexp(steps)[1] - per_octave, 0), dtype=np.int64)
        return np.equal(steps & (np.minimum(early, stride) - 1), 0)

    def add(self, frame: Frame) -> None:
        """Store the rows worth keeping from a full block."""
        n = int(frame.n[-1])
        # After an interrupt, the same block can come twice.
        stored = self.tables[-1]["n"][-1] if self.tables and len(self.tables[-1]["n"]) else 0
        index = np.flatnonzero(self.kept(frame.n, n) & (frame.n > stored))
        if len(index):
            self.tables.append(self._columns.row(frame.take(index)))
        # Thin again at each block while the stride still changes quickly, and later now and then.
        if self.length != "all" and (self.length < n < 4 * self.length or len(self.tables) > 32):
            self.tables = [self.read(n, [], list(self.tables[0]))]

    def read(self, n: int, frames: list[Frame], names: list[str]) -> Table:
        """The stored rows, then those of ``frames``, as thinned for a run of ``n``."""
        kept = (frame.take(self.kept(frame.n, n)) for frame in frames)
        fresh = [self._columns.row(frame) for frame in kept if len(frame.n)]
        stored = join(self.tables, names)
        keep = self.kept(stored["n"], n) & (stored["n"] < (frames[0].n[0] if frames else n + 1))
        return join([pick(stored, keep), *fresh], names)
