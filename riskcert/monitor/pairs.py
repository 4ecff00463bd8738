"""What a paired monitor and a paired scorecard share: names, and words for reports."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from riskcert.judging import UNDECIDED, Account
from riskcert.monitor.views import FIRST, ROWS, Findings, T, Views, rows_of
from riskcert.storage import opened, seal

_LEFT_OUT = {
    "rejected": "Rows that some model raised on, which verdicts take at their worst: {:,}.",
    "overturned": "Labels that changed too late, which verdicts take at their worst: {:,}.",
    "corrected": "Labels that were corrected: {:,}. The intervals assume that none changes again.",
}
_GAPS = {
    "failed": "Rows on which some model gave no usable prediction, counted against it: {:,}.",
    "unknown": "Rows with an unknown label or loss, which widen both ends: {:,}.",
}
# Reasons that a report spells out; each verdict keeps its own.
_REASONS_SHOWN = 6


def check_names(names: Iterable[Any]) -> list[str]:
    listed = [str(name) for name in names]
    if len(listed) < 2 or len(set(listed)) < len(listed) or UNDECIDED in listed:
        raise ValueError(f"Give two or more distinct names, none {UNDECIDED!r}; got {listed}.")
    return listed


def check_pair(names: list[str], first: Any, second: Any) -> tuple[str, str]:
    pair = str(first), str(second)
    if pair[0] == pair[1] or not set(pair) <= set(names):
        raise ValueError(f"Name two different models of {names}; got {pair}.")
    return pair


def check_alike(settings: Sequence[Mapping[str, Any]]) -> None:
    """Refuse to merge parts that were made with different settings."""
    for number, own in enumerate(settings, 1):
        if own["held_out"]:
            raise ValueError(f"Part {number} is of a held-out set. Join the sets, and score them.")
        for name, expected in settings[0].items():
            if own[name] != expected:
                raise ValueError(
                    f"Parts 1 and {number} differ in {name}: {expected!r} and {own[name]!r}."
                )


def _labels(data: Any) -> list[Any] | None:
    """The names of a table's columns, or of a row's fields, if it has any."""
    if isinstance(data, (list, tuple)):
        return None
    if isinstance(data, Mapping) or hasattr(data, "keys"):  # pandas too
        return list(data.keys())
    for found in (
        getattr(data, "column_names", None),  # Arrow, whose `columns` are the data
        getattr(data, "columns", None),
        getattr(getattr(data, "dtype", None), "names", None),
    ):
        if found is not None:
            return list(found)
    return None


def by_name(data: Any, names: list[str]) -> list[Any] | None:
    """Each model's part of a frame, a dict or a labelled row; None if its parts have no names."""
    labels = _labels(data)
    if labels is None:
        return None
    spelt = [str(label) for label in labels]
    if all(spelt.count(name) == 1 for name in names):
        return [data[labels[spelt.index(name)]] for name in names]
    if labels == list(range(len(labels))) and not isinstance(data, Mapping):
        return None  # pandas numbers what was given no names
    raise ValueError(
        f"Each of {names} needs one column or value under its own name; got {spelt}. Nothing was "
        "recorded."
    )


def only_first(twin: T) -> Views[T]:
    """The views of a fixed set of rows, of which ``twin`` holds those that no model has met."""
    twins = {"first": twin, "outside": None, "checkpoint": None}
    return Views.from_state(twins | {"verdict": Findings()._asdict()}, lambda sums: sums)


def counts_of(account: Account, gaps: Counter[str]) -> dict[str, int]:
    """The named counts that are not 0. ``gaps`` has the ``failed`` and the ``unknown`` rows."""
    return dict(account.counts + gaps + Counter(pending=account.pending))


def notes_on(gaps: Counter[str]) -> list[str]:
    return [sentence.format(gaps[name]) for name, sentence in _GAPS.items() if gaps[name]]


def size_of(n: int, held_out: str) -> str:
    """A report's first line."""
    return f"{n:,} {held_out or 'rows'} scored by every model"


def held_out_meaning(figures: str, delta: float, units: str) -> str:
    """What intervals from a fixed set cover. Its ``units`` are rows or groups."""
    meaning = (
        f"Each interval covers a difference between these models' own {figures}. The chance that "
        f"any is wrong is at most {delta:g}. Assumes that the {units} are i.i.d., and played no "
        "part in making any model."
    )
    if units == "groups":
        meaning += " Groups weigh equally: each counts as one row, with its own mean."
    return meaning


def warnings_of(account: Account) -> Iterator[str]:
    """A report's opening lines: the caveats, and the rows that the intervals leave out."""
    yield from map(str, account.caveats)
    if account.pending:
        yield f"Pending rows, which verdicts take at their worst: {account.pending:,}."
    yield from account.set_aside()
    for name, sentence in _LEFT_OUT.items():
        if account.counts[name]:
            yield sentence.format(account.counts[name])


def rests_on(view: str, rows: int, findings: Findings) -> str:
    """A report's note on a view that is in play."""
    if view == FIRST and findings.grouped:
        return f"The claims are about each group's first row, of which there are {rows:,}."
    if findings.sampled:
        return f"Each interval also holds for {rows_of(view, findings)}."
    words = ROWS[view].removeprefix("the ")
    if view == FIRST and findings.halvings:
        words += " that the guard tracks"
    return f"Rows may have come again, so each interval also holds for the {rows:,} {words}."


def reasons_against(verdicts: Iterable[tuple[str, str]]) -> list[str]:
    """A report's notes on verdicts, each with its subject, that something else keeps undecided."""
    found = [
        f"No verdict on {subject}: {'; '.join(reasons)}."
        for subject, verdict in verdicts
        if (reasons := getattr(verdict, "reasons", ()))
    ]
    return found[:_REASONS_SHOWN]


class SavedFields:
    """A frozen dataclass that is pickled under a format's name, and without its live ``source``."""

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str) -> None:
        cls._kind = kind

    def __getstate__(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "source"}
        return seal(self._kind, {"fields": fields})

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        with opened(self._kind, state, pickled=True) as saved:
            vars(self).update(saved["fields"])
