"""What a file holds, whatever its format."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from firmware_protocol.channels import Samples
from trainer.recordings.disk_array import DiskView, blocks

MAX_CHANNELS = 256
MAX_SENSORS = 64
SLOWEST_HZ, FASTEST_HZ = 0.01, 1e6


class Label(NamedTuple):
    """The samples from `start` up to but not including `stop` were in this state."""

    start: int
    stop: int
    state: str


@dataclass(frozen=True, eq=False)
class Recording:
    """An unbroken run of samples."""

    id: str
    samples: Samples | DiskView
    """(samples, channels). From `stream_file` they stay on disk, and a slice reads them."""
    channels: tuple[str, ...]
    units: tuple[str, ...]
    rate_hz: float | None
    labels: tuple[Label, ...] = ()
    """Counted from the first of `samples`."""
    start: int = 0
    """The first sample's index. A recording with deleted parts is exported in pieces."""

    @classmethod
    def of(
        cls,
        samples: Samples | DiskView,
        channels: Sequence[str],
        units: Sequence[str],
        rate_hz: float | None,
        labels: Sequence[Label] = (),
    ) -> "Recording":
        """A recording whose id is the hash of its content."""
        name = content_id(samples, channels, units)
        return cls(name, samples, tuple(channels), tuple(units), rate_hz, tuple(labels))

    def blocks(self, size: int | None = None) -> Iterator[tuple[int, Samples]]:
        """The samples, at most `size` at a time, each block with its starting index."""
        return blocks(self.samples, size)


@dataclass(frozen=True, eq=False)
class FileContents:
    """One sensor's part of a file.

    `channels`, `units` and `rate_hz` are those of the first recording. The other recordings have
    the same, except in rigwatch's own exports.
    """

    format: str
    recordings: tuple[Recording, ...]
    notes: tuple[str, ...] = ()
    """What was dropped, converted or assumed, in words for the owner."""
    sensor: str | None = None
    sensors: tuple[str, ...] = ()
    """All the sensors that the file names, including this one."""
    sensor_column: str | None = None
    """The heading over the sensors' names, in a table."""

    @property
    def channels(self) -> tuple[str, ...]:
        return self.recordings[0].channels

    @property
    def units(self) -> tuple[str, ...]:
        return self.recordings[0].units

    @property
    def rate_hz(self) -> float | None:
        return self.recordings[0].rate_hz


def at_rate(recordings: Sequence[Recording], rate_hz: float | None) -> tuple[Recording, ...]:
    return tuple(replace(recording, rate_hz=rate_hz) for recording in recordings)


def content_id(samples: Samples | DiskView, channels: Sequence[str], units: Sequence[str]) -> str:
    """A hash of the samples, channels and units. It does not depend on the file's format."""
    digest = hashlib.sha256(json.dumps([list(channels), list(units)]).encode())
    for _, block in blocks(samples):
        digest.update(np.ascontiguousarray(block, "<f4").reshape(-1).data)
    return digest.hexdigest()[:32]


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
