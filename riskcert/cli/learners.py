"""The learners that the command line offers, for rows of numbers, text and missing cells."""

from typing import Any

from river import base, compose, linear_model, preprocessing
from xxhash import xxh3_64_intdigest as digest  # saved models depend on this very hash

_BUCKETS = 1 << 18  # hashing keeps the model's size bounded on free text and ids


def _words(x: dict[str, Any]) -> dict[str, float]:
    """The numbers as they are, and a 1 for each word of each text."""
    features = {}
    for name, value in x.items():
        if isinstance(value, str):
            for word in value.casefold().split():
                features[f"#{digest(f'{name}={word}'.encode()) % _BUCKETS}"] = 1.0
        else:
            features[name] = value
    return features


def text_as_numbers(x: dict[str, Any]) -> dict[str, float]:
    """A fixed, arbitrary number for each text, which lets a tree split the categories."""
    return {k: digest(v.encode()) / 2**64 if isinstance(v, str) else v for k, v in x.items()}


class Encoder(base.Transformer):
    """Standardises numbers and turns text into indicators; ``constant`` adds a feature of 1."""

    def __init__(self, constant: bool = False) -> None:
        self.constant = constant
        self._scaler = preprocessing.StandardScaler()

    def learn_one(self, x: dict[Any, Any]) -> None:
        self._scaler.learn_one({k: v for k, v in x.items() if not isinstance(v, str)})

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        numbers = self._scaler.transform_one({k: v for k, v in x.items() if not isinstance(v, str)})
        features = _words(x | numbers) if len(numbers) < len(x) else numbers
        return features | {"#constant": 1.0} if self.constant else features


class SparseEncoder(Encoder):
    """Scales numbers without centring them, as an absent one is 0."""

    def __init__(self, constant: bool = False) -> None:
        super().__init__(constant)
        self._scaler = preprocessing.MaxAbsScaler()  # type: ignore[assignment]


class Zeros(base.Transformer):
    """Writes out the zeros of a sparse row, which trees and naive Bayes would take as missing."""

    def __init__(self) -> None:
        self._zeros: dict[Any, float] = {}

    def learn_one(self, x: dict[Any, Any]) -> None:
        self._zeros |= dict.fromkeys(x, 0.0)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        return self._zeros | x


def _sgd(classify: bool) -> Any:
    from sklearn import feature_extraction, linear_model, pipeline, preprocessing

    return pipeline.make_pipeline(
        feature_extraction.FeatureHasher(1 << 12),
        preprocessing.MaxAbsScaler(),
        linear_model.SGDClassifier("log_loss", random_state=0)
        if classify
        else linear_model.SGDRegressor(random_state=0),
    )


def build(name: str, classify: bool, binary: bool = False, sparse: bool = False) -> Any:
    """``binary`` says that the labels are False and True; ``sparse``, that absent cells are 0."""
    if sparse and name in ("tree", "forest", "bayes"):
        return Zeros() | build(name, classify, binary)
    encoder = SparseEncoder if sparse else Encoder
    if name == "linear":
        if not classify:
            return encoder() | preprocessing.TargetStandardScaler(linear_model.LinearRegression())
        if binary:
            return encoder() | linear_model.LogisticRegression()
        return encoder(constant=True) | linear_model.SoftmaxRegression()
    if name == "sgd":
        return _sgd(classify)
    from river import forest, naive_bayes, neighbors, tree

    if name in ("tree", "forest"):
        models = {
            ("tree", True): tree.HoeffdingTreeClassifier(),
            ("tree", False): tree.HoeffdingTreeRegressor(leaf_prediction="mean"),
            ("forest", True): forest.ARFClassifier(seed=0),
            ("forest", False): forest.ARFRegressor(seed=0, leaf_prediction="mean"),
        }
        return compose.Pipeline(compose.FuncTransformer(text_as_numbers), models[name, classify])
    if name == "knn":
        search = neighbors.LazySearch(window_size=500)
        return encoder() | (neighbors.KNNClassifier if classify else neighbors.KNNRegressor)(
            5, search
        )
    if not classify:
        raise ValueError("The bayes learner only classifies.")
    return encoder() | naive_bayes.GaussianNB()
