"""Streams on which a linear learner's risk is known in closed form.

Each is its own oracle: ``certify(model, loss=stream.loss, oracle=stream)``.
"""

import math
from typing import Any

import numpy as np

from riskcert._numeric import Floats, positive, whole
from riskcert.experiments.scenarios import Stream
from riskcert.losses import Squared, ZeroOne

_LINEAR = {
    "LogisticRegression",
    "LinearRegression",
    "Perceptron",
    "SGDClassifier",
    "SGDRegressor",
}
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def _normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


def _is_linear(model: Any) -> bool:
    kind = type(model)
    return kind.__name__ in _LINEAR and kind.__module__.split(".")[1:2] == ["linear_model"]


class _LinearStream(Stream):
    read_only = True

    def __init__(self, features: int, loss: Any, target: float) -> None:
        self._features = whole("features", features)
        self.loss = loss
        self.target = target
        self._direction = np.full(features, features**-0.5)

    def sample(self, n: int, seed: int) -> tuple[Floats, Any]:
        """``n`` rows as ``(X, y)``."""
        raise NotImplementedError

    def rows(self, n: int, seed: int) -> list[Any]:
        X, y = self.sample(n, seed)
        return [
            (dict(enumerate(x)), label) for x, label in zip(X.tolist(), y.tolist(), strict=True)
        ]

    def oracle_for(self, model: Any) -> Any:
        return self if _is_linear(model) else None

    def _coefficients(self, model: Any) -> tuple[Floats, float]:
        if not _is_linear(model):
            raise TypeError(
                f"This oracle knows the risk of {', '.join(sorted(_LINEAR))}, with no pipeline; "
                f"got {type(model).__name__}."
            )
        if hasattr(model, "coef_"):
            return model.coef_.ravel(), float(np.ravel(model.intercept_)[0])
        weights = model.weights
        return np.array([weights.get(j, 0.0) for j in range(self._features)]), model.intercept


class GaussianClasses(_LinearStream):
    """Two equally likely classes, N(±μ, I), under the 0-1 loss.

    Called on a bare linear model, it gives that model's risk and second moment.

    Parameters
    ----------
    features
        The number of features.
    separation
        The length of μ.

    Attributes
    ----------
    loss : Loss
        What the rows are scored by.
    target : float
        One and a half times the least possible risk.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> stream = GaussianClasses()
    >>> model = LogisticRegression().fit(*stream.sample(2000, seed=0))
    >>> round(stream(model)[0], 2)
    0.07
    """

    def __init__(self, features: int = 5, separation: float = 1.5) -> None:
        self._separation = positive("separation", separation)
        super().__init__(features, ZeroOne(), round(1.5 * _normal_cdf(-separation), 3))

    def sample(self, n: int, seed: int) -> tuple[Floats, Any]:
        random = np.random.default_rng(seed)
        y = random.random(n) < 0.5
        centres = np.outer(2.0 * y - 1, self._separation * self._direction)
        return centres + random.standard_normal(centres.shape), y

    def __call__(self, model: Any) -> tuple[float, float]:
        weights, intercept = self._coefficients(model)
        spread = math.hypot(*weights)
        margin = self._separation * float(weights @ self._direction)
        if not spread:
            return 0.5, 0.5
        risk = sum(_normal_cdf((side * intercept - margin) / spread) for side in (1, -1)) / 2
        return risk, risk


class LinearGaussian(_LinearStream):
    """y = θ·x + noise, with x ~ N(0, I) and θ of length 1, under a capped squared error.

    Called on a bare linear model, it gives that model's risk and second moment.

    Parameters
    ----------
    features
        The number of features.
    noise
        The standard deviation of the Gaussian noise.
    cap
        The greatest loss.

    Attributes
    ----------
    loss : Loss
        What the rows are scored by.
    target : float
        One and a half times the noise's variance.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> stream = LinearGaussian()
    >>> model = LinearRegression().fit(*stream.sample(2000, seed=0))
    >>> round(stream(model)[0], 2)
    0.09
    """

    def __init__(self, features: int = 5, noise: float = 0.3, cap: float = 4.0) -> None:
        self._noise = positive("noise", noise)
        super().__init__(features, Squared(cap), round(1.5 * noise**2, 3))

    def sample(self, n: int, seed: int) -> tuple[Floats, Any]:
        random = np.random.default_rng(seed)
        X = random.standard_normal((n, self._features))
        return X, X @ self._direction + self._noise * random.standard_normal(n)

    def __call__(self, model: Any) -> tuple[float, float]:
        weights, mean = self._coefficients(model)
        spread = math.hypot(self._noise, *(weights - self._direction))
        cap = self.loss.cap
        if not math.isfinite(spread + mean):
            return cap, cap * cap
        # The error Z is N(mean, spread²), and the loss falls short of the cap only on |Z| < edge.
        edge = math.sqrt(cap)
        if spread > edge or abs(mean) > 3 * edge:
            # There the recursion below would cancel, but a Gauss rule is exact to rounding.
            low = max(-edge, mean - 10 * spread)
            high = min(edge, mean + 10 * spread)
            z = (high + low + (high - low) * _NODES) / 2
            density = np.exp(-0.5 * ((z - mean) / spread) ** 2) / (spread * math.sqrt(2 * math.pi))
            mass = density * _WEIGHTS * max(high - low, 0) / 2
            return cap - float(mass @ (cap - z**2)), cap * cap - float(mass @ (cap * cap - z**4))
        # Integration by parts gives E[Z^k; |Z| < edge] for each k in turn.
        ends = (edge - mean) / spread, (-edge - mean) / spread
        top, bottom = (spread * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) for z in ends)
        inside = [0.0, _normal_cdf(ends[0]) - _normal_cdf(ends[1])]
        for k in range(4):
            boundary = edge**k * (top - (-1) ** k * bottom)
            inside.append(mean * inside[-1] + k * spread**2 * inside[-2] - boundary)
        outside = 1 - inside[1]
        return inside[3] + cap * outside, inside[5] + cap * cap * outside
