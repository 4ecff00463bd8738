"""What each column of a log means, and what is to be certified; checked once."""

from dataclasses import dataclass, field
from typing import Any

from riskcert.losses import Loss
from riskcert.tables.columns import plain_name

UNLABELLED = ("unknown", "random")


@dataclass(frozen=True)
class Plan:
    """The options of `certify_log`, which describes them."""

    loss: Loss | None = None
    loss_range: tuple[float, float] = (0.0, 1.0)
    column: str | None = None
    prediction: str | None = None
    label: str | None = None
    id: str | None = None
    time: str | None = None
    time_format: str | None = None
    joined: bool = False
    """Whether the labels are in a table of their own."""
    unlabelled: str | None = None
    classes_as: str | None = None
    monitor_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.column and (self.prediction or self.label):
            raise ValueError("Give either --column (and --range), or --prediction and --label.")
        if not self.column and not (self.prediction and self.label):
            raise ValueError(
                "Give either --column (and --range), or both --prediction and --label."
            )
        if self.joined and not self.id:
            raise ValueError("--labels needs --id, the column that both tables share.")
        if self.unlabelled not in (None, *UNLABELLED):
            raise ValueError(f"--unlabelled is {' or '.join(UNLABELLED)}; got {self.unlabelled!r}.")
        if (
            not self.joined
            and self.prediction
            and plain_name(self.prediction) == plain_name(self.truth)
        ):
            raise ValueError("--prediction and --label name the same column.")

    @property
    def truth(self) -> str:
        """The column that may come late or never: the labels, or else the losses."""
        return str(self.label or self.column)

    @property
    def classify(self) -> bool:
        return self.column is None and self.loss is not None and self.loss.for_classes

    @property
    def allows_gaps(self) -> bool:
        return self.joined or self.unlabelled is not None

    @property
    def wanted(self) -> list[str]:
        """The columns to read from the log."""
        names = (None if self.joined else self.truth, self.prediction, self.id, self.time)
        return list(dict.fromkeys(filter(None, names)))
