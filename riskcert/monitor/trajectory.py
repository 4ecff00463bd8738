"""Every certificate at every step of a finished run."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from riskcert.bounds.bercu_touati import Choice
from riskcert.bounds.catalogue import Selection, select
from riskcert.monitor.columns import Columns, Table, join
from riskcert.monitor.ledger import Frame


def trajectory(
    losses: ArrayLike | Iterable[float],
    delta: float = 0.05,
    *,
    loss_range: tuple[float, float] = (0, 1),
    bounds: Selection = None,
    a: Choice = 1 / 3,
    window: int | None = None,
    tolerance: float | None = None,
    warm_up: int = 0,
) -> Table:
    """The records that a `RiskMonitor` with these options would show, as arrays by column.

    Only anytime certificates hold along the whole trajectory; the others hold at one n that was
    fixed in advance.

    Parameters
    ----------
    losses
        One for each row, in the order of the predictions.
    delta, loss_range, bounds, a, window, tolerance, warm_up
        As for `RiskMonitor`.

    Returns
    -------
    dict of arrays
        The columns of `RiskMonitor.history`, with every step.

    Examples
    --------
    >>> trajectory([0, 1, 0, 0] * 250)["anytime"][[99, 999]].round(3)
    array([0.395, 0.293])
    """
    columns = Columns(select(bounds, a, window), delta, loss_range, a, tolerance, warm_up)
    if columns.hop:
        raise ValueError("A trajectory has no times, so its window must be a number of rows.")
    values = columns.rescaled(columns.numbers(losses))
    kinds = join([], columns.empty_row({}))
    table = {name: np.empty(len(values), kind.dtype) for name, kind in kinds.items()}

    def fill(frame: Frame) -> None:
        for name, column in columns.row(frame).items():
            table[name][frame.n[0] - 1 : frame.n[-1]] = column

    ledger = columns.ledger(settled=fill)
    ledger.extend(values)
    for frame in ledger.frames(ledger.block.start.n):
        fill(frame)
    return table
