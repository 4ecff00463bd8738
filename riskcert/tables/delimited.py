"""CSV and its relatives.

Arrow parses the file in blocks, but does not say which lines made a row. So a block must plainly
have one row a line, or else is first cut into rows. From the first block where both fail, Python's
parser goes on row by row. It is slower, but can name the line at fault.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from riskcert._wording import worded
from riskcert.tables import grid
from riskcert.tables.cells import Chunk
from riskcert.tables.columns import choose_columns, header_merit
from riskcert.tables.lines import Line, numbered, unchecked
from riskcert.tables.request import MAX_LINE, Request

_ONE_COLUMN = "\x1f"  # a delimiter that no file has, so that a lone "0,25" stays one cell
_DELIMITERS = ",;\t|"
_MOST_REPEATS = 100  # of a group in a pattern, as Arrow limits them
_ESCAPED = re.compile(r'""\w')  # only a writer that quotes its cells doubles a quote
_NUMBER = re.compile(r"[+-]?\d[\d.,eE+-]* *")
_NUMBER_OR_GAP = re.compile(r"[\s\d.,e+-]*|\s*(na|nan|null)\s*", re.IGNORECASE)
_UNCLOSED = (
    "A quote on line {line:,} is not closed where its cell ends, and would swallow the rows after "
    "it. Mend it or, if quotes are ordinary text in this file, pass {quoting:none}."
)
_DOUBTFUL = (
    "Lines {first:,} to {last:,} are one row, joined by a quote, but each looks like a row of its "
    "own. Pass {quoting:none} if quotes are ordinary text in this file, or {quoting:standard} if "
    "the cell does have several lines."
)


class _Header(NamedTuple):
    at: int
    delimiter: str
    names: list[str]


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _find_header(head: list[str], wanted: Sequence[str]) -> _Header:
    """The line that names the most wanted columns; of those, the widest, and then the first.

    A line that starts with # is the header only if no other would do, as when NumPy wrote it.
    """
    readings = [
        _Header(at, delimiter, _cells(line.removeprefix("# "), delimiter))
        for at, line in enumerate(head)
        for delimiter in (_ONE_COLUMN, *_DELIMITERS)
        if delimiter == _ONE_COLUMN or delimiter in line
    ]

    def merit(reading: _Header) -> tuple[int, bool, int, int]:
        matches, width = header_merit(reading.names, wanted)
        is_comment = head[reading.at].lstrip().startswith("#")
        lateness = reading.at if is_comment else 0
        return matches, not is_comment, lateness, width

    return max(readings, key=merit)


@dataclass
class _Parser:
    delimiter: str
    width: int
    keep: dict[str, int]
    quoting: str | None
    header: str
    """Its line, as written."""
    is_lone: bool
    """Whether there is one column, in which a blank line may be a missing value."""

    def chunk(self, columns: dict[str, Any], lines: Sequence[int]) -> Chunk:
        # Semicolons go with decimal commas, which settles a doubtful 1,234.
        marks: dict[str | None, str] = {None: ";"} if self.delimiter == ";" else {}
        return Chunk(columns, lines, frozenset(self.keep), marks)

    def _by_arrow(self, block: str) -> Any:
        names = [str(at) for at in range(self.width)]
        read = [names[at] for at in sorted({0, *self.keep.values()})]
        data = block.encode()
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=False if self.quoting == "none" else '"',
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(read, pa.string()),
                include_columns=read,
            ),
        )

    def _parsed(self, block: str, last: str, lines: Sequence[int]) -> Chunk | None:
        """The block's rows, if they are all data and there is one for each of ``lines``."""
        count = len(lines)
        if len(last) > MAX_LINE or grid.is_summary(_cells(last, self.delimiter)[:1] or [""]):
            return None
        if self.width > 1 and self.header in block:
            return None
        # A quote that is still open swallows this last row, and so shows in the count.
        sentinel = self.delimiter.join("0" * self.width)
        try:
            table = self._by_arrow(f"{block}{sentinel}\n")
        except (pa.ArrowInvalid, UnicodeError):
            return None
        if len(table) != count + 1:
            return None
        may_be_blank = np.ones(len(table), bool)
        for column in table.columns:
            may_be_blank &= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() == 0
            if not may_be_blank.any():
                break
        else:
            return None
        columns = {name: table[str(at)].combine_chunks()[:count] for name, at in self.keep.items()}
        return self.chunk(columns, lines)

    def _row_pattern(self) -> re.Pattern[str]:
        """Finds rows whose quotes Arrow and Python read alike, and then one empty match."""
        edge = self.delimiter + r"\n"
        quoted = rf'(?<![^{edge}])"[^"]*(?:""[^"]*)*"(?![^{edge}])'
        literal = rf'(?<=[^{edge}])(?<![{edge} ] )(?<!^ )"'
        quote = '"' if self.quoting == "none" else f"{quoted}|{literal}"
        return re.compile(rf'([^"\n]*(?:(?:{quote})[^"\n]*)*\n)|(?s:.*)')

    def _cut_block(self, block: str, first: int) -> tuple[Chunk | None, int]:
        """The whole rows at the start of the block, and how many characters they take up."""
        texts = list(filter(None, self._row_pattern().findall(block)))
        try:
            rows = pa.array(texts, pa.string())
        except UnicodeError:
            return None, 0
        sizes = pc.utf8_length(rows).to_numpy()
        heights = pc.count_substring(rows, "\n").to_numpy()
        starts = first + np.cumsum(heights) - heights
        is_blank = pc.match_substring_regex(rows, rf"^[ \t{self.delimiter}]*\n$")
        filled = pc.indices_nonzero(pc.invert(is_blank)).to_pylist()
        if not filled or sizes.max() > MAX_LINE or (self.is_lone and len(filled) < len(texts)):
            return None, 0
        # Only a row with two lines of enough cells can hide another.
        repeats = min(self.width - 1, _MOST_REPEATS)
        wide = rf"(?:[{self.delimiter}][^\n]*){{{repeats}}}"
        doubtful = pc.match_substring_regex(rows, rf"(?s){wide}\n.*{wide}.*\n")
        for at in pc.indices_nonzero(doubtful).to_pylist():
            lines = io.StringIO(texts[at]).readlines()
            self._check_quotes(list(enumerate(lines, starts[at])), next(self._reader(lines)))
        data = "".join([texts[at] for at in filled])
        return self._parsed(data, texts[filled[-1]], starts[filled].tolist()), int(sizes.sum())

    def by_block(self, block: str, first: int) -> tuple[Chunk | None, int]:
        """The rows that Arrow can take from the block, and how many characters they take up."""
        if not block.endswith("\n"):
            block += "\n"
        # Arrow would keep as text a quote that comes after a cell's leading spaces.
        if not (' "' in block and re.search(rf'[{self.delimiter}\n] +"', f"\n{block}")):
            last = block[:-1].rpartition("\n")[2]
            if chunk := self._parsed(block, last, range(first, first + block.count("\n"))):
                return chunk, len(block)
        return self._cut_block(block, first)

    def _reader(self, lines: Iterable[str], strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=strict,
        )

    def _is_like(self, line: str, row: list[str]) -> bool:
        """Whether the line has the cells that ``row`` has around its cell of several lines."""
        numbers = [at for at, own in enumerate(row) if _NUMBER.fullmatch(own)]
        cells = line.split(self.delimiter)
        # Unless numbers can decide, a comma that a space follows is taken for prose.
        spaced = f"{self.delimiter} "
        may_be_prose = self.delimiter in ",;" and spaced not in self.header
        if may_be_prose and not (numbers and len(cells) == len(row)):
            cells = line.replace(spaced, " ").split(self.delimiter)
        if len(cells) < len(row) or not "".join(cells).strip(' \n"') or _ESCAPED.search(line):
            return False
        # Text with a stray quote was not escaped, so it may have delimiters of its own.
        text = next(at for at, own in enumerate(row) if "\n" in own)
        del cells[text : text + len(cells) - len(row)]
        fitting = [at for at in numbers if _NUMBER_OR_GAP.fullmatch(cells[at])]
        return len(fitting) >= len(numbers) / 2

    def _check_quotes(self, lines: list[Line], row: list[str]) -> None:
        """Refuse a row of several lines, unless its quotes plainly enclose a cell."""
        texts = [text for _, text in lines if not text.isspace()]
        try:
            next(self._reader(texts, strict=True))
        except csv.Error:
            raise ValueError(worded(_UNCLOSED, line=lines[0][0])) from None
        # Two stray quotes can pair up, as in "so-called and 12".
        if (
            self.quoting is None
            and sum(self._is_like(text, row) for text in texts) > len(texts) / 2
        ):
            raise ValueError(worded(_DOUBTFUL, first=lines[0][0], last=lines[-1][0]))

    def rows(self, lines: Iterable[Line]) -> Iterator[grid.Row]:
        taken: list[Line] = []  # the lines of the row in hand

        def texts() -> Iterator[str]:
            size = 0
            for line in lines:
                size = len(line[1]) + (size if taken else 0)
                taken.append(line)
                if size > MAX_LINE + 1:
                    limit = f" A row has at most {MAX_LINE:,} characters."
                    raise ValueError(worded(_UNCLOSED, line=taken[0][0]) + limit)
                yield line[1]
            if taken:
                raise ValueError(worded(_UNCLOSED, line=taken[0][0]))

        # The limit belongs to the process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
        for cells in self._reader(texts()):
            number, text = taken[0]
            if len(taken) > 1:
                self._check_quotes(taken, cells)
            elif text.isspace() or (self.width > 1 and not "".join(cells).strip()):
                cells = []
            elif self.width > 1 and text.removeprefix("\ufeff") == self.header:
                raise ValueError(
                    f"Line {number:,} repeats the header, as when files are joined. Remove it, or "
                    "name the files one by one."
                )
            if cells and len(cells) != self.width:
                raise self._ragged(number, text, len(cells))
            taken.clear()
            yield number, cells

    def _ragged(self, line: int, text: str, count: int) -> ValueError:
        message = f"Line {line:,} has {count} cell(s), but the header has {self.width}"
        message += f": {text.strip()[:60]!r}."
        if count > self.width and self.delimiter == ",":
            message += " Quote cells that have a comma, such as a decimal one."
        return ValueError(message)


