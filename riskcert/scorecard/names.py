"""The classes and segments seen so far, each with a code in order of first appearance."""

import copy
from collections.abc import Hashable, Iterable
from itertools import islice
from typing import Self

from riskcert._wording import worded
from riskcert.scorecard.columns import is_missing, native
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import MAX_CLASSES, USUAL_LABELS, Settings

MISSING, OTHER = "(missing)", "(other)"
"""The segments of rows whose own is None or NaN, and of those past the limit or not listed."""

Coded = dict[Hashable, int]

_PATIENCE = 50  # rows for each class, before a positive class that is absent is an error
_AS_SCORE = "If the predictions are scores, pass them as {score}."
_LIST_THEM = "or if it is a rare class among several, list them in {classes}."


class Names:
    """The positive classes have the first codes, whether or not they have occurred.

    Attributes
    ----------
    labels, predictions
        The classes that have occurred as each.
    left_out
        The codes of the segments that a merge could not keep whole.
    unordered_classes, unordered_segments
        How many came out of a merge, so that their order of appearance is not known.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.classes: Coded = {}
        self.labels: Coded = {}
        self.predictions: Coded = {}
        self.segments: Coded = {name: code for code, name in enumerate(settings.segments or ())}
        self.left_out: frozenset[int] = frozenset()
        self.unordered_classes = 0
        self.unordered_segments = 0
        self._positives = settings.named_positives or [settings.positive_label]
        for label in settings.classes or ():
            self.classes[label] = self._next_code(label)

    def copy(self) -> Self:
        names = copy.copy(self)
        names.classes = dict(self.classes)
        names.labels = dict(self.labels)
        names.predictions = dict(self.predictions)
        names.segments = dict(self.segments)
        return names

    def _next_code(self, label: Hashable) -> int:
        if label in self._positives:
            return self._positives.index(label)
        return len(self.classes) + sum(each not in self.classes for each in self._positives)

    def add_class(self, label: Hashable) -> int:
        """The code of a class, which is added if it is new."""
        if label in self.classes:
            return self.classes[label]
        if self.settings.classes is not None:
            message = "The class {name!r} is not among {classes} ({known})."
            raise ValueError(worded(message, name=label, known=_shown(self.classes)))
        if self.settings.names_classes and len(self.classes) >= MAX_CLASSES:
            excess = f"{label!r} would make more than {MAX_CLASSES:,} classes."
            raise ValueError(f"{excess} {worded(_AS_SCORE)}")
        return self.classes.setdefault(label, self._next_code(label))

    def segment_name(self, segment: Hashable) -> Hashable:
        """The segment that rows of ``segment`` are kept under."""
        name = MISSING if is_missing(segment) else segment
        if type(name) is tuple:  # its parts print by their reprs, which for NumPy's name the type
            name = tuple(map(native, name))
        is_full = len(self.segments) >= self.settings.max_segments
        if name not in self.segments and (is_full or self.settings.segments is not None):
            return OTHER
        return name

    def add_segment(self, segment: Hashable) -> int:
        if self.settings.segments == ():
            return ALL
        return self.segments.setdefault(self.segment_name(segment), len(self.segments))

    def whole_segments(self) -> list[Hashable]:
        return [name for name, code in self.segments.items() if code not in self.left_out]

    def negative(self) -> Hashable:
        """The label that a score at or below the threshold predicts. Its code is 1."""
        positive = self.settings.positive_label
        others = (label for label in (*self._positives, *self.classes) if label != positive)
        return next(others, 0 if positive == 1 else f"not {positive}")

    def check_positive(self, rows: int, *, batch: bool = False) -> None:
        """Refuse ``rows`` among whose classes the positive one is ambiguous or plainly misspelt."""
        if self.settings.positive is None:
            if not self.is_settled():
                raise ValueError(
                    f"The positive class is ambiguous among {_shown(self.classes)}. Name it with "
                    + worded("{positive}, or list {classes} for a line for each class. ")
                    + worded(_AS_SCORE)
                )
            return
        for positive in self._doubted():
            if positive not in self.classes:
                self._check_absent(positive, rows, batch)
            self._check_spelling(positive, rows, batch)

    def is_settled(self) -> bool:
        """Whether more rows of the same classes cannot put the positive class in doubt."""
        if self.settings.positive is None:
            return any(map(set(self.classes).issubset, USUAL_LABELS))
        return not self._doubted()

    def _doubted(self) -> list[Hashable]:
        """The named positive classes that later rows may yet show to be misspelt."""
        if self.settings.classes is not None:
            return []
        if not self.predictions.keys() <= self.labels.keys():
            return self.settings.named_positives
        return [each for each in self.settings.named_positives if each not in self.classes]

    def _check_absent(self, positive: Hashable, rows: int, batch: bool) -> None:
        mistyped = any(_is_mistyped(label, positive) for label in self.classes)
        if mistyped or _is_overdue(len(self.classes), rows, batch):
            raise ValueError(
                f"The positive class {positive!r} never occurs; the labels are "
                f"{_shown(self.classes)}. " + worded("Correct {positive}, " + _LIST_THEM)
            )

    def _check_spelling(self, positive: Hashable, rows: int, batch: bool) -> None:
        strangers = self._strangers(positive)
        mistyped = [label for label in strangers if _is_mistyped(label, positive)]
        # Among many classes, a rare one may well be predicted before it has been a label.
        is_plain = len(self.labels) == 2 or self.labels.keys().isdisjoint(self.predictions)
        is_overdue = is_plain and _is_overdue(len(self.labels), rows, batch)
        if mistyped or (is_overdue and strangers and positive not in self.predictions):
            raise ValueError(
                f"{self._misspelling(positive, mistyped or strangers)} "
                + worded(f"{_AS_SCORE} Otherwise spell them alike, {_LIST_THEM}")
            )

    def _strangers(self, positive: Hashable) -> list[Hashable]:
        return [each for each in self.predictions if each not in self.labels and each != positive]

    def _misspelling(self, positive: Hashable, strangers: list[Hashable]) -> str:
        return (
            f"The predictions do not spell the positive class, {positive!r}, as the labels do: "
            f"they have {_shown(strangers)}, and no label has."
        )

    def misspellings(self) -> list[str]:
        """Why a model that seems never to flag may only be misread, while rows are few."""
        unpredicted = [each for each in self._doubted() if each not in self.predictions]
        found = ((positive, self._strangers(positive)) for positive in unpredicted)
        return [self._misspelling(positive, others) for positive, others in found if others]


def _is_overdue(classes: int, rows: int, batch: bool) -> bool:
    return (batch and classes == 2) or 2 <= classes <= rows / _PATIENCE


def _is_mistyped(label: Hashable, positive: Hashable) -> bool:
    """Whether it differs from the positive class only in case, or is of another kind of value."""
    if str(label).strip().casefold() == str(positive).strip().casefold():
        return True
    return _kind(label) != _kind(positive)


def _kind(label: Hashable) -> str:
    if isinstance(label, str):
        return "text"
    return "fraction" if isinstance(label, float) and 0 < label < 1 else "other"


def _shown(labels: Iterable[Hashable]) -> str:
    first = [repr(label) for label in islice(labels, 6)]
    return ", ".join(first[:5]) + (", ..." if len(first) > 5 else "")
