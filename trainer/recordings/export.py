"""rigwatch's own CSV and NumPy files, which carry labels, rates, units and ids.

Both are written a recording at a time, and appear under their name only when complete.
"""

import csv
import io
import re
import tempfile
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import IO, Annotated

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv

from edge.shared.files import open_output
from firmware_protocol.errors import RigwatchError
from firmware_protocol.versions import read_version
from trainer.recordings.arrays import NpyFile
from trainer.recordings.cells import is_missing, resembles_number
from trainer.recordings.contents import (
    FASTEST_HZ,
    SLOWEST_HZ,
    FileContents,
    Label,
    Recording,
    content_id,
)
from trainer.recordings.disk_array import BLOCK_ROWS, DiskArray, DiskView, blocks
from trainer.recordings.layout import TableLayout
from trainer.recordings.table import RowBlock, Table, distinct

FORMAT_VERSION = 1
DETAILS = "rigwatch"
"""The CSV column, and the NumPy entry, that describes the recordings."""

_FIRST_COLUMNS = ("recording", "sample", "state", DETAILS)
_ROWS_AT_ONCE = 1 << 16


class _Details(msgspec.Struct, kw_only=True, omit_defaults=True):
    format: int
    id: str
    start: Annotated[int, msgspec.Meta(ge=0, lt=2**53)] = 0
    content: str
    """A hash of the samples, which shows whether they were edited after the export."""
    channels: tuple[str, ...]
    units: tuple[str, ...]
    rate_hz: Annotated[float, msgspec.Meta(ge=SLOWEST_HZ, le=FASTEST_HZ)] | None
    labels: tuple[Label, ...] = ()

    @classmethod
    def of(cls, recording: Recording, labels: Iterable[Label] = ()) -> "_Details":
        return cls(
            format=FORMAT_VERSION,
            id=recording.id,
            start=int(recording.start),
            content=content_id(recording.samples, recording.channels, recording.units),
            channels=recording.channels,
            units=recording.units,
            rate_hz=None if recording.rate_hz is None else float(recording.rate_hz),
            labels=tuple(Label(int(start), int(stop), state) for start, stop, state in labels),
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "_Details":
        try:
            read_version(text, FORMAT_VERSION, "the export")
            details = msgspec.json.decode(text, type=cls)
        except msgspec.DecodeError as error:
            raise _damaged(str(error)) from None
        if not 0 < len(details.channels) == len(details.units):
            raise _damaged("its channels and units do not match")
        return details

    def restore(self, samples: DiskView, labels: Iterable[Label], notes: list[str]) -> Recording:
        if not (len(samples) and all(np.isfinite(block).all() for _, block in blocks(samples))):
            raise _damaged(f"recording {self.id} has missing values")
        recording = Recording.of(samples, self.channels, self.units, self.rate_hz, tuple(labels))
        if recording.id == self.content:
            return replace(recording, id=self.id, start=self.start)
        note = f"recording {self.id} was changed after it was exported, so it has a new id"
        notes += [note] * (note not in notes[-1:])
        return recording


def write_npz(path: Path, recordings: Iterable[Recording]) -> None:
    """`samples_N` is (samples, channels), and `rigwatch_N` is its description as JSON."""
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for number, recording in _numbered(recordings):
            details = msgspec.json.encode(_Details.of(recording, recording.labels)).decode()
            arrays = {
                "samples": np.asarray(recording.samples[:], "<f4"),
                DETAILS: np.array(details),
            }
            for name, array in arrays.items():
                with archive.open(f"{name}_{number}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, array, allow_pickle=False)


def read_npz_export(arrays: Mapping[str, NpyFile]) -> FileContents:
    recordings: list[Recording] = []
    notes: list[str] = []
    by_width = cache(lambda width: DiskArray(np.float32, width))
    while (name := f"{DETAILS}_{len(recordings) + 1}") in arrays:
        details = _Details.from_json(str(arrays[name].mapped()))
        array, width = arrays.get(f"samples_{len(recordings) + 1}"), len(details.channels)
        if array is None or array.kind != "f" or array.shape[1:] != (width,):
            raise _damaged(f"{name} does not describe its samples")
        rows, kept = array.shape[0], by_width(width)
        if not all(0 <= start < stop <= rows for start, stop, _ in details.labels):
            raise _damaged(f"a label in {name} lies outside its samples")
        for start in range(0, rows, BLOCK_ROWS):
            kept.append(array.mapped()[start : start + BLOCK_ROWS])
        samples = DiskView(kept, len(kept) - rows, len(kept))
        recordings.append(details.restore(samples, details.labels, notes))
    if len(recordings) != sum(name.startswith(f"{DETAILS}_") for name in arrays):
        raise _damaged(f"{name} is missing")
    return _contents("rigwatch-npz", recordings, notes)


def write_csv(path: Path, recordings: Iterable[Recording]) -> None:
    """A row for each sample. Where labels overlap, the later one gives the sample's state."""
    headings: list[str] = []
    sections: list[tuple[int, int]] = []
    # The header must name every channel, and those are known only after the last recording.
    with _replacing(path) as file, tempfile.TemporaryFile(dir=path.parent) as body:
        for number, recording in _numbered(recordings):
            own = _headings(recording.channels, recording.units)
            headings += [heading for heading in own if heading not in headings]
            for rows in _csv_rows(number, recording, own, headings):
                sections.append((body.write(rows), len(headings)))
        header = io.StringIO()
        csv.writer(header, lineterminator="\n").writerow([*_FIRST_COLUMNS, *headings])
        file.write(header.getvalue().encode("utf-8-sig"))  # Excel needs the byte order mark.
        body.seek(0)
        for size, width in sections:
            file.write(body.read(size).replace(b"\n", b"," * (len(headings) - width) + b"\n"))


def is_csv_export(layout: TableLayout) -> bool:
    return {cell.strip().lower() for cell in layout.header} >= set(_FIRST_COLUMNS)


def read_csv_export(table: Table) -> FileContents:
    layout = table.layout
    names = [cell.strip() for cell in layout.header]
    fixed = [[name.lower() for name in names].index(name) for name in _FIRST_COLUMNS]
    columns = [
        n
        for n in range(len(names))
        if n not in fixed and all(is_missing(r[n]) or resembles_number(r[n]) for r in layout.rows)
    ]
    if not columns:
        raise _damaged("no column holds only numbers")
    rows = _ExportedRows(len(columns), *fixed)
    for block in table.blocks(columns, fixed[:2], fixed[2:]):
        rows.add(block)
    places = {names[n].lower(): place for place, n in enumerate(columns)}
    places |= {names[n]: place for place, n in enumerate(columns)}
    recordings: list[Recording] = []
    notes: list[str] = []
    for start, stop in pairwise([*rows.numbers, len(rows.values)]):
        details = rows.described.get(rows.numbers[start])
        if details is None:
            raise _damaged(f"its {DETAILS} column does not describe row {start + 1} of the data")
        headings = _headings(details.channels, details.units)
        own = [places.get(heading, places.get(heading.lower(), -1)) for heading in headings]
        if -1 in own or len(set(own)) < len(own):
            raise _damaged(f"it needs numbers in the columns {', '.join(headings)}")
        samples = DiskView(rows.values, start, stop, None if own == [*range(len(columns))] else own)
        recordings.append(details.restore(samples, rows.labels(start, stop), notes))
    return _contents("rigwatch-csv", recordings, notes)


class _ExportedRows:
    """Collects a CSV export's samples, and the rows at which its first four columns change."""

    def __init__(self, width: int, *places: int) -> None:
        self._number_at, self._sample_at, self._state_at, self._details_at = places
        self.values = DiskArray(np.float32, width)
        self.numbers: dict[int, float] = {}
        """For each row at which an unbroken run begins, the number of its recording."""
        self.described: dict[float, _Details] = {}
        self._last_number = self._last_sample = np.nan
        self._state_starts, self._states = [0], [""]

    def add(self, block: RowBlock) -> None:
        first = len(self.values)
        numbers, samples = block.numbers[self._number_at], block.numbers[self._sample_at]
        breaks = np.diff(numbers, prepend=self._last_number) != 0
        breaks |= np.diff(samples, prepend=self._last_sample) != 1
        self.numbers |= {first + int(row): numbers[row] for row in np.flatnonzero(breaks)}
        self._last_number, self._last_sample = numbers[-1], samples[-1]
        cells, codes = distinct(block.texts[self._details_at])
        for row in np.flatnonzero(np.array([bool(cell.strip()) for cell in cells])[codes]):
            self.described[numbers[row]] = _Details.from_json(cells[codes[row]])
        cells, codes = distinct(block.texts[self._state_at])
        for row in np.flatnonzero(np.diff(codes, prepend=-1)):
            if (state := cells[codes[row]].strip()) != self._states[-1]:
                self._state_starts.append(first + int(row))
                self._states.append(state)
        self.values.append(block.values)

    def labels(self, start: int, stop: int) -> list[Label]:
        """The labels of these rows, with their ranges counted from `start`."""
        first = bisect_right(self._state_starts, start) - 1
        last = bisect_left(self._state_starts, stop)
        edges = pairwise([start, *self._state_starts[first + 1 : last], stop])
        return [
            Label(begins - start, ends - start, state.removeprefix("'"))
            for (begins, ends), state in zip(edges, self._states[first:last], strict=True)
            if state
        ]


def _contents(kind: str, recordings: list[Recording], notes: list[str]) -> FileContents:
    if len({(each.channels, each.units, each.rate_hz) for each in recordings}) > 1:
        notes.append("the recordings differ in channels or rate; each keeps its own")
    return FileContents(kind, tuple(recordings), tuple(notes))


def _csv_rows(
    number: int, recording: Recording, own: list[str], headings: list[str]
) -> Iterator[bytes]:
    names = [None, *(_as_cell(state) for _, _, state in recording.labels)]
    codes = np.zeros(len(recording.samples), np.int32)
    for code, (start, stop, _) in enumerate(recording.labels, 1):
        codes[start:stop] = code
    details = pa.array([msgspec.json.encode(_Details.of(recording)).decode(), None])
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(codes)))
        block = np.asarray(recording.samples[start : start + _ROWS_AT_ONCE], np.float32)
        values = dict(zip(own, block.T, strict=True))
        columns = [
            np.full(len(rows), number),
            rows + recording.start,
            pa.array(names, pa.string()).take(codes[rows]),
            details.take(np.minimum(rows, 1)),
            *(values.get(heading, pa.nulls(len(rows))) for heading in headings),
        ]
        text = io.BytesIO()
        table = pa.table(columns, [*_FIRST_COLUMNS, *headings])
        pyarrow.csv.write_csv(table, text, pyarrow.csv.WriteOptions(include_header=False))
        yield text.getvalue()


def _headings(channels: Iterable[str], units: Iterable[str]) -> list[str]:
    return [
        _as_cell(f"{name} ({unit})" if unit or name.lower() in _FIRST_COLUMNS else name)
        for name, unit in zip(channels, units, strict=True)
    ]


def _as_cell(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from taking text for a formula or a date."""
    if re.search(r"[\x00-\x1f]|\s$", text):
        raise RigwatchError(f"the name {text!r} cannot be kept in a CSV cell; export to .npz")
    return text if text[:1].isalpha() else f"'{text}"


def _numbered(recordings: Iterable[Recording]) -> Iterator[tuple[int, Recording]]:
    number = 0
    for number, recording in enumerate((r for r in recordings if len(r.samples)), 1):
        yield number, recording
    if not number:
        raise RigwatchError("there are no samples to export; record or import some first")


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    try:
        with open_output(path) as file:
            yield file
    except OSError as error:
        raise RigwatchError(
            f"cannot write {path}: {error.strerror}; choose another place for it"
        ) from None


def _damaged(cause: str) -> RigwatchError:
    return RigwatchError(f"the export is damaged ({cause}); export it again")
