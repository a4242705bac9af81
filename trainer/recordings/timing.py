"""The sample rate and the gaps, from times that may repeat, jitter and come in bursts.

A sample's lag is its time stamp minus the time that a steady clock would give it. Buffering raises
the lag until the next burst brings it down again, whereas lost samples raise it permanently. So the
rate is fitted to the least delayed samples, and a gap is a rise in the lag that does not go away.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmware_protocol.errors import RigwatchError
from trainer.recordings.disk_array import AnyArray

Times = NDArray[np.float64]
Indices = NDArray[np.intp]

DAY_S = 86400.0
SEGMENT_ROWS = 2**18
"""Longer clocks are analysed in segments, which overlap by a sixteenth on each side."""
_CATCH_UP_ROWS = 1024
_RUNS_TO_FIT = 50
_ROWS_TO_FIT = 100_000
_MIN_TICKS_TO_COMPARE = 200


class Timing(NamedTuple):
    period: float | None
    """In the times' own unit; None if they do not advance."""
    gaps: Indices
    """The indices of the samples that follow a gap."""


def analyse_long(
    times: AnyArray, known_gaps: Indices, convert: Callable[[Times], Times] = np.asarray
) -> Timing:
    """Runs `analyse` on one segment at a time, so that memory stays bounded.

    A few times may be NaN. `convert` is applied to the others before they are analysed.
    """
    gaps, periods, weights = [known_gaps], [], []
    overlap = SEGMENT_ROWS // 16
    for start in range(0, len(times), SEGMENT_ROWS):
        stop = min(start + SEGMENT_ROWS, len(times))
        first = max(0, stop - SEGMENT_ROWS - overlap)
        segment = times[first : stop + overlap]
        if not (known := np.isfinite(segment)).any():
            continue
        segment = segment.copy()
        segment[known] = convert(segment[known])
        inside = (first < known_gaps) & (known_gaps < first + len(segment))
        period, found = analyse(_fill_missing(segment), known_gaps[inside] - first)
        gaps.append(first + found[(start <= first + found) & (first + found < stop)])
        if period is not None:
            periods.append(period)
            weights.append(stop - start)
    _refuse_different_periods(periods)
    period = float(np.average(periods, weights=weights)) if periods else None
    return Timing(period, np.unique(np.concatenate(gaps)))


def analyse(times: Times, known_gaps: Indices) -> Timing:
    """`known_gaps` are samples that follow a gap for some reason other than their time."""
    steps = np.diff(times)
    if _count(steps < 0) > max(_count(steps > 0), 1):
        raise RigwatchError("the times run backwards; sort the rows with the oldest first")
    period = _rough_period(times, steps, known_gaps)
    if not period > 0:
        return Timing(None, known_gaps)
    gaps = np.union1d(known_gaps, np.flatnonzero(steps < -period) + 1)
    # If all steps are even there is no delay to look for, which is quick and the usual case.
    uneven = (steps < period * 0.5) | (steps > period * 1.5)
    uneven[gaps - 1] = False
    if not uneven.any():
        return Timing(_fit_period(times, gaps, period), gaps)
    certain = gaps
    for _ in range(2):
        gaps = np.union1d(certain, _lasting_delays(steps, certain, period))
        period = _fit_period(times, gaps, period)
    _refuse_changing_rate(times, gaps, period)
    return Timing(period, gaps)


def unwrap(clock: Times) -> Times:
    """Adds a day at each midnight, so that seconds of the day keep rising."""
    turns = np.cumsum(np.diff(clock, prepend=clock[0]) < -DAY_S / 2, dtype=np.float64)
    return np.asarray(clock + turns * DAY_S)


def counts_up(values: Times) -> bool:
    """Whether the values rise and never fall, as times do."""
    return len(values) > 1 and bool((values[1:] >= values[:-1]).all() and values[-1] > values[0])


def _fill_missing(times: Times) -> Times:
    if np.isfinite(times).all():
        return times
    known = np.flatnonzero(np.isfinite(times))
    return np.interp(np.arange(len(times)), known, times[known])


def to_rate(period_s: float) -> float:
    return float(f"{1 / period_s:.5g}")


def _count(flags: NDArray[Any]) -> int:
    return int(np.count_nonzero(flags))


