"""How river's models are called: on a row, and on a list of rows."""

import ast
import copy
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base, compose

from riskcert.losses import Probabilities
from riskcert.river import kinds
from riskcert.river.kinds import accepted
from riskcert.scoring.adapter import Adapter, Needs
from riskcert.scoring.fingerprints import row_key
from riskcert.scoring.raw import is_usable
from riskcert.scoring.rows import SCALARS, spare, table_rows


def features(x: Any) -> Any:
    """A row of an array or a sparse matrix as a dict by column number; any other row as it is."""
    if hasattr(x, "tocoo"):
        cells = x.tocoo()
        return dict(zip(cells.col.tolist(), cells.data.tolist(), strict=True))
    return dict(enumerate(np.ravel(x).tolist())) if isinstance(x, np.ndarray | list) else x


@functools.lru_cache(maxsize=4096)
def read_label(text: Any) -> Any:
    try:
        return ast.literal_eval(text) if isinstance(text, str) else text
    except (ValueError, SyntaxError):
        return text


def _no_probabilities(model: Any) -> TypeError:
    name = type(base.unwrap_estimator(model)).__name__
    return TypeError(f"{name} gives no probabilities, which this loss or metric needs.")


def try_call(model: Any, method: str, X: Any, kwargs: dict[str, Any], aside: bool) -> Any:
    """The model's answer. A failure gives ``None``, as the row must still count."""
    # A prediction trains the unsupervised steps under `compose.learn_during_predict`.
    if pauses := aside and compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT:
        compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT = False
    try:
        return getattr(model, method)(X, **accepted(model, method, kwargs))
    except (NotImplementedError, AttributeError):
        return NotImplemented if "proba" in method else None
    except Exception:
        return None
    finally:
        if pauses:
            compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT = True


