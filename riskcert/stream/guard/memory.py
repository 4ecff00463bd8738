"""All that is known of the rows that one learner has met, whichever wrappers brought them."""

from collections import deque
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

from riskcert.stream.guard.coarseness import MOST_ROWS, Coarseness
from riskcert.stream.guard.copies import Ids, Steps
from riskcert.stream.guard.earlier import Earlier
from riskcert.stream.guard.keys import KeySet
from riskcert.stream.guard.labels import LabelKind
from riskcert.stream.guard.order import LabelOrder
from riskcert.stream.guard.passes import Passes

CAPACITY = 1_500_000
LESSONS = 8192  # the latest rows that other wrappers of the learner are told of
# Reviews come at fixed rows, so that no finding depends on how the rows were cut into blocks.
_REVIEW_SHARE = 8  # an eighth of the rows so far
_SHORTEST_GAP = 8
_LONGEST_GAP = 16_384
# Doubted repeats stay left out when the data turns coarse, if they are this many and this share.
_MANY_REPEATS = 100
_MANY_REPEATS_SHARE = 0.02


class Memory:
    """The fingerprints, and the tests that are run on their stream."""

    def __init__(self) -> None:
        self.features = KeySet()
        self.pairs = KeySet()
        """Features with their labels, for as long as those may be real-valued."""
        self.groups = KeySet()
        self.ids = Ids()
        self.earlier: Earlier | None = None
        self.tracked = 0
        """About how many rows the sets hold."""
        self.rows = 0
        self.next_review = _SHORTEST_GAP
        self.label_kind = LabelKind()
        self.coarseness = Coarseness()
        self.passes = Passes()
        self.steps = Steps()
        self.order = LabelOrder()
        self.doubted = 0
        """Repeats since the data was last coarse."""
        self.turns = 0
        self.lessons: deque[int] = deque(maxlen=LESSONS)
        """While it has several wrappers: the pairs of the latest rows, of ``taught`` in all."""
        self.taught = 0

    @property
    def is_detailed(self) -> bool:
        return self.label_kind.is_real or not self.coarseness.is_coarse

    @property
    def halvings(self) -> int:
        return self.features.halvings + (self.earlier.halvings if self.earlier else 0)

    def review(self) -> None:
        """Take afresh each decision that does not hang on one row."""
        was_detailed = self.is_detailed
        self.label_kind.review()
        if not self.label_kind.is_real:
            self.coarseness.review()
        if not self.is_detailed:
            are_many = self.doubted >= max(_MANY_REPEATS, _MANY_REPEATS_SHARE * self.rows)
            self.turns += was_detailed and are_many
            self.doubted = 0
        self.ids.review()
        if self.tracked > CAPACITY:
            self.halve(self.features.halvings + 1)
        gap = min(max(self.rows // _REVIEW_SHARE, _SHORTEST_GAP), _LONGEST_GAP)
        self.next_review = self.rows + gap

    def pass_untested(self, rows: int) -> None:
        """So many rows have come in groups, and only their fingerprints are kept."""
        self.rows += rows
        self.next_review = self.rows
        self.label_kind.rule_out()
        self.tracked = len(self.features)
        if self.tracked > MOST_ROWS and not self.coarseness.is_past:
            self.coarseness.stop()
        if self.tracked > CAPACITY:
            self.halve(self.features.halvings + 1)
        if len(self.groups) > CAPACITY:
            self.groups.halve(self.groups.halvings + 1)

    def halve(self, halvings: int) -> None:
        """Go on with the sample that is left after so many halvings in all."""
        self.tracked >>= max(halvings - self.features.halvings, 0)
        self.features.halve(halvings)
        self.pairs.halve(halvings)

    def resume(self) -> None:
        """End any second pass."""
        self.passes.close(confirmed=self.passes.is_open)

    def go_on_from(self, other: Self) -> None:
        """Take over the tests of ``other``, as if the next rows came after its own."""
        self._restore_tests(other._tests())
        self.earlier = other.earlier

    def absorb(self, other: Self) -> None:
        """Know what ``other`` knows. The tests go on from the longer of the two streams."""
        passes = [self.passes, other.passes]
        turns = max(self.turns, other.turns)
        both = [each for each in (self, other) if each.rows]
        is_past = any(each.coarseness.is_past for each in both)
        lacks_pairs = not all(each.label_kind.may_be_real for each in both)
        if other.rows >= self.rows:
            self._restore_tests(other._tests())
        self.earlier = self.earlier or other.earlier
        self.halve(other.features.halvings)
        self.features.absorb(other.features)
        self.pairs.absorb(other.pairs)
        self.groups.absorb(other.groups)
        self.ids.absorb(other.ids)
        self.tracked = max(self.tracked, other.tracked)
        if len(both) < 2:
            return
        # No count may fall for the wrappers of either, and any pass of either ends here.
        self.turns = turns
        self.passes.checkpoints = max(each.checkpoints for each in passes)
        self.passes.confirmed = max(each.confirmed for each in passes)
        self.passes.close(confirmed=any(each.is_open for each in passes))
        if is_past:
            self.coarseness.stop()
        if lacks_pairs:
            self.label_kind.rule_out()

    def _tests(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "next_review": self.next_review,
            "label_kind": asdict(self.label_kind),
            "coarseness": self.coarseness.to_state(),
            "passes": self.passes.to_state(),
            "steps": asdict(self.steps),
            "order": self.order.to_state(),
            "doubted": self.doubted,
            "turns": self.turns,
        }

    def _restore_tests(self, saved: Mapping[str, Any]) -> None:
        self.rows = saved["rows"]
        self.next_review = saved["next_review"]
        self.label_kind = LabelKind(**saved["label_kind"])
        self.label_kind.sample = list(self.label_kind.sample)
        self.coarseness = Coarseness.from_state(saved["coarseness"])
        self.passes = Passes.from_state(saved["passes"])
        self.steps = Steps(**saved["steps"])
        self.steps.batches = list(self.steps.batches)
        self.order = LabelOrder.from_state(saved["order"])
        self.doubted = saved["doubted"]
        self.turns = saved["turns"]

    def to_state(self) -> dict[str, Any]:
        return self._tests() | {
            "features": self.features.to_state(),
            "pairs": self.pairs.to_state(),
            "groups": self.groups.to_state(),
            "ids": self.ids.to_state(),
            "earlier": self.earlier and self.earlier.to_state(),
            "tracked": self.tracked,
        }

    @classmethod
    def from_state(cls, saved: Mapping[str, Any]) -> Self:
        memory = cls()
        memory._restore_tests(saved)
        memory.features = KeySet.from_state(saved["features"])
        memory.pairs = KeySet.from_state(saved["pairs"])
        memory.groups = KeySet.from_state(saved["groups"])
        memory.ids = Ids.from_state(saved["ids"])
        memory.earlier = saved["earlier"] and Earlier(saved["earlier"])
        memory.tracked = saved["tracked"]
        return memory
