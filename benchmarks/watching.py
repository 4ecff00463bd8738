"""A scorecard's rates from counts, its alarms, its test of the latest rows and its window."""

import math
import pickle

import numpy as np
from scipy import stats
from timing import met, seconds, show

from riskcert import Scorecard, losses

DELTA = 0.05
SEGMENTS = 20
DAY = 20 * SEGMENTS  # positive rows
ONSET = 60 * DAY
TARGET = 0.8
FOUR = ["recall", "precision", "f1", "accuracy"]


def width(line):
    return line.upper - line.lower


def ratios(n, rate, rng):
    """The bound from counts against guesses, overall and in a segment; and against the exact."""
    wrong = rng.random(n) < rate
    # On values of 0 and 1, a capped loss has the bound that every line had before.
    card = Scorecard([losses.Tolerance(0.5), losses.Absolute(1)], DELTA, history=False)
    card.update_many(wrong, np.zeros(n), segment=np.zeros(n, int))
    counted, guessed, counted_in, guessed_in = card.lines()
    level = 2 * DELTA / 4 * 0.1 / 11  # both sides of the first segment's line
    low, high = stats.binomtest(int(wrong.sum()), n).proportion_ci(1 - level)
    narrower = width(guessed) / width(counted), width(guessed_in) / width(counted_in)
    return *narrower, width(counted_in) / (high - low)


def widths():
    rng = np.random.default_rng(0)
    rates = 0.01, 0.05, 0.1, 0.2, 0.5
    found = {
        n: np.array([ratios(n, rate, rng) for rate in rates for _ in range(20 if n < 10**5 else 1)])
        for n in (10, 20, 30, 50, 100, 1000, 10_000, 100_000, 1_000_000)
    }
    small = np.mean([own[:, :2] for n, own in found.items() if n <= 100])
    widest = 1 / min(own[:, :2].min() for own in found.values())
    exact = max(own[:, 2].max() for n, own in found.items() if n <= 100_000)
    return [
        ["A rate's line", "Measured", "Target", "Met"],
        ["Up to 100 rows, narrower than from guesses", f"{small:.2f}×", "1.2×", met(small >= 1.2)],
        ["Any size, widest against guesses", f"{widest:.3f}×", "1.03×", met(widest <= 1.03)],
        ["A segment's, against Clopper and Pearson", f"{exact:.2f}×", "1.35×", met(exact <= 1.35)],
    ]


def stream(rng, usual, broken, rows):
    """Positive rows. After the onset, one segment's recall is ``broken``."""
    segment = rng.integers(SEGMENTS, size=rows)
    is_hit = (segment == 0) & (np.arange(rows) >= ONSET)
    return rng.random(rows) < np.where(is_hit, broken, usual), segment


def three_errors(caught, segment):
    """The row at the end of the first day on which a segment is three standard errors too low."""
    cell = np.arange(len(caught)) // DAY * SEGMENTS + segment
    n = np.maximum(np.bincount(cell), 1)
    recall = 1 - np.bincount(cell, ~caught) / n
    low = np.flatnonzero(recall < TARGET - 3 * np.sqrt(TARGET * (1 - TARGET) / n))
    return (low[0] // SEGMENTS + 1) * DAY if len(low) else None


def watched(caught, segment):
    card = Scorecard(["recall"], DELTA, watch=f"recall >= {TARGET}", history=False)
    card.update_many(np.ones(len(caught), bool), caught, segment=segment)
    return card.alarms[0].row if card.alarms else None


def gate_fails(caught, segment, start, step, condition):
    """The first row from ``start`` on, in steps, at which the latest rows refute the condition."""
    card = Scorecard(["recall"], DELTA, history=False)
    done = 0
    for end in range(start, len(caught) + 1, step):
        card.update_many(np.ones(end - done, bool), caught[done:end], segment=segment[done:end])
        done = end
        if "the latest" in repr(card.meets(condition, every_segment=True)):
            return end
    return None


def delays():
    rng = np.random.default_rng(1)
    found = []
    for _ in range(100):
        caught, segment = stream(rng, 0.9, 0.2, ONSET + 10 * DAY)
        rows = [watched(caught, segment), three_errors(caught[ONSET:], segment[ONSET:]) + ONSET]
        rows.append(gate_fails(caught, segment, ONSET, SEGMENTS, f"recall[0] >= {TARGET}"))
        found.append([(segment[ONSET:row] == 0).sum() for row in rows])
    false = {}
    for usual in 0.9, TARGET:
        runs = [stream(rng, usual, usual, 90 * DAY) for _ in range(100)]
        rules = watched, three_errors, lambda *run: gate_fails(*run, DAY, 3 * DAY, "recall >= 0.8")
        false[usual] = [np.mean([rule(*run) is not None for run in runs]) for rule in rules]

    medians = np.median(found, axis=0)
    worst = np.maximum(*false.values())
    targets = [
        f"30, and δ: {met(medians[0] <= 30 and worst[0] <= DELTA)}",
        "",
        f"3× the alarm's, and δ: {met(medians[2] <= 3 * medians[0] and worst[2] <= DELTA)}",
    ]
    table = [
        [
            "Recall falls from 0.9 to 0.2 in one of 20 segments",
            "Its positives until found: median, 90th percentile",
            "False in 90 days at 0.9",
            "At 0.8",
            "Target",
        ]
    ]
    names = '`watch="recall >= 0.8"`', "Three standard errors, each day and segment", "`meets`"
    for at, name in enumerate(names):
        delay = f"{medians[at]:.0f}, {np.quantile(found, 0.9, axis=0)[at]:.0f}"
        table.append([name, delay, *(f"{own[at]:.0%}" for own in false.values()), targets[at]])
    return table


def costs():
    rng, size = np.random.default_rng(2), 2_000_000
    y, right = rng.random((2, size)) < [[0.3], [0.9]]
    flagged = y == right

    def batch(count, then=lambda card: None):
        segment = rng.integers(count, size=size)

        def run():
            card = Scorecard(FOUR)
            card.update_many(y, flagged, segment=segment)
            then(card)

        return run

    table = [["What", "Measured", "Target", "Met"]]
    for title, then in ("A batch", ()), ("With `table()`", (Scorecard.table,)):
        few, many = seconds(batch(10, *then), batch(1000, *then), repeats=5)
        measured = f"{show(many / size)} and {show(few / size)} a row: {many / few:.2f}×"
        table.append(
            [f"{title}, by 1,000 and 10 segments", measured, "1.3×", met(many <= 1.3 * few)]
        )

    def kilobytes(rows, **options):
        card = Scorecard(FOUR, history=False, **options)
        card.update_many(y[:rows], flagged[:rows], segment=np.arange(rows) % SEGMENTS)
        return len(pickle.dumps(card)) / 1000

    plain = np.array([kilobytes(rows) for rows in (size // 100, size)])
    window = [kilobytes(rows, window=5000) for rows in (size // 100, size)] - plain
    both = "{:,.0f} kB and {:,.0f} kB".format
    is_flat = math.isclose(*window, rel_tol=0.05)
    table.append(["A window, at 20,000 and 2 million rows", both(*window), "Flat", met(is_flat)])
    return [*table, ["The rest of the card, with its checkpoints", both(*plain), "", ""]]


def tables(images):
    return {"watching-widths": widths(), "watching-delays": delays(), "watching-costs": costs()}
