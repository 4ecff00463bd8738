"""Whatever is done in whatever order, the rows add up and every entry point agrees.

A plain list of the rows is the reference. Beside it, one wrapper takes them singly and is never
read, one takes them in batches and is read and saved at random, and a comparison takes them too.
"""

import pickle
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from river import base

import riskcert

CONDITION = "accuracy >= 0.3"
LIMIT = 0.7


class Told(base.Classifier):
    """Predicts what a row tells it to, or fails on it; singly and in batches."""

    def predict_one(self, x):
        if x["fails"]:
            raise RuntimeError("cannot predict")
        return x["answer"]

    def learn_one(self, x, y):
        if x["rejects"]:
            raise RuntimeError("cannot learn")

    def predict_many(self, X):
        if X["fails"].any():
            raise RuntimeError("cannot predict")
        return X["answer"]

    def learn_many(self, X, y):
        if X["rejects"].any():
            raise RuntimeError("cannot learn")


@dataclass
class Row:
    id: int
    x: dict
    label: int
    state: str = "pending"


def predict(model, rows, at_once):
    if at_once:
        with suppress(RuntimeError):
            model.predict_many(pd.DataFrame([r.x for r in rows]), row_ids=[r.id for r in rows])
    for row in () if at_once else rows:
        with suppress(RuntimeError):
            model.predict_one(row.x, row_id=row.id)


def learn(model, rows, at_once):
    if at_once:
        X, y = pd.DataFrame([r.x for r in rows]), pd.Series([r.label for r in rows])
        with suppress(RuntimeError):
            model.learn_many(X, y, row_ids=[r.id for r in rows])
    for row in () if at_once else rows:
        with suppress(RuntimeError):
            model.learn_one(row.x, row.label, row_id=row.id)


def figures(monitor, card):
    lines = [(line.value, line.lower, line.upper, line.n) for line in card.lines()]
    verdicts = [monitor.gate(LIMIT).status, card.meets(CONDITION, every_segment=True).status]
    return [monitor.empirical_risk, monitor.lower, monitor.upper, *np.ravel(lines)], verdicts


def agree(first, second):
    np.testing.assert_allclose(first[0], second[0], rtol=1e-7, atol=1e-9)
    assert first[1] == second[1]


