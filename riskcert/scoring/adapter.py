"""What the path of a row needs from a framework."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from riskcert.scoring.guard import lineage
from riskcert.scoring.observation import Observation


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

    ``X`` is a row or, if ``batched``, a batch; each result is then a column.
    """

    batched = True

    def __init__(self, is_classifier: bool, is_frozen: bool = False) -> None:
        self.is_classifier, self.is_frozen = is_classifier, is_frozen
        self.needs = Needs()
        self.saw_nan = False
        """Set on seeing probabilities that are NaN; the scorer reports and clears it."""

    def prepare(self, model: Any, needs: Needs) -> None:
        """Refuse a model that cannot give what is needed."""
        self.needs = needs

    @abstractmethod
    def key(self, X: Any) -> Any:
        """The fingerprint, or a list of them."""

    def trace(self, X: Any, key: Any) -> Any:
        """After a prediction, which may have edited ``X``: enough for `is_same` to know it."""
        return key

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
    def feature(self, X: Any, by: Any) -> Any:
        """The feature of this name, ``None`` where a row lacks it; or this function of the row."""

    @abstractmethod
    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """Call the model's ``method`` for the user: its answer, the prediction and the scores."""

    @abstractmethod
    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        """The prediction and the scores, ``None`` if it fails; ``X`` stays as it is.

        A prediction that is made ``aside`` must not train anything either.
        """

    def label(self, model: Any, x: Any) -> Any:
        """The prediction of `answer` for one row, with no arguments."""
        return self.answer(model, "predict_one", x, {})[0]

    def labels(self, y: Any, rows: int) -> Any:
        """A batch's labels as an array."""
        raise NotImplementedError

    @abstractmethod
    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None: ...

    @abstractmethod
    def table(self, data: Any) -> tuple["Adapter", Any, NDArray[Any]]:
        """``(x, y)`` pairs, or a tuple ``(X, y)``, as one batch, with the adapter that takes it."""

    def is_trained(self, model: Any) -> bool:
        """Whether the model is known to have learned something."""
        return False

    def stays_cold(self, row: Observation) -> bool:
        """Whether a model that has just learned this row may still have no prediction."""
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
