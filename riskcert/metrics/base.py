"""The base classes of all metrics."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats
from riskcert.losses import one_by_one


class Measure:
    """What every metric says of itself. To write your own, subclass `Metric`.

    Attributes
    ----------
    name
        The metric's name on the card; by default its class's name in lower case.
    covers
        What it is the average of, in words.
    range
        Its least and greatest value.
    higher_is_better
        Which end of the range a failed prediction does not get.
    needs_scores
        Whether rows must come with ``score=``.
    for_classes
        True if it is only for classifiers, False if only for regressors, and None if for either.

    Examples
    --------
    >>> from riskcert import metrics
    >>> metrics.Quantile(0.99).name, metrics.Quantile(0.99).higher_is_better
    ('p99', False)
    """

    higher_is_better: bool = True
    needs_scores: bool = False
    for_classes: bool | None = None

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def covers(self) -> str:
        return f"the average of {self.name} over the rows that it applies to"

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def from_mean(self, mean: float) -> float:
        """The metric, as an increasing function of the mean in [0, 1] that is bounded."""
        low, high = self.range
        return low + (high - low) * mean

    def to_mean(self, value: float) -> float:
        """The inverse of `from_mean`."""
        low, high = self.range
        return (value - low) / (high - low)


class Metric(Measure, ABC):
    """The average of a bounded value over some of the rows. Subclass it and write `value`.

    The value must depend on its own row alone. Set any of these attributes in the class.

    Attributes
    ----------
    name : str
        Its name on the card; by default its class's name in lower case.
    covers : str
        What it is the average of, in words.
    range : tuple of float
        Its least and greatest value; by default 0 to 1.
    higher_is_better : bool
        Which end of the range a failed prediction does not get.
    needs_scores : bool
        Whether rows must come with ``score=``.
    for_classes : bool or None
        True if it is only for classifiers, False if only for regressors, and None if for either.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> class Shortfall(Metric):
    ...     covers = "the share of large orders that were forecast too low"
    ...     higher_is_better = False
    ...
    ...     def value(self, y_true, y_pred, score):
    ...         return y_pred < y_true if y_true >= 100 else None
    >>> card = Scorecard([Shortfall()])
    >>> card.update_many([120, 300, 5, 150], [130, 250, 2, 150])
    >>> card["shortfall"].n, round(card["shortfall"].value, 3)
    (3, 0.333)
    """

    @abstractmethod
    def value(self, y_true: Any, y_pred: Any, score: Any) -> float | None:
        """One row's value within `range`, or None if the metric does not apply to the row."""

    def values(self, y_true: NDArray[Any], y_pred: Any, score: Any) -> Floats:
        """`value` for a batch, with NaN for None. Override it only to be faster.

        Parameters
        ----------
        y_true, y_pred, score
            Arrays, or None for one that was not given. Class probabilities come as
            `riskcert.losses.Probabilities`.

        Returns
        -------
        numpy.ndarray
        """
        columns = ([None] * len(y_true) if c is None else one_by_one(c) for c in (y_pred, score))
        values = map(self.value, y_true.tolist(), *columns)
        # A NaN is a fault, not "does not apply": as infinity it is refused for its range.
        return np.array(
            [math.nan if v is None else v if v == v else math.inf for v in values], float
        )
