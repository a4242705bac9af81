# numba's loops over unsigned ranges, and its integer widths, are beyond what mypy knows.
# mypy: disable-error-code="assignment, arg-type, return-value"
"""Empirical mode decomposition's inner loop, compiled.

The envelopes are PyEMD's: not-a-knot cubic splines through the extrema, with two knots of each
kind mirrored past each end. Maxima and minima alternate, so both envelopes share one row of
knots, in which a knot's neighbours lie two slots away. One sweep then solves both splines, and
the processor overlaps their two chains of divisions.

Indices are unsigned in the hot loops, which spares numba's check for negative ones.
"""

import numpy as np
from numba import njit
from numpy import uint64
from numpy.typing import NDArray

from firmware_protocol.arrays import Float64Array

Slots = NDArray[np.uint32]

MIRRORED = 4
"""Slots at each end of the row that hold mirrored knots."""

# Rows of the table of knots. The last four hold the tridiagonal system, and then the cubics.
TIME, VALUE, WIDTH, CHORD, LOWER, DIAGONAL, UPPER, SLOPE = range(8)
SQUARE, CUBE = LOWER, DIAGONAL

# Reassociation stays off: it would let the result depend on the processor's vector width.
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@_compiled
def _find_extrema(h: Float64Array, knots: Float64Array, spans: Slots, slot_at: Slots) -> int:
    """Fill in the extrema and each sample's latest knot; return the slot after the last."""
    one, last = uint64(1), uint64(len(h) - 1)
    start = uint64(0)
    while start < last and h[start + one] == h[start]:
        start += one
    if start == last:
        return MIRRORED
    rising = h[start + one] > h[start]
    for t in range(start):
        slot_at[t] = MIRRORED - 1
    latest = uint64(MIRRORED - 1)
    level = False
    for t in range(start, last):
        if h[t + one] == h[t]:
            level = True
        else:
            # Always write and only sometimes advance: a branch here is unpredictable.
            up = h[t + one] > h[t]
            spans[latest + one] = start + t
            latest += uint64(up != rising)
            rising, start = up, t + one
        slot_at[t] = latest
    slot_at[last] = latest
    for slot in range(uint64(MIRRORED), latest + one):
        t = uint64(spans[slot]) >> one
        if level:  # a plateau's extremum is its middle
            t = uint64(np.rint(spans[slot] / 2))
            inside = t
            while slot_at[inside] < slot:
                slot_at[inside] = slot
                inside += one
        knots[TIME, slot], knots[VALUE, slot] = np.int64(t), h[t]
    return np.int64(latest) + 1


@_compiled
def _mirror(
    h: Float64Array, knots: Float64Array, slot_at: Slots, outer: int, way: int, count: int
) -> int:
    """Mirror knots past the end at which `outer` is the outermost of `count` extrema.

    `way` is 1 at the start and -1 at the end. With under five extrema a mirrored knot may have
    no original: its slot gets a placeholder, and its bit in the result is set.
    """
    edge = 0 if way > 0 else len(h) - 1
    second = knots[VALUE, outer + way]
    overshoots = (h[edge] - second) * (knots[VALUE, outer] - second) <= 0
    axis = knots[TIME, outer]
    # The nearer of the two envelopes' farthest originals decides whether both reach the edge.
    reach = knots[TIME, outer + way * min(3, count - 2)]
    if overshoots:  # the edge sample serves as an extremum
        axis, originals = edge, (-1, 0, 1, 2)
    elif (2 * axis - reach - edge) * way > 0:
        axis, originals = edge, (1, 0, 3, 2)
    else:
        originals = (1, 2, 3, 4)
    missing = 0
    for step in range(MIRRORED):
        slot, original = outer - way * (step + 1), originals[step]
        if original < 0:
            time, value = float(edge), h[edge]
        elif original < count:
            time = 2 * axis - knots[TIME, outer + way * original]
            value = knots[VALUE, outer + way * original]
        else:
            time, value = knots[TIME, slot + 2 * way] - way, 0.0
            missing |= 1 << step
        knots[TIME, slot], knots[VALUE, slot] = time, value
        for t in range(edge, int(time), way):  # a mirrored knot may fall inside the signal
            slot_at[t] -= way
    return missing


@_compiled
def _close_ends(knots: Float64Array, outer: int, way: int, missing: int, short: int) -> None:
    """Write both splines' end conditions at one end of the tridiagonal system."""
    inward, outward = (UPPER, LOWER) if way > 0 else (LOWER, UPPER)
    for step in (2, 3):
        slot = outer - way * (step + 1)
        if missing >> step & 1:
            knots[LOWER, slot] = knots[UPPER, slot] = knots[SLOPE, slot] = 0.0
            knots[DIAGONAL, slot] = 1.0
            slot += 2 * way
        near = slot if way > 0 else slot - 2
        far = near + 2 * way
        knots[outward, slot] = 0.0
        if slot % 2 == short:  # three knots only: a natural spline
            knots[DIAGONAL, slot], knots[inward, slot] = 2.0, 1.0
            knots[SLOPE, slot] = 3 * knots[CHORD, near]
        else:
            a, b = knots[WIDTH, near], knots[WIDTH, far]
            knots[DIAGONAL, slot], knots[inward, slot] = b, a + b
            knots[SLOPE, slot] = (
                (3 * a + 2 * b) * b * knots[CHORD, near] + a * a * knots[CHORD, far]
            ) / (a + b)


