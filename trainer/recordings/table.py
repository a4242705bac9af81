"""Reads a delimited text file's rows with Arrow's CSV parser, a block at a time.

Arrow converts a block of plain numbers by itself. For a block that it cannot convert, such as one
with a repeated header or a spreadsheet's `#N/A`, it returns the cells as text and `cells.to_number`
converts them, so that an error can name the line and the column.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from firmware_protocol.channels import Samples
from firmware_protocol.errors import RigwatchError
from trainer.recordings.cells import find_decimal_mark, to_number
from trainer.recordings.layout import HEAD_LINES, SPACES, TableLayout, find_layout, spaces_to_tabs

MAX_LINE_CHARS = 100_000
_BLOCK_CHARS = 1 << 21
_BYTES_A_THREAD = 1 << 19
_MAX_LINES_IN_A_CELL = 100
_BOM = "\N{BYTE ORDER MARK}"
_CUT_SHORT = "\N{SYMBOL FOR NULL}"
"""Stands in the first cell of a row that had too few."""

Flags = NDArray[np.bool_]
Codes = NDArray[np.int32]


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows. The keys are the columns' places in the header."""

    values: Samples
    """The measurements, (rows, columns); NaN where missing."""
    numbers: dict[int, NDArray[np.float64]]
    """The columns that need full precision."""
    texts: dict[int, pa.Array]


class Table:
    def __init__(self, open_bytes: Callable[[], IO[bytes]], encoding: str) -> None:
        self._open_bytes, self._encoding = open_bytes, encoding
        with self._open() as file:
            lines = islice(iter(lambda: _read_line(file), ""), HEAD_LINES)
            self.layout = find_layout([line.removeprefix(_BOM) for line in lines])

    def blocks(
        self,
        values: Sequence[int],
        numbers: Sequence[int],
        texts: Sequence[int],
        edit: Callable[[str], str] = str,
    ) -> Iterator[RowBlock]:
        """Read these columns. Empty rows are skipped; a row that is cut short has no values.

        `edit` sees each block's text first, and may blank the lines that are not rows.
        """
        parser = _Parser(self.layout, values, numbers, texts)
        line = self.layout.lines_above + 1
        for text in map(edit, self._texts()):
            data = (spaces_to_tabs(text) if self.layout.separator == SPACES else text).encode()
            if data and len((block := parser.parse(data, line)).values):
                yield block
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

    def _open(self) -> IO[str]:
        return io.TextIOWrapper(self._open_bytes(), self._encoding)

    def _texts(self) -> Iterator[str]:
        """Whole rows."""
        with self._open() as file:
            for _ in range(self.layout.lines_above):
                file.readline()
            while text := file.read(_BLOCK_CHARS):
                text += _read_line(file)
                in_quotes = '"' in text and text.count('"') % 2
                for _ in range(_MAX_LINES_IN_A_CELL * in_quotes):
                    text += (more := _read_line(file))
                    if more.count('"') % 2:
                        break
                yield text


def distinct(column: pa.Array) -> tuple[list[str], Codes]:
    """A column's different texts, and each row's place among them."""
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_pylist(), _to_numpy(encoded.indices)


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    # Arrow's own conversion imports pandas where that is installed, which doubles start-up time.
    if not column.null_count:
        return np.from_dlpack(column)
    if column.null_count == len(column):
        return np.full(len(column), np.nan, np.float32)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _read_line(file: IO[str]) -> str:
    line = file.readline(MAX_LINE_CHARS + 1)
    if len(line) > MAX_LINE_CHARS:
        raise RigwatchError(
            f"a line is longer than {MAX_LINE_CHARS:,} characters; give each sample a row"
        )
    return line


