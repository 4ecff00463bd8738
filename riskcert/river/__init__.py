"""Wrappers for river's classifiers, regressors and forecasters."""

from typing import Any

from riskcert.river import kinds
from riskcert.river.adapter import RowAdapter
from riskcert.river.kinds import is_classifier
from riskcert.river.wrapper import CertifiedClassifier, CertifiedRegressor

__all__ = ["CertifiedClassifier", "CertifiedRegressor", "adapter_for", "is_classifier", "wrap"]


def wrap(model: Any, options: dict[str, Any]) -> Any:
    if is_classifier(model):
        return CertifiedClassifier(model, **options)
    if kinds.is_forecaster(model):
        from riskcert.river.forecaster import CertifiedForecaster  # slow to import

        return CertifiedForecaster(model, **options)
    return CertifiedRegressor(model, **options)


def adapter_for(model: Any, options: dict[str, Any]) -> RowAdapter:
    if kinds.is_forecaster(model):
        from riskcert.river.forecaster import ForecastAdapter

        return ForecastAdapter(model)
    return RowAdapter(model)
