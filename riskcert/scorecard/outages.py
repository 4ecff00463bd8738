"""Failed predictions that no label has followed, among the latest rows.

A line's own test of the latest rows takes a missing label in the model's favour, and so would never
see an outage in which the labels stop too. Here such rows are counted in the line's segment, and
the share that they make up is held against what the condition leaves room for.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from riskcert._printing import rounded_down
from riskcert.bounds import counts
from riskcert.judging import Caveat, Kind
from riskcert.scorecard import reading
from riskcert.scorecard.conditions import Place
from riskcert.scorecard.gaps import STATES
from riskcert.scorecard.recent import Latest
from riskcert.scorecard.rows import UNSEEN
from riskcert.scorecard.tally import Tally


def outages(
    tally: Tally, places: Sequence[Place], tolerance: float
) -> Iterator[tuple[int, Caveat]]:
    """Each place where the share of such rows, since some checkpoint, is above ``tolerance``."""
    blank = tally.layout.gaps.blank
    if tally.latest is None or not tally.state.table.has(blank):
        return
    for tails in tally.latest.tails(tally.earlier + tally.n, tally.state.table.width):
        table = tally.state.table.showing(tails.sums)
        prices = tails.price + np.array([Latest.price(bucket) for bucket in tails.buckets])
        delta = tally.settings.delta * np.exp(-prices) / len(places)
        for at, place in enumerate(places):
            segment = reading.codes(tally, place)[1]
            if segment == UNSEEN:
                continue
            rows = table.read(STATES, 0, segment).sum(axis=-1)
            failures = table.read(blank, 0, segment)[..., 0]
            is_suspect = failures > max(tolerance, 0) * rows
            if not is_suspect.any():
                continue
            lower = counts.lower(rows[is_suspect], failures[is_suspect], delta[is_suspect])
            share = float(np.max(lower))
            if share > tolerance:
                text = f"a share of at least {rounded_down(share)} of the latest predictions failed"
                yield at, Caveat(Kind.LATEST_ROWS, text)
