"""Summarising one log: the job that the command line, `certify_log` and each Dask task share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from riskcert._wording import worded
from riskcert.judging import Caveat, Kind
from riskcert.judging.caveats import GROUPS
from riskcert.logged.decoding import Decoder, probabilities
from riskcert.logged.feeding import add_groups, add_stream
from riskcert.logged.joining import arranged
from riskcert.logged.plan import Plan
from riskcert.logged.summary import Summary
from riskcert.tables import Chunk, File, read_files
from riskcert.tables.frames import read_frame

Result = TypeVar("Result")

_SOURCE = (
    "A log cannot show how it was made. These bounds hold only if no row is left out, and none "
    "comes from a second epoch."
)
_AT_RANDOM = (
    "Rows with no label were left out, on your word that chance alone chose them. The bounds are "
    "wrong if a reviewer, a score or an outcome had any say."
)
_WEIGHTED = (
    "A row with no label is taken to have drawn none, unless its probability is 1. If any were "
    "drawn and never entered, the bounds are wrong without {drawn}."
)
_UNFINISHED = "If some labels were drawn and never entered, mark the drawn rows with {drawn}."
_ALL_WRONG = "Every prediction is wrong; are labels spelt alike in both columns?"
_CHANGED = "Each repeats an id with another prediction; only an id's first is scored."
_FILE_ORDER = (
    "Windows and alarms take the order of the rows for that of time, on your word. They are wrong "
    "if the log was sorted otherwise; then pass {time}."
)
_TIES = "Rows with the same time are shuffled, so a window that starts among them holds a sample."
_GROUP_MEANS = (
    "Each group of {name!r} counts as one row, with its own mean, so groups weigh equally. The "
    "bounds are about a new group, if the groups are drawn alike and the model learned none."
)
_GROUP_ROWS = (
    "The bounds are about a new group of {name!r}. They hold for each group's first row and, in "
    "case the log was sorted, for one row of each that was drawn at random."
)
_NARROWER = " If one fixed model learned none of them, {frozen} uses each group's mean instead."
_FLOOR = (
    "The floor on a row's chance of a label is taken to be {floor:g}, the least in the log. That "
    "holds unless the labels themselves moved it; if they could have, pass {min_probability}."
)


@dataclass
class Source:
    """A table: files with the options for reading them, or a frame in memory."""

    files: Sequence[File] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    frame: Any = None

    def read(
        self, wanted: list[str], use: Callable[[Chunk], Result], by_name: bool = False
    ) -> Iterator[Result]:
        if self.files:
            return read_files(self.files, wanted, use, by_name=by_name, **self.options)
        return map(use, read_frame(self.frame, wanted))

    def decoded(self, decoder: Decoder, of_labels: bool = False) -> Iterator[Any]:
        decode = partial(decoder.decode, of_labels=of_labels)
        # Where there are two tables, a fault must say in which it is.
        return self.read(decoder.wanted(of_labels), decode, by_name=decoder.plan.joined)


class Part(NamedTuple):
    """A summary that still lacks what is said of the log as a whole."""

    summary: Summary
    labelled: int


def least_probability(plan: Plan, log: Source) -> float:
    if any(file.is_pipe for file in log.files):
        message = "A pipe can be read only once, so {probability} needs {min_probability}."
        raise ValueError(worded(message))
    name = str(plan.probability)
    return float(min(log.read([name], lambda c: probabilities(c, name).min()), default=1.0))


def fed(plan: Plan, predictions: Iterable[Any], labels: Iterable[Any] | None) -> Part:
    """Join, sort and score tables from a `Decoder`."""
    counts = Counter[str]()
    if plan.is_rearranged:
        batches = arranged(predictions, labels, Decoder(plan).schema, counts)
    else:
        batches = (batch for table in predictions for batch in pa.table(table).to_batches())
    add = add_groups if plan.averages_groups else add_stream
    summary = Summary(*add(plan, batches, counts))
    labelled = counts.pop("labelled", 0)
    summary.account.counts.update(+counts)
    summary.account.pending += counts["changed_predictions"]
    return Part(summary, labelled)


def _notes(plan: Plan, guessed_floor: bool) -> Iterator[tuple[str, str]]:
    """What the report says of any such log, by topic."""
    yield "source", _SOURCE
    if plan.time and plan.over_time and not plan.has_timed_window:
        yield "ties", _TIES
    if plan.probability and not plan.drawn:
        yield "probability", worded(_WEIGHTED)
    if guessed_floor:
        yield "floor", worded(_FLOOR, floor=plan.min_probability)
    if plan.guess:
        yield "guess", f"Column {plan.guess!r} must have been made without sight of coin or label."
    if plan.uses_cut:
        yield (
            "threshold",
            f"A score above {plan.cut:g} is taken to predict the class {plan.flagged!r}.",
        )


def _reads_order(plan: Plan, summary: Summary) -> bool:
    """Whether a window, an alarm or a bound that was asked for by name reads the rows' order."""
    if plan.over_time or plan.compares or summary.monitor is None:
        return bool(plan.over_time)
    columns = summary.monitor.columns
    return any(map(columns.needs_order, columns.bounds))


