"""The running state of a stream of losses in [0, 1].

Adding a loss only appends it to the current block. Everything else is worked out from the block
when it is read, or with NumPy when the block is full. Blocks end at fixed multiples of `BLOCK`, so
the arithmetic is the same however the losses arrive, and a long sum is rounded in short pieces.

Beside its loss, a row can add to *tallies*, which are named sums; set *levels*, which are named
values that hold from then on; and bear *stamps*, which are its time and its step in the stream.
"""

import copy
import math
from array import array
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats, Numeric, running_sum
from riskcert.bounds.base import Recurrence, State
from riskcert.bounds.recent import Recent
from riskcert.monitor.latest import Clock, Hop, Stretches

BLOCK = 4096
_LOOP_LIMIT = 48  # below this many losses a Python loop beats NumPy's fixed cost

GAPS = {"lower": "lower_gap", "alarm": "alarm_gap"}
"""States that read each loss less a tally: an unknown loss is 1 above, and 0 for these."""
WINDOW_START = tuple(f"window_{name}" for name in Hop._fields[1:])
"""The levels that hold the first hop of a window in time."""
_OWN = ("losses", "amounts", "rises", "falls", "changes", "stamps", "tallies", "levels")
"""The parts of a block that change in place."""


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
    stretches: Stretches = Stretches.of()
    clock: Clock = Clock()

    def frame(self) -> Frame:
        mean = (self.total + self.partial) / self.weight
        parts = self.states, self.tallies, self.levels
        return Frame(self.n, self.weight, mean, *parts, {}, self.halvings)

    def scaled(self, factor: float) -> Self:
        """With the plain sums as they would be if every row weighed ``factor`` times as much."""
        return self._replace(
            weight=factor * self.weight,
            total=factor * self.total,
            carry=factor * self.carry,
            partial=factor * self.partial,
            states=self.states | {"squares": (factor * self.states["squares"][0],)},
            tallies={name: factor * value for name, value in self.tallies.items()},
        )


class Correction(NamedTuple):
    """What new labels add to the sums, with a column for each row."""

    upper: Floats
    """To the total, the squares, V₂, V₃ and V₄, where an unknown loss is the worst."""
    lower: Floats
    """To the same, where it is the best."""
    tallies: dict[str, Floats]
    steps: Floats | None
    """Each row's position in the whole stream, if it is known."""

    def take(self, mask: Any) -> "Correction":
        tallies = {name: values[mask] for name, values in self.tallies.items()}
        steps = None if self.steps is None else self.steps[mask]
        return Correction(self.upper[:, mask], self.lower[:, mask], tallies, steps)


class _Origin(NamedTuple):
    """Where a scan of one state starts: at the block's first row, or at its last correction."""

    done: int
    state: State
    total: float
    fields: tuple[Floats, ...] = ()
    """The running total and the state's fields, at each row before."""


