"""The HTML report of an experiment."""

import base64
import html
import io
import itertools
from operator import itemgetter
from typing import Any

from matplotlib.figure import Figure

from riskcert._printing import html_table
from riskcert.experiments.results import Results, records
from riskcert.plots import finish, line_style, literal

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; overflow-wrap: anywhere; }
img { max-width: 100%; }
div { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #ddd; }
"""


def _picture(margins: list[dict[str, Any]], misses: list[dict[str, Any]], delta: float) -> str:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    for position, miss in enumerate(misses):
        name = miss["certificate"]
        curve = [row for row in margins if row["certificate"] == name]
        style = line_style(name, miss["anytime"], position)
        left.plot([row["n"] for row in curve], [row["margin"] for row in curve], **style)
        right.plot([miss["miss_any_low"], miss["miss_any_high"]], [position] * 2, **style)
        right.plot(miss["miss_any"], position, "o", color=style["color"], clip_on=False)
    left.set_yscale("log")
    finish(left, "mean margin")
    right.axvline(delta, color="black", linewidth=0.8)
    right.set_yticks(range(len(misses)), [literal(miss["certificate"]) for miss in misses])
    right.set(xlim=(0, None), ylim=(len(misses) - 0.5, -0.5))
    right.set_xlabel("share of runs that ever miss; the line is delta")
    right.spines[["top", "right"]].set_visible(False)
    if misses[0]["miss_any"] != misses[0]["miss_any"]:
        right.text(0.5, 0.5, "true risk unknown", ha="center", transform=right.transAxes)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return base64.b64encode(image.getvalue()).decode()


def render(results: Results) -> str:
    heading, (titles, *rows), remarks = results._parts()
    case = itemgetter("stream", "learner")
    margins, misses = records(results.margins), records(results.misses)
    parts = [f"<h1>Certificates compared</h1><p>{html.escape(heading)}.</p>"]
    parts += [f"<p>{html.escape(remark)}</p>" for remark in remarks]
    for key, group in itertools.groupby(rows, itemgetter(0, 1)):
        tables = ([row for row in table if case(row) == key] for table in (margins, misses))
        picture = _picture(next(tables), next(tables), results.delta)
        parts.append(
            f"<h2>{html.escape(key[0])} <small>{html.escape(key[1])}</small></h2>"
            f'<img alt="Margins by n, and miss rates" src="data:image/png;base64,{picture}">'
            f"<div>{html_table([row[2:] for row in (titles, *group)])}</div>"
        )
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>riskcert: certificates compared</title><style>{_STYLE}</style></head>\n"
        f"<body>{''.join(parts)}</body></html>\n"
    )
