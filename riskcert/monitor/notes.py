"""What a monitor's report says of its rows: what is left out, and which rows the bound rests on."""

from collections.abc import Iterator
from typing import Any

from riskcert._printing import rounded_up
from riskcert.judging import Caveat, Kind
from riskcert.monitor.columns import excess
from riskcert.monitor.core import MonitorCore
from riskcert.monitor.report import NEW_ROWS, Report
from riskcert.monitor.views import FIRST, FIRST_OF_GROUPS, OUTSIDE

ADVICE = {
    "replay": (
        "Put further epochs inside `with model.unscored():`. If the repeats are natural, pass "
        "guard=False."
    ),
    "frozen": "If the repeats are natural, give each row its own row_id, or pass guard=False.",
    "pending": (
        "If labels come late, pass delayed=True. If only some rows get one, pass label_budget=, "
        "or give a RiskMonitor each row's probability. Predictions that are only tests belong "
        "inside `with model.unscored():`."
    ),
}
_WEIGHTED = (
    "The other certificates, and any window, are left out: their proofs need every row's label."
)
_FEW_VOUCHED = 2 / 3  # with a smaller share of the rows vouched for, the claim names them
# Nobody would act on a difference under a tenth of the bound, and under a point in a hundred.
_PART_OF_THE_BOUND = 0.1
_PART_OF_THE_RANGE = 0.01
_SOME_REPEATS = 0.95  # natural repeats are mentioned once fewer rows than this share are new


def _raises_the_bound(monitor: MonitorCore) -> bool:
    """Whether the guard adds more than half of the margin, which luck alone seldom does."""
    upper = monitor.upper
    mean = monitor.empirical_risk
    if monitor.views.findings.halvings:  # a sample's margin is wider with no repeat at all
        new_risk = max(map(monitor.mean_of, monitor.ledgers()))
        return new_risk - mean > upper - new_risk
    unguarded = monitor.unguarded_upper
    return upper - unguarded > (unguarded - mean) / 2


def repeats_matter(monitor: MonitorCore) -> bool:
    """Whether the guard raises the bound, or doubts many of the rows."""
    vouched = [view.rows for view in monitor.views.in_play.values()]
    return bool(vouched) and (min(vouched) < _FEW_VOUCHED * monitor.n or _raises_the_bound(monitor))


def scope(monitor: MonitorCore) -> tuple[int | None, str]:
    """If the claim is not about all predictions: how many it is about, and words for which."""
    in_play = monitor.views.in_play
    if monitor.views.findings.grouped:
        return in_play[FIRST].n, f"on {FIRST_OF_GROUPS}"
    if not repeats_matter(monitor):
        return None, ""
    if FIRST in in_play:
        return in_play[FIRST].n, NEW_ROWS
    return in_play[OUTSIDE].n, "outside a second pass"


def advice(monitor: Any, topic: str) -> str:
    return str(monitor.advice.get(topic, ADVICE[topic]))


def _vouched(monitor: MonitorCore) -> str:
    in_play = monitor.views.in_play
    if FIRST not in in_play:
        return f"{in_play[OUTSIDE].n:,} rows outside a second pass"
    rows = f"{in_play[FIRST].n:,} first visits"
    if monitor.views.findings.halvings:
        rows += " that the guard tracks (past 1.5 million, a random sample)"
    return rows


def rests_on(monitor: MonitorCore, subject: str) -> str:
    return (
        f"Rows have come again, as in a second epoch, so {subject} rests on the "
        f"{_vouched(monitor)}, and covers the models that met those."
    )


def _replay(monitor: MonitorCore) -> str:
    is_frozen = monitor.views.findings.frozen and "replay" not in monitor.advice
    return (
        f"{rests_on(monitor, 'the bound')} It is {rounded_up(monitor.upper)}. Over all "
        f"{monitor.n:,} rows it would be {rounded_up(monitor.unguarded_upper)}. "
        + advice(monitor, "frozen" if is_frozen else "replay")
    )


def replay_warning(monitor: MonitorCore) -> str | None:
    """If repeats cost enough to act on: both bounds, and what to do. Groups are meant to repeat."""
    if monitor.views.findings.grouped or not repeats_matter(monitor):
        return None
    unguarded = monitor.unguarded_upper
    low, high = monitor.loss_range
    slight = min(_PART_OF_THE_BOUND * (unguarded - low), _PART_OF_THE_RANGE * (high - low))
    return _replay(monitor) if monitor.upper - unguarded > slight else None


