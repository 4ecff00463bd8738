"""Turning rows into marks.

The guard never stops anything: its marks only choose which sums a row goes to, and which sums are
in play. `meet` settles from a row's features whether it is new. `mark` then runs the tests for
copies, for a second pass and for coarse data. `_mark_row` defines the marks, and `_mark_block`
gives the same ones in a few array operations.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from riskcert.monitor.views import Findings, Marks
from riskcert.stream.guard.copies import scrambled
from riskcert.stream.guard.keys import FEW_ROWS, Flags, Keys, as_keys
from riskcert.stream.guard.labels import NO_LABEL, key_of, keys_of
from riskcert.stream.guard.lineage import Follower
from riskcert.stream.guard.memory import Memory

Column = Any
"""A list or a NumPy array, with one value for each row."""


def _listed(column: Column) -> Any:
    return column.tolist() if isinstance(column, np.ndarray) else column


def _joined(rows: list[Marks]) -> list[Marks]:
    """The marks of single rows, as one for each run that shares its findings."""
    joined = []
    for findings, run in groupby(rows, itemgetter(3)):
        marks = list(run)
        first = [each.first is None for each in marks]
        copy = [each.copy is not None for each in marks]
        joined.append(
            Marks(len(marks), None if all(first) else first, copy if any(copy) else None, findings)
        )
    return joined


class ReplayGuard(Follower):
    """Marks the rows of one wrapper.

    Parameters
    ----------
    frozen
        The model cannot memorise, so a new id is the user's word that a row is new.
    grouped
        "First" means the first row of a group. That is always in play, so no test is run.
    budgeted
        Only some rows get a label, so no mark may depend on the row's own.
    """

    def __init__(self, frozen: bool = False, grouped: bool = False, budgeted: bool = False) -> None:
        super().__init__(frozen)
        self.grouped = grouped
        self.budgeted = budgeted
        self._is_own_pass = False
        """Whether the open pass began among rows that were not scored, and so ends with them."""
        self._read_findings()

    def write_to(self, memory: Memory) -> None:
        super().write_to(memory)
        self._is_stale = True

    def follow(self, parts: Any, trains: bool = True) -> None:
        super().follow(parts, trains)
        self._is_stale = True

    def _read_findings(self) -> None:
        memory = self.memory
        self._is_stale = False
        self._findings = findings = Findings(
            detailed=memory.is_detailed,
            turns=memory.turns,
            halvings=memory.halvings,
            frozen=self.frozen,
            **memory.passes.findings(),
        )
        self._first = Marks(1, None, None, findings)
        self._repeat = Marks(1, [False], None, findings)
        self._copy = Marks(1, [False], [True], findings)

    @property
    def wants_rows(self) -> bool:
        """Whether `inspect` has any use for the rows' cells."""
        memory = self.memory
        if memory.earlier is not None and memory.earlier.sample:
            return True
        return not (memory.coarseness.is_past or self.grouped)

    @property
    def may_turn_coarse(self) -> bool:
        """Whether a row has had several labels, while there are still few enough for a guess."""
        return bool(self.memory.coarseness.varied) and not self.memory.label_kind.is_real

    def inspect(self, keys: list[int], X: Any, adapter: Any) -> None:
        """Read what is needed of these rows, before the model can edit them."""
        memory = self.memory
        coarseness = memory.coarseness
        if memory.earlier is not None:
            memory.earlier.inspect(keys, X, adapter.batched)
        if len(keys) == 1 and keys[0] in coarseness.cells:
            return
        if positions := coarseness.lacking(keys):
            for position, row in zip(positions, adapter.rows(X, positions), strict=True):
                coarseness.keep(keys[position], row)

    def meet(self, keys: Column) -> Column:
        """Remember these rows' features, and say for each if they are new."""
        features = self.memory.features
        if len(keys) == 1 and type(keys) is list and not self.sources:
            return [features.add(keys[0])]
        if len(keys) < FEW_ROWS:
            return [features.add(key) and self._is_unlearned(key) for key in _listed(keys)]
        keys = as_keys(keys)
        new = features.add_many(keys)
        for source in self.sources:
            new &= source.features.are_new(keys)
        return new

    def meet_groups(self, groups: Column) -> Column:
        """The same for their groups."""
        return [
            self.memory.groups.add(group) and all(it.groups.is_new(group) for it in self.sources)
            for group in _listed(groups)
        ]

    def _is_unlearned(self, key: int) -> bool:
        return all(source.features.is_new(key) for source in self.sources)

    def mark(
        self,
        keys: Column,
        new: Column,
        labels: Column,
        ids: Column | None = None,
        sizes: Sequence[int] | None = None,
    ) -> list[Marks]:
        """The marks of rows that are scored, in the order in which they were met.

        ``new`` is what `meet` said of them. A row with no label has ``None``. ``sizes`` are the
        lengths of the user's calls, if those were batches. If ``grouped``, ``keys`` and ``new``
        are those of `meet_groups`.
        """
        if self.grouped:
            return self._mark_groups(keys, new)
        if self._is_own_pass:
            self.resume()
        if self.has_peers:
            self._hear_peers()
        if ids is not None and self.memory.earlier is not None:
            ids = self.memory.earlier.unchecked(keys, ids)
        if len(keys) == 1 and type(labels) is list:
            row_id = None if ids is None else ids[0]
            return [self._mark_row(int(keys[0]), bool(new[0]), labels[0], row_id, False)]
        if len(keys) < FEW_ROWS and (sizes is None or len(sizes) == len(keys)):
            return self._mark_rows(keys, new, labels, ids, [False] * len(keys))
        keys = as_keys(keys)
        new = np.asarray(new, bool)
        label_keys = keys_of(labels, self.memory.label_kind.are_classes)
        copied = self._copied_batches(keys, label_keys, sizes)
        marks = []
        start = 0
        while start < len(keys):
            self._review_if_due()
            rows = slice(start, start + self.memory.next_review - self.memory.rows)
            piece = keys[rows], new[rows], labels[rows], None if ids is None else ids[rows]
            if len(piece[0]) < FEW_ROWS or self.owed:
                marks += self._mark_rows(*piece, copied[rows])
            else:
                marks += self._mark_block(*piece, copied[rows], label_keys[rows])
            start = rows.stop
        return marks

    def remember(
        self, keys: Column, labels: Column, ids: Column | None = None, groups: Column | None = None
    ) -> None:
        """Take note of rows that were learned and not scored."""
        new = self.meet(keys)
        if groups is not None:
            self._mark_groups(groups, self.meet_groups(groups))
            return
        was_scored_pass = self.memory.passes.is_open and not self._is_own_pass
        self._is_own_pass = False
        self.mark(keys, new, labels, ids)
        self._is_own_pass = self.memory.passes.is_open and not was_scored_pass

    def resume(self) -> None:
        """End any second pass, on the user's word."""
        self.memory.resume()
        self._is_own_pass = False
        self._is_stale = True

    def _hear_peers(self) -> None:
        self.hear()
        memory = self.memory
        for source in self.sources:
            memory.halve(source.features.halvings)
            if source.coarseness.is_past and not memory.coarseness.is_past:
                memory.coarseness.stop()
            if not source.label_kind.may_be_real:
                memory.label_kind.rule_out()
        self.has_peers = bool(self.sources or self.owed) or self.is_shared
        self._is_stale = True

    def _review_if_due(self) -> None:
        memory = self.memory
        if memory.rows >= memory.next_review or not memory.rows:
            if self.budgeted:
                memory.label_kind.rule_out()
            memory.review()
            if self.budgeted and memory.coarseness.has_varied:
                memory.passes.drop_if_cycle()
            self._is_stale = True
        if self._is_stale:
            self._read_findings()

    def _copied_batches(self, keys: Keys, labels: Keys, sizes: Sequence[int] | None) -> Flags:
        copied = np.zeros(len(keys), bool)
        if sizes is None or self.budgeted:
            return copied
        start = 0
        for size in sizes:
            rows = slice(start, start + size)
            if size > 1 and self.memory.steps.is_copied_batch(keys[rows], labels[rows]):
                copied[rows] = True
            start += size
        return copied

    def _mark_groups(self, groups: Column, new: Column) -> list[Marks]:
        known = self.memory.groups
        known.halve(max((source.groups.halvings for source in self.sources), default=0))
        self.memory.pass_untested(len(groups))
        rows = zip(_listed(groups), _listed(new), strict=True)
        first = [is_new and group <= known.largest for group, is_new in rows]
        findings = Findings(halvings=known.halvings, grouped=True, frozen=self.frozen)
        return [Marks(len(first), None if all(first) else first, None, findings)]

    def _mark_rows(
        self, keys: Column, new: Column, labels: Column, ids: Column | None, copied: Column
    ) -> list[Marks]:
        ids = [None] * len(keys) if ids is None else ids
        return _joined(list(map(self._mark_row, *map(_listed, (keys, new, labels, ids, copied)))))

    def _mark_row(self, key: int, is_new: bool, y: Any, row_id: Any, is_copy: bool) -> Marks:
        memory = self.memory
        if self._is_stale or memory.rows >= memory.next_review:
            self._review_if_due()
        memory.rows += 1
        largest = memory.features.largest
        is_first = is_new and key <= largest
        label = key_of(y)
        visible = NO_LABEL if self.budgeted else label
        pair = key ^ visible
        if memory.label_kind.may_be_real and visible != NO_LABEL:
            is_fresh = memory.pairs.add(pair)
            if is_fresh:
                memory.label_kind.add([label])
            if memory.label_kind.is_real:
                is_fresh = is_fresh and all(each.pairs.is_new(pair) for each in self.sources)
                is_first = (is_new or is_fresh) and pair <= largest
        if memory.earlier is not None and not memory.earlier.is_new(key, pair, y):
            is_first = is_new = False

        if self.has_peers and self.is_owed(pair):
            is_copy = True
        if row_id is not None:
            row_id = scrambled(key_of(row_id))
            has_new_id, has_come = memory.ids.add(row_id, visible, pair)
            is_copy = is_copy or has_come
            if self.frozen and has_new_id and self._is_unlearned(key):
                memory.tracked += is_first
                return self._first if row_id <= largest else self._repeat
        if memory.steps.is_copy(pair):
            is_copy = True
        if not self.budgeted and memory.order.is_copy(label, is_new or key > largest):
            is_copy = True
        memory.tracked += is_first
        if is_copy:
            return self._copy

        if not memory.coarseness.is_past and memory.coarseness.add(key, label):
            self._read_findings()
        passes = memory.passes
        if pair <= passes.largest and passes.add(pair, is_first, memory.coarseness.labels_vary):
            self._read_findings()
        if is_first:
            return self._first
        memory.doubted += 1
        return self._repeat

    def _mark_block(
        self, keys: Keys, new: Flags, y: Column, ids: Column | None, copy: Flags, labels: Keys
    ) -> list[Marks]:
        """`_mark_row` for rows between two reviews, when no row is owed."""
        memory = self.memory
        largest = memory.features.largest
        memory.rows += len(keys)
        first = new & (keys <= largest)
        visible = np.zeros_like(labels) if self.budgeted else labels
        pairs = keys ^ visible
        if memory.label_kind.may_be_real:
            self._add_pairs(pairs, visible, new, first)
        if memory.earlier is not None:
            unknown = memory.earlier.are_new(keys, pairs, y)
            first &= unknown
            new = new & unknown
        memory.tracked += int(np.count_nonzero(first))

        if self.has_peers:
            self.tell(pairs.tolist())
        tested: Any = slice(None)
        if ids is not None:
            tested = self._add_ids(ids, keys, visible, first, copy)
        copy[tested] |= memory.steps.are_copies(pairs[tested])
        if not self.budgeted:
            looks_new = new | (keys > largest)
            copy[tested] |= memory.order.are_copies(labels[tested], looks_new[tested])

        positions = np.arange(len(keys))[tested]
        if copy.any():
            first &= ~copy
            tested = positions = positions[~copy[tested]]
        memory.doubted += len(positions) - int(np.count_nonzero(first[tested]))
        changes = self._test(keys[tested], labels[tested], pairs[tested], first[tested])
        return self._cut(first, copy, [(int(positions[at]), change) for at, change in changes])

    def _add_pairs(self, pairs: Keys, labels: Keys, new: Flags, first: Flags) -> None:
        """Remember rows with their labels. If those are real values, they decide ``first``."""
        memory = self.memory
        labelled = (labels != NO_LABEL).nonzero()[0]
        pairs = pairs[labelled]
        fresh = memory.pairs.add_many(pairs)
        memory.label_kind.add(labels[labelled[fresh]])
        if memory.label_kind.is_real:
            for source in self.sources:
                fresh &= source.pairs.are_new(pairs)
            first[labelled] = (new[labelled] | fresh) & (pairs <= memory.features.largest)

    def _add_ids(self, ids: Column, keys: Keys, labels: Keys, first: Flags, copy: Flags) -> Any:
        """Set ``first`` and ``copy`` by the ids. Gives the rows that no id vouches for."""
        id_keys = keys_of(ids, are_classes=False)
        named = (id_keys != NO_LABEL).nonzero()[0]
        id_keys = scrambled(id_keys[named])
        keys = keys[named]
        vouched, has_come = self.memory.ids.add_many(id_keys, labels[named], keys ^ labels[named])
        copy[named] |= has_come
        if not self.frozen:
            return slice(None)
        for source in self.sources:
            vouched &= source.features.are_new(keys)
        first[named[vouched]] = id_keys[vouched] <= self.memory.features.largest
        copy[named[vouched]] = False
        return np.delete(np.arange(len(first)), named[vouched])

    def _test(self, keys: Keys, labels: Keys, pairs: Keys, first: Flags) -> list[tuple[int, Any]]:
        """Run the tests for coarse data and for a pass: where the findings change, and how."""
        coarseness = self.memory.coarseness
        passes = self.memory.passes
        labels_vary = coarseness.labels_vary
        end = None
        if not coarseness.is_past:
            end = coarseness.add_many(keys.tolist(), (keys ^ labels).tolist())
        changes = passes.add_many(pairs[:end], first[:end], labels_vary)
        if end is not None:
            changes.append((end, {"detailed": True}))
            later = passes.add_many(pairs[end:], first[end:], coarseness.labels_vary)
            changes += [(end + at, change) for at, change in later]
        return changes

    def _cut(self, first: Flags, copy: Flags, changes: list[tuple[int, Any]]) -> list[Marks]:
        """One `Marks` for each run of rows between changes of the findings."""
        findings = self._findings
        marks = []
        for (start, change), (end, _) in pairwise([(0, None), *changes, (len(first), None)]):
            if change is not None:
                findings = findings._replace(**change)
                self._is_stale = True
            if end > start:
                are_first = None if first[start:end].all() else first[start:end]
                are_copies = copy[start:end] if copy[start:end].any() else None
                marks.append(Marks(end - start, are_first, are_copies, findings))
        return marks

    def to_state(self) -> dict[str, Any]:
        memory = self.memory
        if self.sources:
            # A save cannot read other memories later, so it takes their rows along.
            self._hear_peers()
            memory = Memory.from_state(memory.to_state())
            for source in self.sources:
                memory.features.absorb(source.features)
                memory.pairs.absorb(source.pairs)
                memory.groups.absorb(source.groups)
        elif self.has_peers:
            self.hear()
        return {
            "memory": memory.to_state(),
            "owed": dict(self.owed),
            "is_own_pass": self._is_own_pass,
        }

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.memory.absorb(Memory.from_state(saved["memory"]))
        self.owed = Counter(saved["owed"])
        self.has_peers = self.has_peers or bool(self.owed)
        self._is_own_pass = saved["is_own_pass"]
        self._is_stale = True
