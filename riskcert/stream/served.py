"""Each thread's last prediction, kept so that its label meets it and not another thread's."""

from threading import get_ident
from typing import Any

from riskcert.losses import Loss, Probabilities
from riskcert.results import Observations
from riskcert.results.observations import as_list
from riskcert.results.raw import failed
from riskcert.results.results import answers_for
from riskcert.stream.adapter import Adapter

_SAVED = ("method", "also_asked", "trace", "context", "has_raised", "wanted")


def have_failed(loss: Loss | None, rows: Observations) -> list[bool]:
    """For each row, whether the model gave nothing that can be scored."""
    answers = answers_for(loss, rows)
    return [True] * len(rows) if answers is None else as_list(failed(answers))


class Served:
    """Rows that have been predicted for the user."""

    trace: Any = None
    """What `Adapter.trace` made of the rows afterwards."""
    context: Any = None
    has_raised = False
    also_asked: tuple[str, ...] = ()
    """The other methods that have been called for these rows."""
    wanted: Any = None
    """Under a label budget, whether the row drew one; for a batch, an array."""

    def __init__(self, rows: Observations, method: str) -> None:
        self.rows = rows
        self.method = method

    def is_asked_again(self, rows: Observations, method: str) -> bool:
        """A label and probabilities, asked in turn for the same rows, are one prediction."""
        if rows.key != self.rows.key or rows.row_id != self.rows.row_id:
            return False
        if method == self.method or method in self.also_asked:
            return rows.row_id is not None
        self.also_asked += (method,)
        return True

    def is_for(self, adapter: Adapter, X: Any, context: Any) -> bool:
        """Whether these are its rows, as they were before the prediction or after it."""
        if context != self.context:
            return False
        return adapter.is_same(self.trace, X) or adapter.keys(X) in (self.rows.key, self.trace)

    def to_state(self) -> dict[str, Any]:
        columns = self.rows.columns()
        columns.pop("state", None)
        if isinstance(self.rows.scores, Probabilities):
            columns["scores"] = self.rows.scores._asdict()
        found = {name: getattr(self, name) for name in _SAVED}
        return found | {"rows": columns}

    @classmethod
    def from_state(cls, saved: dict[str, Any]) -> "Served":
        columns = dict(saved["rows"])
        if isinstance(columns.get("scores"), dict):
            columns["scores"] = Probabilities(**columns["scores"])
        served = cls(Observations.of(columns), "")
        for name in _SAVED:
            setattr(served, name, saved[name])
        return served


class LastServed(dict[int, Served]):
    """By thread. Saved predictions have lost theirs, so they are kept under numbers below 0."""

    def claim(self, adapter: Adapter, X: Any, context: Any) -> Served | None:
        """A saved prediction for these rows, if there is one."""
        for number, served in self.items():
            if number < 0 and served.is_for(adapter, X, context):
                return self.pop(number)
        return None

    def to_state(self) -> list[dict[str, Any]]:
        """This thread's comes first, and whoever opens the save inherits it."""
        own = get_ident()
        return [self[thread].to_state() for thread in sorted(self, key=own.__ne__)]

    def restore(self, saved: list[dict[str, Any]]) -> None:
        for number, state in enumerate(saved):
            self[-number or get_ident()] = Served.from_state(state)
