"""What a scorecard can certify. Most metrics are given by name; subclass `Metric` for your own."""

from riskcert.metrics.base import Measure, Metric
from riskcert.metrics.catalogue import resolve
from riskcert.metrics.standard import RMSE, MeanLoss, Quantile

__all__ = ["RMSE", "MeanLoss", "Measure", "Metric", "Quantile", "resolve"]
