"""Means of values between 0 and 1, and every mean under few labels.

A row has the weight u: 1/probability if it is labelled, and otherwise 0. With a guess g of its
value v, it gives Z = g + (v - g)·u, which is v when every row is labelled.

In the order of time, the margin comes from the errors x = Z - m, where m is the mean so far. As m
gains from rows that are sorted, logs and merges are read from sums that no order can change.
docs/proofs-scorecard.md has the proofs.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from riskcert._numeric import Floats, Numeric, where
from riskcert.bounds import Stats, any_order
from riskcert.scorecard.columns import if_any, picked, runs
from riskcert.scorecard.gaps import COINS, Gaps, is_usable
from riskcert.scorecard.margins import margin
from riskcert.scorecard.rows import ALL, Rows
from riskcert.scorecard.selections import Selection
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.statistic import NO_ROWS, Estimate, Query, Source, State, Statistic, around
from riskcert.scorecard.sums import Block, Table, Term

_SUMS = 1, 1, 1, 1, 2, 3, 4
"""The powers in a block of: rows, Σu, Σvu, ΣZ, and the sums V₂, V₃ and V₄ of the errors' powers."""

_VAST = 1e250  # a greater loss counts as infinite, so that no sum overflows


class _Chosen(NamedTuple):
    """The rows that one line takes at one floor."""

    position: Numeric
    segment: Numeric
    value: Numeric
    weight: Numeric
    guess: Numeric


class _OfSelection(Source):
    """Sums over the chosen rows, for the floor number ``rung``."""

    def __init__(self, settings: Settings, selection: Selection, rung: int = 0) -> None:
        self._settings = settings
        self._selection = selection
        self._floor = settings.floors[rung]
        self._name = f"{selection.name}/{rung}"
        # The positive class has a code even if it is not among those listed.
        self._labels = range(len(settings.classes or ()) + 1 if selection.by_class else 1)

    def _block(self, name: str, powers: tuple[int, ...] = _SUMS) -> Block:
        return Block(f"{self._name}/{name}", powers, self._selection.by_class, int(name != "slack"))

    def _all(self, rows: Rows, label: int) -> tuple[Numeric, _Chosen]:
        """Which rows are chosen, and the figures of every row."""
        chosen, value = self._selection.choose(rows, label)
        labelled = rows.truth >= 0
        chosen = chosen & is_usable(rows, self._floor, self._settings.weighted)
        if self._selection.chosen_by_label:
            chosen = chosen & labelled
        weight = labelled / rows.probability if self._settings.weighted else 1.0
        guess, _ = self._selection.guess(rows, label)
        return chosen, _Chosen(rows.position, rows.segment, 1.0 * value, weight, guess)

    def _chosen(self, rows: Rows) -> Iterator[tuple[int, _Chosen]]:
        for label in self._labels:
            chosen, figures = self._all(rows, label)
            if found := picked(chosen, *figures):
                yield label, _Chosen(*found)


