"""The page's elements. Each takes plain text and escapes it, so users' names stay text."""

from collections.abc import Iterable, Sequence
from html import escape

from riskcert._printing import html_table

STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1a1a1a; background: white;
       max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.6rem; }
h2 { font-size: 1.15rem; margin-top: 2.2rem; break-after: avoid; }
.claim { font-size: 1.25rem; }
.verdict { border-left: 6px solid #777; background: #f4f4f4; padding: .1rem 1rem; }
.passed { border-color: #00795a; background: #eaf6f1; }
.failed { border-color: #b2182b; background: #fbecec; }
.verdict li { margin: .4rem 0; }
.scroll { overflow-x: auto; }
figure { margin: 1.2rem 0; break-inside: avoid; }
figcaption, footer { color: #555; font-size: .9rem; }
img { max-width: 100%; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #ddd; }
footer { margin: 2.5rem 0; border-top: 1px solid #ddd; }
"""


def heading(text: str, level: int = 2) -> str:
    return f"<h{level}>{escape(text)}</h{level}>"


def paragraph(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if kind else f"<p>{escape(text)}</p>"


def bullets(texts: Iterable[str]) -> str:
    """Each text once: a monitor and a scorecard that share an account repeat its caveats."""
    items = "".join(f"<li>{escape(text)}</li>" for text in dict.fromkeys(texts))
    return f"<ul>{items}</ul>"


def table(rows: Sequence[Sequence[str]]) -> str:
    return f'<div class="scroll">{html_table(rows)}</div>'
