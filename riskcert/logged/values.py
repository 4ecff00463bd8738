"""A log with no labels, whose one column already says how good each row is: a loss or a grade.

A scorecard gets the column in place of labels, and averages it with the classes here.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from riskcert._numeric import Floats
from riskcert.losses import Loss
from riskcert.metrics import Metric

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # in exact_match, isCorrect and pass@1
_GRADE = re.compile(
    r"acc|accura(cy|te)|(exact)?match(e[sd])?|exact|em|(is)?correct(ness)?|right|ok|hits?|"
    r"pass(e[sd])?|success(ful)?|(re)?solved|w[io]ns?|scores?|grades?|marks?|ratings?|rewards?|"
    r"quality|similarity|precision|recall|auc|bleu|rouge|ndcg|mrr|iou|faithfulness|relevan(ce|cy)|"
    r"bertscore|sacrebleu|chrf|meteor|dice|ssim|psnr|auroc|mcc|valid|rsquared|rsq|topk|fbeta|"
    r"fscore|fmeasure|map|ap|auprc|kappa|jaccard|miou|sensitivity|specificity|tpr|tnr|ppv|npv|"
    r"corr(elation)?|pearson|spearman|cider|comet|agree(s|ment)?"
)
# Names that fall apart into words which say nothing: top1, R2, r_squared, F0.5, P@10.
_GRADE_SYMBOL = re.compile(
    r"f1|(?<![a-z])(top[_ @-]?(\d|k\b)|r[_^-]?(2(?!\d)|²|squared)|f(2|0[._]?5)(?!\d)|[pr]@)"
)
_LOSS = re.compile(
    r"loss(es)?|err|errors?|wrong|incorrect|mismatch|miss(e[sd])?|fail(ed|ures?)?|cost|risk|"
    r"penalty|regret|brier|not"
)


def is_named_like_a_grade(name: str) -> bool:
    """Whether higher seems to be better. Of a dotted name, the last part that tells decides."""
    for part in reversed(name.split(".")):
        words = [word.lower() for word in _WORD.findall(part)]
        if any(map(_LOSS.fullmatch, words)):
            return False
        if any(map(_GRADE.fullmatch, words)) or _GRADE_SYMBOL.search(part.lower()):
            return True
    return False


class MeanGrade(Metric):
    """The average of a column in which higher is better."""

    for_classes = False

    def __init__(self, column: str, limits: tuple[float, float]) -> None:
        self.column = column
        self.limits = limits

    @property
    def name(self) -> str:
        return self.column

    @property
    def covers(self) -> str:
        return f"the average grade in column {self.column!r}"

    @property
    def range(self) -> tuple[float, float]:
        return self.limits

    def value(self, y_true: Any, y_pred: Any, score: Any) -> float:
        return float(y_true)

    def values(self, y_true: NDArray[Any], y_pred: Any, score: Any) -> Floats:
        return np.asarray(y_true, float)


class LoggedLoss(Loss):
    """A loss that is read from a column. If ``capped``, it may exceed its limits."""

    def __init__(self, column: str, limits: tuple[float, float], capped: bool) -> None:
        self.column = column
        self.limits = limits
        self.capped = capped

    @property
    def name(self) -> str:
        name = "loss"
        if self.column.lower() != "loss":
            name += f" in column {self.column!r}"
        if self.capped:
            name += f" capped at {self.limits[1]:g}"
        return name

    @property
    def range(self) -> tuple[float, float]:
        return self.limits

    def raw(self, y_true: Any, y_pred: Any) -> float:
        return float(y_true)

    def raw_many(self, y_true: NDArray[Any], y_pred: Any) -> Floats:
        return np.asarray(y_true, float)
