"""What a monitor's report says of its rows: what is left out, and which rows the bound rests on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from riskcert.monitor.columns import LEAST, excess
from riskcert.monitor.report import TRIVIAL, Report, rounded_up
from riskcert.monitor.views import FIRST, OUTSIDE

if TYPE_CHECKING:
    from riskcert.monitor.risk_monitor import RiskMonitor

ADVICE = {
    "replay": (
        "Put further epochs inside `with model.unscored():`. If the repeats are natural, pass "
        "guard=False."
    ),
    "pending": (
        "If labels come late, pass delayed=True. If only some rows get one, pass label_budget=, "
        "or give a RiskMonitor each row's probability. Predictions that are only tests belong "
        "inside `with model.unscored():`."
    ),
}
_WEIGHTED = (
    "The other certificates, and any window, are left out: their proofs need every row's label."
)


def repeats_matter(monitor: "RiskMonitor") -> bool:
    """Whether the guard raises the bound by half its margin, or doubts a third of the rows."""
    upper, unguarded, views = monitor.upper, monitor.unguarded_upper, monitor._views
    if 3 * min(view.rows for view in views.in_play.values()) < 2 * monitor.n:
        return True
    if views.findings.halvings:  # a sample's margin is wider with no repeat at all
        new_risk = monitor.row().get("new_risk", monitor.empirical_risk)
        return bool(new_risk - monitor.empirical_risk > upper - new_risk)
    return upper - unguarded > (unguarded - monitor.empirical_risk) / 2


def advice(monitor: Any, topic: str) -> str:
    return str(monitor.advice.get(topic, ADVICE[topic]))


def rests_on(monitor: "RiskMonitor", subject: str) -> str:
    in_play = monitor._views.in_play
    name = FIRST if FIRST in in_play else OUTSIDE
    rows = "first visits" if name == FIRST else "rows outside a second pass"
    if name == FIRST and monitor._views.findings.halvings:
        rows += " that the guard tracks (past 1.5 million, a random sample)"
    return (
        f"Rows have come again, as in a second epoch, so {subject} rests on the "
        f"{in_play[name].n:,} {rows}, and covers the models that met those."
    )


def replay(monitor: "RiskMonitor") -> str | None:
    """If repeats matter to the bound, which rows it rests on and what to do."""
    if not (monitor._views.in_play and repeats_matter(monitor)):
        return None
    return (
        f"{rests_on(monitor, 'the bound')} Over all {monitor.n:,} rows it would be "
        f"{rounded_up(monitor.unguarded_upper)}. {advice(monitor, 'replay')}"
    )


def _coarse(monitor: "RiskMonitor", upper: float) -> Iterator[str]:
    first, n = monitor._views.first, monitor.n
    if first is None or monitor._views.findings.halvings or not 0 < first.n < 0.95 * n:
        return
    frame = first.now()
    own = monitor._columns.upper(frame, monitor.delta, monitor._ledger.block.levels.get(LEAST))
    if own > upper:
        yield (
            f"{1 - first.n / n:.0%} of the rows repeat an earlier one, as is natural for such "
            "coarse data. If they were instead drawn again from a fixed set, the bound is "
            f"{rounded_up(own)}, from the {first.n:,} first visits."
        )


def _baselines(monitor: "RiskMonitor", upper: float) -> tuple[list[str], list[str]]:
    """A caveat if a trivial model may be as good, and else a note."""
    if not (scores := dict(monitor.baselines)):
        return [], []
    figures = " and ".join(f"{score:.4g} by {name}" for name, score in scores.items())
    figures = f"a trivial model scores {figures}"
    if upper < min(scores.values()):
        return [], [f"On the same rows, {figures}."]
    return [f"{TRIVIAL}: on the same rows, {figures}."], []


def report(monitor: "RiskMonitor") -> Report:
    columns, views, record = monitor._columns, monitor._views, monitor.row()
    n, delta, alarm_at = record["n"], columns.delta, monitor.alarm_at
    upper = record.get("anytime") or monitor.upper
    caveats, notes = _baselines(monitor, upper)
    vouched: Any = None
    if doubt := replay(monitor):
        caveats.insert(0, doubt)
        vouched = views.in_play.get(FIRST, views.in_play.get(OUTSIDE))
    elif FIRST in views.in_play and views.findings.halvings:
        notes.append("The guard tracks a sample of so many rows, which widens the bound a little.")
    elif FIRST not in views.in_play:
        notes += _coarse(monitor, upper)
    for topic, sentence in monitor.notes.items():
        (caveats if topic.startswith("!") else notes).append(sentence)
    if columns.tolerance is not None:
        if alarm_at is not None:
            caveats.insert(
                0,
                f"The alarm fired at row {alarm_at:,}: the risk rose above {columns.tolerance:g}.",
            )
        notes.append(
            ("" if alarm_at else "The alarm has not fired. ")
            + f"While every row's risk is at most {columns.tolerance:g}, the chance that "
            + f"{'the alarm' if alarm_at else 'it'} ever fires is at most {delta:g}."
            + (f" It ignores the first {columns.warm_up:,} rows." if columns.warm_up else "")
        )
    if columns.weighted:
        notes.append(_WEIGHTED)
    if unsent := monitor.unsent:
        notes.append(f"Records that could not be logged: {unsent:,}.")
    counts = monitor.counts
    return Report(
        columns.bounds | monitor._published,
        record,
        monitor.loss_name,
        columns.loss_range,
        counts,
        notes,
        record["empirical_risk"] + excess(monitor._ledger.block.tallies, n)
        if "capped" in counts
        else None,
        upper,
        delta,
        alarm_at,
        caveats,
        advice(monitor, "pending"),
        None if vouched is None else vouched.n,
        monitor,
    )
