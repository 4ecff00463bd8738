"""`meets`: the evidence on each line that a condition is about, put to the judge."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from riskcert._printing import rounded_down, rounded_up
from riskcert.bounds.weighted import contradiction
from riskcert.judging import (
    UNDECIDED,
    Account,
    Caveat,
    Evidence,
    Kind,
    LeftOut,
    Requirement,
    Ruling,
    judge,
)
from riskcert.metrics.standard import Macro
from riskcert.monitor.gate import order_remedy
from riskcert.scorecard import conditions, reading
from riskcert.scorecard.alarms import moment
from riskcert.scorecard.conditions import Place
from riskcert.scorecard.gaps import COINS
from riskcert.scorecard.lines import Line
from riskcert.scorecard.outages import outages
from riskcert.scorecard.reading import Request
from riskcert.scorecard.recent import Bucket, Latest, Tails
from riskcert.scorecard.rows import ALL, UNSEEN
from riskcert.scorecard.statistic import Estimate, Query
from riskcert.scorecard.sums import ROWS_CELL
from riskcert.scorecard.tally import Tally
from riskcert.scorecard.verdict import Check, Condition, Verdict


def doubts(tally: Tally) -> Iterator[Caveat]:
    """What the rows so far put in doubt on every line. Later rows may clear it."""
    for text in tally.names.misspellings() if tally.settings.needs_positive else ():
        yield Caveat(Kind.LABELS, text)
    if tally.settings.weighted:
        surplus, variance, _ = tally.state.table.read(COINS, 0, ALL).tolist()
        if found := contradiction(surplus, variance, tally.settings.delta):
            yield Caveat(Kind.PROBABILITIES, found)


def verdict(
    tallies: Sequence[Tally],
    account: Account,
    asked: Sequence[Condition],
    every_segment: bool,
    pending: bool,
    is_shared: bool,
) -> Verdict:
    """``tallies`` are the card's and its twins'. A wrapper's card ``is_shared``, as is a log's."""
    checks: list[Check] = []
    for condition in asked:
        places = _places(tallies[0], condition, every_segment)
        checks += _checks(tallies, account, condition, places, every_segment, pending, is_shared)
    return Verdict(tuple(checks), _coverage(tallies[0], checks, every_segment))


def is_clear(tallies: Sequence[Tally], condition: Condition) -> bool:
    """Whether the intervals alone are on the condition's side, which is quick to tell."""
    requirement = condition.requirement
    found = reading.lines(tallies, _places(tallies[0], condition, False))
    return all(requirement.holds(requirement.worst(line.lower, line.upper)) for line in found)


def is_refuted(tallies: Sequence[Tally], condition: Condition, every_segment: bool) -> bool:
    """Whether all the rows, or the latest of them, go against the condition on some line."""
    tally, requirement = tallies[0], condition.requirement
    places = _places(tally, condition, every_segment)
    lines = reading.lines(tallies, places)
    if not all(requirement.holds(requirement.best(line.lower, line.upper)) for line in lines):
        return True
    return bool(_refuted_lately(tally, places, requirement) or _outages(tally, places, condition))


def _outages(tally: Tally, places: Sequence[Place], condition: Condition) -> dict[int, Caveat]:
    return dict(outages(tally, places, conditions.tolerance(tally.layout, condition)))


def _places(tally: Tally, condition: Condition, every_segment: bool) -> list[Place]:
    found = []
    for place in conditions.places(tally.layout, tally.names, condition):
        found.append(place)
        if every_segment and place.segment is None:
            found += (place._replace(segment=name) for name in tally.names.whole_segments())
    return found or [Place(conditions.entry_of(tally.layout, condition), "any class")]


