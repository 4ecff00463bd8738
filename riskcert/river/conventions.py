"""How river's models are recognised and called."""

import ast
import functools
import inspect
from itertools import repeat
from typing import Any

import narwhals as nw
import numpy as np
from river import base, compose

from riskcert._numeric import Floats
from riskcert.losses import Probabilities
from riskcert.scoring.fingerprints import Keys, content_keys, digest, encode, labelled_key, row_keys
from riskcert.scoring.judge import Judge
from riskcert.scoring.rows import table_rows

_OWN_LOSSES = "compute its losses yourself and pass them to riskcert.RiskMonitor"
# By class name, as importing each of these packages would slow every start.
_UNSUPPORTED = {
    "Certified": "is already certified; read its .monitor",
    "Forecaster": f"is a forecaster, which has no (x, y) rows to score; {_OWN_LOSSES}",
    "AnomalyDetector": f"is an anomaly detector, which predicts no label; {_OWN_LOSSES}",
    "SupervisedAnomalyDetector": f"is an anomaly detector, which predicts no label; {_OWN_LOSSES}",
    "AnomalyFilter": f"is an anomaly detector's filter, which predicts no label; {_OWN_LOSSES}",
    "MultiLabelClassifier": f"is multi-output; certify one model for each output, or {_OWN_LOSSES}",
    "MultiTargetRegressor": f"is multi-output; certify one model for each output, or {_OWN_LOSSES}",
    "ActiveLearningClassifier": (
        "is an active learner, which picks rows by their content and so biases the score; "
        "certify the classifier alone, on every row"
    ),
}


def is_classifier(model: Any) -> bool:
    """Whether ``model`` is a classifier rather than a regressor. Any other kind is refused."""
    last = base.unwrap_estimator(model)
    name = type(last).__name__
    for kind in type(last).__mro__:
        if kind.__name__ in _UNSUPPORTED:
            raise TypeError(f"{name} {_UNSUPPORTED[kind.__name__]}.")
    if not isinstance(last, base.Classifier | base.Regressor):
        raise TypeError(
            f"{name} is neither a river.base.Classifier nor a river.base.Regressor. Certify one "
            "of those, or a pipeline that ends in one."
        )
    return isinstance(last, base.Classifier)


def inherits(model: Any, method: str) -> bool:
    """Whether the last step leaves ``method`` as `river.base.Classifier` defines it."""
    return getattr(type(base.unwrap_estimator(model)), method, None) is getattr(
        base.Classifier, method
    )


def predicts_bools(model: Any) -> bool:
    """Whether it is one of river's binary linear models, which take -1 and +1 without complaint."""
    last = base.unwrap_estimator(model)
    is_linear = type(last).__module__.startswith(("river.linear_model.", "river.facto."))
    return is_linear and isinstance(last, base.Classifier) and not last._multiclass


def most_likely(probabilities: dict[Any, float]) -> Any:
    return max(probabilities, key=probabilities.__getitem__) if probabilities else None


@functools.cache
def _parameters(kind: type, method: str) -> frozenset[str] | None:
    parameters = inspect.signature(getattr(kind, method)).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return None if takes_any else frozenset(parameters)


def accepted(model: Any, method: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the method takes. river filters them too, but sees only the wrapper."""
    if not kwargs:
        return kwargs
    names = _parameters(type(model), method)  # type: ignore[arg-type]
    return {
        key: value
        for key, value in kwargs.items()
        if (names is None or key in names) and (key != "w" or method.startswith("learn"))
    }


def try_predict(method: str, x: Any, kwargs: dict[str, Any], model: Any) -> Any:
    """The prediction, or ``None`` if it fails: a row that can be learned must still count."""
    try:
        predict = getattr(model, method)
        return predict(x, **accepted(model, method, kwargs)) if kwargs else predict(x)
    except Exception as error:
        if "proba" in method and isinstance(error, NotImplementedError | AttributeError):
            raise no_probabilities(model) from error
        return None


def no_probabilities(model: Any) -> TypeError:
    name = type(base.unwrap_estimator(model)).__name__
    return TypeError(f'{name} gives no probabilities, which this loss needs; use loss="zero_one".')


def predict_aside(method: str, x: Any, kwargs: dict[str, Any], model: Any) -> Any:
    """`try_predict` that changes neither ``x`` nor, under ``learn_during_predict``, a pipeline."""
    x = x.copy() if type(x) is dict else x
    if not compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT:
        return try_predict(method, x, kwargs, model)
    compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT = False
    try:
        return try_predict(method, x, kwargs, model)
    finally:
        compose.Pipeline._LEARN_UNSUPERVISED_DURING_PREDICT = True


def frame_keys(X: Any) -> Keys:
    """The same keys that the rows would get one at a time."""
    frame = nw.from_native(X, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        return row_keys(frame.to_list())
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(f"river takes batches as pandas or polars frames; got {type(X).__name__}.")
    names, columns = frame.columns, [column.to_list() for column in frame.iter_columns()]
    rows = map(dict, map(zip, repeat(names), zip(*columns, strict=True)))
    return content_keys(list(rows))


@functools.lru_cache(maxsize=4096)
def _label(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def as_batch(answer: Any, probabilities: bool, text_labels: bool) -> Any:
    """What ``predict_many`` or ``predict_proba_many`` returned, as the judge takes it."""
    native = None if answer is None else nw.from_native(answer, allow_series=True)
    if native is None or 0 in native.shape:  # an untrained naive Bayes gives no columns
        return None
    values = np.array(native.to_numpy())
    labels = native.columns if probabilities else values.ravel()
    if isinstance(labels[0], str) and not text_labels:
        # In batches, polars and river's naive Bayes spell every label as a string.
        labels = np.array([_label(str(label)) for label in labels], dtype=object)
    return Probabilities(list(labels), values.astype(float)) if probabilities else labels


def features(x: Any) -> Any:
    """A row of an array or a sparse matrix as a dict by column number; any other row as it is."""
    if hasattr(x, "tocoo"):
        cells = x.tocoo()
        return dict(zip(cells.col.tolist(), cells.data.tolist(), strict=True))
    return dict(enumerate(np.ravel(x).tolist())) if isinstance(x, np.ndarray | list) else x


def _pairs(data: Any) -> Any:
    return ((features(x), y) for x, y in (table_rows(*data) if isinstance(data, tuple) else data))


def sample_losses(judge: Judge, model: Any, data: Any) -> Floats:
    """The raw losses of ``model`` on ``(x, y)`` pairs, or on a tuple ``(X, y)``."""
    method = "predict_proba_one" if judge.loss.needs_probabilities else "predict_one"
    rows = enumerate(_pairs(data))
    return np.array([judge.one(predict_aside(method, x, {}, model), y, i) for i, (x, y) in rows])


def sample_keys(data: Any) -> list[int]:
    return [labelled_key(digest(encode(x)), y) for x, y in _pairs(data)]
