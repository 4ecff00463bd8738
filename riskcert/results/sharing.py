"""A monitor and a scorecard of the same rows keep one account, also once loaded or merged.

These serve one model's parts and a comparison's alike. Either part may be ``None``.
"""

from collections.abc import Sequence
from typing import Any

from riskcert.judging import Kind


def _note_alarms(*parts: Any) -> None:
    for part in parts:
        if hasattr(part, "note_alarms"):  # a comparison has none
            part.note_alarms()


def share_account(monitor: Any, card: Any) -> None:
    """Give the scorecard the monitor's lock and account, which takes in all that its own held."""
    if monitor is not None and card is not None and card.account is not monitor.account:
        monitor.account.take_in(card.account)
        monitor.share(monitor.lock, monitor.account)
        card.share(monitor.lock, monitor.account)
    _note_alarms(monitor, card)


def merged(monitors: Sequence[Any], cards: Sequence[Any]) -> tuple[Any, Any]:
    """One monitor and one scorecard from those of several parts, each with its one account."""
    _note_alarms(*monitors, *cards)
    monitor = None if monitors[0] is None else monitors[0].merged(monitors)
    card = None if cards[0] is None else cards[0].merged(cards)
    if monitor is not None and card is not None:
        # Both have added up the same accounts, so the scorecard brings only its word on the merge.
        for caveat in card.account.caveats:
            if caveat.kind is Kind.MERGE:
                monitor.account.note(caveat)
        monitor.share(monitor.lock, monitor.account)
        card.share(monitor.lock, monitor.account)
    return monitor, card
