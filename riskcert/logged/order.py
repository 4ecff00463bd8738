"""Noticing a log that is in the order of its outcomes, and not of its predictions."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from riskcert._wording import worded
from riskcert.tables.order import LabelOrder

_MOST_CLASSES = 200


class Order:
    """What the labels and the losses of one log, or of one partition, show of its order."""

    def __init__(self) -> None:
        self.losses, self.labels = LabelOrder(classify=False), LabelOrder(classify=True)
        self.classes: dict[Hashable, int] = {}

    def watch_labels(self, codes: Any, values: Sequence[Hashable]) -> None:
        if len(codes) and max(len(self.classes), len(values)) <= _MOST_CLASSES:
            places = [self.classes.setdefault(value, len(self.classes)) for value in values]
            self.labels.watch(np.array(places)[codes])


def doubt(orders: Sequence[Order], *, by_time: bool) -> str | None:
    """A warning for the report. It is no refusal, as a sudden outage looks much the same."""
    lone_labels = [None if o.labels.lone is None else [*o.classes][o.labels.lone] for o in orders]
    for what, lone in (("label", lone_labels), ("loss", [o.losses.lone for o in orders])):
        if None not in lone and len(set(lone)) > 1:
            return (
                f"The log may be partitioned by its {what}, as each partition has just one. The "
                "bound on the risk allows for that, and a scorecard cannot; partition it by time "
                "or by id."
            )
    for order in () if by_time else orders:
        for what, watched in (("label", order.labels), ("loss", order.losses)):
            if finding := watched.finding():
                return (
                    f"The log may be sorted by its {what}: {finding}. The bound on the risk "
                    "allows for that, and a scorecard cannot; "
                ) + worded("pass {time} for the order of the predictions.")
    return None
