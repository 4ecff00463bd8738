"""The running state of a stream of losses in [0, 1].

Adding a loss only appends it to the current block. Everything else is brought up to date when it
is read, or with NumPy when the block is full. Blocks end at fixed multiples of `BLOCK`, so the
arithmetic is the same however the losses arrive, and a long sum is rounded in short pieces.
"""

import math
from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from riskcert._numeric import Floats, Numeric, running_sum
from riskcert.bounds.anytime import Anytime
from riskcert.bounds.base import Recurrence, State

BLOCK = 4096
_WHOLE_BLOCKS = 3  # the newest blocks keep their losses, so a short step back is exact
_LOOP_LIMIT = 48  # below this many losses a Python loop beats NumPy's fixed cost

UNKNOWN = "unknown"
BEST_CASE = ("lower", "alarm")
"""States that read an unknown loss as 0. All others read it as 1."""


class Frame(NamedTuple):
    """The ledger at one step (numbers) or at many (arrays)."""

    n: Numeric
    mean: Numeric
    states: dict[str, State]
    tallies: dict[str, Numeric]
    levels: dict[str, Numeric]

    def take(self, index: Numeric) -> "Frame":
        return Frame(
            self.n[index],
            self.mean[index],
            {key: [part[index] for part in state] for key, state in self.states.items()},
            {name: values[index] for name, values in self.tallies.items()},
            {name: values[index] for name, values in self.levels.items()},
        )


@dataclass
class Block:
    """The state after ``n`` losses, and what has come since. Without the latter, a checkpoint."""

    n: int
    total: float
    states: dict[str, State]
    tallies: dict[str, float]
    levels: dict[str, float]
    carry: float = 0.0
    """What rounding has left out of ``total``."""
    losses: "array[float]" = field(default_factory=lambda: array("d"))
    amounts: dict[str, Floats] = field(default_factory=dict)
    """What each row adds to a tally."""
    readings: dict[str, Floats] = field(default_factory=dict)
    """Each level at each row; the entries past the last row hold its present value."""

    def tail(self, start: int, best_case: bool) -> Floats:
        losses = np.frombuffer(self.losses[start:])
        if best_case and UNKNOWN in self.amounts:
            return losses - self.amounts[UNKNOWN][start : len(self.losses)]
        return losses

    def truncate(self, size: int) -> None:
        del self.losses[size:]
        for values in self.amounts.values():
            values[size:] = 0
        for name, values in self.readings.items():
            values[size:] = values[size - 1] if size else self.levels[name]


class Track:
    """One recurrence's place in the current block."""

    __slots__ = ("_best_case", "_block", "_done", "_rule", "_state", "_step")

    def __init__(self, key: str, rule: Recurrence, block: Block) -> None:
        self._rule, self._step, self._block = rule, rule.step, block
        self._state, self._done, self._best_case = block.states[key], 0, key in BEST_CASE

    def read(self) -> State:
        losses, done = self._block.losses, self._done
        size = len(losses)
        if size == done + 1 and not self._best_case:
            self._state = self._step(self._state, losses[done])
        elif size > done:
            tail, state = self._block.tail(done, self._best_case), self._state
            if size - done < _LOOP_LIMIT:
                for loss in tail.tolist():
                    state = self._step(state, loss)
            else:
                state = self._rule.scan(state, tail)[0]
            self._state = state
        self._done = size
        return self._state


class _Squares(Recurrence):
    def start(self) -> State:
        return (0.0,)

    def step(self, state: State, loss: float) -> State:
        return (state[0] + loss * loss,)

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        sums = running_sum(state[0], losses * losses)
        return (float(sums[-1]),), (sums,)


