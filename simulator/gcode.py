"""G-code to straight moves, in millimetres. Commands that do not move the printer are skipped."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from firmware_protocol.arrays import Float64Array
from firmware_protocol.errors import RigwatchError
from simulator import moves
from simulator.compiled import Record, Rows, record
from simulator.printer import Printer
from simulator.shapers import Shapers

MAX_MOVES = 5_000_000
ARC_SEGMENT_MM = 1.0
HOMING_MM_S, SECOND_HOMING_MM_S, HOMING_BACKOFF_MM = 60.0, 20.0, 5.0
SHAPER_CHANGE_S = 0.25
"""On a change of shaper, Klipper stops for this long while the old shaper's motion ends."""
ROOM_C, HOTEND_C_PER_S, BED_C_PER_S = 22.0, 3.0, 0.6

PAPER_MOTION = (
    """\
; One test motion, repeated: a circle of 75 mm radius, low over the bed
G90
G1 X75 Y0 Z20 F6000
G1 F3600
"""
    + 20 * "G3 X75 Y0 I-75 J0\n"
)

_MAX_CHORDS = 2000
_PARAMETER = re.compile(r"(\w+)=(\S*)")
_SAVED = ("relative", "relative_filament", "origin", "speed", "speed_override")

Point = tuple[float, float, float]
Words = dict[str, float]


@dataclass(frozen=True)
class Modes:
    """What the firmware remembers from one program to the next."""

    now: Record
    saved: Record
    shapers: tuple[Shapers, ...]
    """Every shaper setting used so far. Moves refer to them by their index here."""

    @classmethod
    def at_start(cls, printer: Printer, speed_factor: float = 1.0) -> "Modes":
        now = record(
            position=printer.home_mm,
            origin=np.zeros(3),
            reach=printer.reach_mm,
            bed_radius=printer.bed_radius_mm,
            height=printer.height_mm,
            max_velocity=printer.max_velocity_mm_s,
            acceleration=printer.acceleration_mm_s2,
            corner_speed=printer.corner_speed_mm_s,
            cruise_ratio=printer.minimum_cruise_ratio,
            unit_mm=1.0,
            speed=25.0,
            speed_factor=speed_factor,
            speed_override=speed_factor,
            hotend_reached_c=ROOM_C,
            bed_reached_c=ROOM_C,
            **dict.fromkeys(("filament", "relative", "relative_filament", "moves"), 0.0),
            **dict.fromkeys(("fan", "hotend_c", "bed_c", "shapers"), 0.0),
        )
        return cls(now, now, (printer.shapers,))


def interpret(gcode: str, modes: Modes) -> tuple[Rows, Modes]:
    """The moves of a program that starts in `modes`, and the modes that it leaves."""
    text = gcode.encode().upper()
    machine = _Machine(modes, min(text.count(b"\n"), MAX_MOVES))
    end = 0
    while end < len(text):
        status, start, end = moves.run(
            np.frombuffer(text, np.uint8), end, machine.modes, machine.words, machine.moves
        )
        try:
            machine.make_room()
            if status == moves.OTHER:
                machine.execute(text[start:end].decode().partition(";")[0])
            machine.check(status)
        except RigwatchError as error:
            raise RigwatchError(f"G-code line {len(text[:end].splitlines())}: {error}") from None
    machine.stop(0.0)
    played = machine.moves[: int(machine.modes["moves"])]
    return played, Modes(machine.modes, machine.saved, tuple(machine.shapers))


