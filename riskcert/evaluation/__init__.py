"""The whole predict, score and learn loop in one call."""

from riskcert.evaluation.loop import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