@_compiled
def _fit_splines(knots: Float64Array, stop: int, missing_first: int, missing_last: int) -> None:
    """Turn the knots before slot `stop` and their mirror images into cubics."""
    two, size = uint64(2), uint64(stop + MIRRORED)
    time, value, width, chord = knots[TIME], knots[VALUE], knots[WIDTH], knots[CHORD]
    lower, diagonal, upper, slope = knots[LOWER], knots[DIAGONAL], knots[UPPER], knots[SLOPE]
    for k in range(size - two):
        width[k] = time[k + two] - time[k]
        chord[k] = (value[k + two] - value[k]) / width[k]
    for k in range(two, size - two):
        before, after = width[k - two], width[k]
        lower[k], diagonal[k], upper[k] = after, 2 * (before + after), before
        slope[k] = 3 * (after * chord[k - two] + before * chord[k])
    lone = stop == MIRRORED + 3 and missing_first & missing_last & 4
    short = (MIRRORED + 1) % 2 if lone else -1
    for way, outer, missing in ((1, MIRRORED, missing_first), (-1, stop - 1, missing_last)):
        _close_ends(knots, outer, way, missing, short)

    # The Thomas algorithm. The two splines take turns, each with its own running pair.
    upper_own = upper_other = slope_own = slope_other = 0.0
    for k in range(size):
        pivot = 1 / (diagonal[k] - lower[k] * upper_own)
        upper_own, upper_other = upper_other, upper[k] * pivot
        slope_own, slope_other = slope_other, (slope[k] - lower[k] * slope_own) * pivot
        upper[k], slope[k] = upper_other, slope_other
    for back in range(size):
        k = size - uint64(1) - back
        slope_own, slope_other = slope_other, slope[k] - upper[k] * slope_own
        slope[k] = slope_other

    square, cube = knots[SQUARE], knots[CUBE]
    for k in range(size - two):
        per_width = 1 / width[k]
        bend = (slope[k] + slope[k + two] - 2 * chord[k]) * per_width
        square[k], cube[k] = (chord[k] - slope[k]) * per_width - bend, bend * per_width


@_compiled
def _subtract_mean_envelope(h: Float64Array, knots: Float64Array, slot_at: Slots) -> float:
    """Return the paper's SD: the energy taken away over the energy that was there."""
    time, value, slope = knots[TIME], knots[VALUE], knots[SLOPE]
    square, cube = knots[SQUARE], knots[CUBE]
    removed = energy = now = 0.0
    for t in range(uint64(len(h))):
        j = uint64(slot_at[t])
        k = j - uint64(1)
        u, v = now - time[j], now - time[k]
        mean = 0.5 * (
            (value[j] + u * (slope[j] + u * (square[j] + u * cube[j])))
            + (value[k] + v * (slope[k] + v * (square[k] + v * cube[k])))
        )
        removed += mean * mean
        energy += h[t] * h[t]
        h[t] -= mean
        now += 1.0
    return removed / energy


@_compiled
def add_trials(
    signals: Float64Array, noise: Float64Array, max_sifts: int, sd_limit: float, imfs: Float64Array
) -> None:
    """Decompose each signal plus each row of noise, and add the IMFs to `imfs[signal]`.

    Sifting stops after `max_sifts`, or once SD is under `sd_limit`. A remainder with under three
    extrema is a trend, so that trial adds nothing to that IMF and the later ones.
    """
    length = signals.shape[1]
    # An odd number of cache lines in each row keeps the rows from competing for cache sets.
    knots = np.empty((8, ((length + 2 * MIRRORED) // 8 + 1 | 1) * 8))
    spans, slot_at = np.empty(knots.shape[1], np.uint32), np.empty(length, np.uint32)
    rest, h = np.empty(length), np.empty(length)
    for signal in range(len(signals)):
        for trial in range(len(noise)):
            for t in range(length):
                h[t] = rest[t] = signals[signal, t] + noise[trial, t]
            for mode in range(imfs.shape[1]):
                count = 0
                for _ in range(max_sifts):
                    stop = _find_extrema(h, knots, spans, slot_at)
                    count = stop - MIRRORED
                    if count < 3:
                        break
                    first = _mirror(h, knots, slot_at, np.int64(MIRRORED), np.int64(1), count)
                    last = _mirror(h, knots, slot_at, stop - 1, np.int64(-1), count)
                    _fit_splines(knots, stop, first, last)
                    if _subtract_mean_envelope(h, knots, slot_at) < sd_limit:
                        break
                if count < 3:
                    break
                for t in range(length):
                    imfs[signal, mode, t] += h[t]
                    h[t] = rest[t] = rest[t] - h[t]
