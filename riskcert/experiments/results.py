"""What an experiment returns: its tables, and their forms as text, figures, LaTeX and HTML."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, get_args

from riskcert._printing import Printable
from riskcert.experiments.latex import tabular
from riskcert.experiments.tables import (
    Case,
    Record,
    Tidy,
    baseline_among,
    by_case,
    records,
    tidy,
    title,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

View = Literal["margin", "ratio", "misses"]

_TABLES = ("margins", "misses", "rows_to_target", "cost")
_HEADER = [
    *("stream", "learner", "certificate", "holds at", "final margin"),
    *("missed at final n", "missed at any step", "rows to target", "us a row"),
]


def _percent(row: Record, name: str) -> str:
    if math.isnan(row[name]):
        return "unknown"
    return f"{row[name]:.1%} ({row[name + '_low']:.1%} to {row[name + '_high']:.1%})"


def _rows_needed(row: Record) -> str:
    if math.isnan(row["target"]):
        return "no target"
    count = f"{row['rows']:,.0f}" if math.isfinite(row["rows"]) else "not reached"
    return f"{count} ({row['target']:g})"


def _cells(row: Record) -> list[str]:
    return [
        *_key(row),
        "all steps" if row["anytime"] else "one n",
        f"{row['margin']:.3g}",
        _percent(row, "miss_final"),
        _percent(row, "miss_any"),
        _rows_needed(row),
        f"{row['microseconds_per_row']:.2f}",
    ]


def _key(row: Record) -> tuple[str, str, str]:
    return row["stream"], row["learner"], row["certificate"]


def _written(text: str, path: str | Path | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


@dataclass(frozen=True, repr=False)
class Results(Printable):
    """What `compare` returns: four tables, as dicts of columns that pandas and polars accept.

    Each has the columns ``stream``, ``learner``, ``certificate`` and ``anytime``. ``+`` joins two
    experiments with the same δ.

    Attributes
    ----------
    margins, misses, rows_to_target, cost : dict
        The tables.
    delta : float
        The δ of every certificate.

    Examples
    --------
    >>> from riskcert.experiments import compare
    >>> results = compare(streams=["steady"], bounds=["anytime"], seeds=3, n=100)
    >>> results.margins["n"]
    [10, 20, 50, 100]
    """

    margins: Tidy
    """By ``n``: the bound minus the empirical risk; its mean, and its 10% and 90% quantiles."""
    misses: Tidy
    """How often the true risk was above the bound, at the final n and at any step."""
    rows_to_target: Tidy
    """The median step at which the bound first reached the target; infinite if most never did."""
    cost: Tidy
    """Microseconds a row for the whole trajectory. Only this table differs between reruns."""
    delta: float

    def __add__(self, other: Self) -> Self:
        """The rows of two experiments together."""
        if other.delta != self.delta:
            raise ValueError("Only experiments with the same delta can be joined.")
        for stream, _, certificate in self._summary().keys() & other._summary().keys():
            raise ValueError(
                f"Both experiments have {certificate} on {stream!r}. Give one stream another name."
            )
        tables = {
            name: tidy(records(getattr(self, name)) + records(getattr(other, name)))
            for name in _TABLES
        }
        return type(self)(**tables, delta=self.delta)

    def _summary(self) -> dict[tuple[str, str, str], Record]:
        """One record for each certificate in each case, from all four tables, at the final n."""
        summary: dict[tuple[str, str, str], Record] = {}
        for name in _TABLES:
            for row in records(getattr(self, name)):
                summary.setdefault(_key(row), {}).update(row)
        return summary

    def _parts(self) -> tuple[str, list[list[str]], list[str]]:
        runs = " or ".join(f"{count:,}" for count in dict.fromkeys(self.misses["runs"]))
        rows = [_HEADER, *map(_cells, self._summary().values())]
        remarks = [
            "A margin is the bound minus the empirical risk. A miss is a bound below the true "
            "average risk; its rate comes with an exact 95% interval, and needs a known risk.",
            "A certificate that holds at one n promises nothing about misses at any step, and "
            "stopping when it reaches the target is not valid. Those figures are for comparison.",
        ]
        return f"{runs} runs each, at delta = {self.delta:g}", rows, remarks

    def _cases(self, stream: str | None = None, learner: str | None = None) -> list[Case]:
        every = by_case(records(self.misses))
        cases = [case for case in every if stream in (None, case[0]) and learner in (None, case[1])]
        if not cases:
            raise ValueError(f"No such run; this experiment has {'; '.join(map(title, every))}.")
        return cases

    def plot(
        self,
        view: View | None = None,
        *,
        stream: str | None = None,
        learner: str | None = None,
        baseline: str | None = None,
    ) -> "Figure":
        """A figure with a row of panels for each stream and learner.

        Parameters
        ----------
        view
            ``"margin"`` shows each mean margin by n, ``"ratio"`` each as a multiple of the
            baseline's, and ``"misses"`` the share of runs that ever missed. By default, all three.
        stream, learner
            The only one to draw.
        baseline
            The certificate that ratios are to; by default the first.

        Returns
        -------
        matplotlib.figure.Figure
            Its ``savefig`` writes PDF, SVG or PNG.
        """
        from matplotlib import pyplot

        from riskcert.experiments.figures import draw

        if view not in (None, *get_args(View)):
            raise ValueError(f"view must be one of {', '.join(get_args(View))}; got {view!r}.")
        views = get_args(View) if view is None else [view]
        cases = self._cases(stream, learner)
        misses = records(self.misses)
        for case in cases:  # so that a mistake leaves no empty figure open
            baseline_among(by_case(misses)[case], baseline)
        figure = pyplot.figure()
        draw(figure, cases, views, records(self.margins), misses, self.delta, baseline)
        return figure

    def to_latex(self, path: str | Path | None = None, *, baseline: str | None = None) -> str:
        """The summary as a ``tabular``, which needs no package.

        Parameters
        ----------
        path
            Where to write it, if anywhere.
        baseline
            The certificate that ratios are to; by default the first.

        Returns
        -------
        str
        """
        return _written(tabular(list(self._summary().values()), self.delta, baseline), path)

    def to_html(self, path: str | Path | None = None) -> str:
        """One self-contained page with the tables and plots; also written to ``path`` if given."""
        from matplotlib.figure import Figure

        from riskcert.experiments.figures import draw
        from riskcert.experiments.page import render

        figures = {case: Figure() for case in self._cases()}
        margins = records(self.margins)
        for case, figure in figures.items():
            draw(figure, [case], get_args(View), margins, records(self.misses), self.delta)
        return _written(render(*self._parts(), figures), path)
