"""Reads the rows of a delimited text file with Arrow's CSV reader, one block of text at a time.

Arrow accepts only regular rows of plain numbers. A block that it rejects is rewritten in that form
by `repair.repair_rows` and given to Arrow again, so every number is converted in the same way.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from firmware_protocol.channels import Samples
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import one_line
from trainer.recordings.cells import find_decimal_mark
from trainer.recordings.layout import (
    BOM,
    HEAD_LINES,
    SPACES,
    TableLayout,
    find_layout,
    spaces_to_tabs,
)
from trainer.recordings.repair import repair_rows

MAX_LINE_CHARS = 100_000
_BLOCK_CHARS = 1 << 21
_BYTES_PER_THREAD = 1 << 19
_MAX_LINES_IN_A_CELL = 100


@dataclass(frozen=True)
class RowBlock:
    """Consecutive rows of a table. The dictionaries' keys are column indices."""

    values: Samples
    """The measurements, (rows, columns); NaN where missing."""
    numbers: dict[int, NDArray[np.float64]]
    """The columns that need double precision, such as times."""
    texts: dict[int, pa.Array]


class Table:
    def __init__(self, open_bytes: Callable[[], IO[bytes]], encoding: str) -> None:
        self._open_bytes, self._encoding = open_bytes, encoding
        with self._open() as file:
            lines = islice(iter(lambda: _read_line(file), ""), HEAD_LINES)
            self.layout = find_layout([line.removeprefix(BOM) for line in lines])

    def blocks(
        self,
        values: Sequence[int],
        numbers: Sequence[int],
        texts: Sequence[int],
        preprocess: Callable[[str], str] = str,
    ) -> Iterator[RowBlock]:
        """Read these columns as float32, as float64 and as text. Empty rows are skipped.

        `preprocess` gets each block's text first, and may blank the lines that are not rows.
        """
        parser = _BlockParser(self.layout, values, numbers, texts)
        line = self.layout.lines_above + 1
        for text in map(preprocess, self._text_blocks()):
            data = (spaces_to_tabs(text) if self.layout.separator == SPACES else text).encode()
            if (block := parser.parse(data, line)) and len(block.values):
                yield block
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

    def _open(self) -> IO[str]:
        return io.TextIOWrapper(self._open_bytes(), self._encoding)

    def _text_blocks(self) -> Iterator[str]:
        """The text below the header, in blocks that end where a row ends."""
        with self._open() as file:
            for _ in range(self.layout.lines_above):
                file.readline()
            while text := file.read(_BLOCK_CHARS):
                text += _read_line(file)
                if _has_odd_quotes(text):  # The block may end inside a cell with a line break.
                    for _ in range(_MAX_LINES_IN_A_CELL):
                        text += (line := _read_line(file))
                        if _has_odd_quotes(line):
                            break
                yield text


def distinct(column: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """A column's distinct texts, and for each row the index of its text."""
    encoded = column.dictionary_encode()
    return encoded.dictionary.to_pylist(), _to_numpy(encoded.indices)


def _to_numpy(column: pa.Array) -> NDArray[Any]:
    # Arrow's own conversion imports pandas where that is installed, which doubles start-up time.
    if not column.null_count:
        return np.from_dlpack(column)
    if column.null_count == len(column):
        return np.full(len(column), np.nan, np.float32)
    return np.asarray(column.to_numpy(zero_copy_only=False))


def _has_odd_quotes(text: str) -> bool:
    return '"' in text and text.count('"') % 2 == 1


def _read_line(file: IO[str]) -> str:
    line = file.readline(MAX_LINE_CHARS + 1)
    if len(line) > MAX_LINE_CHARS:
        raise RigwatchError(
            f"a line is longer than {MAX_LINE_CHARS:,} characters; give each sample a row"
        )
    return line


class _BlockParser:
    def __init__(
        self,
        layout: TableLayout,
        values: Sequence[int],
        numbers: Sequence[int],
        texts: Sequence[int],
    ) -> None:
        self._layout, self._values, self._numbers, self._texts = layout, values, numbers, texts
        self._numeric = [*values, *numbers]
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

    def parse(self, data: bytes, first_line: int) -> RowBlock | None:
        """Returns None if the block has no rows."""
        # Arrow would read everything after a quote that is never closed as one cell.
        if b'"' not in data or data.count(b'"') % 2 == 0:
            with suppress(pa.ArrowInvalid):
                columns = self._read(data)
                # If every numeric column has a null, there may be an empty row to skip.
                if not all(columns[n].null_count for n in self._numeric):
                    return self._to_block(columns)
        repaired = repair_rows(
            data.decode(), first_line, self._layout, self._numeric, self._decimal_mark
        )
        try:
            return self._to_block(self._read(repaired.encode())) if repaired else None
        except pa.ArrowInvalid as error:
            raise RigwatchError(
                f"the rows from line {first_line} on cannot be read ({one_line(error, 100)}); "
                "save the file again as CSV"
            ) from None

    def _read(self, data: bytes) -> dict[int, pa.Array]:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(n) for n in range(self._layout.width)],
                use_threads=pa.cpu_count() > 1,
                block_size=_BYTES_PER_THREAD,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._layout.delimiter, newlines_in_values=b'"' in data
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(n): kind for n, kind in self._types.items()},
                include_columns=[str(n) for n in self._types],
                null_values=["", " ", "null"],
                decimal_point=self._decimal_mark,
                check_utf8=False,
            ),
        )
        return {n: table[str(n)].combine_chunks() for n in self._types}

    def _to_block(self, columns: dict[int, pa.Array]) -> RowBlock:
        return RowBlock(
            np.stack([_to_numpy(columns[n]) for n in self._values], axis=1, dtype=np.float32),
            {n: _to_numpy(columns[n]).astype(np.float64, copy=False) for n in self._numbers},
            {n: columns[n] for n in self._texts},
        )
