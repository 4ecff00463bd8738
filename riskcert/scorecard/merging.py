"""The sums of several cards as one."""

from collections.abc import Iterable, Mapping, Sequence

from riskcert.metrics.standard import RocAuc
from riskcert.scorecard.names import OTHER, Coded, Names
from riskcert.scorecard.rows import ALL, State
from riskcert.scorecard.saving import dump_settings
from riskcert.scorecard.settings import Settings
from riskcert.scorecard.sheet import Counts, Sheet


def check_alike(settings: Sequence[Settings]) -> None:
    """Refuse parts that were made with different options, or from a held-out set."""
    described = [
        dump_settings(each, [])
        | {name: getattr(each, name) for name in ("positive", "classes", "segments")}
        for each in settings
    ]
    for number, each in enumerate(described, 1):
        if each["held_out"]:
            raise ValueError(
                f"Part {number} is a held-out card, whose bounds are for its own rows alone. Join "
                "the held-out sets and score them together."
            )
        for name, value in each.items():
            if value != described[0][name]:
                raise ValueError(
                    f"Parts 1 and {number} have different settings: {name} is "
                    f"{described[0][name]!r} in one and {value!r} in the other."
                )


def check_disjoint(runs: Iterable[frozenset[str]]) -> None:
    """Refuse parts that hold rows of the same run."""
    owners: dict[str, int] = {}
    for number, own in enumerate(runs, 1):
        for run in own:
            if owners.setdefault(run, number) != number:
                raise ValueError(
                    f"Parts {owners[run]} and {number} have rows in common: one is a copy, an "
                    "earlier save or a merge of the other. Pass each run's latest save only."
                )


def _names(parts: Sequence[Sheet]) -> tuple[Names, frozenset[int]]:
    """The parts' names in the order of the parts, and the segments whose rows are not all known."""
    settings = parts[0].settings
    names = Names(settings)
    for part in parts:
        classes: Coded = {}
        segments: Coded = {}
        for label in part.names.classes:
            names.class_code(label, classes)
        for segment in part.names.segments:
            names.segment_code(segment, segments)
        names.learn(classes, segments)
    if settings.segments is not None or OTHER not in names.segments:
        return names, frozenset()
    # A part's pool may hold rows of any segment that it does not name, and pools do not add up.
    whole = set(names.segments) - {OTHER}
    for part in parts:
        if OTHER in part.names.segments:
            whole &= part.segments().keys()
    return names, frozenset(code for name, code in names.segments.items() if name not in whole)


def notes(parts: Sequence[Mapping[str, str]], sheet: Sheet) -> dict[str, str]:
    """The parts' notes, and what the merge left out."""
    said: dict[str, dict[str, None]] = {}
    for part in parts:
        for topic, sentence in part.items():
            said.setdefault(topic, {})[sentence] = None
    result = {topic: " ".join(list(sentences)[:3]) for topic, sentences in said.items()}
    left_out = ["their histories"]
    if any(isinstance(metric, RocAuc) for metric in sheet.settings.metrics.values()):
        left_out.append("the rows of each one's unfinished block for ROC AUC")
    if sheet.state["left_out"]:
        left_out.append("the segments that were pooled in any of them, or are past the limit")
    result["merge"] = (
        f"Merged from {len(parts):,} parts, assumed to be chosen without regard to their results. "
        f"Left out: {'; '.join(left_out)}."
    )
    return result


def merged(parts: Sequence[Sheet], cut: int) -> Sheet:
    """Add up ``parts``, which this may change. ``cut`` more of them ended at a pending row."""
    layout, (names, left_out) = parts[0].layout, _names(parts)
    halvings = max(part.state["halvings"] for part in parts)
    cells: State = {}
    for part in parts:
        while part.state["halvings"] < halvings:
            part.halve()
        labels = {code: names.classes.get(label) for label, code in part.names.classes.items()}
        places = {code: names.segments.get(name) for name, code in part.names.segments.items()}
        for (slot, kind, label, segment), cell in part.cells():
            place = ALL if segment == ALL else places[segment]
            if place is not None and place not in left_out:
                key = slot, kind, labels.get(label, label), place
                cells[key] = (
                    layout.gauges[slot].combined(cells[key], cell) if key in cells else cell
                )
    counts = Counts(*map(sum, zip(*(part.counts for part in parts), strict=True)))
    extra = {
        "counts": counts._replace(cut=counts.cut + cut),
        "halvings": halvings,
        "left_out": left_out,
    }
    return Sheet(layout, names, cells | extra)
