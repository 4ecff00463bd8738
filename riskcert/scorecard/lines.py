"""The lines of a card: intervals with their meaning attached."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riskcert._printing import rounded_down, rounded_up

FIGURES = {"value": float, "lower": float, "upper": float, "n": int}


def title(metric: str, label: Hashable, segment: Hashable) -> str:
    of = "" if label is None else f" of {label}"
    return metric + of + ("" if segment is None else f" in {segment}")


@dataclass(repr=False, slots=True)
class Line:
    """One metric on some of the rows, and an interval for it.

    Attributes
    ----------
    metric
        The metric's name.
    label, segment
        The class and the segment; None for all of them.
    value
        The metric as measured; NaN before it has any rows.
    lower, upper
        The interval. Every interval on the card holds at once, except with probability δ.
    n
        The rows that the value is from: for recall, the positive ones.
    covers
        What it is the average of, in words.
    excess
        For a capped loss, how much higher the bounds would be with what the cap cut off added back.

    Examples
    --------
    >>> from riskcert import Scorecard
    >>> card = Scorecard(["recall"])
    >>> card["recall"]
    recall: no rows yet, so from 0 to 1. Covers the share of positive rows that were flagged.
    """

    metric: str
    label: Hashable
    segment: Hashable
    value: float
    lower: float
    upper: float
    n: int
    covers: str
    excess: float = 0.0

    @property
    def title(self) -> str:
        """The metric with its class and segment, such as "recall in FR"."""
        return title(self.metric, self.label, self.segment)

    @property
    def interval(self) -> str:
        """The bounds in words, rounded outwards."""
        return f"from {rounded_down(self.lower)} to {rounded_up(self.upper)}"

    def __repr__(self) -> str:
        seen = f"{self.value:.4g} on {self.n:,} rows," if self.n else "no rows yet, so"
        cut = f", or {rounded_up(self.excess)} more without its cap" if self.excess else ""
        return f"{self.title}: {seen} {self.interval}{cut}. Covers {self.covers}."


def as_table(lines: Sequence[Line], pending: int) -> dict[str, Any]:
    """Text in lists and numbers in arrays, which any data frame takes."""
    return {
        "metric": [line.metric for line in lines],
        "class": [line.label for line in lines],
        "segment": [line.segment for line in lines],
        **figures(lines),
        "excess": np.array([line.excess for line in lines], float),
        "pending": np.full(len(lines), pending),
        "covers": [line.covers for line in lines],
    }


def figures(lines: Sequence[Line], prefix: str = "") -> dict[str, Any]:
    return {
        prefix + name: np.array([getattr(line, name) for line in lines], kind)
        for name, kind in FIGURES.items()
    }
