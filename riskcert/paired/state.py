"""What a paired scorecard holds, and how that grows, is corrected, is merged and is saved."""

import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from riskcert.judging import Account
from riskcert.metrics import resolve
from riskcert.monitor.pairs import check_alike
from riskcert.monitor.views import FIRST, OUTSIDE, Findings, Marks, Views
from riskcert.paired import intervals, rates
from riskcert.paired.inherited import Inherited
from riskcert.paired.reading import Batch, Reader
from riskcert.paired.tally import Counts, Timeline
from riskcert.scorecard import OTHER
from riskcert.scorecard.merging import check_disjoint
from riskcert.scorecard.plain import dump_label, load_label
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import Settings
from riskcert.storage import require


def reader_for(names: list[str], metrics: Any, **options: Any) -> Reader:
    rates.check_rates(resolve(metrics))
    return Reader(names, Settings.of(metrics, **options))


def _check_marks(marks: Marks | None, batch: Batch) -> None:
    if marks is not None and marks.size != len(batch.rows):
        raise ValueError(f"There are {len(batch.rows):,} rows, but marks for {marks.size:,}.")


class State:
    """The counts over all rows, over the guard's views of them, and over the latest.

    Attributes
    ----------
    timeline : Timeline or None
        None if the rows are not in the order of time.
    inherited : Inherited
        After a merge, the latest rows of single parts. The timeline then pools them all.
    may_be_sorted : bool
        Whether the rows are a log's, in an order that is only presumed to be that of time.
    gaps : Counter
        Rows that are ``failed`` under some model, or whose label is ``unknown``.
    cut : int
        Merged parts that ended just before a pending row. Each adds a row that may be anything.
    parts : int
        Those that were merged.
    runs : set of str
        Names for the runs of rows, by which a merge finds an overlap.
    held_out : str
        For a card of a fixed set, which takes no more rows: ``"rows"`` or ``"groups"``.
    """

    def __init__(self, reader: Reader, in_time_order: bool) -> None:
        self.reader = reader
        self.whole = Counts()
        self.views: Views[Counts] = Views()
        self.timeline = Timeline() if in_time_order else None
        self.inherited = Inherited()
        self.may_be_sorted = False
        self.gaps: Counter[str] = Counter()
        self.cut = 0
        self.parts = 1
        self.runs: set[str] = set()
        self.held_out = ""

    def add(self, batch: Batch, marks: Marks | None) -> None:
        self._check_open()
        _check_marks(marks, batch)
        if not batch.rows:
            return
        # Not before the first row: copies of an empty card, as in forked workers, share no rows.
        self.runs = self.runs or {uuid.uuid4().hex}
        self.reader.keep(batch)
        for twin, mask in self.views.route(self.whole, marks):
            batch.count(twin, batch.chosen(mask))
        if self.timeline is not None:
            for hop, part in self.timeline.pieces(self.whole.n, len(batch.rows)):
                batch.count(hop, batch.rows[part])
        batch.count(self.whole, batch.rows)
        self.gaps += batch.gaps

    def correct(self, old: Batch, new: Batch, marks: Marks | None, rows: Any) -> bool:
        self._check_open()
        _check_marks(marks, new)
        if (views := self.views.holders(marks)) is None:
            return False
        holders = [(self.whole, None), *views]
        for counts, mask in holders:
            if not counts.holds(old.count(Counts(), old.chosen(mask))):
                raise ValueError(
                    "The card holds no such rows to correct: give each one's earlier label, "
                    "predictions and segment as they were recorded. Nothing was changed."
                )
        if rows is not None:
            self._correct_hops(old, new, np.asarray(rows).tolist())
        elif self.timeline is not None and new.rows:
            self.timeline.hop_of(self.whole.n).unplaced += len(new.rows)
        self.inherited.allow_corrections(len(new.rows))

        self.reader.keep(new)
        for counts, mask in holders:
            old.count(counts, old.chosen(mask), -1)
            new.count(counts, new.chosen(mask))
        self.gaps = self.gaps + new.gaps - old.gaps
        return True

    def _correct_hops(self, old: Batch, new: Batch, rows: list[int]) -> None:
        if len(rows) != len(old.rows) or not all(0 <= row < self.whole.n for row in rows):
            raise ValueError(f"rows must give each row's position, from 0 to {self.whole.n - 1:,}.")
        if self.timeline is None:
            return
        for row, before, after in zip(rows, old.rows, new.rows, strict=True):
            hop = self.timeline.hop_of(row)
            # A hop has missed any earlier correction that came with no position.
            if hop.holds(old.count(Counts(), [before])):
                hop.add(old.kinds[before], -1)
                hop.add(new.kinds[after], 1)

    def copies(self, view: str | None) -> int:
        """How often a view may hold what is in effect one row: a group's first, in every part."""
        return self.parts if view == FIRST and self.views.findings.grouped else 1

    def _check_open(self) -> None:
        if self.held_out:
            raise ValueError("A held-out card is read-only. To go on, use a new PairedScorecard.")

    def options(self) -> dict[str, Any]:
        """What the card was made with. Merged parts must agree on all of it."""
        settings = self.reader.settings
        own = "delta", "positive", "classes", "segments", "max_segments", "on_failure"
        metrics = {name: metric.name for name, metric in settings.metrics.items()}
        shared = {"names": list(self.reader.names), "metrics": metrics}
        return shared | {name: getattr(settings, name) for name in own}

    @classmethod
    def merged(cls, parts: Sequence[Self], accounts: Sequence[Account]) -> Self:
        check_alike([part.options() | {"held_out": part.held_out} for part in parts])
        check_disjoint(frozenset(part.runs) for part in parts)
        is_timed = all(part.timeline is not None for part in parts)
        whole = cls(reader_for(**parts[0].options()), is_timed)
        codes = [whole.reader.adopt(part.reader.seen()) for part in parts]
        if whole.reader.settings.segments is None and OTHER in whole.reader.segments:
            raise ValueError(
                "The parts have more than max_segments segments, and pools of the rest do not add "
                "up. Raise max_segments=, or list segments=."
            )

        def total(*views: str) -> Counts:
            """Of each part, the first of these views that is in play, or else all its rows."""
            counts = Counts()
            for part, segments in zip(parts, codes, strict=True):
                in_play = part.views.in_play
                chosen = [in_play[view] for view in views if view in in_play]
                counts.absorb([*chosen, part.whole][0], segments)
            return counts

        whole.whole = total()
        in_play = {view for part in parts for view in part.views.in_play}
        twins = {
            "first": total(FIRST, OUTSIDE) if FIRST in in_play else None,
            "outside": total(OUTSIDE) if OUTSIDE in in_play else None,
            "checkpoint": None,
        }
        findings = Findings(grouped=any(part.views.findings.grouped for part in parts))
        whole.views = Views.from_state(twins | {"verdict": findings._asdict()}, Counts.twin)
        if is_timed:
            timelines = [part.timeline or Timeline() for part in parts]
            whole.timeline = Timeline.merged(zip(timelines, codes, strict=True))
        whole.parts = sum(part.parts for part in parts)
        whole.may_be_sorted = any(part.may_be_sorted for part in parts)
        for part, account, segments in zip(parts, accounts, codes, strict=True):
            whole.inherited.absorb(part.inherited, part.timeline, segments)
            whole.gaps += part.gaps
            whole.runs |= part.runs
            whole.cut += part.cut + (account.is_waiting and account.pending > part.cut)
        return whole

    def to_state(self, others: list[Any] | None) -> dict[str, Any]:
        """Plain data. Classes and segments of unusual types go into ``others``, for a pickle."""
        options = self.options()
        for name in "positive", "classes", "segments":
            options[name] = dump_label(options[name], others)
        names = self.reader.seen()
        hops = self.timeline and [hop.to_state() for hop in self.timeline.hops.values()]
        return {
            "method": intervals.METHOD,
            "options": options,
            "seen": {side: dump_label(tuple(seen), others) for side, seen in names.items()},
            "counts": self.whole.to_state(),
            "views": self.views.to_state(Counts.to_state),
            "hops": hops,
            "inherited": self.inherited.to_state(),
            "may_be_sorted": self.may_be_sorted,
            "gaps": dict(self.gaps),
            "cut": self.cut,
            "parts": self.parts,
            "runs": sorted(self.runs),
            "held_out": self.held_out,
        }

    @classmethod
    def from_state(cls, saved: Mapping[str, Any], others: list[Any]) -> Self:
        if saved["method"] != intervals.METHOD:
            raise ValueError("This card's bounds are of a later version. Upgrade riskcert.")
        options = dict(saved["options"])
        for name in "positive", "classes", "segments":
            options[name] = load_label(options[name], others)
        state = cls(reader_for(**options), saved["hops"] is not None)
        seen = {side: load_label(names, others) for side, names in saved["seen"].items()}
        codes = state.reader.adopt(seen)

        state.whole = Counts.from_state(saved["counts"])
        state.views = Views.from_state(saved["views"], Counts.from_state)
        if saved["hops"] is not None:
            state.timeline = Timeline.of(map(Counts.from_state, saved["hops"]))
            rows = sum(hop.n for hop in state.timeline.hops.values())
            require(rows == state.whole.n, "its latest rows do not add up")
        state.inherited = Inherited.from_state(saved["inherited"])
        state.may_be_sorted = bool(saved["may_be_sorted"])
        state.gaps = Counter(saved["gaps"])
        state.cut = saved["cut"]
        state.parts = saved["parts"]
        state.runs = set(saved["runs"])
        state.held_out = saved["held_out"]

        lines = state.whole.cells.keys()
        overall = len(state.reader.rates) * len(state.reader.pairs) if state.whole.n else 0
        require(sum(key.segment == ALL for key in lines) == overall, "an interval is missing")
        require(all(key.segment in codes for key in lines), "a segment has no name")
        require(min(state.cut, *state.gaps.values(), 0) == 0, "a count is negative")
        require(state.parts >= 1, "it has no parts")
        return state
