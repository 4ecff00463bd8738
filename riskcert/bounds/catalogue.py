"""From the ``bounds=`` option to named columns."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np

from riskcert.bounds.anytime import Anytime
from riskcert.bounds.base import Bound
from riskcert.bounds.baselines import CesaBianchi2004, CesaBianchi2008, Hoeffding
from riskcert.bounds.bercu_touati import BercuTouati31, BercuTouati32, Choice
from riskcert.bounds.bernoulli import Bernoulli
from riskcert.bounds.empirical_bernstein import EmpiricalBernstein
from riskcert.bounds.recent import Recent, RecentInTime

Selection: TypeAlias = Iterable[Bound | str] | Bound | str | None
Window: TypeAlias = int | timedelta | np.timedelta64 | None

BUILT_IN: dict[str, Any] = {
    "anytime": Anytime,
    "bercu_touati_31": BercuTouati31,
    "bercu_touati_32": BercuTouati32,
    "cesa_bianchi_2004": CesaBianchi2004,
    "cesa_bianchi_2008": CesaBianchi2008,
    "hoeffding": Hoeffding,
    "recent": Recent,
    "empirical_bernstein": EmpiricalBernstein,
    "bernoulli": Bernoulli,
}
DEFAULT = (
    "anytime",
    "bercu_touati_31",
    "bercu_touati_32",
    "cesa_bianchi_2004",
    "cesa_bianchi_2008",
    "hoeffding",
)


def _build(entry: Bound | str, a: Choice) -> Bound:
    if isinstance(entry, Bound):
        return entry
    if not isinstance(entry, str) or entry not in BUILT_IN:
        raise ValueError(
            f"bounds= takes instances of riskcert.bounds.Bound or these names: "
            f"{', '.join(BUILT_IN)}; got {entry!r}."
        )
    bound: Bound = BUILT_IN[entry](a) if entry.startswith("bercu") else BUILT_IN[entry]()
    return bound


def select(bounds: Selection, a: Choice = 1 / 3, window: Window = None) -> dict[str, Bound]:
    """The bounds by column. Those that share a name are told apart by their settings.

    Parameters
    ----------
    bounds
        Bounds, or the names of built-in ones; None gives the default set.
    a
        The a of the paper's bounds that are given by name.
    window
        If given, adds a bound over this many last rows, or over the rows of this much time.

    Returns
    -------
    dict

    Examples
    --------
    >>> list(select([BercuTouati32(), BercuTouati32(a="best")]))
    ['bercu_touati_32', 'bercu_touati_32_a_best']
    """
    BercuTouati32(a)  # refuses a bad a even if no chosen bound uses it
    entries = [bounds] if isinstance(bounds, str | Bound) else bounds
    chosen = [_build(entry, a) for entry in (DEFAULT if entries is None else entries)]
    if isinstance(window, timedelta | np.timedelta64):
        chosen.append(RecentInTime(float(window / np.timedelta64(1, "s"))))
    elif window is not None:
        chosen.append(Recent(window))
    uses = Counter(bound.name for bound in chosen)
    columns: dict[str, Bound] = {}
    for bound in chosen:
        name = bound.name
        if uses[name] > 1:
            for key, value in bound.settings.items():
                text = f"{value:g}" if isinstance(value, float) else str(value)
                name += f"_{key}_" + re.sub(r"[^\w.-]", "", text)
        column, copy = name, 1
        while column in columns or column in ("n", "empirical_risk"):
            column = f"{name}_{(copy := copy + 1)}"
        columns[column] = bound
    return columns
