"""river's forecasters, scored one step ahead."""

from collections.abc import Iterable
from typing import Any, NoReturn

from river import compose
from river.time_series.base import Forecaster

from riskcert.monitor.views import Column
from riskcert.results.raw import is_usable
from riskcert.river.adapter import RowAdapter
from riskcert.river.wrapper import Wrapper
from riskcert.stream.fingerprints import row_key
from riskcert.stream.rows import spare


class ForecastAdapter(RowAdapter):
    """A row is the features, if any, with the last two values: alone, they may recur by chance."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._last = [0.0, 0.0]

    def _row(self, X: Any) -> dict[Any, Any]:
        return {**(X or {}), "y[-1]": self._last[-1], "y[-2]": self._last[-2]}

    def keys(self, X: Any) -> list[int]:
        return [row_key(self._row(X))]

    def rows(self, X: Any, positions: Iterable[int]) -> list[Any]:
        return [self._row(X)]

    def feature(self, X: Any, by: Any) -> list[Any]:
        return super().feature(X or {}, by)

    def predict(self, model: Any, X: Any, kwargs: dict[str, Any], aside: bool) -> tuple[Any, Any]:
        try:
            return [model.forecast(horizon=1, xs=[spare(X)] if X else None)[0]], None
        except Exception as error:
            self.note_failure(error)
            return [None], None

    def learn(self, model: Any, X: Any, y: Any, kwargs: dict[str, Any]) -> None:
        model.learn_one(x=X or ({} if isinstance(model, compose.Pipeline) else None), y=y)
        self._last = [self._last[-1], y]

    def stays_cold(self, predictions: Column | None) -> bool:
        # Holt-Winters needs a whole season first.
        return predictions is None or not is_usable(predictions[0])

    def table(self, data: Any) -> NoReturn:
        raise TypeError(
            "A forecaster's next value depends on the last, so it has no risk on i.i.d. rows for "
            "holdout or a reference sample to measure. Use certify or evaluate."
        )

    def to_state(self) -> dict[str, Any]:
        return {"last": self._last}

    def restore(self, saved: dict[str, Any]) -> None:
        self._last = list(saved["last"])


class CertifiedForecaster(Wrapper, Forecaster):
    """A river forecaster, with a `monitor` of the risk of its forecasts one step ahead.

    Parameters
    ----------
    model
        A forecaster, or a pipeline that ends in one. It is trained in place.
    **options
        The `Options` of `riskcert.certify`, but for snapshots and those on late or few labels.

    Attributes
    ----------
    monitor : RiskMonitor
    scorecard : Scorecard
        With ``metrics=``.

    Examples
    --------
    >>> from river import datasets, time_series
    >>> from riskcert.losses import Absolute
    >>> model = CertifiedForecaster(time_series.HoltWinters(0.9), loss=Absolute(cap=2))
    >>> for _, y in datasets.TrumpApproval():
    ...     model.learn_one(y)
    >>> round(model.monitor.upper, 1)
    0.2
    """

    _is_classifier = False

    def _adapter(self) -> RowAdapter:
        for name in ("snapshots", "delayed", "label_budget"):
            if getattr(self, name):
                raise ValueError(f"A forecaster needs every value in turn, so it takes no {name}=.")
        return ForecastAdapter(self.model)

    def learn_one(self, y: Any, x: Any = None) -> None:
        """Score the forecast of this value, and learn it. A pipeline's ``(x, y)`` does too."""
        if isinstance(y, dict) or (y is None and x is not None):
            x, y = y, x
        self._scorer.learn(self._rows, x, y, {})

    def forecast(self, horizon: int, xs: Any = None) -> Any:
        """The model's forecasts."""
        with self._scorer.lock:
            return self.model.forecast(horizon=horizon, xs=xs)
