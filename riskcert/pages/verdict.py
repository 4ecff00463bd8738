"""The page's verdict. The judge has ruled already, and the page can only take a pass away."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from riskcert.judging import MET, REFUTED, Decision, Kind


def decisions(verdicts: Any) -> list[Decision]:
    """One verdict or several, as a list. A word or a truth value does not say what it certifies."""
    is_several = isinstance(verdicts, Iterable) and not isinstance(verdicts, str)
    listed = list(verdicts) if is_several else [verdicts]
    for verdict in listed:
        if not isinstance(verdict, Decision):
            raise TypeError(
                f"verdicts= takes the results of gate() and meets(); got {verdict!r:.80}. To "
                'require that one model beats another, pass verdict("a", "b").decision.'
            )
    return listed


def objections(report: Any) -> list[str]:
    """What rules out a pass on these rows, even if it came after the verdicts were made."""
    source: Any = getattr(report, "source", None)
    if hasattr(source, "account"):
        with source.lock:
            if hasattr(source, "note_alarms"):
                source.note_alarms()
            return [str(caveat) for caveat in source.account.caveats if caveat.blocks]
    # A report that was pickled has left its account behind.
    found = [f"An alarm fired: {alarm}." for alarm in getattr(report, "alarms", ())]
    if getattr(report, "alarm_at", None) or getattr(report, "counts", {}).get("alarms"):
        found.append("The alarm fired: the model was shown to be worse than tolerated.")
    return found


def overlooked(report: Any, verdicts: list[Decision]) -> list[Any]:
    """Checks of the segments that refute, in all or lately, what was met only overall."""
    card: Any = getattr(report, "source", None)
    asked = [check for verdict in verdicts for check in getattr(verdict, "checks", ())]
    if not hasattr(card, "meets") or not card.segments:
        return []
    required = {(check.condition, check.line.segment) for check in asked}
    met = [check for check in asked if check.status == MET and check.line.segment is None]
    found = []
    for condition in dict.fromkeys(check.condition for check in met):
        try:
            everywhere = card.meets(condition, every_segment=True)
        except ValueError:
            continue  # the verdict is another card's, on a line that this one lacks
        for check in everywhere.failed:
            is_down = any(reason.kind is Kind.LATEST_ROWS for reason in check.reasons)
            is_required = (condition, check.line.segment) in required
            if (is_down or check.status == REFUTED) and not is_required:
                found.append(check)
    return found


def _items(verdicts: list[Decision], objections: list[str]) -> Iterator[str]:
    for objection in dict.fromkeys(objections):
        yield escape(objection)
    for verdict in sorted(verdicts, key=bool):
        required = f"Required: {verdict.required}."
        reasons = [escape(line) for line in str(verdict).splitlines() if line != required]
        yield "<br>".join([f"{escape(required)} <b>{verdict.status.title()}.</b>", *reasons])
    if not verdicts and not objections:
        yield "This page states what is certified, and does not judge whether that is enough."


def box(verdicts: list[Decision], objections: list[str]) -> str:
    """The outcome, the objections, and then every verdict, with those that are not met first."""
    if objections or not all(verdicts):
        kind = "failed"
        title = "Not passed"
    elif verdicts:
        kind = "passed"
        title = "Passed: every requirement is certified"
    else:
        kind = ""
        title = "No requirement was set"
    items = "".join(f"<li>{item}</li>" for item in _items(verdicts, objections))
    return f'<div class="verdict {kind}"><p><b>{title}.</b></p><ul>{items}</ul></div>'
