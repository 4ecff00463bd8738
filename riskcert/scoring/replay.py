"""The replay guard: notices a second pass over the same rows, in bounded memory."""

from collections.abc import Iterable

import numpy as np

from riskcert.scoring.census import Census, Find, threshold
from riskcert.scoring.fingerprints import Keys

_CAPACITY = 8192  # distinct rows in a census
_OVERLAP = 512
_OPENING = 256
_RECENT_MASK = 3  # the recent census takes one row in four


class _Opening:
    """Notices the stream's first rows coming again in order, however few distinct rows it has."""

    def __init__(self) -> None:
        self.keys: list[int] = []
        self.first: int | None = None
        self.is_busy = True
        """Whether every key matters now. Otherwise only ``first`` does."""
        self.matched, self._surprise, self._start = 0, 1.0, 0

    def visit(self, keys: Iterable[int], now: int) -> Find | None:
        found, opening = None, self.keys
        for step, key in enumerate(keys, now):
            if (self.matched or key == self.first) and self._completes_match(key, step):
                found = Find(step - now, self._start)
                break
            if len(opening) < _OPENING:
                opening.append(key)
                self.first = opening[0]
        self.is_busy = bool(self.matched) or len(opening) < _OPENING
        return found

    def _completes_match(self, key: int, now: int) -> bool:
        keys = self.keys
        if not 0 < self.matched < len(keys) or key != keys[self.matched]:
            self.matched, self._surprise, self._start = int(key == self.first), 1.0, max(now, 0)
            return False
        self.matched += 1
        self._surprise *= (len(keys) + 1) / (keys.count(key) + 1)
        # Frequencies from so few rows are rough, hence the margin.
        if self._surprise < 100 * threshold(self._start):
            return False
        self.matched = 0
        return True


class ReplayGuard:
    """Watches row keys. ``now`` is the number of rows scored before the present one.

    One census covers the whole stream, on a sample of rows that halves whenever it fills. Once that
    sample is sparse, a second covers the latest rows more densely, for loops over a small batch.
    """

    def __init__(self) -> None:
        self._opening, self._whole = _Opening(), Census(_CAPACITY)
        self._censuses, self._mask, self._clock = [self._whole], 0, 0
        self._replays_on_purpose = False

    def see(self, key: int, now: int) -> int | None:
        """Look at a scored row. If it shows a replay, return a step from before that began."""
        opening, found = self._opening, None
        if key == opening.first or opening.is_busy:
            found = opening.visit((key,), now)
        if not key & self._mask:
            for census in self._censuses:
                if not key & census.mask:
                    found = found or census.visit(((key, 0),), now, self._clock)
                    if len(census.table) > census.limit:
                        self._make_room(now + 1)
        self._clock += 1
        if found is None:
            return None
        self._forget_evidence()
        return found.start

    def see_many(self, keys: Keys, now: int) -> int | None:
        """`see` for a batch. After a find, the rest of it is only remembered."""
        for begin in range(0, len(keys), _CAPACITY // 4):
            piece, first, opening = keys[begin : begin + _CAPACITY // 4], now + begin, self._opening
            found = None
            if opening.is_busy or (piece == np.uint64(opening.keys[0])).any():
                found = opening.visit(piece.tolist(), first)
            for census in self._censuses:
                # Each looks only before the last one's find, so the earliest find stands.
                piece = piece[: found.row] if found else piece
                rows = np.flatnonzero(piece & np.uint64(census.mask) == 0)
                visits = zip(piece[rows].tolist(), rows.tolist(), strict=True)
                found = census.visit(visits, first, self._clock) or found
            self._clock += len(piece)
            self._make_room(first + len(piece))
            if found:
                self._forget_evidence()
                self.remember(keys[begin + found.row :].tolist(), found.start)
                return found.start
        return None

    def remember(self, keys: list[int], now: int) -> None:
        """Look at unscored rows, so that scoring them later counts as a replay.

        Their repeats are counted like any others until they amount to a replay. That one is the
        user's own, so from then on they are ignored.
        """
        for key in keys:
            if not (self._replays_on_purpose and any(key in c.table for c in self._censuses)):
                self.see(key, now - 1)
        self._opening.matched = 0

    def _forget_evidence(self) -> None:
        self._replays_on_purpose = True
        for census in self._censuses:
            census.forget_evidence()

    @property
    def is_empty(self) -> bool:
        return not self._clock

    def note_repeats(self, notes: dict[str, str]) -> None:
        """Tell the report if repeats are common.

        Draws with replacement from a fixed set are i.i.d., so nothing can tell them from data that
        is merely coarse. The certificates then hold, but for that set.
        """
        visits = self._whole.revisits + len(self._whole.table)
        notes.pop("repeats", None)
        if visits >= 50 and (share := self._whole.revisits / visits) >= 0.15:
            notes["repeats"] = (
                f"About {share:.0%} of the rows repeat an earlier one, as is normal for discrete "
                "data. But if they were resampled from a fixed set, the certificates are about "
                "that set, not about new rows."
            )

    def restart(self, now: int) -> None:
        """Scoring resumes at step ``now``, which may be earlier than where it stopped."""
        self._forget_evidence()
        for census in self._censuses:
            census.honest_until = now

    def _make_room(self, now: int) -> None:
        whole, *recent = self._censuses
        while len(whole.table) > whole.limit:
            whole.thin(2 * whole.mask + 1)
        self._mask = min(whole.mask, _RECENT_MASK)
        if whole.mask <= _RECENT_MASK or (recent and len(recent[-1].table) <= recent[-1].limit):
            return
        if len(recent) == 2:
            recent[1].limit = _CAPACITY
            self._censuses = [whole, recent[1]]
        else:
            # A young census is weak, so the full one stays on until its successor has grown.
            for census in recent:
                census.limit = 2 * _CAPACITY
            young = Census(_OVERLAP if recent else _CAPACITY, _RECENT_MASK, now, self._clock)
            self._censuses = [whole, *recent, young]
