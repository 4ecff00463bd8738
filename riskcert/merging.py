"""`merge`: one monitor, or one scorecard, from those of several workers or partitions."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from riskcert.monitor import PairedMonitor, RiskMonitor
from riskcert.paired import PairedScorecard
from riskcert.scorecard import Scorecard


def from_dict(saved: Any) -> Any:
    """A monitor or a scorecard of any kind from its ``to_dict()``, with its logs left alone."""
    match saved:
        case {"format": "riskcert.paired scorecard"}:
            return PairedScorecard.from_dict(saved)
        case {"format": "riskcert.paired monitor"}:
            return PairedMonitor.from_dict(saved, log=None)
        case {"format": "riskcert.scorecard"}:
            return Scorecard.from_dict(saved, log=None)
    return RiskMonitor.from_dict(saved, log=None)


def merge(parts: Iterable[Any]) -> Any:
    """One certificate over the rows of several parts, about as narrow as one monitor's would be.

    Choose the parts by clock or count, never by their results. Windows, alarms and snapshots do
    not add, and are left out; but an alarm that has fired in any part still fails the gate.

    Parameters
    ----------
    parts
        Monitors or scorecards of one kind, paired or not, live or as their ``to_dict()``. They stay
        as they are. Parts with different settings, or with rows in common, are refused.

    Returns
    -------
    RiskMonitor or Scorecard

    Examples
    --------
    >>> workers = [RiskMonitor() for _ in range(4)]
    >>> for worker in workers:
    ...     worker.update_many([0, 1, 0, 0] * 250)
    >>> merged = merge(workers)
    >>> merged.n, round(workers[0].upper, 2), round(merged.upper, 2)
    (4000, 0.29, 0.27)
    """
    if isinstance(parts, Mapping | RiskMonitor | Scorecard | PairedMonitor | PairedScorecard):
        raise TypeError("merge takes a list of parts: merge([first, second]).")
    read = [from_dict(part) if isinstance(part, Mapping) else part for part in parts]
    if read and all(isinstance(part, RiskMonitor) for part in read):
        return RiskMonitor.merged(read)
    if read and all(isinstance(part, Scorecard) for part in read):
        seeds = Counter(topic for card in read for topic in card.notes if topic.startswith("seed "))
        for seed in (seed for seed, uses in seeds.items() if uses > 1):
            raise ValueError(
                f"Two parts chose their labels with the same {seed}; give each its own."
            )
        return Scorecard.merged(read)
    if read and all(isinstance(part, PairedScorecard) for part in read):
        return PairedScorecard.merged(read)
    if read and all(isinstance(part, PairedMonitor) for part in read):
        return PairedMonitor.merged(read)
    kinds = ", ".join(sorted({type(part).__name__ for part in read})) or "nothing"
    raise ValueError(
        f"merge takes monitors, or scorecards, such as each wrapper's .monitor; got {kinds}."
    )
