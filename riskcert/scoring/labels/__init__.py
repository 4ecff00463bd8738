"""Labels that come late, or never, or only when they are asked for."""

from riskcert.scoring.labels.desk import Desk
from riskcert.scoring.labels.queue import name_of

__all__ = ["Desk", "name_of"]
