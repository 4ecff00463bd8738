"""Wrappers for scikit-learn's incremental classifiers and regressors."""

from riskcert.sklearn.incremental import is_classifier
from riskcert.sklearn.wrapper import CertifiedClassifier, CertifiedRegressor

__all__ = ["CertifiedClassifier", "CertifiedRegressor", "is_classifier"]
