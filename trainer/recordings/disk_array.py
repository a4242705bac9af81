"""Arrays kept in a temporary file, so that memory does not grow with the file being read.

A reader cannot hand on a row as soon as it has parsed it: the rate, the gaps and a recording's id
depend on the rows that follow. So it stores the rows here, and later passes read them in blocks.
A memory map would be simpler, but every page read through one stays in the process's memory.
"""

import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from firmware_protocol.errors import RigwatchError

BLOCK_ROWS = 2**15
_IN_MEMORY_BYTES = 2**20


class DiskArray:
    """Grows by `append`. A slice of it is a NumPy array."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._dtype, self._row_shape, self._rows = np.dtype(dtype), row_shape, 0
        self._row_bytes = np.empty(row_shape, dtype).nbytes
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, rows: NDArray[Any]) -> None:
        try:
            self._file.seek(self._rows * self._row_bytes)
            self._file.write(np.ascontiguousarray(rows, self._dtype).reshape(-1).data)
            self._file.flush()
        except OSError as error:
            raise no_room(error) from None
        self._rows += len(rows)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, step = rows.indices(self._rows)
        block = np.empty((max(stop - start, 0), *self._row_shape), self._dtype)
        self._file.seek(start * self._row_bytes)
        self._file.readinto(block.reshape(-1).data)
        return block[::step]


@dataclass(frozen=True)
class DiskView:
    """A range of a DiskArray's rows. Columns are selected and scaled as they are read."""

    array: DiskArray
    start: int
    stop: int
    columns: list[int] | None = None
    factors: NDArray[np.float64] | None = None
    """A factor for each selected column."""

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, step = rows.indices(len(self))
        block = self.array[self.start + start : self.start + stop : step]
        if self.columns is not None:
            block = block.take(self.columns, axis=1)
        if self.factors is not None:
            np.multiply(block, self.factors, out=block, casting="same_kind")
        return block


AnyArray = NDArray[Any] | DiskArray | DiskView


def blocks(array: AnyArray, size: int | None = None) -> Iterator[tuple[int, NDArray[Any]]]:
    """Consecutive blocks of at most `size` rows, each with its starting index."""
    size = size or BLOCK_ROWS
    for start in range(0, len(array), size):
        yield start, array[start : start + size]


def no_room(error: OSError) -> RigwatchError:
    return RigwatchError(
        f"cannot keep its samples in {tempfile.gettempdir()} ({error.strerror}); free some space "
        "there, or set TMPDIR to another folder"
    )
