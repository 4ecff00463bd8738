"""A figure within a page that loads nothing."""

import base64
import io
from html import escape

from matplotlib.figure import Figure


def image(figure: Figure, description: str) -> str:
    """An ``img`` element that holds the picture itself."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
    data = base64.b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'


def document(title: str, style: str, body: list[str]) -> str:
    """A whole page, from the elements of its body."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>\n<body>"
        + "\n".join(body)
        + "</body></html>\n"
    )
