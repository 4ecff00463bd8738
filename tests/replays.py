"""Streams on which the guard must be right. Each takes a `random.Random`.

Honest streams draw every label afresh. Replays have coin flips for labels, so that the risk on new
rows is 1/2 whatever the model.
"""


def shifts(r, n):
    for t in range(n):
        yield {"shift": t % 3, "day": t // 3 % 28}, r.random() < 0.04


def servers_in_turn(r, n):
    for t in range(n):
        yield {"host": f"web{t % 35}"}, r.random() < 0.08


def till_rolls(r, n):
    for t in range(n):
        yield (
            {"week": t // 400, "till": r.randrange(12), "aisle": r.randrange(40)},
            r.random() < 0.3,
        )


def news_feed(r, n):
    for t in range(n):
        yield (
            {"story": t // 15 - int(r.expovariate(0.05)), "app": r.choice("xy")},
            r.random() < 0.15,
        )


def thermostat(r, n):
    level = 0.0
    for _ in range(n):
        level = 0.98 * level + r.gauss(0, 0.4)
        yield {"degrees": round(18 + level, 1), "on": level < 0}, r.random() < 0.1


def new_catalogue(r, n):
    for t in range(n):
        yield (
            {"item": r.randrange(25) + 50 * (3 * t // n), "store": r.randrange(25)},
            r.random() < 0.25,
        )


def rule_breaks_down(r, n):
    for t in range(n):
        a, b = r.randrange(20), r.randrange(20)
        yield {"a": f"a{a}", "b": f"b{b}"}, a > b if 3 * t < n else r.random() < 0.5


def regular_customers(r, n):
    people = [{f"f{j}": r.gauss(0, 1) for j in range(6)} for _ in range(80)]
    for _ in range(n):
        yield r.choice(people), r.random() < 0.2


def resent_messages(r, n):
    for _ in range(n):
        row = {"size": r.random(), "hour": r.random()}, r.random() < 0.1
        yield from [row] * (1 + (r.random() < 0.03))


def exact_rule(r, n):
    for _ in range(n):
        x = {name: r.randrange(3) for name in "abcd"}
        yield x, x["a"] == x["b"] or r.random() < 0.001


def display_segments(r, n):
    for _ in range(n):
        digit = r.randrange(12)
        yield {f"s{bit}": (digit * 37) >> bit & 1 for bit in range(7)}, digit % 3 == 0


def questionnaire(r, n):
    """Ten answers that mostly agree, so rows repeat far more than independent cells would."""
    for _ in range(n):
        mood = r.randrange(3)
        x = {f"q{j}": mood if r.random() < 0.85 else r.randrange(3) for j in range(10)}
        yield x, sum(x.values()) > 11


def popular_pages(r, n):
    for _ in range(n):
        yield {"page": int(r.paretovariate(0.6)), "bot": r.random() < 0.1}, r.random() < 0.2


def one_hot_towns(r, n):
    for _ in range(n):
        yield {f"town{r.randrange(60)}": 1, f"age{r.randrange(8)}": 1}, r.random() < 0.3


def no_features(r, n):
    for _ in range(n):
        yield {}, r.random() < 0.1


def idle_at_night(r, n):
    for t in range(n):
        is_idle = t % 1000 >= 800
        yield {"load": 0 if is_idle else r.randrange(40)}, r.random() < 0.1


def prices(r, n):
    for _ in range(n):
        yield {"cents": round(r.lognormvariate(5, 1))}, r.random() < 0.3


def counts_per_minute(r, n):
    for _ in range(n):
        yield {f"c{j}": int(r.expovariate(1.5)) for j in range(6)}, r.random() < 0.05


def rare_faults(r, n):
    for _ in range(n):
        yield {"line": r.randrange(15), "part": r.randrange(15)}, r.random() < 0.01


def label_is_the_feature(r, n):
    for _ in range(n):
        yield {"colour": (colour := r.choice(["red", "green", "blue"]))}, colour == "red"


def dummies(r, n):
    for _ in range(n):
        chosen = [r.randrange(size) for size in (5, 6, 7)]
        x = {f"{j}={v}": float(v == chosen[j]) for j in range(3) for v in range(5 + j)}
        yield x, sum(chosen) > 8


def all_distinct(r, n):
    for t in range(n):
        yield {"time": 1.7e9 + t, "kind": r.randrange(3)}, r.random() < 0.2


HONEST = [
    *(shifts, servers_in_turn, till_rolls, news_feed, thermostat, new_catalogue, rule_breaks_down),
    *(regular_customers, resent_messages, exact_rule, display_segments, questionnaire),
    *(popular_pages, one_hot_towns, no_features, idle_at_night, prices, counts_per_minute),
    *(rare_faults, label_is_the_feature, dummies, all_distinct),
]
# These stop bringing new rows, or bring harder ones, so the first visits' bound is the larger.
WIDER = {new_catalogue: 1.12, questionnaire: 1.3}

DETAILED = {
    "words": lambda r: {f"w{r.randrange(50_000)}": 1 for _ in range(4)},
    "one float": lambda r: {"v": r.random()},
    "floats and flags": lambda r: {"v": r.gauss(0, 1), "flag": r.random() < 0.5},
    "thirty bits": lambda r: {f"b{j}": r.randrange(2) for j in range(30)},
    "mostly zeros": lambda r: {f"z{j}": r.random() * (r.random() < 0.4) for j in range(12)},
    "identifiers": lambda r: {"user": r.getrandbits(40), "kind": r.randrange(3)},
}
MIDDLING = {
    "3,000 cells": lambda r: {"a": r.randrange(30), "b": r.randrange(10), "c": r.randrange(10)},
    "sixteen flags": lambda r: {f"b{j}": r.random() < 0.25 for j in range(16)},
}
COARSE = {
    "1,000 cells": lambda r: {name: r.randrange(10) for name in "abc"},
    "100 cells": lambda r: {name: r.randrange(10) for name in "ab"},
}


def sample(features, r, n=800):
    return [(features(r), r.random() < 0.5) for _ in range(n)]


def with_buffer(rows, r, extra, reach=10**9):
    for at, row in enumerate(rows):
        yield row
        if r.random() < extra:
            yield rows[r.randint(max(at - reach, 0), at)]


EPOCHS = {
    "three in order": lambda rows, r: rows * 3,
    "two shuffled": lambda rows, r: rows + r.sample(rows, len(rows)),
    "back and forth": lambda rows, r: rows + rows[::-1] + rows,
}
RESAMPLING = {
    "bootstrap": lambda rows, r: r.choices(rows, k=3 * len(rows)),
    "thin buffer": lambda rows, r: list(with_buffer(rows, r, 0.1)),
    "short buffer": lambda rows, r: list(with_buffer(rows, r, 1, reach=10)),
    "each twice": lambda rows, r: [row for row in rows for _ in range(2)],
    "positives thrice": lambda rows, r: [row for row in rows for _ in range(1 + 2 * row[1])],
    "epochs by chunk": lambda rows, r: [
        x for at in range(0, 800, 100) for x in rows[at : at + 100] * 3
    ],
    "ten rows": lambda rows, r: rows[:10] * 60,
}
WITHOUT_A_PASS = {
    "minibatches": lambda rows, r: r.choices(rows, k=3 * len(rows)),
    "a buffer": lambda rows, r: list(with_buffer(rows, r, 1)),
    "a new split each epoch": lambda rows, r: [
        row for _ in range(4) for row in r.sample(rows, len(rows) * 7 // 10)
    ],
}
