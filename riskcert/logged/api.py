"""`certify_log`: the job of ``riskcert bound``, from Python."""

import os
import re
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from riskcert import losses
from riskcert._extras import require_extra
from riskcert._numeric import check_range
from riskcert.logged.job import Source, summarise
from riskcert.logged.partitions import is_dask, summarise_partitions
from riskcert.logged.plan import Plan
from riskcert.logged.summary import Summary
from riskcert.metrics import resolve
from riskcert.metrics.catalogue import positives_named
from riskcert.tables import find_files

_RESPELT = {"--range LOW HIGH": "loss_range=", "--cap": "a capped loss="}
_OPTION = re.compile(
    r"--range LOW HIGH|--cap\b|--(?P<name>column|labels?|prediction|score|threshold|positive|"
    r"classes(?:-as)?|metrics|by|id|time(?:-format)?|unlabelled|(?:min-)?probability|encoding|"
    r"decimal|sheet)\b(?: (?P<value>unknown|random|text|numbers)\b)?"
)


def _respelt(message: str) -> str:
    """``--classes-as text`` as ``classes_as="text"``."""

    def option(found: re.Match[str]) -> str:
        if found["name"] is None:
            return _RESPELT[found[0]]
        return found["name"].replace("-", "_") + (f'="{found["value"]}"' if found["value"] else "=")

    return _OPTION.sub(option, message)


def _text(label: Any) -> str:
    is_whole = isinstance(label, bool | np.bool_ | float | np.floating) and label == int(label)
    return str(int(label) if is_whole else label)


def _source(table: Any, options: dict[str, Any]) -> Source:
    if isinstance(table, str | os.PathLike):
        table = [table]
    if (
        isinstance(table, list | tuple)
        and table
        and all(isinstance(name, str | os.PathLike) for name in table)
    ):
        return Source(find_files(table), options)
    return Source(frame=table)


def _loss(loss: Any, loss_range: Any, metrics: Any, column: str | None) -> losses.Loss | None:
    if column is not None and loss is not None and not getattr(loss, "capped", False):
        raise ValueError("With column=, loss= can only lend a cap: losses.Absolute(cap=10).")
    measures = () if metrics is None else resolve(metrics, loss=loss).values()
    if loss is None and (column or any(metric.for_classes is False for metric in measures)):
        return None
    return losses.resolve(loss, loss_range, True)


def certify_log(
    source: Any,
    *,
    label: str | None = None,
    prediction: str | None = None,
    score: str | Sequence[str] = (),
    column: str | None = None,
    loss: Any = None,
    loss_range: tuple[float, float] | None = None,
    metrics: Any = None,
    by: str | None = None,
    threshold: float | None = None,
    positive: Hashable | None = None,
    classes: Sequence[Hashable] = (),
    classes_as: str | None = None,
    frozen: bool = False,
    labels: Any = None,
    id: str | None = None,
    time: str | None = None,
    time_format: str | None = None,
    unlabelled: str | None = None,
    probability: str | None = None,
    min_probability: float | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
    **options: Any,
) -> Summary:
    """Certify predictions that were logged, each made before the model saw its row.

    Parameters
    ----------
    source
        A pandas, polars, Arrow or Dask frame; or a file, a pattern, a folder or a list of them.
    label, prediction
        The columns of true and of predicted values.
    score
        The column of the positive class's score, or a list with a column for each class.
    column
        A column of losses, in place of those three. It is ``"loss"`` if none of them is given.
    loss, loss_range
        As for `certify`. With only a regressor's ``metrics``, there need be no loss. Your own
        function is given numbers, unless ``classes`` or ``classes_as`` says that it takes classes.
    metrics, positive, classes, frozen
        As for `Scorecard`. ``classes`` also names the class of each ``score`` column.
    by
        The column of segments.
    threshold
        With no ``prediction``, a score above this predicts the positive class. By default 0.5.
    classes_as
        ``"text"`` if 1, 1.0 and 01 are different classes, or ``"numbers"`` if they are one.
    labels, id
        A table of labels in any of the forms of ``source``, and the column to join it on. A
        repeated id counts once, with or without ``labels``.
    time, time_format
        The column to sort by, and its format for ``strptime`` unless it is ISO 8601 or numbers.
    unlabelled
        A row with no label is ``"unknown"``, and counts as the worst; or it was left out at
        ``"random"``. By default it is unknown after a join, and is otherwise refused.
    probability, min_probability
        The column of each row's chance of being labelled, and its floor; by default its least.
    encoding, decimal, sheet
        For reading files, as on the command line.
    **options
        For `RiskMonitor`: ``delta``, ``window``, ``tolerance``, ``log`` and so on.

    Returns
    -------
    Summary

    Examples
    --------
    >>> import pandas as pd
    >>> log = pd.DataFrame({"y": [1, 1, 0, 0] * 250, "p": [1, 0, 0, 0] * 250})
    >>> summary = certify_log(log, label="y", prediction="p", metrics=["recall"])
    >>> summary.monitor.empirical_risk, summary.scorecard["recall"].value
    (0.25, 0.5)
    """
    scores = (score,) if isinstance(score, str) else tuple(score)
    if column is None and not (label or prediction or scores):
        column = "loss"
    chosen = _loss(loss, loss_range, metrics, column)
    if chosen and chosen.needs_probabilities and prediction and not scores:
        scores, prediction = (prediction,), None
    named = list(
        dict.fromkeys(filter(lambda p: p is not None, [positive, *positives_named(metrics)]))
    )
    if len(named) > 1:
        raise ValueError(f"The positive class is ambiguous: {named} are named.")
    reading = {
        "encoding": encoding,
        "decimal": decimal,
        "sheet": sheet,
        "by_name": labels is not None,
    }
    try:
        plan = Plan(
            column=column,
            label=label,
            prediction=prediction,
            score=scores,
            threshold=threshold,
            positive=_text(named[0]) if named else None,
            classes=tuple(map(_text, classes)),
            classes_as=classes_as,
            loss=chosen,
            loss_range=chosen.range if chosen else check_range(loss_range or (0, 1)),
            metrics={} if metrics is None else resolve(metrics, loss=chosen),
            by=by,
            frozen=frozen,
            joined=labels is not None,
            id=id,
            time=time,
            time_format=time_format,
            unlabelled=unlabelled,
            probability=probability,
            min_probability=min_probability,
            monitor_options=options,
        )
        if is_dask(source) or is_dask(labels):
            summary = summarise_partitions(plan, _on_dask(source), _on_dask(labels))
        else:
            answers = None if labels is None else _source(labels, reading)
            summary = summarise(plan, _source(source, reading), answers)
    except ValueError as error:
        error.args = tuple(_respelt(a) if isinstance(a, str) else a for a in error.args)
        raise
    for part in summary.parts:
        part.notes.update({topic: _respelt(note) for topic, note in part.notes.items()})
    if warning := summary.parts[0].notes.get("!classes"):
        warnings.warn(warning, stacklevel=2)
    return summary


def _on_dask(table: Any) -> Any:
    if table is None or is_dask(table):
        return table
    if not hasattr(table, "iloc"):
        raise TypeError("Beside a Dask frame, the other table must be a Dask or a pandas frame.")
    return require_extra("dask.dataframe", "dask").from_pandas(table, npartitions=1, sort=False)
