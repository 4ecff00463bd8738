"""What each run measures, and how the runs of all seeds become an experiment's tables."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats
from riskcert.bounds.frozen import clopper_pearson
from riskcert.experiments.results import Results
from riskcert.experiments.tables import Case, Record, tidy

_TAIL = 0.025  # on each side of a miss rate's interval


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


def _margins(runs: list[Run], certificate: str) -> Iterator[Record]:
    by_step = defaultdict(list)
    for run in runs:
        for step, margin in zip(run.steps.tolist(), run.outcomes[certificate].margins, strict=True):
            by_step[step].append(margin)
    for step, values in sorted(by_step.items()):
        low, high = np.quantile(values, [0.1, 0.9]).tolist()
        yield {"n": step, "margin": float(np.mean(values)), "margin_q10": low, "margin_q90": high}


def _miss_rate(name: str, misses: list[bool | None]) -> Record:
    """The share of runs that missed, with an exact 95% interval."""
    if None in misses:
        return dict.fromkeys([name, f"{name}_low", f"{name}_high"], math.nan)
    count = misses.count(True)
    runs = len(misses)
    return {
        name: count / runs,
        f"{name}_low": 1 - clopper_pearson(runs - count, runs, _TAIL),
        f"{name}_high": clopper_pearson(count, runs, _TAIL),
    }


def _rows_to_target(outcomes: list[Outcome], target: float | None) -> Record:
    if target is None:
        return dict.fromkeys(["target", "rows", "reached"], math.nan)
    rows = np.sort([outcome.rows_needed for outcome in outcomes])
    reached = float(np.isfinite(rows).mean())
    return {"target": target, "rows": float(rows[len(rows) // 2]), "reached": reached}


def summarise(
    runs: dict[Case, list[Run]],
    targets: dict[Case, float | None],
    anytime: dict[str, bool],
    delta: float,
) -> Results:
    """``anytime`` names the certificates, and says of each whether it holds at all steps."""
    margins: list[Record] = []
    misses: list[Record] = []
    needed: list[Record] = []
    cost: list[Record] = []
    for (stream, learner), group in runs.items():
        for name, is_anytime in anytime.items():
            key = {"stream": stream, "learner": learner, "certificate": name, "anytime": is_anytime}
            outcomes = [run.outcomes[name] for run in group]
            margins += [key | margin for margin in _margins(group, name)]
            rates = _miss_rate("miss_final", [outcome.missed_last for outcome in outcomes])
            rates |= _miss_rate("miss_any", [outcome.missed_any for outcome in outcomes])
            misses.append(key | {"runs": len(group)} | rates)
            needed.append(key | _rows_to_target(outcomes, targets[stream, learner]))
            seconds = np.median([run.outcomes[name].seconds / run.steps[-1] for run in group])
            cost.append(key | {"microseconds_per_row": 1e6 * float(seconds)})
    return Results(tidy(margins), tidy(misses), tidy(needed), tidy(cost), delta)
