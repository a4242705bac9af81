"""The sensor's twelve channels: names, units and the size of one count."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int16]
"""(samples, channels), as the sensor sent them."""

Samples = NDArray[np.float32]
"""(samples, channels), in the channels' units."""

ACCELERATION = ("ax", "ay", "az")
ANGULAR_VELOCITY = ("wx", "wy", "wz")
ANGLE = ("roll", "pitch", "yaw")
MAGNETIC = ("mx", "my", "mz")
INERTIAL = ACCELERATION + ANGULAR_VELOCITY
CHANNELS = INERTIAL + ANGLE + MAGNETIC

UNITS = {
    **dict.fromkeys(ACCELERATION, "g"),
    **dict.fromkeys(ANGULAR_VELOCITY, "deg/s"),
    **dict.fromkeys(ANGLE, "deg"),
    # The magnetometer's scale differs from one sensor to the next, so its values stay raw counts.
    **dict.fromkeys(MAGNETIC, "count"),
}

# Each scale times any 16-bit count is exact in float32, so converting to units loses nothing.
SCALES = {
    **dict.fromkeys(ACCELERATION, 16 / 32768),
    **dict.fromkeys(ANGULAR_VELOCITY, 2000 / 32768),
    **dict.fromkeys(ANGLE, 180 / 32768),
    **dict.fromkeys(MAGNETIC, 1.0),
}

MM_S2_PER_G = 9806.65

RATE_TOLERANCE = 0.05
"""Two sample rates within this fraction of each other count as the same rate."""


def to_units(counts: Counts, channels: Sequence[str] = CHANNELS) -> Samples:
    samples = counts.astype(np.float32)
    samples *= _scales(tuple(channels))
    return samples


@cache
def _scales(channels: tuple[str, ...]) -> Samples:
    return np.array([SCALES[name] for name in channels], dtype=np.float32)


def same_rate(a_hz: float, b_hz: float) -> bool:
    return abs(a_hz - b_hz) <= RATE_TOLERANCE * max(a_hz, b_hz)