def _checks(
    tallies: Sequence[Tally],
    account: Account,
    condition: Condition,
    places: list[Place],
    every_segment: bool,
    pending: bool,
    is_shared: bool,
) -> Iterator[Check]:
    tally, requirement = tallies[0], condition.requirement
    shown = reading.lines(tallies, places)
    # On i.i.d. rows, "met in every segment" is wrong only if one fixed segment's bound is.
    unsplit = every_segment and tally.settings.frozen is True and bool(tally.names.segments)
    passing = reading.lines(tallies, places, unsplit=True) if unsplit else shown
    common = list(doubts(tally))

    @functools.cache
    def latest() -> dict[int, Caveat]:
        return _outages(tally, places, condition) | {
            at: _latest_caveat(found, shown[at], each is tally, tally.settings.any_order, is_shared)
            for each in reversed(tallies)
            for at, found in _refuted_lately(each, places, requirement).items()
        }

    def own_doubts(at: int) -> Iterator[Caveat]:
        if at in latest():
            yield latest()[at]
        yield from common
        if every_segment and places[at].segment is None:
            yield from _unseen_segments(tally)

    def allowing(at: int, left_out: LeftOut) -> tuple[float, float]:
        (line,) = reading.lines(tallies, [places[at]], left_out, unsplit)
        return line.lower, line.upper + line.excess

    for at, line in enumerate(shown):
        lower = passing[at].lower if requirement.is_floor else line.lower
        upper = line.upper if requirement.is_floor else passing[at].upper
        ask = functools.partial(allowing, at), line.excess, functools.partial(own_doubts, at)
        ruling = judge(
            requirement, Evidence(line.n, line.value, lower, upper, *ask), account, pending
        )
        needed = ruling.rows_needed and -(-ruling.rows_needed * tally.n // line.n)
        caveat = _caveat(ruling, requirement, account, pending)
        yield Check(condition.text, line, ruling.status, caveat, needed, ruling.reasons)


def _caveat(ruling: Ruling, requirement: Requirement, account: Account, pending: bool) -> str:
    if ruling.status != UNDECIDED or not ruling.reasons:
        return ""
    worst = (rounded_down if requirement.is_floor else rounded_up)(ruling.worst)
    said = []
    # A fired alarm stands in the way of every line, so it is named only if nothing else does.
    reasons = [reason for reason in ruling.reasons if reason.kind is not Kind.ALARM]
    for reason in reasons or ruling.reasons[:1]:
        if reason.kind is Kind.EXCESS:
            said.append(f"up to {worst} with what the cap cut off")
        elif reason.kind is Kind.LEFT_OUT:
            rows = account.left_out(pending).uncovered + account.counts["overturned"]
            said.append(
                f"the {rows:,} predictions that are not yet covered could take it to {worst}"
            )
        else:
            said.append(reason.text[:1].lower() + reason.text[1:].rstrip("."))
    return "; and ".join(said)


def _unseen_segments(tally: Tally) -> Iterator[Caveat]:
    if tally.names.left_out:
        yield Caveat(Kind.SEGMENTS, "some segments were left out of a merge")
    elif not tally.names.segments:
        yield Caveat(Kind.SEGMENTS, f"{tally.n:,} rows have no segment")


def _coverage(tally: Tally, checks: Sequence[Check], every_segment: bool) -> str:
    said = []
    if every_segment:
        count = len(tally.names.whole_segments())
        said.append(f"overall and in {count:,} segment{'s' * (count != 1)}")
    labels = {check.line.label for check in checks} - {None}
    metrics = (tally.settings.metrics.get(check.line.metric) for check in checks)
    if any(isinstance(metric, Macro) for metric in metrics):
        labels = set(tally.names.classes)
    if labels:
        how = "" if tally.settings.classes else " seen so far"
        said.append(f"for {len(labels):,} class{'es' * (len(labels) != 1)}{how}")
    return ", ".join(said)


class _Refutation(NamedTuple):
    """The rows since a checkpoint, and how far their interval is from the target."""

    gap: float
    estimate: Estimate
    rows: int
    since: Bucket
    is_merged: bool


def _refuted_lately(
    tally: Tally, places: Sequence[Place], requirement: Requirement
) -> dict[int, _Refutation]:
    """For each line that the rows since some checkpoint refute, the plainest such refutation."""
    found: dict[int, _Refutation] = {}
    if tally.latest is None:
        return found
    for tails in tally.latest.tails(tally.earlier + tally.n, tally.state.table.width):
        suspects = list(_suspects(tally, tails, places, requirement))
        if not suspects:
            continue
        # Corrected rows cannot be dealt again for a tail, so ROC AUC is tested on the first labels.
        uncorrected = replace(tally.state, corrections=0)
        states = {tail: uncorrected.showing(tails.sums[tail]) for tail in {t for _, t in suspects}}
        requests = [
            Request(
                places[at],
                states[tail],
                tails.price + Latest.price(tails.buckets[tail]) - tally.price,
            )
            for at, tail in suspects
        ]
        for (at, tail), (estimate, _) in zip(
            suspects, reading.estimates(tally, requests), strict=True
        ):
            best = requirement.best(estimate.lower, estimate.upper)
            if estimate.n and not requirement.holds(best):
                gap = abs(best - requirement.target)
                rows = round(tails.sums[tail, ROWS_CELL])
                if at not in found or gap > found[at].gap:
                    found[at] = _Refutation(
                        gap, estimate, rows, tails.buckets[tail], tails.is_merged
                    )
    return found


def _suspects(
    tally: Tally, tails: Tails, places: Sequence[Place], requirement: Requirement
) -> Iterator[tuple[int, int]]:
    """The lines and tails whose value may go against the requirement. Only those need a bound."""
    state = tally.state.showing(tails.sums)
    is_part = tails.sums[:, ROWS_CELL] < tally.n
    for at, place in enumerate(places):
        label, segment = reading.codes(tally, place)
        if segment == UNSEEN:
            continue
        entry = place.entry
        suspect = is_part
        if entry.selection is not None and not isinstance(entry.metric, Macro):
            query = Query(state, label, segment, tally.layout.level)  # every tail's level is higher
            target = entry.metric.to_mean(requirement.target)
            suspect = is_part & entry.statistic.may_refute(query, target, requirement.is_floor)
        yield from ((at, tail) for tail in suspect.nonzero()[0].tolist())


def _latest_caveat(
    found: _Refutation, line: Line, is_own: bool, is_log: bool, is_shared: bool
) -> Caveat:
    rows = f"the latest {found.rows:,} rows"
    since = [f"row {found.since.start + 1:,}"] if is_own and not found.is_merged else []
    if when := moment(found.since.time):
        since.append(f"{when:%Y-%m-%d %H:%M} UTC")
    if found.is_merged:
        rows += " of one or more merged parts"
    if not is_own:
        rows += " that are not repeats"
    if since:
        rows += f", since {' at '.join(since)},"
    interval = f"from {rounded_down(found.estimate.lower)} to {rounded_up(found.estimate.upper)}"
    text = f"{rows} refute it: there {line.title} is {interval}"
    is_sorted = when and is_log  # a log with dates was sorted by them
    is_live = is_shared and not is_log  # a wrapper's rows are in order, and it has no such option
    if not (is_sorted or is_live):
        text += order_remedy(found.is_merged)
    return Caveat(Kind.LATEST_ROWS, text)
