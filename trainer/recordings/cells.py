"""Tells what a table's cell holds, and reads numbers in the forms that spreadsheets write."""

import math
import re
import unicodedata
from collections.abc import Iterable

from firmware_protocol.errors import RigwatchError

_MISSING = re.compile(r"|-+|[+-]?(nan|inf|infinity)|null|none|n/?a|#[a-z/0]+[!?]?", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)*|[.,][0-9]+)(e[+-]?[0-9]+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,]\d{3})+")
_NUMBER_AND_MORE = re.compile(r"[-+(]?[.,]?\d[\d., ]*[^\d]{0,8}")
# Thousands are unambiguous only if spaces separate them, or if the decimal mark follows.
_GROUPED = {
    ".": re.compile(r"[+-]?\d{1,3}(( \d{3})+(\.\d+)?|(,\d{3})+\.\d+)"),
    ",": re.compile(r"[+-]?\d{1,3}(( \d{3})+(,\d+)?|(\.\d{3})+,\d+)"),
}
_MARKS = {".": "point", ",": "comma"}


def normalise(cell: str) -> str:
    """Strips the cell, and turns Unicode's variants of digits, spaces and signs into ASCII."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(normalise(cell)) is not None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(normalise(cell)) is not None


def resembles_number(cell: str) -> bool:
    """Also true of "0.2 g" and "(3)", so that such a column is refused and not skipped as text."""
    return is_number(cell) or _NUMBER_AND_MORE.fullmatch(normalise(cell)) is not None


def to_number(cell: str, decimal_mark: str) -> float:
    """Returns NaN for a missing value. Raises ValueError if the cell is not a number either."""
    text = normalise(cell)
    other_mark = "," if decimal_mark == "." else "."
    if _GROUPED[decimal_mark].fullmatch(text):
        text = text.replace(" ", "").replace(other_mark, "")
    if _NUMBER.fullmatch(text):
        if other_mark in text:
            raise ValueError(
                f"{cell.strip()!r} does not fit a file with decimal {_MARKS[decimal_mark]}s; "
                "save the numbers with one decimal mark and no thousands separators"
            )
        if text.count(decimal_mark) <= 1:
            return float(text.replace(",", "."))
    elif _MISSING.fullmatch(text):
        return math.nan
    raise ValueError(f"{cell.strip()[:40]!r} is not a plain number; correct it or remove the row")


def find_decimal_mark(cells: Iterable[str], separator: str) -> str:
    """The mark of the first number that can be read in only one way, unlike 1,234."""
    numbers = [normalise(cell) for cell in cells if resembles_number(cell)]
    marked = [number for number in numbers if "." in number or "," in number]
    for number in marked:
        if not _MAYBE_THOUSANDS.fullmatch(number):
            return max(_MARKS, key=number.rfind)
    # Spreadsheets use semicolons where the decimal mark is a comma, and there 1.234 is 1234.
    usual = "," if separator == ";" else "."
    for number in marked:
        if usual not in number:
            raise RigwatchError(
                f"{number!r} could have a decimal mark or a thousands separator; "
                "save the file with commas between cells, decimal points and no separators"
            )
    return usual
