"""An experiment as a LaTeX table that needs no package, and in which names stay text."""

import math
import re
import unicodedata

from riskcert.experiments.tables import Record, baseline_among, by_case, title

_HEADER = (
    r"& \multicolumn{2}{c}{Final margin} & \multicolumn{2}{c}{Runs that missed} & Rows to \\",
    r"Certificate & mean & ratio & last $n$ & any $n$ & target \\",
)
_COLUMNS = 6
_SPECIAL = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # At the start of a row, these would be read as options of the line break before.
    **{character: f"{{{character}}}" for character in "[*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "×": r"$\times$",
}
# The Greek letters that TeX has. It spells them as Unicode does, but for lambda.
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
# From each combining mark to the command that sets it.
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def _character(character: str) -> str:
    if character in _SPECIAL:
        return _SPECIAL[character]
    if character.isascii() and character.isprintable():
        return character
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return f"$\\{name.lower() if character.islower() else name.title()}$"
    parts = unicodedata.normalize("NFD", character)
    if len(parts) == 2 and parts[0].isascii() and parts[1] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    # pdfLaTeX stops at a character that its fonts lack.
    return f"(U+{ord(character):04X})"


def _text(name: str) -> str:
    on_one_line = " ".join(unicodedata.normalize("NFC", name).split())
    escaped = "".join(map(_character, on_one_line))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # or two would be joined into one sign


def _across(text: str) -> str:
    return rf"\multicolumn{{{_COLUMNS}}}{{@{{}}l}}{{{text}}} \\"


def _three_digits(value: float) -> str:
    if not math.isfinite(value):
        return "--"
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"${value:.{min(max(decimals, 0), 8)}f}$"


def _line(row: Record, base_margin: float) -> str:
    ratio = row["margin"] / base_margin if base_margin > 0 else math.nan
    cells = [
        _text(row["certificate"]) + ("" if row["anytime"] else r"$^\dagger$"),
        _three_digits(row["margin"]),
        _three_digits(ratio),
    ]
    for rate in row["miss_final"], row["miss_any"]:
        cells.append("--" if math.isnan(rate) else f"{round(rate * row['runs'])}/{row['runs']}")
    if math.isnan(row["target"]):
        cells.append("--")
    else:
        cells.append(f"{row['rows']:,.0f}" if math.isfinite(row["rows"]) else f"$>${row['n']:,}")
    return " & ".join(cells) + r" \\"


def tabular(summary: list[Record], delta: float, baseline: str | None) -> str:
    lines = [r"\begin{tabular}{@{}lrrrrr@{}}", r"\hline", *_HEADER]
    for case, rows in by_case(summary).items():
        base = baseline_among(rows, baseline)
        base_margin = next(row["margin"] for row in rows if row["certificate"] == base)
        heading = rf"\textbf{{{_text(title(case))}}}, $n$ = {rows[0]['n']:,}"
        if not math.isnan(rows[0]["target"]):
            heading += f", target {rows[0]['target']:g}"
        lines += [r"\hline", _across(heading)]
        lines += [_line(row, base_margin) for row in rows]
    note = rf"$\delta$ = {delta:g}."
    if not all(row["anytime"] for row in summary):
        note += r" $^\dagger$Holds at one $n$ fixed in advance, and so not for stopping."
    lines += [r"\hline", _across(rf"\footnotesize {note}"), r"\end{tabular}"]
    return "\n".join(lines) + "\n"
