"""The monitor and the scorecard that a plan asks for, with a log's rows added to them.

A log may have been sorted or split by anything, so both show only bounds that hold in any order.
Rows in groups are a stream unless `Plan.averages_groups`; docs/large-logs.md has the reasons.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from riskcert._numeric import Floats
from riskcert.logged.plan import Plan
from riskcert.logged.rows import array, coded, has_label, is_disputed, observations, value_of
from riskcert.logged.values import LoggedLoss
from riskcert.monitor import PairedMonitor, RiskMonitor
from riskcert.monitor.views import Findings, Marks
from riskcert.paired import PairedScorecard, fixed_set
from riskcert.results import Observations, Results, State
from riskcert.results.baselines import Baselines
from riskcert.results.coded import for_card
from riskcert.results.results import card_columns
from riskcert.results.sharing import share_account
from riskcert.scorecard import Scorecard, held_out
from riskcert.sinks import Destinations

_SEED = 0  # of the order in which a fixed set's groups are bet on; fixed, so that runs agree


def _monitor(plan: Plan) -> Any:
    options = {"any_order": True, **plan.monitor_options}
    options["in_time_order"] = plan.in_time_order and not plan.averages_groups
    if plan.compares:
        return _paired_monitor(plan, options)
    options["min_probability"] = plan.min_probability
    if plan.watch and "tolerance" not in plan.over_time:
        options["warm_up"] = 0  # it is for the scorecard's alarms alone
    if not plan.keeps_history:
        options["history"] = False
    if plan.loss is None:
        extras = ("unknown",) * plan.allows_gaps
        monitor = RiskMonitor(loss_range=plan.loss_range, extras=extras, **options)
    else:
        monitor = RiskMonitor.for_loss(plan.loss, **options)
    if plan.column:
        monitor.loss_name = LoggedLoss(plan.column, plan.loss_range, bool(plan.loss)).name
    if plan.grade:
        monitor.loss_name = f"shortfall of {plan.grade!r} from {plan.value_range[1]:g}"
    return monitor


def _paired_monitor(plan: Plan, options: dict[str, Any]) -> PairedMonitor:
    assert plan.loss is not None  # the plan has refused
    own = ("delta", "any_order", "in_time_order", "history", "log", "every")
    options = {name: value for name, value in options.items() if name in own}
    monitor = PairedMonitor(plan.prediction, loss_range=plan.loss_range, **options)
    monitor.loss_name = plan.loss.name
    monitor.notes["loss"] = f"The loss is the {plan.loss.name}."
    return monitor


def _card_options(plan: Plan) -> dict[str, Any]:
    """Those that every kind of scorecard takes."""
    positive = plan.positive if plan.classify else None
    return {
        "delta": plan.monitor_options.get("delta", 0.05),
        "positive": None if positive is None else value_of(positive),
        "classes": list(map(value_of, plan.known_classes)) or None,
    }


def _scorecard(plan: Plan) -> Any:
    options = _card_options(plan)
    options.update(on_failure="worst", in_time_order=plan.in_time_order)
    if plan.compares:
        segments = None if plan.by else ()  # so that all of δ goes to the overall intervals
        paired = PairedScorecard(plan.prediction, plan.metrics, segments=segments, **options)
        paired.state.reader.checks_classes = plan.positive is None
        paired.state.may_be_sorted = not plan.time
        return paired
    options |= {name: plan.monitor_options.get(name) for name in ("window", "log", "every")}
    if plan.has_monitor and options["log"] is not None:
        options["log"] = Destinations.of(options["log"]).for_scorecard()
    card = Scorecard(
        plan.metrics,
        threshold=plan.cut,
        # Rows that share a group are not i.i.d., though the model is fixed.
        frozen="model" if plan.frozen and plan.group else plan.frozen,
        min_probability=plan.min_probability,
        watch=plan.watch or None,
        warm_up=plan.monitor_options.get("warm_up", 0) if plan.watch else 0,
        any_order=True,
        history=plan.keeps_history and plan.monitor_options.get("history") is not False,
        **options,
    )
    # The decoder checks it on the whole log. In a sorted one, it may well come last.
    if plan.positive is not None:
        card.trust_classes()
    return card


def _kept(plan: Plan, batches: Iterable[Any], counts: Counter[str]) -> Iterator[Any]:
    """The batches less any rows that chance left unlabelled, and with their labels counted."""
    for batch in batches:
        is_labelled = has_label(batch)
        if plan.drawn:
            is_drawn = array(batch["drawn"])
            counts["undrawn_labels"] += int((is_labelled & ~is_drawn).sum())
            is_labelled &= is_drawn
        counts["labelled"] += int(is_labelled.sum())
        if plan.unlabelled == "random":
            is_kept = is_labelled | is_disputed(batch)
            counts["unlabelled"] += int((~is_kept).sum())
            batch = batch.filter(is_kept)
        if len(batch):
            yield batch


def _marks(plan: Plan, batch: Any) -> Marks | None:
    if not plan.group:
        return None
    findings = Findings(grouped=True, frozen=plan.frozen, sampled=True)
    return Marks(len(batch), array(batch["is_first"]), ~array(batch["is_sampled"]), findings)


def _paired_columns(plan: Plan, blocks: list[Observations]) -> dict[str, Any]:
    predictions = (for_card(rows.prediction) for rows in blocks)
    return {
        "y_true": for_card(blocks[0].label),
        "y_pred": dict(zip(plan.prediction, predictions, strict=True)),
        "segment": for_card(blocks[0].segment),
    }


def add_stream(plan: Plan, batches: Iterable[Any], counts: Counter[str]) -> tuple[Any, Any]:
    """The monitor and the scorecard of these rows, in their order and in bounded memory."""
    card = _scorecard(plan) if plan.metrics else None
    monitor = _monitor(plan) if plan.has_monitor else None
    share_account(monitor, card)
    if plan.compares:
        _compare(plan, _kept(plan, batches, counts), monitor, card)
        return monitor, card

    baselines = None
    # Rows chosen for labelling are no fair sample for a trivial model's score.
    if plan.loss and not plan.values and not plan.probability:
        baselines = Baselines(plan.loss, plan.classify)
    results = Results(None if plan.values else plan.loss, monitor, card, baselines)
    for batch in _kept(plan, batches, counts):
        (rows,) = observations(plan, batch, results.n)
        results.add(rows, _marks(plan, batch))
    return monitor, card


def _compare(plan: Plan, batches: Iterable[Any], monitor: Any, card: Any) -> None:
    for batch in batches:
        blocks = observations(plan, batch, monitor.n)
        marks = _marks(plan, batch)
        if card is not None:
            unknown = blocks[0].are(State.UNKNOWN)
            card.update_many(**_paired_columns(plan, blocks), unknown=unknown, marks=marks)
        monitor.record_many(np.column_stack([np.asarray(rows.loss) for rows in blocks]), marks)


def _mean_losses(plan: Plan, rows: Observations, groups: Any) -> Floats:
    """A cap then applies to the means, which can only raise them above those of capped losses."""
    raw = np.asarray(rows.loss)
    raw = np.where(np.isnan(raw), plan.loss_range[1], raw)
    means: Floats = np.bincount(groups, raw) / np.bincount(groups)
    return means.clip(plan.loss_range[0], raw.max())  # against rounding


def add_groups(plan: Plan, batches: Iterable[Any], counts: Counter[str]) -> tuple[Any, Any]:
    """The same for a fixed set, in memory, of which each group is one row."""
    kept = list(_kept(plan, batches, counts))
    monitor: Any = _monitor(plan) if plan.has_monitor else None
    if not kept:
        return monitor, _scorecard(plan) if plan.metrics else None
    batch = pa.concat_batches(kept)
    blocks = observations(plan, batch, 0)
    groups = coded(batch["group"]).codes
    counts["pooled"] += len(batch) - int(groups.max()) - 1

    if plan.compares:
        monitor.record_many(np.column_stack([_mean_losses(plan, rows, groups) for rows in blocks]))
        monitor.close_set("groups", None, {})
    elif monitor is not None:
        monitor.record_many(_mean_losses(plan, blocks[0], groups))
    if not plan.metrics:
        return monitor, None

    options = _card_options(plan)
    if plan.compares:
        options |= _paired_columns(plan, blocks) | {"groups": groups.tolist()}
        return monitor, fixed_set.held_out(list(plan.prediction), plan.metrics, **options)
    options |= card_columns(blocks[0]) | {"groups": groups, "threshold": plan.cut, "seed": _SEED}
    return monitor, held_out(plan.metrics, for_card(blocks[0].label), on_failure="worst", **options)
