"""The job of ``riskcert bound``."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from riskcert.logged.decoding import Decoder, codes
from riskcert.logged.joining import arranged
from riskcert.logged.plan import Plan
from riskcert.losses import Probabilities
from riskcert.monitor import UNKNOWN_LOSS, RiskMonitor
from riskcert.scoring.raw import raw_losses
from riskcert.tables import Chunk, File, read_files


def _raw(plan: Plan, batch: Any, done: int) -> Any:
    label = batch["label"]
    if plan.loss is None or plan.column:
        return label.to_numpy(zero_copy_only=False)
    predicted = batch["prediction"]
    if not plan.classify:
        y = np.nan_to_num(label.to_numpy(zero_copy_only=False))
        return raw_losses(plan.loss, predicted.to_numpy(zero_copy_only=False), y, done)
    label = label.dictionary_encode()
    if plan.loss.needs_probabilities:
        p = predicted.to_numpy(zero_copy_only=False)
        y = np.array([*map(int, label.dictionary.to_pylist()), 0])[codes(label)]
        return raw_losses(plan.loss, Probabilities([0, 1], np.column_stack([1 - p, p])), y, done)
    predicted = predicted.dictionary_encode()
    places = {name: at for at, name in enumerate(label.dictionary.to_pylist())}
    p = np.array([*(places.get(n, -2) for n in predicted.dictionary.to_pylist()), np.nan])
    return raw_losses(plan.loss, p[codes(predicted)], codes(label), done)


def certify_log(
    plan: Plan, files: Sequence[File], labels: Sequence[File], reading: dict[str, Any]
) -> RiskMonitor:
    monitor = RiskMonitor(loss_range=plan.loss_range, **plan.monitor_options)
    decoder, counts, high = Decoder(plan), Counter[str](), plan.loss_range[1]

    def read(names: Sequence[File], wanted: list[str], how: Callable[[Chunk], Any]) -> Any:
        return read_files(names, wanted, how, by_name=plan.joined, **reading)

    batches: Iterator[Any] = read(files, plan.wanted, decoder.predictions)
    if plan.id or plan.time:
        answers = read(labels, [plan.truth, str(plan.id)], decoder.labels) if labels else None
        batches = arranged(batches, answers, decoder.schema, counts)
    for table in batches:
        for batch in pa.table(table).to_batches():
            raw = _raw(plan, batch, monitor.n)
            unknown = batch["label"].is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
            raw = np.where(unknown, UNKNOWN_LOSS, raw)
            if plan.unlabelled == "random":
                counts["unlabelled"] += int(unknown.sum())
                raw, unknown = raw[~unknown], unknown[~unknown]
            monitor.record_many(raw)
    for name, count in (+counts).items():
        monitor.count(name, count)
    if warning := decoder.warning():
        warnings.warn(warning, stacklevel=1)
    elif plan.classify and monitor.empirical_risk == high:
        warnings.warn(
            "Every prediction is wrong; are labels spelt alike in both columns?", stacklevel=1
        )
    return monitor
