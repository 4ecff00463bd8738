"""What a record's columns are, and what trackers may call them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import xxhash

from riskcert.sinks.records import Table

RISKS = ("empirical_risk", "true_risk", "estimated_risk", "new_risk", "uncapped_mean")
COUNTS = (
    *("new_rows", "recent_rows", "pending", "capped", "no_prediction", "unknown"),
    *("unscored", "rejected", "unmatched", "labelled", "defaulted", "overturned"),
)
PLACE = ("metric", "class", "segment")
TEXT = (*PLACE, "covers")
"""The columns of a scorecard that hold names and words."""
_FIGURES = ("value", "lower", "upper", "n")
_WINDOW_AND_ALARM = (*(f"recent_{name}" for name in _FIGURES), "alarm")
_ORACLE = ("second_moment", "martingale", "_variation")
_LONGEST_NAME = 150  # MLflow takes 250 characters, prefix included
_LONGEST_PART = 40  # MLflow takes 250 characters, prefix included


def is_bound(column: str) -> bool:
    """Whether this column of a monitor's record is an upper bound on a risk."""
    return column not in ("n", "alarm", *RISKS, *COUNTS) and not column.endswith(_ORACLE)


def bounds_a_window(column: str) -> bool:
    return column.startswith("recent") and is_bound(column)


def pairs_in(columns: Collection[str]) -> list[str]:
    """The columns of a comparison's record that hold a difference, and not one of its ends."""
    return [name for name in columns if f"{name} lower" in columns and f"{name} upper" in columns]


def as_text(names: Iterable[Any]) -> list[str | None]:
    """Classes or segments as text. Of two that read alike, as 1 and "1", the later has its type."""
    texts: dict[Any, str | None] = {None: None}
    used = set()
    names = list(names)
    for name in names:
        if name not in texts:
            text = str(name)
            while text in used:
                text += f" ({type(name).__name__})"
            used.add(text)
            texts[name] = text
    return [texts[name] for name in names]


def lines_of(table: Mapping[str, Any]) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    """Each line of a scorecard: its metric, class and segment as text, and its numbers by name."""
    places = zip(*(as_text(table[name]) for name in PLACE), strict=True)
    always = [*_FIGURES, *(name for name in _WINDOW_AND_ALARM if name in table)]
    for at, place in enumerate(places):
        # Only a capped loss has an excess, so the other lines are spared a series of zeros.
        names = [*always, "excess"] if table["excess"][at] else always
        yield place, {name: table[name][at] for name in names}


def _cleaned(text: str, illegal: re.Pattern[str], longest: int) -> str:
    # Some stores keep a metric in a file of its name, so none may start as ".." does.
    return re.sub(r"^\.", "_", illegal.sub("_", text))[:longest]


def _signature(text: str) -> str:
    return xxhash.xxh32_hexdigest(text.encode(errors="backslashreplace"))


def column_names(columns: Sequence[str], illegal: re.Pattern[str]) -> list[str]:
    """Legal names. Any that cleaning would merge get a signature of their original."""
    cleaned = [_cleaned(column, illegal, _LONGEST_NAME) for column in columns]
    uses = Counter(cleaned)
    return [
        name if name == column or uses[name] == 1 else f"{name}-{_signature(column)}"
        for name, column in zip(cleaned, columns, strict=True)
    ]


def _part(text: str, illegal: re.Pattern[str]) -> str:
    # Lines come and go by segment, so a name cannot depend on which others are there.
    name = _cleaned(text, illegal, _LONGEST_PART)
    return name if name == text else f"{name}-{_signature(text)}"


def line_figures(table: Table, illegal: re.Pattern[str]) -> Iterator[tuple[str, Any]]:
    """A scorecard's numbers, under names such as ``recall/segment_FR/lower``."""
    for (metric, label, segment), figures in lines_of(table):
        parts = [metric]
        if label is not None:
            parts.append(f"class_{label}")
        if segment is not None:
            parts.append(f"segment_{segment}")
        path = "/".join(_part(part, illegal) for part in parts)
        yield from ((f"{path}/{name}", value) for name, value in figures.items())
