"""Rewrites irregular rows of a table as regular CSV, or says which line cannot be read and why."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from firmware_protocol.errors import RigwatchError
from trainer.recordings.cells import to_number
from trainer.recordings.layout import BOM, TableLayout, trimmed

_COMMENT_STARTS = ("# ", "```")


def repair_rows(
    text: str, first_line: int, layout: TableLayout, numeric: Sequence[int], decimal_mark: str
) -> str:
    """Returns rows that all have the table's width, with plain numbers in the `numeric` columns.

    Empty rows and comments are left out. A row that is cut short, or a repeated header where two
    files were joined, becomes a row of empty cells, which later counts as a gap.
    """
    header = [name.strip() for name in layout.header]
    is_plain = re.compile(f"-?[0-9]+(?:[{decimal_mark}][0-9]+)?").fullmatch
    repaired = io.StringIO()
    writer = csv.writer(repaired, delimiter=layout.delimiter, lineterminator="\n")
    for line, row in _numbered_rows(text, first_line, layout.delimiter):
        cells = trimmed(row)
        if not cells or (len(cells) == 1 and cells[0].lstrip().startswith(_COMMENT_STARTS)):
            continue
        if len(cells) > len(header):
            raise RigwatchError(
                f"line {line} has {len(cells)} cells but the header names {len(header)}; "
                "if it has decimal commas, save the file with semicolons between cells"
            )
        if len(row) < len(header) or _is_header(row, header):
            cells = []
        cells += [""] * (layout.width - len(cells))
        for n in numeric:
            if cells[n] and not is_plain(cells[n]):
                try:
                    cells[n] = str(to_number(cells[n], decimal_mark)).replace(".", decimal_mark)
                except ValueError as error:
                    column = layout.headings[n].text
                    raise RigwatchError(f"line {line}, column {column!r}: {error}") from None
        writer.writerow(cells)
    return repaired.getvalue()


def _is_header(row: list[str], header: list[str]) -> bool:
    return row[0].removeprefix(BOM).strip() == header[0] and (
        [cell.strip() for cell in row[1 : len(header)]] == header[1:]
    )


def _numbered_rows(text: str, first_line: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of the line on which it starts."""
    # The added empty line is a row of its own, unless a quote is still open.
    lines = io.StringIO(text.rstrip("\n") + "\n\n").readlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    try:
        for row in reader:
            # An open quote on the very last line is only a file that was cut off.
            if reader.line_num == len(lines) and start < len(lines) - 2:
                raise _unclosed_quote(first_line + start)
            yield first_line + start, row
            start = reader.line_num
    except csv.Error:  # A cell is longer than the csv module's limit.
        raise _unclosed_quote(first_line + start) from None


def _unclosed_quote(line: int) -> RigwatchError:
    return RigwatchError(f"line {line} has a quote that is never closed; close it or remove it")