def _rough_period(times: Times, steps: Times, known_gaps: Indices) -> float:
    """A rough period: the usual step if most steps are alike, else the mean over many rows."""
    steps = np.delete(steps, known_gaps - 1) if len(known_gaps) else steps
    if not len(steps):
        return 0.0
    typical = np.quantile(steps[:: 1 + len(steps) // 100_000], 0.5, method="lower")
    regular = (steps >= typical * 0.75) & (steps <= typical * 1.25)
    bursts = _count(steps < typical * 0.75) > len(steps) / 20
    if typical > 0 and regular.mean() >= 0.5 and not (bursts or _is_rounding(steps, typical)):
        return float(steps.mean(where=regular))
    # Over a stride that spans many bursts, their delays average out.
    ticks = _count(steps)
    stride = max(1, min(len(times) // 4, max(256, 8 * len(steps) // max(ticks, 1))))
    return float(np.median(times[stride:] - times[:-stride])) / stride


def _is_rounding(steps: Times, typical: float) -> bool:
    """Whether the double steps come from rounding, and not from lost samples.

    Times at 800 Hz in whole milliseconds step by 1, 1, 1, 2. Losses are never so regular.
    """
    spacing = np.diff(np.flatnonzero((steps > typical * 1.75) & (steps < typical * 2.25)))
    last_digit = abs(np.log10(typical) - round(np.log10(typical))) < 0.01
    return bool(last_digit and len(spacing) >= 10 and np.ptp(np.quantile(spacing, [0.1, 0.9])) <= 2)


def _lasting_delays(steps: Times, known_gaps: Indices, period: float) -> Indices:
    """The samples at which the lag rises and does not come down again."""
    excess = steps - period
    excess[known_gaps - 1] = 0
    lag = np.concatenate([[0.0], np.cumsum(excess)])
    settled = lag.copy()  # Becomes the least lag over each sample's next `rows` samples.
    # Times cut to whole seconds catch up only at the end of each second.
    rows = max(_CATCH_UP_ROWS, 4 * len(steps) // max(_count(steps), 1))
    reach = 1
    while reach < min(rows, len(lag)):
        settled[:-reach] = np.minimum(settled[:-reach], settled[reach:])
        reach *= 2
    jitter = np.quantile((lag - settled)[:: 1 + len(lag) // 100_000], 0.9)
    tolerance = period / 2 + 1.5 * jitter
    lasting = (excess > tolerance) & (settled[1:] - lag[:-1] > tolerance)
    return np.flatnonzero(lasting) + 1


def _longest_runs(times: Times, gaps: Indices) -> list[Times]:
    edges = np.concatenate([[0], gaps, [len(times)]])
    return [times[edges[n] : edges[n + 1]] for n in np.argsort(-np.diff(edges))[:_RUNS_TO_FIT]]


def _fit_period(times: Times, gaps: Indices, period: float) -> float:
    """Refines the period on the longest unbroken runs."""
    spans = [_least_delayed_span(run, period) for run in _longest_runs(times, gaps)]
    elapsed, rows = np.sum(spans, axis=0)
    return float(elapsed / rows) if elapsed > 0 else period


def _least_delayed_span(times: Times, period: float) -> tuple[float, int]:
    """The time and the rows between the least delayed samples near the start and near the end."""
    third = max(len(times) // 3, 1)
    rows = np.arange(min(third, _ROWS_TO_FIT))
    for _ in range(2):
        first = int(np.argmin(times[: len(rows)] - rows * period))
        last = int(np.argmin(times[-len(rows) :] - rows * period)) + len(times) - len(rows)
        if times[last] > times[first]:
            period = (times[last] - times[first]) / (last - first)
    return times[last] - times[first], last - first


def _refuse_changing_rate(times: Times, gaps: Indices, period: float) -> None:
    periods = []
    for run in _longest_runs(times, gaps):
        ticks = _count(np.diff(run))
        parts = min(ticks // _MIN_TICKS_TO_COMPARE, 16)
        for start, stop in pairwise(np.linspace(0, len(run), parts + 1, dtype=int)):
            elapsed, rows = _least_delayed_span(run[start:stop], period)
            periods.append(elapsed / rows)
    _refuse_different_periods(periods)


def _refuse_different_periods(periods: list[float]) -> None:
    if periods and max(periods) > 1.5 * min(periods):
        raise RigwatchError(
            "the sample rate changes within the file; cut it in two where the rate changes"
        )
