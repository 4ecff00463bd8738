"""From ``streams=`` to streams by name. Python and the shell take the same names."""

from collections.abc import Iterable, Mapping
from typing import Any

from river.datasets.base import Dataset

from riskcert.experiments.linear import GaussianClasses, LinearGaussian
from riskcert.experiments.scenarios import SCENARIOS, LossScenario, Stream
from riskcert.losses import Absolute
from riskcert.tables import datasets

BUILT_IN: dict[str, LossScenario | Stream] = {
    **SCENARIOS,
    "gaussian_classes": GaussianClasses(),
    "linear_gaussian": LinearGaussian(),
}


def _by_name(name: str) -> LossScenario | Stream:
    """A scenario, or one of river's bundled datasets with any choice of target after a colon."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    asked, _, target = name.partition(":")
    known = datasets.find(asked)
    if known is None:
        choices = ", ".join([*BUILT_IN, *map(str.lower, datasets.NAMES)])
        raise ValueError(f"There is no stream {name!r}; choose from {choices}.")
    targets = datasets.targets(known)
    if target not in (targets or [""]):
        choices = ", ".join(f"{asked}:{each}" for each in targets) or asked
        raise ValueError(f"{known} has {len(targets) or 1} target(s); choose from {choices}.")
    data = datasets.Dataset(known, target or None)
    return Stream(list(data), Absolute(data.cap) if data.cap else None)


def _name_of(stream: Any) -> str:
    """A name as it was typed, or that of the function or the dataset's class."""
    if isinstance(stream, str):
        return stream
    source = stream.source if type(stream) is Stream else stream
    if isinstance(source, Dataset | Stream):
        return type(source).__name__
    name = getattr(source, "__name__", "")
    return name if name.isidentifier() else "stream"


def _with_names(streams: Iterable[Any]) -> dict[str, Any]:
    """Of streams that share a name, all but the first are numbered."""
    named: dict[str, Any] = {}
    for stream in streams:
        name = _name_of(stream)
        copies = 1
        while name in named and not (isinstance(stream, str) and named[name] == stream):
            copies += 1
            name = f"{_name_of(stream)} {copies}"
        named[name] = stream
    return named


def named_streams(streams: Any) -> dict[str, LossScenario | Stream]:
    """From one stream, several, or a mapping. ``None`` gives the simulated scenarios."""
    if streams is None:
        return dict(SCENARIOS)
    if isinstance(streams, str | Dataset) or not isinstance(streams, Iterable):
        streams = [streams]
    if not isinstance(streams, Mapping):
        streams = _with_names(streams)
    named: dict[str, LossScenario | Stream] = {}
    for name, stream in streams.items():
        if isinstance(stream, str):
            stream = _by_name(stream)
        named[str(name)] = stream if isinstance(stream, LossScenario | Stream) else Stream(stream)
    return named
