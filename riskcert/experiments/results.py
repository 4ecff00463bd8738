"""An experiment's tidy tables."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from riskcert._numeric import Floats
from riskcert._printing import Printable
from riskcert.bounds.frozen import clopper_pearson

Tidy = dict[str, list[Any]]


class Outcome(NamedTuple):
    """One certificate on one run."""

    margins: Floats
    missed_last: bool | None
    missed_any: bool | None
    rows_needed: float
    seconds: float


class Run(NamedTuple):
    steps: Any
    """Where the margins were read."""
    outcomes: dict[str, Outcome]


def _tidy(rows: list[dict[str, Any]]) -> Tidy:
    return {name: [row[name] for row in rows] for name in rows[0]}


def records(table: Tidy) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _rate(name: str, misses: list[bool | None]) -> dict[str, float]:
    """The share of runs that missed, with an exact 95% interval."""
    figures = (math.nan,) * 3
    if None not in misses:
        count, runs = misses.count(True), len(misses)
        low, high = (
            1 - clopper_pearson(runs - count, runs, 0.025),
            clopper_pearson(count, runs, 0.025),
        )
        figures = count / runs, low, high
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


def _percent(row: dict[str, Any], name: str) -> str:
    if math.isnan(row[name]):
        return "unknown"
    return f"{row[name]:.1%} ({row[name + '_low']:.1%} to {row[name + '_high']:.1%})"


@dataclass(frozen=True, repr=False)
class Results(Printable):
    """What `compare` returns: four tables, as dicts of columns that pandas and polars accept.

    Each has the columns ``stream``, ``learner``, ``certificate`` and ``anytime``. ``+`` joins two
    experiments with the same δ.

    Attributes
    ----------
    margins, misses, rows_to_target, cost : dict
        The tables.
    delta : float
        The δ of every certificate.

    Examples
    --------
    >>> from riskcert.experiments import compare
    >>> results = compare(streams=["steady"], bounds=["anytime"], seeds=3, n=100)
    >>> results.margins["n"]
    [10, 20, 50, 100]
    """

    margins: Tidy
    """By ``n``: the bound minus the empirical risk; its mean, and its 10% and 90% quantiles."""
    misses: Tidy
    """How often the true risk was above the bound, at the final n and at any step."""
    rows_to_target: Tidy
    """The median step at which the bound first reached the target; infinite if most never did."""
    cost: Tidy
    """Microseconds a row for the whole trajectory. Only this table differs between reruns."""
    delta: float

    @classmethod
    def summarise(
        cls,
        runs: dict[tuple[str, str], list[Run]],
        targets: dict[tuple[str, str], float | None],
        anytime: dict[str, bool],
        delta: float,
    ) -> Self:
        margins, misses, needed, cost = [], [], [], []
        for (stream, learner), group in runs.items():
            for name, kind in anytime.items():
                key = {"stream": stream, "learner": learner, "certificate": name, "anytime": kind}
                outcomes = [run.outcomes[name] for run in group]
                by_step = defaultdict(list)
                for run, outcome in zip(group, outcomes, strict=True):
                    for step, margin in zip(run.steps.tolist(), outcome.margins, strict=True):
                        by_step[step].append(margin)
                for step, values in sorted(by_step.items()):
                    low, high = np.quantile(values, [0.1, 0.9]).tolist()
                    figures = {
                        "margin": float(np.mean(values)),
                        "margin_q10": low,
                        "margin_q90": high,
                    }
                    margins.append(key | {"n": step} | figures)
                rates = _rate("miss_final", [o.missed_last for o in outcomes])
                rates |= _rate("miss_any", [o.missed_any for o in outcomes])
                misses.append(key | {"runs": len(group)} | rates)
                rows, target = np.sort([o.rows_needed for o in outcomes]), targets[stream, learner]
                goal = {
                    "target": target,
                    "rows": float(rows[len(rows) // 2]),
                    "reached": float(np.isfinite(rows).mean()),
                }
                needed.append(key | (dict.fromkeys(goal, math.nan) if target is None else goal))
                times = [o.seconds / run.steps[-1] for run, o in zip(group, outcomes, strict=True)]
                cost.append(key | {"microseconds_per_row": 1e6 * float(np.median(times))})
        return cls(_tidy(margins), _tidy(misses), _tidy(needed), _tidy(cost), delta)

    def __add__(self, other: Self) -> Self:
        """The rows of two experiments together."""
        if other.delta != self.delta:
            raise ValueError("Only experiments with the same delta can be joined.")
        names = ("margins", "misses", "rows_to_target", "cost")
        tables = {n: _tidy(records(getattr(self, n)) + records(getattr(other, n))) for n in names}
        return type(self)(**tables, delta=self.delta)

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        last = {(r["stream"], r["learner"], r["certificate"]): r for r in records(self.margins)}
        rows = [
            [
                "stream",
                "learner",
                "certificate",
                "holds at",
                "final margin",
                "missed at final n",
                "missed at any step",
                "rows to target",
                "us a row",
            ]
        ]
        tables = map(records, (self.misses, self.rows_to_target, self.cost))
        for (key, margin), miss, needed, cost in zip(last.items(), *tables, strict=True):
            count = f"{needed['rows']:,.0f}" if math.isfinite(needed["rows"]) else "not reached"
            rows.append(
                [
                    *key,
                    "all steps" if miss["anytime"] else "one n",
                    f"{margin['margin']:.3g}",
                    _percent(miss, "miss_final"),
                    _percent(miss, "miss_any"),
                    "no target"
                    if math.isnan(needed["target"])
                    else f"{count} ({needed['target']:g})",
                    f"{cost['microseconds_per_row']:.2f}",
                ]
            )
        remarks = [
            "A margin is the bound minus the empirical risk. A miss is a bound below the true "
            "average risk; its rate comes with an exact 95% interval, and needs a known risk.",
            "A certificate that holds at one n promises nothing about misses at any step, and "
            "stopping when it reaches the target is not valid. Those figures are for comparison.",
        ]
        return f"{self.misses['runs'][0]:,} runs each, at delta = {self.delta:g}", rows, remarks

    def to_html(self, path: str | Path | None = None) -> str:
        """One self-contained page with the tables and plots; also written to ``path`` if given."""
        from riskcert.experiments.page import render

        page = render(self)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page
