"""The document for sign-off: one self-contained page, for readers who are not statisticians.

Whatever is given is first turned into reports. `content` reads each, `verdict` states the outcome,
and this module puts them in order.
"""

import datetime
import math
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from riskcert.pages import markup, verdict
from riskcert.pages.content import ACCEPTED, Content, content_of
from riskcert.plots.embedding import document

__all__ = ["sign_off"]

_PARTS = ("monitor", "monitor_", "scorecard", "scorecard_")
_LIBRARIES = ("numpy", "river", "sklearn", "pyarrow", "duckdb", "dask")


def _is_held_out(source: Any) -> bool:
    return hasattr(source, "assumes") and hasattr(source, "scorecard")


def _reports(source: Any) -> Iterator[Any]:
    """The reports of a source's monitor and scorecard, or else its own."""
    if _is_held_out(getattr(source, "source", None)):
        source = source.source
    held = (getattr(source, name, None) for name in _PARTS)
    parts = {id(part): part for part in held if part is not None}
    if _is_held_out(source) and not math.isnan(source.upper):
        yield source
    if parts:
        yield from (part.report() for part in parts.values())
    elif hasattr(source, "parts"):
        yield from source.parts
    elif not _is_held_out(source) and source is not None:
        yield source.report() if hasattr(source, "report") else source


def _how_to_read(delta: float) -> str:
    return markup.paragraph(
        "A measured figure is partly luck: other rows would have given another. A certified limit "
        f"allows for that. The method gives a wrong limit in at most {100 * delta:.10g}% of the "
        "runs on which it is used, if the assumptions below hold."
    )


def _assumptions(contents: list[Content]) -> Iterator[str]:
    for content in contents:
        yield from content.assumptions
    deltas = [delta for content in contents for delta in content.deltas]
    if len(deltas) > 1:
        which = "either" if len(deltas) == 2 else "any"
        yield (
            f"This page has {len(deltas)} sets of limits, each with its own chance of being wrong. "
            f"The chance that {which} is wrong is at most {min(sum(deltas), 1):g}."
        )


def _sections(contents: list[Content]) -> Iterator[tuple[str, str]]:
    """Each heading, and what is under it."""
    cautions = [caution for content in contents for caution in content.cautions]
    nothing = ["Nothing: every prediction that was made is counted in full."]
    yield "What was left out, and other cautions", markup.bullets(cautions or nothing)
    yield "How to read this page", _how_to_read(contents[0].deltas[0])
    # Before the tables, which may have thousands of lines.
    yield "Pictures", "".join(picture for content in contents for picture in content.pictures)
    for content in contents:
        yield content.title, content.figures
    yield "Assumptions and notes", markup.bullets(_assumptions(contents))
    yield "For statisticians", "".join(content.technical for content in contents)


def _versions() -> str:
    def version(name: str) -> str:
        return f"{name} {sys.modules[name].__version__}"

    libraries = ", ".join(version(name) for name in _LIBRARIES if name in sys.modules)
    now = datetime.datetime.now(datetime.UTC)
    return (
        f"Written on {now:%Y-%m-%d at %H:%M} UTC by {version('riskcert')}, with Python "
        f"{platform.python_version()}, {libraries}."
    )


def sign_off(
    *sources: Any,
    path: str | os.PathLike[str] | None = None,
    verdicts: Any = (),
    title: str = "Model sign-off",
) -> str:
    """One page with the claim, the verdict, the scorecard, plots, what was left out and assumed.

    Parameters
    ----------
    *sources
        A monitor, a scorecard or one of each; their reports; or a wrapped model, a summary, a
        comparison or a held-out result.
    path
        Where to write the page, if anywhere.
    verdicts
        Results of ``gate`` and ``meets``, or the ``decision`` of a comparison's verdict: one, or a
        list. Anything else is refused.
    title
        The page's heading.

    Returns
    -------
    str
        The HTML. It has no script and loads nothing.

    Examples
    --------
    >>> from riskcert import RiskMonitor
    >>> monitor = RiskMonitor()
    >>> monitor.update_many([0, 1, 0, 0] * 250)
    >>> "Not passed" in sign_off(monitor, verdicts=[monitor.gate(0.25)])
    True
    """
    decisions = verdict.decisions(verdicts)
    reports = [report for source in sources for report in _reports(source)]
    contents = [content_of(report, decisions) for report in reports]
    if not contents or len({content.title for content in contents}) < len(contents):
        raise TypeError(f"{ACCEPTED}.")
    objections = [text for report in reports for text in verdict.objections(report)]

    body = [markup.heading(title, 1)]
    body += [markup.paragraph(content.claim, "claim") for content in contents]
    body.append(verdict.box(decisions, objections))
    body += [markup.heading(heading) + html for heading, html in _sections(contents) if html]
    body.append(f"<footer>{markup.paragraph(_versions())}</footer>")
    page = document(title, markup.STYLE, body)
    if path is not None:
        Path(path).write_text(page, "utf-8", "backslashreplace")
    return page
