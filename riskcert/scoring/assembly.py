"""From the options to the parts that a scorer is made of."""

from typing import Any

from riskcert import losses, metrics
from riskcert.monitor import RiskMonitor
from riskcert.monitor.columns import Truth
from riskcert.scorecard import Scorecard
from riskcert.scoring.adapter import Adapter, Needs
from riskcert.scoring.budget import LabelBudget
from riskcert.scoring.options import Options
from riskcert.scoring.oracles import Oracle
from riskcert.sinks import Destinations

_COLUMNS = ("new_rows", "new_risk", "unscored", "rejected", "unmatched")


class NoLoss(losses.Loss):
    """Stands in for a regressor that has only a scorecard: its monitor just counts the rows."""

    name = "share of rows with no prediction"
    binary = True

    def raw(self, y_true: Any, y_pred: Any) -> float:
        return 0.0


def loss_for(options: Options, is_classifier: bool) -> losses.Loss:
    if options.loss is not None or is_classifier or options.metrics is None:
        return losses.resolve(options.loss, options.loss_range, is_classifier)
    needing = [n for n in ("window", "tolerance", "oracle") if getattr(options, n) is not None]
    if needing or options.snapshots:
        raise ValueError(f"{[*needing, 'snapshots'][0]}= is about a loss, so it needs loss=.")
    return NoLoss()


def metrics_for(options: Options, loss: losses.Loss) -> Any:
    """The ``metrics=`` option, in which a name such as "rmse" borrows the cap of the loss."""
    return metrics.resolve(options.metrics, loss=loss) if loss.capped else options.metrics


def needs_of(
    options: Options, loss: losses.Loss, card: Scorecard | None, is_classifier: bool
) -> Needs:
    if card is not None and card.for_classes not in (None, is_classifier):
        kind = "classifier" if card.for_classes else "regressor"
        raise ValueError(f"These metrics are for a {kind}, and the model is not one.")
    measures = [loss, *(card.metrics.values() if card else ())]
    return Needs(
        prediction=card is not None or not loss.needs_probabilities,
        probabilities=any(getattr(each, "needs_probabilities", False) for each in measures),
        scores=card is not None and card.needs_scores,
        confidence=options.label_budget is not None and is_classifier,
        positive=options.positive,
    )


def new_monitor(
    options: Options, loss: losses.Loss, oracle: Oracle | None, budget: LabelBudget | None
) -> RiskMonitor:
    truth: Truth = None if oracle is None else "exact" if oracle.exact else "estimate"
    shared = ("delta", "bounds", "a", "window", "tolerance", "warm_up", "history", "every")
    defaults = () if options.default_label is None else ("defaulted", "overturned")
    monitor = RiskMonitor.for_loss(
        loss,
        extras=_COLUMNS + defaults,
        min_probability=None if budget is None else budget.bound,
        log=None if isinstance(loss, NoLoss) else Destinations.of(options.log),
        truth=truth,
        **{name: getattr(options, name) for name in shared},
    )
    if budget is not None and options.seed is not None:
        monitor.account.seeds.add(int(options.seed))
    if options.is_delayed:
        monitor.count("pending", 0)
        monitor.advice["pending"] = "They wait for their label, or for an earlier one."
    if not options.guard:
        monitor.notes["replay"] = "The replay guard is off, so a second pass would go unnoticed."
    return monitor


def new_card(
    options: Options, loss: losses.Loss, adapter: Adapter, budget: LabelBudget | None
) -> Scorecard | None:
    if options.metrics is None:
        return None
    log = Destinations.of(options.log)
    card = Scorecard(
        metrics_for(options, loss),
        options.delta,
        positive=options.positive,
        classes=options.classes,
        # For ROC AUC and thresholds alone: a regressor's quantiles must hold under drift.
        frozen=adapter.is_frozen and adapter.is_classifier,
        min_probability=None if budget is None else budget.min_probability,
        on_failure="worst",
        log=log if isinstance(loss, NoLoss) else log.for_scorecard(),
        every=options.every,
    )
    if budget is not None and options.seed is not None:
        # By which `merge` refuses two workers with the same coins.
        card.notes[f"seed {options.seed}"] = f"Labels were chosen with the seed {options.seed}."
    return card
