"""Labels that come late, or never, or twice, or only when they are asked for."""

from riskcert.stream.labels.queue import LabelQueue, Match

__all__ = ["LabelQueue", "Match"]