class Rows(Adapter):
    """``predict_one`` and ``learn_one``."""

    batched = False

    def __init__(self, model: Any) -> None:
        super().__init__(kinds.is_classifier(model))
        self.has_scores = self.is_classifier and not kinds.inherits(model, "predict_proba_one")
        # Then one call gives the label and the probabilities, in which a NaN shows.
        self._is_most_likely = self.has_scores and kinds.inherits(model, "predict_one")
        self.calls, self.wants_scores = 0, False
        self.text_labels = False
        """Whether the user's labels are text."""
        self.spells_labels = False
        """Whether they are not, and a batch has made the model answer in text."""

    def prepare(self, model: Any, needs: Needs) -> None:
        self.needs, is_required = needs, needs.probabilities or needs.scores
        if is_required and not self.has_scores:
            raise _no_probabilities(model)
        self.wants_scores = is_required or (needs.confidence and self.has_scores)

    def key(self, X: Any) -> Any:
        return row_key(X)

    def trace(self, X: Any, key: Any) -> Any:
        # A copy is the cheaper check, but a shallow one would miss an edit inside a cell.
        is_flat = type(X) is dict and SCALARS.issuperset(map(type, X.values()))
        return X.copy() if is_flat else row_key(X)

    def is_same(self, trace: Any, X: Any) -> bool:
        try:
            return type(trace) is dict and bool(trace == X)
        except (TypeError, ValueError):  # a cell is an array, or pandas.NA
            return False

    def context(self, model: Any, kwargs: dict[str, Any]) -> Any:
        passed = accepted(model, "predict_one", kwargs)
        return row_key(passed) if passed else None

    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        return [X.copy() if type(X) is dict else X]

    def feature(self, X: Any, by: Any) -> Any:
        return by(X) if callable(by) else X.get(by)

    def _respelt(self, answer: Any) -> Any:
        if not isinstance(answer, dict):
            return read_label(answer)
        scores: dict[Any, float] = {}
        for text, p in answer.items():
            scores[read_label(text)] = scores.get(read_label(text), 0.0) + p
        return scores

    def _most_likely(self, scores: Any) -> Any:
        if not scores:
            return None
        label = max(scores, key=scores.get)
        if scores[label] != scores[label]:
            self.saw_nan = True
        return label

    def _scores(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> Any:
        scores = try_call(model, "predict_proba_one", spare(X), kwargs, aside)
        if scores is NotImplemented:
            if self.needs.probabilities or self.needs.scores:
                raise _no_probabilities(model)
            return None
        return self._respelt(scores) if self.spells_labels and scores else scores

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        is_label, other = method == "predict_one", None
        if self._is_most_likely or not is_label:
            method = "predict_proba_one"
            if not self._is_most_likely and self.needs.prediction:
                other = try_call(model, "predict_one", spare(X), kwargs, True)
        elif self.wants_scores:
            other = self._scores(model, X, kwargs, True)
        call = getattr(model, method)
        given = call(X, **accepted(model, method, kwargs)) if kwargs else call(X)
        if self.spells_labels:
            given = self._respelt(given)
        if method == "predict_one":
            return given, given, other
        label = self._most_likely(given) if self._is_most_likely else other
        scores = dict(given) if self.wants_scores and given else None
        return label if is_label else given, label, scores

    def label(self, model: Any, x: Any) -> Any:
        if self.spells_labels:
            return super().label(model, x)
        if self._is_most_likely:
            return self._most_likely(model.predict_proba_one(x))
        return model.predict_one(x)

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        if self._is_most_likely or not self.needs.prediction:
            scores = self._scores(model, X, kwargs, aside)
            return self._most_likely(scores), scores if self.wants_scores else None
        label = try_call(model, "predict_one", spare(X), kwargs, aside)
        scores = self._scores(model, X, kwargs, True) if self.wants_scores else None
        return self._respelt(label) if self.spells_labels else label, scores

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        if self.has_scores and not self._is_most_likely:
            self._look_for_nan(model, X, kwargs)
        if kwargs:
            model.learn_one(X, y, **accepted(model, "learn_one", kwargs))
        else:
            model.learn_one(X, y)

    def _look_for_nan(self, model: Any, X: Any, kwargs: dict[str, Any]) -> None:
        # Now and then, and on a copy, as an extra prediction can change a model.
        self.calls = calls = self.calls + 1
        if calls >= 64 and not (calls & (calls - 1) and calls % 8192):
            try:
                self._most_likely(self._scores(copy.deepcopy(model), X, kwargs, True))
            except (TypeError, copy.Error):
                return

    def table(self, data: Any) -> tuple[Adapter, Any, NDArray[Any]]:
        pairs = list(table_rows(*data) if isinstance(data, tuple) else data)
        lists = Lists(self)
        return (
            lists,
            [features(pair[0]) for pair in pairs],
            lists.labels([p[1] for p in pairs], len(pairs)),
        )

    def parts(self, model: Any) -> list[Any]:
        return kinds.supervised_parts(model)

    def to_state(self) -> dict[str, Any]:
        return {"text_labels": self.text_labels, "spells_labels": self.spells_labels}

    def restore(self, saved: dict[str, Any]) -> None:
        self.text_labels, self.spells_labels = saved["text_labels"], saved["spells_labels"]


class Batched(Adapter):
    """Batches for the model whose single rows go through ``rows``."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows.is_classifier)
        self._rows = rows

    def table(self, data: Any) -> tuple[Adapter, Any, NDArray[Any]]:
        return self._rows.table(data)

    def copy(self, model: Any) -> Any:
        return self._rows.copy(model)


class Lists(Batched):
    """A list of rows, all predicted before any is learned. ``each=`` has each row's arguments."""

    def key(self, X: Any) -> Any:
        return list(map(row_key, X))

    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        return [spare(X[at]) for at in positions]

    def feature(self, X: Any, by: Any) -> Any:
        return [self._rows.feature(x, by) for x in X]

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        predictions, scores = self.predict(model, X, kwargs, False)
        return predictions, predictions, scores

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        each = zip(X, kwargs.get("each") or [{}] * len(X), strict=True)
        answers = [self._rows.predict(model, x, arguments, aside) for x, arguments in each]
        self.saw_nan, self._rows.saw_nan = self._rows.saw_nan, False
        predictions = self.labels([p if is_usable(p) else None for p, _ in answers], len(X))
        if not self._rows.wants_scores:
            return predictions, None
        classes = list(dict.fromkeys(label for _, scores in answers for label in scores or ()))
        matrix = [[s.get(c, 0.0) if s else np.nan for c in classes] for _, s in answers]
        return predictions, Probabilities(classes, np.array(matrix)) if classes else None

    def labels(self, y: Any, rows: int) -> Any:
        return np.fromiter(y, object, rows)

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        for x, label, arguments in zip(X, y, kwargs.get("each") or [{}] * len(X), strict=True):
            self._rows.learn(model, x, label, arguments)
