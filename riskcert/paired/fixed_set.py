"""A paired scorecard of finished models on one fixed set of rows, which may come in groups."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from riskcert.monitor.pairs import only_first
from riskcert.paired.card import PairedScorecard
from riskcert.paired.intervals import Cell, Score
from riskcert.paired.reading import Batch
from riskcert.paired.tally import Counts, Key


def _mean(scores: Counter[Score]) -> Cell:
    """A group as one row: for each model, its mean over the rows that the rate chooses."""
    means: list[float] = []
    for at in 0, 2:
        chosen = sum(rows for score, rows in scores.items() if score[at] or score[at + 1])
        for part in at, at + 1:
            total = math.fsum(score[part] * rows for score, rows in scores.items())
            means.append(total / max(chosen, 1))
    return ((means[0], means[1], means[2], means[3]),)


def _by_group(batch: Batch, rows: Iterable[tuple[Hashable, int]]) -> Counts:
    """Counts of groups, from each row's group and kind."""
    kinds: dict[Hashable, Counter[int]] = defaultdict(Counter)
    for group, kind in rows:
        kinds[group][kind] += 1
    counts = Counts()
    for alike, groups in Counter(frozenset(each.items()) for each in kinds.values()).items():
        scores: dict[Key, Counter[Score]] = defaultdict(Counter)
        for kind, number in alike:
            for key, (score,) in batch.kinds[kind]:
                scores[key][score] += number
        counts.add([(key, _mean(each)) for key, each in scores.items()], groups)
    return counts


def held_out(
    names: list[str],
    metrics: Any,
    y_true: Any,
    y_pred: Any,
    *,
    segment: Any = None,
    groups: Sequence[Hashable] | None = None,
    vouched: Sequence[int] | None = None,
    **options: Any,
) -> PairedScorecard:
    """A read-only card. Its intervals also hold for the ``vouched`` rows alone, if there are any.

    ``options`` are the card's. A prediction that is missing counts as wrong.
    """
    card = PairedScorecard(names, metrics, on_failure="worst", in_time_order=False, **options)
    state = card.state
    batch = state.reader.read(y_true, y_pred, segment, False, 0)

    def counts(rows: Iterable[int]) -> Counts:
        if groups is None:
            return batch.count(Counts(), (batch.rows[at] for at in rows))
        return _by_group(batch, ((groups[at], batch.rows[at]) for at in rows))

    state.reader.keep(batch)
    state.whole = counts(range(len(batch.rows)))
    state.gaps = batch.gaps
    state.held_out = "rows" if groups is None else "groups"
    if vouched is not None:
        state.views = only_first(counts(vouched))
    return card
