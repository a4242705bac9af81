"""Finds the column that says which sensor a row is from, whatever its heading.

Such a column alternates between a few values. By contrast, a state or a setting stays the same for
many rows, and a measurement takes many values.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from firmware_protocol.channels import ANGLE, CHANNELS, Samples
from firmware_protocol.errors import RigwatchError
from trainer.recordings.cells import is_missing, is_number, normalise
from trainer.recordings.contents import MAX_SENSORS
from trainer.recordings.table import distinct

MAX_NUMBERED = 8
"""A column with more distinct whole numbers than this is a counter or a measurement."""
_MIN_SWITCHES_PER_NAME = 3
_LONGEST_BURST_ROWS = 32
_JUMP_RATIO = 3
_UNNAMED_JUMP_RATIO = 20
_MIN_UNNAMED_ROWS, CHECKED_ROWS = 32, 2048
_IMPOSSIBLE_TURN_DEG = 10
"""No machine turns this far from one sample to the next, back and forth all the time."""

Codes = NDArray[np.intp]


def encode_names(column: pa.Array) -> tuple[list[str], Codes]:
    """The distinct names, sorted, and for each row the index of its name, or -1 if it has none."""
    cells, cell_of_row = distinct(column)
    written = [normalise(cell) for cell in cells]
    places = {name: place for place, name in enumerate(sorted(set(written) - {""}))}
    return list(places), np.array([places.get(name, -1) for name in written])[cell_of_row]


def is_interleaved(
    names: list[str], codes: Codes, values: Samples, times: NDArray[np.float64] | None
) -> bool:
    """Whether these are the names of interleaved sensors. `values` are the rows' measurements."""
    numbered = all(map(is_number, names))
    if not 1 < len(names) <= (MAX_NUMBERED if numbered else MAX_SENSORS):
        return False
    named = np.array([*(not is_missing(name) for name in names), False])[codes]
    if named.mean() < 0.9:
        return False
    codes, values = codes[named], values[named]
    switches = np.flatnonzero(np.diff(codes)) + 1
    if len(switches) < _MIN_SWITCHES_PER_NAME * len(names):
        return False
    burst_rows = np.diff(switches).mean()
    if burst_rows > (2 if numbered else _LONGEST_BURST_ROWS):
        return False
    if not numbered and burst_rows < 1.5:
        return True
    shares_times = times is not None and _share_times(codes, times[named])
    return shares_times or _signals_differ(codes, switches, values)


def refuse_unnamed_sensors(samples: Samples, channels: Sequence[str]) -> None:
    """Refuses rows that alternate between sensors although no column names any.

    Real vibration can repeat every three or more samples, so for more than two sensors only the
    angles count as evidence.
    """
    if len(samples) < _MIN_UNNAMED_ROWS:
        return
    angles = np.isin(channels, ANGLE)

    def steps(rows: int, quantile: float) -> NDArray[np.float64]:
        step = samples[rows:].astype(np.float64) - samples[:-rows]
        return np.asarray(
            np.quantile(np.abs(np.where(angles, (step + 180) % 360 - 180, step)), quantile, axis=0)
        )

    # Medians would be 0 or 1 by chance for a channel that flickers between two counts.
    jump = steps(1, 0.1)
    for count in range(2, MAX_NUMBERED + 1):
        evidence = (
            np.isin(channels, CHANNELS) if count == 2 else angles & (jump > _IMPOSSIBLE_TURN_DEG)
        )
        if evidence.any() and (evidence & (jump > _UNNAMED_JUMP_RATIO * steps(count, 0.75))).any():
            raise RigwatchError(
                f"its rows alternate as if from {count} sensors, but no column names them; "
                "add a column headed 'sensor'"
            )


def _share_times(codes: Codes, times: NDArray[np.float64]) -> bool:
    """Whether each name has a row at nearly every time, and only one."""
    moments = len(np.unique(times))
    return all(
        min(len(own), moments) > 0.9 * max(len(own), moments) and (np.diff(own) > 0).all()
        for own in (times[codes == code] for code in np.unique(codes))
    )


def _signals_differ(codes: Codes, switches: Codes, values: Samples) -> bool:
    """Whether rows resemble the last row with the same name much more than the row above."""
    order = np.argsort(codes, kind="stable")
    previous = np.full(len(codes), -1)
    previous[order[1:]] = np.where(np.diff(codes[order]) == 0, order[:-1], -1)
    switches = switches[previous[switches] >= 0]
    # Missing values count as 0, so that sensors which fill different columns differ too.
    at, above, own = (
        np.nan_to_num(values[rows]) for rows in (switches, switches - 1, previous[switches])
    )
    jump, own_step = (np.median(np.abs(at - other), axis=0) for other in (above, own))
    # A column that is constant for each name is an identifier, and not a signal.
    return bool(((jump > _JUMP_RATIO * own_step) & (at != own).any(axis=0)).any())
