"""One learner's memory of its rows, and the verdict on their repeats."""

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy as shallow_copy
from itertools import compress, repeat
from operator import xor
from typing import Any, Self
from weakref import WeakSet

from riskcert.monitor.views import Mark, Verdict, mark_of
from riskcert.scoring.fingerprints import label_key
from riskcert.scoring.guard.coarseness import Coarseness
from riskcert.scoring.guard.copies import Ids, Steps
from riskcert.scoring.guard.echo import Echo
from riskcert.scoring.guard.keys import KeySet
from riskcert.scoring.guard.passes import Passes
from riskcert.storage.earlier_rows import EarlierRows

CAPACITY = 1_500_000
_OWED = 8192
_MANY_REPEATS = 100

Arrival = tuple[bool | None, bool]


class ReplayGuard:
    """Marks each row. It never stops anything: the marks only choose which sums are in play.

    A row is known by the keys of its features and of its label, or 0 for the label if newness must
    be settled before that is asked for.
    """

    def __init__(self) -> None:
        self.seen = KeySet(CAPACITY)
        self._ids: Ids | None = None
        self.steps, self.echo = Steps(), Echo()
        self.coarseness, self.passes = Coarseness(), Passes()
        self._rows = self._doubted = self.until_sample = 0
        self._is_own_pass = self._has_peers = False
        self.peers: WeakSet[ReplayGuard] = WeakSet()
        """The guards of other wrappers that predict with a part that this one trains."""
        self._owed: Counter[int] = Counter()
        """Rows that a peer has taught the learner, and that have not come here yet."""
        self.earlier: EarlierRows | None = None
        """Rows that the learner met under a release with other fingerprints."""
        self._adopt(Verdict())

    def _adopt(self, verdict: Verdict) -> None:
        self._new, self._repeat = mark_of(True, False, verdict), mark_of(False, False, verdict)
        self.verdict = verdict

    def sample(self, keys: Sequence[int], X: Any, rows: Callable[[Any, range], list[Any]]) -> None:
        """Offer the coarseness test its share of ``X``, from which ``rows`` picks by position."""
        start, size = self.until_sample, len(keys)
        if start >= size:
            self.until_sample = start - size
            return
        stride = max(self._rows >> 8, size >> 7, 1)
        self.until_sample, positions = (start - size) % stride, range(start, size, stride)
        for position, cells in zip(positions, rows(X, positions), strict=True):
            self.coarseness.offer(keys[position], cells)

    def check_in(self, features: int, label: int, row_id: int | None) -> Arrival:
        """As a row is learned: whether it is new, and whether its id shows it to be a copy."""
        if row_id is not None:
            self._ids = self._ids or Ids()
        is_copy = bool(self._ids and row_id and self._ids.has_come_before(row_id, features, label))
        return self.seen.add(features ^ label), is_copy

    def see(
        self,
        features: int,
        label: int,
        row_id: int | None = None,
        copy: bool = False,
        arrival: Arrival | None = None,
    ) -> Mark:
        """Mark a scored row. ``copy`` says that it is known to be a repeat.

        Rows are marked in the order of their predictions, so one that had to wait for earlier
        labels brings the result of its `check_in`.
        """
        if self._is_own_pass:
            self.resume()
        key, coarseness, passes, steps = features ^ label, self.coarseness, self.passes, self.steps
        if arrival is None and row_id is None:
            is_new = self.seen.add(key)
        else:
            is_new, has_come_before = arrival or self.check_in(features, label, row_id)
            copy = copy or has_come_before
        if key != steps.last and steps.run == 1 and not steps.period:
            steps.last = key  # all that `is_copy` would do, for the usual row
        elif steps.is_copy(key):
            copy = True
        if self.echo.hears(label, is_new is not False) or copy:
            return mark_of(False, True, self.verdict)
        self._rows += 1
        is_sampled = label and features < coarseness.first_labels.limit
        is_known = coarseness.compare(features, label) if is_sampled else False
        if not is_new:
            return self._repeated(key, is_tracked=is_new is False)
        coarseness.labels.append(label)
        if passes.stretch:
            passes.interrupt(is_known, coarseness.labels_are_noisy)
            if self.verdict.in_pass:
                self._review(self.verdict.detailed)
        passes.new_row(key)
        return self._new

    def see_many(self, features: list[int], labels: list[int], ids: Any, copies: Any) -> list[Mark]:
        """`see` for a batch. ``ids`` and ``copies`` are lists, or false if there are none."""
        coarseness, passes, steps, size = self.coarseness, self.passes, self.steps, len(features)
        if steps.is_copied_batch(features, labels):
            copies = [True] * size
        if ids or copies or passes.stretch or steps.period or steps.run != 1:
            ids = map(label_key, ids) if ids else repeat(None)
            return list(map(self.see, features, labels, ids, copies or repeat(False)))
        keys = list(map(xor, features, labels))
        are_new = list(map(self.seen.add, keys))
        if not (all(are_new) and self.echo.passes_over(labels)):
            arrivals = zip(are_new, repeat(False))
            return list(map(self.see, features, labels, repeat(None), repeat(False), arrivals))
        # The usual batch, in which only the few sampled rows need more than counting.
        for at in compress(range(size), map(coarseness.first_labels.limit.__gt__, features)):
            coarseness.compare(features[at], labels[at])
        sampled = list(filter(passes.visits.limit.__gt__, keys))
        for key in sampled:
            passes.new_row(key)
        coarseness.labels.extend(labels[-256:])
        self._rows, passes.rows, steps.last = (
            self._rows + size,
            passes.rows + size - len(sampled),
            keys[-1],
        )
        return [self._new] * size

    def _repeated(self, key: int, is_tracked: bool) -> Mark:
        if is_tracked:
            self.passes.repeat(key)
            self._doubted += self.verdict.detailed
        else:
            self.passes.rows += 1
        seen = self.seen
        self._review(not self.coarseness.is_coarse(self._rows, seen.size << seen.halvings))
        return self._repeat

    def remember(self, features: int, label: int, row_id: int | None = None) -> None:
        """Take note of a row that is learned and not scored."""
        was_open, was_own, self._is_own_pass = self.passes.is_open, self._is_own_pass, False
        self.see(features, label, row_id)
        self._is_own_pass = self.passes.is_open and (was_own or not was_open)

    def note_label(self, features: int, label: int) -> bool:
        """For rows that were marked by their features alone. Say if it was learned before."""
        self.seen.add(features)
        is_known, is_new = self.coarseness.compare(features, label), self.seen.add(features ^ label)
        if self.passes.is_open and is_known and is_new:
            self.passes.relabel_cycle()
            self._review(self.verdict.detailed)
        return is_new is False

    def resume(self) -> None:
        """End any second pass, on the user's word."""
        self.passes.close(confirmed=self.passes.is_open)
        self._is_own_pass = False
        self._review(self.verdict.detailed)

    def _review(self, detailed: bool) -> None:
        old, passes = self.verdict, self.passes
        turns = old.turns
        if old.detailed and not detailed:
            # Repeats of detailed rows stay in doubt, even if the rows that follow are coarse.
            turns += self._doubted >= max(_MANY_REPEATS, self._rows // 50)
            self._doubted = 0
        halvings = self.seen.halvings
        new = detailed, passes.is_open, passes.checkpoints, passes.confirmed, turns, halvings
        if new != old[:6]:
            self._adopt(Verdict(*new))

    @property
    def is_shared(self) -> bool:
        """Whether `exchange` has anything to do."""
        return self._has_peers and bool(self._owed or self.peers)

    def add_peer(self, peer: "ReplayGuard") -> None:
        self.peers.add(peer)
        self._has_peers = peer._has_peers = True

    def exchange(self, key: int) -> bool:
        """As a row is learned: whether a peer has just taught it. If none has, tell them all."""
        if self._owed[key]:
            self._owed[key] -= 1
            if not self._owed[key]:
                del self._owed[key]
            return True
        for peer in self.peers:
            peer.seen.add(key)
            if len(peer._owed) >= _OWED:
                del peer._owed[next(iter(peer._owed))]
            peer._owed[key] += 1
        return False

    def recognise(self, X: Any, keys: list[int], labels: list[Any], batched: bool = True) -> None:
        """Before these rows are seen: take note of any that are among the earlier ones."""
        if self.earlier is not None:
            for old, new, label in zip(self.earlier.keys(X, batched), keys, labels, strict=False):
                if self.earlier.knows(old, label):
                    self.seen.add(new ^ label_key(label))

    def absorb(self, other: Self) -> None:
        """Before the first row: know what ``other`` knows."""
        self.earlier = self.earlier or shallow_copy(other.earlier)
        if other._rows > self._rows or other.earlier is not None:
            own = self.seen
            self.restore(other.to_state())
            self.seen.absorb(own)
            self._owed.clear()
            self.resume()
        else:
            self.seen.absorb(other.seen)

    def to_state(self) -> dict[str, Any]:
        return {
            "seen": self.seen.to_state(),
            "ids": self._ids and self._ids.to_state(),
            "coarseness": self.coarseness.to_state(),
            "passes": self.passes.to_state(),
            "counts": [self._rows, self._doubted, self.until_sample],
            "steps": self.steps.to_state(),
            "echo": self.echo.to_state(),
            "is_own_pass": self._is_own_pass,
            "owed": dict(self._owed),
            "verdict": self.verdict._asdict(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.seen = KeySet(CAPACITY)
        self.seen.restore(saved["seen"])
        if saved["ids"] is not None:
            self._ids = Ids()
            self._ids.restore(saved["ids"])
        self.coarseness.restore(saved["coarseness"])
        self.passes.restore(saved["passes"])
        self._rows, self._doubted, self.until_sample = saved["counts"]
        self._is_own_pass = saved["is_own_pass"]
        self.steps.restore(saved["steps"])
        self.echo.restore(saved["echo"])
        self._owed = Counter(saved["owed"])
        self._has_peers = self._has_peers or bool(self._owed)
        self._adopt(Verdict(**saved["verdict"]))
