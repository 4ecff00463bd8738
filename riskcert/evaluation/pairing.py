"""From each learner's own rows to the rows that all of them scored.

A comparison numbers its rows, and every learner hands them back as it records them. Only a row
that all have scored has a difference. One that some learner rejected, or is still waiting on, goes
into the comparison's account, so that no verdict rests on the easy rows alone.
"""

import functools
from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from riskcert._signals import signals_held
from riskcert.judging import Caveat, Kind
from riskcert.monitor import PairedMonitor
from riskcert.monitor.views import Findings, Marks
from riskcert.paired import PairedScorecard
from riskcert.results import Observations, State
from riskcert.results.observations import as_list
from riskcert.stream.locking import ReadersLock
from riskcert.stream.path import Scorer

_BLOCK = 512  # rows that may wait to be paired
_KEPT = ("key", "serial", "state", "label", "prediction", "segment", "loss")
_FAULTS = (Kind.FAILURE, Kind.NAN, Kind.LABELS)


class MarkedRows(Observations):
    """Numbered rows, each with the guard's word on it."""

    serial: list[int]
    first: list[bool]
    copy: list[bool]
    findings: list[Findings | None]

    @classmethod
    def marked(cls, rows: Observations, marks: Marks | None) -> "MarkedRows":
        size = len(rows)
        block = cls.of({k: as_list(v) for k, v in rows.columns().items() if k in _KEPT})
        block.serial = rows.serial or [None] * size  # type: ignore[list-item]
        block.state = rows.state or [State.LABELLED] * size
        block.first = [True] * size if not marks or marks.first is None else as_list(marks.first)
        block.copy = [False] * size if not marks or marks.copy is None else as_list(marks.copy)
        block.findings = [marks and marks.findings] * size
        return block

    @classmethod
    def none(cls) -> "MarkedRows":
        return cls.marked(Observations([]), None)


class _Inbox:
    """What one learner has handed back. It is read and written under that learner's lock."""

    def __init__(self) -> None:
        self.rows = MarkedRows.none()
        self.corrections: dict[int, tuple[MarkedRows, MarkedRows]] = {}
        """By its number, a row before and after."""
        self.abandoned = 0
        """Predictions that failed and got no label, which other learners may count as pending."""

    def added(self, rows: Observations, marks: Marks | None) -> None:
        block = MarkedRows.marked(rows, marks)
        if None in block.serial:
            is_numbered = [serial is not None for serial in block.serial]
            self.abandoned += sum(block.where(np.logical_not(is_numbered)).are(State.UNKNOWN))
            block = block.where(is_numbered)
        self.rows.extend(block)

    def corrected(self, old: Observations, new: Observations, marks: Marks | None) -> None:
        before = MarkedRows.marked(old, marks)
        after = MarkedRows.marked(new, marks)
        for at, serial in enumerate(before.serial):
            if serial is not None:
                earliest = self.corrections.get(serial, (before.take([at]),))[0]
                self.corrections[serial] = earliest, after.take([at])

    def take_before(self, serial: int) -> MarkedRows:
        cut = bisect_left(self.rows.serial, serial)
        due = self.rows.take(slice(cut))
        self.rows = self.rows.take(slice(cut, None))
        return due


@functools.lru_cache(maxsize=256)
def _strictest(findings: tuple[Findings | None, ...]) -> Findings | None:
    """Learners differ only if some had learned a row before they were compared."""
    known = [each for each in findings if each is not None]
    if not known:
        return None
    strictest = Findings(*map(max, zip(*known, strict=True)))
    return strictest._replace(frozen=all(each.frozen for each in known))


def _pieces(blocks: list[MarkedRows]) -> Iterator[tuple[list[MarkedRows], Marks | None]]:
    """The same rows under every learner, in runs that share their findings."""
    start = 0
    by_row = zip(*(block.findings for block in blocks), strict=True)
    for findings, run in groupby(by_row, _strictest):
        size = len(list(run))
        piece = [block.take(slice(start, start + size)) for block in blocks]
        start += size
        if findings is None:
            yield piece, None
            continue
        first = np.all([block.first for block in piece], axis=0)
        copy = np.any([block.copy for block in piece], axis=0)
        yield (
            piece,
            Marks(size, None if first.all() else first, copy if copy.any() else None, findings),
        )


def _losses(blocks: list[MarkedRows]) -> Any:
    return np.array([block.loss for block in blocks], float).T