def _caveats(plan: Plan, summary: Summary, decoder: Decoder) -> Iterator[Caveat]:
    """What a reader must know before trusting the figures."""
    if summary.account.counts["unlabelled"]:
        yield Caveat(Kind.LABELS, _AT_RANDOM, "unlabelled")
    if summary.account.has(Kind.PROBABILITIES) and not plan.drawn:
        yield Caveat(Kind.LABELS, worded(_UNFINISHED), "drawn")
    if _reads_order(plan, summary) and not plan.time:
        yield Caveat(Kind.DEPENDENCE, worded(_FILE_ORDER), "order")
    if plan.group:
        text = _GROUP_MEANS if plan.averages_groups else _GROUP_ROWS
        if not plan.frozen and replace(plan, frozen=True).averages_groups:
            text += _NARROWER
        yield Caveat(Kind.DEPENDENCE, worded(text, name=plan.group), GROUPS)
    if plan.uses_cut and plan.threshold is None and decoder.has_unbounded_scores:
        text = "The scores are not probabilities, so the error rate needs a {threshold}."
        yield Caveat(Kind.LABELS, worded(text), "threshold")

    warning = decoder.finish()
    has_one_risk = plan.classify and plan.has_monitor and not plan.compares
    if has_one_risk and summary.monitor.empirical_risk == plan.loss_range[1]:
        warning = warning or _ALL_WRONG
    if warning:
        yield Caveat(Kind.LABELS, warning, "classes")


def finished(plan: Plan, part: Part, decoder: Decoder, guessed_floor: bool) -> Summary:
    """The summary, once the log as a whole has been checked and described."""
    summary = part.summary
    if not part.labelled:
        if not plan.joined:
            raise ValueError("No row of the log has a label.")
        raise ValueError(
            f"No id in {plan.id!r} has both a prediction and a label. Ids are compared as written, "
            "so 007 is not 7."
        )
    summary.parts[0].notes.update(_notes(plan, guessed_floor))
    for caveat in _caveats(plan, summary, decoder):
        summary.account.note(caveat)
    if summary.monitor is not None and summary.account.pending:
        summary.monitor.advice["pending"] = _CHANGED
    summary.flush()
    return summary


def summarise(plan: Plan, log: Source, labels: Source | None) -> Summary:
    """Read ``log``, and ``labels`` if they are kept apart, in bounded memory."""
    guessed_floor = bool(plan.probability and plan.min_probability is None)
    if guessed_floor:
        plan = replace(plan, min_probability=least_probability(plan, log))
    decoder = Decoder(plan)
    answers = labels.decoded(decoder, of_labels=True) if labels else None
    part = fed(plan, log.decoded(decoder), answers)
    part.summary.came_from(log.files)
    return finished(plan, part, decoder, guessed_floor)
