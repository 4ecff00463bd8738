"""The classes and segments seen so far, each with a code in order of first appearance."""

from collections.abc import Hashable, Iterable
from typing import Any

from riskcert.scorecard.columns import is_missing, native
from riskcert.scorecard.rows import ALL
from riskcert.scorecard.settings import MAX_CLASSES, USUAL_LABELS, Settings

MISSING, OTHER = "(missing)", "(other)"
"""The segments of rows whose own is None or NaN, and of those past the limit or not listed."""

Coded = dict[Hashable, int]

_PATIENCE = 50  # rows for each other class, before a positive class that is absent is an error


def _shown(labels: Iterable[Hashable]) -> str:
    first = [repr(label) for label, _ in zip(labels, range(6), strict=False)]
    return ", ".join(first[:5]) + (", ..." if len(first) > 5 else "")


class Names:
    """The positive class has the code 0, and the first other class 1.

    Looking a name up changes nothing. New ones go into a dict that the caller passes, and become
    known by ``classes.update`` or ``segments.update`` once their rows are accepted.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.classes: Coded = {}
        self.segments: Coded = {name: code for code, name in enumerate(settings.segments or ())}
        for label in settings.classes or ():
            self.classes[label] = self._next_code(label, {})

    def copy(self) -> "Names":
        names = Names(self.settings)
        names.classes, names.segments = dict(self.classes), dict(self.segments)
        return names

    def _next_code(self, label: Hashable, new: Coded) -> int:
        positive = self.settings.positive_label
        if label == positive:
            return 0
        return len(self.classes) + len(new) + (positive not in self.classes and positive not in new)

    def class_code(self, label: Any, new: Coded) -> int:
        code = self.classes.get(label, new.get(label))
        if code is None:
            if self.settings.classes is not None:
                raise ValueError(
                    f"The class {label!r} is not among classes= ({_shown(self.classes)})."
                )
            if self.settings.names_classes and len(self.classes) + len(new) >= MAX_CLASSES:
                raise ValueError(
                    f"{label!r} would make more than {MAX_CLASSES:,} classes. If the predictions "
                    "are scores, pass them as score=."
                )
            code = new[native(label)] = self._next_code(label, new)
        return code

    def segment_code(self, segment: Any, new: Coded) -> int:
        code = self.segments.get(segment, new.get(segment))
        if code is not None:
            return code
        listed, count = self.settings.segments, len(self.segments) + len(new)
        if listed == () or (segment is None and not count):
            return ALL
        if is_missing(segment):
            return self.segment_code(MISSING, new)
        if segment != OTHER and (listed is not None or count >= self.settings.max_segments):
            return self.segment_code(OTHER, new)
        new[native(segment)] = count
        return count

    def learn(self, classes: Coded, segments: Coded) -> None:
        if self.settings.held_out:
            return
        # For accuracy alone any number of labels may come, such as free text: keep just a few.
        if self.settings.names_classes or len(self.classes) + len(classes) <= 16:
            self.classes.update(classes)
        self.segments.update(segments)

    def negative(self, new: Coded) -> Hashable:
        """The label that a score at or below the threshold predicts."""
        positive = self.settings.positive_label
        stand_in = 0 if positive == 1 else f"not {positive}"
        return next((label for label in (*self.classes, *new) if label != positive), stand_in)

    def check_positive(self, new: Coded, rows: int, *, batch: bool = False) -> None:
        """Refuse labels among which the positive class is ambiguous, or plainly absent."""
        positive = self.settings.positive
        if positive in self.classes or positive in new:
            return
        labels = [*self.classes, *new]
        if positive is None:
            if not any(map(set(labels).issubset, USUAL_LABELS)):
                raise ValueError(
                    f"The positive class is ambiguous among {_shown(labels)}. Name it with "
                    "positive=, or list classes= for a line for each class. If the predictions "
                    "are scores, pass them as score=."
                )
            return
        spelling = str(positive).strip().casefold()
        mistyped = any(
            str(label).strip().casefold() == spelling
            or isinstance(label, str) != isinstance(positive, str)
            for label in labels
        )
        overdue = (batch and len(labels) == 2) or 2 <= len(labels) <= rows / _PATIENCE
        if mistyped or overdue:
            raise ValueError(
                f"The positive class {positive!r} never occurs; the labels are {_shown(labels)}. "
                "Correct positive=, or if it is a rare class among several, list them in classes=."
            )
