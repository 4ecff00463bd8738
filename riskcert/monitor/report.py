"""Certificates with their meaning attached, as text and as HTML."""

import decimal
import html
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_UP = decimal.Context(prec=4, rounding=decimal.ROUND_CEILING)


def rounded_up(value: float) -> str:
    """Four digits, never below the value, so that a printed bound is still a bound."""
    return f"{float(_UP.create_decimal(repr(float(value)))):.4g}"


def rounded_down(value: float) -> str:
    return f"{0.0 - float(rounded_up(-value)):.4g}"


def holds(anytime: bool) -> str:
    return "at all steps at once" if anytime else "at one n fixed in advance"


def text_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"
        for index, row in enumerate(rows)
        for tag in ["td" if index else "th"]
    )
    return f"<table>{''.join(lines)}</table>"


class Printable:
    """A heading, a table and remarks, shown alike in a terminal and in a notebook."""

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        heading, rows, remarks = self._parts()
        lines = [textwrap.fill(r, 88, initial_indent="- ", subsequent_indent="  ") for r in remarks]
        return "\n\n".join([heading, text_table(rows), "\n".join(lines)])

    def _repr_html_(self) -> str:
        heading, rows, remarks = self._parts()
        items = "".join(f"<li>{html.escape(remark)}</li>" for remark in remarks)
        return f"<p><b>{html.escape(heading)}</b></p>{html_table(rows)}<ul>{items}</ul>"


@dataclass(frozen=True, repr=False)
class Certificate:
    """The claim that ``covers`` is at most ``upper``, wrong with probability at most ``delta``."""

    name: str
    upper: float
    n: int
    delta: float
    anytime: bool
    covers: str
    assumes: str

    def __repr__(self) -> str:
        return (
            f"{self.name}: at most {rounded_up(self.upper)} after {self.n:,} rows; wrong with "
            f"probability at most {self.delta:g}, {holds(self.anytime)}. Covers {self.covers}. "
            f"Assumes that {self.assumes}."
        )


_COUNTS = {
    "unscored": "Rows that trained the model without being scored: {:,}.",
    "rejected": "Rows that the learner rejected: {:,}. The certificates cover only the others.",
    "no_prediction": "Rows with no usable prediction, counted as the worst loss: {:,}.",
    "unknown": "Unknown losses, counted as the worst (as the best in lower bounds): {:,}.",
    "pending": "Predictions not yet counted, waiting for their label or an earlier one: {:,}.",
    "unmatched": (
        "Times that the row learned was not the last one predicted: {:,}. These figures do not "
        "describe the served predictions; if labels come late, pass delayed=True."
    ),
}


@dataclass(frozen=True, repr=False)
class Report(Printable, Mapping[str, Certificate]):
    """Every certificate at one step, by name."""

    certificates: dict[str, Certificate]
    row: dict[str, Any]
    """The step's row, as in ``history()``."""
    loss: str
    loss_range: tuple[float, float]
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    uncapped_mean: float | None = None
    """The mean loss without its cap, if any loss was capped."""

    @property
    def n(self) -> int:
        return int(self.row["n"])

    @property
    def empirical_risk(self) -> float:
        return float(self.row["empirical_risk"])

    def __getitem__(self, name: str) -> Certificate:
        return self.certificates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.certificates)

    def __len__(self) -> int:
        return len(self.certificates)

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        low, high = self.loss_range
        heading = f"{self.n:,} rows scored; {self.loss}, from {low:g} to {high:g}"
        if self.n:
            heading += f"; empirical risk {self.empirical_risk:.4g}"
        rows = [["certificate", "risk at most", "delta", "holds"]]
        rows += [
            [c.name, rounded_up(c.upper), f"{c.delta:g}", holds(c.anytime)] for c in self.values()
        ]
        return heading, rows, [*self._meanings(), *self._figures(), *self.notes]

    def _meanings(self) -> Iterator[str]:
        groups: dict[tuple[str, str], list[str]] = {}
        for c in self.values():
            groups.setdefault((c.covers, c.assumes), []).append(c.name)
        for index, ((covers, assumes), names) in enumerate(groups.items()):
            subject = ", ".join(names)
            if index == 0 and len(names) > 2:
                subject = "All" if len(groups) == 1 else "All but those named below"
            yield f"{subject}: a bound on {covers}. Assumes that {assumes}."
        yield (
            "delta is the chance that one certificate is wrong. Choose which to use beforehand, as "
            "the smallest of several has no such guarantee. Watch or stop only on one that holds "
            "at all steps."
        )

    def _figures(self) -> Iterator[str]:
        for name, count in self.counts.items():
            if name == "capped" and self.uncapped_mean is not None:
                yield (
                    f"Losses capped at {self.loss_range[1]:g}: {count:,}. The certificates cover "
                    f"the capped loss; the uncapped mean is {self.uncapped_mean:.4g}."
                )
            elif count:
                yield _COUNTS[name].format(count) if name in _COUNTS else f"{name}: {count:,}."
        symbols = {
            "risk": "R_n",
            "second_moment": "V_n",
            "martingale": "M_n",
            "quadratic_variation": "[M]_n",
            "predictable_variation": "<M>_n",
            "weighted_variation": "S_n(a)",
        }
        values = self.row | {"risk": self.row.get("true_risk")}
        if self.n and "true_risk" in self.row:
            figures = (f"{symbol} = {values[name]:.4g}" for name, symbol in symbols.items())
            yield f"Exact, from the oracle: {', '.join(figures)}."
        elif self.n and "estimated_risk" in self.row:
            figures = (f"{s} ~ {values['estimated_' + name]:.4g}" for name, s in symbols.items())
            yield f"Estimates from a reference sample, used in no bound: {', '.join(figures)}."
