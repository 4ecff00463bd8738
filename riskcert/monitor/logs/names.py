"""What a record's columns are, and what trackers may call them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import xxhash

from riskcert.monitor.columns import Table
from riskcert.monitor.logs.sink import each_record

RISKS = ("empirical_risk", "true_risk", "estimated_risk", "new_risk", "uncapped_mean")
COUNTS = (
    *("new_rows", "pending", "capped", "no_prediction", "unknown"),
    *("unscored", "rejected", "unmatched", "labelled"),
)
FIGURES = ("value", "lower", "upper", "n")
"""The numbers on a scorecard's line."""
_ORACLE = ("second_moment", "martingale", "_variation")
_LONGEST_NAME, _LONGEST_PART = 150, 40  # MLflow takes 250 characters, prefix included


def is_bound(column: str) -> bool:
    """Whether this column of a monitor's record is an upper bound on a risk."""
    return column not in ("n", "alarm", *RISKS, *COUNTS) and not column.endswith(_ORACLE)


def pairs_in(columns: Collection[str]) -> list[str]:
    """The columns of a comparison's record that hold a difference, and not one of its ends."""
    return [name for name in columns if f"{name} lower" in columns and f"{name} upper" in columns]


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
    for line in each_record(table):
        parts = [f"{key}_{line[key]}" for key in ("class", "segment") if line[key] is not None]
        path = "/".join(_part(part, illegal) for part in (str(line["metric"]), *parts))
        yield from ((f"{path}/{figure}", line[figure]) for figure in FIGURES)
