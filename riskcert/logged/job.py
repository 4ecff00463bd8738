"""Summarising one log: the job that the command line, `certify_log` and each Dask task share."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from riskcert._wording import worded
from riskcert.logged.decoding import Decoder, probabilities
from riskcert.logged.feeding import Feeder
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
    "A row with no label is taken to have drawn none, unless its probability is 1. If some were "
    "asked for and never came, fill in a wrong label for them."
)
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
    counts: Counter[str]


def least_probability(plan: Plan, log: Source) -> float:
    if any(file.is_pipe for file in log.files):
        message = "A pipe can be read only once, so {probability} needs {min_probability}."
        raise ValueError(worded(message))
    name = str(plan.probability)
    return float(min(log.read([name], lambda c: probabilities(c, name).min()), default=1.0))


def fed(plan: Plan, predictions: Iterable[Any], labels: Iterable[Any] | None) -> Part:
    """Join, sort and score tables from a `Decoder`."""
    feeder = Feeder(plan)
    if plan.id or plan.time:
        batches = arranged(predictions, labels, Decoder(plan).schema, feeder.counts)
    else:
        batches = (batch for table in predictions for batch in pa.table(table).to_batches())
    for batch in batches:
        feeder.feed(batch)
    return Part(Summary(feeder.monitor, feeder.scorecard), feeder.counts)


def _note_cut(plan: Plan, summary: Summary, decoder: Decoder) -> None:
    sentence = f"A score above {plan.cut:g} is taken to predict the class {plan.flagged!r}."
    if plan.threshold is None and decoder.has_unbounded_scores:
        doubt = " The scores are not probabilities, so the error rate needs a {threshold}."
        summary.note("!threshold", sentence + worded(doubt))
    else:
        summary.note("threshold", sentence)


def finished(plan: Plan, part: Part, decoder: Decoder, guessed_floor: bool) -> Summary:
    """The summary, once the log as a whole has been checked and described."""
    summary = part.summary
    counts = Counter(part.counts)
    if not counts.pop("labelled", 0):
        if not plan.joined:
            raise ValueError("No row of the log has a label.")
        raise ValueError(
            f"No id in {plan.id!r} has both a prediction and a label. Ids are compared as written, "
            "so 007 is not 7."
        )
    summary.set_aside(+counts)
    summary.note("source", _SOURCE)
    if counts["unlabelled"]:
        summary.note("!unlabelled", _AT_RANDOM)
    if plan.probability:
        summary.note("probability", _WEIGHTED)
    if guessed_floor:
        summary.note("floor", worded(_FLOOR, floor=plan.min_probability))
    if plan.uses_cut:
        _note_cut(plan, summary, decoder)
    monitor = summary.monitor
    warning = decoder.finish()
    if plan.classify and monitor and monitor.empirical_risk == plan.loss_range[1]:
        warning = warning or "Every prediction is wrong; are labels spelt alike in both columns?"
    if warning:
        summary.note("!classes", warning)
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
