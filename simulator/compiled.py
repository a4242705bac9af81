"""Helpers for the numba loops: their decorator, their state records, and 3-vectors as tuples."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray

from firmware_protocol.arrays import Float64Array

Rows = NDArray[np.void]
Vector = tuple[float, float, float]
Record = Any
"""A NumPy structured scalar. Compiled code reads and writes its fields as attributes."""

GRAVITY = 9.80665
TICKS_PER_S = 1000
"""The sensor's internal rate. The simulator's stages exchange one row for each tick."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(function: _Function) -> _Function:
    # fastmath is off: a rattling joint is chaotic, so rounding that depended on how reads are split
    # would change the result.
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def record(**fields: ArrayLike) -> Record:
    """Pack named floats and arrays into one structured scalar, which numba passes as a pointer."""
    layout = [(name, np.float64, np.shape(value)) for name, value in fields.items()]
    return np.array([tuple(fields.values())], dtype=layout)[0]


@compiled
def vector(array: Float64Array) -> Vector:
    return array[0], array[1], array[2]


@compiled
def row(array: Float64Array, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@compiled
def store(array: Float64Array, value: Vector) -> None:
    array[0], array[1], array[2] = value


@compiled
def store_row(array: Float64Array, index: int, value: Vector) -> None:
    array[index, 0], array[index, 1], array[index, 2] = value


@compiled
def add(a: Vector, b: Vector, times: float = 1.0) -> Vector:
    """a + times * b."""
    return a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]


@compiled
def scale(a: Vector, times: float) -> Vector:
    return times * a[0], times * a[1], times * a[2]


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def transform(matrix: Float64Array, a: Vector) -> Vector:
    return dot(row(matrix, 0), a), dot(row(matrix, 1), a), dot(row(matrix, 2), a)


@compiled
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
