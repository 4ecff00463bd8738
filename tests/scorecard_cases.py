"""A card and rows for each way that a scorecard can be used."""

import numpy as np
import pytest

from riskcert import Scorecard, losses, metrics

_rng, _N = np.random.default_rng(7), 600
_y = (_rng.random(_N) < 0.4).astype(float)
_score = np.round(1 / (1 + np.exp(-(_rng.normal(size=_N) + 2 * _y - 1))), 1)
_pred = (_score > 0.5).astype(float)
_segment = _rng.choice(["FR", "DE", "US"], _N, p=[0.7, 0.28, 0.02])
_animal = _rng.choice(["cat", "dog", "emu"], _N).astype(object)
_guessed = np.where(_rng.random(_N) < 0.7, _animal, _rng.choice(["cat", "dog", "fox"], _N))
_chance = np.where(_pred == 1, 1.0, _rng.choice([0.05, 0.3], _N))
_drawn, _lost, _failed = (_rng.random(_N) < p for p in (_chance, 0.05, 0.03))
_RATES = ["accuracy", "recall", "precision", "f1", "fpr", "balanced_accuracy", "macro_f1"]


class Large(metrics.Metric):
    def value(self, y_true, y_pred, score):
        return abs(y_true - y_pred) < 0.5 if y_true > 0.5 else None


def _case(asked, options, **columns):
    return lambda **more: Scorecard(asked, **options, **more), columns | {"segment": _segment}


CASES = {
    "binary": _case(_RATES, {}, y_true=_y, y_pred=_pred),
    "scores": _case(
        [*_RATES, "roc_auc", "brier", "zero_one", losses.LogLoss(1)],
        {"frozen": True, "positive": "yes"},
        y_true=np.where(_y == 1, "yes", "no"),
        score=_score,
    ),
    "classes seen": _case(
        ["balanced_accuracy", "macro_f1", "zero_one"], {}, y_true=_animal, y_pred=_guessed
    ),
    "classes listed, with gaps": _case(
        _RATES,
        {"classes": ["fox", "emu", "dog", "cat"], "on_failure": "worst"},
        y_true=np.where(_lost, None, _animal),
        y_pred=np.where(_failed, None, _guessed),
        unknown=_lost,
    ),
    "regression, with gaps": _case(
        ["p50", "p90", "rmse", losses.Squared(0.2), losses.Tolerance(0.3), Large()],
        {"on_failure": "worst"},
        y_true=np.where(_lost, np.nan, _y),
        y_pred=np.where(_failed, np.nan, _score),
        unknown=_lost,
    ),
    "few labels": _case(
        [*_RATES, Large(), losses.LogLoss(1)],
        {"min_probability": 0.05, "classes": [0, 1], "on_failure": "worst"},
        y_true=np.where(_drawn & ~_lost, _y, np.nan),
        y_pred=np.where(_failed, np.nan, _pred),
        score=_score,
        probability=_chance,
        unknown=_drawn & _lost,
    ),
}


def feed_one_by_one(card, columns, then=lambda: None):
    for values in zip(*(column.tolist() for column in columns.values()), strict=True):
        row = dict(zip(columns, values, strict=True))
        if row.pop("unknown", False):
            del row["y_true"]
            card.update_unknown(**row)
        else:
            card.update(**row)
        then()


def assert_same(card, other):
    assert card.counts == other.counts
    ours, theirs = card.table(), other.table()
    for name, column in ours.items():
        if isinstance(column, list):
            assert column == theirs[name]
        else:
            assert column == pytest.approx(theirs[name], rel=1e-9, abs=1e-12, nan_ok=True), name
