"""A log's summary, which was pickled as its bare attributes."""

from collections.abc import Mapping
from typing import Any


def summary(saved: Mapping[str, Any]) -> dict[str, Any]:
    sources = [source._asdict() for source in saved["sources"]]
    return {"monitor": saved["monitor"], "scorecard": saved["scorecard"], "sources": sources}
