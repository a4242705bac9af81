"""An ADXL345 as Klipper reads it: three channels in mm/s² at about 3,200 Hz, with their times."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from firmware_protocol.arrays import Float64Array
from simulator.compiled import GRAVITY, TICKS_PER_S
from simulator.day import Day
from simulator.printer import Printer
from simulator.sensing import to_sensor_axes
from simulator.simulation import BLOCK_TICKS, PrinterRun

RATE_HZ = 3200
CSV_HEADER = b"#time,accel_x,accel_y,accel_z\n"
STEP_MM_S2 = 2 * 1000 * GRAVITY * np.array([0.003774, 0.003774, 0.003906])
"""Two of Klipper's counts, since the chip's lowest bit is always zero at this rate."""
MAX_STEPS = 2048
NOISE_G_PER_ROOT_HZ = np.array([290e-6, 290e-6, 430e-6])
_TICKS_BEHIND = 3


class AccelerometerSimulation(PrinterRun):
    """Like `Simulation`, but an ADXL345 has the BWT901's position, angle and clock error."""

    def __init__(
        self,
        printer: Printer,
        day: Day,
        gcode: str = "",
        *,
        faults: Mapping[str, float] | None = None,
        loop: bool = False,
        speed_factor: float = 1.0,
    ) -> None:
        super().__init__(printer, day, faults or {}, speed_factor)
        build = printer.rng(b"accelerometer")
        self._gain = (
            1000 * (np.eye(3) + build.normal(0, 0.015, (3, 3))) @ to_sensor_axes(printer, day)
        )
        self._bias = 1000 * GRAVITY * build.normal(0, (0.035, 0.035, 0.06))
        density = 1000 * GRAVITY * NOISE_G_PER_ROOT_HZ * printer.noise_factors[0]
        self._noise = density * np.sqrt(RATE_HZ / 2)
        self._samples = 0
        self._recent = self._settle()[2]["specific_force"][-_TICKS_BEHIND - 1 :]
        self._start(day, gcode, loop)

    @property
    def period_s(self) -> float:
        """The true time between samples, with the error of the chip's clock."""
        return self._tick_s * TICKS_PER_S / RATE_HZ

    def read(self, samples: int) -> Float64Array:
        """The next rows of time, x, y and z, the same however the reads are split."""
        rows = np.empty((samples, 4))
        for start in range(0, samples, BLOCK_TICKS):
            block = rows[start : start + BLOCK_TICKS]
            numbers = self._samples + np.arange(len(block))
            self._samples += len(block)
            sensed = (self._gain * self._specific_force(numbers)[:, None]).sum(axis=2) + self._bias
            sensed += self._noise * self._sensor_rng.standard_normal(sensed.shape)
            block[:, 0] = numbers * self.period_s
            block[:, 1:] = STEP_MM_S2 * np.rint(sensed / STEP_MM_S2).clip(-MAX_STEPS, MAX_STEPS - 1)
        return rows

    def _specific_force(self, numbers: NDArray[np.integer]) -> Float64Array:
        """The specific force at these samples, by cubic interpolation of the four nearest ticks."""
        ticks, remainder = np.divmod(numbers * TICKS_PER_S, RATE_HZ)
        first, more = self._ticks - len(self._recent), int(ticks[-1]) + _TICKS_BEHIND - self._ticks
        known = np.vstack([self._recent, self._move(more)[2]["specific_force"]])
        self._ticks += more
        self._recent = known[-_TICKS_BEHIND - 1 :]
        a, b, c, d = (known[ticks.astype(int) - first + offset] for offset in (-1, 0, 1, 2))
        x = remainder[:, None] / RATE_HZ
        outer = x * (x - 1) * ((x + 1) * d - (x - 2) * a) / 6
        return np.asarray(outer + (x + 1) * (x - 2) * ((x - 1) * b - x * c) / 2)


def encode_csv(rows: Float64Array) -> bytes:
    """Lines as Klipper's ACCELEROMETER_MEASURE writes them under `CSV_HEADER`."""
    return b"%.6f,%.6f,%.6f,%.6f\n" * len(rows) % tuple((rows + 0.0).ravel().tolist())
