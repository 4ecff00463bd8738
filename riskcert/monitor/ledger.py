"""The running state of a stream of losses in [0, 1].

Adding a loss only appends it to the current block. Everything else is worked out from the block
when it is read, or with NumPy when the block is full. Blocks end at fixed multiples of `BLOCK`, so
the arithmetic is the same however the losses arrive, and a long sum is rounded in short pieces.

Each change is one append or one assignment, so an interrupt never leaves half of one.
"""

import math
from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats, Numeric, running_sum
from riskcert.bounds.base import Recurrence, State

BLOCK = 4096
_LOOP_LIMIT = 48  # below this many losses a Python loop beats NumPy's fixed cost

GAPS = {"lower": "lower_gap", "alarm": "alarm_gap"}
"""States that read each loss less a tally: an unknown loss is 1 above, and 0 for these."""


class Frame(NamedTuple):
    """The ledger at one step (numbers) or at many (arrays)."""

    n: Numeric
    weight: Numeric
    """The rows' total weight, which is n unless `Ledger.halve` was called."""
    mean: Numeric
    states: dict[str, State]
    tallies: dict[str, Numeric]
    levels: dict[str, Numeric]
    vouched: dict[tuple[str, "Ledger"], Numeric]
    """For each view in play, by its name and itself, its number of rows; else -1."""
    halvings: int

    def take(self, index: Numeric) -> "Frame":
        states = {key: [part[index] for part in state] for key, state in self.states.items()}
        tallies, levels, vouched = (
            {name: values[index] for name, values in part.items()}
            for part in (self.tallies, self.levels, self.vouched)
        )
        shared = self.n[index], self.weight[index], self.mean[index]
        return Frame(*shared, states, tallies, levels, vouched, self.halvings)  # type: ignore[arg-type]


class Checkpoint(NamedTuple):
    """The sums after ``n`` losses."""

    n: int
    weight: float
    total: float
    """The losses of all whole blocks; ``carry`` is what rounding left out, ``partial`` the rest."""
    carry: float
    partial: float
    states: dict[str, State]
    tallies: dict[str, float]
    levels: dict[str, float]
    halvings: int

    def frame(self) -> Frame:
        mean = (self.total + self.partial) / self.weight
        parts = self.states, self.tallies, self.levels
        return Frame(self.n, self.weight, mean, *parts, {}, self.halvings)


class Block:
    """A checkpoint, and the rows that have come since."""

    def __init__(self, start: Checkpoint, rules: Mapping[str, Recurrence]) -> None:
        self.start, self.rules = start, rules
        self.capacity, self._step = BLOCK - start.n % BLOCK, rules["anytime"].step
        self.losses = array("d")
        self.amounts: dict[str, Floats] = {}
        """What each row adds to a tally."""
        self.changes: dict[str, dict[int, float]] = {}
        """The rows at which a level took a new value."""
        self.vouched: dict[tuple[str, Ledger], Any] = {}
        self.tallies, self.levels = dict(start.tallies), dict(start.levels)
        self.known = {key: (0, state, start.partial) for key, state in start.states.items()}
        """For each state, how many rows it has read, its value then, and their sum."""

    def tail(self, key: str, done: int) -> Floats:
        losses = np.frombuffer(self.losses[done:])
        if (gaps := self.amounts.get(GAPS.get(key, ""))) is None:
            return losses
        return losses - gaps[done : done + len(losses)]

    def read(self, key: str) -> tuple[int, State, float]:
        """`known`, brought up to date."""
        (done, state, total), rule = self.known[key], self.rules[key]
        if len(self.losses) - done >= _LOOP_LIMIT:
            tail = self.tail(key, done)
            state, done = rule.scan(state, tail)[0], done + len(tail)
            total = float(running_sum(total, tail.copy())[-1])
        else:
            for loss in self.tail(key, done).tolist() if key in GAPS else self.losses[done:]:
                done, state, total = done + 1, rule.step(state, loss), total + loss
        known = self.known[key] = done, state, total
        return known

    def latest(self) -> tuple[int, State, float]:
        """`read` for the default bound, quicker if it is read at every step."""
        done, state, total = self.known["anytime"]
        if len(self.losses) != done + 1:
            return self.read("anytime")
        loss = self.losses[done]
        known = self.known["anytime"] = done + 1, self._step(state, loss), total + loss
        return known

    def checkpoint(self) -> Checkpoint:
        start, (done, _, partial) = self.start, self.read("anytime")
        states = {key: self.read(key)[1] for key in self.known}
        sums = start.n + done, start.weight + done, start.total, start.carry, partial
        return Checkpoint(*sums, states, dict(self.tallies), dict(self.levels), start.halvings)

    def scan(self) -> Frame:
        """The frame of every row."""
        start, size = self.start, len(self.losses)
        steps, states = np.arange(1, size + 1), {}
        totals = running_sum(start.partial, self.tail("anytime", 0))
        for key in list(self.known):
            first = start.states.get(key, start.states["anytime"])
            last, states[key] = self.rules[key].scan(first, self.tail(key, 0))
            self.known[key] = size, last, float(totals[-1])
        tallies = {name: np.full(size, start.tallies.get(name, 0.0)) for name in self.tallies}
        for name, amounts in self.amounts.items():
            tallies[name] = start.tallies.get(name, 0.0) + amounts[:size].cumsum()
        levels = {}
        for name in self.levels:
            changes = {-1: start.levels.get(name, 0.0)} | self.changes.get(name, {})
            at = np.searchsorted(list(changes), steps - 1, "right") - 1 if len(changes) > 1 else 0
            levels[name] = np.broadcast_to(np.array(list(changes.values()), float)[at], size)
        vouched = {view: counts[:size] for view, counts in self.vouched.items()}
        weight = start.weight + steps
        mean = (start.total + totals) / weight
        parts = states, tallies, levels, vouched
        return Frame(start.n + steps, weight, mean, *parts, start.halvings)


