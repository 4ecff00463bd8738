"""`holdout`: bounds on one finished model's own risk and metrics.

On one fixed set of i.i.d. rows the bound need not hold at every step, so it can be narrower than a
monitor's. Rows that come in groups are not independent, and each group then counts as one row.
"""

import math
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from riskcert._numeric import Floats, check_target
from riskcert._printing import Printable, holds, rounded_up
from riskcert.bounds.frozen import IID_ROWS, betting_bound, clopper_pearson
from riskcert.evaluation.held_out_comparison import compare, score_each
from riskcert.evaluation.held_out_rows import HeldOutRows, by_group, score_held_out
from riskcert.judging import Account, Caveat, Evidence, Kind
from riskcert.losses import Loss
from riskcert.monitor import Certificate, Gate
from riskcert.monitor.gate import gate_on
from riskcert.results import Observations
from riskcert.results.raw import bounded
from riskcert.results.results import card_columns
from riskcert.scorecard import Scorecard, held_out
from riskcert.storage import opened, seal
from riskcert.stream import assembly
from riskcert.stream.snapshots import DEPENDENT, serial_dependence

_RUNS = (
    "These rows' losses come in runs, which is serial dependence, and the bound may be too low. If "
    "several rows belong to one user, patient or question, pass groups=. If they follow one "
    "another in time, use evaluate. Only independent rows that were merely sorted are safe."
)
_IID_GROUPS = "the groups are independent, drawn alike, and played no part in making the model"


