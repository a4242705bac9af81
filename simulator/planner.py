"""The firmware's motion planner: it turns moves into speed trapezoids, then a position per tick."""

import math
from collections import deque
from itertools import pairwise

import numpy as np

from simulator.compiled import Record, Rows, add, compiled, dot, record, scale, store, vector
from simulator.gcode import Modes, interpret
from simulator.printer import Printer
from simulator.shapers import LEAD_TICKS, TRAIL_TICKS, shape, taps

COMMAND = np.dtype(
    [
        ("position", np.float64, 3),
        ("filament_mm_s", np.float64),
        ("fan", np.float64),
        ("hotend_c", np.float64),
        ("bed_c", np.float64),
        ("shapers", np.float64),
    ]
)
"""What the firmware asks for at one tick. The position is in metres."""

_SCALARS = ("length", "entry", "cruise", "exit", "acceleration", "duration_s", "smoothed_entry")
_SEGMENT = np.dtype(
    [("start", np.float64, 3), ("direction", np.float64, 3)]
    + [(name, np.float64) for name in _SCALARS]
)

EXTRUDER_CORNER_MM_S = 1.0
"""The most by which the filament's speed may jump at a corner: Klipper's default."""


class Planner:
    """Plays programs in the order given, each ending in a full stop, and rests after the last.

    The shaper must see ahead, so a program for a resting printer starts `lead_s` late.
    """

    def __init__(self, printer: Printer, speed_factor: float, tick_s: float) -> None:
        self._modes = Modes.at_start(printer, speed_factor)
        self.lead_s = LEAD_TICKS * tick_s
        self._rested_s = math.inf
        self._tick_s = tick_s
        self._programs: deque[tuple[Rows, Rows]] = deque()
        self._repeated = ""
        self._cursor = record(segment=0.0, elapsed_s=0.0)
        self._resting = np.zeros(1, COMMAND)
        self._resting["position"] = np.array(printer.home_mm) / 1000
        self._recent = np.repeat(self._resting, TRAIL_TICKS + LEAD_TICKS)

    @property
    def remaining_s(self) -> float:
        durations = [segments["duration_s"] for _, segments in self._programs]
        if not durations:
            return max(self.lead_s - self._rested_s, 0.0)
        durations[0] = durations[0][int(self._cursor["segment"]) :]
        return (
            float(sum(part.sum() for part in durations) - self._cursor["elapsed_s"]) + self.lead_s
        )

    def queue(self, gcode: str, loop: bool = False) -> None:
        moves, segments, modes = plan(gcode, self._modes)
        if loop:
            # A fault that only shows on the second pass is better reported now.
            plan(gcode, modes)
        self._modes = modes
        self._programs.append((moves, segments))
        self._repeated = gcode if loop and segments["duration_s"].sum() >= self._tick_s else ""

    def advance(self, ticks: int) -> Rows:
        unshaped = np.empty(len(self._recent) + ticks, COMMAND)
        # As plain floats, rows are copied many times faster.
        unshaped[: len(self._recent)].view(float)[:] = self._recent.view(float)
        self._fill(unshaped[len(self._recent) :])
        self._recent = unshaped[ticks:]
        commands = unshaped[TRAIL_TICKS : TRAIL_TICKS + ticks].view(float).copy().view(COMMAND)
        changes = np.flatnonzero(np.diff(commands["shapers"], prepend=-1)).tolist()
        for start, end in pairwise([*changes, ticks]):
            for axis, shaper in enumerate(self._modes.shapers[int(commands[start]["shapers"])]):
                if shaper.hz:
                    weights, ago = taps(shaper, self._tick_s)
                    shape(unshaped, TRAIL_TICKS + start, axis, weights, ago, commands[start:end])
        return commands

    def _fill(self, commands: Rows) -> None:
        filled = 0
        while self._programs:
            moves, segments = self._programs[0]
            filled = _follow(moves, segments, self._cursor, self._tick_s, commands, filled)
            if filled == len(commands):
                return
            self._finish_program()
        self._cursor["elapsed_s"] = 0.0
        self._rested_s += (len(commands) - filled) * self._tick_s
        commands[filled:] = self._resting

    def _finish_program(self) -> None:
        last = self._programs.popleft()[0][-1]
        kept = last[["fan", "hotend_c", "bed_c", "shapers"]].item()
        self._resting[0] = (last["end"] / 1000, 0.0, *kept)
        self._rested_s = 0.0
        self._cursor["segment"] = 0.0
        if self._repeated and not self._programs:
            self.queue(self._repeated, loop=True)


def plan(gcode: str, modes: Modes) -> tuple[Rows, Rows, Modes]:
    """A program's moves, the trapezoid of each, and the modes that it leaves."""
    moves, after = interpret(gcode, modes)
    segments = np.zeros(len(moves), _SEGMENT)
    segments["start"] = np.vstack([modes.now["position"], moves["end"][:-1]])
    _limit_corners(moves, segments)
    _look_ahead(moves, segments)
    _set_durations(moves, segments)
    return moves, segments, after


