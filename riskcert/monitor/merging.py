"""One monitor from those of several workers or partitions.

Rows may have been dealt to the parts by their outcome, so a merge shows the bound that holds in any
order, whose sums simply add. docs/proofs.md has the proof.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riskcert.judging import Account, Caveat, Kind
from riskcert.monitor import entries, gate
from riskcert.monitor.columns import LEAST, Columns
from riskcert.monitor.core import ALARMS, MonitorCore
from riskcert.monitor.latest import Stretches
from riskcert.monitor.ledger import Checkpoint, Ledger
from riskcert.monitor.views import FIRST, OUTSIDE, Findings, Views


class _Part(NamedTuple):
    """A monitor's figures, all from one moment."""

    sums: dict[str | None, Checkpoint]
    """Over all rows, under ``None``, and over each view in play."""
    account: Account
    runs: set[str]
    baselines: dict[str, float]


def _read(monitor: MonitorCore, has_guesses: bool) -> _Part:
    with monitor.lock:
        monitor.note_alarms()
        ledgers = [(None, monitor.ledger), *monitor.views.in_play.items()]
        sums = {name: _closed(ledger, monitor, has_guesses) for name, ledger in ledgers}
        account = Account.from_state(monitor.account.to_state())
        account.pending -= sums[None].n - monitor.n
        account.counts.setdefault("parts", 1)
        if monitor.alarm_at:
            account.counts["alarms"] += 1
        for subject in ALARMS:  # the count stands for them
            account.withdraw(Kind.ALARM, subject)
        for caveat in account.caveats:  # which the other parts' labels must not drown
            if caveat.kind is Kind.PROBABILITIES:
                account.withdraw(caveat.kind, caveat.subject)
                account.note(caveat._replace(subject="a merged part"))
        return _Part(sums, account, set(monitor.runs), dict(monitor.baselines))


def _closed(ledger: Ledger, monitor: MonitorCore, has_guesses: bool) -> Checkpoint:
    """The sums, with the row that the part was waiting for at each side's worst value.

    To end just before that row would be a choice by result, if errors' labels are slower.
    """
    account = monitor.account
    columns = monitor.columns
    end = ledger.block.checkpoint()
    if account.is_waiting and not account.counts["parts"]:
        ledger = Ledger(columns.rules, start=end)
        if columns.weighted is None:
            entry = entries.unknown(columns, None, 0.0)
        else:
            if account.next_pending is None:
                probability = columns.weighted.min_probability
                entry = entries.unseen(columns, probability, has_guesses)
            else:
                probability, guess = account.next_pending
                entry = entries.unknown(columns, probability, guess)
            ledger.set_level(LEAST, min(probability, end.levels.get(LEAST, 1.0)))
        ledger.append(*entry)
        end = ledger.block.checkpoint()
    return end if columns.in_time_order else end._replace(stretches=Stretches.of())


def _latest(parts: list[Checkpoint], scales: list[float], first: MonitorCore) -> Stretches:
    """The latest rows of all parts together, and of the one where they are worst.

    The first would show an outage of parallel workers, and the second one of consecutive days.
    """
    each = [part.stretches.scaled(scale) for part, scale in zip(parts, scales, strict=True)]
    pooled = Stretches.pooled(each, [p.weight * s for p, s in zip(parts, scales, strict=True)])
    own = Stretches.inherited(*np.hstack(each)[Stretches._fields.index("share") :])
    own = own._replace(share=own.share / len(parts))
    halvings = max(part.halvings for part in parts)
    worst = own.take(np.argsort(gate.refuting(first, own, halvings))[-1:])
    both = Stretches.of(np.hstack([pooled, worst]))
    # Half of the test's δ is left for the rows that come after the merge.
    return both._replace(share=both.share / 4)


def _added(parts: list[Checkpoint], columns: Columns, first: MonitorCore) -> Checkpoint:
    halvings = max(part.halvings for part in parts)
    scales = [2.0 ** (part.halvings - halvings) for part in parts]

    def total(values: Any) -> float:
        return math.fsum(value * scale for value, scale in zip(values, scales, strict=True))

    squares = total(part.states["squares"][0] for part in parts)
    names = sorted({name for part in parts for name in part.tallies})
    least = [part.levels[LEAST] for part in parts if LEAST in part.levels]
    return Checkpoint(
        n=sum(part.n for part in parts),
        weight=total(part.weight for part in parts),
        total=total(part.total + part.carry + part.partial for part in parts),
        carry=0.0,
        partial=0.0,
        states={"squares": (squares,), "anytime": columns.default.start()},
        tallies={name: total(part.tallies.get(name, 0.0) for part in parts) for name in names},
        levels={LEAST: min(least)} if least else {},
        halvings=halvings,
        stretches=_latest(parts, scales, first),
    )