class OnePath(RuleBasedStateMachine):
    @initialize(
        delayed=st.booleans(),
        by=st.sampled_from([None, "place"]),
        guard=st.booleans(),
        window=st.sampled_from([None, 20]),
        seed=st.integers(0, 1000),
    )
    def start(self, delayed, by, guard, window, seed):
        options = {"delayed": delayed, "by": by, "guard": guard, "window": window}
        options |= {"metrics": ["accuracy", "recall"], "history": 200}
        self.options, self.random = options, np.random.default_rng(seed)
        self.singly = riskcert.certify(Told(), **options)
        self.batched = riskcert.certify(Told(), **options)
        self.race = riskcert.Comparison({"a": Told(), "b": Told()}, **options)
        self.rows, self.waiting, self.corrected = [], [], False
        self.serve(1, "sound", True)  # so that the model is no longer cold

    def each(self):
        return (self.singly, False), (self.batched, True), (self.race, len(self.rows) % 2 == 0)

    @rule(
        size=st.sampled_from([1, 2, 7, 40]),
        fault=st.sampled_from(["sound"] * 4 + ["fails", "rejects"]),
        labelled=st.sampled_from([True, True, True, False]),
    )
    def serve(self, size, fault, labelled):
        rows = []
        for number in range(len(self.rows), len(self.rows) + size):
            label, is_right = self.random.random(2) < (0.5, 0.85)
            x = {"number": number, "answer": int(label == is_right), "place": number % 3}
            rows.append(Row(number, x | {name: name == fault for name in FAULTS}, int(label)))
        self.rows += rows
        if self.options["delayed"]:
            for model, at_once in self.each():
                predict(model, rows, at_once)
            self.waiting.append(rows)
            if labelled:
                self.label(-1)
            return
        for model, at_once in self.each():
            for part in [rows] if at_once else [[row] for row in rows]:
                predict(model, part, at_once)
                if labelled:
                    learn(model, part, at_once)
        if labelled:
            self.settle(rows)
        elif fault == "fails":
            self.settle(rows, "failed")
            self.serve(1, "sound", True)  # the next prediction shows that no label follows

    def settle(self, rows, state=None):
        for row in rows:
            row.state = state or ("rejected" if row.x["rejects"] else "labelled")

    @precondition(lambda self: self.waiting)
    @rule(which=st.integers(0, 10))
    def label(self, which):
        rows = self.waiting.pop(which % len(self.waiting))
        for model, at_once in self.each():
            learn(model, rows, at_once)
        self.settle(rows)

    @precondition(lambda self: self.waiting)
    @rule()
    def give_up(self):
        for model, _ in self.each():
            model.stop_waiting()
        while self.waiting:
            rows = self.waiting.pop()
            self.settle(rows, "failed" if rows[0].x["fails"] else "unknown")

    @rule(share=st.sampled_from([0.05, 0.5]))
    def correct(self, share):
        rows = [r for r in self.rows if r.state == "labelled" and self.random.random() < share]
        rows = [row for row in rows if not row.x["fails"]]
        for row in rows:
            row.label = 1 - row.label
        for model, at_once in self.each() if rows else ():
            learn(model, rows, at_once)
            self.corrected = True

    @rule()
    def read(self):
        assert self.batched.monitor.n == self.batched.scorecard.n
        assert self.race.monitor.n <= self.race.models["a"].monitor.n

    @rule()
    def save(self):
        self.batched, self.race = pickle.loads(pickle.dumps((self.batched, self.race)))

    def scored(self):
        rows = self.rows
        if self.waiting:
            rows = rows[: min(block[0].id for block in self.waiting)]
        return [row for row in rows if row.state not in ("pending", "rejected")], len(rows)

    def expected_states(self):
        scored, released = self.scored()
        rejected = sum(row.state == "rejected" for row in self.rows[:released])
        failed = sum(row.x["fails"] for row in scored)
        unknown = sum(row.state == "unknown" for row in scored)
        return {
            "covered": len(scored) - failed - unknown,
            "pending": len(self.rows) - len(scored) - rejected,
            "failed": failed,
            "rejected": rejected,
            "unknown": unknown,
            "unlabelled": 0,
            "unscored": 0,
        }

    def teardown(self):
        if not hasattr(self, "rows"):
            return
        states = self.expected_states()
        models = self.singly, self.batched, self.race.models["b"]
        for model in models:
            assert model.monitor.states == model.scorecard.states == states
            agree(*(figures(each.monitor, each.scorecard) for each in (self.singly, model)))
        assert sum(self.race.monitor.states.values()) == len(self.rows)
        assert self.race.monitor.best is None

        scored, _ = self.scored()
        is_right = [row.state == "labelled" and row.x["answer"] == row.label for row in scored]
        is_right = np.array(is_right) & [not row.x["fails"] for row in scored]
        assert self.singly.monitor.empirical_risk == pytest.approx(1 - is_right.mean())
        self.check_a_merge(states)
        if states["covered"] == len(self.rows):
            self.check_the_other_entry_points(is_right)

    def check_a_merge(self, states):
        """The two wrappers stand in for two workers."""
        for part in ("monitor", "scorecard"):
            merged = riskcert.merge(
                [getattr(m, part).to_dict() for m in (self.singly, self.batched)]
            )
            assert sum(merged.states.values()) == 2 * len(self.rows)
            assert merged.states["rejected"] == 2 * states["rejected"]
            assert merged.states["covered"] == 2 * states["covered"]

    def check_the_other_entry_points(self, is_right):
        pairs = [(row.x, row.label) for row in self.rows]
        options = {name: value for name, value in self.options.items() if name != "delayed"}
        result = riskcert.evaluate(pairs, Told(), batch_size=5, **options)
        if not self.corrected:  # the monitor's guesses keep what the first labels taught them
            own = figures(self.singly.monitor, self.singly.scorecard)
            agree(own, figures(result.monitor, result.scorecard))

        log = pd.DataFrame([row.x | {"label": row.label} for row in self.rows])
        columns = {"label": "label", "prediction": "answer", "by": options["by"]}
        summary = riskcert.certify_log(log, metrics=options["metrics"], **columns)
        held_out = riskcert.holdout(Told(), pairs, metrics=options["metrics"], by=options["by"])
        for card in (self.singly.scorecard, result.scorecard, summary.scorecard, held_out):
            assert card["accuracy"].value == pytest.approx(is_right.mean())
        for bound in (result.monitor, summary.monitor, held_out):
            assert bound.empirical_risk == pytest.approx(1 - is_right.mean())
        ends = [
            (card["recall"].lower, card["recall"].upper)
            for card in (result.scorecard, summary.scorecard)
        ]
        assert ends[0] == pytest.approx(ends[1])


FAULTS = ("fails", "rejects")
TestOnePath = pytest.mark.filterwarnings("ignore:.*come in runs")(OnePath.TestCase)
TestOnePath.settings = settings(max_examples=80, stateful_step_count=12)
