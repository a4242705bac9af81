"""Generates G-code like part of a sliced print, fast enough to make thousands for training."""

import math

import numpy as np

from simulator import patterns
from simulator.patterns import Path
from simulator.population import log_uniform
from simulator.printer import Printer

_FILAMENT_PER_MM = 0.035


def toolpath(printer: Printer, seed: int, seconds: float) -> str:
    """About `seconds` of printing. It goes to its start at full speed and waits for no heater."""
    job = _Job(printer, np.random.default_rng([seed, printer.seed, *b"toolpath"]), seconds)
    while job.left_s > 0:
        job.print_layer()
    return "".join(job.lines) + f"M204 S{printer.acceleration_mm_s2:.0f}\n"


class _Job:
    """One plate of parts with one slicer profile. Points are complex numbers, in millimetres."""

    def __init__(self, printer: Printer, rng: np.random.Generator, seconds: float) -> None:
        self._printer, self._rng, self.left_s = printer, rng, seconds
        max_speed, max_acceleration = printer.max_velocity_mm_s, printer.acceleration_mm_s2
        self._speed = log_uniform(rng, max(25, 0.12 * max_speed), 0.8 * max_speed)
        self._travel_speed = rng.uniform(max(self._speed, 0.5 * max_speed), max_speed)
        self._acceleration = max_acceleration * min(1, log_uniform(rng, 0.25, 1.6))
        self._accelerations_vary = rng.random() < 0.75
        self._retraction = rng.uniform(*((0.3, 1.2) if printer.direct_drive else (2, 6.5)))
        self._hop = rng.uniform(0.2, 0.8) if rng.random() < 0.45 else 0.0
        self._layer = rng.uniform(0.1, 0.3)
        self._chord = log_uniform(rng, 0.5, 3)
        self._infill = str(rng.choice(patterns.INFILLS))
        self._spacing = log_uniform(rng, 1.2, 8)
        self._fan = rng.choice([0, 255, int(rng.integers(60, 255))], p=[0.2, 0.45, 0.35])
        self._vase = rng.random() < 0.14
        self._parts = self._arrange()
        self._at = 0j
        self._z = 0.2 + 0.9 * printer.height_mm * rng.random() ** 2.5
        self._heading = rng.choice([math.pi / 4, 0, rng.uniform(0, math.pi)], p=[0.6, 0.15, 0.25])
        self._skipped = int(rng.integers(4))
        self.lines = [
            f"G21\nG90\nM83\nM104 S{rng.integers(195, 255)}\nM140 S{rng.integers(50, 100)}\n"
            f"M106 S{self._fan}\nG1 Z{self._z:.3f} F{60 * max_speed:.0f}\n"
        ]

    def _arrange(self) -> list[tuple[complex, Path]]:
        """Each part's centre, and its outline about that centre."""
        rng, bed = self._rng, self._printer.bed_radius_mm - 1
        count = 1 if self._vase or rng.random() < 0.55 else int(rng.integers(2, 7))
        parts = []
        for _ in range(count):
            radius = log_uniform(rng, 15 if self._vase else 3, bed / math.sqrt(count))
            if count == 1 and rng.random() < 0.15:
                radius = bed * rng.uniform(0.8, 1)
            away = (bed - radius) * rng.random() ** (0.5 if count > 1 else 2)
            centre = away * np.exp(1j * rng.uniform(0, math.tau))
            parts.append((complex(centre), patterns.outline(rng, radius, self._chord)))
        return parts

    def print_layer(self) -> None:
        rng = self._rng
        if self._vase:
            centre, outline = self._parts[0]
            self._extrude(centre + outline, 0.6, 0.6, climb=self._layer)
            return
        solid = rng.random() < 0.3
        for centre, outline in self._parts:
            # The G-code starts in mid-layer, at a random one of its features.
            for feature in ("walls", "outer wall", "gaps", "infill")[self._skipped :]:
                if self.left_s > 0:
                    self._print_feature(feature, centre, outline, solid)
            self._skipped = 0
        self._heading += math.pi / 2
        self._z = min(self._z + self._layer, self._printer.height_mm - 1)
        self.lines.append(f"G1 Z{self._z:.3f} F{60 * self._travel_speed:.0f}\n")
        if rng.random() < 0.15:
            self.lines.append(f"M106 S{rng.choice([0, self._fan, 255])}\n")

    def _print_feature(self, feature: str, centre: complex, outline: Path, solid: bool) -> None:
        rng = self._rng
        match feature:
            case "walls":
                self._extrude(centre + patterns.concentric(outline, 0.45, 2), 0.8, 0.8)
            case "outer wall":
                self._extrude(centre + outline, 0.5, 0.45)
            case "gaps":
                for _ in range(rng.choice([0, 0, 1, 3])):
                    self._extrude(centre + patterns.zigzag(rng, outline), rng.uniform(0.3, 1), 0.8)
            case _:
                kind, spacing = ("rectilinear", 0.45) if solid else (self._infill, self._spacing)
                for path in patterns.infill(kind, outline, spacing, self._heading, self._chord):
                    self._extrude(centre + path, 0.75 if solid else 1.0, 1.0)

    def _extrude(
        self, path: Path, speed_factor: float, acceleration_factor: float, climb: float = 0.0
    ) -> None:
        """Print a path, cut short after 15 to 60 s or when the job's time runs out."""
        if len(path) < 2 or self.left_s <= 0:
            return
        speed = max(speed_factor * self._speed, 12)
        acceleration = max(self._acceleration * acceleration_factor**self._accelerations_vary, 300)
        times = _times(path, speed, acceleration)
        count = min(
            int(np.searchsorted(times, min(self.left_s, self._rng.uniform(15, 60)))) + 1, len(times)
        )
        path = path[: count + 1]
        self._travel(complex(path[0]))
        lengths = np.abs(np.diff(path))
        columns, line = (
            [path.real[1:], path.imag[1:], _FILAMENT_PER_MM * lengths],
            "G1 X%.3f Y%.3f E%.5f",
        )
        if climb and self._z + climb < self._printer.height_mm - 1:
            columns.append(self._z + climb * np.cumsum(lengths) / lengths.sum())
            line, self._z = line + " Z%.3f", self._z + climb
        self.lines.append(f"M204 S{acceleration:.0f}\nG1 F{60 * speed:.0f}\n")
        self.lines.append((line + "\n") * count % tuple(np.column_stack(columns).ravel().tolist()))
        self._at = complex(path[-1])
        self.left_s -= times[count - 1]

    def _travel(self, to: complex) -> None:
        distance, speed = abs(to - self._at), self._travel_speed
        if distance < 1e-6:
            return
        move = f"G1 X{to.real:.3f} Y{to.imag:.3f} F{60 * speed:.0f}\n"
        self.left_s -= (
            distance / speed
            + min(speed, math.sqrt(distance * self._acceleration)) / self._acceleration
        )
        if distance > 2:
            if self._hop:
                move = f"G1 Z{self._z + self._hop:.3f} F{60 * speed:.0f}\n{move}G1 Z{self._z:.3f}\n"
            move = f"G1 E-{self._retraction:.2f} F2400\n{move}G1 E{self._retraction:.2f} F2400\n"
            self.left_s -= self._retraction / 20 + 2 * math.sqrt(self._hop / self._acceleration)
        self.lines.append(f"M204 S{self._acceleration:.0f}\n{move}")


def _times(path: Path, speed: float, acceleration: float) -> np.ndarray:
    """Roughly when each point after the first is reached, erring on the early side."""
    steps = np.diff(path)
    lengths = np.abs(steps) + 1e-9
    turns = np.abs(np.angle(steps * np.roll(steps, 1).conj())) + 1e-6
    # Corners are limited by junction deviation at 7 mm/s, and by centripetal acceleration.
    corners = np.minimum(13 / turns, np.sqrt(acceleration * lengths / turns)).clip(max=speed)
    squares = (corners**2 + np.roll(corners, -1) ** 2) / 2
    peaks = np.sqrt(squares + acceleration * lengths).clip(max=speed)
    return np.cumsum(lengths / peaks + (peaks - np.sqrt(squares)) ** 2 / (acceleration * peaks))
