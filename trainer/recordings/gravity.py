"""Checks the unit and the scale of acceleration against gravity."""

import numpy as np

from firmware_protocol.channels import ACCELERATION, UNITS, Samples
from firmware_protocol.errors import RigwatchError
from trainer.recordings.contents import FileContents
from trainer.recordings.disk_array import AnyArray
from trainer.recordings.headings import STANDARD_GRAVITY

PLAUSIBLE_G = (0.75, 1.25)
"""Allows for an uncalibrated sensor's offsets, but catches a scale that is wrong by 2×."""
_PLAUSIBLE_M_S2 = (7, 12)
_EXCERPTS, _EXCERPT_ROWS = 32, 512


def excerpts(samples: AnyArray) -> Samples:
    """A bounded number of rows from all over the array. A short array is returned whole."""
    stride = max(_EXCERPT_ROWS, len(samples) // _EXCERPTS)
    starts = range(0, len(samples), stride)
    return np.concatenate([samples[start : start + _EXCERPT_ROWS] for start in starts])


def factor_to_g(acceleration: Samples, notes: list[str]) -> float:
    """Acceleration with no unit is in g, unless gravity plainly shows otherwise."""
    rows = acceleration.astype(np.float64)
    low, median, high = np.quantile(np.linalg.norm(rows, axis=1), [0.25, 0.5, 0.75])
    steady = high - low < median / 4  # Then the magnitude is gravity and little else.
    reading = median if steady else np.linalg.norm(rows.mean(axis=0))
    if _PLAUSIBLE_M_S2[0] <= reading <= _PLAUSIBLE_M_S2[1]:
        notes.append(f"acceleration has no unit and gravity reads {reading:.1f}: taken as m/s2")
        return 1 / STANDARD_GRAVITY
    if steady and reading > _PLAUSIBLE_M_S2[1]:
        raise RigwatchError(
            f"acceleration has no unit and gravity reads {reading:,.0f}, so it is not in g; "
            "put the unit in the headings, as in 'ax (mg)' or 'ax (mm/s2)'"
        )
    return 1.0


def scale_notes(contents: FileContents) -> tuple[str, ...]:
    """A note if gravity is far from 1 g in the longest recording that has acceleration."""
    wanted = {(name, UNITS[name]) for name in ACCELERATION}
    having = [r for r in contents.recordings if wanted <= {*zip(r.channels, r.units, strict=True)}]
    if not having:
        return ()
    longest = max(having, key=lambda recording: len(recording.samples))
    axes = [longest.channels.index(name) for name in ACCELERATION]
    rows = excerpts(longest.samples)[:, axes].astype(np.float64)
    # Turning shortens the mean vector and shaking raises the magnitude, so gravity lies between.
    reading, at_most = np.linalg.norm(rows.mean(axis=0)), np.median(np.linalg.norm(rows, axis=1))
    if PLAUSIBLE_G[0] <= at_most and reading <= PLAUSIBLE_G[1]:
        return ()
    unless = "the sensor was spinning" if reading > 1 else "gravity was filtered out"
    return (
        f"gravity reads {reading:.3g} g instead of 1 g, so the acceleration's scale is wrong, "
        f"unless {unless}; check the sensor's type and range, and the file's units",
    )