@dataclass(frozen=True, repr=False)
class HeldOut(Certificate):
    """What `holdout` returns: a `Certificate` on the model's own risk.

    With ``metrics=`` it is also read as its scorecard: ``result["recall"]``, ``meets``, ``table``
    and ``choose_threshold``.

    Attributes
    ----------
    upper : float
        The bound; NaN for a regressor with no loss.
    empirical_risk : float
        The mean loss on these rows.
    excess : float
        What a cap has taken off that.
    notes : tuple of str
        What a reader must know about these rows.
    scorecard : Scorecard or None
        With ``metrics=``, their exact intervals, under a δ of their own.

    Examples
    --------
    >>> from riskcert import adapt
    >>> X = np.random.default_rng(0).normal(size=(1000, 1))
    >>> result = holdout(adapt(lambda X: X[:, 0] > 0), X, X[:, 0] > 0, metrics=["recall"])
    >>> round(result.upper, 3), bool(result.meets("recall >= 0.99"))
    (0.003, True)
    """

    notes: tuple[str, ...] = ()
    scorecard: Scorecard | None = field(default=None, compare=False)
    empirical_risk: float = math.nan
    excess: float = 0.0
    loss_range: tuple[float, float] = (-math.inf, math.inf)

    def gate(self, max_risk: float, pending: bool = True) -> Gate:
        """Whether the model's own risk is certified to be at most ``max_risk``.

        ``pending`` is as for a monitor, though no held-out row is ever pending.
        """
        if math.isnan(self.upper):
            raise ValueError("There is no bound on a risk: use holdout(..., loss=), or meets.")
        limit = check_target("max_risk", max_risk, self.loss_range)
        ends = self.loss_range[0], self.upper
        uncapped = self.loss_range[0], self.upper + self.excess
        evidence = Evidence(self.n, self.empirical_risk, *ends, lambda _: uncapped, self.excess)
        return gate_on(evidence, limit, Account())

    def report(self) -> "HeldOutReport":
        """The bound, with what it covers and assumes, and the scorecard's report."""
        return HeldOutReport(self)

    def __getstate__(self) -> dict[str, Any]:
        return seal(
            "held-out result", {each.name: getattr(self, each.name) for each in fields(self)}
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        with opened("held-out result", state, pickled=True) as saved:
            vars(self).update({f.name: saved[f.name] for f in fields(self) if f.name in saved})

    @property
    def _card(self) -> Scorecard:
        if self.scorecard is None:
            raise ValueError("There is no scorecard: use holdout(..., metrics=[...]).")
        return self.scorecard

    def __getitem__(self, line: Any) -> Any:
        return self._card[line]

    def meets(self, *conditions: Any, **options: Any) -> Any:
        """As `riskcert.Scorecard.meets`."""
        return self._card.meets(*conditions, **options)

    def table(self) -> dict[str, Any]:
        """As `riskcert.Scorecard.table`."""
        return self._card.table()

    def choose_threshold(self, **goal: float) -> float:
        """As `riskcert.Scorecard.choose_threshold`."""
        return self._card.choose_threshold(**goal)

    def __repr__(self) -> str:
        parts = [] if math.isnan(self.upper) else [" ".join([super().__repr__(), *self.notes])]
        return "\n\n".join(parts + ([] if self.scorecard is None else [repr(self.scorecard)]))


@dataclass(frozen=True, repr=False)
class HeldOutReport(Printable):
    """What `HeldOut.report` returns. It prints as text, and in a notebook as a table."""

    source: HeldOut

    @property
    def claim(self) -> str:
        """The bound, in one sentence."""
        result = self.source
        if math.isnan(result.upper):
            return "No loss was given, so only the metrics are certified."
        confidence = f"{100 - 100 * result.delta:.10g}%"
        return (
            f"With {confidence} confidence, {result.covers} is at most {rounded_up(result.upper)}."
        )

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        result = self.source
        figures = f"{result.empirical_risk:.4g}", rounded_up(result.upper), f"{result.n:,}"
        table = [
            ["certificate", "measured", "risk at most", "n", "holds"],
            [result.name, *figures, holds(result.anytime)],
        ]
        return "\n".join([self.claim, *result.notes]), table, [f"Assumes that {result.assumes}."]

    def __repr__(self) -> str:
        parts = [] if math.isnan(self.source.upper) else [super().__repr__()]
        if self.source.scorecard is not None:
            parts.append(repr(self.source.scorecard))
        return "\n\n".join(parts)

    def to_html(self, path: str | os.PathLike[str] | None = None, *, verdicts: Any = ()) -> str:
        """One self-contained page for sign-off, with the ``verdicts`` of `gate` and `meets`."""
        from riskcert.pages import sign_off

        return sign_off(self.source, path=path, verdicts=verdicts)


def holdout(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    loss: Any = None,
    delta: float | None = None,
    loss_range: tuple[float, float] | None = None,
    seed: int | None = None,
    metrics: Any = None,
    by: Any = None,
    positive: Any = None,
    classes: Any = None,
    groups: Any = None,
    guard: bool | None = None,
) -> Any:
    """A bound on a finished model's own risk, from rows that played no part in making it.

    The bound is Clopper and Pearson's for a loss that is 0 or 1, and otherwise one from betting.

    Parameters
    ----------
    model
        A trained river or scikit-learn model, an adapted one, or a wrapper. Or a dict of several
        by name, to compare them.
    X, y
        The rows and their labels, or ``X`` alone yields ``(x, y)`` pairs.
    loss, delta, loss_range, metrics, by, positive, classes, guard
        As for `certify`. They default to a wrapper's own.
    groups
        One value a row, such as its user. The bounds are then about a new group, and groups weigh
        equally. The model must have learned none of them.
    seed
        Betting takes the rows in a random order. This fixes it; choose it beforehand.

    Returns
    -------
    HeldOut or HeldOutComparison

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = make_classification(3000, random_state=0)
    >>> model = LogisticRegression().fit(X[:1000], y[:1000])
    >>> result = holdout(model, X[1000:], y[1000:], metrics=["recall"])
    >>> result.upper < 0.2, result["recall"].lower > 0.8
    (True, True)
    """
    given = {"loss": loss, "delta": delta, "loss_range": loss_range, "guard": guard}
    given |= {"metrics": metrics, "by": by, "positive": positive, "classes": classes}
    if isinstance(model, Mapping) and not hasattr(model, "predict_one"):
        each = score_each(model, X, y, groups, given)
        _note_runs(each.values())
        return compare(each, metrics is not None)
    scored = score_held_out(model, X, y, groups, given)
    _note_runs([scored])
    return _result(scored, seed)


def _note_runs(models: Iterable[HeldOutRows]) -> None:
    for scored in models:
        if serial_dependence(_in_order(scored)) > DEPENDENT:
            scored.account.note(Caveat(Kind.DEPENDENCE, _RUNS))
            warnings.warn(_RUNS, stacklevel=3)
            return


def _unit_losses(loss: Loss, rows: Observations) -> Floats:
    low, high = loss.range
    return by_group((bounded(loss, np.asarray(rows.loss)) - low) / (high - low), rows)


def _in_order(scored: HeldOutRows) -> Floats:
    """What is searched for runs: the losses or, with none, whether the error is a large one."""
    rows = scored.rows
    if scored.loss is not None:
        return _unit_losses(scored.loss, rows)
    errors = np.abs(np.asarray(rows.prediction, float) - np.asarray(rows.label, float))
    errors = np.nan_to_num(errors, nan=math.inf)
    return by_group(np.asarray(errors > np.median(errors), float), rows)


class _Bound(NamedTuple):
    upper: float
    n: int
    mean: float
    excess: float


def _bound(loss: Loss, rows: Observations, delta: float, seed: int | None) -> _Bound:
    low, high = loss.range
    unit = _unit_losses(loss, rows)
    if loss.binary and rows.group is None:
        upper = clopper_pearson(int(unit.sum()), len(unit), delta)
    else:
        # The bets adapt to earlier rows, so a file sorted by class or by loss must be shuffled.
        upper = betting_bound(np.random.default_rng(seed).permutation(unit), delta)
    excess = by_group(np.fmax(np.asarray(rows.loss) - high, 0.0), rows).mean()
    width = high - low
    return _Bound(low + width * upper, len(unit), low + width * float(unit.mean()), float(excess))


def _card(scored: HeldOutRows, rows: Observations, seed: int | None) -> Scorecard:
    options = scored.options
    return held_out(
        assembly.metrics_for(options, scored.loss),
        rows.label,
        **card_columns(rows),
        delta=options.delta,
        positive=options.positive,
        classes=options.classes,
        groups=rows.group,
        on_failure="worst",
        seed=seed,
    )


def _result(scored: HeldOutRows, seed: int | None) -> HeldOut:
    options, loss, rows, views, account = scored
    twins = {name: rows.take(chosen) for name, chosen in views.items()}
    card = None
    if options.metrics is not None:
        card = _card(scored, rows, seed)
        card.hold_against({name: _card(scored, twin, seed) for name, twin in twins.items()})
        for caveat in account.caveats:
            card.account.note(caveat)
    notes = [caveat.text for caveat in account.caveats]
    assumes = IID_ROWS if rows.group is None else _IID_GROUPS
    if loss is None:
        claim = "none", math.nan, len(rows), options.delta, False, "nothing", assumes
        return HeldOut(*claim, tuple(notes), card)

    bound = _bound(loss, rows, options.delta, seed)
    covers = f"this model's own risk under the {loss.name}"
    others = {name: _bound(loss, twin, options.delta, seed) for name, twin in twins.items()}
    excess = max(each.excess for each in (bound, *others.values()))
    if others and max(others.values()).upper > bound.upper:
        name = max(others, key=others.__getitem__)
        notes.insert(0, _rests_on(name, len(rows), bound.upper))
        covers += " on rows that it has not met"
        bound = others[name]
    if rows.group is not None:
        covers += f" for a new group (the {bound.n:,} groups weigh equally)"

    raw = np.asarray(rows.loss)
    if np.isnan(raw).any():
        failures = int(np.isnan(raw).sum())
        notes.append(f"Rows with no usable prediction, counted as the worst loss: {failures:,}.")
    if excess:
        capped = int((raw > loss.range[1]).sum())
        covers += f" ({capped:,} rows were capped; the uncapped mean is {np.nanmean(raw):.4g})"
    name = "clopper_pearson" if loss.binary and rows.group is None else "betting"
    claim = name, bound.upper, bound.n, options.delta, False, covers, assumes
    return HeldOut(*claim, tuple(notes), card, bound.mean, excess, loss.range)


def _rests_on(view: str, rows: int, unguarded: float) -> str:
    return (
        f"Some of the {rows:,} rows are repeats, so it rests on {view}. Over all rows it would be "
        f"{rounded_up(unguarded)}; if the repeats are natural, pass guard=False."
    )
