"""Pictures of a run: the risk with its certificates, their margins, or a scorecard."""

from riskcert.plots.style import finish, line_style, literal
from riskcert.plots.views import plot

__all__ = ["finish", "line_style", "literal", "plot"]
