"""Figures and tables as text and as HTML, for every kind of report and page."""

import decimal
import html
import textwrap
from collections.abc import Sequence

_WIDTH = 88


def rounded_up(value: float, *, digits: int = 4) -> str:
    """Four digits, never below the value, so that a printed bound is still a bound."""
    up = decimal.Context(prec=digits, rounding=decimal.ROUND_CEILING)
    return f"{float(up.create_decimal(repr(float(value)))):.{digits}g}"


def rounded_down(value: float) -> str:
    return f"{0.0 - float(rounded_up(-value)):.4g}"


def holds(anytime: bool) -> str:
    return "at all steps at once" if anytime else "at one n fixed in advance"


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header."""
    lines = []
    for index, row in enumerate(rows):
        tag = "td" if index else "th"
        cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        lines.append(f"<tr>{cells}</tr>")
    return f"<table>{''.join(lines)}</table>"


class Printable:
    """A heading, a table and remarks, shown alike in a terminal and in a notebook."""

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        raise NotImplementedError

    def outline(self) -> tuple[list[str], list[list[str]], list[str]]:
        """The opening lines, the table and the remarks, as text for a page."""
        heading, rows, remarks = self._parts()
        return [line for line in heading.split("\n") if line], rows, remarks

    def __repr__(self) -> str:
        heading, rows, remarks = self._parts()
        opening = "\n".join(textwrap.fill(line, _WIDTH) for line in heading.split("\n"))
        bullets = "\n".join(
            textwrap.fill(remark, _WIDTH, initial_indent="- ", subsequent_indent="  ")
            for remark in remarks
        )
        return "\n\n".join(filter(None, [opening, text_table(rows), bullets]))

    def _repr_html_(self) -> str:
        heading, rows, remarks = self._parts()
        items = "".join(f"<li>{html.escape(remark)}</li>" for remark in remarks)
        first, *rest = map(html.escape, heading.split("\n"))
        opening = "".join(f"<p>{line}</p>" for line in (f"<b>{first}</b>", *rest) if line)
        return f"{opening}{html_table(rows)}<ul>{items}</ul>"