class _Machine:
    def __init__(self, modes: Modes, lines: int) -> None:
        self.modes, self.saved, self.shapers = modes.now.copy(), modes.saved, list(modes.shapers)
        self.modes["moves"] = 0
        self.moves = np.zeros(lines + 2 * _MAX_CHORDS, moves.MOVE)
        self.words = np.empty(26)

    def make_room(self) -> None:
        """Grow `moves` so that it can hold whatever the next line adds."""
        if self.modes["moves"] > MAX_MOVES:
            raise RigwatchError(f"more than {MAX_MOVES:,} moves; split the file")
        if self.modes["moves"] + _MAX_CHORDS >= len(self.moves):
            self.moves = np.concatenate([self.moves, np.zeros(len(self.moves), moves.MOVE)])

    def check(self, status: int) -> None:
        modes = self.modes
        if status == moves.OUT_OF_REACH:
            x, y, z = modes["position"]
            raise RigwatchError(
                f"X{x:g} Y{y:g} Z{z:g} is out of the simulated printer's reach; slice for a round "
                f"bed of radius {modes['bed_radius']:g} mm centred on X0 Y0, "
                f"{modes['height']:g} mm high"
            )
        if status == moves.BAD_FEED_RATE:
            _positive(self.words[moves.F], "feed rate")
        if status == moves.BAD_ACCELERATION:
            _positive(np.nanmin(self.words[[moves.S, moves.P, moves.T]]), "acceleration")

    def execute(self, line: str) -> None:
        words = {
            chr(65 + i): value
            for i, value in enumerate(self.words.tolist())
            if not math.isnan(value)
        }
        if "M" in words:
            self._setting(words["M"], words)
        elif "G" in words:
            self._other_g(words["G"], words)
        else:
            self._extended(line.split()[0], dict(_PARAMETER.findall(line)))

    def stop(self, seconds: float) -> None:
        if not 0 <= seconds < 1e9:
            raise RigwatchError(f"a wait of {seconds:g} s is impossible; correct it")
        moves.stop(self.modes, seconds, 0.0, self.moves)

    def _other_g(self, code: float, words: Words) -> None:
        modes = self.modes
        match code:
            case 2 | 3:
                _positive(words.get("F", 1.0), "feed rate")
                start = tuple(modes["position"].tolist())
                end, speed, filament = moves.take_move(modes, self.words)
                ends = _arc(start, end, words, code == 2, modes["unit_mm"])
                if length := math.dist(start, ends[0]) * len(ends):
                    self.check(moves.lines(modes, ends, speed, filament / length, self.moves))
            case 4:
                self.stop(words.get("S", words.get("P", 0.0) / 1000))
            case 18 | 19:
                raise RigwatchError("only arcs in the XY plane (G17) are simulated; use G1 moves")
            case 20 | 21:
                modes["unit_mm"] = 25.4 if code == 20 else 1.0
            case 28:
                self._home()
            case 90 | 91:
                modes["relative"] = code == 91
            case 92:
                if "E" in words:
                    modes["filament"] = words["E"] * modes["unit_mm"]
                for axis, name in enumerate("XYZ"):
                    if name in words:
                        at = modes["position"][axis]
                        modes["origin"][axis] = at - words[name] * modes["unit_mm"]

    def _home(self) -> None:
        modes = self.modes
        modes["origin"] = 0.0
        self.stop(0.0)
        for below, speed in (
            (0.0, HOMING_MM_S),
            (HOMING_BACKOFF_MM, HOMING_MM_S),
            (0.0, SECOND_HOMING_MM_S),
        ):
            moves.line(modes, (0.0, 0.0, modes["height"] - below), speed, 0.0, self.moves)
        self.stop(0.0)

    def _setting(self, code: float, words: Words) -> None:
        modes = self.modes
        value = words.get("S", words.get("R", 0.0))
        match code:
            case 82 | 83:
                modes["relative_filament"] = code == 83
            case 104 | 109:
                self._heat("hotend", min(value, 400.0), HOTEND_C_PER_S, wait=code == 109)
            case 140 | 190:
                self._heat("bed", min(value, 150.0), BED_C_PER_S, wait=code == 190)
            case 106:
                modes["fan"] = min(max(words.get("S", 255.0) / 255, 0.0), 1.0)
            case 107:
                modes["fan"] = 0.0
            case 220 if "S" in words:
                share = _positive(value, "speed override") / 100
                modes["speed_override"] = share * modes["speed_factor"]
            case 400:
                self.stop(0.0)

    def _heat(self, heater: str, target_c: float, c_per_s: float, wait: bool) -> None:
        self.modes[f"{heater}_c"] = max(target_c, 0.0)
        rise = target_c - self.modes[f"{heater}_reached_c"]
        if wait:
            self.stop(max(0.0, rise) / c_per_s)
        if wait or rise < 0:
            self.modes[f"{heater}_reached_c"] = max(target_c, ROOM_C)

    def _extended(self, name: str, given: dict[str, str]) -> None:
        """Run one of Klipper's extended commands, which have a name and not a G or M code."""
        match name:
            case "SET_VELOCITY_LIMIT":
                self._set_limits(given)
            case "SET_INPUT_SHAPER" if given:
                self._set_shapers(given)
            case "SAVE_GCODE_STATE":
                self.saved = self.modes.copy()
            case "RESTORE_GCODE_STATE":
                for field in _SAVED:
                    self.modes[field] = self.saved[field]

    def _set_limits(self, given: dict[str, str]) -> None:
        modes = self.modes
        acceleration = _positive(_number(given, "ACCEL", modes["acceleration"]), "acceleration")
        modes["acceleration"] = min(acceleration, moves.MAX_ACCELERATION_MM_S2)
        velocity = _number(given, "VELOCITY", modes["max_velocity"])
        modes["max_velocity"] = _positive(velocity, "velocity")
        modes["corner_speed"] = _number(given, "SQUARE_CORNER_VELOCITY", modes["corner_speed"])
        modes["cruise_ratio"] = _number(given, "MINIMUM_CRUISE_RATIO", modes["cruise_ratio"])
        if modes["cruise_ratio"] >= 1:
            raise RigwatchError("MINIMUM_CRUISE_RATIO must be below 1")

    def _set_shapers(self, given: dict[str, str]) -> None:
        x, y = (
            replace(
                old,
                kind=given.get("SHAPER_TYPE", given.get(f"SHAPER_TYPE_{axis}", old.kind)).lower(),
                hz=_number(given, f"SHAPER_FREQ_{axis}", old.hz),
                damping_ratio=_number(given, f"DAMPING_RATIO_{axis}", old.damping_ratio),
            )
            for axis, old in zip("XY", self.shapers[int(self.modes["shapers"])], strict=True)
        )
        if (x, y) not in self.shapers:
            self.shapers.append((x, y))
        self.stop(SHAPER_CHANGE_S / 2)
        self.modes["shapers"] = self.shapers.index((x, y))
        self.stop(SHAPER_CHANGE_S / 2)