@compiled
def _limit_corners(moves: Rows, segments: Rows) -> None:
    """The square of the highest speed at which each move can be entered, given those before it.

    `minimum_cruise_ratio` works through a second, smoothed plan at a lower acceleration, whose
    peaks cap the speeds of the real one.
    """
    reached = smoothed_reached = 0.0
    for index in range(len(moves)):
        move, segment = moves[index], segments[index]
        path = add(vector(move["end"]), vector(segment["start"]), -1.0)
        segment["length"] = math.sqrt(dot(path, path))
        segment["acceleration"] = move["acceleration"]
        if segment["length"] > 0:
            store(segment["direction"], scale(path, 1 / segment["length"]))
            if reached > 0:
                corner = _corner(moves[index - 1], segments[index - 1], move, segment)
                segment["entry"] = min(corner, reached)
                segment["smoothed_entry"] = min(segment["entry"], smoothed_reached)
        gain = 2 * move["acceleration"] * segment["length"]
        reached = segment["entry"] + gain
        smoothed_reached = segment["smoothed_entry"] + gain * (1 - move["cruise_ratio"])


@compiled
def _corner(last_move: Record, last: Record, move: Record, segment: Record) -> float:
    """Junction deviation, as a squared speed: a right angle is taken at `corner_speed`."""
    straightness = dot(vector(last.direction), vector(segment.direction))
    sine = math.sqrt(min(max((1 + straightness) / 2, 0.0), 1 - 1e-15))
    corner_speed = min(last_move.corner_speed, move.corner_speed)
    deviation = corner_speed**2 * (math.sqrt(2) - 1) * sine / (1 - sine)
    # The circle that rounds the corner may not reach past the middle of either move.
    reach = min(last.length * last.acceleration, segment.length * segment.acceleration) / 2
    centripetal = reach * sine / math.sqrt(1 - sine**2)
    extruder = EXTRUDER_CORNER_MM_S / (abs(move.filament_per_mm - last_move.filament_per_mm) + 1e-9)
    return float(min(deviation, centripetal, min(extruder, last_move.speed, move.speed) ** 2))


@compiled
def _look_ahead(moves: Rows, segments: Rows) -> None:
    """Lowers each squared speed until the printer can brake from it, and caps the peaks.

    A move in which the smoothed plan only brakes is left with a cruise of -1, for `_set_durations`.
    """
    after = smoothed_after = peak = 0.0
    braking = False
    for index in range(len(segments) - 1, -1, -1):
        move, segment = moves[index], segments[index]
        gain = 2 * segment["acceleration"] * segment["length"]
        smoothed_gain = gain * (1 - move["cruise_ratio"])
        entry = min(segment["entry"], after + gain)
        smoothed = min(segment["smoothed_entry"], smoothed_after + smoothed_gain)
        only_brakes = smoothed >= smoothed_after + smoothed_gain
        segment["cruise"] = -1.0
        if not only_brakes:
            if braking or smoothed + smoothed_gain > smoothed_after:
                peak = (smoothed + smoothed_after + smoothed_gain) / 2
            segment["cruise"] = min((entry + after + gain) / 2, move["speed"] ** 2, peak)
        segment["entry"], segment["exit"] = entry, after
        after, smoothed_after, braking = entry, smoothed, only_brakes


@compiled
def _set_durations(moves: Rows, segments: Rows) -> None:
    """Convert the squared speeds to speeds, and work out each move's duration."""
    cruise = 0.0
    for index in range(len(segments)):
        segment = segments[index]
        if segment["cruise"] < 0:
            cruise = min(cruise, math.sqrt(segment["entry"]))
        else:
            cruise = math.sqrt(segment["cruise"])
        entry = min(math.sqrt(segment["entry"]), cruise)
        leaving = min(math.sqrt(segment["exit"]), cruise)
        segment["entry"], segment["cruise"], segment["exit"] = entry, cruise, leaving
        segment["duration_s"] = moves[index]["dwell_s"]
        if segment["length"] > 0:
            lost = ((cruise - entry) ** 2 + (cruise - leaving) ** 2) / (2 * segment["acceleration"])
            segment["duration_s"] = (segment["length"] + lost) / cruise


@compiled
def _follow(
    moves: Rows, segments: Rows, cursor: np.void, tick_s: float, commands: Rows, filled: int
) -> int:
    """Fills `commands` from `filled` on, until they are full or the program ends."""
    index, elapsed = int(cursor["segment"]), cursor["elapsed_s"]
    while filled < len(commands) and index < len(segments):
        move, segment, command = moves[index], segments[index], commands[filled]
        if elapsed >= segment["duration_s"]:
            elapsed -= segment["duration_s"]
            index += 1
            continue
        acceleration, cruise = segment["acceleration"], segment["cruise"]
        speeding_s = (cruise - segment["entry"]) / acceleration
        braking_from_s = segment["duration_s"] - (cruise - segment["exit"]) / acceleration
        lag = speeding_s**2 - max(speeding_s - elapsed, 0.0) ** 2
        lag += max(elapsed - braking_from_s, 0.0) ** 2
        distance = cruise * elapsed - acceleration * lag / 2
        position = add(vector(segment["start"]), vector(segment["direction"]), distance)
        store(command["position"], scale(position, 1e-3))
        command["filament_mm_s"], command["fan"] = move["filament_mm_s"], move["fan"]
        command["hotend_c"], command["bed_c"] = move["hotend_c"], move["bed_c"]
        command["shapers"] = move["shapers"]
        elapsed += tick_s
        filled += 1
    cursor["segment"], cursor["elapsed_s"] = index, elapsed
    return filled