class Squares(_OfSelection):
    """The number, the sum and the sum of squares of the values: for a bound in any order."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        self.blocks = [self._block("squares", (1, 1, 1))]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        for label, own in self._chosen(rows):
            cell = state.table.cell(self.blocks[0], label, own.segment)
            yield Term(own.position, cell, (1.0, own.value, own.value * own.value))


class Totals(_OfSelection):
    """Under few labels: the sums for v and for 1 - v, over all rows, with m = 0."""

    def __init__(self, settings: Settings, selection: Selection, rung: int) -> None:
        super().__init__(settings, selection, rung)
        self.blocks = [self._block("hits"), self._block("misses")]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        for label in self._labels:
            chosen, own = self._all(rows, label)
            usable = is_usable(rows, self._floor, True)
            values = own.value, 1.0 - own.value
            guesses = self._selection.guess(rows, label)
            for block, value, guess in zip(self.blocks, values, guesses, strict=True):
                guess = where(guess == guess, guess, 0.0)
                columns = own.position, own.segment, chosen, value, own.weight, guess
                if found := picked(chosen | (usable & if_any(guess > 0)), *columns):
                    position, segment, is_chosen, value, weight, guess = found
                    value = is_chosen * value
                    z = guess + (value - guess) * weight
                    amounts = is_chosen, is_chosen * weight, value * weight, z, *_powers(z)
                    yield Term(position, state.table.cell(block, label, segment), amounts)


def _powers(error: Numeric) -> tuple[Numeric, Numeric, Numeric]:
    square = error * error
    return square, square * error, square * square


class Errors(_OfSelection):
    """The sums with m as the weighted mean so far. The overall line has an m of its own."""

    def __init__(self, settings: Settings, selection: Selection, rung: int) -> None:
        super().__init__(settings, selection, rung)
        self._overall = self._block("overall")._replace(by_segment=False)
        self._by_segment = self._block("by segment")
        self._slack = self._block("slack", (1, 2, 4))
        """The most that corrections can have moved ΣZ, and have added to V₂ and V₄."""
        self.blocks = [self._overall, self._by_segment, self._slack]

    def _cells(self, table: Table, label: int, segment: Numeric) -> list[Numeric]:
        return [table.cell(self._overall, label, 0), table.cell(self._by_segment, label, segment)]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        for label, own in () if state.any_order else self._chosen(rows):
            overall, by_segment = self._cells(state.table, label, own.segment)
            amounts = _errors(state.table.values, overall, own)
            yield Term(own.position, overall, amounts)
            if isinstance(own.segment, np.ndarray) or own.segment != ALL:
                amounts = _errors(state.table.values, by_segment, own)
            yield Term(own.position, by_segment, amounts)

    def corrections(self, state: State, old: Rows, new: Rows) -> Iterator[Term]:
        """A row's own m is forgotten, so its error is taken at its worst for both sides."""
        if state.any_order:
            return
        for sign, rows in (-1.0, old), (1.0, new):
            for label, own in self._chosen(rows):
                guess = where(own.guess == own.guess, own.guess, 0.5)
                z = guess + (own.value - guess) * own.weight
                amounts = sign, sign * own.weight, sign * own.value * own.weight, sign * z
                for cell in self._cells(state.table, label, own.segment):
                    yield Term(own.position, cell, amounts)
        for label in self._labels:
            was_chosen, before = self._all(old, label)
            is_chosen, after = self._all(new, label)
            stays = was_chosen & is_chosen
            left = 1 - where(stays, abs(after.value - before.value), 1.0 * is_chosen)
            weight = np.maximum(before.weight, after.weight)
            is_unguessed = (was_chosen != is_chosen) & (after.guess != after.guess)
            slack = (
                is_unguessed * abs(weight - 1) / 2,
                weight**2 * (1 - left**2 + 2 / 3 * (1 - left**3)),
                weight**4 * (1 - left**4),
            )
            yield Term(new.position, state.table.cell(self._slack, label, new.segment), slack)

    def read(self, query: Query) -> tuple[Floats, Floats]:
        block = self._overall if query.segment == ALL else self._by_segment
        return query.read(block), query.read(self._slack)


def _errors(sums: Floats, cell: Numeric, own: _Chosen) -> tuple[Numeric, ...]:
    total = own.value * own.weight
    mean = _mean_before(sums, cell, own, total)
    guess = where(own.guess == own.guess, own.guess, mean)
    z = guess + (own.value - guess) * own.weight
    return 1.0, own.weight, total, z, *_powers(z - mean)