def _labels(blocks: list[MarkedRows]) -> list[Any]:
    """``None`` where a label is unknown."""
    known = [block.label for block in blocks if block.label is not None]
    if len(known) < len(blocks):
        return [None] * len(blocks[0])
    return [None if None in labels else labels[0] for labels in zip(*known, strict=True)]


class _Positions:
    """Where recent rows lie among the paired ones, which a correction must tell."""

    def __init__(self, runs: Iterable[tuple[int, int]] = ()) -> None:
        self.runs = list(runs)
        """For each run of rows with no gap: the first one's number, and that less its position."""

    def note(self, serials: list[int], position: int, memory: int) -> None:
        """These rows are paired from ``position`` on. No more than ``memory`` can be corrected."""
        for at, serial in enumerate(serials, position):
            if not self.runs or self.runs[-1][1] != serial - at:
                self.runs.append((serial, serial - at))
        del self.runs[: -(memory + 1)]

    def of(self, serials: list[int]) -> list[int] | None:
        """``None`` if that of any is forgotten. The numbers must rise."""
        runs = [bisect(self.runs, serial, key=itemgetter(0)) - 1 for serial in serials]
        if runs[0] < 0:
            return None
        return [serial - self.runs[run][1] for serial, run in zip(serials, runs, strict=True)]


