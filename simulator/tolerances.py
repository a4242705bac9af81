"""A healthy printer's manufacturing errors. Lengths are in metres."""

from functools import lru_cache

import numpy as np

from firmware_protocol.arrays import Float64Array
from simulator.printer import Printer

MOTOR_POINTS = 128
RAIL_POINTS = 8192
BELT_PITCH_M = 0.002
CYCLES_PER_TURN = 50


@lru_cache(maxsize=4)
def draw_tolerances(printer: Printer) -> dict[str, Float64Array]:
    """Errors by rod, and tables by tower: over one motor cycle, or along the whole rail."""
    rng = printer.rng(b"tolerances")
    cycle = np.linspace(0, 1, MOTOR_POINTS + 1)
    rail = np.linspace(0, printer.height_mm / 1000 + printer.rod_length + 0.01, RAIL_POINTS)
    build, teeth, waviness = printer.roughness

    def waves(along: Float64Array, lengths: Float64Array, heights: Float64Array) -> Float64Array:
        """For each tower, a sum of sines with about these heights and any phase."""
        drawn = heights * rng.uniform(0.5, 1.5, (3, 1, len(lengths)))
        phases = rng.uniform(0, 2 * np.pi, drawn.shape)
        angles = 2 * np.pi * along[:, None] / lengths
        sines, cosines = drawn * np.cos(phases), drawn * np.sin(phases)
        return np.asarray(sines[:, 0] @ np.sin(angles).T + cosines[:, 0] @ np.cos(angles).T)

    motor = printer.motor_ripple * np.array([0.7, 1.0, 1.0])
    turning = np.array([BELT_PITCH_M, CYCLES_PER_TURN * printer.motor_cycle])
    lengths = np.geomspace(0.003, 0.3, 12) * rng.uniform(0.9, 1.1, 12)
    return {
        "length_error": rng.normal(0, 5e-5 * build, 6),
        "joint_error": rng.normal(0, 7e-5 * build, (6, 3)),
        "rail_points_per_m": 1 / rail[1],
        "motor_ripple": waves(cycle, 1 / np.array([1, 2, 4]), motor),
        "tooth_ripple": waves(rail, turning, teeth * np.array([3e-6, 2e-5])),
        "rail_waviness": waves(rail, lengths, 4e-5 * waviness * lengths),
    }
