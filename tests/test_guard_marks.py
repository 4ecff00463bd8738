"""The guard by itself: its sets of keys, and marks that do not depend on the blocks."""

import itertools
import pickle
import random

import numpy as np
import pytest
import replays

from riskcert.stream.fingerprints import label_key, row_key
from riskcert.stream.guard import ReplayGuard, copies, labels, memory
from riskcert.stream.guard.keys import KeySet


class Dicts:
    batched = True

    def rows(self, X, positions):
        return [X[at] for at in positions]


def marked(rows, sizes, ids=None, saves=False, **options):
    """For each row: whether it is a first visit, whether it is a copy, and the findings."""
    guard = ReplayGuard(**options)
    X = [x for x, _ in rows]
    y = [label for _, label in rows]
    keys = list(map(row_key, X))
    found = []
    for size in sizes:
        block = slice(len(found), len(found) + size)
        if not keys[block]:
            return found
        if guard.wants_rows:
            guard.inspect(keys[block], X[block], Dicts())
        some_ids = ids and ids[block]
        new = guard.meet(keys[block])
        for marks in guard.mark(keys[block], new, y[block], some_ids):
            first = [True] * marks.size if marks.first is None else list(marks.first)
            copy = [False] * marks.size if marks.copy is None else list(marks.copy)
            found += zip(first, copy, [marks.findings] * marks.size, strict=True)
        if saves:
            saved = pickle.dumps(guard.to_state())
            assert b"riskcert" not in saved
            assert b"numpy" not in saved
            guard = ReplayGuard(**options)
            guard.restore(pickle.loads(saved))
    return found


def mixture(r):
    """Stretches of every kind of honest stream and replay, one after another."""
    features = r.choice([*replays.COARSE.values(), *replays.DETAILED.values()])
    rows = replays.sample(features, r, r.choice([200, 800, 3000]))
    ways = [
        *(replays.EPOCHS | replays.RESAMPLING).values(),
        lambda rows, r: [({"v": r.random()}, y) for _, y in rows * 2],
        lambda rows, r: [(x, y if r.random() < 0.7 else None) for x, y in rows],
        lambda rows, r: r.choices([(x, r.random()) for x, _ in rows], k=3000),
        lambda rows, r: list(r.choice(replays.HONEST)(r, 3000)),
    ]
    return [row for way in r.sample(ways, 2) for row in way(rows, r)][:7000]


@pytest.mark.parametrize("seed", range(24))
def test_marks_do_not_depend_on_the_blocks_or_on_saves(seed, monkeypatch):
    r = random.Random(seed)
    if seed % 4 == 0:
        monkeypatch.setattr(memory, "CAPACITY", 400)
        monkeypatch.setattr(copies, "ID_CAPACITY", 300)
    rows = mixture(r)
    ids = None
    if r.random() < 0.4:
        period = r.choice([50, 1000, 10**6])
        ids = [None if r.random() < 0.05 else at % period for at in range(len(rows))]
    options = {name: r.random() < 0.25 for name in ("frozen", "budgeted")}
    sizes = (r.choice([1, 3, 30, 500, 2000]) for _ in itertools.count())
    by_row = marked(rows, itertools.repeat(1), ids, **options)
    assert marked(rows, sizes, ids, saves=seed % 2, **options) == by_row


@pytest.mark.parametrize("stream", [replays.shifts, replays.prices, replays.exact_rule])
@pytest.mark.parametrize("epochs", [1, 3])
def test_marks_of_long_coarse_streams_do_not_depend_on_the_blocks(stream, epochs):
    rows = list(stream(random.Random(0), 9000 // epochs)) * epochs
    assert marked(rows, itertools.repeat(700)) == marked(rows, itertools.repeat(1))


def test_under_a_budget_no_mark_depends_on_its_own_label():
    r = random.Random(0)
    rows = [({"a": r.randrange(40)}, r.random()) for _ in range(100)] * 3
    whole = marked(rows, [len(rows)], budgeted=True)
    for at in range(0, len(rows), 7):
        hidden = [*rows[:at], (rows[at][0], None)]
        assert marked(hidden, [len(hidden)], budgeted=True)[-1] == whole[at]


def test_a_key_set_agrees_with_a_python_set():
    generator = np.random.default_rng(0)
    pool = generator.integers(2**64, size=20_000, dtype="u8")
    keys = KeySet()
    known = set()
    for step in range(120):
        if step in (60, 90):
            keys.halve(keys.halvings + 1)
        if step % 25 == 0:
            keys = KeySet.from_state(keys.to_state())
        block = generator.choice(pool, generator.choice([1, 20, 700]))
        tracked = [key < 2**64 >> keys.halvings for key in block.tolist()]
        absent = [key not in known for key in block.tolist()]
        assert keys.are_new(block).tolist() == np.logical_and(tracked, absent).tolist()
        expected = [not (key in known or known.add(key)) for key in block.tolist()]
        found = keys.add_many(block) if step % 3 else list(map(keys.add, block.tolist()))
        assert list(found) == np.logical_and(tracked, expected).tolist()


@pytest.mark.parametrize(
    "column", [[0.5, -0.0, 3.0], [1, 2**40, -7], [True, False], ["a", "b"], [1e30, 0.25], [3, 4]]
)
@pytest.mark.parametrize("are_classes", [False, True])
def test_a_column_of_labels_has_the_keys_of_its_cells(column, are_classes):
    for form in (column, np.array(column)):
        assert labels.keys_of(form, are_classes).tolist() == list(map(label_key, column))


def test_ids_of_64_bits_keep_every_digit():
    assert len(set(labels.keys_of([1, 2**63 + 1, 2**63 + 2], False).tolist())) == 3


def test_a_million_and_a_half_rows_are_tracked_one_by_one_in_six_megabytes():
    keys = np.random.default_rng(0).integers(2**64, size=1_600_000, dtype="u8")
    guard = ReplayGuard()

    def mark(keys):
        return guard.mark(keys, guard.meet(keys), np.zeros(len(keys), bool))

    assert all(marks.first is None for marks in mark(keys[:1_490_000]))
    assert not any(any(marks.first) for marks in mark(keys[:20_000]))
    assert len(pickle.dumps(guard.to_state())) < 6.3e6
    assert mark(keys[1_490_000:])[-1].findings.halvings == 1