class Ledger:
    """Losses in, frames out. ``settled`` is given the frame of each block as it fills."""

    def __init__(self, rules: Mapping[str, Recurrence], settled: Callable[[Frame], None]) -> None:
        self._rules = {"anytime": Anytime(), "squares": _Squares(), **rules}
        self._settled = settled
        states = {key: rule.start() for key, rule in self._rules.items()}
        # Until a loss is unknown, the lower bound reads the upper bound's state.
        self._rules["lower"] = Anytime()
        self.load([Block(0, 0.0, states, {}, {})])

    def load(self, blocks: list[Block]) -> None:
        """Go on from the last of ``blocks``."""
        self.blocks = blocks
        self.block = block = blocks[-1]
        self.n = block.n + len(block.losses)
        self._end = block.n + BLOCK
        self._partial = float(running_sum(0.0, block.tail(0, False))[-1]) if block.losses else 0.0
        self.tracks = {key: Track(key, self._rules[key], block) for key in block.states}
        self.default = self.tracks["anytime"]

    @property
    def mean(self) -> float:
        return (self.block.total + self._partial) / self.n

    @property
    def room(self) -> int:
        """How many more losses the current block takes."""
        return self._end - self.n

    def append(self, loss: float) -> None:
        self.block.losses.append(loss)
        self._partial += loss
        self.n += 1
        if self.n == self._end:
            self._roll()

    def extend(self, losses: Floats) -> None:
        """Append between 1 and `room` losses."""
        self.block.losses.frombytes(losses.tobytes())
        self.n += len(losses)
        self._partial = float(running_sum(self._partial, losses.copy())[-1])
        if self.n == self._end:
            self._roll()

    def add(self, name: str, amounts: Numeric, rows: int = 1) -> None:
        """Add to a tally on the coming rows, so that `rewind` takes it back with them."""
        block, at = self.block, len(self.block.losses)
        if name not in block.amounts:
            block.tallies.setdefault(name, 0.0)
            block.amounts[name] = np.zeros(BLOCK)
        block.amounts[name][at : at + rows] += amounts
        if name == UNKNOWN and "lower" not in block.states:
            block.states["lower"] = block.states["anytime"]
            self.tracks["lower"] = Track("lower", self._rules["lower"], block)

    def set_level(self, name: str, value: float) -> None:
        """Give a level this value from the coming row on."""
        block = self.block
        if name not in block.readings:
            block.readings[name] = np.full(BLOCK, block.levels.setdefault(name, value))
        block.readings[name][len(block.losses) :] = value

    def tallies(self) -> dict[str, float]:
        block = self.block
        added = {name: block.tallies[name] + float(v.sum()) for name, v in block.amounts.items()}
        return block.tallies | added

    def _levels(self) -> dict[str, float]:
        return self.block.levels | {name: float(v[-1]) for name, v in self.block.readings.items()}

    def now(self) -> Frame:
        """The frame of the last step."""
        states = {key: track.read() for key, track in self.tracks.items()}
        return Frame(self.n, self.mean, states, self.tallies(), self._levels())

    def frames(self, after: int) -> list[Frame]:
        """Frames of every step past ``after``, which lies within the last two blocks' length."""
        return [
            self._scan(block)[0].take(slice(max(after - block.n, 0), None))
            for block in self.blocks[-_WHOLE_BLOCKS:]
            if block.losses and block.n + len(block.losses) > after
        ]

    def _scan(self, block: Block) -> tuple[Frame, dict[str, State]]:
        size = len(block.losses)
        n = np.arange(block.n + 1, block.n + 1 + size)
        ends, steps = {}, {}
        for key, state in block.states.items():
            ends[key], steps[key] = self._rules[key].scan(state, block.tail(0, key in BEST_CASE))
        mean = (block.total + running_sum(0.0, block.tail(0, False))) / n
        tallies = {name: np.full(size, value) for name, value in block.tallies.items()}
        for name, amounts in block.amounts.items():
            tallies[name] += amounts[:size].cumsum()
        levels = {name: np.full(size, value) for name, value in block.levels.items()}
        levels |= {name: values[:size].copy() for name, values in block.readings.items()}
        return Frame(n, mean, steps, tallies, levels), ends

    def _roll(self) -> None:
        frame, states = self._scan(self.block)
        parts = self.block.total, self.block.carry, self._partial
        total = math.fsum(parts)
        fresh = Block(
            self.n, total, states, self.tallies(), self._levels(), math.fsum((*parts, -total))
        )
        if len(self.blocks) >= _WHOLE_BLOCKS:
            old = self.blocks[-_WHOLE_BLOCKS]
            old.losses, old.amounts, old.readings = array("d"), {}, {}
        self.load([*(b for b in self.blocks if self._worth_keeping(b)), fresh])
        self._settled(frame)

    def _worth_keeping(self, block: Block) -> bool:
        # Checkpoints thin with age: going back d rows costs at most about d/2 more.
        age = (self.n - block.n) // BLOCK
        return (block.n // BLOCK) % (1 << max(age.bit_length() - 2, 0)) == 0

    def rewind(self, n: int) -> None:
        """Go back to step ``n`` or, if its block is gone, to the last checkpoint before it."""
        blocks = [block for block in self.blocks if block.n <= n]
        blocks[-1].truncate(min(n - blocks[-1].n, len(blocks[-1].losses), BLOCK - 1))
        self.load(blocks)
