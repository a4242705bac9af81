"""Cuts samples into windows, selects their channels and resamples them for the detector."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from firmware_protocol.baseline import DETECTOR_RATE_HZ, DETECTOR_WINDOW
from firmware_protocol.channels import ACCELERATION, INERTIAL, Samples

MAX_READING = 1e4
"""A reading this large, in g or in °/s, is beyond the range of any inertial sensor."""
_KERNEL_SHARE = 0.2
"""The half-width of the resampling kernel, as a fraction of the detector's sample period. It gives
about the same bandwidth as the BWT901's 188 Hz."""


class Windower:
    """Cuts arriving samples into windows. `length` may change between calls, losing no sample."""

    def __init__(self, length: int, start: int) -> None:
        self.length = length
        self._start = start
        self._held: list[Samples] = []
        self._count = 0

    @property
    def wanted(self) -> int:
        """The number of samples still needed to complete the next window."""
        return max(1, self.length - self._count)

    @property
    def held(self) -> list[Samples]:
        """The samples that are not yet part of a window."""
        return self._held

    def cut(self, samples: Samples) -> tuple[int, Samples] | None:
        """Add samples, and return the windows that they complete, or None if there are none.

        The result is the first window's start and an array of (windows, samples, channels).
        """
        self._count += len(samples)
        if self._count < self.length:
            self._held.append(samples.copy())
            return None
        if self._held:
            samples = np.concatenate([*self._held, samples])
        self._count %= self.length
        used = len(samples) - self._count
        self._held = [samples[used:].copy()] if self._count else []
        start, self._start = self._start, self._start + used
        return start, samples[:used].reshape(-1, self.length, samples.shape[1])


def columns(wanted: Sequence[str], channels: Sequence[str]) -> list[int] | None:
    """Where each wanted channel is, or None if one is missing.

    A model trained on unnamed channels calls them ch0, ch1 and so on, and takes the first ones.
    """
    if set(wanted) <= set(channels):
        return [channels.index(name) for name in wanted]
    places = range(min(len(wanted), len(channels)))
    return list(places) if list(wanted) == [f"ch{place}" for place in places] else None


def inertial_columns(channels: Sequence[str]) -> list[int]:
    """Where the six inertial channels are, or the accelerometer's three if there is no gyro."""
    return columns(INERTIAL, channels) or columns(ACCELERATION, channels) or []


def inertial(samples: Samples, places: list[int]) -> Samples:
    """Take the six inertial channels from these columns of the last axis.

    A missing gyro reads zero, and readings that are not numbers or are too large are made finite.
    """
    taken = samples.take(places, axis=-1)
    if not np.abs(taken).max(initial=0) < MAX_READING:
        taken = np.nan_to_num(taken).clip(-MAX_READING, MAX_READING)
    if len(places) == len(INERTIAL):
        return taken
    return np.concatenate([taken, np.zeros_like(taken)], axis=-1)


def whole_windows(samples: Samples, length: int) -> Samples:
    """Cut samples into (windows, samples, channels), dropping an incomplete last window."""
    count = len(samples) // length
    return samples[: count * length].reshape(count, length, samples.shape[1])


def detector_length(rate_hz: float) -> int:
    """The samples at this rate that last as long as one of the detector's windows."""
    return round(DETECTOR_WINDOW * rate_hz / DETECTOR_RATE_HZ)


def for_detector(windows: NDArray[np.floating]) -> Samples:
    """Resample (windows, samples, channels) to the detector's (windows, channels, samples)."""
    transposed = windows.transpose(0, 2, 1)
    if windows.shape[1] != DETECTOR_WINDOW:
        transposed = transposed @ _resampling(windows.shape[1])
    return np.ascontiguousarray(transposed, np.float32)


@lru_cache(maxsize=4)
def _resampling(length: int) -> Samples:
    """The resampling matrix. It lets vibration above 50 Hz alias, as the BWT901 does.

    Filtering that vibration out would lose what it shows about faults.
    """
    step = length / DETECTOR_WINDOW
    places = np.arange(DETECTOR_WINDOW) * step + int(step / 2)
    distances = np.abs(np.arange(length)[:, None] - places)
    weights = np.maximum(1 - distances / max(1, _KERNEL_SHARE * step), 0)
    return np.asarray(weights / weights.sum(0), np.float32)