def _number(given: dict[str, str], name: str, otherwise: float) -> float:
    try:
        value = float(given.get(name, otherwise))
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e9:
        raise RigwatchError(f"{name} is {given[name]!r}; it must be a number, and not negative")
    return value


def _positive(value: float, what: str) -> float:
    if not moves.SMALLEST_SETTING <= value < math.inf:
        raise RigwatchError(f"the {what} is {value:g}; it must be above zero")
    return value


def _arc(start: Point, end: Point, words: Words, clockwise: bool, unit_mm: float) -> Float64Array:
    """The chords that a firmware would cut an arc or a helix into."""
    first, last = complex(*start[:2]), complex(*end[:2])
    if "R" in words and first != last:
        radius, chord = words["R"] * unit_mm, last - first
        rise = math.sqrt(max(0.0, radius * radius - abs(chord) * abs(chord) / 4))
        side = -1j if clockwise == (radius > 0) else 1j
        centre = (first + last) / 2 + side * rise * chord / abs(chord)
    else:
        centre = first + complex(words.get("I", 0.0), words.get("J", 0.0)) * unit_mm
    radius = abs(first - centre)
    if not 0 < radius < 1e6:
        raise RigwatchError("the arc has no usable centre; give I and J, or R")
    turn = float(np.angle((last - centre) / (first - centre)))
    sweep = (-turn if clockwise else turn) % math.tau
    if abs(last - first) < 1e-6:
        sweep = math.tau
    # No arc within reach is longer than the bed's rim; a longer one is refused at its first chords.
    chords = int(min(max(radius * sweep / ARC_SEGMENT_MM, 1), _MAX_CHORDS - 1))
    parts = np.arange(1, chords) / chords
    flat = centre + (first - centre) * np.exp(1j * (-sweep if clockwise else sweep) * parts)
    heights = start[2] + (end[2] - start[2]) * parts
    return np.vstack([np.column_stack([flat.real, flat.imag, heights]), end])
