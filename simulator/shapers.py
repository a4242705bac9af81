"""Input shaping as Klipper does it: X and Y each become a weighted sum of delayed copies."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from firmware_protocol.arrays import Float64Array
from firmware_protocol.errors import RigwatchError
from simulator.compiled import Rows, compiled

SHAPER_TYPES = ("zv", "mzv", "zvd", "ei", "2hump_ei", "3hump_ei")
LOWEST_HZ = 10.0
LEAD_TICKS, TRAIL_TICKS = 100, 130
"""The impulses are centred on the command, so the longest shaper looks this far ahead and
behind."""
_TOLERATED_VIBRATION = 0.05


@dataclass(frozen=True)
class Shaper:
    """One axis's shaper. A frequency of zero means no shaping."""

    kind: str = "mzv"
    hz: float = 0.0
    damping_ratio: float = 0.1

    def __post_init__(self) -> None:
        if self.kind not in SHAPER_TYPES:
            raise RigwatchError(
                f"{self.kind!r} is not a type of shaper; use {', '.join(SHAPER_TYPES)}"
            )
        if self.hz != 0 and not LOWEST_HZ <= self.hz < math.inf:
            raise RigwatchError(
                f"a shaper at {self.hz:g} Hz is not simulated; use 0, or {LOWEST_HZ:g} and more"
            )
        if not 0 <= self.damping_ratio <= 0.3:
            raise RigwatchError(f"the damping ratio is {self.damping_ratio:g}; use 0 to 0.3")

    def impulses(self) -> tuple[Float64Array, Float64Array]:
        """Weights that sum to one, and delays in seconds whose weighted mean is zero."""
        if not self.hz:
            return np.ones(1), np.zeros(1)
        undamped = np.array(_undamped_weights(self.kind))
        periods = np.arange(len(undamped)) * (0.375 if self.kind == "mzv" else 0.5)
        damped_ratio = math.sqrt(1 - self.damping_ratio**2)
        weights = undamped * np.exp(-math.tau * self.damping_ratio * periods / damped_ratio)
        weights /= weights.sum()
        delays = periods / (self.hz * damped_ratio)
        return weights, delays - weights @ delays


Shapers = tuple[Shaper, Shaper]


def _undamped_weights(kind: str) -> tuple[float, ...]:
    v = _TOLERATED_VIBRATION
    match kind:
        case "zv":
            return 1, 1
        case "mzv":
            return 1, math.sqrt(2), 1
        case "zvd":
            return 1, 2, 1
        case "ei":
            return 1 + v, 2 * (1 - v), 1 + v
        case "2hump_ei":
            x = (v * v * (math.sqrt(1 - v * v) + 1)) ** (1 / 3)
            outer = (3 * x * x + 2 * x + 3 * v * v) / (16 * x)
            return outer, 0.5 - outer, 0.5 - outer, outer
    outer = (1 + 3 * v + 2 * math.sqrt(2 * v * (v + 1))) / 16
    inner = (1 - v) / 4
    return outer, inner, 1 - 2 * (outer + inner), inner, outer


@lru_cache(maxsize=64)
def taps(shaper: Shaper, tick_s: float) -> tuple[Float64Array, Float64Array]:
    """The impulses as weights on whole ticks, and how many ticks ago each applies."""
    weights, delays = shaper.impulses()
    ticks, part = np.divmod(delays / tick_s, 1)
    shared = np.concatenate([weights * (1 - part), weights * part])
    return shared[shared > 0], np.concatenate([ticks, ticks + 1])[shared > 0]


@compiled
def shape(
    unshaped: Rows, first: int, axis: int, weights: Float64Array, ago: Float64Array, shaped: Rows
) -> None:
    """Sets one axis of `shaped`, whose first row is row `first` of `unshaped`."""
    for tick in range(len(shaped)):
        here = unshaped[first + tick]["position"][axis]
        offset = 0.0
        for tap in range(len(weights)):
            offset += weights[tap] * (
                unshaped[first + tick - int(ago[tap])]["position"][axis] - here
            )
        shaped[tick]["position"][axis] = here + offset