class _Parser:
    def __init__(
        self,
        layout: TableLayout,
        values: Sequence[int],
        numbers: Sequence[int],
        texts: Sequence[int],
    ) -> None:
        self._layout, self._values, self._numbers, self._texts = layout, values, numbers, texts
        self._numeric = [*values, *numbers]
        self._separator = layout.separator.replace(SPACES, "\t")
        self._decimal_mark = find_decimal_mark(
            (row[column] for row in layout.rows for column in self._numeric), layout.separator
        )
        self._types = {
            **dict.fromkeys(values, pa.float32()),
            **dict.fromkeys(numbers, pa.float64()),
            **dict.fromkeys(texts, pa.string()),
            # Cells beyond the header must be empty, or the names are over the wrong columns.
            **dict.fromkeys(range(len(layout.header), layout.width), pa.null()),
        }

    def parse(self, data: bytes, first_line: int) -> RowBlock:
        try:
            columns = self._read(data, self._types)
        except pa.ArrowInvalid:
            return self._parse_untidy(data, first_line)
        # An empty row is not a sample with missing values.
        if all(columns[n].null_count for n in self._numeric):
            return self._parse_untidy(data, first_line)
        return self._block({n: _to_numpy(columns[n]) for n in self._numeric}, columns)

    def _block(self, numbers: dict[int, NDArray[Any]], texts: dict[int, pa.Array]) -> RowBlock:
        return RowBlock(
            np.stack([numbers[n] for n in self._values], axis=1, dtype=np.float32),
            {n: numbers[n].astype(np.float64, copy=False) for n in self._numbers},
            {n: texts[n] for n in self._texts},
        )

    def _read(
        self, data: bytes, types: dict[int, pa.DataType], ragged: list[Any] | None = None
    ) -> dict[int, pa.Array]:
        """Rows of another width are an error, or are skipped and put in `ragged`."""

        def set_aside(row: Any) -> str:
            assert ragged is not None
            ragged.append(row)
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(n) for n in range(self._layout.width)],
                use_threads=ragged is None and pa.cpu_count() > 1,  # Threads cannot number rows.
                block_size=_BYTES_A_THREAD if ragged is None else len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=ragged is None,
                invalid_row_handler=None if ragged is None else set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(n): kind for n, kind in types.items()},
                include_columns=[str(n) for n in types],
                null_values=["", " ", "null"],
                decimal_point=self._decimal_mark,
                check_utf8=False,
            ),
        )
        return {n: table[str(n)].combine_chunks() for n in types}

    def _parse_untidy(self, data: bytes, first_line: int) -> RowBlock:
        header, cells = self._layout.header, self._cells(data, first_line)
        encoded = [distinct(column) for column in cells.values()]

        def each(column: int, function: Callable[[str], Any]) -> NDArray[Any]:
            texts, codes = encoded[column]
            return np.array([function(text) for text in texts])[codes]

        def line(row: int) -> int:
            breaks = sum(each(n, lambda text: text.count("\n"))[:row].sum() for n in cells)
            return first_line + row + int(breaks)

        filled = np.array([each(n, lambda text: bool(text.strip())) for n in cells])
        if (beyond := filled[len(header) :].any(axis=0)).any():
            row = int(beyond.argmax())
            raise self._too_wide(line(row), np.flatnonzero(filled[:, row])[-1] + 1)
        kept: Flags = filled[1:].any(axis=0) | ~each(0, _is_blank_or_comment)
        # A repeated header is where another file was joined on. Like a row that is cut short,
        # it becomes a row with no values, and so a gap.
        empty = each(0, _CUT_SHORT.__eq__) | np.logical_and.reduce(
            [each(n, _is_heading(name)) for n, name in enumerate(header)]
        )
        numbers, errors = {}, []
        for n in self._numeric:
            texts, codes = encoded[n]
            converted = np.full(len(texts) + 1, np.nan)
            for code in np.unique(codes[kept & ~empty]).tolist():
                try:
                    converted[code] = to_number(texts[code], self._decimal_mark)
                except ValueError as error:
                    row = int(np.argmax((codes == code) & kept & ~empty))
                    errors.append((row, f"column {self._layout.headings[n].text!r}: {error}"))
                    break
            numbers[n] = converted[np.where(empty, -1, codes)[kept]]
        if errors:
            row, problem = min(errors)
            raise RigwatchError(f"line {line(row)}, {problem}")
        rows = pa.array(np.flatnonzero(kept), mask=empty[kept])
        return self._block(numbers, {n: cells[n].take(rows).fill_null("") for n in self._texts})

    def _cells(self, data: bytes, first_line: int) -> dict[int, pa.Array]:
        """Every column as text, with a row for each empty line too."""
        separator, width = self._separator, self._layout.width
        as_text = dict.fromkeys(range(width), pa.string())
        text = re.sub(f'(?<={re.escape(separator)}) +(?=")', "", data.decode())
        ragged: list[Any] = []
        cells = self._read(text.encode(), as_text, ragged)
        if not ragged:
            return cells
        squared = {row.text: self._squared(row, first_line) for row in ragged}
        for row in (row for row in squared if "\n" in row):  # A cell has a line break.
            text = text.replace(row, squared[row])
        text = "\n".join(squared.get(line, line) for line in text.split("\n"))
        ragged.clear()
        cells = self._read(text.encode() + b"\n", as_text, ragged)
        if ragged:
            raise RigwatchError(
                f"line {first_line + ragged[0].number - 1} has {ragged[0].actual_columns} cells "
                f"and the others have {width}; look for a quote that is never closed"
            )
        return cells

    def _squared(self, row: Any, first_line: int) -> str:
        """A row of another width than the table's, with the empty cells at its end put right."""
        separator, named = self._separator, len(self._layout.header)
        text: str = row.text.rstrip(separator + " ")
        count = row.actual_columns - row.text[len(text) :].count(separator)
        if not text or (count == 1 and _is_blank_or_comment(text)):
            text, count = "", 1
        elif count > named:
            raise self._too_wide(first_line + row.number - 1, count)
        elif row.actual_columns < named:
            text, count = _CUT_SHORT, 1
        return text + separator * int(self._layout.width - count)

    def _too_wide(self, line: int, count: int) -> RigwatchError:
        return RigwatchError(
            f"line {line} has {count} cells but the header names {len(self._layout.header)}; "
            "if it has decimal commas, save the file with semicolons between cells"
        )


def _is_blank_or_comment(cell: str) -> bool:
    return not cell.strip() or cell.lstrip().startswith(("# ", "```"))


def _is_heading(name: str) -> Callable[[str], bool]:
    return lambda cell: cell.removeprefix(_BOM).strip() == name.strip()
