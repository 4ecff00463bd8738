"""Each thread's last prediction, kept so that its label meets it and not another thread's."""

import threading
from typing import Any, NamedTuple

from riskcert.scoring.observation import Observation


class Served(NamedTuple):
    row: Observation
    trace: Any
    """What `Adapter.trace` made of the rows afterwards."""
    context: Any
    methods: tuple[str, ...]
    """The methods that have been called for these rows."""

    def is_asked_again(self, row: Observation, method: str) -> bool:
        """A label and probabilities, asked in turn for the same rows, are one prediction."""
        is_same = self.row.key == row.key and self.row.row_id == row.row_id
        return is_same and (row.row_id is not None or method not in self.methods)


class LastServed(threading.local):
    served: Served | None = None
    quick: tuple[int, Any, Any] | None = None
    """In place of that, after the short cut: the key, the row and the prediction."""

    def get(self) -> Served | None:
        if self.quick is not None:
            (key, row, prediction), self.quick = self.quick, None
            self.served = Served(Observation(key, prediction), row, None, ("predict_one",))
        return self.served

    def take(self) -> Served | None:
        served, self.served = self.get(), None
        return served