def _repeats(monitor: MonitorCore, upper: float) -> Iterator[str]:
    """Notes on repeats, where the opening lines say nothing of them."""
    views = monitor.views
    n = monitor.n
    if views.findings.grouped:
        yield (
            "Later rows of a group are not new to the model, so the claim is about first rows. "
            f"Over all {n:,} rows the bound is {rounded_up(monitor.unguarded_upper)}."
        )
        if monitor.account.counts["parts"] > 1:
            yield "A group may be in every part, so first rows count as those of an average one."
    elif views.in_play:
        yield f"The bound holds for all rows, and for the {_vouched(monitor)} alone."
    elif views.first and not views.findings.halvings and 0 < views.first.n < _SOME_REPEATS * n:
        own = monitor.upper_of(views.first, monitor.delta)
        if own > upper:
            yield (
                f"{1 - views.first.n / n:.0%} of the rows repeat an earlier one, as is natural for "
                "such coarse data. If they were instead drawn again from a fixed set, the bound "
                f"is {rounded_up(own)}, from the {views.first.n:,} first visits."
            )


def _trivial_scores(monitor: MonitorCore) -> str:
    scores = (f"{score:.4g} by {name}" for name, score in monitor.baselines.items())
    return f"the same rows, a trivial model scores {' and '.join(scores)}."


def trivial(monitor: MonitorCore, upper: float) -> Caveat | None:
    """A caveat if a trivial model may be as good."""
    scores = dict(monitor.baselines)
    if not scores or upper < min(scores.values()):
        return None
    text = f"The model has not been shown to beat a trivial one: on {_trivial_scores(monitor)}"
    return Caveat(Kind.TRIVIAL, text)


def _alarm(monitor: MonitorCore) -> str:
    columns = monitor.columns
    note = (
        f"While every row's risk is at most {columns.tolerance:g}, the chance that the alarm ever "
        f"fires is at most {columns.delta:g}."
    )
    if monitor.alarm_at is None:
        note = f"The alarm has not fired. {note}"
    if columns.warm_up:
        note += f" It ignores the first {columns.warm_up:,} rows."
    return note


def report(monitor: MonitorCore) -> Report:
    """`RiskMonitor.report`, with the lock held."""
    monitor.note_alarms()
    columns = monitor.columns
    record = monitor.row()
    counts = monitor.counts
    upper = record.get("anytime") or monitor.upper
    vouched, rows = scope(monitor)

    caveats = monitor.account.caveats
    notes: list[str] = []
    if vouched is not None and not monitor.views.findings.grouped:
        caveats.append(Caveat(Kind.REPLAY, _replay(monitor)))
    else:
        notes += _repeats(monitor, upper)
    if caveat := trivial(monitor, upper):
        caveats.append(caveat)
    elif dict(monitor.baselines):
        notes.insert(0, f"On {_trivial_scores(monitor)}")
    caveats.sort(key=lambda caveat: not caveat.blocks)

    notes += monitor.notes.values()
    if columns.hop:
        notes.append(f"The window holds the last {record['recent_rows']:,.0f} rows.")
    if columns.tolerance is not None:
        notes.append(_alarm(monitor))
    if columns.weighted:
        notes.append(_WEIGHTED)
    if unsent := monitor.unsent:
        notes.append(f"Records that could not be logged: {unsent:,}.")
    uncapped_mean = None
    if "capped" in counts:
        uncapped_mean = record["empirical_risk"] + excess(monitor.ledger.block.tallies, record["n"])
    return Report(
        claims=columns.bounds | monitor.published,
        row=record,
        loss=monitor.loss_name,
        loss_range=columns.loss_range,
        counts=counts,
        notes=notes,
        uncapped_mean=uncapped_mean,
        upper=upper,
        delta=columns.delta,
        alarm_at=monitor.alarm_at,
        warnings=[caveat.text for caveat in caveats],
        advice=advice(monitor, "pending"),
        vouched=vouched,
        scope=rows,
        source=monitor,
    )
