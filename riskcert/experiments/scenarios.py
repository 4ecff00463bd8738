"""What an experiment runs on: simulated losses of known risk, or rows for a learner."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert._numeric import Floats, checked
from riskcert.evaluation import streams


@dataclass(frozen=True)
class LossScenario:
    """Simulated losses in [0, 1] of known risk. It needs no learner.

    Parameters
    ----------
    risk
        ``risk(k, n)`` gives the risk at each of the steps k, an array from 1 to n.
    concentration
        If given, losses are drawn from a beta distribution whose parameters have this sum.
        Otherwise they are 0 or 1.
    target
        The risk that the table ``rows_to_target`` asks for.

    Examples
    --------
    >>> losses, risks = LossScenario(lambda k, n: k / n).draw(4, seed=0)
    >>> risks.tolist()
    [0.25, 0.5, 0.75, 1.0]
    """

    risk: Callable[[Floats, int], Any]
    concentration: float | None = None
    target: float | None = None

    def draw(self, n: int, seed: int) -> tuple[Floats, Floats]:
        """``n`` losses, and the risk of each."""
        risks = np.broadcast_to(self.risk(np.arange(1.0, n + 1), n), n)
        checked("A scenario's risk", risks, lambda r: (r >= 0) & (r <= 1), "in [0, 1]")
        random = np.random.default_rng(seed)
        if self.concentration is None:
            return (random.random(n) < risks).astype(float), risks
        return random.beta(risks * self.concentration, (1 - risks) * self.concentration), risks


SCENARIOS = {
    "steady": LossScenario(lambda k, n: 0.1, target=0.13),
    "learning": LossScenario(lambda k, n: 0.05 + 0.45 / np.sqrt(1 + k / 20), target=0.15),
    "rare_errors": LossScenario(lambda k, n: 0.002, target=0.01),
    "drift": LossScenario(lambda k, n: np.where(k <= n / 2, 0.05, 0.4), target=0.1),
    "low_variance": LossScenario(lambda k, n: 0.05, concentration=200, target=0.06),
}


class Stream:
    """Rows for learners, with the loss to score them by.

    Parameters
    ----------
    source
        A function from a seed to ``(x, y)`` rows, or data that can be read more than once.
    loss
        As for `riskcert.certify`. Regressors run only on a stream with a loss for them.
    oracle
        As for `riskcert.certify`. Without one, miss rates cannot be known.
    target
        The risk that the table ``rows_to_target`` asks for.
    shuffle
        Whether each seed shuffles data of known length.

    Examples
    --------
    >>> from river import datasets
    >>> len(Stream(datasets.Phishing(), "brier").rows(100, seed=0))
    100
    """

    def __init__(
        self,
        source: Any,
        loss: Any = None,
        *,
        oracle: Any = None,
        target: float | None = None,
        shuffle: bool = True,
    ) -> None:
        if not callable(source) and not streams.is_table(source) and iter(source) is source:
            raise TypeError(
                "An iterator can be read only once. Pass a list, or a function from a seed to rows."
            )
        self.source = source
        self.loss = loss
        self.target = target
        self._oracle = oracle
        self._shuffle = shuffle

    def rows(self, n: int, seed: int) -> Any:
        """At most ``n`` rows, as a list or, for a table, as ``(X, y)``."""
        data: Iterable[Any] = self.source(seed) if callable(self.source) else self.source
        finite = streams.length(data) and not callable(self.source)
        if streams.is_table(data):
            table = streams.Batch(*data)
            size = len(table.y)
            random = np.random.default_rng(seed)
            order = random.permutation(size) if finite and self._shuffle else np.arange(size)
            return table.take(order[:n].tolist())[:2]
        if not (finite and self._shuffle):
            return list(itertools.islice(data, n))
        everything = list(data)
        return [
            everything[at] for at in np.random.default_rng(seed).permutation(len(everything))[:n]
        ]

    def oracle_for(self, model: Any) -> Any:
        """The oracle, if it knows the risk of this kind of model."""
        return self._oracle
