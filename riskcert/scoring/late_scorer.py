"""Scoring the predictions that were served, when their labels come later."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from riskcert.losses import one_by_one
from riskcert.scoring.fingerprints import labelled_key
from riskcert.scoring.judge import is_usable
from riskcert.scoring.late import Held, LateLabels
from riskcert.scoring.scorer import Extras, Scorer
from riskcert.scoring.trial import UNKNOWN_LOSS

_REJECTED = ()


def _ids(ids: Any, rows: int) -> list[Hashable]:
    if ids is None:
        return [None] * rows
    values = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    if len(values) != rows:
        raise ValueError(f"There are {rows} rows but {len(values)} row_ids.")
    return values


class LateScorer(Scorer):
    """Holds each prediction until its label comes, and counts losses in prediction order."""

    def __init__(self, late: LateLabels, *parts: Any) -> None:
        super().__init__(*parts)
        self._late, self._has_predicted = late, False
        self._request: tuple[int, str] | None = None

    def is_new_request(self, content: int, method: str, ids: Any) -> bool:
        """False for a label and probabilities asked in turn for the same rows: one prediction."""
        last = self._request
        again = ids is None and last is not None and content == last[0] and method != last[1]
        self._request = None if again else (content, method)
        return not again and not self.paused

    def hold(self, content: int, row_id: Hashable, prediction: Any, frozen: dict[int, Any]) -> None:
        """Keep a served prediction, and those that the snapshots made for the same row."""
        # A model that has once predicted is not cold, even if no label has reached it yet.
        self._has_predicted = self._has_predicted or is_usable(prediction)
        cold = self.cold and not self._has_predicted
        self._late.hold(Held(self._late.name(content, row_id), content, prediction, frozen, cold))
        self.release()

    def hold_many(
        self, contents: Sequence[int], ids: Any, served: Any, predict: Callable[[Any], Any]
    ) -> None:
        """`hold` for a batch."""

        def rows(batch: Any) -> list[Any]:
            return [None] * len(contents) if batch is None else one_by_one(batch)

        frozen = {number: rows(p) for number, p in self.frozen_predictions(predict).items()}
        batch = zip(contents, _ids(ids, len(contents)), rows(served), strict=True)
        for row, (content, row_id, prediction) in enumerate(batch):
            self.hold(content, row_id, prediction, {n: p[row] for n, p in frozen.items()})

    def learn(
        self,
        model: Any,
        contents: Sequence[int],
        ids: Any,
        labels: list[Any],
        train: Callable[[], Any],
    ) -> None:
        """Score the predictions that these labels belong to, and call ``train``."""
        late, judge, self._request = self._late, self.judge, None
        found = late.find(list(map(late.name, contents, _ids(ids, len(contents)))))
        outcomes = []
        for row, (held, content, y) in enumerate(
            zip(found, contents, labels, strict=True), self.rows
        ):
            raw, extras = judge.one(held and held.prediction, y, row), None
            if held and held.frozen:
                extras = Extras({n: [judge.one(p, y, row)] for n, p in held.frozen.items()})
            outcomes.append((labelled_key(held.content if held else content, y), raw, extras))
        try:
            train()
        except Exception:
            self.monitor.count("rejected", len(labels))
            for held in found:
                late.settle(held, _REJECTED)
            self.release()
            raise
        self.rows += len(labels)
        for held, outcome in zip(found, outcomes, strict=True):
            late.settle(held, outcome)
            if held is None:
                self._remember([outcome[0]])
        self.release()
        self._consider_freezing(model)

    def release(self, everything: bool = False) -> None:
        for held in self._late.release(everything):
            unscored = self.stopped or held.cold
            if held.outcome:
                if unscored:
                    self._skip([held.outcome[0]])
                else:
                    self._score(*held.outcome)
            elif unscored or held.outcome == _REJECTED:
                self._leave_out(1)
            else:
                self._unknown(held)
        self.monitor.count("pending", len(self._late.queue) - self.pending)
        self.pending = len(self._late.queue)

    def _unknown(self, held: Held) -> None:
        if self.snapshots is not None:
            unknown = [UNKNOWN_LOSS]
            self.snapshots.add(dict.fromkeys(held.frozen, unknown), unknown, self.monitor.n + 1)
        self.monitor.update_unknown()
        if self.tap is not None:
            self.tap.append(None)
