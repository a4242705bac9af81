"""Picks a diverse sample of stretches, so that rare states survive among many similar ones."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge.pipeline.windows import whole_windows
from firmware_protocol.channels import ANGLE, MAGNETIC, Samples

_FRAME = 32
_BANDS = 4
_MOST_FRAMES = 256


def summarise(samples: Samples, channels: Sequence[str]) -> NDArray[np.float32]:
    """Features to compare stretches by: the log power of each channel in a few bands.

    The angles and the magnetic field are left out, because they vary mostly from day to day.
    """
    kept = [n for n, name in enumerate(channels) if name not in ANGLE + MAGNETIC]
    frames = whole_windows(samples, _FRAME)
    frames = frames[:: 1 + len(frames) // _MOST_FRAMES][:, :, kept or slice(None)]
    power = (np.abs(np.fft.rfft(frames, axis=1)[:, 1:]) ** 2).sum(0) / max(1, len(frames))
    bands = power.reshape(_BANDS, -1, power.shape[1]).mean(1)
    return np.asarray(np.log(bands + 1e-6).ravel(), np.float32)


def pick_diverse(summaries: ArrayLike, count: int) -> list[int]:
    """Pick up to `count` indexes by farthest-point sampling, starting nearest the median."""
    points = np.nan_to_num(np.asarray(summaries, np.float32))
    if len(points) == 0 or count <= 0:
        return []
    picked = [int(np.square(points - np.median(points, axis=0)).sum(1).argmin())]
    distance = np.full(len(points), np.inf)
    while len(picked) < min(count, len(points)):
        distance = np.minimum(distance, np.square(points - points[picked[-1]]).sum(1))
        distance[picked[-1]] = -1
        picked.append(int(distance.argmax()))
    return picked