def read_delimited(head: list[str], first: int, text: TextIO, request: Request) -> Iterator[Chunk]:
    """``head`` has the lines already taken from ``text``, from the line ``first`` on."""
    at, delimiter, names = _find_header(head, request.wanted)
    *_, (first, header) = numbered(head[: at + 1], first)
    if names and names[0].startswith('{"'):
        raise ValueError("This looks like JSON Lines, but its first line is not a JSON object.")
    keep = choose_columns(request.wanted, names, request.others)
    parser = _Parser(delimiter, len(names), keep, request.quoting, header, grid.is_lone(names))
    first += 1
    block = "".join(head[at + 1 :])
    # With a limit, no more may be parsed than is asked for.
    if request.limit is None and max(map(len, head)) <= MAX_LINE:
        while block := block + text.read(MAX_LINE) + text.readline(MAX_LINE + 2):
            chunk, size = parser.by_block(block, first)
            if chunk is None:
                break
            first += block.count("\n", 0, size)
            block = block[size:]
            yield chunk
    lines = numbered(itertools.chain(io.StringIO(block), unchecked(text)), first)
    for batch in grid.batches(parser.rows(lines), names, request.limit):
        columns = {
            name: pa.array([cells[place] for _, cells in batch], pa.string())
            for name, place in keep.items()
        }
        yield parser.chunk(columns, [line for line, _ in batch])
