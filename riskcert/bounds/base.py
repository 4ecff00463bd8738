"""The protocol that every certificate follows."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from riskcert._numeric import Floats, Numeric

State: TypeAlias = Sequence[Any]

AVERAGE_RISK = (
    "R_n, the average risk of the models that made the predictions, not the risk of the last model"
)
FRESH_ROWS = (
    "each row is new to the model when it is scored, and whether it counts does not depend on "
    "its content; the rows may drift"
)


class Stats(NamedTuple):
    """What a bound sees of losses rescaled to [0, 1]: numbers at one step, arrays at many.

    Attributes
    ----------
    n
        The number of rows.
    mean, mean_square
        Of the losses.
    second_moment
        The true V_n of (3.30), if an exact oracle supplies it.
    state
        The bound's own state, as `Bound.step` left it.
    least_probability
        Where rows are labelled by chance, the least chance that any of them had, if it is known.

    Examples
    --------
    >>> Stats(n=1000, mean=0.1).mean_square
    1.0
    """

    n: Numeric
    mean: Numeric
    mean_square: Numeric = 1.0
    second_moment: Numeric = None
    state: State = ()
    least_probability: Numeric = None


class Recurrence:
    """State that is carried from one loss to the next, as a tuple of floats."""

    def start(self) -> State:
        """The state before any loss. Empty if there is none to keep.

        Returns
        -------
        tuple
        """
        return ()

    def step(self, state: State, loss: float) -> State:
        """The state after one more loss. ``state`` itself must not be changed.

        Parameters
        ----------
        state
            The state before.
        loss
            The next loss.

        Returns
        -------
        tuple
        """
        return state

    def scan(self, state: State, losses: Floats) -> tuple[State, State]:
        """The state after all ``losses``, and each of its fields at every step.

        Override this only to be faster than a loop over `step`.

        Parameters
        ----------
        state
            The state before.
        losses
            The next losses; at least one.

        Returns
        -------
        state, fields
            The last state, and one array for each field that a bound reads.
        """
        states = [state := self.step(state, loss) for loss in losses.tolist()]
        return state, tuple(np.array(states, dtype=float).T)


class Bound(Recurrence, ABC):
    """An upper bound on the average risk. Subclass it and write `upper`.

    Attributes
    ----------
    anytime : bool
        Whether the bound holds at all steps at once, or only at one n fixed in advance.
    assumes : str
        What it needs of the rows, in words.

    Examples
    --------
    Catoni's bound, which holds at one n:

    >>> class Catoni(Bound):
    ...     def upper(self, stats, delta):
    ...         u = np.log(1 / delta) / stats.n
    ...         rate = 2 * np.sqrt(u)
    ...         return np.expm1(-rate * stats.mean - u) / np.expm1(-rate)
    >>> print(round(Catoni().upper(Stats(n=1000, mean=0.1), 0.05), 4))
    0.1335
    """

    anytime: bool = False
    assumes: str = FRESH_ROWS

    @property
    def name(self) -> str:
        """The bound's column; by default its class's name in lower case."""
        return type(self).__name__.lower()

    @property
    def covers(self) -> str:
        """The quantity that is bounded, in words."""
        return AVERAGE_RISK

    @property
    def settings(self) -> dict[str, Any]:
        """The fields of a dataclass that differ from their defaults."""
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {f.name: v for f in fields if (v := getattr(self, f.name)) != f.default}

    @abstractmethod
    def upper(self, stats: Stats, delta: float) -> Numeric:
        """A value on the [0, 1] scale that the risk exceeds with probability at most ``delta``.

        It is called with n ≥ 1, and the caller caps the result at 1.

        Parameters
        ----------
        stats
            The losses so far, at one step or at many.
        delta
            The chance that the bound is wrong.

        Returns
        -------
        float or ndarray
        """
