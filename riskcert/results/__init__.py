"""Rows as columns, and the results that they add up to."""

from riskcert.results.observations import Observations, State
from riskcert.results.results import Results

__all__ = ["Observations", "Results", "State"]
