"""What each column of a log means, and what is to be certified; checked once.

Messages in this package name options as the command line does. `certify_log` respells them.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from riskcert._numeric import finite
from riskcert.losses import Loss
from riskcert.metrics import Measure
from riskcert.tables.columns import plain_name

UNLABELLED = ("unknown", "random")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The options of `certify_log`, which describes them. Classes are text here."""

    column: str | None = None
    label: str | None = None
    prediction: str | None = None
    score: tuple[str, ...] = ()
    threshold: float | None = None
    positive: str | None = None
    classes: tuple[str, ...] = ()
    classes_as: str | None = None
    loss: Loss | None = None
    """``None`` for a column of losses with no cap, and for a scorecard with no monitor."""
    loss_range: tuple[float, float] = (0.0, 1.0)
    metrics: Mapping[str, Measure] = field(default_factory=dict)
    by: str | None = None
    frozen: bool = False
    joined: bool = False
    """Whether the labels are in a table of their own."""
    id: str | None = None
    time: str | None = None
    time_format: str | None = None
    unlabelled: str | None = None
    probability: str | None = None
    min_probability: float | None = None
    keeps_history: bool = True
    monitor_options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.threshold is not None:
            finite("--threshold", self.threshold)
        answers = [plain_name(name) for name in (self.prediction, *self.score) if name]
        kinds = {m.for_classes for m in self.metrics.values()} - {None}
        of_classes = self.score or self.positive is not None or self.classes or self.classes_as
        faults = {
            "Give either --column, or both --prediction and --label; --score may stand in for the "
            "prediction.": bool(self.label or answers)
            if self.column
            else not (self.label and answers),
            "--label and the prediction name the same column.": (
                not self.joined and plain_name(self.truth) in answers
            ),
            "A scorecard needs --label and --prediction; a column of losses has neither.": (
                self.column and (self.metrics or self.by)
            ),
            "Some of the loss and the metrics are for classes, and some for numbers.": (
                kinds - {self.classify}
            ),
            "--score, --positive, --classes and --classes-as are for a classifier.": (
                of_classes and not self.classify
            ),
            "--threshold turns a --score of two classes into a prediction, where there is no "
            "--prediction.": self.threshold is not None
            and (self.prediction or len(self.score) not in (1, 2)),
            "This loss or metric needs --score.": self.needs_scores and not self.score,
            "With several --score columns, --classes names the class of each, in order.": (
                len(self.score) > 1 and len(set(self.known_classes)) != len(self.score)
            ),
            f"--positive {self.positive} is not among the classes {list(self.known_classes)}.": (
                self.known_classes and self.positive not in (None, *self.known_classes)
            ),
            "--threshold needs --positive, to know which column it is for.": (
                self.threshold is not None and len(self.score) == 2 and self.flagged is None
            ),
            "--window and --alarm need a bounded loss, such as --cap 10.": not self.has_monitor
            and any(self.monitor_options.get(name) is not None for name in ("window", "tolerance")),
            "--by needs --metrics.": self.by and not self.metrics,
            "--labels needs --id, the column that both tables share.": self.joined and not self.id,
            "--time-format goes with --time.": self.time_format and not self.time,
            f"--unlabelled is {' or '.join(UNLABELLED)}; got {self.unlabelled!r}.": (
                self.unlabelled not in (None, *UNLABELLED)
            ),
            "With --probability, a row with no label is one that drew none; leave out "
            "--unlabelled.": self.probability and self.unlabelled,
            "--min-probability goes with --probability.": (
                self.min_probability is not None and not self.probability
            ),
        }
        if fault := next((fault for fault, applies in faults.items() if applies), None):
            raise ValueError(fault)

    @property
    def truth(self) -> str:
        """The column that may come late or never: the labels, or else the losses."""
        return str(self.label or self.column)

    @property
    def has_monitor(self) -> bool:
        return self.loss is not None or self.column is not None

    @cached_property
    def classify(self) -> bool:
        if self.column is None and self.loss is not None and self.loss.for_classes:
            return True
        # A loss of the user's own may be for either, so the other options decide.
        either = self.loss is None or not (self.loss.capped or self.loss.binary)
        named = self.loss is not None and bool(self.classes or self.classes_as)
        return either and (named or any(metric.for_classes for metric in self.metrics.values()))

    @cached_property
    def needs_probabilities(self) -> bool:
        """Whether the scores must be probabilities, and not merely in the right order."""
        losses = self.loss, *(getattr(metric, "loss", None) for metric in self.metrics.values())
        return any(loss is not None and loss.needs_probabilities for loss in losses)

    @property
    def needs_scores(self) -> bool:
        return self.needs_probabilities or any(m.needs_scores for m in self.metrics.values())

    @cached_property
    def known_classes(self) -> tuple[str, ...]:
        """Those listed, or else the names of several score columns, less a prefix such as p_."""
        if self.classes or len(self.score) < 2:
            return self.classes
        prefix = re.sub(r"[^_ .:=]*$", "", os.path.commonprefix(self.score))  # noqa: RUF071
        return tuple(name.removeprefix(prefix) for name in self.score)

    @property
    def flagged(self) -> str | None:
        """The positive class, if there is one."""
        usual = set(self.known_classes) in (set(), {"0", "1"}, {"-1", "1"})
        return self.positive if self.positive is not None or not usual else "1"

    @property
    def allows_gaps(self) -> bool:
        return bool(self.joined or self.unlabelled or self.probability)

    @property
    def wanted(self) -> list[str]:
        """The columns to read from the log."""
        answers = None if self.joined else self.truth, self.prediction, *self.score
        names = *answers, self.by, self.probability, self.id, self.time
        return list(dict.fromkeys(filter(None, names)))
