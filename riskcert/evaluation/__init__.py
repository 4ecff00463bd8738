"""The whole loop in one call, a finished model on held-out rows, and models side by side."""

from riskcert.evaluation.comparison import Comparison
from riskcert.evaluation.held_out import HeldOut, holdout
from riskcert.evaluation.held_out_comparison import HeldOutComparison
from riskcert.evaluation.loop import Evaluation, evaluate

__all__ = ["Comparison", "Evaluation", "HeldOut", "HeldOutComparison", "evaluate", "holdout"]
