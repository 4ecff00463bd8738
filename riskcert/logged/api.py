"""`certify_log`: the job of ``riskcert bound``, from Python."""

import difflib
import inspect
import os
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from riskcert._extras import require_extra
from riskcert.logged.job import Source, summarise
from riskcert.logged.partitions import is_dask, summarise_partitions
from riskcert.logged.plan import Plan
from riskcert.logged.summary import Summary
from riskcert.monitor import RiskMonitor
from riskcert.tables import find_files


def _source(table: Any, options: dict[str, Any]) -> Source:
    if isinstance(table, str | os.PathLike):
        table = [table]
    is_list = isinstance(table, list | tuple) and len(table) > 0
    if is_list and all(isinstance(name, str | os.PathLike) for name in table):
        return Source(find_files(table), options)
    return Source(frame=table)


def _check_options(options: dict[str, Any]) -> None:
    known = {*inspect.signature(certify_log).parameters, *inspect.signature(RiskMonitor).parameters}
    for name in options.keys() - (known - {"any_order"}):
        close = difflib.get_close_matches(name, sorted(known - {name}), n=1, cutoff=0.7)
        hint = f" Did you mean {close[0]}=?" if close else ""
        if "weight" in name:
            hint = " Each row counts once. If rows were labelled by chance, pass probability=."
        raise TypeError(f"certify_log has no option {name}=.{hint}")


def certify_log(
    source: Any,
    *,
    label: str | None = None,
    prediction: str | Sequence[str] | None = None,
    score: str | Sequence[str] = (),
    column: str | None = None,
    grade: str | None = None,
    lower_is_better: bool = False,
    loss: Any = None,
    loss_range: tuple[float, float] | None = None,
    metrics: Any = None,
    by: str | Sequence[str] | None = None,
    watch: str | Sequence[str] | None = None,
    threshold: float | None = None,
    positive: Hashable | None = None,
    classes: Sequence[Hashable] = (),
    classes_as: str | None = None,
    frozen: bool = False,
    group: str | None = None,
    labels: Any = None,
    id: str | None = None,
    time: str | None = None,
    time_format: str | None = None,
    in_time_order: bool = True,
    label_time: str | None = None,
    unlabelled: str | None = None,
    probability: str | None = None,
    min_probability: float | None = None,
    drawn: str | None = None,
    guess: str | None = None,
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
    quoting: str | None = None,
    **options: Any,
) -> Summary:
    """Certify predictions that were logged, each made before the model saw its row.

    Parameters
    ----------
    source
        A pandas, polars, Arrow or Dask frame; or a file, a pattern, a folder or a list of them.
    label, prediction
        The columns of true and of predicted values. ``"output.answer"`` names a nested field.
        A list of prediction columns compares them, with a `PairedMonitor` and a `PairedScorecard`.
    score
        The column of the positive class's score, or a list with a column for each class.
    column
        A column of losses, in place of those three. It is ``"loss"`` if none of them is given.
    grade
        A column in which higher is better, in place of losses. Its mean is a metric of that name,
        and the loss is its shortfall from the top of ``loss_range``. With ``positive``, that
        value is a grade of 1 and any other is 0.
    lower_is_better
        Your word that a ``column`` with a name such as ``"score"`` does hold losses.
    loss, loss_range
        As for `certify`. With only a regressor's ``metrics``, there need be no loss. Your own
        function is given numbers, unless ``classes`` or ``classes_as`` says that it takes classes.
    metrics, watch, positive, classes, frozen
        As for `Scorecard`. ``classes`` also names the class of each ``score`` column.
    by
        The column of segments, or a list of columns. A segment is then a tuple of their values.
    threshold
        With no ``prediction``, a score above this predicts the positive class. By default 0.5,
        for scores from 0 to 1.
    classes_as
        ``"text"`` if 1, 1.0 and 01 are different classes, or ``"numbers"`` if they are one.
    group
        The column of each row's user, patient or question. The bounds are then about a new one.
    labels, id
        A table of labels in any of the forms of ``source``, and the column to join it on. A
        repeated id counts once, with or without ``labels``.
    time, time_format
        The column to sort by, and its format for ``strptime`` unless it is ISO 8601 or numbers.
        Rows with the same time are shuffled, alike in every run.
    in_time_order
        False if the last rows are not the latest, so that no gate tests them. With no ``time``, a
        window or an alarm is your word that they are.
    label_time
        The column of each label's time. Of an id's labels, the latest counts.
    unlabelled
        A row with no label is ``"unknown"``, and counts as the worst; or it was left out at
        ``"random"``. By default it is unknown after a join, and is otherwise refused.
    probability, min_probability
        The column of each row's chance of being labelled, and its floor; by default its least.
    drawn
        With ``probability``, the column that says which rows drew a label. If one of those has
        none, it is unknown.
    guess
        With ``probability``, the column of a judge's guess of each row's loss, or of its grade.
    encoding, decimal, sheet, quoting
        For reading files, as on the command line.
    **options
        For `RiskMonitor`: ``delta``, ``window``, ``tolerance``, ``log`` and so on. A window serves
        the scorecard too, and may be a ``timedelta`` if ``time`` has dates.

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
    _check_options(options)
    plan = Plan.of(
        column=column,
        grade=grade,
        lower_is_better=lower_is_better,
        label=label,
        prediction=prediction,
        score=score,
        threshold=threshold,
        positive=positive,
        classes=classes,
        classes_as=classes_as,
        loss=loss,
        loss_is_asked=loss is not None,
        loss_range=loss_range,
        metrics=metrics,
        by=by,
        watch=watch,
        frozen=frozen,
        group=group,
        joined=labels is not None,
        id=id,
        time=time,
        time_format=time_format,
        in_time_order=in_time_order,
        label_time=label_time,
        unlabelled=unlabelled,
        probability=probability,
        min_probability=min_probability,
        drawn=drawn,
        guess=guess,
        monitor_options=options,
    )
    if is_dask(source) or is_dask(labels):
        summary = summarise_partitions(plan, _on_dask(source), _on_dask(labels))
    else:
        reading = {"encoding": encoding, "decimal": decimal, "sheet": sheet, "quoting": quoting}
        answers = None if labels is None else _source(labels, reading)
        summary = summarise(plan, _source(source, reading), answers)
    for caveat in summary.account.caveats:
        if caveat.subject == "classes":
            warnings.warn(caveat.text, stacklevel=2)
    return summary


def _on_dask(table: Any) -> Any:
    if table is None or is_dask(table):
        return table
    if not hasattr(table, "iloc"):
        raise TypeError("Beside a Dask frame, the other table must be a Dask or a pandas frame.")
    return require_extra("dask.dataframe", "dask").from_pandas(table, npartitions=1, sort=False)
