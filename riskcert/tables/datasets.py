"""river's bundled datasets, by name."""

import datetime
from collections.abc import Iterator
from typing import Any

from river import datasets

from riskcert.tables.columns import find_column

# Each regression's default cap on the absolute error, in its target's units.
CAPS = {
    "AirlinePassengers": 200.0,
    "ChickWeights": 100.0,
    "SP500Stocks": 3.0,
    "TrumpApproval": 5.0,
    "WaterFlow": 50.0,
    "SolarFlare": 2.0,
}
NAMES = sorted([*CAPS, "Bananas", "ImageSegments", "Phishing", "Shuttle", "Yeast"])


def find(name: str) -> str | None:
    """river's name for ``name``, in any letter case and with or without - and _."""
    bare = name.casefold().replace("-", "").replace("_", "")
    return next((known for known in NAMES if known.casefold() == bare), None)


def targets(name: str) -> list[str]:
    """The targets of a multi-output dataset; none for one with a single target."""
    _, first = next(iter(getattr(datasets, name)()))
    return list(first) if isinstance(first, dict) else []


def _number(value: Any) -> Any:
    if isinstance(value, datetime.datetime):
        return value.toordinal() + value.hour / 24
    return value


class Dataset:
    """Rows with dates as numbers and, for a multi-output dataset, one ``target``."""

    def __init__(self, name: str, target: str | None = None) -> None:
        self._data, self._target = getattr(datasets, name)(), target
        self.n_samples, self.cap = self._data.n_samples, CAPS.get(name)
        first = next(iter(self._data))[1]
        if isinstance(first, dict) and target not in first:
            raise ValueError(
                f"{name} is multi-output; choose one with --target: {', '.join(first)}."
            )
        if target is not None and not isinstance(first, dict):
            raise ValueError(f"{name} has one target; leave out --target.")
        self.learner = "knn" if name == "Bananas" else "linear"  # no line separates the bananas
        self.binary = self.cap is None and name != "ImageSegments"

    def feature(self, name: str) -> str:
        """The dataset's own name for a feature."""
        names = list(next(iter(self._data))[0])
        return str(names[find_column(name, names)])

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Any]]:
        for x, y in self._data:
            yield {k: _number(v) for k, v in x.items()}, y[self._target] if self._target else y
