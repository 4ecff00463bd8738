"""The replay guard: notices a second pass over the same rows, in bounded memory."""

import numpy as np

from riskcert.scoring.census import Census, threshold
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
        self.matched, self._surprise, self._start = 0, 1.0, 0

    def see(self, key: int, now: int) -> int | None:
        """Needed only for the first key, and while a match is under way."""
        keys = self.keys
        if self.matched == len(keys) or key != keys[self.matched]:
            self.matched = 0
            if key != self.first:
                return None
        if not self.matched:
            self.matched, self._surprise, self._start = 1, 1.0, max(now, 0)
            return None
        self.matched += 1
        self._surprise *= (len(keys) + 1) / (keys.count(key) + 1)
        # Frequencies from so few rows are rough, hence the margin.
        if self._surprise < 100 * threshold(self._start):
            return None
        self.matched = 0
        return self._start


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
        opening, clock = self._opening, self._clock
        self._clock = clock + 1
        found = opening.see(key, now) if key == opening.first or opening.matched else None
        if clock < _OPENING:
            opening.keys.append(key)
            opening.first = opening.keys[0]
        if not (self._mask and key & self._mask):
            for census in self._censuses:
                if census.mask and key & census.mask:
                    continue
                table = census.table
                if key not in table:
                    table[key], census.honest_until = clock, now + 1
                    if len(table) > census.limit:
                        self._make_room(now + 1)
                elif (start := census.revisit(key, now, clock)) is not None and found is None:
                    found = start
        if found is not None:
            self._forget_evidence()
        return found

    def see_many(self, keys: Keys, now: int) -> int | None:
        """`see` for a batch. After a find, the rest of it is only remembered."""
        for begin in range(0, len(keys), _CAPACITY // 4):
            piece, first = keys[begin : begin + _CAPACITY // 4], now + begin
            if len(piece) > 16 and not self._is_coarse and self._add_if_new(piece, first):
                continue
            for row, key in enumerate(piece.tolist()):
                if (found := self.see(key, first + row)) is not None:
                    self.remember(keys[begin + row + 1 :].tolist(), found)
                    return found
        return None

    @property
    def _is_coarse(self) -> bool:
        """Whether repeats are so common that a batch without one is not worth trying for."""
        return 10 * self._whole.revisits > len(self._whole.table)

    def _add_if_new(self, keys: Keys, now: int) -> bool:
        """The common case, in bulk: nothing in the batch has been seen before."""
        opening = self._opening
        if self._clock < _OPENING or opening.matched or (keys == np.uint64(opening.keys[0])).any():
            return False
        additions, rows = [], np.flatnonzero(keys & np.uint64(self._mask) == 0)
        sampled = keys[rows]
        for census in self._censuses:
            at = slice(None) if census.mask == self._mask else sampled & np.uint64(census.mask) == 0
            clocks = (rows[at] + self._clock).tolist()
            visits = dict(zip(sampled[at].tolist(), clocks, strict=True))
            if len(visits) < len(clocks) or not census.table.keys().isdisjoint(visits.keys()):
                return False
            if visits:
                additions.append((census, visits, now + clocks[-1] - self._clock + 1))
        for census, visits, until in additions:
            census.table.update(visits)
            census.honest_until = until
        self._clock += len(keys)
        self._make_room(now + len(keys))
        return True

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