class Block:
    """A checkpoint, and the rows that have come since."""

    def __init__(self, start: Checkpoint, rules: Mapping[str, Recurrence]) -> None:
        self.start = start
        self.n_before = start.n  # these two are read at every step, and a tuple's field is slower
        self.total_before = start.total
        self.rules = rules
        self.capacity = BLOCK - start.n % BLOCK
        self.step = rules["anytime"].step
        self.losses = array("d")
        self.amounts: dict[str, Floats] = {}
        """What each row adds to a tally."""
        self.rises: dict[str, Floats] = {}
        """What corrections added to a tally, just before each row."""
        self.falls: dict[str, Floats] = {}
        self.changes: dict[str, dict[int, float]] = {}
        """The rows at which a level took a new value."""
        self.stamps: dict[str, Floats] = {}
        self.vouched: dict[tuple[str, Ledger], Any] = {}
        self.tallies = dict(start.tallies)
        self.levels = dict(start.levels)
        self.clock = start.clock
        self.known = {key: (0, state, start.partial) for key, state in start.states.items()}
        """For each state, how many rows it has read, its value then, and their sum."""
        self._origins = {key: _Origin(*known) for key, known in self.known.items()}
        self._stretches = 0, start.stretches

    def twin(self) -> Self:
        """A copy that has no alarm."""
        twin = copy.copy(self)
        states = {key: state for key, state in self.start.states.items() if key != "alarm"}
        twin.start = self.start._replace(states=states)
        twin.known = {key: known for key, known in self.known.items() if key != "alarm"}
        twin._origins = dict(self._origins)
        twin.vouched = {}
        for name in _OWN:
            setattr(twin, name, copy.deepcopy(getattr(self, name)))
        return twin

    def split_sides(self) -> None:
        """Give the lower bound a state of its own. Until a loss is unknown it needs none."""
        if "lower" not in self.known:
            origin = self._origins["lower"] = self._origins["anytime"]
            self.known["lower"] = origin[:3]

    def amounts_of(self, name: str) -> Floats:
        if name not in self.amounts:
            if name == GAPS["lower"]:
                self.split_sides()
            self.tallies.setdefault(name, 0.0)
            self.amounts[name] = np.zeros(BLOCK)
        return self.amounts[name]

    def stamps_of(self, name: str) -> Floats:
        if name not in self.stamps:
            self.stamps[name] = np.full(BLOCK, np.nan)
        return self.stamps[name]

    def tail(self, key: str, done: int) -> Floats:
        """The losses past the first ``done``, as the state ``key`` reads them."""
        losses = np.frombuffer(self.losses[done:])
        gaps = self.amounts.get(GAPS.get(key, ""))
        if gaps is None:
            return losses
        return losses - gaps[done : done + len(losses)]

    def read(self, key: str) -> tuple[int, State, float]:
        """`known`, brought up to date."""
        known = self.known  # a correction replaces it, so that a reader with no lock undoes none
        done, state, total = known[key]
        rule = self.rules[key]
        if len(self.losses) - done >= _LOOP_LIMIT:
            tail = self.tail(key, done)
            state = rule.scan(state, tail)[0]
            total = float(running_sum(total, tail.copy())[-1])
            done += len(tail)
        else:
            for loss in self.tail(key, done).tolist() if key in GAPS else self.losses[done:]:
                state = rule.step(state, loss)
                total += loss
                done += 1
        latest = known[key] = done, state, total
        return latest

    def stretches(self) -> Stretches:
        """The sums over the latest rows, as of the last one."""
        done, stretches = self._stretches
        stamps = {name: values[done:] for name, values in self.stamps.items()}
        return stretches.extended(self.start.n + done, self.tail("lower", done), stamps)

    def checkpoint(self) -> Checkpoint:
        done, _, partial = self.read("anytime")
        return self.start._replace(
            n=self.start.n + done,
            weight=self.start.weight + done,
            partial=partial,
            states={key: self.read(key)[1] for key in self.known},
            tallies=dict(self.tallies),
            levels=dict(self.levels),
            stretches=self.stretches(),
            clock=self.clock,
        )

    def _scanned(self, key: str) -> _Origin:
        """The state ``key`` and its fields, up to the last row."""
        origin = self._origins[key]
        tail = self.tail(key, origin.done)
        if not len(tail):
            return origin
        state, fields = self.rules[key].scan(origin.state, tail)
        # Only the default bound's total is read.
        totals = running_sum(origin.total, tail.copy()) if key == "anytime" else tail
        fields = totals, *fields
        if origin.done:
            fields = tuple(map(np.concatenate, zip(origin.fields, fields, strict=True)))
        return _Origin(origin.done + len(tail), state, float(totals[-1]), fields)

    def scan(self) -> Frame:
        """The frame of every row."""
        start = self.start
        size = len(self.losses)
        steps = np.arange(1, size + 1)
        scans = {key: self._scanned(key) for key in self.known}
        self.known = {key: scan[:3] for key, scan in scans.items()}
        states: dict[str, State] = {key: scan.fields[1:] for key, scan in scans.items()}

        tallies = {name: np.full(size, start.tallies.get(name, 0.0)) for name in self.tallies}
        for name, amounts in (*self.amounts.items(), *self.rises.items(), *self.falls.items()):
            tallies[name] += amounts[:size].cumsum()
        levels = {}
        for name in self.levels:
            changes = {-1: start.levels.get(name, 0.0)} | self.changes.get(name, {})
            at = np.searchsorted(list(changes), steps - 1, "right") - 1 if len(changes) > 1 else 0
            levels[name] = np.broadcast_to(np.array(list(changes.values()), float)[at], size)
        vouched = {view: counts[:size] for view, counts in self.vouched.items()}
        weight = start.weight + steps
        mean = (start.total + scans["anytime"].fields[0]) / weight
        parts = states, tallies, levels, vouched
        return Frame(start.n + steps, weight, mean, *parts, start.halvings)

    def correct(self, correction: Correction, positions: Floats) -> None:
        """Amend every state but the alarm's. ``positions`` place the rows for the windows."""
        if GAPS["lower"] in correction.tallies:
            self.split_sides()
        origins = {}
        for key in self.known.keys() - {"alarm"}:
            origin = self._scanned(key)
            changes = correction.lower if key == "lower" else correction.upper
            total, squares, *powers = changes.sum(axis=1).tolist()
            rule = self.rules[key]
            if isinstance(rule, Recent):
                state = rule.corrected(origin.state, positions, np.delete(changes, 1, axis=0))
            elif key == "squares":
                state = (origin.state[0] + squares,)
            else:
                state = (*np.add(origin.state[:3], powers).tolist(), *origin.state[3:])
            origins[key] = origin._replace(state=state, total=origin.total + total)
        stretches = self.stretches()
        if correction.steps is not None:
            stretches = stretches.corrected(correction.steps, correction.lower[:2])

        self._origins |= origins
        self.known = self.known | {key: origin[:3] for key, origin in origins.items()}
        self._stretches = len(self.losses), stretches
        for name, amounts in correction.tallies.items():
            for part, own in ((self.rises, amounts.clip(0)), (self.falls, amounts.clip(None, 0))):
                part.setdefault(name, np.zeros(BLOCK + 1))[len(self.losses)] += own.sum()
            self.tallies[name] = self.tallies.get(name, 0.0) + float(amounts.sum())


