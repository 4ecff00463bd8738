"""Wrappers for scikit-learn's incremental classifiers and regressors."""

from typing import Any

from riskcert.sklearn.adapter import EstimatorAdapter
from riskcert.sklearn.incremental import is_classifier
from riskcert.sklearn.wrapper import CertifiedClassifier, CertifiedRegressor

__all__ = ["CertifiedClassifier", "CertifiedRegressor", "adapter_for", "is_classifier", "wrap"]


def wrap(model: Any, options: dict[str, Any]) -> Any:
    kind = CertifiedClassifier if is_classifier(model) else CertifiedRegressor
    # Its constructor may only store, so a throwaway twin finds bad options now, not at fit.
    _ = kind(model, **options | {"log": None}).scorer
    return kind(model, **options)


def adapter_for(model: Any, options: dict[str, Any]) -> EstimatorAdapter:
    return EstimatorAdapter(model, is_classifier(model))
