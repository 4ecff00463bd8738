"""Wrappers for river's classifiers and regressors."""

from riskcert.river.conventions import is_classifier
from riskcert.river.wrapper import CertifiedClassifier, CertifiedRegressor

__all__ = ["CertifiedClassifier", "CertifiedRegressor", "is_classifier"]
