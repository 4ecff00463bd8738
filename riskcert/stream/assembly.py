"""From the options to the loss, the monitor and the scorecard that they ask for."""

from typing import Any

from riskcert import losses, metrics
from riskcert.monitor import RiskMonitor
from riskcert.monitor.columns import Truth
from riskcert.results import Results
from riskcert.results.baselines import Baselines
from riskcert.scorecard import Scorecard
from riskcert.sinks import Destinations
from riskcert.stream.adapter import Adapter, Needs
from riskcert.stream.budget import LabelBudget
from riskcert.stream.options import Options

_COLUMNS = ("new_rows", "new_risk", "unscored", "rejected", "unmatched")
_COLUMNS_FOR_A_DEFAULT = ("defaulted", "overturned")
_MONITOR_OPTIONS = ("delta", "bounds", "a", "window", "tolerance", "history", "every")


def loss_for(options: Options, is_classifier: bool) -> losses.Loss | None:
    """The loss to certify. A regressor with metrics may have none."""
    if options.loss is not None or is_classifier or options.metrics is None:
        return losses.resolve(options.loss, options.loss_range, is_classifier)
    for name in ("tolerance", "oracle", "snapshots"):
        if getattr(options, name) not in (None, False):
            raise ValueError(f"{name}= is about a loss, so it needs loss=.")
    return None


def metrics_for(options: Options, loss: losses.Loss | None) -> Any:
    """The ``metrics=`` option, in which a name such as "rmse" borrows the cap of the loss."""
    if loss is not None and loss.capped:
        return metrics.resolve(options.metrics, loss=loss)
    return options.metrics


def needs_of(
    options: Options, loss: losses.Loss | None, card: Scorecard | None, is_classifier: bool
) -> Needs:
    if card is not None and card.for_classes not in (None, is_classifier):
        kind = "classifier" if card.for_classes else "regressor"
        raise ValueError(f"These metrics are for a {kind}, and the model is not one.")
    measures = [loss, *(card.metrics.values() if card is not None else ())]
    return Needs(
        prediction=card is not None or loss is None or not loss.needs_probabilities,
        probabilities=any(getattr(each, "needs_probabilities", False) for each in measures),
        scores=card is not None and card.needs_scores,
        confidence=options.label_budget is not None and is_classifier,
        positive=options.positive,
    )


def budget_for(options: Options, saved: dict[str, Any] | None) -> LabelBudget | None:
    if options.label_budget is None:
        return None
    if saved is None:
        return LabelBudget(options.label_budget, options.seed)
    return LabelBudget.from_state(saved["budget"])


def results_for(
    options: Options,
    adapter: Adapter,
    budget: LabelBudget | None,
    truth: Truth,
    saved: dict[str, Any] | None,
) -> Results:
    """New results, or those with a saved monitor and scorecard."""
    loss = loss_for(options, adapter.is_classifier)
    if saved is not None:
        monitor = saved["monitor"]
        card = saved["card"]
    else:
        card = None if options.metrics is None else _card(options, loss, adapter, budget)
        monitor = None if loss is None else _monitor(options, loss, budget, truth)

    # Under a budget the labelled rows are not typical, so they say nothing of a trivial model.
    baselines = None
    if loss is not None and budget is None:
        baselines = Baselines(loss, adapter.is_classifier)
    results = Results(loss, monitor, card, baselines)
    if budget is not None and options.seed is not None:
        results.account.seeds.add(int(options.seed))
    return results


def _monitor(
    options: Options, loss: losses.Loss, budget: LabelBudget | None, truth: Truth
) -> RiskMonitor:
    extras = _COLUMNS if options.default_label is None else _COLUMNS + _COLUMNS_FOR_A_DEFAULT
    monitor = RiskMonitor.for_loss(
        loss,
        extras=extras,
        min_probability=None if budget is None else budget.bound,
        log=Destinations.of(options.log),
        truth=truth,
        # A warm-up may be for the scorecard's alarms alone.
        warm_up=0 if options.watch and options.tolerance is None else options.warm_up,
        **{name: getattr(options, name) for name in _MONITOR_OPTIONS},
    )
    if options.is_delayed:
        monitor.account.counts["pending"] = 0
        monitor.advice["pending"] = "They wait for their label, or for an earlier one."
    if not options.guard:
        monitor.notes["replay"] = "The replay guard is off, so a second pass would go unnoticed."
    return monitor


def _card(
    options: Options, loss: losses.Loss | None, adapter: Adapter, budget: LabelBudget | None
) -> Scorecard:
    log = Destinations.of(options.log)
    # For ROC AUC and thresholds alone: a regressor's quantiles must hold under drift.
    is_frozen = adapter.is_frozen and adapter.is_classifier
    return Scorecard(
        metrics_for(options, loss),
        options.delta,
        positive=options.positive,
        classes=options.classes,
        frozen="model" if is_frozen else False,
        min_probability=None if budget is None else budget.bound,
        on_failure="worst",
        window=options.window,
        watch=options.watch,
        warm_up=options.warm_up if options.watch else 0,
        history=options.history is not False,
        log=log if loss is None else log.for_scorecard(),
        every=options.every,
    )