def _mean_before(sums: Floats, cell: Numeric, own: _Chosen, total: Numeric) -> Numeric:
    """For each row, the weighted mean of its cell's earlier values and one value of 1/2."""
    if not isinstance(own.position, np.ndarray):
        return (sums.item(cell + 2) + 0.5) / (sums.item(cell + 1) + 1.0)
    size = len(own.position)
    if np.ndim(cell):
        order, starts = runs(np.maximum(own.segment, 0))

    def earlier(amounts: Numeric) -> Floats:
        amounts = np.broadcast_to(amounts, size)
        if not np.ndim(cell):
            return np.asarray(amounts.cumsum() - amounts)
        ordered = amounts.take(order)
        running = ordered.cumsum() - ordered
        found = np.empty(size)
        found[order] = running - running[starts].repeat(np.diff(starts, append=size))
        return found

    totals = earlier(total) + (sums[cell + 2] + 0.5)
    return totals / (earlier(own.weight) + (sums[cell + 1] + 1.0))


class Mean(Statistic):
    """Under few labels each floor gives an interval, and the line is where they all overlap."""

    def __init__(self, settings: Settings, selection: Selection, gaps: Gaps) -> None:
        self.name = selection.name
        self._settings = settings
        self._selection = selection
        self._gaps = gaps
        rungs = range(len(settings.floors))
        self._squares = Squares(settings, selection)
        self._totals = [Totals(settings, selection, rung) for rung in rungs]
        self._errors = [Errors(settings, selection, rung) for rung in rungs]
        # The rows that a label chooses are not known under few labels, so there m cannot be kept.
        if settings.weighted and selection.chosen_by_label:
            self._errors = []
        self.sources = [*(self._totals if settings.weighted else [self._squares]), *self._errors]

    def may_refute(self, query: Query, target: float, is_floor: bool) -> Numeric:
        total, weight = self._total_and_weight(query)
        return total < target * weight if is_floor else total > target * weight

    def _total_and_weight(self, query: Query) -> tuple[Numeric, Numeric]:
        if self._settings.weighted:
            _, weight, total = query.cells(self._totals[-1].blocks[0])[:3]
        else:
            weight, total, _ = query.cells(self._squares.blocks[0])
        return total, weight

    def estimates(self, queries: Sequence[Query]) -> list[Estimate]:
        return list(map(self._estimate, queries))

    def _estimate(self, query: Query) -> Estimate:
        weighted = self._settings.weighted
        first = self._totals[-1] if weighted else self._squares
        n = float(query.read(first.blocks[0])[0])
        total, weight = self._total_and_weight(query)
        if n <= 0 or weight <= 1e-9:
            return NO_ROWS._replace(n=max(n, 0.0))
        value = total / weight
        # An old save has no errors by segment for its rows that had no segment.
        has_errors = self._errors and math.isclose(self._errors[-1].read(query)[0][0], n)
        if has_errors and not query.state.any_order:
            intervals = [self._by_errors(query, rung) for rung in range(len(self._errors))]
            if weighted and self._is_guessed(query):
                value = self._errors[-1].read(query)[0][3] / n
            lowers, uppers = zip(*intervals, strict=True)
            return around(float(value), float(max(lowers)), float(min(uppers)), n)
        if weighted:
            return self._by_totals(query, value, n)
        return around(value, *self._by_squares(query), n)

    def _is_guessed(self, query: Query) -> bool:
        coins = query.state.table.read(COINS, 0, ALL)
        return self._settings.budget is not None or bool(coins[2])

    def _margin(self, query: Query, rung: int, side: int, powers: Floats) -> float:
        """``powers`` are V₂, V₃ and V₄ of the errors times ``side``."""
        v2, v3, v4 = max(float(powers[0]), 0.0), float(powers[1]), max(float(powers[2]), 0.0)
        state, budget, floors = query.state, self._settings.budget, self._settings.floors
        if budget is not None:
            stats = Stats(1, 0.0, state=(v2, side * v3, v4))
            stats = stats._replace(least_probability=state.least_probability)
            bound = budget.upper if side > 0 else budget.lower
            return side * float(bound(stats, math.exp(-query.level), state.halvings))
        # The lowest floor alone takes every row, so it gets half of δ and the others the rest.
        others = len(floors) - 1
        level = query.level + math.log(2 * others if rung < others else 1 + (others > 0))
        floor = floors[rung]
        return margin(level, v2 * floor**2, v3 * floor**3, v4 * floor**4, state.halvings) / floor

    def _by_errors(self, query: Query, rung: int) -> tuple[float, float]:
        sums, slack = self._errors[rung].read(query)
        n, _, _, centre, v2, v3, v4 = sums.tolist()
        if n <= 0:
            return 0.0, 1.0
        shift, more_v2, more_v4 = slack.tolist()
        zeros, ones, only_zeros, only_ones = self._gaps.doubt(query, rung, self._selection)
        low = np.add(zeros[2:], (v2 + more_v2 + only_ones, -v3, v4 + more_v4))
        high = np.add(ones[2:], (v2 + more_v2 + only_zeros, v3, v4 + more_v4))
        least = centre - shift + zeros[0] - zeros[1] - self._margin(query, rung, -1, low)
        most = centre + shift + ones[1] + self._margin(query, rung, 1, high)
        return least / (n + zeros[0]), most / (n + ones[0])

    def _by_squares(self, query: Query) -> tuple[float, float]:
        n, total, squares = query.read(self._squares.blocks[0]).tolist()
        zeros, ones, _, _ = self._gaps.doubt(query, 0, self._selection)
        shared = math.exp(-query.level), query.state.halvings
        lower = any_order.lower(n + zeros[0], total, squares, *shared)
        return lower, any_order.upper(n + ones[0], total + ones[0], squares + ones[0], *shared)

    def _by_totals(self, query: Query, value: float, n: float) -> Estimate:
        """H/(H + M), for the expected totals of hits and of misses. Each takes half of δ."""
        query = query._replace(level=query.level + math.log(2))
        least_hits, most_hits, hits = self._total(query, 0)
        least_misses, most_misses, misses = self._total(query, 1)
        if self._is_guessed(query) and hits + misses > 0:
            value = hits / (hits + misses)
        lower = least_hits / (least_hits + most_misses)
        upper = most_hits / (most_hits + least_misses)
        return around(value, lower, upper, n)._replace(stands_for=least_hits + least_misses)

    def _total(self, query: Query, part: int) -> tuple[float, float, float]:
        """The least, the most and the estimate of the total of hits (part 0) or of misses."""
        least, most = 0.0, math.inf
        is_guessed = self._is_guessed(query)
        for rung, totals in enumerate(self._totals):
            _, _, _, centre, v2, v3, v4 = query.read(totals.blocks[part]).tolist()
            doubt = self._gaps.doubt(query, rung, self._selection)
            unseen = doubt.zeros if part else doubt.ones
            # With a guess, the Z of a row whose label never came may be as low as 1 - u.
            sunk = unseen * is_guessed
            below = self._margin(query, rung, -1, np.add(sunk[2:], (v2, -v3, v4)))
            above = self._margin(query, rung, 1, np.add(unseen[2:], (v2, v3, v4)))
            least = max(least, centre + sunk[0] - sunk[1] - below)
            most = min(most, centre + unseen[1] + above)
        return float(least), max(float(most), 1e-9), max(centre, 0.0)


class Excess(Source):
    """What a loss's cap cut off: the rows capped, their weighted excess, and the infinite ones."""

    def __init__(self, name: str, cap: float, column: int) -> None:
        self._cap = cap
        self._column = column
        self.blocks = [Block(f"{name}/excess", (1, 1, 0))]

    def terms(self, state: State, rows: Rows) -> Iterator[Term]:
        raw = rows.values[self._column]
        if found := picked(raw > self._cap, rows.position, rows.segment, raw, rows.probability):
            position, segment, raw, chance = found
            cell = state.table.cell(self.blocks[0], 0, segment)
            excess = where(raw > _VAST, 0.0, raw - self._cap)
            yield Term(position, cell, (1.0, excess / chance, raw > _VAST))

    def read(self, state: State, segment: int) -> tuple[float, float]:
        count, total, infinite = state.table.read(self.blocks[0], 0, segment).tolist()
        if count <= 0:
            return 0, 0.0
        return count, math.inf if infinite else total
