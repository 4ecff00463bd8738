"""What is asked of a file, and the limits past which one is refused."""

from collections.abc import Sequence
from dataclasses import dataclass

from riskcert._wording import worded

MAX_COLUMNS = 20_000
MAX_LINE = 1_000_000  # characters in a row of text
MAX_JSON = 200_000_000  # characters in one JSON value, which is parsed whole
MAX_DEPTH = 50  # of lists and objects in a cell; Arrow converts them by recursion
MAX_WORKBOOK = 2_000_000_000  # bytes in an Excel file once unpacked
HEAD = 50  # lines searched for the header


@dataclass(frozen=True)
class Request:
    """The columns to read, and the user's word on whatever the file leaves open."""

    wanted: Sequence[str]
    others: bool = False
    """Whether to read the remaining columns too."""
    limit: int | None = None
    """The most rows to read. A fault in a later row is never met."""
    encoding: str = "utf-8-sig"
    decimal: str | None = None
    sheet: str | None = None
    quoting: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(worded('{decimal} is "." or ","; got {got!r}.', got=self.decimal))
        if self.quoting not in (None, "standard", "none"):
            message = "{quoting} is standard or none; got {got!r}."
            raise ValueError(worded(message, got=self.quoting))
