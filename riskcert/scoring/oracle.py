"""Oracles, which know a model's risk and so reveal the martingale itself."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from riskcert._numeric import Floats
from riskcert.monitor.columns import unit_moments
from riskcert.scoring.judge import Judge


class ReferenceSample:
    """Labelled rows that stand in for the distribution: ``(x, y)`` pairs, or ``X`` and ``y``.

    Its figures are estimates. With ``exact=True`` you state that the stream is drawn from these
    very rows, uniformly and with replacement; its figures are then exact, and a row from elsewhere
    is refused.
    """

    def __init__(self, rows: Any, y: Any = None, *, exact: bool = False) -> None:
        self.data = list(rows) if y is None else (rows, y)
        self.exact = exact
        if not len(self.data if y is None else y):
            raise ValueError("A reference sample needs at least one row.")

    def __repr__(self) -> str:
        return f"ReferenceSample(exact={self.exact})"


class Oracle:
    """Asks the ``oracle=`` option for (E[loss], E[loss²]) without exposing the live model.

    A function is given a copy of the model, unless it has the attribute ``read_only = True``.
    """

    def __init__(
        self,
        source: Callable[[Any], tuple[float, float]] | ReferenceSample,
        judge: Judge,
        sample_losses: Callable[[Judge, Any, Any], Floats],
        sample_keys: Callable[[Any], Iterable[int]],
    ) -> None:
        if not callable(source) and not isinstance(source, ReferenceSample):
            raise TypeError(
                "oracle= takes a function from a model to (risk, second moment), or a "
                f"riskcert.ReferenceSample; got {type(source).__name__}."
            )
        self._source, self._judge, self._sample_losses = source, judge, sample_losses
        self.exact = not isinstance(source, ReferenceSample) or source.exact
        self._members = None
        if isinstance(source, ReferenceSample) and source.exact:
            self._members = set(sample_keys(source.data))

    def __call__(self, model: Any, keys: Iterable[int]) -> tuple[float, float]:
        """The moments of ``model``, which is about to be scored on the rows with these keys."""
        if self._members is not None and not self._members.issuperset(keys):
            raise ValueError(
                "This row is not in the reference sample, so the sample is not an exact oracle. "
                "Leave out exact=True."
            )
        if not getattr(self._source, "read_only", False):
            model = copy.deepcopy(model)
        if isinstance(self._source, ReferenceSample):
            losses = self._judge.bounded(self._sample_losses(self._judge, model, self._source.data))
            return float(losses.mean()), float(losses @ losses) / len(losses)
        answer = self._source(model)
        try:
            risk, second_moment = map(float, answer)
        except (TypeError, ValueError):
            raise ValueError(f"An oracle returns (risk, second moment); got {answer!r}.") from None
        unit_moments(risk, second_moment, *self._judge.loss.range)
        return risk, second_moment
