"""Comparing certificates over learners, streams and seeds."""

from riskcert.experiments.harness import compare
from riskcert.experiments.linear import GaussianClasses, LinearGaussian
from riskcert.experiments.results import Results
from riskcert.experiments.scenarios import SCENARIOS, LossScenario, Stream

__all__ = [
    "SCENARIOS",
    "GaussianClasses",
    "LinearGaussian",
    "LossScenario",
    "Results",
    "Stream",
    "compare",
]
