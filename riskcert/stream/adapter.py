"""What the path of a row needs from a framework."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from riskcert.judging import Account, Caveat, Kind
from riskcert.monitor.views import Column
from riskcert.stream.guard import lineage

_LONGEST_FAILURE = 200  # characters of an exception that the report shows


def read_feature(row: Any, by: Any) -> Any:
    """A dict's feature of this name, ``None`` if it has none; or this function of the row."""
    return by(row) if callable(by) else row.get(by)


class Needs(NamedTuple):
    """Which of a model's answers are used."""

    prediction: bool = True
    probabilities: bool = False
    scores: bool = False
    """Probabilities or, failing those, any score that ranks the rows."""
    confidence: bool = False
    """Probabilities, if the model has any."""
    positive: Hashable | None = None


class Adapter(ABC):
    """One framework's way to predict, learn, copy and fingerprint, for rows or for batches.

    ``X`` is a row or, if ``batched``, a batch. Either way, results come as columns.
    """

    batched = True

    def __init__(self, is_classifier: bool, is_frozen: bool = False) -> None:
        self.is_classifier = is_classifier
        self.is_frozen = is_frozen
        self.needs = Needs()
        self.saw_nan = False
        """Set on seeing probabilities that are NaN, until it is reported."""
        self.failure = ""
        """Likewise, the exception of a prediction that raised."""

    def note_failure(self, error: Exception) -> None:
        self.failure = f"{type(error).__name__}: {error}"

    def report_faults(self, account: Account, row: int) -> None:
        """Move what has gone wrong, at about this row, into the account."""
        if self.failure:
            text = f"The last prediction that failed raised {self.failure[:_LONGEST_FAILURE]}"
            account.note(Caveat(Kind.FAILURE, text))
        if self.saw_nan:
            text = (
                f"The model gave probabilities that are NaN, last seen near row {row:,}. It may "
                "be broken, as by a missing feature or too high a learning rate."
            )
            account.note(Caveat(Kind.NAN, text))
        self.failure = ""
        self.saw_nan = False

    def prepare(self, model: Any, needs: Needs) -> None:
        """Refuse a model that cannot give what is needed."""
        self.needs = needs

    @abstractmethod
    def keys(self, X: Any) -> list[int]:
        """Each row's fingerprint."""

    def trace(self, X: Any, keys: list[int]) -> Any:
        """After a prediction, which may have edited ``X``: enough for `is_same` to know it."""
        return keys

    def is_same(self, trace: Any, X: Any) -> bool:
        """A quick yes; after a no, keys are compared."""
        return False

    def context(self, model: Any, kwargs: dict[str, Any]) -> Any:
        """Whatever else, among these arguments, a prediction depends on."""
        return None

    @abstractmethod
    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        """Copies of these rows, each a dict, a list or text."""

    @abstractmethod
    def feature(self, X: Any, by: Any) -> list[Any]:
        """The feature of this name, ``None`` where a row lacks it; or this function of the row."""

    @abstractmethod
    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Call the model's ``method`` for the user: its answer, the prediction and the scores."""

    @abstractmethod
    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        """The prediction and the scores, ``None`` if it fails; ``X`` stays as it is.

        A prediction that is made ``aside`` must not train anything either.
        """

    @abstractmethod
    def labels(self, y: Any, rows: int) -> Column:
        """The labels of so many rows."""

    @abstractmethod
    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None: ...

    @abstractmethod
    def table(self, data: Any) -> tuple["Adapter", Any, NDArray[Any]]:
        """``(x, y)`` pairs, or a tuple ``(X, y)``, as one batch, with the adapter that takes it."""

    def is_trained(self, model: Any) -> bool:
        """Whether the model is known to have learned something."""
        return False

    def stays_cold(self, predictions: Column | None) -> bool:
        """Whether a model that has just learned, after these predictions, may still have none."""
        return False

    def copy(self, model: Any) -> Any:
        return lineage.deep_copy(model)

    def parts(self, model: Any) -> list[Any]:
        """The objects in the model that learn from labels."""
        return [model]

    def to_state(self) -> dict[str, Any]:
        """What it has found out about the model, as plain data."""
        return {}

    def restore(self, saved: dict[str, Any]) -> None:  # noqa: B027
        """Take that back."""
