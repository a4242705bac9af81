"""Times of day written as text, with or without a date.

Dates are compared and never parsed, so their spelling and the order of day and month do not
matter. A new date counts as the next day: at midnight the times run on, and otherwise they jump.

dateutil is hundreds of times slower than this, and refuses times that real files hold: the
vendor's `1:5:0:120` and `2015-00-00`, and a spreadsheet's `59:59.8`. Arrow reads fractions of a
second only in ISO 8601.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trainer.recordings.timing import DAY_S, Indices, Times

_MAX_CHARS = 64
# The fraction follows a point, a comma or (the vendor's way) a colon. Spreadsheets drop the hour.
_CLOCK = re.compile(
    rb"\s*(?:(?P<date>[^:]*[^:\s])(?:\s+|T))?(?:(?P<hour>\d\d?):)?(?P<minute>\d\d?):"
    rb"(?P<second>\d\d?)(?:(?P<mark>[.,:])(?P<fraction>\d{1,9}))?\s*(?P<half>[AP]M)?"
    rb"\s*(?:Z|UTC|[+-]\d\d:?\d\d)?\s*",
    re.IGNORECASE,
)
_ZERO = ord("0")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)

Characters = NDArray[np.uint8]
"""The bytes of cells of equal length, with a row for each cell."""


def is_clock(cell: str) -> bool:
    return len(cell) <= _MAX_CHARS and _CLOCK.fullmatch(cell.encode()) is not None


class ClockReader:
    """Converts one sensor's times to seconds, block by block. They keep rising past midnight."""

    def __init__(self) -> None:
        self._last: tuple[float, int] | None = None
        """The latest time of day, and the hash of its date."""
        self._offset_s = 0.0
        self._cycle_s = 3600.0
        """The clock wraps to zero after this long: a day, or an hour if the cells have no hours."""

    def to_seconds(self, cells: pa.Array, rows: Indices | slice = slice(None)) -> Times:
        """Seconds since the first day's midnight for these rows; NaN where a cell is not a time."""
        seconds = np.full(len(cells), np.nan)
        dates = np.zeros(len(cells), np.int64)
        for places, text in _group_by_format(cells):
            if shape := _CLOCK.fullmatch(text[0].tobytes()):
                seconds[places] = _seconds(text, shape)
                dates[places] = _hash_dates(text[:, slice(*shape.span("date"))])
                self._cycle_s = DAY_S if shape["hour"] else self._cycle_s
        seconds, dates = seconds[rows], dates[rows]
        known = np.isfinite(seconds)
        if known.any():
            seconds[known] = self._unwrap(seconds[known], dates[known])
        return seconds

    def _unwrap(self, seconds: Times, dates: NDArray[np.int64]) -> Times:
        last_s, last_date = self._last or (seconds[0], dates[0])
        wrapped = np.diff(seconds, prepend=last_s) < -self._cycle_s / 2
        jumps = np.where(np.diff(dates, prepend=last_date), DAY_S, wrapped * self._cycle_s)
        offsets: Times = self._offset_s + np.cumsum(jumps)
        self._last, self._offset_s = (seconds[-1], dates[-1]), offsets[-1]
        return seconds + offsets


def _group_by_format(cells: pa.Array) -> Iterator[tuple[Indices, Characters]]:
    """Groups the cells that differ only in their digits. Yields each group's rows and bytes.

    One regular-expression match then locates the fields in every cell of the group.
    """
    _, offsets_buffer, text_buffer = cells.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int32)[cells.offset :][: len(cells) + 1]
    lengths = np.diff(offsets)
    for length in np.flatnonzero(np.bincount(lengths)[1 : _MAX_CHARS + 1]) + 1:
        places = np.flatnonzero(lengths == length)
        # Item n of this view is the `length` bytes from offset n, so indexing it gathers cells.
        at_offset = np.ndarray(text_buffer.size - length + 1, f"V{length}", text_buffer, 0, (1,))
        text = at_offset[offsets[places]].view(np.uint8).reshape(-1, length)
        shapes = text.tobytes().translate(_DIGITS_TO_ZERO)
        if shapes == shapes[:length] * len(places):
            yield places, text
            continue
        _, kinds = np.unique(np.frombuffer(shapes, f"S{length}"), return_inverse=True)
        for alike in np.split(np.argsort(kinds), np.cumsum(np.bincount(kinds))[:-1]):
            yield places[alike], text[alike]


def _seconds(text: Characters, shape: re.Match[bytes]) -> Times:
    def number(field: str) -> Times:
        digits = text[:, slice(*shape.span(field))]
        return (digits - _ZERO) @ 10.0 ** np.arange(digits.shape[1])[::-1]

    hours = number("hour")
    if shape["half"]:
        hours = hours % 12 + 12 * (shape["half"].upper() == b"PM")
    # After a colon come milliseconds, which the vendor does not pad.
    places = max(len(shape["fraction"] or b""), 3 * (shape["mark"] == b":"))
    fraction: Times = number("fraction") / 10**places
    return hours * 3600 + number("minute") * 60 + number("second") + fraction


def _hash_dates(text: Characters) -> NDArray[np.uint32]:
    """A hash that tells two dates apart if they are spelled the same way."""
    if (text == text[0]).all():
        text = text[:1]
    return text @ (np.uint32(257) ** np.arange(text.shape[1], dtype=np.uint32))
