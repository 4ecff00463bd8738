"""An experiment as one self-contained page: a figure and a table for each stream and learner."""

from collections.abc import Mapping
from html import escape

from matplotlib.figure import Figure

from riskcert._printing import html_table
from riskcert.experiments.tables import Case
from riskcert.plots.embedding import document, image

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; overflow-wrap: anywhere; }
img { max-width: 100%; }
div { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #ddd; }
"""


def render(
    heading: str, rows: list[list[str]], remarks: list[str], figures: Mapping[Case, Figure]
) -> str:
    """``rows`` are those of the printed summary, whose first two cells name the case."""
    body = ["<h1>Certificates compared</h1>"]
    body += [f"<p>{escape(text)}</p>" for text in (f"{heading}.", *remarks)]
    header, *lines = rows
    for (stream, learner), figure in figures.items():
        table = [header[2:], *(line[2:] for line in lines if line[:2] == [stream, learner])]
        body += [
            f"<h2>{escape(stream)} <small>{escape(learner)}</small></h2>",
            image(figure, "Margins by n, their ratios, and miss rates"),
            f"<div>{html_table(table)}</div>",
        ]
    return document("riskcert: certificates compared", _STYLE, body)
