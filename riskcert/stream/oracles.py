"""Oracles, which know a model's risk and so reveal the martingale itself."""

from collections.abc import Callable
from typing import Any

from riskcert.losses import Loss
from riskcert.monitor.columns import Truth, unit_moments
from riskcert.results import Observations
from riskcert.results.observations import as_list
from riskcert.results.raw import bounded, raw_losses
from riskcert.stream.adapter import Adapter
from riskcert.stream.fingerprints import label_key


class ReferenceSample:
    """Labelled rows that stand in for the distribution: ``(x, y)`` pairs, or ``X`` and ``y``.

    Its figures are estimates. With ``exact=True`` you state that the stream is drawn from these
    very rows, uniformly and with replacement; its figures are then exact, and a row from elsewhere
    is refused.

    Parameters
    ----------
    rows, y
        ``(x, y)`` pairs, or a table and its labels.
    exact
        Whether the stream is drawn from these rows.

    Examples
    --------
    >>> from riskcert import evaluate
    >>> from river import datasets, linear_model
    >>> rows = list(datasets.Phishing())
    >>> result = evaluate(rows[:50], linear_model.Perceptron(), oracle=ReferenceSample(rows[-99:]))
    >>> round(result.monitor.row()["estimated_risk"], 1)
    0.3
    """

    def __init__(self, rows: Any, y: Any = None, *, exact: bool = False) -> None:
        self.data = list(rows) if y is None else (rows, y)
        self.exact = exact
        if not len(self.data if y is None else y):
            raise ValueError("A reference sample needs at least one row.")

    def __repr__(self) -> str:
        return f"ReferenceSample(exact={self.exact})"


def _labelled(keys: Any, labels: Any) -> set[int]:
    return {key ^ label_key(label) for key, label in zip(keys, labels, strict=True)}


class Oracle:
    """Asks the ``oracle=`` option for (E[loss], E[loss²]) without exposing the live model.

    A function is given a copy of the model, unless it has the attribute ``read_only = True``.
    """

    def __init__(
        self,
        source: Callable[[Any], tuple[float, float]] | ReferenceSample,
        loss: Loss,
        adapter: Adapter,
    ) -> None:
        if not callable(source) and not isinstance(source, ReferenceSample):
            raise TypeError(
                "oracle= takes a function from a model to (risk, second moment), or a "
                f"riskcert.ReferenceSample; got {type(source).__name__}."
            )
        self._source = source
        self._loss = loss
        self._adapter = adapter
        is_exact = not isinstance(source, ReferenceSample) or source.exact
        self.truth: Truth = "exact" if is_exact else "estimate"
        self.members = None
        if isinstance(source, ReferenceSample):
            self._adapter, self._X, self._y = adapter.table(source.data)
            if source.exact:
                self.members = _labelled(self._adapter.keys(self._X), self._y.tolist())

    def __call__(self, model: Any, rows: Observations) -> tuple[float, float]:
        """The moments of ``model``, which is about to be scored on these rows."""
        labels = as_list(rows.label)  # type: ignore[arg-type]
        if self.members is not None and not self.members >= _labelled(rows.key, labels):
            raise ValueError(
                "This row is not in the reference sample, so the sample is not an exact oracle. "
                "Leave out exact=True."
            )
        if not getattr(self._source, "read_only", False):
            model = self._adapter.copy(model)
        if isinstance(self._source, ReferenceSample):
            answers = self._adapter.predict(model, self._X, {}, aside=True)
            scored = answers[self._loss.needs_probabilities]
            losses = bounded(self._loss, raw_losses(self._loss, scored, self._y, 0))
            return float(losses.mean()), float(losses @ losses) / len(losses)
        answer = self._source(model)
        try:
            risk, second_moment = map(float, answer)
        except (TypeError, ValueError):
            raise ValueError(f"An oracle returns (risk, second moment); got {answer!r}.") from None
        unit_moments(risk, second_moment, *self._loss.range)
        return risk, second_moment
