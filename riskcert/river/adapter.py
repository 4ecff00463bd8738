"""How river's models are called: on a row, and on a list of rows."""

import ast
import copy
import functools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base, compose

from riskcert.losses import Probabilities
from riskcert.results.raw import is_usable
from riskcert.river import kinds
from riskcert.river.kinds import accepted
from riskcert.stream.adapter import Adapter, Needs, read_feature
from riskcert.stream.fingerprints import numeric_key, row_key
from riskcert.stream.rows import SCALARS, spare, table_rows

_FIRST_LOOK = 64  # rows before the first look for probabilities that are NaN
_LONGEST_GAP = 8192  # between looks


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


def try_call(
    adapter: Adapter, model: Any, method: str, X: Any, kwargs: dict[str, Any], aside: bool
) -> Any:
    """The model's answer. A failure gives ``None``, as the row must still count."""
    # A prediction trains the unsupervised steps under `compose.learn_during_predict`.
    pauses = aside and compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT
    if pauses:
        compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT = False
    try:
        return getattr(model, method)(X, **accepted(model, method, kwargs))
    except Exception as error:
        if "proba" in method and isinstance(error, NotImplementedError | AttributeError):
            return NotImplemented
        adapter.note_failure(error)
        return None
    finally:
        if pauses:
            compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT = True


class RowAdapter(Adapter):
    """``predict_one`` and ``learn_one``."""

    batched = False

    def __init__(self, model: Any) -> None:
        super().__init__(kinds.is_classifier(model))
        self.has_scores = self.is_classifier and not kinds.inherits(model, "predict_proba_one")
        # Then one call gives the label and the probabilities, in which a NaN shows.
        self._is_most_likely = self.has_scores and kinds.predicts_the_likeliest(model)
        self._is_numeric = False
        """Whether the last row to be fingerprinted had only numbers."""
        self.calls = 0
        self.wants_scores = False
        self.text_labels = False
        """Whether the user's labels are text."""
        self.spells_labels = False
        """Whether they are not, and a batch has made the model answer in text."""

    def prepare(self, model: Any, needs: Needs) -> None:
        self.needs = needs
        is_required = needs.probabilities or needs.scores
        if is_required and not self.has_scores:
            raise _no_probabilities(model)
        self.wants_scores = is_required or (needs.confidence and self.has_scores)

    def keys(self, X: Any) -> list[int]:
        key = numeric_key(X)
        self._is_numeric = key is not None
        return [row_key(X) if key is None else key]

    def trace(self, X: Any, keys: list[int]) -> Any:
        # A copy is the cheaper check, but a shallow one would miss an edit inside a cell.
        is_flat = type(X) is dict and (
            self._is_numeric or SCALARS.issuperset(map(type, X.values()))
        )
        return X.copy() if is_flat else [row_key(X)]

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

    def feature(self, X: Any, by: Any) -> list[Any]:
        return [read_feature(X, by)]

    def labels(self, y: Any, rows: int) -> list[Any]:
        return [y]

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
        scores = try_call(self, model, "predict_proba_one", spare(X), kwargs, aside)
        if scores is NotImplemented:
            if self.needs.probabilities or self.needs.scores:
                raise _no_probabilities(model)
            return None
        return self._respelt(scores) if self.spells_labels and scores else scores

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        # What the user did not ask for comes first, as their own call may edit X.
        label = scores = None
        called = "predict_proba_one" if self._is_most_likely else method
        if called == "predict_one":
            if self.wants_scores:
                scores = self._scores(model, X, kwargs, True)
        elif not self._is_most_likely and self.needs.prediction:
            label = try_call(self, model, "predict_one", spare(X), kwargs, True)

        call = getattr(model, called)
        given = call(X, **accepted(model, called, kwargs)) if kwargs else call(X)
        if self.spells_labels:
            given = self._respelt(given)
        if called == "predict_one":
            label = given
        else:
            if self._is_most_likely:
                label = self._most_likely(given)
            if self.wants_scores and given:
                scores = dict(given)
        answer = label if method == "predict_one" else given
        return answer, [label], [scores] if self.wants_scores else None

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        scores = None
        if self._is_most_likely or not self.needs.prediction:
            scores = self._scores(model, X, kwargs, aside)
            label = self._most_likely(scores)
        else:
            label = try_call(self, model, "predict_one", spare(X), kwargs, aside)
            if self.spells_labels:
                label = self._respelt(label)
            if self.wants_scores:
                scores = self._scores(model, X, kwargs, True)
        return [label], [scores] if self.wants_scores else None

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        if self.has_scores and not self._is_most_likely:
            self._look_for_nan(model, X, kwargs)
        if kwargs:
            model.learn_one(X, y, **accepted(model, "learn_one", kwargs))
        else:
            model.learn_one(X, y)

    def _look_for_nan(self, model: Any, X: Any, kwargs: dict[str, Any]) -> None:
        # Now and then, and on a copy, as an extra prediction can change a model.
        self.calls += 1
        is_power_of_two = self.calls.bit_count() == 1
        if self.calls >= _FIRST_LOOK and (is_power_of_two or not self.calls % _LONGEST_GAP):
            with suppress(TypeError, copy.Error):
                self._most_likely(self._scores(copy.deepcopy(model), X, kwargs, True))
            self.failure = ""

    def table(self, data: Any) -> tuple[Adapter, Any, NDArray[Any]]:
        pairs = list(table_rows(*data) if isinstance(data, tuple) else data)
        lists = ListAdapter(self)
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
        self.text_labels = saved["text_labels"]
        self.spells_labels = saved["spells_labels"]


class BatchAdapter(Adapter):
    """Batches for the model whose single rows go through ``rows``."""

    def __init__(self, rows: RowAdapter) -> None:
        super().__init__(rows.is_classifier)
        self._rows = rows

    def table(self, data: Any) -> tuple[Adapter, Any, NDArray[Any]]:
        return self._rows.table(data)

    def copy(self, model: Any) -> Any:
        return self._rows.copy(model)


class ListAdapter(BatchAdapter):
    """A list of rows, all predicted before any is learned. ``each=`` has each row's arguments."""

    def keys(self, X: Any) -> list[int]:
        return list(map(row_key, X))

    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        return [spare(X[at]) for at in positions]

    def feature(self, X: Any, by: Any) -> list[Any]:
        return [self._rows.feature(x, by)[0] for x in X]

    def answer(self, model: Any, method: str, X: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
        predictions, scores = self.predict(model, X, kwargs, False)
        return predictions, predictions, scores

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        each = zip(X, kwargs.get("each") or [{}] * len(X), strict=True)
        answers = [self._rows.predict(model, x, arguments, aside) for x, arguments in each]
        self.saw_nan = self._rows.saw_nan
        self.failure = self._rows.failure
        self._rows.saw_nan = False
        self._rows.failure = ""
        labels = [label if is_usable(label) else None for (label,), _ in answers]
        predictions = self.labels(labels, len(X))
        if not self._rows.wants_scores:
            return predictions, None
        scores = [each for _, (each,) in answers]
        classes = list(dict.fromkeys(label for each in scores for label in each or ()))
        matrix = [[each.get(c, 0.0) if each else np.nan for c in classes] for each in scores]
        return predictions, Probabilities(classes, np.array(matrix)) if classes else None

    def labels(self, y: Any, rows: int) -> Any:
        return np.fromiter(y, object, rows)

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        for x, label, arguments in zip(X, y, kwargs.get("each") or [{}] * len(X), strict=True):
            self._rows.learn(model, x, label, arguments)
