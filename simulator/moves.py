"""The compiled half of the G-code interpreter: it reads words, and runs the commonest lines.

Nearly all of a sliced file is G0, G1 and M204. `gcode` runs the other commands.
"""

import math

import numpy as np
from numpy.typing import NDArray

from firmware_protocol.arrays import Float64Array
from simulator.compiled import Record, Rows, Vector, add, compiled, dot, store, vector

_KEPT = ("acceleration", "corner_speed", "cruise_ratio", "fan", "hotend_c", "bed_c", "shapers")
MOVE = np.dtype(
    [("end", np.float64, 3)]
    + [(name, np.float64) for name in ("speed", "dwell_s", "filament_per_mm", "filament_mm_s")]
    + [(name, np.float64) for name in _KEPT]
)
"""A move that ends where it starts is a full stop, which lasts `dwell_s`."""

MAX_ACCELERATION_MM_S2 = 100_000.0
SMALLEST_SETTING = 1e-3

DONE, OTHER, FULL, OUT_OF_REACH, BAD_FEED_RATE, BAD_ACCELERATION = range(6)
E, F, G, M, N, P, S, T, X, Y, Z = (ord(letter) - ord("A") for letter in "EFGMNPSTXYZ")
_NEWLINE, _RETURN, _SPACE, _SEMICOLON, _OPEN, _CLOSE, _PLUS, _MINUS, _POINT = b"\n\r ;()+-."
_ZERO, _NINE, _A, _Z = b"09AZ"

Text = NDArray[np.uint8]


@compiled
def run(
    text: Text, start: int, modes: Record, words: Float64Array, moves: Rows
) -> tuple[int, int, int]:
    """Runs lines until one needs the caller. Returns why, and where that line starts and ends."""
    while start < len(text):
        if modes.moves >= len(moves):
            return FULL, start, start
        end, command = _read_line(text, start, words)
        status = DONE
        if command == G and (words[G] == 0 or words[G] == 1):
            status = _straight(modes, words, moves)
        elif command == M and words[M] == 204:
            status = _set_acceleration(modes, words)
        elif command >= 0:
            status = OTHER
        if status != DONE:
            return status, start, end
        start = end
    return DONE, start, start


@compiled
def _read_line(text: Text, at: int, words: Float64Array) -> tuple[int, int]:
    """Fills `words` by letter, with NaN for those absent. Returns the end and the first letter."""
    words[:] = np.nan
    command, commented, bracketed = -1, False, False
    while at < len(text) and text[at] != _NEWLINE and text[at] != _RETURN:
        byte = text[at]
        at += 1
        commented |= byte == _SEMICOLON
        bracketed = byte == _OPEN or (bracketed and byte != _CLOSE)
        if commented or bracketed or not _A <= byte <= _Z:
            continue
        letter = byte - _A
        at, value = _read_number(text, at)
        if command < 0 and letter != N:
            # A letter with no number begins an extended command, such as the M of MY_MACRO.
            command, commented = letter, math.isnan(value)
        elif letter == command:
            continue
        if not math.isnan(value):
            words[letter] = value
    return at + 1, command


@compiled
def _read_number(text: Text, at: int) -> tuple[int, float]:
    while at < len(text) and text[at] == _SPACE:
        at += 1
    sign, digits, divisor, fraction, found = 1.0, 0.0, 1.0, False, False
    if at < len(text) and (text[at] == _MINUS or text[at] == _PLUS):
        sign = -1.0 if text[at] == _MINUS else 1.0
        at += 1
    while at < len(text):
        if text[at] == _POINT and not fraction:
            fraction = True
        elif not _ZERO <= text[at] <= _NINE:
            break
        elif divisor < 1e15:
            digits, found = min(10 * digits + (text[at] - _ZERO), 1e100), True
            divisor *= 10.0 if fraction else 1.0
        at += 1
    return at, sign * digits / divisor if found else np.nan


@compiled
def _set_acceleration(modes: Record, words: Float64Array) -> int:
    """Klipper has one acceleration: S, or the lower of P and T. It ignores P or T on its own."""
    value = np.minimum(words[P], words[T]) if math.isnan(words[S]) else words[S]
    if value < SMALLEST_SETTING:
        return BAD_ACCELERATION
    if not math.isnan(value):
        modes.acceleration = min(value, MAX_ACCELERATION_MM_S2)
    return DONE


@compiled
def _straight(modes: Record, words: Float64Array, moves: Rows) -> int:
    if words[F] < SMALLEST_SETTING:
        return BAD_FEED_RATE
    end, speed, filament = take_move(modes, words)
    path = add(end, vector(modes.position), -1.0)
    length = math.sqrt(dot(path, path))
    if length > 1e-9:
        return line(modes, end, speed, filament / length, moves)
    if filament:
        stop(modes, abs(filament) / speed, math.copysign(speed, filament), moves)
    return DONE


@compiled
def take_move(modes: Record, words: Float64Array) -> tuple[Vector, float, float]:
    """A move's end, its speed, and the filament that it feeds."""
    if not math.isnan(words[F]):
        modes.speed = words[F] * modes.unit_mm / 60
    filament = 0.0
    if not math.isnan(words[E]):
        relative = modes.relative or modes.relative_filament
        filament = words[E] * modes.unit_mm - (0.0 if relative else modes.filament)
    modes.filament += filament
    end = (_target(modes, words, 0), _target(modes, words, 1), _target(modes, words, 2))
    return end, modes.speed * modes.speed_override, filament


@compiled
def _target(modes: Record, words: Float64Array, axis: int) -> float:
    if math.isnan(words[X + axis]):
        return float(modes.position[axis])
    base = modes.position[axis] if modes.relative else modes.origin[axis]
    return float(base + words[X + axis] * modes.unit_mm)


@compiled
def line(modes: Record, end: Vector, speed: float, filament_per_mm: float, moves: Rows) -> int:
    store(modes.position, end)
    within = end[0] ** 2 + end[1] ** 2 <= (modes.reach + 1e-6) ** 2
    if not (within and -1 <= end[2] <= modes.height + 1e-6):
        return OUT_OF_REACH
    move = _append(modes, moves)
    move.speed = min(speed, modes.max_velocity)
    move.filament_per_mm, move.filament_mm_s = filament_per_mm, filament_per_mm * move.speed
    return DONE


@compiled
def lines(
    modes: Record, ends: Float64Array, speed: float, filament_per_mm: float, moves: Rows
) -> int:
    for end in ends:
        if line(modes, vector(end), speed, filament_per_mm, moves) != DONE:
            return OUT_OF_REACH
    return DONE


@compiled
def stop(modes: Record, seconds: float, filament_mm_s: float, moves: Rows) -> None:
    move = _append(modes, moves)
    move.dwell_s, move.filament_mm_s = seconds, filament_mm_s


@compiled
def _append(modes: Record, moves: Rows) -> Record:
    move = moves[int(modes.moves)]
    modes.moves += 1
    store(move.end, vector(modes.position))
    move.acceleration, move.corner_speed = modes.acceleration, modes.corner_speed
    move.cruise_ratio, move.shapers = modes.cruise_ratio, modes.shapers
    move.fan, move.hotend_c, move.bed_c = modes.fan, modes.hotend_c, modes.bed_c
    return move