class _Squares(Recurrence):
    def start(self) -> State:
        return (0.0,)

    def step(self, state: State, loss: float) -> State:
        return (state[0] + loss * loss,)

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        sums = running_sum(state[0], losses * losses)
        return (float(sums[-1]),), (sums,)


class Ledger:
    """Losses in, frames out. ``settled`` is given the frame of each block once it is full."""

    def __init__(
        self,
        rules: Mapping[str, Recurrence],
        settled: Callable[[Frame], None] | None = None,
        start: Checkpoint | None = None,
    ) -> None:
        rules = {"squares": _Squares(), **rules}
        if start is None:
            # Until a loss is unknown, the lower bound reads the upper bound's state.
            states = {key: rule.start() for key, rule in rules.items() if key != "lower"}
            start = Checkpoint(0, 0.0, 0.0, 0.0, 0.0, states, {}, {}, 0)
        self._rules, self._settled = rules | {"lower": rules["anytime"]}, settled
        self.block = Block(start, self._rules)
        self._earlier: list[Block] = []

    @property
    def n(self) -> int:
        block = self.block
        return block.start.n + len(block.losses)

    @property
    def rows(self) -> float:
        """How many rows its own stand for, which is more than n after `halve`."""
        start = self.block.start
        return (start.weight + len(self.block.losses)) * (1 << start.halvings)

    @property
    def room(self) -> int:
        """How many losses `extend` takes."""
        return self.block.capacity - len(self.block.losses) or BLOCK

    def append(self, loss: float, amounts: Mapping[str, float] | None = None) -> None:
        block = self.block
        if len(block.losses) == block.capacity:
            block = self._roll()
        block.losses.append(loss)
        if amounts:
            for name, amount in amounts.items():
                if amount:
                    self._amounts(name)[len(block.losses) - 1] = amount
                    block.tallies[name] += amount

    def extend(self, losses: Floats, amounts: Mapping[str, Any] | None = None) -> None:
        """Append between 1 and `room` losses."""
        block = self.block
        if len(block.losses) == block.capacity:
            block = self._roll()
        at = len(block.losses)
        block.losses.frombytes(losses.tobytes())
        for name, values in (amounts or {}).items():
            if values.any():
                self._amounts(name)[at : at + len(losses)] = values
                block.tallies[name] += float(values.sum())

    def _amounts(self, name: str) -> Floats:
        block = self.block
        if name not in block.amounts:
            if name == GAPS["lower"] and "lower" not in block.known:
                block.known["lower"] = 0, block.start.states["anytime"], 0.0
            block.tallies.setdefault(name, 0.0)
            block.amounts[name] = np.zeros(BLOCK)
        return block.amounts[name]

    def set_level(self, name: str, value: float, ahead: int = 0) -> None:
        """Give a level this value from the coming row on, or from ``ahead`` rows after it."""
        block = self.block
        block.changes.setdefault(name, {})[len(block.losses) + ahead] = value
        block.levels[name] = value

    def note_view(self, view: tuple[str, "Ledger"], counts: Numeric, rows: int = 1) -> None:
        """At the last ``rows`` steps, ``view`` was in play and had these numbers of rows."""
        block, end = self.block, len(self.block.losses)
        if view not in block.vouched:
            block.vouched[view] = np.full(BLOCK, -1)
        block.vouched[view][end - 1 if rows == 1 else slice(end - rows, end)] = counts

    def now(self) -> Frame:
        """The frame of the last step. It shares the block's tallies and levels."""
        block = self.block
        start, (done, state, partial) = block.start, block.latest()
        states = {key: state if key == "anytime" else block.read(key)[1] for key in block.known}
        weight = start.weight + done
        mean, parts = (start.total + partial) / weight, (states, block.tallies, block.levels)
        return Frame(start.n + done, weight, mean, *parts, {}, start.halvings)

    def _blocks(self) -> list[Block]:
        return [*(old for old in self._earlier if old is not self.block), self.block]

    def frames(self, after: int) -> list[Frame]:
        """Frames of every step past ``after``, which lies within two blocks' length."""
        return [
            block.scan().take(slice(max(after - block.start.n, 0), None))
            for block in self._blocks()
            if block.losses and block.start.n + len(block.losses) > after
        ]

    def frames_at(self, counts: Numeric) -> Iterator[tuple[Numeric, Frame]]:
        """Frames for those of the steps ``counts`` that are above 0, each with its places."""
        blocks = self._blocks()
        if (early := (counts > 0) & (counts <= blocks[0].start.n)).any():
            yield early, blocks[0].start.frame()
        for block in blocks:
            rows = counts - block.start.n - 1
            if (inside := (rows >= 0) & (rows < len(block.losses))).any():
                yield inside, block.scan().take(rows[inside])

    def tally_since(self, name: str, n: int) -> float:
        """What the rows past step ``n`` added to a tally; all of it if that is too far back."""
        total = self.block.tallies.get(name, 0.0)
        for block in reversed(self._blocks()):
            if block.start.n <= n:
                before = block.amounts.get(name, np.zeros(1))[: n - block.start.n]
                return max(total - block.start.tallies.get(name, 0.0) - float(np.sum(before)), 0.0)
        return total

    def _roll(self) -> Block:
        if self._settled is not None:
            self._settled(self.block.scan())
        end = self.block.checkpoint()
        parts = end.total, end.carry, end.partial
        total = math.fsum(parts)
        return self._go_on(
            end._replace(total=total, carry=math.fsum((*parts, -total)), partial=0.0)
        )

    def _go_on(self, start: Checkpoint) -> Block:
        self._earlier = [b for b in self._blocks() if b.start.n + b.capacity > start.n - 2 * BLOCK]
        self.block = Block(start, self._rules)
        return self.block

    def twin(self) -> Self:
        """A copy of the sums, to go on with some of the rows only. It has no alarm."""
        source = self.block
        states = {key: state for key, state in source.start.states.items() if key != "alarm"}
        twin = type(self)(self._rules, None, source.start._replace(states=states, levels={}))
        twin.block.losses, twin.block.tallies = source.losses[:], dict(source.tallies)
        twin.block.amounts = {name: values.copy() for name, values in source.amounts.items()}
        twin.block.known = {key: known for key, known in source.known.items() if key != "alarm"}
        return twin

    def halve(self) -> None:
        """Halve the weight of every row so far."""
        end = self.block.checkpoint()
        states = dict(end.states)
        for key in states.keys() & {"anytime", "lower"}:
            v2, v3, v4, *guess = states[key]
            states[key] = v2 / 4, v3 / 8, v4 / 16, *guess
        tallies = {name: value / 2 for name, value in end.tallies.items()}
        sums = (value / 2 for value in (end.weight, end.total, end.carry, end.partial))
        self._go_on(Checkpoint(end.n, *sums, states, tallies, end.levels, end.halvings + 1))  # type: ignore[call-arg,arg-type]
