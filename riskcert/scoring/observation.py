"""What is known of a row on its way from a prediction to the monitor."""

from collections.abc import Iterator
from typing import Any, Self

from riskcert.losses import Probabilities, one_by_one
from riskcert.monitor.views import Verdict, mark_of

_COLUMNS = ("key", "row_id", "prediction", "scores", "segment", "label", "loss", "copy", "time")


class Observation:
    """One row or, with a column in place of each value, one batch.

    The defaults are the class's, as making one must cost next to nothing.
    """

    row_id: Any = None
    scores: Any = None
    """The classes' probabilities or, if the model has none, its decision function."""
    segment: Any = None
    frozen: Any = None
    """By trial: the snapshots' predictions; and in ``frozen_losses``, their raw losses."""
    frozen_losses: Any = None
    label: Any = None
    loss: Any = None
    """The raw loss, once there is a label."""
    copy: Any = False
    """Whether another wrapper has just taught the row to the same learner."""
    moments: tuple[float, float] | None = None
    was_served = False

    # While it waits for its label.
    time: Any = None
    arrival: Any = None
    """What the guard found when its label came."""
    is_cold = is_settled = is_rejected = is_defaulted = False
    position = 0
    """Its place for the early alarm; -1 once it has left the queue."""
    parts: Any = None
    """A batch's rows, which wait one by one."""

    # Under a label budget.
    probability: float | None = None
    guess = 0.0
    confidence: float | None = None
    mark: Any = None

    def __init__(self, key: Any, prediction: Any = None) -> None:
        self.key, self.prediction = key, prediction

    @property
    def is_batch(self) -> bool:
        return type(self.key) is list

    @property
    def size(self) -> int:
        return len(self.key) if type(self.key) is list else 1

    def columns(self) -> tuple[list[int], list[Any]]:
        """The keys and the labels, also of a single row."""
        return (self.key, self.label.tolist()) if self.is_batch else ([self.key], [self.label])

    def _split(self, pieces: int, split: Any) -> Iterator[Self]:
        parts = [type(self)(None) for _ in range(pieces)]
        for name, column in vars(self).items():
            if name in _COLUMNS and column is not None and column is not False:
                values = split(column)
            elif name in ("frozen", "frozen_losses") and column:
                by_trial = [[None] * pieces if c is None else split(c) for c in column.values()]
                values = [dict(zip(column, v, strict=True)) for v in zip(*by_trial, strict=True)]
            else:
                values = [column] * pieces
            for part, value in zip(parts, values, strict=True):
                setattr(part, name, value)
        return iter(parts)

    def rows(self) -> Iterator[Self]:
        """A batch's rows."""
        return self._split(len(self.key), lambda c: c if type(c) is list else one_by_one(c))

    def take(self, rows: list[int] | range) -> Self:
        """Some of a batch's rows, as a batch."""

        def split(column: Any) -> list[Any]:
            if isinstance(column, Probabilities):
                return [column._replace(matrix=column.matrix[rows])]
            return [[column[row] for row in rows] if type(column) is list else column[rows]]

        return self if len(rows) == len(self.key) else next(self._split(1, split))

    def to_state(self) -> dict[str, Any]:
        """One row as plain data."""
        state = dict(vars(self))
        if self.mark is not None:
            state["mark"] = self.mark.first, self.mark.copy, tuple(self.mark.verdict)
        return state

    @classmethod
    def from_state(cls, saved: dict[str, Any]) -> Self:
        observation = cls(saved["key"])
        vars(observation).update(saved)
        if saved.get("mark"):
            first, copy, verdict = saved["mark"]
            observation.mark = mark_of(first, copy, Verdict(*verdict))
        return observation