def _mean_part(whole: Checkpoint, parts: int) -> Checkpoint:
    """The sums of an average part, in whole rows: a group may have a first row in every part."""
    n = whole.n // parts
    mean = whole.scaled(n / max(whole.n, 1))
    return mean._replace(n=n, weight=mean.weight if mean.halvings else float(n))


def _settings(monitor: MonitorCore) -> dict[str, Any]:
    columns = monitor.columns
    shared = {name: getattr(columns, name) for name in ("delta", "loss_range", "a", "truth")}
    floors = columns.weighted and (columns.weighted.min_probability, columns.weighted.first_floor)
    return shared | {"loss": monitor.loss_name, "min_probability or label_budget": floors}


def _check(monitors: Sequence[MonitorCore], parts: list[_Part]) -> None:
    owners: dict[str, int] = {}
    expected = _settings(monitors[0])
    for number, (monitor, part) in enumerate(zip(monitors, parts, strict=True), 1):
        for name, value in _settings(monitor).items():
            if value != expected[name]:
                raise ValueError(
                    f"Parts 1 and {number} differ in {name}: {expected[name]!r} and {value!r}."
                )
        for run in part.runs:
            if owners.setdefault(run, number) != number:
                raise ValueError(
                    f"Parts {owners[run]} and {number} have rows in common, as a monitor has with "
                    "its own earlier save or with a copy of it; merge only the latest save of each "
                    "worker."
                )


def _columns(each: list[Columns]) -> Columns:
    """The columns that all parts have, and that add."""
    first = each[0]
    bounds = {
        column: bound
        for column, bound in first.bounds.items()
        if not first.needs_order(column)
        and all(other.weighted or other.bounds.get(column) == bound for other in each)
    }
    columns = replace(
        first,
        bounds=bounds,
        tolerance=None,
        warm_up=0,
        extras=tuple(dict.fromkeys(name for other in each for name in other.extras)),
        any_order=True,
        in_time_order=any(other.in_time_order for other in each),
    )
    if any(other.has_guesses for other in each):
        columns.allow_guesses()
    return columns


def merge_into(merged: MonitorCore, monitors: Sequence[MonitorCore]) -> None:
    """Build ``merged`` from the monitors, which stay as they are."""
    has_guesses = any(monitor.columns.has_guesses for monitor in monitors)
    parts = [_read(monitor, has_guesses) for monitor in monitors]
    _check(monitors, parts)
    first = monitors[0]
    columns = _columns([monitor.columns for monitor in monitors])
    account = Account.merged(part.account for part in parts)
    whole = _added([part.sums[None] for part in parts], columns, first)
    merged.build(columns, first.past.length, whole, account)

    def view(*names: str) -> Checkpoint | None:
        """Over the first of these views that each part has in play, or else over all its rows."""
        if not any(names[0] in part.sums for part in parts):
            return None
        chosen = [next(p.sums[name] for name in (*names, None) if name in p.sums) for p in parts]
        return _added(chosen, columns, first)

    findings = Findings(
        grouped=any(monitor.views.findings.grouped for monitor in monitors),
        frozen=all(monitor.views.findings.frozen for monitor in monitors),
    )
    firsts = view(FIRST, OUTSIDE)
    if firsts is not None and findings.grouped:
        firsts = _mean_part(firsts, len(parts))
    twins = {"first": firsts, "outside": view(OUTSIDE), "checkpoint": None}
    merged.views = Views.from_state(twins | {"verdict": findings._asdict()}, columns.ledger)

    scored = [part for part in parts if part.sums[None].n]
    merged.baselines = {
        name: sum(part.baselines[name] * part.sums[None].n for part in scored) / whole.n
        for name in (scored[0].baselines if scored else ())
        if all(name in part.baselines for part in scored)
    }
    for monitor, part in zip(monitors, parts, strict=True):
        merged.runs |= part.runs
        merged.notes |= {t: s for t, s in monitor.notes.items() if t not in ("target", "snapshots")}
    merged.loss_name = first.loss_name
    merged.advice = dict(first.advice)

    lost = {name for each in monitors for name in (*each.bounds, *each.published)}
    lost |= {"the alarm" for each in monitors if each.tolerance is not None}
    if lost := lost - columns.bounds.keys():
        text = f"Left out, as the parts' figures do not add: {', '.join(sorted(lost))}."
        account.note(Caveat(Kind.MERGE, text))