class _Squares(Recurrence):
    def start(self) -> State:
        return (0.0,)

    def step(self, state: State, loss: float) -> State:
        return (state[0] + loss * loss,)

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        sums = running_sum(state[0], losses * losses)
        return (float(sums[-1]),), (sums,)


class Ledger:
    """Losses in, frames out.

    ``settled`` is given the frame of each block once it is full. For a window in time, ``hop`` is
    the seconds in one of its hops, and every row has the stamp ``"time"``.
    """

    def __init__(
        self,
        rules: Mapping[str, Recurrence],
        settled: Callable[[Frame], None] | None = None,
        start: Checkpoint | None = None,
        hop: float | None = None,
    ) -> None:
        rules = {"squares": _Squares(), **rules}
        if start is None:
            states = {key: rule.start() for key, rule in rules.items() if key != "lower"}
            start = Checkpoint(0, 0.0, 0.0, 0.0, 0.0, states, {}, {}, 0)
        self._rules = rules | {"lower": rules["anytime"]}
        self._settled = settled
        self._hop = hop
        self._earlier: list[Block] = []
        self.block = Block(start, self._rules)

    @property
    def n(self) -> int:
        block = self.block
        return block.n_before + len(block.losses)

    @property
    def rows(self) -> float:
        """How many rows its own stand for, which is more than n after `halve`."""
        start = self.block.start
        return (start.weight + len(self.block.losses)) * (1 << start.halvings)

    def make_room(self) -> int:
        """Begin a new block if this one is full, and say how many losses it has room for."""
        if len(self.block.losses) == self.block.capacity:
            self._roll()
        return self.block.capacity - len(self.block.losses)

    def append(
        self,
        loss: float,
        amounts: Mapping[str, float] | None = None,
        stamps: Mapping[str, float] | None = None,
    ) -> None:
        block = self.block
        at = len(block.losses)
        if at == block.capacity:
            block = self._roll()
            at = 0
        if stamps:
            if self._hop:
                self._move_clock(stamps["time"] // self._hop)
            for name, stamp in stamps.items():
                block.stamps_of(name)[at] = stamp
        block.losses.append(loss)
        if amounts:
            for name, amount in amounts.items():
                if amount:
                    block.amounts_of(name)[at] = amount
                    block.tallies[name] += amount

    def extend(
        self,
        losses: Floats,
        amounts: Mapping[str, Any] | None = None,
        stamps: Mapping[str, Any] | None = None,
    ) -> None:
        """`append` for columns."""
        amounts = amounts or {}
        stamps = stamps or {}
        done = 0
        while done < len(losses):
            size = min(len(losses) - done, self.make_room())
            if self._hop:
                size = self._rows_in_one_hop(stamps["time"][done : done + size] // self._hop)
            block = self.block
            source = slice(done, done + size)
            target = slice(len(block.losses), len(block.losses) + size)
            for name, values in stamps.items():
                block.stamps_of(name)[target] = values[source]
            block.losses.frombytes(losses[source].tobytes())
            for name, values in amounts.items():
                if values[source].any():
                    block.amounts_of(name)[target] = values[source]
                    block.tallies[name] += float(values[source].sum())
            done += size

    def _rows_in_one_hop(self, numbers: Floats) -> int:
        """Move the clock for the first of these rows, and count those that then leave it alone."""
        self._move_clock(float(numbers[0]))
        moves = self.block.clock.is_moved_by(numbers)
        return max(int(moves.argmax()), 1) if moves.any() else len(numbers)

    def _move_clock(self, number: float) -> None:
        block = self.block
        if block.clock.proposed is not None or block.clock.is_moved_by(number):
            done, _, partial = block.read("anytime")
            squares = block.read("squares")[1][0]
            sums = self.n, block.start.weight + done, block.start.total + partial, squares
            self._set_clock(block.clock.seeing(number, sums))

    def _set_clock(self, clock: Clock) -> None:
        for name, value in zip(WINDOW_START, clock.first[1:], strict=True):
            if value != self.block.levels.get(name, 0.0):
                self.set_level(name, value)
        self.block.clock = clock

    def correct(self, correction: Correction, is_whole: bool) -> None:
        """Replace some earlier losses. Unless it ``is_whole``, this ledger has only some rows."""
        steps = correction.steps
        earliest = np.zeros(correction.upper.shape[1])
        latest = earliest + self.n - 1
        if steps is not None and is_whole:
            earliest = latest = steps
        elif steps is not None:
            earliest, latest = self.block.stretches().bracket(steps, self.n)
        # Where a row may or may not be in a window, only a rise in its loss counts there.
        positions = np.where(correction.upper[0] > 0, latest, earliest)
        self.block.correct(correction, positions)
        if self._hop:
            self._set_clock(self.block.clock.corrected(earliest, positions, correction.upper[:2]))

    def set_level(self, name: str, value: float, ahead: int = 0) -> None:
        """Give a level this value from the coming row on, or from ``ahead`` rows after it."""
        block = self.block
        block.changes.setdefault(name, {})[len(block.losses) + ahead] = value
        block.levels[name] = value

    def note_view(self, view: tuple[str, "Ledger"], counts: Numeric, rows: int = 1) -> None:
        """At the last ``rows`` steps, ``view`` was in play and had these numbers of rows."""
        block = self.block
        end = len(block.losses)
        if view not in block.vouched:
            block.vouched[view] = np.full(BLOCK, -1)
        block.vouched[view][end - 1 if rows == 1 else slice(end - rows, end)] = counts

    def now(self) -> Frame:
        """The frame of the last step. It shares the block's tallies and levels."""
        block = self.block
        start = block.start
        done, state, partial = block.read("anytime")
        states = {key: state if key == "anytime" else block.read(key)[1] for key in block.known}
        weight = start.weight + done
        mean = (start.total + partial) / weight
        parts = states, block.tallies, block.levels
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
        early = (counts > 0) & (counts <= blocks[0].start.n)
        if early.any():
            yield early, blocks[0].start.frame()
        for block in blocks:
            rows = counts - block.start.n - 1
            inside = (rows >= 0) & (rows < len(block.losses))
            if inside.any():
                yield inside, block.scan().take(rows[inside])

    def tally_since(self, name: str, n: int) -> float:
        """At least what the rows past step ``n`` added to a tally that no row takes from."""
        blocks = self._blocks()
        total = blocks[0].start.tallies.get(name, 0.0) if n < blocks[0].start.n else 0.0
        for block in blocks:
            # A correction may concern an earlier row, so only a rise counts.
            for part in (block.amounts, block.rises):
                if name in part:
                    total += float(part[name][max(n - block.start.n, 0) :].sum())
        return max(min(total, self.block.tallies.get(name, 0.0)), 0.0)

    def _roll(self) -> Block:
        if self._settled is not None:
            self._settled(self.block.scan())
        end = self.block.checkpoint()
        parts = end.total, end.carry, end.partial
        total = math.fsum(parts)
        carry = math.fsum((*parts, -total))
        return self._go_on(end._replace(total=total, carry=carry, partial=0.0))

    def _go_on(self, start: Checkpoint) -> Block:
        self._earlier = [b for b in self._blocks() if b.start.n + b.capacity > start.n - 2 * BLOCK]
        self.block = Block(start, self._rules)
        return self.block

    def twin(self) -> Self:
        """A copy of the sums, to go on with some of the rows only. It has no alarm."""
        twin = type(self)(self._rules, hop=self._hop)
        twin.block = self.block.twin()
        return twin

    def halve(self) -> None:
        """Halve the weight of every row so far."""
        end = self.block.checkpoint().scaled(0.5)
        states = dict(end.states)
        for key in states.keys() & {"anytime", "lower"}:
            v2, v3, v4, *guess = end.states[key]
            states[key] = v2 / 4, v3 / 8, v4 / 16, *guess
        clock = end.clock.halved()
        window = dict(zip(WINDOW_START, clock.first[1:], strict=True)) if self._hop else {}
        halved = end._replace(
            states=states,
            halvings=end.halvings + 1,
            stretches=end.stretches.scaled(0.5),
            levels=end.levels | window,
            clock=clock,
        )
        self._go_on(halved)