class Pairing:
    """Feeds a `PairedMonitor`, and a `PairedScorecard` if there is one, from the scorers."""

    def __init__(
        self, monitor: PairedMonitor, card: PairedScorecard | None, scorers: Mapping[str, Scorer]
    ) -> None:
        self._monitor = monitor
        self._card = card
        self._positions = _Positions()
        self._scorers = scorers
        self._inboxes = [_Inbox() for _ in scorers]
        self._next = 0
        """The number of the next row."""
        self._paired = 0
        """That of the first row that is not paired or counted yet."""
        self._uncorrected = 0
        self.lock = ReadersLock()
        monitor.share(self.lock, monitor.account)
        if card is not None:
            card.share(self.lock, monitor.account)
            # Each learner's own card has checked the rows, and those in a buffer must not raise.
            card.state.reader.checks_classes = False
        for at, scorer in enumerate(scorers.values()):
            scorer.recorder.observers.append(self._inboxes[at])
            scorer.recorder.has_warned |= at > 0  # one warning will do

    def begin(self) -> None:
        """Before a call that goes to every learner."""
        for scorer in self._scorers.values():
            scorer.serial = self._next

    def end(self) -> None:
        """After it, however it went."""
        before = self._next
        for scorer in self._scorers.values():
            self._next = max(self._next, scorer.serial or 0)
            scorer.serial = None
        self.lock.catch_up = self.catch_up
        if self._monitor.has_log or self._next // _BLOCK > before // _BLOCK:
            self.catch_up()

    def catch_up(self) -> None:
        """Pair every row that all the learners have recorded."""
        self.lock.catch_up = None
        with signals_held(), ExitStack() as locks:
            for scorer in self._scorers.values():
                locks.enter_context(scorer.readers_lock)
            waiting = (scorer.recorder.queue.first_serial() for scorer in self._scorers.values())
            self._paired = min((each for each in waiting if each is not None), default=self._next)
            self._count_waiting()
            self._pair([inbox.take_before(self._paired) for inbox in self._inboxes])
            self._correct()

    def _pair(self, blocks: list[MarkedRows]) -> None:
        scored = [
            set(compress(block.serial, (state.is_scored for state in block.state or ())))
            for block in blocks
        ]
        common = set.intersection(*scored)
        others = {serial for block in blocks for serial in block.serial} - common
        if others:
            self._leave_out(blocks, others)
            blocks = [block.where([each in common for each in block.serial]) for block in blocks]
        queues = (scorer.recorder.queue for scorer in self._scorers.values())
        memory = max(queue.end - queue.start for queue in queues)
        self._positions.note(blocks[0].serial, self._monitor.n, memory)
        for piece, marks in _pieces(blocks):
            self._monitor.record_many(_losses(piece), marks)
            if self._card is not None:
                columns = self._card_columns(piece)
                self._card.update_many(_labels(piece), **columns, unknown=True, marks=marks)

    def _card_columns(self, blocks: list[MarkedRows]) -> dict[str, Any]:
        predictions = (block.prediction or [None] * len(block) for block in blocks)
        by_name = dict(zip(self._monitor.names, predictions, strict=True))
        return {"y_pred": by_name, "segment": blocks[0].segment}

    def _leave_out(self, blocks: list[MarkedRows], serials: set[int]) -> None:
        """A row is excused only if it came before some learner could predict at all."""
        cold, rejected = set(), set()
        for block in blocks:
            for serial, state in zip(block.serial, block.state or (), strict=True):
                if state in (State.COLD, State.UNSCORED):
                    cold.add(serial)
                elif state is State.REJECTED:
                    rejected.add(serial)
        excused = len(cold - rejected)
        counts = {"unscored": excused, "rejected": len(serials) - excused}
        self._monitor.account.counts.update({name: rows for name, rows in counts.items() if rows})

    def _count_waiting(self) -> None:
        account = self._monitor.account
        account.pending = self._next - self._paired
        for inbox, (name, scorer) in zip(self._inboxes, self._scorers.items(), strict=True):
            own = scorer.results.account
            account.pending = max(account.pending, own.pending + inbox.abandoned)
            if own.counts["unmatched"] > account.counts["unmatched"]:
                account.counts["unmatched"] = own.counts["unmatched"]
            for caveat in own.caveats:
                if caveat.kind in _FAULTS:
                    account.note(caveat._replace(text=f"{name}: {caveat.text}", subject=name))
                elif caveat.kind is Kind.ALARM:
                    # It is shown and does not block: the loser's alarm must not stop a verdict.
                    text = f"{name}: {caveat.text}"
                    account.note(Caveat(Kind.FAILURE, text, f"{name} {caveat.subject}"))

    def _correct(self) -> None:
        """Correct the rows that every learner has. Any other changed label is overturned."""
        account = self._monitor.account
        changed = [inbox.corrections for inbox in self._inboxes]
        common = set.intersection(*map(set, changed))
        if due := sorted(serial for serial in common if serial < self._paired):
            taken = [[each.pop(serial) for serial in due] for each in changed]
            old = [MarkedRows.joined([before for before, _ in each]) for each in taken]
            new = [MarkedRows.joined([after for _, after in each]) for each in taken]
            for (before, marks), (after, _) in zip(_pieces(old), _pieces(new), strict=True):
                self._replace(before, after, marks)

        accounts = [scorer.results.account for scorer in self._scorers.values()]
        overturned = max(each.counts["overturned"] for each in accounts)
        overturned += self._uncorrected + len(set().union(*changed))
        if overturned or account.counts["overturned"]:
            account.counts["overturned"] = overturned
            account.overturned_weight = float(overturned)

    def _replace(self, old: list[MarkedRows], new: list[MarkedRows], marks: Marks | None) -> None:
        size = len(old[0])
        rows = self._positions.of(old[0].serial)
        if not self._monitor.correct_many(_losses(old), _losses(new), marks, rows=rows):
            self._uncorrected += size
            return
        self._monitor.account.counts["corrected"] += size
        if self._card is not None:
            columns = self._card_columns(old)
            self._card.correct_many(_labels(old), _labels(new), **columns, marks=marks, rows=rows)

    def to_state(self) -> dict[str, Any]:
        with self.lock:
            inboxes = [
                {
                    "rows": _plain(inbox.rows),
                    "corrections": {n: list(map(_plain, c)) for n, c in inbox.corrections.items()},
                    "abandoned": inbox.abandoned,
                }
                for inbox in self._inboxes
            ]
            return {
                "inboxes": inboxes,
                "next": self._next,
                "uncorrected": self._uncorrected,
                "positions": list(self._positions.runs),
            }

    def restore(self, saved: Mapping[str, Any]) -> None:
        for inbox, state in zip(self._inboxes, saved["inboxes"], strict=True):
            inbox.rows = _from_plain(state["rows"])
            for serial, (old, new) in state["corrections"].items():
                inbox.corrections[serial] = _from_plain(old), _from_plain(new)
            inbox.abandoned = state["abandoned"]
        self._next = saved["next"]
        self._uncorrected = saved["uncorrected"]
        self._positions = _Positions(saved["positions"])
        self.lock.catch_up = self.catch_up


def _plain(rows: MarkedRows) -> dict[str, Any]:
    findings = [each and each._asdict() for each in rows.findings]
    return rows.columns() | {"state": list(map(int, rows.state or ())), "findings": findings}


def _from_plain(saved: Mapping[str, Any]) -> MarkedRows:
    findings = [None if each is None else Findings(**each) for each in saved["findings"]]
    return MarkedRows.of({**saved, "state": list(map(State, saved["state"])), "findings": findings})
