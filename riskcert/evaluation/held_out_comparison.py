"""`holdout` of several finished models: which is better, on the same rows.

Each model is scored as it would be alone. The differences then get bounds that hold in any order
of the rows, with each group as one row if there are groups.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert.evaluation.held_out_rows import HeldOutRows, by_group, in_memory, score_held_out
from riskcert.judging.winner import Winner
from riskcert.losses import Loss
from riskcert.metrics import resolve
from riskcert.monitor import PairedMonitor
from riskcert.monitor.paired import PairedReport
from riskcert.monitor.pairs import check_names
from riskcert.paired import PairedScorecard, fixed_set
from riskcert.paired.rates import is_rate
from riskcert.results import Observations
from riskcert.results.raw import bounded
from riskcert.storage import opened, seal
from riskcert.stream.rows import spare

# Every model is scored with the first one's, which are its own if it is a wrapper.
_SHARED_OPTIONS = ("delta", "metrics", "by", "positive", "classes")


@dataclass(frozen=True, repr=False)
class HeldOutComparison:
    """What `holdout` returns for several models. It prints as its reports.

    Attributes
    ----------
    monitor : PairedMonitor
        The differences in risk.
    scorecard : PairedScorecard or None
        With ``metrics=``, the differences in those, under a δ of their own.

    Examples
    --------
    >>> from riskcert import adapt, holdout
    >>> X = np.random.default_rng(0).normal(size=(1000, 1))
    >>> models = {"keen": adapt(lambda X: X[:, 0] > -0.1), "shy": adapt(lambda X: X[:, 0] > 0.5)}
    >>> result = holdout(models, X, X[:, 0] > 0, metrics=["recall", "precision"])
    >>> result.best, result.verdict("keen", "shy", "precision")
    ('keen', 'shy')
    """

    monitor: PairedMonitor
    scorecard: PairedScorecard | None = None

    def _card(self) -> PairedScorecard:
        if self.scorecard is None:
            raise ValueError("There is no scorecard: use holdout(..., metrics=[...]).")
        return self.scorecard

    def interval(
        self, first: str, second: str, metric: str | None = None, *, segment: Hashable | None = None
    ) -> tuple[float, float]:
        """An interval for the risk, or a metric, of ``first`` minus that of ``second``."""
        if metric is None:
            _check_overall(segment)
            return self.monitor.interval(first, second)
        return self._card().interval(first, second, metric, segment=segment)

    def verdict(
        self,
        first: str,
        second: str,
        metric: str | None = None,
        *,
        segment: Hashable | None = None,
        margin: float = 0.0,
    ) -> Winner:
        """The name of the one with the lower risk, or the better metric; or ``"undecided"``."""
        if metric is None:
            _check_overall(segment)
            return self.monitor.verdict(first, second, margin=margin)
        return self._card().verdict(first, second, metric, segment=segment, margin=margin)

    @property
    def best(self) -> str | None:
        """The model whose risk has been shown to be the lowest, if there is one."""
        return self.monitor.best

    def report(self) -> PairedReport:
        """Every pair's difference in risk, with its interval and verdict."""
        return self.monitor.report()

    def _reports(self) -> list[Any]:
        return [part.report() for part in (self.monitor, self.scorecard) if part is not None]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._reports()))

    def _repr_html_(self) -> str:
        return "".join(report._repr_html_() for report in self._reports())

    def __getstate__(self) -> dict[str, Any]:
        return seal("held-out comparison", {"monitor": self.monitor, "scorecard": self.scorecard})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        with opened("held-out comparison", state, pickled=True) as saved:
            vars(self).update(monitor=saved["monitor"], scorecard=saved["scorecard"])


def _check_overall(segment: Hashable | None) -> None:
    if segment is not None:
        raise ValueError('Only metrics are compared by segment: name one, such as "accuracy".')


def score_each(
    models: Mapping[Any, Any], X: Any, y: Any, groups: Any, given: dict[str, Any]
) -> dict[str, HeldOutRows]:
    """Every model's answers on the same rows, in the same order, under the same loss."""
    names = check_names(models)
    X, y, groups = in_memory(X, y, groups)
    scored: dict[str, HeldOutRows] = {}
    for name, model in zip(names, models.values(), strict=True):
        # A copy for each, as one model's steps may edit their input.
        own = scored[name] = score_held_out(model, spare(X), y, groups, given)
        if own.loss is None:
            raise ValueError("Models are compared by their loss, so a regression needs loss=.")
        if name == names[0]:
            given = given | {option: getattr(own.options, option) for option in _SHARED_OPTIONS}
            given |= {"loss": own.loss, "loss_range": None}

    # A wrapper's own group= says how the rows are grouped, whichever model has it.
    found = [each.rows.group for each in scored.values() if each.rows.group is not None]
    for each in scored.values():
        each.rows.group = found[0] if found else None
    return scored


def compare(scored: Mapping[str, HeldOutRows], has_metrics: bool) -> HeldOutComparison:
    """Unless the call ``has_metrics``, those of a wrapper are compared if they can be."""
    views = [set(view) for each in scored.values() for view in each.views.values()]
    vouched = sorted(set.intersection(*views)) if views else None
    monitor = _monitor(scored, vouched)
    card = _scorecard(scored, vouched, has_metrics)
    if card is not None:
        card.share(monitor.lock, monitor.account)
    for name, each in scored.items():
        for caveat in each.account.caveats:
            monitor.account.note(caveat._replace(text=f"{name}: {caveat.text}", subject=name))
    return HeldOutComparison(monitor, card)


def _monitor(scored: Mapping[str, HeldOutRows], vouched: list[int] | None) -> PairedMonitor:
    options, loss, rows, _, _ = next(iter(scored.values()))
    assert loss is not None  # `score_each` has refused

    def monitor_of(blocks: list[Observations]) -> PairedMonitor:
        monitor = PairedMonitor(list(scored), options.delta, loss.range, in_time_order=False)
        monitor.record_many(np.column_stack([_raw_by_group(loss, block) for block in blocks]))
        return monitor

    blocks = [each.rows for each in scored.values()]
    monitor = monitor_of(blocks)
    monitor.loss_name = loss.name
    monitor.notes["loss"] = f"The loss is the {loss.name}."
    twin = None if vouched is None else monitor_of([block.take(vouched) for block in blocks])
    excess = {name: _excess(loss, each.rows) for name, each in scored.items()}
    monitor.close_set("rows" if rows.group is None else "groups", twin, excess)
    return monitor


def _raw_by_group(loss: Loss, rows: Observations) -> Any:
    raw = np.asarray(rows.loss, float)
    return raw if rows.group is None else by_group(bounded(loss, raw), rows)


def _excess(loss: Loss, rows: Observations) -> float:
    return float(by_group(np.fmax(np.asarray(rows.loss) - loss.range[1], 0.0), rows).sum())


def _scorecard(
    scored: Mapping[str, HeldOutRows], vouched: list[int] | None, has_metrics: bool
) -> PairedScorecard | None:
    options, loss, rows, _, _ = next(iter(scored.values()))
    metrics = {} if options.metrics is None else resolve(options.metrics, loss=loss)
    metrics = {name: each for name, each in metrics.items() if has_metrics or is_rate(each)}
    if not metrics:
        return None
    return fixed_set.held_out(
        list(scored),
        metrics,
        rows.label,
        {name: each.rows.prediction for name, each in scored.items()},
        segment=rows.segment,
        groups=rows.group,
        vouched=vouched,
        delta=options.delta,
        positive=options.positive,
        classes=options.classes,
    )
