"""Pictures of a run: the risk with its certificates, their margins, or a scorecard.

Everything is drawn from a history, a table of records by column, so a live monitor, a data frame
and a log file give the same picture. `reading` makes and thins that table, `views` chooses what to
draw, and `risk` and `scorecard` draw it.
"""

from riskcert.plots.views import plot

__all__ = ["plot"]
