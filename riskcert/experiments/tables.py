"""An experiment's tidy tables: dicts of columns, which start with the stream, learner and bound."""

from typing import Any

Tidy = dict[str, list[Any]]
Record = dict[str, Any]
Case = tuple[str, str]
"""A stream and a learner."""

NO_LEARNER = "(simulated)"


def tidy(rows: list[Record]) -> Tidy:
    return {name: [row[name] for row in rows] for name in rows[0]}


def records(table: Tidy) -> list[Record]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def by_case(rows: list[Record]) -> dict[Case, list[Record]]:
    groups: dict[Case, list[Record]] = {}
    for row in rows:
        groups.setdefault((row["stream"], row["learner"]), []).append(row)
    return groups


def title(case: Case) -> str:
    stream, learner = case
    return stream if learner == NO_LEARNER else f"{stream}, {learner}"


def baseline_among(rows: list[Record], asked: str | None) -> str:
    """The certificate whose margin divides the others': by default the first."""
    names: list[str] = list(dict.fromkeys(row["certificate"] for row in rows))
    if asked is None:
        return names[0]
    if asked not in names:
        raise ValueError(f"baseline must be one of {', '.join(names)}; got {asked!r}.")
    return asked
