"""Finds the table in a text file from its first lines: separator, header and row width."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import takewhile

from firmware_protocol.errors import RigwatchError
from trainer.recordings.cells import is_missing, is_number
from trainer.recordings.clocks import is_clock
from trainer.recordings.headings import Heading, Role, is_unit, parse_heading

HEAD_LINES = 150
MAX_COLUMNS = 1000
BOM = "\N{BYTE ORDER MARK}"
SPACES = " "
"""The separator of a table whose columns are aligned with any number of spaces."""
_SEPARATORS = ("\t", ";", ",", "|", SPACES)


@dataclass(frozen=True)
class TableLayout:
    separator: str
    header: list[str]
    """As written, without empty cells at the end."""
    headings: list[Heading]
    lines_above: int
    """How many lines come before the first row of data."""
    width: int
    """Cells in a row of data, which may end with empty ones that the header lacks."""
    rows: list[list[str]]
    """The first rows of data."""

    @property
    def delimiter(self) -> str:
        """The separator that a CSV reader sees, after `spaces_to_tabs`."""
        return self.separator.replace(SPACES, "\t")


def find_layout(lines: list[str]) -> TableLayout:
    """`lines` are the file's first, up to HEAD_LINES of them."""
    separator = _find_separator(lines)
    numbered = [(number, row) for number, row in _split(lines, separator) if trimmed(row)]
    if not numbered:
        raise RigwatchError("the file is empty; export it again")
    rows = [row for _, row in numbered]
    if max(map(len, rows)) > MAX_COLUMNS:
        raise RigwatchError(
            f"a row has more than {MAX_COLUMNS} cells; give each channel a column and each "
            "sample a row"
        )
    at, has_units = _find_header(rows)
    header, units = trimmed(rows[at]), rows[at + 1] if has_units else []
    headings = [parse_heading(text, "".join(units[n : n + 1])) for n, text in enumerate(header)]
    data = [row for row in rows[at + 1 + has_units :] if _is_data(row)]
    width = Counter(map(len, data)).most_common(1)[0][0]
    if width < len(header):
        raise RigwatchError(
            f"the header on line {numbered[at][0]} names {len(header)} columns but the rows have "
            f"{width} cells; give each column one name"
        )
    whole = [row for row in data if len(row) >= len(header)]
    return TableLayout(separator, header, headings, numbered[at + has_units][0], width, whole)


def trimmed(row: list[str]) -> list[str]:
    """The row without the empty cells at its end."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def spaces_to_tabs(text: str) -> str:
    """For columns separated by spaces. A date and its time stay one cell."""
    text = re.sub(r"([-/.]\d+[-/.]\d+) +(?=\d\d?:\d)", r"\1T", text)
    return re.sub(r"[ \t]+", "\t", re.sub(r"(?m)^[ \t]+", "", text))


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    if separator == SPACES:
        # A heading of two words, or a name and its unit, also stays one cell.
        second_word = r"(?i)(?<=date|cord|chip) (?=time)| (?=[(\[])|^#\s+"
        lines = [spaces_to_tabs(re.sub(second_word, "", line)) for line in lines]
    reader = csv.reader(lines, delimiter=separator.replace(SPACES, "\t"), skipinitialspace=True)
    return [(reader.line_num, row) for row in reader]


def _find_separator(lines: list[str]) -> str:
    """The first that splits most later lines and also a header, which a decimal comma does not."""
    lines = [line for line in lines if line.strip()]
    splits_data = []
    for separator in _SEPARATORS:
        rows = _split(lines, separator)
        later = [row for _, row in rows[len(rows) // 2 :]]
        if sum(len(row) > 1 for row in later) * 2 > len(later):
            if any(len(row) > 1 and not _is_data(row) for _, row in rows):
                return separator
            splits_data.append(separator)
    return splits_data[0] if splits_data else ","


def _is_data(row: list[str]) -> bool:
    return any(is_number(cell) or is_clock(cell) for cell in row)


def _find_header(rows: list[list[str]]) -> tuple[int, bool]:
    """Which row is the header, and whether a row of units follows it."""
    is_data = [*map(_is_data, rows), False]
    known = [
        0 if data else sum(parse_heading(cell).role is not Role.OTHER for cell in row if cell)
        for row, data in zip(rows, is_data, strict=False)
    ]

    def holds_units(n: int) -> bool:
        if not 0 < n < len(rows) or is_data[n] or is_data[n - 1]:
            return False
        as_wide = len(trimmed(rows[n - 1])) >= len(trimmed(rows[n])) > 1
        units = sum(map(is_unit, rows[n]))
        return units == len(rows[n]) or (as_wide and known[n - 1] > known[n] and units > 0)

    def rank(n: int) -> tuple[int, int, int]:
        below = sum(takewhile(bool, is_data[n + 1 + holds_units(n + 1) :]))
        return known[n], sum(not is_missing(cell) for cell in rows[n]), below

    candidates = [
        n
        for n in range(len(rows))
        if not is_data[n] and not holds_units(n) and any(is_data[n + 1 : n + 4])
    ]
    if not any(is_data):
        raise RigwatchError("the file has no rows of numbers; check that the export finished")
    if not candidates:
        raise RigwatchError(
            "no header row names the columns; add one at the top, such as time,ax,ay,az"
        )
    # Files joined end to end repeat their header, so take its first occurrence.
    at = rows.index(rows[max(candidates, key=lambda n: (rank(n), n))])
    if sum(is_data[:at]) > sum(is_data[at:]):
        raise RigwatchError(
            "most rows of numbers have no header above them; put one at the top, such as "
            "time,ax,ay,az"
        )
    return at, holds_units(at + 1)
